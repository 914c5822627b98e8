"""The spline, the global polynomial and smooth backfitting against other solvers; and the optional measures."""

from itertools import product

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.polynomial import Legendre
from numpy.polynomial.legendre import legvander3d
from scipy import stats
from scipy.interpolate import make_smoothing_spline
from sklearn.neighbors import KNeighborsRegressor

import kreg_sim
from kreg_sim.smoothing.kernels import KERNELS
from kreg_sim.smoothing.polynomial import polynomial_fits
from kreg_sim.smoothing.sandwich import sandwich_fits
from kreg_sim.smoothing.smooth_backfitting import grid_of, smooth_backfit
from kreg_sim.smoothing.smoothed import Samples
from kreg_sim.smoothing.spline import df_by_gcv, penalty_for, spline_fits

RNG = np.random.default_rng(0)


@settings(max_examples=20)
@given(seed=st.integers(0, 999), df=st.floats(2.5, 25), scale=st.sampled_from([0.01, 1, 300]))
def test_the_spline_is_scipys_at_the_same_penalty(seed, df, scale):
    rng = np.random.default_rng(seed)
    x, variances = scale * (np.arange(40) + 0.9 * rng.random(40)) / 40, rng.random(40)
    queries, penalty = np.append(x, rng.uniform(x[0], x[-1], 5)), penalty_for(x, df)
    weights = np.array([make_smoothing_spline(x, unit, lam=penalty)(queries) for unit in np.eye(40)])
    order = rng.permutation(40)
    found = spline_fits(
        Samples(x[None, order, None], np.eye(40)[None][..., order], variances[None, None, order]),
        queries[:, None],
        np.array([df]),
    )
    assert found.fit[:, 0, 0] == pytest.approx(weights, abs=1e-6) and np.trace(weights) == pytest.approx(df, abs=1e-6)
    assert found.variance.ravel() == pytest.approx(variances @ weights**2, abs=1e-6)


@pytest.mark.parametrize("df", [2, 2.0001])
def test_with_two_degrees_of_freedom_it_is_a_line_however_close_the_knots(df):
    x, queries = np.round(RNG.random(50_000), 6), np.array([-1.0, 0.3, 2])
    y = np.sin(5 * x)
    fit = spline_fits(Samples.single(x[:, None], y), queries[:, None], np.array([df], float)).fit.ravel()
    assert fit == pytest.approx(np.polyval(np.polyfit(x, y, 1), queries), abs=1e-9 if df == 2 else 1e-3)


def test_the_splines_bias_has_no_slope_across_its_plateau():
    rates = kreg_sim.run(truth="sin(40x)", estimator="spline", replicates=16).rates
    assert rates.loc[rates["quantity"] == "bias2", "fit_from"].item() > 5


def test_gcv_for_the_spline_is_scipys():
    x = np.linspace(0, 10, 120)
    y = np.sin(x) + 0.3 * np.random.default_rng(1).normal(size=120)
    ours = spline_fits(Samples.single(x[:, None], y), x[:, None], np.array([df_by_gcv(x, y).value])).fit.ravel()
    assert ours == pytest.approx(make_smoothing_spline(x, y)(x), abs=2e-3)


def test_the_polynomial_is_numpys_up_to_a_high_degree():
    x, y, queries, variances = 1000 + RNG.random(200), RNG.normal(size=200), 1000 + RNG.random(6), RNG.random(200)
    found = polynomial_fits(
        Samples(x[None, :, None], y[None, None], variances[None, None]), queries[:, None], [0, 3, 25]
    )
    for position, degree in enumerate([0, 3, 25]):
        weights = np.array([Legendre.fit(x, unit, degree)(queries) for unit in np.eye(200)])
        assert found.fit[0, 0, position] == pytest.approx(y @ weights, abs=1e-8)
        assert found.variance[0, 0, position] == pytest.approx(variances @ weights**2, rel=1e-8)


def test_a_polynomial_with_many_terms_of_a_degree_is_least_squares():
    rng = np.random.default_rng(3)
    x, y, queries = rng.uniform(-1, 1, (900, 3)), rng.normal(size=900), rng.uniform(-1, 1, (6, 3))
    found = polynomial_fits(Samples(x[None], y[None, None]), queries, [4, 9])
    for position, degree in enumerate([4, 9]):
        has = np.indices((degree + 1,) * 3).sum(axis=0).ravel() <= degree
        rows, at = (legvander3d(*points.T, [degree] * 3)[:, has] for points in (x, queries))
        weights = at @ np.linalg.pinv(rows)
        assert found.fit[0, 0, position] == pytest.approx(weights @ y, abs=1e-9)
        assert found.variance[0, 0, position] == pytest.approx((weights**2).sum(axis=1), rel=1e-9)


def test_the_polynomial_stays_a_projection_beside_far_points():
    x = np.random.default_rng(2).standard_t(2, 400)[:, None]
    hat = polynomial_fits(Samples.single(x, np.eye(400)), x, [20]).fit[:, 0, 0]
    assert hat @ hat == pytest.approx(hat, abs=1e-9) and np.trace(hat) == pytest.approx(21)


def test_a_polynomial_of_the_truths_degree_has_no_bias_and_cv_finds_it():
    result = kreg_sim.run(truth="9*x1^2*x2", estimator="polynomial", degree=[2, 3, 4, "cv"], sigma=0.1, replicates=16)
    assert (result.summary["bias2"][:3] < 1e-20).tolist() == [False, True, True] and result.selection["chosen"][0] == 3


@pytest.mark.parametrize("degree", [0, 1])
def test_smooth_backfitting_is_a_dense_solve_of_its_least_squares(degree):
    x = RNG.multivariate_normal([0, 0], [[1, 0.8], [0.8, 1]], 25)
    y, kernel, h = np.sin(x).sum(axis=1) + RNG.normal(size=25), KERNELS["gaussian"], 0.9
    grids = [grid_of(column, kernel, h) for column in x.T]
    heights = [kernel((column[:, None] - grid) / h) for column, grid in zip(x.T, grids, strict=True)]
    shares, rows, roots = [k / k.sum(axis=1, keepdims=True) for k in heights], [], []
    for i, a, b in product(range(25), *(range(len(grid)) for grid in grids)):
        lines = [
            np.outer(np.eye(len(grids[j]))[g], [1, x[i, j] - grids[j][g]][: degree + 1]).ravel()
            for j, g in enumerate((a, b))
        ]
        rows.append([*np.concatenate(lines), y[i]])
        roots.append(np.sqrt(shares[0][i, a] * shares[1][i, b]))
    table = np.array(rows) * np.array(roots)[:, None]
    first, second = np.split(np.linalg.lstsq(table[:, :-1], table[:, -1])[0][:: degree + 1], [len(grids[0])])
    weights, _ = smooth_backfit(x, np.array(list(product(*grids))), kernel, degree, h)
    assert weights @ y == pytest.approx(np.add.outer(first, second).ravel(), abs=1e-6)


def test_smooth_backfitting_beats_the_classical_form_on_strongly_correlated_columns():
    result = kreg_sim.run("nielsen", replicates=24, jobs=1, **{"design.normal.correlation": 0.99})
    assert result.comparisons["winner"].tolist() == ["smooth_additive"]


def test_a_regressor_by_its_dotted_name(cli):
    words = [
        "estimator=sklearn.neighbors.KNeighborsRegressor,knn",
        "estimator.KNeighborsRegressor.n_neighbors=3,9",
        "k=3,9",
    ]
    assert cli("run", *words, "sample_noise=true", "replicates=6", "figures=false", "--out", "a")[0] == 0
    for result in (kreg_sim.load("a"), kreg_sim.run("a/config.yaml")):
        assert result.summary["mse"][:2].tolist() == pytest.approx(result.summary["mse"][2:].tolist())
        assert result.best["estimator"].tolist() == [KNeighborsRegressor.__name__, "knn"]


def test_the_sandwich_is_weighted_least_squares():
    x, y, query = RNG.random((1, 60, 2)), RNG.normal(size=(1, 60)), np.array([[0.4, 0.5]])
    fit, variance, _ = sandwich_fits(x, y, query, np.array([[0.5]]), KERNELS["epanechnikov"], 1).ravel()
    heights = KERNELS["epanechnikov"](np.linalg.norm(x[0] - query, axis=1) / 0.5)
    basis = np.column_stack([np.ones(60), x[0] - query])
    hat = np.linalg.solve(basis.T * heights @ basis, basis.T * heights)
    residuals, leverages = y[0] - basis @ hat @ y[0], np.diag(basis @ hat)
    assert [fit, variance] == pytest.approx([hat[0] @ y[0], hat[0] ** 2 @ (residuals**2 / (1 - leverages))])


def test_coverage_is_what_the_bias_and_variance_imply():
    keys = {
        "design": "grid",
        "n": 1000,
        "at": 0.25,
        "estimator": "local_linear",
        "kernel": "epanechnikov",
        "bandwidth": 0.15,
    }
    exact = kreg_sim.run(**keys).summary.iloc[0]
    plain, robust = kreg_sim.run(interval=["plain", "robust"], level=0.9, replicates=3000, **keys).summary.to_dict(
        "records"
    )
    shift, z = np.sqrt(exact["bias2"] / exact["variance"]), stats.norm.ppf(0.95)
    assert (
        abs(plain["coverage"] - (stats.norm.cdf(z - shift) - stats.norm.cdf(-z - shift)))
        < 3 * plain["coverage_se"] + 0.01
    )
    assert plain["interval_length"] == pytest.approx(2 * z * np.sqrt(exact["variance"]), rel=0.02)
    assert plain["coverage"] < 0.3 and abs(robust["coverage"] - 0.9) < 3 * robust["coverage_se"]


def test_coverage_on_average_beside_methods_that_have_none():
    result = kreg_sim.run(
        estimator=["nw", "knn"], k=9, kernel="box", bandwidth=[0.002, 0.1], interval=["plain", "robust"], replicates=32
    )
    table = result.summary
    assert (
        table["coverage"].notna().tolist() == [False, True, False, True, False] and 0.93 < table["coverage"][3] < 0.98
    )
    assert len(result.comparisons) == 1 and any("too few points for an interval" in note for note in result.warnings)


def test_quartiles_and_their_errors_against_a_chi_square():
    keys = {"truth": "constant", "design": "grid", "n": 25, "at": 0.5, "estimator": "linear", "measure": "quartiles"}
    rows = [kreg_sim.run(seed=seed, replicates=200, jobs=1, exact=False, **keys).summary.iloc[0] for seed in range(60)]
    for name, share in (("error_low", 0.25), ("error_median", 0.5), ("error_high", 0.75)):
        covered = [abs(row[name] - 0.01 * stats.chi2.ppf(share, 1)) < 2 * row[f"{name}_se"] for row in rows]
        assert np.mean(covered) >= 0.85 and np.mean([row[f"{name}_se"] / row[name] for row in rows]) < 0.35


def test_a_rules_error_over_the_samples_own_best():
    result = kreg_sim.run(
        design="grid", n=60, at="observed", bandwidth="aicc", measure=["oracle", "quartiles"], replicates=6
    )
    errors, ratios = [], []
    for replicate, chosen in enumerate(result.measured.choices["chosen"]):
        x, truth, y = result.data(0, replicate).to_numpy().T
        weights = np.exp(
            -(((x - x[:, None]) / np.append(np.geomspace(0.005, 0.5, 500), chosen)[:, None, None]) ** 2) / 2
        )
        each = ((weights @ y / weights.sum(axis=2) - truth) ** 2).mean(axis=1)
        errors.append(each[-1])
        ratios.append(each[-1] / each.min())
    assert result.selection["oracle_ratio"][0] == pytest.approx(np.mean(ratios), rel=2e-3)
    assert result.summary["error_median"][0] == pytest.approx(np.median(errors))


def test_latex_has_a_row_for_each_method_in_words(cli):
    status, out, _ = cli("run", "estimator=nw,spline,polynomial", "n=60", "replicates=8", "figures=false", "--latex")
    lines = out.splitlines()
    assert status == 0 and lines[2].startswith("method & h & df & degree & bias$^2$ & variance & mse & test error")
    assert [line.split(" & ")[0] for line in lines[4:-2]] == ["Nadaraya-Watson", "smoothing spline", "polynomial"]
    assert lines[4].count("(") >= 4
