import pickle
import warnings

import numpy as np
import pandas as pd
import pytest
from brute_force import smoother_weights
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_estimator

from kreg_sim import AdditiveRegression, InputError, KernelRegression
from kreg_sim.errors import DegenerateFitWarning, SearchLimitWarning

BOTH = pytest.mark.parametrize("estimator", [KernelRegression, AdditiveRegression])


def wave(n=150, p=1, seed=0, sigma=0.2):
    rng = np.random.default_rng(seed)
    x = rng.random((n, p))
    return x, np.sin(5 * x).sum(axis=1) + rng.normal(0, sigma, n)


@BOTH
@pytest.mark.filterwarnings("ignore")
def test_scikit_learn_checks_pass(estimator):
    check_estimator(estimator())


@BOTH
def test_grid_search_in_a_pipeline_finds_the_middle_bandwidth(estimator):
    step = f"{estimator.__name__.lower()}__bandwidth"
    search = GridSearchCV(make_pipeline(StandardScaler(), estimator()), {step: [0.02, 0.25, 5]})
    with warnings.catch_warnings(action="ignore"):
        assert search.fit(*wave(p=2)).best_params_[step] == 0.25


def test_a_bandwidth_for_each_column():
    X, y = [[0, 0], [10, 0], [0, 0.1]], [0, 3, 6]
    assert KernelRegression(bandwidth=(10, 0.1)).fit(X, y).predict([[0, 0]]) == pytest.approx(2.4666176)
    with pytest.raises(InputError, match="3 values but X has 2 columns"):
        KernelRegression(bandwidth=(1, 1, 1)).fit(X, y)


def test_an_empty_window_warns_and_takes_the_nearest():
    model = KernelRegression("epanechnikov", bandwidth=0.1).fit([[0], [1], [2]], [5, 5, 8])
    with pytest.warns(DegenerateFitWarning, match="1 of 1"):
        assert model.predict([[0.5]]) == 5


def test_the_upper_limit_is_announced():
    with pytest.warns(SearchLimitWarning, match="upper limit"):
        model = KernelRegression().fit(np.arange(6)[:, None], [1, -1] * 3)
    assert model.limit_ == "upper"
    assert model.criterion_curve_["criterion"].iloc[-1] == pytest.approx(1.44, abs=1e-4)


def test_additive_fit_is_close_to_mgcv(peer_fits):
    peer = peer_fits["three_dimensions"]
    fit = AdditiveRegression().fit(peer["x"], peer["y"]).predict(peer["queries"])
    assert fit == pytest.approx(peer["mgcv_additive_fit"], abs=0.1)


@BOTH
def test_units_constant_columns_and_copies_change_nothing(estimator):
    x, y = wave(p=2)
    plain = estimator().fit(x, y)

    def changed(x):
        return pd.DataFrame({"seconds": 1.7e9 + 86400 * x[:, 0], "same": 7, "km": 1e-4 * x[:, 1]})

    other = estimator().fit(changed(np.tile(x, (2, 1))), np.tile(y, 2) + 1e6)
    assert other.predict(changed(x)) - 1e6 == pytest.approx(plain.predict(x), abs=1e-4)
    assert other.bandwidth_ == pytest.approx(
        [86400 * plain.bandwidth_[0], np.inf, 1e-4 * plain.bandwidth_[1]], rel=1e-3
    )


@pytest.mark.parametrize("degree", [0, 1, 2])
def test_inference_follows_the_hat_matrix(degree):
    (x, y), queries = wave(60, 2), np.array([[0.3, 0.6], [0.9, 0.1]])
    mass = np.random.default_rng(1).uniform(0.5, 2, 60)
    mass /= mass.mean()
    model = KernelRegression(degree=degree, bandwidth=0.25).fit(x, y, sample_weight=40 * mass)
    hat, rows = (np.array([smoother_weights(x, q, 0.25, degree=degree, mass=mass) for q in at]) for at in (x, queries))
    rest = np.eye(60) - hat
    sigma = np.sqrt(mass @ (rest @ y) ** 2 / (mass @ (rest**2 @ (1 / mass))))
    assert model.weights(queries) == pytest.approx(rows)
    assert (model.effective_df_, model.noise_std_) == pytest.approx((np.trace(hat), sigma))
    assert model.predict(queries, return_std=True)[1] == pytest.approx(sigma * np.sqrt(rows**2 @ (1 / mass)))
    slopes = [smoother_weights(x, queries[0], 0.25, degree=max(degree, 1), mass=mass, term=term) @ y for term in (1, 2)]
    assert model.derivative(queries)[0] == pytest.approx(slopes)


@pytest.mark.parametrize(
    "model",
    [
        KernelRegression(degree=1, bandwidth=0.2),
        KernelRegression("tricube", 1, span=0.5),
        AdditiveRegression(bandwidth=0.2),
    ],
)
def test_intervals_cover_a_plane(model):
    rng, queries, covered = np.random.default_rng(2), np.array([[0.5, 0.5], [0.1, 0.8]]), []
    for _ in range(200):
        x = rng.random((80, 2))
        model.fit(x, x @ [1, 2] + rng.normal(0, 0.3, 80))
        targets = {"confidence": queries @ [1, 2], "prediction": queries @ [1, 2] + rng.normal(0, 0.3, 2)}
        targets["plain"] = targets["confidence"]
        covered.append(
            [np.less(*np.sign(np.subtract(model.interval(queries, 0.9, kind), t))) for kind, t in targets.items()]
        )
    assert np.mean(covered, axis=(0, 2)) == pytest.approx([0.9] * 3, abs=0.045)


@pytest.mark.parametrize("kernel", ["gaussian", "epanechnikov"])
def test_additive_parts_add_up(kernel):
    x, y = wave(400, 3, sigma=0.1)
    model, queries = AdditiveRegression(kernel, degree=1).fit(x, y), np.array([[0.3, 0.5, 0.7]])
    assert model.components(x).mean(axis=0) == pytest.approx(0, abs=1e-9)
    assert model.intercept_ + model.components(queries).sum() == pytest.approx(model.predict(queries)[0])
    assert model.weights(queries) @ y == pytest.approx(model.predict(queries))
    partial = y - model.predict(x) + model.components(x)[:, 1]
    slope = smoother_weights(x[:, [1]], 0.5, model.bandwidth_[1], kernel, 1, term=1) @ partial
    assert model.derivative(queries)[0, 1] == pytest.approx(slope)
    assert model.noise_std_ == pytest.approx(0.1, rel=0.1)


@BOTH
def test_plot_shows_the_fit_and_a_pickle_keeps_it(estimator):
    x, y = wave()
    model = pickle.loads(pickle.dumps(estimator("tricube").fit(pd.DataFrame({"$cost$": x[:, 0]}), y)))
    line = model.plot().numbers().query("series == 'fit'")
    assert line["y"].to_numpy() == pytest.approx(model.predict(pd.DataFrame({"$cost$": line["x"]})))


@BOTH
@pytest.mark.parametrize(
    ("X", "y", "message"),
    [
        ([[0], [np.nan], [2]], [1, 2, 3], "X has NaN or infinite values.* row 1"),
        ([[0], [1], [2]], [1, np.inf, 3], "y has NaN or infinite"),
        ([[0], [1], [2]], [1, 2], "y and X have unequal lengths, 2 and 3"),
        (pd.DataFrame({"a": [1, 2, 3], "town": list("xyz")}), [1, 2, 3], "column 'town' of X holds text"),
        (pd.DataFrame({"a": pd.array([1, None, 3], "Int64")}), [1, 2, 3], "column 'a' of X has NaN"),
        (pd.DataFrame({"day": pd.date_range("2020", periods=3, tz="UTC")}), [1, 2, 3], "'day' of X holds dates"),
        (np.arange(3).astype("M8[D]")[:, None], [1, 2, 3], "X holds dates"),
        ([[1]], [1], "1 sample"),
        ([[3], [3], [3]], [1, 2, 3], "tied"),
    ],
)
def test_bad_data_are_refused_by_name(estimator, X, y, message):
    with pytest.raises(InputError, match=message):
        estimator().fit(X, y)


@BOTH
@pytest.mark.filterwarnings("ignore::kreg_sim.errors.DegenerateFitWarning")
def test_one_observation_with_a_fixed_bandwidth_is_its_own_fit(estimator):
    assert estimator(degree=0, bandwidth=1).fit([[1, 2]], [7]).predict([[5, 5]]) == pytest.approx(7)


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_heavy_tailed_columns_get_bandwidths_that_determine_the_components():
    rng = np.random.default_rng(0)
    x = rng.lognormal(0, 1.5, (600, 4))
    model = AdditiveRegression().fit(x, np.sin(np.log(x)).sum(axis=1) + rng.normal(0, 0.3, 600))
    assert model.converged_ and np.abs(model.components(x)).max() < 10
