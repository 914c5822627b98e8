import numpy as np
import pytest
from brute_force import KERNELS as FORMULAS
from hypothesis import given
from hypothesis import strategies as st

from kreg_sim.errors import InputError
from kreg_sim.smoothing.kernels import KERNELS
from kreg_sim.smoothing.least_squares import least_squares
from kreg_sim.smoothing.neighbours import Neighbours
from kreg_sim.smoothing.smoothed import Samples


def shared_weights(x, query, k):
    distances = np.linalg.norm(x - query, axis=1).round(12)
    radius = np.sort(distances)[k - 1]
    nearer, tied = distances < radius, distances == radius
    return (nearer + tied * (k - nearer.sum()) / tied.sum()) / k, distances / (radius or 1)


@pytest.mark.parametrize("order", [[0, 1], [1, 0]])
def test_one_neighbour_shares_a_tie(order):
    samples = Samples.single(np.array([[-1.0], [1.0]])[order], np.array([0.0, 10.0])[order])
    assert Neighbours().smooth(samples, np.zeros((1, 1)), [1]).fit.item() == 5


@given(
    st.integers(0, 2**32),
    st.integers(1, 4),
    st.sampled_from([1, 3, 12]),
    st.sampled_from([None, "gaussian", "tricube"]),
)
def test_every_k_matches_a_full_sort(seed, p, decimals, kernel):
    rng = np.random.default_rng(seed)
    x, queries = rng.lognormal(0, 1, (80, p)).round(decimals), rng.uniform(0, 3, (7, p)).round(decimals)
    y, s, ks = rng.normal(size=80), rng.random(80), [int(k) for k in rng.integers(1, rng.integers(2, 82), 4)]
    result = Neighbours(KERNELS.get(kernel)).smooth(Samples(x[None], y[None, None], s[None, None]), queries, ks)
    for j, k in enumerate(ks):
        for q, query in enumerate(queries):
            weights, u = shared_weights(x, query, k)
            if kernel and (shaped := weights * FORMULAS[kernel](u)).sum() > 1e-20:
                weights = shaped / shaped.sum()
            assert result.fit[0, 0, j, q] == pytest.approx(weights @ y, abs=1e-7)
            assert result.variance[0, 0, j, q] == pytest.approx(weights**2 @ s, abs=1e-7)


@pytest.mark.parametrize("p", [1, 3])
def test_leaving_out_equals_refitting(p):
    rng = np.random.default_rng(0)
    x, y = rng.random((25, p)).round(1), rng.normal(size=25)
    result = Neighbours().smooth(Samples.single(x, y), x, [1, 5, 24], leave_out=True)
    for j, k in enumerate([1, 5, 24]):
        refits = [shared_weights(np.delete(x, i, 0), x[i], k)[0] @ np.delete(y, i) for i in range(25)]
        assert result.fit[0, 0, j] == pytest.approx(refits)


def test_k_beyond_n_is_refused():
    with pytest.raises(InputError, match="k must be between 1 and n = 3, got 4"):
        Neighbours().smooth(Samples.single(np.eye(3), np.ones(3)), np.eye(3), [4])


@pytest.mark.parametrize("collinear", [False, True])
def test_least_squares_matches_the_hat_matrix(collinear):
    rng = np.random.default_rng(1)
    points, y, s = rng.random((45, 3)) * [1, 1000, 1] + 50, rng.normal(size=40), rng.random(40)
    if collinear:
        points[:, 2] = 2 * points[:, 0]
    x, queries = points[:40], points[40:]
    weights = np.c_[np.ones(5), queries] @ np.linalg.pinv(np.c_[np.ones(40), x], rcond=1e-12)
    result = least_squares(Samples(x[None], y[None, None], s[None, None]), queries)
    assert result.fit.ravel() == pytest.approx(weights @ y)
    assert result.variance.ravel() == pytest.approx(weights**2 @ s)
    assert (result.degenerate == collinear).all()
