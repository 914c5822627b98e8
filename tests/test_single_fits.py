import numpy as np
import pytest
from brute_force import KERNELS as FORMULAS
from brute_force import smoother_weights

from kreg_sim.errors import InputError
from kreg_sim.smoothing.kernels import KERNELS, as_kernel
from kreg_sim.smoothing.local_polynomial import LocalPolynomial
from kreg_sim.smoothing.smoothed import Samples

D, D5 = ([0, 1, 2], [0, 0, 3]), ([0, 1, 2], [5, 5, 8])


def columns(values):
    return np.asarray(values, float).reshape(len(values), -1)


def smooth(x, y, queries, h, kernel="gaussian", degree=0):
    samples = Samples(columns(x)[None], np.asarray(y, float)[None, None])
    return LocalPolynomial(as_kernel(kernel), degree).smooth(samples, columns(queries), [h])


KNOWN = [
    (D, 1, 1, "gaussian", 0, 0.8222058572, False),
    (D, 1, 1.5, "epanechnikov", 0, 15 / 19, False),
    (D, 1, 1, "box", 0, 1, False),
    (D5, 10, 0.01, "gaussian", 0, 8, False),
    (D5, 1.4, 0.01, "gaussian", 0, 5, False),
    (D5, 0.5, 0.1, "epanechnikov", 0, 5, True),
    (D5, 1.5, 0.1, "epanechnikov", 0, 6.5, True),
    (D5, 1, 0.1, "epanechnikov", 1, 5, True),
    (D5, 1, 1, "epanechnikov", 1, 5, True),
    (D5, 1.75, 1, "box", 2, 7.25, True),
]


@pytest.mark.parametrize("copies", [1, 9], ids=["few queries", "many queries"])
@pytest.mark.parametrize(("shift", "unit"), [(0, 1), (0.1, 1), (-1234.5, 1), (0, 0.7), (0, 1e-9), (3e7, 1e6)])
@pytest.mark.parametrize(("data", "at", "h", "kernel", "degree", "expected", "degenerate"), KNOWN)
def test_known_fits_in_any_units(data, at, h, kernel, degree, expected, degenerate, shift, unit, copies):
    x = np.array([*data[0], -1e7]) * unit + shift
    result = smooth(x, [*data[1], 50], [at * unit + shift] * copies, h * unit, kernel, degree)
    assert result.fit == pytest.approx(expected, abs=1e-8)
    assert (result.degenerate == degenerate).all()


@pytest.mark.parametrize("h", [0, -1, np.nan, np.inf])
def test_bad_bandwidth_is_refused_by_name(h):
    with pytest.raises(InputError, match="bandwidth must be"):
        smooth(*D, [1], h)


@pytest.mark.parametrize("data", ["one_dimension", "three_dimensions"])
def test_fits_match_r(peer_fits, data):
    peer = peer_fits[data]
    for case in peer["fits"]:
        result = smooth(peer["x"], peer["y"], peer["queries"], case["bandwidth"], case["kernel"], case["degree"])
        assert result.fit.ravel() == pytest.approx(case["fit"], abs=1e-6)


@pytest.mark.parametrize("name", KERNELS)
def test_kernels_follow_their_formulas(name):
    u = np.linspace(-3, 3, 121)
    assert KERNELS[name](u) == pytest.approx(FORMULAS[name](np.abs(u)), abs=1e-14)


@pytest.mark.parametrize("ridge", [0, 0.05])
@pytest.mark.parametrize(("p", "degree"), [(1, 0), (1, 1), (1, 2), (1, 4), (2, 0), (2, 2), (4, 1)])
@pytest.mark.parametrize("name", KERNELS)
def test_fit_variance_and_weights_are_weighted_least_squares(name, p, degree, ridge):
    rng = np.random.default_rng(0)
    x, queries = rng.random((2, 150, p)), rng.random((6, p))
    y, s, mass = rng.normal(size=(2, 2, 150)), rng.uniform(0.5, 2, (2, 1, 150)), rng.uniform(0.5, 2, (2, 150))
    model, bandwidths = LocalPolynomial(KERNELS[name], degree, ridge), [1.2, 0.8]
    result = model.smooth(Samples(x, y, s, mass), queries, bandwidths)
    for index in range(2):
        for k, h in enumerate(bandwidths):
            expected = np.array([smoother_weights(x[index], q, h, name, degree, mass[index], ridge) for q in queries])
            assert result.fit[:, index, k] == pytest.approx(y[index] @ expected.T, abs=1e-7)
            assert result.variance[0, index, k] == pytest.approx(expected**2 @ s[index, 0], rel=1e-7)
    for term in range(min(degree, 1) + 1):
        (piece,) = model.weights(x[0], queries[:1], 0.8, mass=mass[0], term=term)
        expected = smoother_weights(x[0], queries[0], 0.8, name, degree, mass[0], ridge, term)
        assert np.bincount(piece.points, piece.values, 150) == pytest.approx(expected, abs=1e-7)


def test_collinear_window_falls_to_the_mean():
    x = np.linspace(0, 1, 11)[:, None] * [1, 0.3]
    result = smooth(x, np.arange(11), [[0.2, 0.5]], 5, "box", 1)
    assert result.fit == pytest.approx(5)
    assert result.degenerate.all()


def test_degree_twelve_reproduces_its_polynomials():
    x, queries = np.linspace(-1, 1, 300), np.linspace(-1, 1, 7)
    result = smooth(x, x**12 - x**5, queries, 0.3, "gaussian", 12)
    assert result.fit.ravel() == pytest.approx(queries**12 - queries**5, abs=1e-8)
    assert not result.degenerate.any()
