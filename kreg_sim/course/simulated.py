"""Figures of simulated error."""

import numpy as np
import pandas as pd

from kreg_sim.analysis.rates import populated
from kreg_sim.arrays import Floats
from kreg_sim.config import values
from kreg_sim.course.setup import MOST_PANELS, Setup, method_title
from kreg_sim.methods.local import LocalRegression
from kreg_sim.reporting.figures.canvas import Sheet
from kreg_sim.reporting.figures.dimension import at_a_common_bandwidth
from kreg_sim.reporting.figures.facets import by_p, levels, spelled
from kreg_sim.reporting.figures.optima import against_p, draw_best, draw_split
from kreg_sim.reporting.figures.styles import (
    BEST,
    BIAS,
    FIT,
    FLOOR,
    OTHER_MINIMUM,
    TEST_ERROR,
    THEORY,
    VARIANCE,
    Style,
    level_style,
    literal,
)
from kreg_sim.reporting.figures.sweeps import slope_words
from kreg_sim.reporting.figures.tradeoff import noise_floor
from kreg_sim.reporting.words import times
from kreg_sim.smoothing.rules.criteria import scores

_BOUND = {"color": "#332288", "linestyle": (0, (6, 1.2, 1, 1.2)), "label": r"bound $\sigma^2 + C_1 h^2 + C_2/(n h^p)$"}


def _needs_bandwidths(setup: Setup) -> None:
    tunings = setup.distinct("tuning")
    setup.need(len(tunings) > 2 and all(isinstance(h, float) for h in tunings), "three or more numbers for bandwidth")


def _truth_title(setup: Setup, position: int) -> str:
    labels = setup.study.cells[position].labels()
    return literal(spelled({key: value for key, value in labels.items() if key.split(".")[0] == "truth"}, brief=True))


def _floor_style(rows: pd.DataFrame) -> Style:
    return FLOOR if rows["noise_variance"].notna().any() else FLOOR | {"label": "noise σ², measured"}


def tradeoff(setup: Setup) -> Sheet:
    _needs_bandwidths(setup)
    rows, best = setup.result.summary.sort_values("bandwidth"), setup.result.best.iloc[0]
    h, floor = rows["bandwidth"], noise_floor(rows)
    bound = floor + rows["bias2_bound"] + rows["variance_bound"]
    with setup.sheet(1, ("truth", "n", "sigma", "kernel", "at")) as sheet:
        (panel,) = sheet.panels
        panel.axes("bandwidth", "squared error", log="x")
        panel.rule(_floor_style(rows), y=floor, end_label=True)
        for name, style in (("bias2", BIAS), ("variance", VARIANCE), ("test_error", TEST_ERROR)):
            panel.curve(h, rows[name], style, rows[f"{name}_se"], end_label=True)
        least = f"least test error, $h$ = {best['best_bandwidth']:.2g}"
        panel.curve(best["best_bandwidth"], floor + best["best_mse"], BEST, label=least)
        if np.isfinite(where := best["bandwidth_bound"]):
            panel.curve(h, bound, _BOUND)
        if h.min() <= where <= h.max():
            lowest = floor + _power_at(where, h, rows["bias2_bound"]) + _power_at(where, h, rows["variance_bound"])
            panel.curve(where, lowest, OTHER_MINIMUM, color=_BOUND["color"], label=f"least bound, $h$ = {where:.2g}")
        panel.ax.set_ylim(0, 1.7 * np.nanmax([rows["test_error"].min(), bound.min()]))
    return sheet


def _power_at(where: float, h: Floats, power: Floats) -> float:
    """Each term of the bound is a power of h, so a line on log-log axes gives it exactly."""
    return float(np.exp(np.interp(np.log(where), np.log(h), np.log(power))))


def cross_validation(setup: Setup) -> Sheet:
    _needs_bandwidths(setup)
    with setup.sheet(len(setup.distinct("truth")), ("n", "sigma", "kernel")) as sheet:
        for panel, best in zip(sheet.panels, setup.result.bests, strict=True):
            cell, rows = setup.study.cells[best.position], setup.result.summary.loc[best.positions]
            method, h, (x, y) = cell.method, rows["bandwidth"].to_numpy(), setup.sample(cell)
            setup.need(isinstance(method, LocalRegression), "a local polynomial estimator")
            assert isinstance(method, LocalRegression)
            cv = scores("cv", method.smoother, x, y - y.mean(), h)
            training = [np.mean((y - setup.fit(setup.study.cells[i], x)) ** 2) for i in best.positions]
            panel.axes("bandwidth", "squared error", log="xy")
            panel.family = cell.truth
            panel.rule(_floor_style(rows), y=noise_floor(rows))
            panel.curve(h, training, level_style(1), label="training error")
            panel.curve(h, cv, level_style(0), label="cross-validation")
            panel.curve(h, rows["test_error"], TEST_ERROR, rows["test_error_se"], label="true test error")
            panel.curve(h[cv.argmin()], cv.min(), OTHER_MINIMUM, color=FIT["color"], label="least cross-validation")
            panel.curve(rows["bandwidth"][best.position], rows["test_error"].min(), BEST, label="least test error")
            panel.ax.set_title(_truth_title(setup, best.position))
    return sheet


def rates(setup: Setup) -> Sheet:
    _needs_bandwidths(setup)
    result, summary = setup.result, setup.result.summary
    best, rows = by_p(result.best), by_p(summary)[(summary["n"] == summary["n"].max()) & populated(summary)]
    slopes = result.rates[(result.rates["quantity"] == "variance_noise") & (result.rates["n"] == summary["n"].max())]
    with setup.sheet(3, ("truth", "sigma", "kernel", "at")) as sheet:
        variance, bandwidth, error = sheet.panels
        variance.axes("bandwidth", "variance from noise", log="xy")
        for line, style in levels(rows, "bandwidth"):
            h, own = line["bandwidth"], slopes[slopes["p"] == summary["p"][line.index[0]]].dropna(subset="slope")
            exponent = f"\n{slope_words(own.iloc[0], 'h', with_verdict=False)}" if len(own) else ""
            variance.curve(
                h, line["variance_noise"], style, line["variance_noise_se"], end_label=style["label"] + exponent
            )
            variance.curve(
                h, line["variance_theory"], THEORY, label="asymptotic theory", series=f"{style['label']}, theory"
            )
        variance.ax.set_title(f"The variance, at $n$ = {summary['n'].max()}")
        draw_best(bandwidth, best, result, "n", "best_bandwidth")
        draw_best(error, best, result, "n", "best_mse")
        bandwidth.ax.set_title("The best bandwidth")
        error.ax.set_title("The least error")
    return sheet


def curse(setup: Setup) -> Sheet:
    dimensions = [values.whole(1, 1000)("figure.dimensions", value) for value in setup.options["dimensions"]]
    setup.need(len(dimensions) <= MOST_PANELS, f"at most {MOST_PANELS} values of figure.dimensions")
    truths, fraction, summary = setup.distinct("truth"), np.linspace(0, 1, 201) ** 3 * 0.7, setup.result.summary
    with setup.sheet(1 + len(truths)) as sheet:
        cube, *of_truths = sheet.panels
        cube.axes("fraction $f$ of the data", "edge length $f^{1/p}$")
        cube.ax.set(title="A cube that holds a fraction of the data", ylim=(0, 1))
        for position, p in enumerate(dimensions):
            style = level_style(position) | {"marker": "", "label": f"$p$ = {p}"}
            cube.curve(fraction, fraction ** (1 / p), style, end_label=True)
        for panel, truth in zip(of_truths, truths, strict=True):
            positions = [i for i, cell in enumerate(setup.study.cells) if cell.truth == truth]
            panel.family = truth
            draw_split(panel, summary.loc[positions], setup.result, log="")
            panel.ax.set_title(f"{method_title(setup.study.cells[positions[0]])}\n{literal(truth.name)}")
    return sheet


def additive(setup: Setup) -> Sheet:
    setup.need(len(setup.distinct("p")) > 1, "two or more values of p")
    truths, rows = setup.distinct("truth"), against_p(setup.result)
    with setup.sheet(len(truths)) as sheet:
        for panel, truth in zip(sheet.panels, truths, strict=True):
            own = rows[[setup.study.cells[i].truth == truth for i in rows["cell"]]]
            draw_best(panel, own, setup.result, "p", "best_mse")
            share = truth.arguments.get("share")
            panel.ax.set_title(
                _truth_title(setup, own["cell"].iloc[0])
                if share is None
                else f"{share:.0%} of the variance is interaction"
            )
    return sheet


def variance(setup: Setup) -> Sheet:
    setup.need(len(setup.distinct("p")) > 2, "three or more values of p")
    setup.need(len(setup.distinct("tuning")) == 1, "one value of bandwidth")
    setup.kernel_and_h(setup.study.cells[0])
    with setup.sheet(1, ("n", "sigma", "kernel", "bandwidth", "at")) as sheet:
        (panel,) = sheet.panels
        rows = at_a_common_bandwidth(setup.result)
        panel.axes("p", "variance from noise", log="y", ticks=rows["p"])
        for line, style in levels(rows, "p"):
            growth = line["variance_noise"].iloc[-1] / line["variance_noise"].iloc[0]
            panel.measured(line, "p", "variance_noise", style, end_label=f"{style['label']}\ngrows {times(growth)}")
    return sheet
