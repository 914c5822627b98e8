"""Intervals cover the true function, at the ends of the data too, and follow unequal noise."""

import numpy as np
import pytest
from brute_force import smoother_weights
from scipy import stats

from kreg_sim import AdditiveRegression, KernelRegression


def truth(x):
    return np.sin(2 * np.pi * x).sum(axis=1) / np.sqrt(x.shape[1])


def equal(x):
    return 0.5


def unequal(x):
    return 0.1 + 0.8 * x[:, 0]


def coverage(model, n, queries, deviation, trials):
    """(kinds, queries), for the true function and for a new response."""
    rng, covered = np.random.default_rng(0), []
    for _ in range(trials):
        x = rng.random((n, queries.shape[1]))
        model.fit(x, truth(x) + rng.normal(0, deviation(x), n))
        new = truth(queries) + rng.normal(0, deviation(queries), (50, len(queries)))
        (low, high), (lowest, highest) = model.interval(queries), model.interval(queries, kind="prediction")
        covered.append(
            [(low < truth(queries)) & (truth(queries) < high), ((lowest < new) & (new < highest)).mean(axis=0)]
        )
    return np.mean(covered, axis=0)


@pytest.mark.parametrize("deviation", [equal, unequal])
@pytest.mark.parametrize("model", [KernelRegression(), AdditiveRegression()], ids=repr)
def test_intervals_cover_at_every_point_of_a_line(model, deviation):
    for covered in coverage(model, 200, np.linspace(0, 1, 11)[:, None], deviation, trials=300):
        assert 0.93 <= covered.mean() <= 0.98 and covered.min() >= 0.88


@pytest.mark.parametrize("model", [KernelRegression(), AdditiveRegression()], ids=repr)
def test_intervals_cover_in_three_dimensions(model):
    covered = coverage(model, 300, np.random.default_rng(1).random((40, 3)), equal, trials=40)
    assert (covered.mean(axis=1) >= 0.93).all()


def test_the_interval_follows_its_formula():
    rng = np.random.default_rng(0)
    x, queries, mass = rng.random((50, 1)), np.array([[0.0], [0.4]]), rng.uniform(0.5, 2, 50)
    y, mass = truth(x) + rng.normal(0, 0.3, 50), mass / mass.mean()
    hat, rows = (np.array([smoother_weights(x, q, 0.15, degree=2, mass=mass) for q in at]) for at in (x, queries))
    squares, kept = (y - hat @ y) ** 2, mass * ((np.eye(50) - hat) ** 2 @ (1 / mass))
    noise = (squares + 0.05 * (mass @ squares / kept.sum()) / mass) / (kept + 0.05)
    freedom = (rows**2 @ (1 / mass)) ** 2 / (rows**4 @ mass**-2)
    margin = stats.t.ppf(0.95, freedom) * np.sqrt(rows**2 @ noise)
    model = KernelRegression(bandwidth=0.15).fit(x, y, sample_weight=mass)
    assert np.array(model.interval(queries, 0.9)) == pytest.approx(np.array([rows @ y - margin, rows @ y + margin]))
    fit, error = model.predict(queries, return_std=True)
    assert model.interval(queries, 0.9, "plain")[1] == pytest.approx(
        fit + stats.t.ppf(0.95, model.residual_df_) * error
    )


@pytest.mark.parametrize("estimator", [KernelRegression, AdditiveRegression])
def test_the_plot_shows_the_interval_and_the_bandwidth(estimator):
    x = np.random.default_rng(0).random((100, 1))
    model = estimator().fit(x, truth(x) + np.random.default_rng(1).normal(0, 0.2, 100))
    figure = model.plot()
    upper = figure.numbers().query("series == 'upper limit'")
    assert upper["y"].to_numpy() == pytest.approx(model.interval(upper[["x"]].to_numpy())[1])
    assert figure.axes[0].get_title() == f"$h$ = {np.ravel(model.bandwidth_)[0]:.3g}"
