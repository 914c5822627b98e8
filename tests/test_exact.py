"""Exact values against known answers, formulas and the simulation."""

import shlex
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st
from scipy import integrate, stats

import kreg_sim
from kreg_sim import InputError
from kreg_sim.config.layers import parse_overrides
from kreg_sim.smoothing.local_polynomial import LocalPolynomial

PARTS = ["bias2", "variance_noise", "variance_design"]


def computed(**keys):
    return kreg_sim.run(replicates=0, **keys)


@pytest.mark.parametrize(
    ("keys", "known", "within"),
    [
        ({"n": 50, "bandwidth": 0.05, "at": 0.3}, [0.00238449, 0.0299753, 0.000852146], 1e-3),
        ({"n": 50, "bandwidth": 0.02, "at": 0.3, "kernel": "epanechnikov"}, [1.64e-5, 0.168374, 0.000728], 5e-3),
        ({"n": 20, "bandwidth": 0.1, "at": 0.05, "kernel": "box"}, [0.0214339, 0.111959, 0.0313117], 1e-3),
        ({"n": 200, "bandwidth": 0.1, "at": 0, "kernel": "epanechnikov"}, [0.054254, 0.0157737, 0.00117915], 1e-3),
        ({"n": 1e12, "bandwidth": 0.001, "at": 0.3}, [3.52422e-10, 7.05237e-11, 5.32e-16], 1e-3),
        ({"n": 100, "estimator": "knn", "k": 10, "at": 0.3}, [0.000395, 0.025, 0.000557], 5e-3),
    ],
)
def test_known_values_at_a_point(keys, known, within):
    assert computed(**keys).summary.loc[0, PARTS].tolist() == pytest.approx(known, rel=within, abs=0)


def test_known_averages_and_values_in_ten_dimensions():
    line = computed(bandwidth=[0.01, 0.035]).summary
    assert line["mse"].tolist() == pytest.approx([0.014997, 0.005774], rel=1e-3)
    assert line["bias2"].tolist() == pytest.approx([2.94e-5, 0.001282], rel=2e-3)
    space = computed(p=10, n=400, at=0.3, estimator=["nw", "knn"], bandwidth=0.25, k=5).summary
    assert space[["bias2", "variance"]].to_numpy().ravel() == pytest.approx([3.366, 0.0445, 2.303, 0.089], rel=0.01)


def test_the_learning_curve_in_ten_dimensions_and_the_n_that_it_needs():
    keys = {"truth": "additive", "p": 10, "n": [1e3, 1e4, 1e6, 1e8, 1e10, 1e12], "bandwidth": "geomspace(0.028,0.3,22)"}
    result = computed(target_mse=0.01, **keys)
    assert result.best["best_mse"].tolist() == pytest.approx([0.367, 0.232, 0.0859, 0.0288, 0.00935, 0.00301], rel=0.02)
    assert result.best["best_bandwidth"].tolist() == pytest.approx([0.23, 0.175, 0.109, 0.073, 0.05, 0.034], rel=0.025)
    (row,) = result.required_n.to_dict("records")
    assert row["source"] == "exact" and row["required_n"] == pytest.approx(7.6e9, rel=0.1)


@pytest.mark.parametrize("p", [10, 20])
def test_the_laws_show_at_the_centre_in_many_dimensions(p):
    keys = {"truth": "bowl", "p": p, "at": 0.5, "kernel": "epanechnikov", "sigma": 2 * p}
    rates = computed(n=[1e16, 1e17, 1e18], bandwidth=f"geomspace({p / 200},0.5,32)", **keys).rates
    rates = rates[rates["n"].isna() | (rates["n"] == 1e18)].set_index(["quantity", "against"]).sort_index()
    for kind, slope in ((("variance_noise", "bandwidth"), -p), (("best_mse", "n"), -4 / (4 + p))):
        assert rates.loc[[kind], ["expected", "verdict"]].values.tolist() == [[pytest.approx(slope), "agrees"]]


@pytest.mark.parametrize(
    "keys", [{"bandwidth": 1e-7}, {"bandwidth": 1e-7, "kernel": "box"}, {"estimator": "knn", "k": 1}]
)
def test_a_tiny_window_takes_the_nearest_observation(keys):
    """At the centre, its distance is half a Beta(1, n)."""
    row = computed(truth="cone", at=0.5, n=30, **keys).summary.iloc[0]
    distance = stats.beta(1, 30, scale=0.5)
    assert row[PARTS].tolist() == pytest.approx([distance.mean() ** 2, 0.25, distance.var()], rel=1e-3)


@pytest.mark.parametrize("design", [{"beta": {"a": 0.5, "b": 0.5}}, {"beta": {"a": 2, "b": 5}}])
@pytest.mark.parametrize("keys", [{"bandwidth": 1e4}, {"estimator": "knn", "k": 40}])
def test_a_window_that_holds_everything_is_the_sample_mean(design, keys):
    row = computed(truth="linear", design=design, n=40, **keys).summary.iloc[0]
    spread = stats.beta.var(*design["beta"].values())
    assert row[PARTS].tolist() == pytest.approx([spread, 0.25 / 40, spread / 40], rel=2e-3)


def test_two_observations_against_a_double_integral():
    def error(power):
        def integrand(a, b):
            weights = np.exp(-((np.array([a, b]) - 0.2) ** 2) / 0.02)
            return (weights @ np.exp([a, b]) / weights.sum() - np.exp(0.2)) ** power

        return integrate.dblquad(integrand, 0, 1, 0, 1, epsabs=1e-7)[0]

    row = computed(truth="exponential", n=2, at=0.2, bandwidth=0.1, sigma=0).summary.iloc[0]
    assert [row["bias2"], row["mse"]] == pytest.approx([error(1) ** 2, error(2)], rel=3e-4)


@pytest.mark.parametrize("h", [1e-3, 1e-6])
def test_the_thin_layer_at_a_jump_is_found(h):
    """With a box, the bias falls evenly from 1/2 at the jump to 0 at a distance h, on both sides."""
    row = computed(truth=lambda x: x[:, 0] > 0.3712, n=1e15, kernel="box", bandwidth=h).summary.iloc[0]
    assert row["bias2"] == pytest.approx(h / 6, rel=5e-3)
    assert abs(row["bias2"] - h / 6) < 3 * row["bias2_se"]


def test_a_layer_that_the_queries_would_miss_has_no_value():
    result = computed(truth="step", p=2, n=1e14, queries=4, bandwidth=[1e-5, 0.05], kernel="box")
    assert result.summary["mse"].isna().tolist() == [True, False] and "the truth jumps" in result.warnings[0]


@settings(max_examples=12, phases=[Phase.generate])
@given(
    truth=st.sampled_from(["sine", "step", "bump", "doppler"]),
    design=st.sampled_from(["uniform", "beta", "correlated"]),
    noise=st.sampled_from(["gaussian", "heteroskedastic"]),
    kernel=st.sampled_from(["gaussian", "epanechnikov", "box", "logistic"]),
    p=st.sampled_from([1, 2, 4]),
    at=st.sampled_from(["average", "interior", 0.1]),
    n=st.integers(10, 100),
)
def test_the_simulation_matches(**keys):
    result = kreg_sim.run(
        estimator=["nw", "knn"], bandwidth=[0.01, 0.07, 0.4], k=[1, 7], replicates=400, queries=30, jobs=1, **keys
    )
    assert result.differences["cell"].nunique() == 5 and result.matches_exact
    assert "matches the exact values in all 5 cells" in result.match_statement


@pytest.mark.parametrize("factor", [1.03, 0.97])
@pytest.mark.parametrize("part", ["variance", "fit"])
def test_a_planted_error_is_loud(cli, monkeypatch, part, factor):
    smooth = LocalPolynomial.smooth

    def faulty(*arguments):
        found = smooth(*arguments)
        getattr(found, part)[...] *= factor
        return found

    monkeypatch.setattr(LocalPolynomial, "smooth", faulty)
    status, out, _ = cli("run", "jobs=1", "figures=false", "--out", "a")
    assert status == 1 and out.count("MISMATCH") == 1 and "MISMATCH" in Path("a/report.html").read_text()


def test_computing_gives_the_tables_and_figures_of_a_simulation(cli):
    keys = {"n": [100, 400, 1600], "p": [1, 2], "bandwidth": "geomspace(0.02,0.3,8)", "queries": 20}
    simulated, exact = kreg_sim.run(replicates=256, **keys), computed(out="a", **keys)
    for name in ("summary", "pointwise", "best", "rates", "required_n"):
        assert list(getattr(exact, name)) == list(getattr(simulated, name))
    assert exact.plot_kinds() == simulated.plot_kinds()
    assert exact.summary["effective_points"].to_numpy() == pytest.approx(simulated.summary["effective_points"], rel=0.1)
    gaps = (exact.pointwise["mean_fit"] - simulated.pointwise["mean_fit"]) / np.sqrt(
        simulated.pointwise["variance_design"] / 256
    )
    assert 0.7 < gaps.std() < 1.5
    pd.testing.assert_frame_equal(kreg_sim.load("a").rates, exact.rates)
    drawn = pd.concat(simulated.plot("tradeoff", page).numbers() for page in (1, 2))
    assert drawn.loc[drawn["series"] == "bias², exact", "y"].tolist() == simulated.summary["bias2_exact"].tolist()


def test_cells_with_no_formula_are_skipped_and_listed():
    result = computed(
        estimator=["nw", "local_linear"], kernel=["box", "silverman"], design=["uniform", "grid"], bandwidth=[0.1, "cv"]
    )
    assert len(result.summary) == 1 and len(result.skipped) == 15
    assert result.skipped["reason"].str.startswith("replicates=0 needs exact values").all()
    assert kreg_sim.run(estimator="local_linear", replicates=4).summary["mse_exact"].isna().all()
    assert kreg_sim.run(exact=False, replicates=4).summary["mse_exact"].isna().all()


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"n": 1e9}, "replicates=0 computes exact values"),
        ({"n": 1e19, "replicates": 0}, "n must be at most"),
        ({"replicates": 0, "estimator": "additive"}, "estimator additive has no formula"),
        ({"replicates": 0, "at": 2}, "outside the design"),
        ({"grids": [{"replicates": 5}]}, "replicates in a grid must be 0"),
    ],
)
def test_refusals(keys, message):
    with pytest.raises(InputError, match=message):
        kreg_sim.run(**keys)


@pytest.mark.parametrize(
    "keys", [{"p": 3}, {"p": 2, "at": 0.3, "kernel": "box"}, {"estimator": "knn", "at": "interior"}]
)
def test_following_the_advice_gives_agreement(keys):
    keys = {"n": [100, 200, 400], "bandwidth": "geomspace(0.08,0.5,6)", "replicates": 16} | keys
    rates = kreg_sim.run(**keys).rates
    open_rows = rates[(rates["verdict"] == "inconclusive") & rates["expected"].notna()]
    assert len(open_rows) > 2 and np.isfinite(open_rows[["n_needed", "slope_exact"]]).all(axis=None)
    for _, row in open_rows.drop_duplicates(["quantity", "against"]).iterrows():
        again = kreg_sim.run(**keys | parse_overrides(shlex.split(row["advice"]))).rates
        found = again[(again["quantity"] == row["quantity"]) & (again["against"] == row["against"])]
        assert found["verdict"].tolist() == ["agrees"], row["advice"]


@pytest.mark.parametrize("estimator", ["nw", "knn"])
def test_the_required_n_reaches_the_target_in_a_simulation(estimator):
    keys = {"estimator": estimator, "p": 2, "truth": "bump", "bandwidth": "geomspace(0.03,0.12,12)"}
    (n,) = kreg_sim.run(n=50, replicates=4, target_mse=0.005, **keys).required_n["required_n"]
    check = kreg_sim.run(n=round(n), k="geomspace(30,200,12)", replicates=64, exact=False, **keys)
    assert check.best["best_mse"][0] == pytest.approx(0.005, rel=0.04)


def test_a_computed_folder_is_extended_but_never_replaced_and_never_replaces(cli):
    words = ["run", "bandwidth=0.05,0.1", "figures=false", "--out", "a"]
    assert cli(*words, "replicates=0", "n=100")[0] == cli(*words, "replicates=0", "n=100,200")[0] == 0
    assert "would drop saved cells with n=200" in cli(*words, "replicates=0", "n=100")[2]
    assert cli(*words, "replicates=8", "n=100,200")[0] == 0
    assert "replicates=0 would drop" in cli(*words, "replicates=0", "n=100,200")[2]
    assert (
        cli("run", "replicates=0", "n=1e9", "bandwidth=geomspace(0.01,0.5,20)", "figures=false", "--out", "b")[0]
        == cli("report", "a", "b", "--out", "c")[0]
        == 0
    )
    assert kreg_sim.load("c").summary["replicates"].value_counts().to_dict() == {0: 20, 8: 4}


def test_a_saved_result_keeps_what_rested_on_a_users_truth(tmp_path):
    result = kreg_sim.run(truth=lambda x: np.cos(5 * x[:, 0]), n=[50, 100], replicates=8, out=tmp_path, figures=False)
    loaded = kreg_sim.load(tmp_path)
    assert loaded.rates["n_needed"].notna().any() and loaded.required_n["source"].tolist() == ["exact"]
    for name in ("summary", "rates", "required_n"):
        pd.testing.assert_frame_equal(getattr(loaded, name), getattr(result, name))
