"""Parts added from outside the package, as the manual writes them, against plain loops and formulas."""

import re
import runpy
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import integrate, stats
from sklearn.linear_model import Ridge
from sklearn.tree import DecisionTreeRegressor

import kreg_sim
from kreg_sim import InputError
from kreg_sim.methods import ESTIMATORS

RECIPE = re.search(r"```python\n(.*?)```", (Path(__file__).parents[1] / "docs/extending.md").read_text("utf-8"), re.S)[
    1
]
PENALTY, COUNT = "estimator.parts.py:Cosines.penalty", "estimator.parts.py:RunningMedian.count"


@pytest.fixture(autouse=True)
def parts(cli):
    Path("parts.py").write_text(RECIPE, encoding="utf-8")
    return runpy.run_path("parts.py")


def samples(result, cell, replicates):
    return [result.data(cell, replicate) for replicate in range(replicates)]


def drawn(result, kind, series):
    numbers = result.plot(kind).numbers()
    return numbers[numbers["series"] == series]


def test_a_linear_estimator_has_its_noise_integrated_out_and_its_own_tuning():
    result = kreg_sim.run(truth="exponential", estimator="parts.py:Cosines", n=60, at=0.3, replicates=8)
    assert result.summary[PENALTY].tolist() == [0.01, 0.1, 1, 10, 100]
    errors = []
    for data in samples(result, 3, 8):
        basis = np.cos(np.pi * np.outer([*data["x1"], 0.3], range(12)))
        (weights,) = Ridge(10, fit_intercept=False).fit(basis[:-1], np.eye(60)).predict(basis[-1:])
        errors.append([(weights @ data["truth"] - np.exp(0.3)) ** 2, 0.25 * weights @ weights])
    square, noise = np.mean(errors, axis=0)
    assert result.summary.loc[3, ["mse", "variance_noise"]].tolist() == pytest.approx([square + noise, noise])
    (best,) = result.best.to_dict("records")
    assert best[PENALTY] == result.summary[PENALTY][result.summary["mse"].idxmin()] and not best["on_edge"]
    assert best[PENALTY] / 10 < best["best_penalty"] < best[PENALTY] * 10
    assert (
        drawn(result, "tradeoff", "variance")[["x", "y"]].values.tolist()
        == result.summary[[PENALTY, "variance"]].values.tolist()
    )
    slope = result.rates.set_index(["quantity", "against"])["slope"]["variance_noise", "penalty"]
    assert slope == pytest.approx(
        np.polyfit(np.log(result.summary[PENALTY]), np.log(result.summary["variance_noise"]), 1)[0]
    )


def test_an_estimator_that_is_not_linear_is_tuned_and_compared_like_any():
    keys = {"n": 100, "at": 0.3, "replicates": 40, "sample_noise": True, "k": [3, 9, 27, 81]}
    result = kreg_sim.run(estimator=["parts.py:RunningMedian", "knn"], **keys)
    fits = [data["y"][(data["x1"] - 0.3).abs().nsmallest(9).index].median() for data in samples(result, 2, 40)]
    assert result.summary["mse"][2] == pytest.approx(np.mean((fits - np.sin(0.6 * np.pi)) ** 2))
    assert result.summary["variance"][2] == pytest.approx(np.var(fits, ddof=1))
    (pair,) = result.comparisons.to_dict("records")
    assert sorted([pair["mse"], pair["other_mse"]]) == sorted(result.best["mse"])
    assert ("variance", "count") in set(zip(result.rates["quantity"], result.rates["against"], strict=True))
    assert "count" in [ax.get_xlabel() for ax in result.plot("tradeoff").axes]


def test_an_end_of_the_possible_values_is_no_edge():
    keys = {"sigma": 0, "truth": "ripple", "n": 100, "replicates": 4, "queries": 20}
    for counts, on_edge in (([1, 5, 9], False), ([3, 5, 9], True)):
        result = kreg_sim.run(estimator={"parts.py:RunningMedian": {"count": counts}}, **keys)
        assert result.best[[COUNT, "on_edge"]].values.tolist() == [[counts[0], on_edge]]


@pytest.mark.parametrize("p", [1, 3])
def test_a_kernel_gets_exact_fits_and_its_own_constants(p):
    result = kreg_sim.run(kernel="parts.py:quadriweight", n=200, p=p, at=0.5, bandwidth=0.4, replicates=3)
    noise = []
    for data in samples(result, 0, 3):
        heights = np.maximum(1 - ((data.filter(like="x") - 0.5) ** 2).sum(axis=1) / 0.16, 0) ** 4
        noise.append(0.25 * (heights**2).sum() / heights.sum() ** 2)
    assert result.summary["variance_noise"][0] == pytest.approx(np.mean(noise), rel=1e-9)
    sphere = {1: 2, 3: 4 * np.pi}[p]
    mass, square = (integrate.quad(lambda u, e=e: sphere * u ** (p - 1) * (1 - u * u) ** e, 0, 1)[0] for e in (4, 8))
    assert result.summary["variance_theory"][0] == pytest.approx(0.25 * square / mass**2 / (200 * 0.4**p))


def test_a_function_as_kernel_has_the_theory_of_its_built_in_twin():
    own, built_in = (
        kreg_sim.run(kernel=kernel, bandwidth=h, replicates=4).summary.filter(regex="theory|bound|^mse$")
        for kernel, h in ((lambda u: np.maximum(4 - u**2, 0), 0.05), ("epanechnikov", 0.1))
    )
    pd.testing.assert_frame_equal(own, built_in, rtol=1e-6)


@pytest.mark.parametrize("x", [0.0, 1.2])
def test_a_design_with_no_boundary_has_the_interiors_law_everywhere(x):
    keys = {"truth": "exponential", "sigma": 0.1, "n": 40_000, "bandwidth": "geomspace(0.02,0.06,5)", "replicates": 400}
    result = kreg_sim.run(design="parts.py:Logistic", at=x, **keys)
    density, leaning = stats.logistic.pdf(x, 0.5, 0.2), -np.tanh((x - 0.5) / 0.4) / 0.2
    row = result.summary.iloc[-1]
    assert row["bias2_theory"] == pytest.approx((0.06**2 * np.exp(x) * (0.5 + leaning)) ** 2, rel=1e-5)
    assert row["variance_theory"] == pytest.approx(0.01 / (2 * np.sqrt(np.pi) * 40_000 * 0.06 * density))
    assert row["bias2"] == pytest.approx(row["bias2_theory"], rel=0.1)
    assert result.rates[["expected", "verdict"]].values.tolist() == [[4, "agrees"], [-1, "agrees"]]


def test_an_average_over_such_a_design_reaches_its_tails():
    result = kreg_sim.run(design="parts.py:Logistic", truth="linear", sigma=0, bandwidth=1e6, n=1000)
    row = result.summary.iloc[0]
    assert row["bias2"] == pytest.approx(stats.logistic.var(0.5, 0.2), abs=3 * row["bias2_se"])
    assert row["bias2_se"] < 0.01 * row["bias2"] and np.isnan(row["bias2_theory"])


def test_a_measure_is_averaged_with_an_honest_error():
    keys = {"design": "grid", "n": 50, "bandwidth": [0.03, 0.1], "at": 0.3, "replicates": 2000}
    result, exact = (
        kreg_sim.run(measure=["parts.py:too_high", "absolute_error"], **keys),
        kreg_sim.run(**keys).pointwise,
    )
    bias, spread = exact["mean_fit"] - exact["true_value"], np.sqrt(exact["variance"])
    chance, table = stats.norm.sf(0.1, bias, spread), result.summary
    assert (abs(table["too_high"] - chance) < 3 * table["too_high_se"]).all()
    assert table["too_high_se"].to_numpy() == pytest.approx(np.sqrt(chance * (1 - chance) / 2000), rel=0.4)
    assert (
        abs(table["absolute_error"] - stats.foldnorm.mean(abs(bias) / spread, 0, spread))
        < 3 * table["absolute_error_se"]
    ).all()
    assert drawn(result, "measures", "too_high")["y"].tolist() == table["too_high"].tolist()
    assert "too\\_high" in result.to_latex("best")


@pytest.mark.parametrize("bandwidth", [[0.05, 0.1], "cv"])
def test_a_measure_sees_the_data_and_points_of_the_decomposition(bandwidth):
    def squared(fit):
        return fit.weights @ (fit.prediction - fit.truth) ** 2

    def refitted(fit):
        heights = np.exp(-((fit.points - fit.x.T) ** 2) / (2 * fit.tuning**2))
        return np.abs(heights @ fit.y / heights.sum(axis=1) - fit.prediction)

    keys = {"truth": ["exponential", "sine"], "sigma": [0.1, 1], "n": 40, "queries": 9, "replicates": 7}
    table = kreg_sim.run(measure=[squared, refitted], bandwidth=bandwidth, **keys).summary
    assert table[["squared", "squared_se"]].to_numpy() == pytest.approx(table[["mse", "mse_se"]].to_numpy())
    assert table["refitted"].max() < 1e-9


def test_all_of_them_run_on_workers_extend_and_load_without_their_code(cli):
    words = ["run", "estimator=nw,parts.py:Cosines,parts.py:RunningMedian", "kernel=parts.py:quadriweight", "n=100"]
    words += [
        "design=parts.py:Logistic",
        "measure=parts.py:too_high",
        "at=interior",
        "queries=10",
        "bandwidth=0.1,0.2,0.4",
    ]
    assert cli(*words, "replicates=4", "--out", "a", "figures=false")[0] == 0
    status, out, _ = cli(*words, "replicates=6", "jobs=2", "--out", "a")
    assert status == 0 and "Cosines" in out and {"too_high", PENALTY} <= set(pd.read_csv("a/best.csv"))
    fresh, saved = kreg_sim.run("a/config.yaml"), Path("a/rates.csv").read_bytes()
    Path("parts.py").unlink()
    loaded = kreg_sim.load("a")
    for name in ("summary", "best", "rates", "comparisons"):
        pd.testing.assert_frame_equal(getattr(loaded, name), getattr(fresh, name), rtol=1e-9)
    assert loaded.summary["bias2_theory"].notna().sum() == 3
    assert cli("report", "a")[0] == 0 and Path("a/rates.csv").read_bytes() == saved


def test_a_swept_parameter_of_a_regressor_is_its_tuning():
    leaves = {"function": DecisionTreeRegressor, "min_samples_leaf": [1, 4, 12, 40, 90], "random_state": 0}
    keys = {"n": 200, "replicates": 48, "queries": 20}
    check = {"quantity": "variance", "against": "min_samples_leaf", "expected": 1, "tolerance": 0.2}
    result = kreg_sim.run(estimator=[{"tree": leaves}, "linear"], checks=[check], **keys)
    assert result.best["method"].tolist() == ["tree", "linear"] and len(result.comparisons) == 1
    assert result.best["estimator.tree.min_samples_leaf"][0] == 12 and not result.best["on_edge"].any()
    assert drawn(result, "tradeoff", "variance")["x"].tolist() == leaves["min_samples_leaf"]
    assert result.rates.loc[result.rates["declared"], "verdict"].tolist() == ["disagrees"]
    narrow = kreg_sim.run(estimator=[{"tree": leaves | {"min_samples_leaf": [1, 2, 4]}}, "linear"], **keys)
    assert narrow.comparisons["note"].tolist() == ["no winner: widen the grid of tree"]


def test_a_tuning_may_hold_zero_and_words():
    tree = {"function": DecisionTreeRegressor, "ccp_alpha": [0, 0.003, 0.01, 0.1], "criterion": "squared_error"}
    depths = {"function": DecisionTreeRegressor, "max_depth": [1, 3, 6, None]}
    result = kreg_sim.run(estimator=[{"pruned": tree}, {"deep": depths}], n=100, replicates=4, queries=10)
    assert len(result.best) == 3 and drawn(result, "tradeoff", "variance")["x"].tolist() == [
        0,
        0.003,
        0.01,
        0.1,
        1,
        3,
        6,
    ]
    assert all(result.plot(kind).png() for kind in result.plot_kinds())


def test_a_kernel_estimator_takes_the_studys_kernel_bandwidth_and_rules():
    class Mean(kreg_sim.KernelEstimator):
        def weights(self, x, queries, h):
            heights = self.kernel((queries - x.T) / h)
            return heights / heights.sum(axis=1, keepdims=True)

        def choose(self, rule, x, y):
            return kreg_sim.KernelRegression(self.kernel.name, bandwidth=rule, degree=0).fit(x, y).bandwidth_

    keys = {"kernel": ["gaussian", "logistic"], "bandwidth": [0.03, 0.1, "cv"], "n": 50, "replicates": 4, "queries": 10}
    own, built_in = (kreg_sim.run(estimator=estimator, **keys).summary for estimator in (Mean, "nw"))
    pd.testing.assert_frame_equal(
        own[["bandwidth", "bias2", "variance"]], built_in[["bandwidth", "bias2", "variance"]], rtol=1e-5
    )


class Nothing(kreg_sim.Estimator):
    pass


class WrongShape(kreg_sim.Estimator):
    def weights(self, x, queries, value):
        return np.ones(len(x))


class NoGrid(WrongShape):
    tuning = kreg_sim.Tuning("size")


class Mismatched(kreg_sim.Design):
    def from_uniform(self, u):
        return stats.norm.ppf(u, scale=2)

    def density(self, x):
        return stats.norm.pdf(x).prod(axis=-1)


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"estimator": Nothing}, "must define weights"),
        ({"estimator": WrongShape}, r"returned shape \(500,\), expected \(100, 500\)"),
        ({"estimator": NoGrid}, "needs values for estimator.NoGrid.size"),
        ({"estimator": {"parts.py:RunningMedian": {"count": 0}}}, "count must be at least 1"),
        ({"estimator": {"parts.py:Cosines": {"sise": 3}}}, "unexpected keyword argument 'sise'"),
        ({"design": Mismatched}, "density the product of their densities"),
        ({"design": "parts.py:Logistic", "truth": "logarithm"}, "truth logarithm is not defined"),
        ({"measure": {"mse": lambda fit: 0}}, "already have a column mse"),
        ({"measure": lambda fit: fit.y}, "returned shape"),
        ({"measure": lambda fit: fit.y.sort()}, "read-only"),
    ],
)
def test_a_faulty_part_gets_one_line_before_any_work(keys, message):
    with pytest.raises(InputError, match=message):
        kreg_sim.run(out="never", **keys)
    assert not Path("never").exists()


@pytest.mark.parametrize("estimator", [*ESTIMATORS, {"knn": {"weights": "triangular"}}], ids=str)
@pytest.mark.parametrize("kernel", ["gaussian", "epanechnikov"])
def test_the_textbook_route_gives_the_same_numbers(estimator, kernel):
    keys = {"estimator": estimator, "kernel": kernel, "bandwidth": [0.05, 0.6], "k": [1, 5], "noise": "heteroskedastic"}
    keys |= {"n": 30, "p": 1 if estimator == "spline" else 2, "queries": 4, "replicates": 3}
    fast, plain = (kreg_sim.run(route=route, **keys).summary for route in ("fast", "textbook"))
    pd.testing.assert_frame_equal(plain, fast, rtol=1e-6)


def test_the_textbook_route_runs_the_plain_formula(monkeypatch):
    from kreg_sim.smoothing import textbook

    monkeypatch.setattr(textbook, "nadaraya_watson", lambda x, *_: np.full(len(x), 1 / len(x)))
    result = kreg_sim.run(route="textbook", n=20, bandwidth=0.1, at=0.5, replicates=2)
    assert result.summary["variance_noise"][0] == pytest.approx(0.25 / 20)
