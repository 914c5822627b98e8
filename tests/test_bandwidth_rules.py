import numpy as np
import pandas as pd
import pytest
from brute_force import smoother_weights

import kreg_sim
from kreg_sim.errors import InputError
from kreg_sim.methods.local import LocalRegression
from kreg_sim.smoothing.kernels import KERNELS
from kreg_sim.smoothing.local_polynomial import LocalPolynomial
from kreg_sim.smoothing.neighbours import Neighbours
from kreg_sim.smoothing.rules import RULES, per_column
from kreg_sim.smoothing.rules.criteria import choose_bandwidth, choose_k, scores, with_its_own_score

NW = LocalPolynomial(KERNELS["gaussian"])


def wave(n, p=1, seed=0):
    rng = np.random.default_rng(seed)
    x = rng.random((n, p))
    return x, np.sin(7 * x).sum(axis=1) + rng.normal(0, 0.3, n)


def test_choices_match_r(peer_fits):
    peer = peer_fits["one_dimension"]
    x, y = np.array(peer["x"])[:, None], np.array(peer["y"])
    for case in peer["selected"]:
        smoother = LocalPolynomial(KERNELS[case["kernel"]], case["degree"])
        choice = choose_bandwidth(case["rule"], smoother, x, y)
        assert choice.value == pytest.approx(case["bandwidth"], rel=0.05 if case["rule"] == "plugin" else 0.005)
        assert choice.limit is None
        if "criterion" in case:
            curve = with_its_own_score(choice, case["rule"], smoother, x, y, None)
            assert curve.scores.min() == pytest.approx(case["criterion"], rel=1e-5)


def test_criteria_follow_their_formulas():
    x, y = wave(40, 2)
    smoother, h = LocalPolynomial(KERNELS["gaussian"], 1), np.array([0.2])
    hat = np.array([smoother_weights(x, query, 0.2, degree=1) for query in x])
    refits = [smoother_weights(np.delete(x, i, 0), x[i], 0.2, degree=1) @ np.delete(y, i) for i in range(40)]
    assert scores("gcv", smoother, x, y, h) == pytest.approx(
        np.mean((y - hat @ y) ** 2) / (1 - np.trace(hat) / 40) ** 2
    )
    for rule in ("cv", "40-fold"):
        assert scores(rule, smoother, x, y, h) == pytest.approx(np.mean((y - refits) ** 2), rel=1e-9)


def test_alternating_signs_stop_at_the_upper_limit():
    x, y = np.arange(6.0)[:, None], np.array([1.0, -1] * 3)
    assert scores("cv", NW, x, y, np.ones(1)) == pytest.approx(2.8711, abs=1e-4)
    choice = choose_bandwidth("cv", NW, x, y)
    assert (choice.limit, choice.scores[-1]) == ("upper", pytest.approx(1.44, abs=1e-4))


@pytest.mark.parametrize("rule", RULES[:4] + ("3-fold",))
def test_ties_give_a_positive_bandwidth_or_are_named(rule):
    x, y = np.array([[3.0]] * 6 + [[7.0]]), np.arange(7.0)
    if rule == "plugin":
        with pytest.raises(InputError, match="ties"):
            choose_bandwidth(rule, NW, x, y)
    else:
        assert 0 < choose_bandwidth(rule, NW, x, y).value < np.inf


@pytest.mark.parametrize("kernel", ["gaussian", "epanechnikov"])
@pytest.mark.parametrize("rule", RULES)
def test_units_and_row_order_do_not_matter(rule, kernel):
    x, y = wave(150)
    x, smoother = x.round(2), LocalPolynomial(KERNELS[kernel], 1)
    plain = choose_bandwidth(rule, smoother, x, y).value
    moved = choose_bandwidth(rule, smoother, 3600 * x[::-1] + 1e6, 1e-4 * y[::-1] + 300).value
    assert moved / 3600 == pytest.approx(plain, rel=1e-4)


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize(("kernel", "p"), [("gaussian", 1), ("gaussian", 3), ("epanechnikov", 1)])
def test_search_is_as_good_as_a_dense_grid(kernel, p, seed):
    x, y = wave(120, p, seed)
    smoother = LocalPolynomial(KERNELS[kernel])
    dense = scores("cv", smoother, x, y, np.geomspace(0.005, 5, 600))
    chosen = choose_bandwidth("cv", smoother, x, y).value
    assert scores("cv", smoother, x, y, np.array([chosen]))[0] <= dense.min() * 1.001


def test_cv_picks_the_k_with_the_least_refitted_error():
    x, y = wave(35)
    order = np.argsort(np.abs(x - x.T), axis=1)[:, 1:]
    errors = [np.mean((y - y[order[:, :k]].mean(axis=1)) ** 2) for k in range(1, 35)]
    assert choose_k(Neighbours(), x, y).value == np.argmin(errors) + 1


@pytest.mark.parametrize("degree", [0, 1])
@pytest.mark.parametrize(("kernel", "p"), [("gaussian", 1), ("epanechnikov", 1), ("epanechnikov", 2)])
def test_merging_tied_rows_changes_no_score(kernel, p, degree):
    rng = np.random.default_rng(3)
    x, y, mass = np.vstack([rng.integers(0, 4, (80, p)), [[1.5] * p]]), rng.normal(size=81), rng.uniform(0.5, 2, 81)
    smoother, h, order = LocalPolynomial(KERNELS[kernel], degree), np.array([0.3, 0.8, 3]), np.lexsort(x.T)
    for rule in ("cv", "gcv"):
        merged = scores(rule, smoother, x[order], y[order], h, mass[order])
        assert merged == pytest.approx(scores(rule, smoother, x, y, h, mass), rel=1e-9)


def test_a_far_outlier_does_not_stretch_the_search():
    x, y = wave(3000)
    choice = choose_bandwidth("gcv", NW, np.vstack([x, [1e6]]), np.append(y, 0))
    assert choice.tried.max() < 5 and choice.value == pytest.approx(choose_bandwidth("gcv", NW, x, y).value, rel=0.02)


@pytest.mark.parametrize(("n", "p", "rule"), [(60, 1, "cv"), (300, 3, "aicc"), (4500, 2, "cv"), (4500, 2, "gcv")])
def test_a_short_search_ends_at_the_criterions_minimum(n, p, rule):
    rng = np.random.default_rng(0)
    x = rng.random((n, p))
    y = np.sin(6 * x).sum(axis=1) + rng.normal(0, 0.5, n)
    smoother = LocalPolynomial(KERNELS["gaussian"])
    h = choose_bandwidth(rule, smoother, x, y).value
    assert scores(rule, smoother, x, y - y.mean(), h * np.array([0.5, 0.997, 1, 1.003, 2])).argmin() == 2


@pytest.mark.parametrize("rule", ["cv", "gcv", "aicc", "5-fold"])
@pytest.mark.parametrize(("p", "degree", "kernel"), [(1, 0, "gaussian"), (1, 1, "gaussian"), (3, 0, "logistic")])
def test_sets_searched_together_get_what_each_would_alone(rule, p, degree, kernel):
    rng = np.random.default_rng(3)
    x, queries = rng.normal(size=(12, 30, p)) * rng.uniform(0.3, 3, (12, 1, 1)) + 1e4, rng.normal(size=(9, p)) + 1e4
    y = np.sin(2 * x).sum(axis=2) * rng.integers(0, 2, (12, 1)) + rng.normal(0, 0.3, (12, 30))
    x[4, 1] = x[4, 0]
    method = LocalRegression(degree, kernel=KERNELS[kernel])
    together = method.fit_together(x, y, queries, [rule])
    assert sorted(together) == [(index, 0) for index in range(12) if index != 4]
    for (index, _), found in together.items():
        alone = method.fit(x[index], y[index], queries, rule, rng)
        assert (found.choice.value, found.choice.limit) == (pytest.approx(alone.choice.value), alone.choice.limit)
        assert found.choice.scores == pytest.approx(alone.choice.scores, rel=1e-6)
        assert found.values == pytest.approx(alone.values, rel=1e-6, abs=1e-8)


@pytest.mark.parametrize("rule", ["cv", "gcv", "aicc"])
def test_in_large_data_the_widest_windows_are_scored_as_least_squares(rule):
    rng = np.random.default_rng(4)
    x, mass = rng.random((2100, 2)), rng.uniform(0.5, 1.5, 2100)
    y = x @ [1.0, -2.0] + rng.normal(size=2100)
    plane, widest = LocalPolynomial(KERNELS["gaussian"], 1), np.full(2, 30.0)
    by_the_kernel = scores(rule, plane, x / widest, y, np.ones(1), mass)
    assert per_column._Criterion(rule, plane, x, y, mass).around(widest).choice.scores[0] == pytest.approx(
        by_the_kernel[0], rel=1e-6
    )


def test_rules_that_share_a_block_give_what_each_does_in_a_study_of_its_own(tmp_path):
    keys = {"n": 40, "sigma": [0.2, 1], "measure": "oracle,quartiles", "queries": 30, "figures": False, "jobs": 1}
    rules = ["gcv", "plugin", "cv", "aicc", "4-fold"]
    kreg_sim.run(**keys, bandwidth=rules[:3], replicates=5, out=tmp_path / "a")
    extended = kreg_sim.run(**keys, bandwidth=rules, replicates=13, out=tmp_path / "a")
    assert sorted(len(block.tunings) for block in extended.blocks) == [1, 1, 2, 2, 2, 2]
    for rule in rules:
        alone, rows = kreg_sim.run(**keys, bandwidth=rule, replicates=13), extended.summary["selector"] == rule
        pd.testing.assert_frame_equal(extended.summary[rows].reset_index(drop=True), alone.summary, rtol=1e-7)
        for name in ("choices", "curves"):
            table = getattr(extended.measured, name)
            found = table[rows[table["cell"]].to_numpy()].drop(columns="cell").to_numpy()
            assert found == pytest.approx(getattr(alone.measured, name).drop(columns="cell").to_numpy(), rel=1e-7)
