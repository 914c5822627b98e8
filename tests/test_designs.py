"""Designs on any support, tables of real covariates, and all that follows a design's scale."""

from itertools import combinations
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import kreg_sim
from kreg_sim import InputError
from kreg_sim.config.build import build_study

ROWS = np.round(np.random.default_rng(0).gamma(3, size=(40, 2)), 4)
CLEAN = "a,b\n" + "".join(f"{a},{b}\n" for a, b in ROWS)
SEMICOLONS = CLEAN.replace(",", ";").replace(".", ",")


@pytest.mark.parametrize(("design", "at"), [("uniform", "average"), ("uniform", 0.0), ("grid", "interior")])
def test_stretching_the_design_and_the_bandwidth_changes_nothing(design, at):
    keys = {
        "estimator": ["nw", "local_linear", "knn"],
        "noise": "heteroskedastic",
        "n": 200,
        "replicates": 32,
        "queries": 30,
    }
    unit = kreg_sim.run(truth="sin(5*x)", design=design, at=at, **keys)
    wide = kreg_sim.run(
        truth="sin(5*(x+30)/80)", design={design: {"low": -30, "high": 50}}, at=-30.0 if at == 0 else at, **keys
    )
    assert wide.summary["bandwidth"].to_numpy() == pytest.approx(80 * unit.summary["bandwidth"], nan_ok=True)
    numbers = "^(bias2|variance|mse)(_theory|_bound|_exact)?$|tail_risk"
    pd.testing.assert_frame_equal(
        wide.summary.filter(regex=numbers), unit.summary.filter(regex=numbers), rtol=1e-4, atol=1e-10
    )
    pd.testing.assert_frame_equal(
        wide.rates[["slope", "expected", "verdict"]], unit.rates[["slope", "expected", "verdict"]], rtol=1e-4
    )


@pytest.mark.parametrize("p", [1, 2])
def test_the_constants_hold_on_the_normal_design_where_the_density_leans(p):
    """Nadaraya-Watson's bias for a plane is all from the design: -h^2 x . grad r."""
    row = kreg_sim.run(
        truth="linear", design="normal", p=p, at=1.0, n=100_000, bandwidth=0.12, replicates=200
    ).summary.iloc[0]
    assert row["bias2_theory"] == pytest.approx(p * 0.12**4, rel=1e-4)
    assert [row["bias2"], row["variance_noise"]] == pytest.approx(
        [row["bias2_theory"], row["variance_theory"]], rel=0.05
    )


def test_the_mixture_has_its_known_error():
    row = kreg_sim.run(
        truth="sin(2.5x)", design="mixture", n=100, sigma=0.4, bandwidth=0.155, replicates=1000
    ).summary.iloc[0]
    assert (
        row["mse_exact"] == pytest.approx(0.0303, abs=0.0005) and abs(row["mse"] - row["mse_exact"]) < 3 * row["mse_se"]
    )


@pytest.mark.parametrize(
    ("design", "margin"),
    [
        ({"normal": {"mean": 3, "sd": 2, "correlation": 0.6}}, stats.norm(3, 2)),
        ({"scipy.stats.gamma": {"a": 2, "scale": 3}}, stats.gamma(2, scale=3)),
        (stats.t(5), stats.t(5)),
        (stats.Normal(mu=1, sigma=2), stats.norm(1, 2)),
    ],
)
def test_a_distribution_gives_its_draws_and_matches_its_exact_values(design, margin):
    result = kreg_sim.run(
        truth="tanh(x/3)", design=design, p=2, n=300, at=["average", "interior"], bandwidth=[0.5, 2], replicates=64
    )
    assert stats.kstest(pd.concat([result.data(0, r) for r in range(10)])["x2"], margin.cdf).pvalue > 1e-3
    assert result.summary["mse_exact"].notna().all() and result.matches_exact


@pytest.mark.parametrize("design", [stats.poisson(4), stats.multivariate_normal([0, 1], [[1, 0.5], [0.5, 1]])])
def test_other_distributions_are_drawn_from(design):
    row = kreg_sim.run(truth="x2", design=design, sigma=0, n=400, bandwidth=1e6, replicates=64).summary.iloc[0]
    assert row["bias2"] == pytest.approx(4 if hasattr(design, "pmf") and not hasattr(design, "dim") else 1, rel=0.05)


@pytest.mark.parametrize(
    "text",
    [
        SEMICOLONS,
        "\ufeff" + SEMICOLONS.replace("\n", ";\r\n") + ";;\r\n\r\n",
        CLEAN.replace("\n", "\n\n", 3).replace(",", " , "),
        CLEAN.replace(",", "\t"),
        CLEAN.partition("\n")[2],
        pd.DataFrame(ROWS, columns=["a", "b"]).to_csv(),
        pd.DataFrame(ROWS, columns=["a", "b"]).to_csv(index=False, decimal=","),
    ],
    ids=["semicolons", "spreadsheet", "blank rows", "tabs", "no header", "row names", "quoted commas"],
)
def test_a_table_as_a_spreadsheet_saves_it_is_the_clean_one(cli, text):
    Path("my rows.csv").write_bytes(text.encode())
    status, _, err = cli(
        "run", "design=my rows.csv", "n=20", "bandwidth=1", "replicates=8", "figures=false", "--out", "a"
    )
    assert status == 0, err
    for design in (ROWS, pd.DataFrame(ROWS)):
        expected = kreg_sim.run(design=design, n=20, bandwidth=1, replicates=8).summary
        assert kreg_sim.load("a").summary[["p", "mse"]].equals(expected[["p", "mse"]]) and expected["p"][0] == 2
    assert kreg_sim.run("a/config.yaml").summary["mse"].equals(expected["mse"])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (CLEAN.replace(f"{ROWS[3, 1]}", "tall"), "column b of .* holds text, such as 'tall'"),
        (CLEAN.replace(f"{ROWS[3, 1]}", "NA"), "column b of .* missing or infinite value in row 5"),
        (CLEAN.replace(f"{ROWS[3, 0]}", ""), "column a of .* missing"),
        (CLEAN[: CLEAN.index(f"{ROWS[15, 0]}")], "has 15 rows, so n can be at most 13"),
        ("a\n" + '"1,200"\n' * 30, "1,200 is ambiguous"),
        (CLEAN + "1,2,3\n", "cannot read"),
        ("", "cannot read"),
    ],
)
def test_a_bad_table_gets_one_line(tmp_path, text, message):
    (tmp_path / "rows.csv").write_text(text)
    with pytest.raises(InputError, match=message):
        kreg_sim.run(design=str(tmp_path / "rows.csv"), n=20)


def test_an_edited_table_is_not_mixed_with_its_former_self(cli):
    words = ["run", "design=rows.csv", "n=20", "bandwidth=1", "figures=false", "--out", "a"]
    Path("rows.csv").write_text(CLEAN)
    assert cli(*words, "replicates=4")[0] == 0
    Path("rows.csv").write_text(CLEAN.replace(f"{ROWS[3, 1]}", "1"))
    assert cli(*words, "replicates=8")[0] == 2


def test_a_tables_error_is_that_of_every_sample_at_every_row_left_out():
    x = np.array([0.0, 0.1, 0.1, 0.35, 0.5, 0.9, 1.0, 1.4])
    bias2, variance = [], []
    for row, query in enumerate(x):
        samples = np.array(list(combinations(np.delete(x, row), 4)))
        weights = np.exp(-((samples - query) ** 2) / 0.08)
        weights /= weights.sum(axis=1, keepdims=True)
        errors = (weights * samples**2).sum(axis=1) - query**2
        bias2.append(errors.mean() ** 2)
        variance.append(errors.var() + 0.01 * (weights**2).sum(axis=1).mean())
    result = kreg_sim.run(truth="x^2", design=x, n=4, sigma=0.1, bandwidth=0.2, queries=8, replicates=6000)
    found = result.summary.iloc[0]
    for name, true in (("bias2", np.mean(bias2)), ("variance", np.mean(variance))):
        assert abs(found[name] - true) < 3 * found[f"{name}_se"] < 0.12 * true
    assert (result.data(0, 3)["x1"] == 0.9).sum() <= 1


def test_a_users_design_is_asked_only_for_the_studys_n():
    asked = set()

    def design(rng, n, p):
        asked.add(n)
        return rng.normal(size=(n, p))

    keys = {"truth": "additive", "p": 2, "snr": 2, "noise": "heteroskedastic", "replicates": 4, "jobs": 1}
    assert len(kreg_sim.run(design=design, n=[30, 50], **keys).rates)
    kreg_sim.figure("polynomials", design=design, n=50)
    assert asked == {30, 50}


@pytest.mark.parametrize(
    "keys",
    [
        {"truth": "x*sin(10*x)", "design": {"uniform": {"low": -3, "high": 3}}, "snr": 3},
        {"truth": "step", "n": 16000, "sigma": 0.1},
        {"truth": "sin(x/500)", "design": {"normal": {"sd": 1000}}, "kernel": "epanechnikov", "n": 50},
        {"truth": "x*sin(10*x)", "design": {"uniform": {"low": -3, "high": 3}}, "p": 10, "n": 200},
        {"truth": "additive", "p": 5, "kernel": "triweight", "sigma": 2},
        {"truth": "bumps", "design": "grid", "n": 2048, "snr": 7},
        {"truth": "linear", "estimator": "local_linear", "p": 2},
        {"truth": "sine", "estimator": "local_quadratic", "at": 0.3, "sigma": 0.02},
        {"truth": "constant"},
        {"truth": "sin(x1) + x2", "design": ROWS, "n": 25, "sigma": 0.1},
        {"truth": "sine", "n": 1e12, "replicates": 0},
    ],
    ids=str,
)
def test_the_default_grid_holds_the_best_bandwidth(keys):
    assert not kreg_sim.run(**{"replicates": 16, "queries": 100, "exact": False} | keys).best["on_edge"].any()


def test_the_default_study_keeps_its_grid():
    assert [cell.tuning for cell in build_study(None, {}).cells] == pytest.approx(
        np.geomspace(0.01, 0.5, 20), rel=1e-12
    )


def test_snr_sets_sigma_from_the_truths_spread():
    summary = kreg_sim.run(
        truth=["sine", "3*x"], design=["uniform", "normal"], snr=[2, 4], bandwidth=1, replicates=2
    ).summary
    spreads = np.repeat([np.sqrt(0.5), np.sqrt(0.5), np.sqrt(0.75), 3], 2)
    assert summary["sigma"].to_numpy() == pytest.approx(spreads / summary["snr"], rel=1e-3)


def test_at_the_observations_bias_and_variance_are_given_the_design():
    keys = {"at": "observed", "n": 30, "bandwidth": 0.1, "replicates": 1000}
    result, parts = kreg_sim.run(**keys), []
    for replicate in range(1000):
        data = result.data(0, replicate).to_numpy()
        weights = np.exp(-((data[:, :1] - data[:, 0]) ** 2) / 0.02)
        weights /= weights.sum(axis=1, keepdims=True)
        parts.append([np.mean((weights @ data[:, 1] - data[:, 1]) ** 2), 0.25 * np.mean((weights**2).sum(axis=1))])
    assert result.summary.loc[0, ["bias2", "variance"]].tolist() == pytest.approx(np.mean(parts, axis=0))
    drawn = kreg_sim.run(sample_noise=True, **keys).summary.iloc[0]
    for name in ("bias2", "variance"):
        assert abs(drawn[name] - result.summary[name][0]) < 3 * drawn[f"{name}_se"]
    fixed = kreg_sim.run(design="grid", **keys).summary.iloc[0]
    assert (fixed["replicates"], fixed["mse_se"]) == (1, 0)


@pytest.mark.parametrize("name", ["bell_curves", "neighbours", "boundary"])
def test_a_course_figure_spans_the_design(name):
    figure = kreg_sim.figure(name, truth="sin(x)", design={"uniform": {"low": -3, "high": 3}}, replicates=20)
    x = figure.numbers()["x"]
    assert x.min() < -2.9 and x.max() > 2.9
