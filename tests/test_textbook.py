"""A study's numbers and the estimators' fits against the plain formulas, and those against other libraries."""

from functools import partial

import numpy as np
import pytest
from brute_force import KERNELS
from sklearn.linear_model import LinearRegression
from sklearn.neighbors import KNeighborsRegressor

import kreg_sim
from kreg_sim.smoothing import textbook

GAUSSIAN = KERNELS["gaussian"]
RNG = np.random.default_rng(0)
X, Y, QUERY = RNG.random((40, 2)), RNG.normal(size=40), np.array([0.3, 0.6])


def test_the_formulas_agree_with_other_libraries():
    assert textbook.least_squares(X, QUERY) @ Y == pytest.approx(LinearRegression().fit(X, Y).predict([QUERY])[0])
    nearest = KNeighborsRegressor(5).fit(X, Y).predict([QUERY])[0]
    assert textbook.nearest_neighbours(X, QUERY, 5) @ Y == pytest.approx(nearest)
    offsets = X[:, 0] - 0.3
    cubic = np.polyfit(offsets, Y, 3, w=np.sqrt(GAUSSIAN(offsets / 0.2)))
    assert textbook.local_polynomial(X[:, :1], QUERY[:1], 0.2, GAUSSIAN, 3) @ Y == pytest.approx(cubic[-1])


def test_tied_neighbours_share_the_last_place():
    weights = textbook.nearest_neighbours(np.array([[0.0], [1], [-1], [2]]), np.zeros(1), 2)
    assert weights.tolist() == [0.5, 0.25, 0.25, 0]


@pytest.mark.parametrize(
    ("keys", "formula"),
    [
        ({"estimator": "nw", "bandwidth": 0.2}, partial(textbook.nadaraya_watson, h=0.2, kernel=GAUSSIAN)),
        (
            {"estimator": "local_quadratic", "bandwidth": 0.2},
            partial(textbook.local_polynomial, h=0.2, kernel=GAUSSIAN, degree=2),
        ),
        ({"estimator": "additive", "bandwidth": 0.2}, partial(textbook.additive, h=0.2, kernel=GAUSSIAN, degree=1)),
        ({"estimator": "knn", "k": 6}, partial(textbook.nearest_neighbours, k=6)),
        ({"estimator": "linear"}, textbook.least_squares),
    ],
    ids=["nw", "local_quadratic", "additive", "knn", "linear"],
)
def test_a_study_gives_the_error_of_the_plain_formula(keys, formula):
    result = kreg_sim.run(truth="sine", n=40, p=2, sigma=0.5, at=QUERY.tolist(), replicates=4, **keys)

    def truth(x):
        return np.sin(2 * np.pi * x).sum(axis=-1) / np.sqrt(2)

    errors = []
    for replicate in range(4):
        x = result.data(0, replicate)[["x1", "x2"]].to_numpy()
        weights = formula(x, QUERY)
        errors.append((weights @ truth(x) - truth(QUERY)) ** 2 + 0.5**2 * weights @ weights)
    assert result.summary["mse"][0] == pytest.approx(np.mean(errors), rel=1e-6)


def test_cross_validation_is_the_plain_loop():
    tried = kreg_sim.KernelRegression(degree=1).fit(X[:, :1], Y + 9 * X[:, 0] ** 2).criterion_curve_.iloc[-10]
    formula = partial(textbook.local_polynomial, h=tried["bandwidth"], kernel=GAUSSIAN, degree=1)
    assert tried["criterion"] == pytest.approx(textbook.leave_one_out_error(X[:, :1], Y + 9 * X[:, 0] ** 2, formula))
