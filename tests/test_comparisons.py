import numpy as np
import pandas as pd
import pytest

import kreg_sim

METHODS = [
    {"estimator": "nw", "bandwidth": "geomspace(0.02,0.6,16)"},
    {"estimator": "additive", "bandwidth": [0.04, 0.05, 0.065, 0.085, 0.11, 2, 4]},
]


@pytest.mark.parametrize(
    ("share", "design", "nw", "additive"),
    [
        (0, "uniform", [0.036, 0.228, 0.428], [0.011, 0.026, 0.038]),
        (0.25, "uniform", [0.032, 0.207, 0.429], [0.286, 0.307, 0.308]),
        (1, "uniform", [0.021, 0.138, 0.471], [1.06, 1.05, 1.03]),
        (0, "correlated", [0.021, 0.024, 0.023], [0.011, 0.018, 0.020]),
    ],
)
def test_additive_against_kernel_regression(share, design, nw, additive):
    result = kreg_sim.run(
        truth={"interaction": {"share": share}},
        design=design,
        n=400,
        p=[2, 5, 10],
        grids=METHODS,
        replicates=16,
        jobs=1,
        exact=False,
    )
    # The known values are good to about 20%; the 0.011 is from a plain loop of backfitting, and good to 4%.
    assert result.best["mse"].tolist() == pytest.approx(nw + additive, rel=0.2)
    if share == 0.25:
        assert result.comparisons["winner"].tolist() == ["nw", "nw", "additive"]


def test_the_additive_rate_survives_dimension_and_the_kernel_rate_does_not():
    grids = [METHODS[0], {"estimator": "additive", "bandwidth": "geomspace(0.03,0.12,5)"}]
    result = kreg_sim.run(
        truth="additive", n=[200, 800], p=[1, 10], grids=grids, replicates=6, queries=64, jobs=1, exact=False
    )
    slopes = result.rates.query("quantity == 'best_mse'").set_index(["estimator", "p"])["slope"]
    assert slopes["additive"].max() < -0.7
    assert slopes["nw"].tolist() == pytest.approx([-0.88, -0.22], abs=0.12)


def test_differences_are_paired():
    result = kreg_sim.run(kernel=["biweight", "tricube"], bandwidth=0.1, n=200, sample_noise=True)
    (row,) = result.comparisons.itertuples()
    assert abs(row.difference) == pytest.approx(np.ptp(result.summary["mse"].to_numpy()))
    assert row.difference_se < 0.1 * result.summary["mse_se"].min()


@pytest.mark.parametrize(("target", "extrapolated"), [(0.005, False), (0.0005, True), (0.1, True)])
def test_required_n_of_a_plain_mean(target, extrapolated):
    keys = {"truth": "constant", "sigma": 1, "kernel": "box", "bandwidth": 2, "n": [50, 100, 400], "replicates": 4}
    (row,) = kreg_sim.run(**keys, target_mse=target).required_n.itertuples()
    assert (row.required_n, row.extrapolated) == (pytest.approx(1 / target), extrapolated)


def test_an_interpolated_n_allows_for_the_bend_of_the_curve():
    # The plain mean at a point: mse = 1/16 + 1/n on a grid, which reaches 0.07 at n = 133.
    keys = {"truth": "linear", "design": "grid", "at": 0.25, "sigma": 1, "kernel": "box", "bandwidth": 2}
    (row,) = kreg_sim.run(**keys, n=[25, 50, 100, 200, 400], target_mse=0.07).required_n.itertuples()
    assert 125 < row.required_n_low < 1 / (0.07 - 1 / 16) < row.required_n_high < 155


def test_an_error_at_its_floor_has_no_required_n():
    (row,) = kreg_sim.run(estimator="linear", n=[500, 1000, 2000], replicates=20).required_n.itertuples()
    assert np.isnan(row.required_n) and "does not fall" in row.note


def test_an_extrapolated_n_allows_for_the_drift_of_the_slope(cli):
    words = "truth=additive p=10 n=200,400,800,1600 bandwidth=geomspace(0.08,0.5,12) replicates=64 target_mse=0.01"
    out = cli("run", *words.split(), "figures=false", "exact=false", "--out", "out")[1]
    (row,) = kreg_sim.load("out").required_n.itertuples()
    assert row.required_n_low < 7.6e9 < row.required_n_high and 7.6e9 / 2 < row.required_n < 7.6e9 * 2
    assert f"{row.required_n:.3g}" in out and "drifting" in out


@pytest.mark.parametrize(
    ("keys", "why"),
    [
        ({"truth": "doppler", "bandwidth": "geomspace(0.002,0.1,9)"}, "no law is known"),
        ({"bandwidth": [0.1, 0.15, 0.2], "sigma": 3, "n": [2000, 4000]}, "edge of the grid"),
        ({"bandwidth": 0.01}, "nothing is retuned"),
    ],
)
def test_an_extrapolation_that_no_law_guides_has_no_interval(keys, why):
    (row,) = kreg_sim.run(
        **{"n": [200, 400, 800], "replicates": 32, "exact": False} | keys, target_mse=1e-4
    ).required_n.itertuples()
    assert np.isnan(row.required_n_low) and np.isnan(row.required_n_high) and why in row.note


def test_a_bias_above_the_target_is_never_outgrown():
    (row,) = kreg_sim.run(estimator="linear", sigma=3, n=[20, 40, 80], target_mse=0.1).required_n.itertuples()
    assert np.isnan(row.required_n) and "bias² alone" in row.note


def test_no_winner_is_named_until_the_grid_is_wide_enough():
    keys = {
        "truth": lambda x: (x * np.sin(10 * x)).sum(axis=1) / np.sqrt(10),
        "design": lambda rng, n, p: rng.uniform(-3, 3, (n, p)),
        "n": 200,
        "p": 10,
        "estimator": ["nw", "knn"],
        "replicates": 64,
    }
    (narrow,) = kreg_sim.run(**keys, bandwidth="geomspace(0.01,0.5,20)").comparisons.itertuples()
    assert narrow.difference < -20 * narrow.difference_se and pd.isna(narrow.winner) and "grid of nw" in narrow.note
    (wide,) = kreg_sim.run(**keys).comparisons.itertuples()
    assert not wide.on_edge and wide.ratio == pytest.approx(1, abs=0.002)
    assert wide.mse == pytest.approx(1.52, rel=0.05)


@pytest.mark.parametrize(
    ("keys", "on_edge"),
    [
        ({"truth": "constant", "bandwidth": [0.05, 0.1, 0.2]}, True),
        ({"truth": "constant", "bandwidth": [1, 10, 100]}, False),  # The fit is already the plain mean.
        ({"truth": "linear", "estimator": "local_linear", "bandwidth": [1, 10, 100]}, False),
        ({"bandwidth": [1e-9, 2e-9, 4e-9], "design": "grid", "at": 0.3333}, True),  # All the same, so none is best.
        ({"truth": "constant", "estimator": "knn"}, False),  # k = n
        ({"truth": "constant", "estimator": "knn", "k": [1, 5, 20]}, True),
    ],
)
def test_an_edge_counts_only_if_a_wider_grid_could_pass_it(keys, on_edge):
    assert kreg_sim.run(**keys, n=100, replicates=8).best["on_edge"].item() == on_edge


def test_a_third_method_on_an_edge_leaves_the_best_of_all_open():
    grids = [{"bandwidth": 0.04}, {"estimator": "linear"}, {"estimator": "local_linear", "bandwidth": [0.3, 0.4, 0.5]}]
    grids.append({"estimator": "knn", "k": 10})
    table = kreg_sim.run(grids=grids, replicates=20).comparisons.set_index(["method", "other"])
    assert table["winner"].dropna().to_dict() == {("nw", "linear"): "nw", ("knn", "linear"): "knn"}


def test_rules_beside_fixed_values():
    keys = {"n": 100, "sigma": 0.3, "replicates": 40, "queries": 50, "jobs": 1}
    result = kreg_sim.run(**keys, estimator=["nw", "knn"], bandwidth=["cv", 0.02, 0.04, 0.08])
    rule = result.selection.iloc[0]
    chosen = [
        kreg_sim.KernelRegression().fit(d[["x1"]], d["y"]).bandwidth_ for d in (result.data(0, r) for r in range(40))
    ]
    assert rule[["chosen_low", "chosen", "chosen_high"]].tolist() == pytest.approx(
        np.quantile(chosen, [0.25, 0.5, 0.75])
    )
    assert result.summary.loc[0, ["selector", "bandwidth"]].tolist() == ["cv", rule["chosen"]]
    same_noise = kreg_sim.run(**keys, bandwidth=rule["best_fixed"], sample_noise=True).summary["mse"].item()
    assert rule["loss"] == pytest.approx(rule["mse"] - same_noise)
    assert result.selection["estimator"].tolist() == ["nw", "knn"]


def test_impossible_cells_are_listed_and_the_rest_run():
    result = kreg_sim.run(
        truth=["sine", "interaction"],
        p=[1, 2],
        estimator=["knn", "local_quadratic"],
        n=5,
        k=[3, 9],
        bandwidth=1,
        replicates=3,
    )
    assert len(result.summary) == 4
    reasons = " ".join(result.skipped["reason"])
    assert all(part in reasons for part in ("k=9 is larger than n=5", "interaction needs p", "has 6 terms"))
