import numpy as np
import pytest

import kreg_sim

METHODS = [
    {"estimator": "nw", "bandwidth": "geomspace(0.02,0.6,16)"},
    {"estimator": "additive", "bandwidth": [0.04, 0.05, 0.065, 0.085, 0.11, 2]},
]


@pytest.mark.parametrize(
    ("share", "design", "nw", "additive"),
    [
        (0, "uniform", [0.036, 0.228, 0.428], [0.014, 0.026, 0.038]),
        (0.25, "uniform", [0.032, 0.207, 0.429], [0.286, 0.307, 0.308]),
        (1, "uniform", [0.021, 0.138, 0.471], [1.06, 1.05, 1.03]),
        (0, "correlated", [0.021, 0.024, 0.023], [0.011, 0.018, 0.020]),
    ],
)
def test_additive_against_kernel_regression(share, design, nw, additive):
    result = kreg_sim.run(
        truth={"interaction": {"share": share}}, design=design, n=400, p=[2, 5, 10], grids=METHODS, replicates=8, jobs=1
    )
    # The known values are good to about 20%.
    assert result.best["mse"].tolist() == pytest.approx(nw + additive, rel=0.25)
    if share == 0.25:
        assert result.comparisons["winner"].tolist() == ["nw", "nw", "additive"]


def test_the_additive_rate_survives_dimension_and_the_kernel_rate_does_not():
    grids = [METHODS[0], {"estimator": "additive", "bandwidth": "geomspace(0.03,0.12,5)"}]
    result = kreg_sim.run(truth="additive", n=[200, 800], p=[1, 10], grids=grids, replicates=6, queries=64, jobs=1)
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


def test_an_error_at_its_floor_has_no_required_n():
    (row,) = kreg_sim.run(estimator="linear", n=[500, 1000, 2000], replicates=20).required_n.itertuples()
    assert np.isnan(row.required_n) and "does not fall" in row.note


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
