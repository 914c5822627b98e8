"""The estimators' defaults on data as they really come: outliers, ties, copies, idle columns and fine detail."""

import datetime
import warnings

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from brute_force import smoother_weights
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import minimize
from scipy.signal import lfilter

import kreg_sim
from kreg_sim import AdditiveRegression, InputError, KernelRegression
from kreg_sim.errors import AmplifiedFitWarning, AutocorrelationWarning, DegenerateFitWarning
from kreg_sim.own_data.preparation import merge_copies
from kreg_sim.smoothing.refits import Refitter

# An ordinary fit gets no warning.
pytestmark = pytest.mark.filterwarnings("error::UserWarning")
BOTH = pytest.mark.parametrize("estimator", [KernelRegression, AdditiveRegression])
LINE = np.linspace(0, 1, 401)[:, None]


def sample(truth, n, p=1, sigma=0.2, seed=0):
    rng = np.random.default_rng(seed)
    x, queries = rng.random((n, p)), rng.random((1000, p))
    return x, truth(x) + rng.normal(0, sigma, n), queries


def error(model, truth, queries):
    return np.mean((model.predict(queries) - truth(queries)) ** 2)


def wave_and_line(x):
    return np.sin(6 * x[:, 0]) + x[:, 1]


def sine(x):
    return np.sin(2 * np.pi * x[:, 0])


@pytest.mark.parametrize("outlier", [999, -1e9])
@pytest.mark.parametrize(
    "model",
    [
        KernelRegression(),
        KernelRegression(degree=0),
        KernelRegression(degree=1, per_column=False),
        KernelRegression(degree=1, span=0.15),
        AdditiveRegression(),
    ],
    ids=repr,
)
def test_one_wild_value_does_no_harm(model, outlier):
    x, y, queries = sample(wave_and_line, 300, 2)
    clean = error(model.fit(x, y), wave_and_line, queries)
    x[0, 0] = outlier
    assert error(model.fit(x, y), wave_and_line, queries) < 1.2 * clean


def test_idle_columns_are_smoothed_away_unless_one_bandwidth_is_asked_for():
    x, y, queries = sample(sine, 300, 4)
    each, one = KernelRegression().fit(x, y), KernelRegression(per_column=False).fit(x, y)
    assert each.bandwidth_[0] < 0.06 and each.bandwidth_[1:].min() > 0.3 and np.ptp(one.bandwidth_) < 0.02
    assert error(each, sine, queries) < error(one, sine, queries) / 5


@pytest.mark.parametrize("degree", [0, 1])
def test_the_bandwidths_minimise_the_cross_validation_of_a_plain_loop(degree):
    x, y, _ = sample(lambda x: np.sin(6 * x[:, 0]) + 3 * x[:, 1] ** 3, 60, 2)

    def refitted(log_h):
        scaled = x / np.exp(log_h)
        fits = [
            smoother_weights(np.delete(scaled, i, 0), scaled[i], 1, degree=degree) @ np.delete(y, i) for i in range(60)
        ]
        return np.mean((y - fits) ** 2)

    model = KernelRegression(degree=degree).fit(x, y)
    best = minimize(refitted, np.log([0.1, 0.1]), method="Nelder-Mead")
    assert model.criterion_curve_["criterion"].min() == pytest.approx(refitted(np.log(model.bandwidth_)))
    assert model.bandwidth_ == pytest.approx(np.exp(best.x), rel=0.02)


@pytest.mark.parametrize("rule", ["cv", "gcv", "aicc", "5-fold"])
@pytest.mark.parametrize("kernel", ["gaussian", "epanechnikov"])
def test_every_rule_and_kernel_gains_from_a_bandwidth_for_each_column(kernel, rule):
    x, y, queries = sample(wave_and_line, 200, 3)
    each, one = (KernelRegression(kernel, 0, rule, per_column=flag).fit(x, y) for flag in (True, False))
    # One compact window for three columns is empty at some queries.
    with warnings.catch_warnings(action="ignore", category=DegenerateFitWarning):
        with_one = error(one, wave_and_line, queries)
    assert error(each, wave_and_line, queries) < 0.6 * with_one


@BOTH
@pytest.mark.parametrize("kernel", ["gaussian", "epanechnikov", "logistic"])
def test_levels_are_told_apart(estimator, kernel):
    x = np.repeat([0.0, 1.0], 50)[:, None]
    assert estimator(kernel).fit(x, x[:, 0]).predict([[0], [1]]) == pytest.approx([0, 1], abs=1e-6)
    x = np.tile(np.arange(1.0, 6), 60)[:, None]
    y = (x[:, 0] == 3) + np.random.default_rng(0).normal(0, 0.1, 300)
    assert estimator(kernel).fit(x, y).predict([[2], [3], [4]]) == pytest.approx([0, 1, 0], abs=0.04)


@pytest.mark.parametrize("kernel", ["gaussian", "epanechnikov"])
def test_a_binary_column_costs_the_others_no_degree(kernel):
    rng = np.random.default_rng(0)
    x = np.column_stack([rng.random(200), rng.integers(0, 2, 200)])
    model = KernelRegression(kernel, degree=1, bandwidth=0.1).fit(x, x @ [3, 1])
    assert model.predict([[0, 0], [1, 1]]) == pytest.approx([0, 4], abs=1e-9)
    with pytest.warns(UserWarning, match="too sparse for a slope"):
        slopes = model.derivative([[0.5, 1]])
    assert slopes[0] == pytest.approx([3, np.nan], nan_ok=True)


@given(st.integers(0, 10**6), st.sampled_from([0.3, 1, 30]), st.sampled_from([1, 2]), st.permutations(range(4)))
def test_terms_that_a_fit_does_not_need_are_dropped_in_any_column_order(seed, h, degree, order):
    rng = np.random.default_rng(seed)
    x = np.column_stack([rng.random(80), np.eye(3)[rng.integers(0, 3, 80)]])  # The last three add up to 1.
    y, query = rng.normal(size=80), np.array([0.4, 0, 1, 0])
    u, root = x - query, np.exp(-((x - query) ** 2).sum(axis=1) / (4 * h * h))
    terms = [np.ones(80), *u.T, *(u[:, i] * u[:, j] for i in range(4) for j in range(i + 1) if degree == 2)]
    expected = np.linalg.lstsq(np.column_stack(terms) * root[:, None], y * root, rcond=1e-10)[0][0]
    model = KernelRegression(degree=degree, bandwidth=h).fit(x[:, order], y)
    assert model.predict([query[order]]) == pytest.approx(expected, abs=1e-6)


@BOTH
@pytest.mark.parametrize("places", [4, 3])
def test_a_rounded_bootstrap_sample_is_as_good_as_an_unrounded_one(estimator, places):
    x, y, queries = sample(sine, 500)
    rows = np.random.default_rng(1).integers(0, 500, 500)
    plain, rounded = (error(estimator().fit(z[rows], y[rows]), sine, queries) for z in (x, x.round(places)))
    assert rounded < 1.15 * plain


@pytest.mark.parametrize("p", [1, 2])
def test_repeats_by_chance_are_not_copies(p):
    rng = np.random.default_rng(0)
    x = rng.integers(0, 60 if p == 1 else 10, (300, p)) * 1.0
    for y in (rng.poisson(1 + x[:, 0] / 10), rng.random(300) < 0.3, rng.normal(x[:, 0] / 10).round(1)):
        assert len(merge_copies(x, y * 1.0, None)[0]) == 300


@pytest.mark.parametrize("seed", range(6))
def test_a_negative_kernel_stays_near_the_data(seed):
    x, y, _ = sample(sine, 100, seed=seed)
    grid = np.linspace(0, 1, 5001)[:, None]
    with pytest.warns(DegenerateFitWarning, match="degree 1 undetermined"):
        model = KernelRegression("silverman", degree=1).fit(x, y)
    assert model.degree_ == 0 and np.abs(model.predict(grid)).max() < 2
    assert error(model, sine, grid) < y.var() / 20


def test_a_fit_that_amplifies_the_noise_says_so():
    x, y, _ = sample(sine, 100)
    with pytest.warns(AmplifiedFitWarning, match="1 of 2 fits .* larger bandwidth") as caught:
        KernelRegression(degree=3, bandwidth=0.05).fit(x, y).predict([[0.5], [1.3]])
    assert caught[0].filename == __file__


@pytest.mark.parametrize("model", [KernelRegression(), KernelRegression(degree=1), AdditiveRegression()], ids=repr)
def test_autocorrelated_noise_is_named_and_independent_noise_is_not(model):
    def flagged(seed, correlation):
        rng = np.random.default_rng(seed)
        x = np.sort(rng.random((200, 1)), axis=0)
        with warnings.catch_warnings(record=True, action="always") as caught:
            model.fit(x, sine(x) + lfilter([0.3], [1, -correlation], rng.normal(size=200)))
        return any(warning.category is AutocorrelationWarning for warning in caught), model.effective_df_

    assert np.mean([named or df < 16 for named, df in (flagged(seed, 0.6) for seed in range(40))]) >= 0.9
    assert not any(flagged(seed, 0)[0] for seed in range(40))


@BOTH
@pytest.mark.parametrize("truth", ["sine", "doppler", "step", "linear", "ripple", "bump"])
@pytest.mark.parametrize("sigma", [0.03, 0.3])
def test_rough_truths_get_no_warning(estimator, truth, sigma):
    data = kreg_sim.replicate_data(truth=truth, sigma=sigma, n=400)
    assert estimator().fit(data[["x1"]], data["y"]).score(data[["x1"]], data["truth"]) > 0.8


def test_the_additive_search_sees_ten_cycles():
    def fast(x):
        return np.sin(20 * np.pi * x[:, 0])

    for p in (1, 3):
        x, y, queries = sample(fast, 1000, p, sigma=0.1)
        assert error(AdditiveRegression().fit(x, y), fast, queries) < 0.0014


def test_the_additive_search_sees_a_season_under_a_trend():
    t = 1959 + np.arange(468)[:, None] / 12
    y = t[:, 0] + 3 * sine(t) + np.random.default_rng(0).normal(0, 0.3, 468)
    assert AdditiveRegression().fit(t, y).noise_std_ == pytest.approx(0.3, rel=0.1)


def test_the_additive_search_sees_weak_fine_detail_beside_a_strong_wave():
    def two_scales(x):
        return sine(x) + 0.1 * np.sin(200 * np.pi * x[:, 0])

    x, y, queries = sample(two_scales, 20_000, 2)
    assert error(AdditiveRegression().fit(x, y), two_scales, queries) < 0.005 / 3


def test_a_rule_in_a_study_sees_ten_cycles_too():
    keys = {"truth": {"sine": {"frequency": 10}}, "sigma": 0.1, "n": 1000, "replicates": 4}
    assert kreg_sim.run(**keys, estimator="additive", bandwidth="gcv").summary["mse"].item() < 0.002


def test_the_additive_search_does_not_chase_noise_in_idle_columns():
    def truth(x):
        return np.sin(6 * x[:, :3]).sum(axis=1) + x[:, 3] ** 2 + x[:, 4]

    samples = [sample(truth, 2000, 10, sigma=0.3, seed=seed) for seed in range(10)]
    errors = [error(AdditiveRegression().fit(x, y), truth, queries) for x, y, queries in samples]
    assert np.median(errors) < 1.15 * 0.0017 and max(errors) < 2 * 0.0017  # mgcv's is 0.0017.


def test_a_cubic_additive_fit_stays_off_the_slow_route(monkeypatch):
    refit, counts = Refitter.refit, []
    monkeypatch.setattr(Refitter, "refit", lambda *given: counts.append(len(given[1])) or refit(*given))
    AdditiveRegression(degree=3).fit(*sample(wave_and_line, 2000, 5)[:2])
    assert sum(counts) < 500


def test_additive_components_go_straight_where_there_are_no_data():
    x, y, _ = sample(wave_and_line, 200, 2)
    x[:, 0] += x[:, 0] > 0.5
    model, low, high = AdditiveRegression().fit(x, y), x[x[:, 0] < 1, 0].max(), x[x[:, 0] > 1, 0].min()
    end, median = x[:, 0].max(), np.sort(x[:, 0])[100]
    queries = np.column_stack([[low, high, (low + high) / 2, median, end, 2 * end - median], [0.5] * 5 + [-1]])
    f = model.components(queries)[:, 0]
    assert (f[2], f[5]) == pytest.approx(((f[0] + f[1]) / 2, 2 * f[4] - f[3]))
    assert model.weights(queries) @ y == pytest.approx(model.predict(queries), abs=1e-5)
    assert model.derivative(queries)[2, 0] == pytest.approx((f[1] - f[0]) / (high - low))


@BOTH
@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame, pa.table], ids=["pandas", "polars", "pyarrow"])
@pytest.mark.parametrize(
    ("column", "cause"),
    [
        ([datetime.date(2020, 1, day) for day in (1, 2, 3)], "holds dates"),
        ([datetime.datetime(2020, 1, day) for day in (1, 2, 3)], "holds dates"),
        ([datetime.timedelta(day) for day in (1, 2, 3)], "holds dates"),
        (["1", "2", "3"], "holds text"),
        ([1, None, 3], "has NaN"),
    ],
)
def test_every_kind_of_frame_gets_the_same_checks(estimator, frame, column, cause):
    with pytest.raises(InputError, match=f"column 'b' of X {cause}"):
        estimator().fit(frame({"a": [1.0, 2, 4], "b": column}), [1, 2, 3])
    with pytest.raises(InputError, match=f"y {cause}"):
        estimator().fit([[1], [2], [4]], frame({"b": column})["b"])


@BOTH
def test_a_polars_frame_fits_as_an_array_does(estimator):
    x, y, _ = sample(wave_and_line, 160, 2)
    frame = pl.DataFrame({"a": x[:, 0], "b": x[:, 1] > 0.5})
    expected = estimator().fit(frame.to_numpy() * 1.0, y).predict(frame.to_numpy() * 1.0)
    assert estimator().fit(frame, pl.Series(y)).predict(frame) == pytest.approx(expected)


@BOTH
@pytest.mark.parametrize("flat", [np.array, list, pd.Series, pl.Series])
def test_a_flat_x_gets_one_short_line_with_the_fix(estimator, flat):
    with pytest.raises(InputError, match=r"x\.reshape\(-1, 1\)") as caught:
        estimator().fit(flat(np.arange(500.0)), np.arange(500.0))
    assert len(str(caught.value)) < 100


def test_localregs_kernels_can_be_imported():
    from kreg_sim.localreg.rbf import gaussian, rectangular

    assert (gaussian(0), rectangular(0.9)) == pytest.approx((0.3989423, 0.5))


def test_a_dummy_for_every_category_and_a_column_in_two_units_add_nothing():
    x, y, _ = sample(sine, 200)
    category = np.arange(200) % 3
    dummies, y = np.eye(3)[category], y + category**2
    needed = np.column_stack([x, dummies[:, :2]])
    everything = np.column_stack([needed, dummies[:, 2], 32 + 1.8 * x])
    plain, model = AdditiveRegression().fit(needed, y), AdditiveRegression().fit(everything, y)
    assert np.isinf(model.bandwidth_).tolist() == [False, False, False, True, True]
    assert model.predict(everything) == pytest.approx(plain.predict(needed))
    assert np.array(model.interval(everything[:9])) == pytest.approx(np.array(plain.interval(needed[:9])))


@pytest.mark.parametrize("wild", [5, -9, 999, -1e9])
def test_a_row_that_is_wild_in_every_column_does_no_harm(wild):
    x, y, queries = sample(wave_and_line, 300, 2)
    clean = error(AdditiveRegression().fit(x, y), wave_and_line, queries)
    x[0] = wild
    model = AdditiveRegression().fit(x, y)
    assert error(model, wave_and_line, queries) < 1.2 * clean
    assert model.weights(queries[:5]) @ y == pytest.approx(model.predict(queries[:5]))
