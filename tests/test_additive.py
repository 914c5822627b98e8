import numpy as np
import pytest
from brute_force import smoother_weights
from scipy.special import ndtr

from kreg_sim import AdditiveRegression
from kreg_sim.smoothing import additive
from kreg_sim.smoothing.additive import Additive
from kreg_sim.smoothing.kernels import KERNELS
from kreg_sim.smoothing.local_polynomial import LocalPolynomial


def correlated(rng, n, p, correlation):
    return ndtr(np.sqrt(correlation) * rng.normal(size=(n, 1)) + np.sqrt(1 - correlation) * rng.normal(size=(n, p)))


def dense_weights(x, queries, h, kernel, degree, mass):
    """Solve the n p backfitting equations outright."""
    n, p = x.shape
    shares = mass / mass.sum()

    def rows(j, places):
        return np.array([smoother_weights(x[:, [j]], place, h[j], kernel, degree, mass) for place in places])

    smoothers = [rows(j, x[:, j]) for j in range(p)]
    centred = [s - shares @ s for s in smoothers]
    system = np.block([[np.eye(n) if j == k else centred[j] for k in range(p)] for j in range(p)])
    components = np.linalg.solve(system, np.vstack(centred)).reshape(p, n, n)
    partial = np.eye(n) - components.sum(axis=0) + components
    return shares + sum((rows(j, queries[:, j]) - shares @ smoothers[j]) @ partial[j] for j in range(p))


def predict(model, y, queries):
    (fit,) = model.fit(y[None])
    assert fit.converged
    return fit.intercept + fit.components_at(queries)[0].sum(axis=0)


@pytest.mark.parametrize("correlation", [0, 0.9, 0.99])
@pytest.mark.parametrize(
    ("kernel", "degree", "scale"),
    [("gaussian", 1, 1), ("gaussian", 0, 1), ("gaussian", 1, 40), ("epanechnikov", 1, 2.5)],
)
def test_backfitting_solves_its_equations_in_any_column_order(kernel, degree, scale, correlation, monkeypatch):
    rng = np.random.default_rng(0)
    x, queries = np.split(correlated(rng, 124, 4, correlation), [120])
    y, mass = np.sin(5 * x).sum(axis=1) + rng.normal(size=120), rng.uniform(0.5, 2, 120)
    h, smoother = scale * np.array([0.06, 0.1, 0.2, 0.08]), LocalPolynomial(KERNELS[kernel], degree)
    expected = dense_weights(x, queries, h, kernel, degree, mass)
    # First through the smoothers' factors, then as if there were no memory for them.
    for order, room in (([0, 1, 2, 3], 10**7), ([2, 0, 3, 1], 0)):
        monkeypatch.setattr(additive, "_FACTOR_FLOATS", room)
        model = Additive(smoother, x[:, order], h[order], mass)
        assert predict(model, y, queries[:, order]) == pytest.approx(expected @ y, abs=1e-6)
        assert model.weights(queries[:, order]) == pytest.approx(expected, abs=1e-6)
        assert (model.direct_weights(queries[:, order]) is not None) == bool(room)


@pytest.mark.parametrize("order", [[0, 1], [1, 0]])
def test_plane_splits_into_centred_lines(order):
    x = np.array([(a, b) for a in (0, 0.5, 1) for b in (0, 0.5, 1)])
    model = Additive(LocalPolynomial(KERNELS["gaussian"], 1), x[:, order], np.array([50.0, 50.0]))
    (fit,) = model.fit((10 + x @ [1, 2])[None])
    assert fit.intercept == pytest.approx(11.5)
    assert fit.components[order] == pytest.approx((x * [1, 2] - [0.5, 1]).T, abs=1e-8)


def test_running_out_of_sweeps_is_reported(monkeypatch):
    monkeypatch.setattr(additive, "MAX_SWEEPS", 12)
    monkeypatch.setattr(additive, "_KRYLOV_FLOATS", 1)
    rng = np.random.default_rng(1)
    model = Additive(LocalPolynomial(KERNELS["gaussian"], 1), correlated(rng, 200, 8, 0.99), np.full(8, 0.05))
    assert not model.fit(rng.normal(size=(1, 200)))[0].converged


def test_sparse_tails_leave_a_large_fit_its_weights():
    rng = np.random.default_rng(7)
    x, at = rng.normal(size=(15_000, 2)), np.array([[0.0, 0.0], [3.9, -1.0], [-3.5, 3.5]])
    y = np.sin(2 * x).sum(axis=1) + rng.normal(0, 0.5, len(x))
    model = AdditiveRegression().fit(x, y)
    assert model.weights(at) @ y == pytest.approx(model.predict(at), abs=1e-5)
    low, high = model.interval(at)
    assert 0 < high[0] - low[0] < 0.2 < high[2] - low[2]
