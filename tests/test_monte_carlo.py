import tracemalloc
from itertools import product

import numpy as np
import pandas as pd
import pytest
from brute_force import smoother_weights, widening
from hypothesis import given
from hypothesis import strategies as st
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.ensemble import RandomForestRegressor
from sklearn.linear_model import LinearRegression

import kreg_sim
from kreg_sim.simulation import blocks, replicates

ERRORS = ["bias2", "variance", "mse", "test_error"]


def one(**keys):
    return kreg_sim.run(**keys).summary.iloc[0]


def scripted(values):
    """An estimator whose fits are these values in turn."""
    remaining = iter([values[0], *values])  # The first fit is the trial before the run.

    class Scripted(RegressorMixin, BaseEstimator):
        def fit(self, x, y):
            self.value_ = next(remaining)

        def predict(self, x):
            return np.full(len(x), self.value_)

    return {
        "estimator": Scripted(),
        "truth": {"constant": {"value": 2}},
        "at": 0.5,
        "n": 1,
        "replicates": len(values),
        "jobs": 1,
    }


def test_four_estimates_of_two():
    assert one(**scripted([1, 2, 3, 6]))[ERRORS[:3]].tolist() == pytest.approx([-1 / 6, 14 / 3, 4.5])


@given(st.lists(st.floats(-5, 5), min_size=3, max_size=70), st.sampled_from([0, 1e3]))
def test_errors_are_the_jackknife_over_groups(values, offset):
    errors = np.array(values) + offset - 2

    def split(m):
        return np.array([m.mean() ** 2 - m.var(ddof=1) / len(m), m.var(ddof=1), np.mean(m**2)])

    groups = min(32, len(errors))
    without = np.array([split(errors[np.arange(len(errors)) % 32 != g]) for g in range(groups)])
    result = kreg_sim.run(**scripted(list(errors + 2)))
    assert result.summary.loc[0, ERRORS[:3]].tolist() == pytest.approx(split(errors), rel=1e-9, abs=1e-9)
    left = 1 - np.bincount(np.arange(len(errors)) % 32) / len(errors)  # (groups - 1) / groups, if they are equal
    expected = np.sqrt(left @ (without - split(errors)) ** 2) * widening(1 - left)
    expected[0] = max(expected[0], -split(errors)[0])
    assert result.summary.loc[0, [f"{name}_se" for name in ERRORS[:3]]].tolist() == pytest.approx(
        expected, rel=1e-6, abs=1e-7
    )
    assert result.pointwise["mse_se"].item() == pytest.approx(
        np.std(errors**2, ddof=1) / np.sqrt(len(errors)), rel=1e-6, abs=1e-6
    )


def test_a_window_that_holds_everything():
    keys = {"sigma": 1, "n": 100, "kernel": "box", "bandwidth": 2}
    assert one(truth="constant", **keys)[ERRORS].tolist() == pytest.approx([0, 0.01, 0.01, 1.01], abs=1e-12)
    row = one(truth="linear", at=0.25, replicates=5000, **keys)
    assert row["variance_noise"] == pytest.approx(0.01)
    for name, value in (("bias2", 1 / 16), ("variance_design", 1 / 1200)):
        assert abs(row[name] - value) < 3 * row[f"{name}_se"] < 0.1 * value


def test_one_neighbour_of_one():
    row = one(truth="linear", sigma=0, n=1, estimator="knn", k=1, at=0.5, replicates=5000)
    assert abs(row["bias2"]) < 3 * row["bias2_se"] < 1e-3
    assert abs(row["variance"] - 1 / 12) < 3 * row["variance_se"] < 0.005


@pytest.mark.parametrize(("p", "mse"), [(3, 0.01478), (5, 0.35270), (10, 0.98763)])
def test_one_neighbour_under_the_curse(p, mse):
    row = one(truth="bump", sigma=0, n=1000, p=p, estimator="knn", k=1, at=0.5, replicates=3000)
    assert abs(row["mse"] - mse) < 3 * row["mse_se"] < 0.1 * mse


@pytest.mark.parametrize("estimator", ["nw", "local_linear", "knn", "additive", "linear"])
def test_adding_ten_to_the_truth_changes_nothing(estimator):
    truths = {"plain": lambda x: np.sin(6 * x[:, 0]), "raised": lambda x: np.sin(6 * x[:, 0]) + 10}
    summary = kreg_sim.run(
        truth=truths, estimator=estimator, kernel="epanechnikov", n=20, bandwidth=0.02, k=3, replicates=10
    ).summary
    assert summary.loc[0, ERRORS].tolist() == pytest.approx(summary.loc[1, ERRORS].tolist(), rel=1e-9)
    assert (summary["degenerate"] > 0.1).all() == (estimator not in ("knn", "linear"))


@pytest.mark.parametrize("sample_noise", [False, True])
def test_pointwise_tables_equal_a_loop_over_the_replicates_data(sample_noise, monkeypatch):
    monkeypatch.setattr(blocks, "_TASK_SECONDS", 1e-3)  # Many tasks, so that merging is tested too.
    keys = {
        "truth": "bowl",
        "p": 2,
        "n": 60,
        "sigma": 0.3,
        "noise": "heteroskedastic",
        "design": "beta",
        "estimator": "local_linear",
    }
    result = kreg_sim.run(**keys, bandwidth=[0.2, 0.5], queries=5, replicates=45, sample_noise=sample_noise)
    points = result.pointwise.query("bandwidth == 0.2")
    queries, m, v = points[["x1", "x2"]].to_numpy(), [], []
    for replicate in range(45):
        data = result.data(0, replicate)
        x = data[["x1", "x2"]].to_numpy()
        weights = np.array([smoother_weights(x, query, 0.2, degree=1) for query in queries])
        m.append(weights @ data["y" if sample_noise else "truth"] - 2 * ((queries - 0.5) ** 2).sum(axis=1))
        v.append(weights**2 @ (0.09 * (0.2 + 1.6 * x[:, 0])) * (not sample_noise))
    m, v = np.array(m), np.array(v)
    expected = {
        "bias2": m.mean(0) ** 2 - m.var(0, ddof=1) / 45,
        "variance": m.var(0, ddof=1) + v.mean(0),
        "mse": (m**2 + v).mean(0),
    }
    for name, values in expected.items():
        assert points[name].to_numpy() == pytest.approx(values, rel=1e-7)
    assert points["mse_se"].to_numpy() == pytest.approx((m**2 + v).std(0, ddof=1) / np.sqrt(45), rel=1e-6)


@pytest.mark.parametrize(
    "keys",
    [
        {"estimator": ["nw", "local_linear", "knn", "linear"], "noise": ["gaussian", "student_t", "heteroskedastic"]},
        {"design": ["grid", "beta", "correlated"], "p": 2, "n": 100, "at": ["interior", 0.3]},
        {"estimator": "additive", "kernel": ["gaussian", "biweight"], "p": 2, "bandwidth": 0.3, "replicates": 100},
        {"estimator": "additive", "kernel": "box", "p": 2, "n": 800, "bandwidth": 0.3, "replicates": 40},
    ],
)
def test_integrated_and_sampled_noise_agree(keys):
    keys = {"n": 120, "bandwidth": 0.15, "k": 10, "queries": 30, "replicates": 600} | keys
    integrated, sampled = (kreg_sim.run(**keys, sample_noise=flag).summary for flag in (False, True))
    for name in [*ERRORS, "variance_noise"]:
        error = np.hypot(integrated[f"{name}_se"], sampled[f"{name}_se"])
        assert (np.abs(integrated[name] - sampled[name]) < 4 * error).all()
    assert (sampled["mse_se"] < 0.1 * sampled["mse"]).all()


def test_two_standard_errors_cover_the_true_value_at_a_point():
    keys = {"truth": "linear", "kernel": "box", "bandwidth": 2, "at": 0.25, "n": 100, "jobs": 1, "exact": False}
    truth = pd.DataFrame([[1 / 16, 0.0025 + 1 / 1200, 1 / 16 + 0.0025 + 1 / 1200]], columns=ERRORS[:3])
    runs = [
        [kreg_sim.run(**keys, replicates=100, seed=seed, sample_noise=flag) for seed in range(200)]
        for flag in (False, True)
    ]
    for results, name in product(runs, ERRORS[:3]):
        coverage = np.mean(
            [np.abs(r.summary[name] - truth[name]) < 2 * r.summary[f"{name}_se"] for r in results], axis=0
        )
        assert ((coverage >= 0.90) & (coverage <= 0.99)).all(), (name, coverage)
        at_point = np.mean(
            [abs(r.pointwise[name][0] - truth[name][0]) < 2 * r.pointwise[f"{name}_se"][0] for r in results]
        )
        assert 0.90 <= at_point <= 0.99


def test_any_number_of_jobs_gives_the_same_bits():
    keys = {
        "truth": ["sine", lambda x: x[:, 0] ** 2],
        "p": [1, 3],
        "estimator": ["nw", "knn"],
        "n": 400,
        "replicates": 150,
    }
    serial, parallel = (kreg_sim.run(**keys, jobs=jobs) for jobs in (1, 2))
    pd.testing.assert_frame_equal(serial.summary, parallel.summary, check_exact=True)
    pd.testing.assert_frame_equal(serial.pointwise, parallel.pointwise, check_exact=True)


@pytest.mark.parametrize("sample_noise", [False, True])
@pytest.mark.parametrize(("p", "kernel"), [(1, "gaussian"), (1, "tricube"), (2, "gaussian"), (2, "box")])
def test_a_cell_does_not_depend_on_the_rest_of_the_grid(p, kernel, sample_noise):
    keys = {
        "p": p,
        "kernel": kernel,
        "estimator": "local_linear",
        "replicates": 40,
        "queries": 40,
        "sample_noise": sample_noise,
    }
    alone = one(truth="bump", n=300, sigma=0.2, bandwidth=0.25, **keys)
    grid = kreg_sim.run(
        truth=["sine", "bump"],
        noise=["heteroskedastic", "gaussian"],
        n=[50, 300],
        sigma=[1, 0.2],
        bandwidth=[3, 0.25, 0.02],
        **keys,
    )
    among = grid.summary.query(
        "truth == 'bump' and noise == 'gaussian' and n == 300 and sigma == 0.2 and bandwidth == 0.25"
    ).iloc[0]
    columns = [*ERRORS, *(f"{name}_se" for name in ERRORS)]
    assert among[columns].tolist() == pytest.approx(alone[columns].tolist(), rel=1e-9)


def test_a_fixed_design_needs_one_replicate():
    row = one(design="grid", n=50, at=0.3, bandwidth=0.1, replicates=1)
    x = (np.arange(50)[:, None] + 0.5) / 50
    weights = smoother_weights(x, 0.3, 0.1)
    expected = [(weights @ np.sin(2 * np.pi * x[:, 0]) - np.sin(0.6 * np.pi)) ** 2, 0.25 * weights @ weights, 0]
    assert row[["bias2", "variance", "mse_se"]].tolist() == pytest.approx(expected)


@pytest.mark.parametrize("at", ["average", 0.3])
def test_memory_is_flat_in_replicates(at, monkeypatch):
    def growth():
        peaks = []
        for count in (10, 3000, 30_000):  # The first warms up.
            tracemalloc.start()
            kreg_sim.run(n=10, bandwidth=[0.1, 0.2, 0.3, 0.4], at=at, queries=8, replicates=count, jobs=1, exact=False)
            peaks.append(tracemalloc.get_traced_memory()[1])
            tracemalloc.stop()
        return peaks[2] / peaks[1]

    assert growth() < 1.5
    # The same measurement does catch a version that keeps each replicate's fits.
    kept, measure = [], replicates.over_the_points
    monkeypatch.setattr(replicates, "over_the_points", lambda fits, *rest: kept.append(fits) or measure(fits, *rest))
    assert growth() > 1.5


def test_heavy_tails_are_flagged_and_a_ridge_cures_them():
    keys = {"kernel": "epanechnikov", "n": 50, "bandwidth": 0.1, "at": 0, "sigma": 1, "replicates": 2000}
    assert any("variance is infinite" in note for note in kreg_sim.run(estimator="local_linear", **keys).warnings)
    narrow_gaussian = kreg_sim.run(estimator="local_linear", **keys | {"kernel": "gaussian", "bandwidth": 0.01})
    assert any("few replicates" in note for note in narrow_gaussian.warnings)
    ridged = kreg_sim.run(estimator={"local_linear": {"ridge": 0.01}}, **keys)
    assert not any("few replicates" in note or "infinite" in note for note in ridged.warnings)
    assert ridged.summary["variance"].item() < 2


def test_scikit_learn_regressors_see_the_same_draws_and_are_seeded():
    keys = {"n": 40, "p": 2, "replicates": 6, "queries": 10, "sample_noise": True}
    summary = kreg_sim.run(estimator=["linear", LinearRegression()], **keys).summary
    assert summary.loc[0, ERRORS].tolist() == pytest.approx(summary.loc[1, ERRORS].tolist())
    first, second = (one(estimator=RandomForestRegressor(3), jobs=jobs, **keys) for jobs in (1, 2))
    assert first["mse"] == second["mse"]


@pytest.mark.parametrize("design", ["uniform", "beta", "correlated"])
@pytest.mark.parametrize("truth", ["additive", "sparse", {"interaction": {"share": 0.25}}])
def test_comparable_truths_have_variance_one(truth, design):
    for p in (2, 10):
        data = kreg_sim.replicate_data(truth=truth, design=design, p=p, n=100_000)
        assert data["truth"].var() == pytest.approx(1, rel=0.02)


@pytest.mark.parametrize("noise", ["gaussian", "student_t", "heteroskedastic"])
def test_sigma_is_the_standard_deviation(noise):
    data = kreg_sim.replicate_data(noise=noise, sigma=3, n=400_000)
    assert (data["y"] - data["truth"]).std() == pytest.approx(3, rel=0.01)


def test_truths_have_their_stated_forms():
    x = kreg_sim.replicate_data(p=5, n=50).filter(like="x").to_numpy()
    radius, root = np.linalg.norm(x - 0.5, axis=1), np.sqrt(5)
    forms = {
        "constant": 0 * radius,
        "linear": x.sum(1) / root,
        "sine": np.sin(2 * np.pi * x).sum(1) / root,
        "exponential": np.exp(x).sum(1) / root,
        "cone": radius,
        "bowl": 2 * radius**2,
        "bump": np.exp(-8 * ((2 * x - 1) ** 2).sum(1)),
        "step": x[:, 0] > 0.5,
        "doppler": (np.sqrt(x * (1 - x)) * np.sin(2.1 * np.pi / (x + 0.05))).sum(1) / root,
        "weierstrass": sum(2.0**-j * np.cos(2 * np.pi * 2**j * x) for j in range(12)).sum(1) / root,
        "friedman": 10 * np.sin(np.pi * x[:, 0] * x[:, 1]) + 20 * (x[:, 2] - 0.5) ** 2 + x[:, 3:] @ [10, 5],
    }
    for name, expected in forms.items():
        assert kreg_sim.replicate_data(truth=name, p=5, n=50)["truth"].to_numpy() == pytest.approx(
            1.0 * expected, abs=1e-10
        )
