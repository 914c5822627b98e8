"""Claims about the error on a line, and the course's bound on it."""

import numpy as np
import pandas as pd

from kreg_sim.api import run
from kreg_sim.arrays import Floats
from kreg_sim.course.claims.evidence import Claim, Evidence, Keys, course_setup, is_below, setting_words, weakest
from kreg_sim.course.gallery import draw_figure
from kreg_sim.jackknife import standard_error
from kreg_sim.reporting.figures.canvas import sheet_of
from kreg_sim.reporting.figures.styles import (
    BEST,
    BIAS,
    BOUND,
    FLOOR,
    MSE,
    OTHER_MINIMUM,
    TEST_ERROR,
    THEORY,
    VARIANCE,
    level_style,
)
from kreg_sim.reporting.words import listed, times
from kreg_sim.result import Result
from kreg_sim.smoothing.kernel_constants import radial_rule

_ON_A_KINK = {"truth": "cone", "at": 0.5, "kernel": "epanechnikov"}


def _constants(rows: pd.DataFrame) -> tuple[float, float]:
    """C1, and the C2 that counts the noise alone."""
    row = rows.iloc[0]
    return row["bias2_bound"] / row["bandwidth"] ** 2, row["variance_bound"] * row["n"] * row["bandwidth"] ** row["p"]


def _decomposition(keys: Keys) -> Evidence:
    own = {"n": 100, "bandwidth": "geomspace(0.01,0.2,12)", "sample_noise": True, "replicates": 1000, "exact": False}
    result = run(own | keys)
    rows, parts = result.summary, result.measured.of
    total = parts("bias2") + parts("variance") + rows["sigma"].to_numpy()[:, None] ** 2
    excess = parts("test_error") / total - 1
    with sheet_of("Test error, measured and added up", setting_words(result, "truth", "n", "sigma"), 1) as sheet:
        (panel,) = sheet.panels
        panel.axes("bandwidth", "squared error", log="x")
        panel.curve(rows["bandwidth"], total[:, 0], MSE, marker="", label="σ² + bias² + variance")
        panel.curve(rows["bandwidth"], rows["test_error"], TEST_ERROR, marker="o", linestyle="none", label="on new y")
        panel.rule(FLOOR, y=rows["sigma"].iloc[0] ** 2)
    return Evidence(
        f"{setting_words(result, 'truth', 'n', 'sigma')}. The noise is drawn, and the test error is measured on new y.",
        f"At {len(rows)} bandwidths the two sides differ by at most {np.abs(excess[:, 0]).max():.2%}, "
        f"with a standard error of {standard_error(excess).max():.2%}.",
        is_below(np.array([excess, -excess]), 0.02),
        sheet,
    )


def _bias_bound(keys: Keys) -> Evidence:
    grids = [{"truth": "cone", "at": 0.5}, {"truth": "sine", "at": 0.25}]
    own = {"kernel": "epanechnikov", "p": [1, 3], "n": 8000, "bandwidth": "geomspace(0.1,0.25,8)", "grids": grids}
    result = run(own | keys)
    rows, conditions = result.summary, result.summary.groupby(["truth", "p"], sort=False)
    shares = result.measured.of("bias2") / rows["bias2_bound"].to_numpy()[:, None]
    with sheet_of("Bias² and its bound", setting_words(result, "n", "kernel"), conditions.ngroups) as sheet:
        for panel, ((truth, p), own_rows) in zip(sheet.panels, conditions, strict=True):
            panel.axes("bandwidth", "bias²", log="xy")
            panel.ax.set_title(f"{truth}, at {own_rows['at'].iloc[0]}, p = {p}")
            panel.curve(own_rows["bandwidth"], own_rows["bias2"], BIAS, own_rows["bias2_se"], linestyle="none")
            panel.curve(own_rows["bandwidth"], own_rows["bias2_bound"], BOUND, label="$C_1 h^2$")
    names = {f"the {truth} at p = {p}": own_rows for (truth, p), own_rows in conditions}
    return Evidence(
        f"C₁ is {listed(f'{_constants(own_rows)[0]:.3g} for {name}' for name, own_rows in names.items())}.",
        "As a share of the bound, bias² is at most "
        f"{listed(f'{shares[own_rows.index, 0].max():.0%} for {name}' for name, own_rows in names.items())}.",
        is_below(shares, 1.05),
        sheet,
        "It is only a bound: a kink reaches it, and on a smooth truth bias² goes as h⁴.",
    )


def _design_constant(result: Result, rows: pd.DataFrame) -> float:
    """What the random design can add to C2: the truth changes by at most L |u| h within a window."""
    cell = result.study.cells[rows.index[0]]
    kernel = cell.method.kernel  # type: ignore[attr-defined]
    radii, weights = radial_rule(kernel, cell.p)
    density = kernel.shape(radii) / (weights @ kernel.shape(radii))
    return float((cell.true_function.lipschitz * rows["bandwidth"].max()) ** 2 * (weights @ (radii * density) ** 2))


def _variance_bound(keys: Keys) -> Evidence:
    own = {"at": 0.5, "sigma": 0.3, "kernel": "epanechnikov", "p": [1, 3], "n": 4000, "replicates": 1000}
    result = run(own | {"bandwidth": "geomspace(0.1,0.3,8)"} | keys)
    by_p, verdicts, constants, found = result.summary.groupby("p"), [], [], []
    setting = setting_words(result, "truth", "n", "sigma", "kernel", "at")
    with sheet_of("The whole variance and its bound", setting, by_p.ngroups) as sheet:
        for panel, (p, rows) in zip(sheet.panels, by_p, strict=True):
            h, of_noise = rows["bandwidth"], _constants(rows)[1]
            whole = of_noise + _design_constant(result, rows)
            bound = rows["variance_bound"] * whole / of_noise
            verdicts.append(is_below(result.measured.of("variance")[rows.index], bound.to_numpy()))
            constants.append(f"{of_noise:.3g} + {whole - of_noise:.3g} at p = {p}")
            found.append((p, (rows["variance"] / bound).max(), (rows["variance"] / rows["variance_bound"]).max()))
            panel.axes("bandwidth", "variance", log="xy")
            panel.ax.set_title(f"p = {p}")
            panel.curve(h, rows["variance"], VARIANCE, rows["variance_se"], linestyle="none")
            panel.curve(h, bound, BOUND, label="$C_2 / (n h^p)$")
            panel.curve(h, rows["variance_bound"], THEORY, label="the same, if $C_2$ counts the noise alone")
    return Evidence(
        f"{setting}. C₂ is {listed(constants)}.",
        f"The variance is at most {listed(f'{share:.0%} of the bound at p = {p}' for p, share, _ in found)}.",
        weakest(verdicts),
        sheet,
        f"C₂ must allow for the random design: the variance reaches {times(max(row[2] for row in found))} "
        "the bound that counts the noise alone.",
    )


def _relative_gaps(measured: Floats, formula: Floats) -> Floats:
    gaps = formula[:, None] / measured - 1
    return np.array([gaps, -gaps])


def _best_bandwidth(keys: Keys) -> Evidence:
    own = _ON_A_KINK | {
        "sigma": 0.2,
        "n": [2000, 8000, 32_000],
        "bandwidth": "geomspace(0.007,0.08,16)",
        "exact": False,
    }
    result = run(own | keys)
    (c1, c2), best, n = _constants(result.summary), result.best, result.best["n"].to_numpy()
    measured = np.array([best.tuning for best in result.bests])
    printed, minimiser = c2 / (2 * c1 * n ** (1 / 3)), (c2 / (2 * c1 * n)) ** (1 / 3)
    setting = setting_words(result, "truth", "sigma", "kernel", "at")
    with sheet_of("The best bandwidth, by two formulas", setting, 1) as sheet:
        (panel,) = sheet.panels
        panel.axes("n", "best bandwidth $h$", log="xy", ticks=n)
        panel.curve(n, best["best_bandwidth"], BEST, label="measured")
        for position, (values, name) in enumerate([(minimiser, "the minimiser"), (printed, "as printed")]):
            panel.curve(n, values, level_style(position), end_label=True, marker="", label=name)
    return Evidence(
        f"{setting}, where the bound is sharp. C₁ = {c1:.3g} and C₂ = {c2:.3g}.",
        f"At n = {n[0]} the best h is {measured[0, 0]:.3g}, and the printed formula gives {printed[0]:.3g}.",
        is_below(_relative_gaps(measured, printed), 0.1),
        sheet,
        "It is a misprint. Setting the derivative 2 C₁ h − C₂ / (n h²) to zero gives h = (C₂ / (2 C₁ n))^(1/3): "
        f"the cube root is of the whole fraction. That gives {minimiser[0]:.3g}, and is within "
        f"{_relative_gaps(measured, minimiser)[..., 0].max():.1%} of the measurement at every n.",
    )


def _cross_validation(keys: Keys) -> Evidence:
    own = {"n": 2000, "exact": False} | keys
    grid = run(own | {"bandwidth": "geomspace(0.005,0.08,20)"})
    (c1, c2), rows, best = _constants(grid.summary), grid.summary, grid.best.iloc[0]
    h = best["bandwidth_bound"]
    pair = run(own | {"bandwidth": [h, "cv"], "sample_noise": True})
    of_bound, of_rule = pair.measured.of("mse")
    setting = setting_words(grid, "truth", "n", "sigma", "at")
    with sheet_of("What each choice of h costs", setting, 1) as sheet:
        (panel,) = sheet.panels
        panel.axes("bandwidth", "mse", log="xy")
        panel.curve(rows["bandwidth"], rows["mse"], MSE, rows["mse_se"], label="at a fixed $h$")
        panel.curve(best["best_bandwidth"], best["best_mse"], BEST, label="least error")
        panel.curve(h, of_bound[0], OTHER_MINIMUM, label="where the bound is least")
        panel.rule(level_style(0) | {"marker": "", "label": "with $h$ by cross-validation"}, y=of_rule[0])
    return Evidence(
        f"{setting}. C₁ = {c1:.3g} and C₂ = {c2:.3g}, which no one with real data would know, give h = {h:.3g}.",
        f"That h has {times(of_bound[0] / best['best_mse'])} the least mse, and cross-validation, from the data alone, "
        f"has {times(of_rule[0] / best['best_mse'])}.",
        is_below(of_rule / of_bound, 1.0),
        sheet,
    )


def _boundary(keys: Keys) -> Evidence:
    setup = course_setup("boundary", keys)
    points, (_, h) = setup.result.pointwise_of([0]), setup.kernel_and_h(setup.study.cells[0])
    inside = points["x1"].between(setup.line[0] + h, setup.line[-1] - h)
    end, middle = (points.loc[points.loc[part, "bias2"].idxmax()] for part in (~inside, inside))
    excess = middle["bias2"] - end["bias2"]
    return Evidence(
        f"sin(4x), {setting_words(setup, 'n', 'estimator', 'kernel', 'bandwidth')}.",
        f"The largest bias is {abs(end['bias2']) ** 0.5:.2g} within h of an end, at x = {end['x1']:.2g}, "
        f"and {abs(middle['bias2']) ** 0.5:.2g} elsewhere.",
        is_below(np.array([excess, excess + end["bias2_se"] + middle["bias2_se"]]), 0.0),
        draw_figure(setup),
    )


CLAIMS = {
    5: Claim(
        "Test error is σ² + bias² + variance",
        "E (y − fit(x))² = σ² + (E fit(x) − r(x))² + Var fit(x)",
        "the sides are within 2% of each other at every h",
        _decomposition,
    ),
    6: Claim(
        "Bias² is at most C₁ h², in one dimension and in p",
        "bias² ≤ C₁ h², with C₁ = (L ∫ |u| K(u) du)², where L is the truth's steepest slope",
        "bias² is below 105% of the bound at every h; the bound is a limit in n",
        _bias_bound,
    ),
    7: Claim(
        "The variance is at most C₂ / (n h), and C₂ / (n hᵖ) in p dimensions",
        "variance ≤ C₂ / (n hᵖ) for h up to H, where C₂ = σ² ∫ K² + L² H² ∫ |u|² K² "
        "counts the noise and the random design",
        "the whole variance is below the bound at every h",
        _variance_bound,
    ),
    8: Claim(
        "The best h is C₂ / (2 C₁ n^(1/3))",
        "the h that minimises C₁ h² + C₂ / (n h)",
        "the formula is within 10% of the measured best h at every n",
        _best_bandwidth,
    ),
    9: Claim(
        "That h is no practical choice, and cross-validation is",
        "cross-validation takes the h that minimises Σ (yᵢ − the fit at xᵢ without observation i)²",
        "cross-validation has the lower mse, on the same samples",
        _cross_validation,
    ),
    10: Claim(
        "Bias is worse at the boundary",
        "bias ≈ h r′ ∫ u K over a one-sided window, against h² r″ μ₂ / 2 in the interior",
        "the largest bias is within h of an end",
        _boundary,
    ),
}
