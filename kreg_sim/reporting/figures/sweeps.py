"""Figures against the tuning: slopes, windows and measures."""

from collections.abc import Iterator
from functools import partial

import numpy as np
import pandas as pd

from kreg_sim.analysis.expectation import MAX_REMAINDER
from kreg_sim.analysis.findings import Findings
from kreg_sim.analysis.laws import dimension_of
from kreg_sim.analysis.tables import measure_columns
from kreg_sim.measures.coverage import Coverage
from kreg_sim.reporting.figures.facets import (
    Kind,
    by_method,
    by_p,
    draw_levels,
    levels,
    tuned,
    tuning_axes,
    tuning_of,
    varying,
    with_levels,
)
from kreg_sim.reporting.figures.panel import Panel
from kreg_sim.reporting.figures.styles import BIAS, BOUND, FLOOR, GREY, THEORY, VARIANCE, Style, level_style, literal
from kreg_sim.reporting.words import heading

_NOISE_VARIANCE = VARIANCE | {"label": "variance from noise"}
_LEAST_MSE = {"color": GREY, "linewidth": 1, "linestyle": "--", "label": "least mse"}


def _with_logarithms(findings: Findings, least: int) -> pd.DataFrame:
    rows = tuned(findings, least)
    return rows[rows["value"] > 0]


def _in_round_windows(findings: Findings) -> pd.DataFrame:
    """Those whose bandwidth is the radius of a ball in all p dimensions."""
    rows = tuned(findings)
    return rows[rows["bandwidth"].notna() & (rows["p"] == [dimension_of(findings.cells[i]) for i in rows["cell"]])]


def _slopes(rows: pd.DataFrame, findings: Findings) -> Iterator[tuple[str, Style, pd.DataFrame]]:
    """Bias^2, and the variance from noise or else the whole, each with its style and its rows of `rates`."""
    rates = findings.rates
    rates = rates[(rates["cell"] == rows["cell"].iloc[0]) & (rates["against"] == tuning_of(rows, findings).key)]
    variance = ("variance_noise", _NOISE_VARIANCE) if rows["variance_noise"].notna().any() else ("variance", VARIANCE)
    for quantity, style in (("bias2", BIAS), variance):
        yield quantity, style, rates[rates["quantity"] == quantity]


def draw_rates(panel: Panel, rows: pd.DataFrame, findings: Findings) -> None:
    x, shown, symbol = rows["value"], [], tuning_of(rows, findings).short
    tuning_axes(panel, rows, findings, "squared error")
    for quantity, style, rates in _slopes(rows, findings):
        words: bool | str = True
        if len(rates) and rates["points"].iloc[0]:
            _draw_fitted_slope(panel, rates.iloc[0], style)
            words = f"{style['label']}\n{slope_words(rates.iloc[0], symbol)}"
        points = style | {"linestyle": "none", "markevery": max(1, len(x) // 30)}
        panel.curve(x, rows[quantity], points, rows[f"{quantity}_se"], end_label=words)
        panel.exact(rows, "value", quantity, style)
        prefix = quantity.removesuffix("_noise")
        panel.curve(x, rows[f"{prefix}_theory"], THEORY, series=f"{quantity}, leading term")
        panel.curve(x, rows[f"{prefix}_bound"], BOUND, series=f"{quantity}, bound")
        shown.append(quantity)
    panel.fit_heights(rows[shown], rows["mse"].min() * 1e-6)


def _draw_fitted_slope(panel: Panel, rate: pd.Series, style: Style) -> None:
    if not panel.look.shows(style["label"]):
        return
    x = np.geomspace(rate["fit_from"], rate["fit_to"], 20)
    stroke = {"color": style["color"], "linewidth": 11, "alpha": 0.22, "zorder": 1}
    panel.curve(x, np.exp(rate["intercept"]) * x ** rate["slope"], stroke, series=f"{style['label']}, fitted slope")
    panel.explain("the fitted range", linewidth=9, alpha=0.3)


def slope_words(rate: pd.Series, symbol: str, with_verdict: bool = True) -> str:
    is_a_letter = len(symbol) == 1 and symbol.isascii() and symbol.isalpha()
    words = f"∝ ${symbol}^{{{rate['slope']:.2f}}}$" if is_a_letter else f"slope {rate['slope']:.2f}"
    if pd.isna(rate["expected"]) or not with_verdict:
        return words
    if rate["verdict"] == "inconclusive":
        return f"{words}\ninconclusive"
    return words + f"\n{rate['verdict']} with {rate['expected']:.3g}".replace("-", "−")


def draw_local_slopes(panel: Panel, rows: pd.DataFrame, findings: Findings) -> None:
    log_x = np.log(rows["value"].to_numpy())
    tuning_axes(panel, rows, findings, "slope between grid points", log_y=False)
    for quantity, style, rates in _slopes(rows, findings):
        clear = (rows[quantity] > 3 * rows[f"{quantity}_se"]) & (rows[quantity] > 1e-18)
        slopes = np.diff(np.log(rows[quantity].where(clear))) / np.diff(log_x)
        panel.curve(np.exp((log_x[1:] + log_x[:-1]) / 2), slopes, style, end_label=True)
        for slope in rates["expected"].dropna()[:1]:
            panel.rule(THEORY | {"label": "expected"}, y=slope)


def _collapse_rows(findings: Findings) -> pd.DataFrame:
    """Those whose windows lose little to the boundary, and simulated ones if they span two dimensions."""
    rows, laws = _in_round_windows(findings), findings.measurements.laws
    lost_to_the_boundary = (laws["noise_limit"] / laws["noise_leading"])[rows.index]
    rows = rows[rows["variance_theory"].gt(0) & (lost_to_the_boundary < MAX_REMAINDER)]
    if rows.loc[rows["replicates"] > 0, "p"].nunique() > 1:
        rows = rows[rows["replicates"] > 0]
    rows, sigma2 = varying(rows, "p", ["n"]), rows["sigma"] ** 2
    scaled = {"scaled": rows["variance_noise"] / sigma2, "scaled_se": rows["variance_noise_se"] / sigma2}
    return by_p(rows.assign(points=sigma2 / rows["variance_theory"], **scaled).loc[rows.index])


def _draw_collapse(panel: Panel, rows: pd.DataFrame, findings: Findings) -> None:
    panel.axes("points in a window by the law, $n\\,h^p f / R(K)$", "variance from noise / σ²", log="xy")
    for level, style in levels(rows, "points"):
        panel.curve(level["points"], level["scaled"], style, linestyle="none", markersize=6, alpha=0.8)
    points = np.geomspace(rows["points"].min(), rows["points"].max(), 100)
    panel.curve(points, 1 / points, THEORY, label="the law: one over the points")
    panel.fit_heights(rows["scaled"])


def _method_rows(findings: Findings) -> pd.DataFrame:
    rows = tuned(findings)
    return varying(by_method(rows[rows["bandwidth"].notna()], findings), "line")


def draw_methods(panel: Panel, rows: pd.DataFrame, findings: Findings) -> None:
    panel.axes("bandwidth", "mse", log="xy")
    draw_levels(panel, rows, "bandwidth", "mse")
    panel.fit_heights(rows["mse"].clip(upper=rows["mse"].min() * (5 if panel.look.linear else 1000)))


def _window_rows(findings: Findings) -> pd.DataFrame:
    rows = _in_round_windows(findings)
    # A window's contents do not depend on the truth or the noise.
    rows = rows.drop(columns=[c for c in rows if c.split(".")[0] in ("truth", "sigma")])
    keys = list(rows.loc[:, :"at"])
    return by_p(varying(rows.drop_duplicates(keys), "p"))


def _draw_windows(panel: Panel, rows: pd.DataFrame, findings: Findings) -> None:
    panel.axes("bandwidth", "effective number of points", log="xy")
    draw_levels(panel, rows, "bandwidth", "effective_points")
    panel.rule(FLOOR | {"label": "a single point"}, y=1)


def _empty_rows(findings: Findings) -> pd.DataFrame:
    rows = _window_rows(findings)
    return rows[rows.groupby(["estimator", "kernel"])["degenerate"].transform("max") > 0.01]


def _draw_empty(panel: Panel, rows: pd.DataFrame, findings: Findings) -> None:
    panel.axes("bandwidth", "share empty or singular", log="x")
    draw_levels(panel, rows, "bandwidth", "degenerate")
    panel.ax.set_ylim(-0.03, 1.03)


def _other_measures(findings: Findings) -> list[str]:
    return [column for column in measure_columns(findings.cells) if column not in Coverage.columns]


def _coverage_rows(findings: Findings) -> pd.DataFrame:
    rows = tuned(findings)
    if "coverage" not in rows:
        return rows[:0]
    rows = rows[rows["interval"].notna()]
    return with_levels(rows, ["interval"], [f"{kind} interval" for kind in rows["interval"]])


def _draw_coverage(panel: Panel, rows: pd.DataFrame, findings: Findings, column: str = "coverage") -> None:
    tuning_axes(panel, rows, findings, column.replace("_", " "), log_y=False)
    draw_levels(panel, rows, "value", column, end_label=True)
    if column == "coverage":
        panel.rule(FLOOR | {"label": "the level claimed"}, y=rows["level"].iloc[0])
    if rows["mse"].notna().any():
        panel.rule(_LEAST_MSE, x=rows["value"][rows["mse"].idxmin()])


def _draw_measures(panel: Panel, rows: pd.DataFrame, findings: Findings) -> None:
    tuning_axes(panel, rows, findings, "over the replicates", log_y=False)
    for position, column in enumerate(_other_measures(findings)):
        style = level_style(position) | {"label": literal(heading(column))}
        panel.curve(rows["value"], rows[column], style, rows[f"{column}_se"])


KINDS = {
    "coverage": Kind(
        "How often the interval covers the truth",
        "Bands are two standard errors.",
        _coverage_rows,
        _draw_coverage,
    ),
    "interval_length": Kind(
        "How long the interval is",
        "Its mean length.",
        _coverage_rows,
        partial(_draw_coverage, column="interval_length"),
    ),
    "measures": Kind(
        "The study's measures",
        "Bands are two standard errors.",
        lambda findings: tuned(findings)[: None if _other_measures(findings) else 0],
        _draw_measures,
    ),
    "rates": Kind(
        "Bias² and variance against the theory",
        "The broad stroke is the fitted slope, over the range where the law can hold.",
        lambda findings: _with_logarithms(findings, 3),
        draw_rates,
        on_a_page=6,
    ),
    "local_slopes": Kind(
        "Local slopes on log-log axes",
        "Where a curve lies along its expected level, the rate has set in.",
        lambda findings: _with_logarithms(findings, 4),
        draw_local_slopes,
    ),
    "methods": Kind(
        "Methods on one bandwidth axis",
        "The same h smooths differently under each method; compare the minima.",
        _method_rows,
        draw_methods,
    ),
    "collapse": Kind(
        "Variance against n hᵖ",
        "If the variance from noise is σ² R(K) / (n hᵖ f), every n, h and p falls on one line, until a window holds "
        "just one point. Windows that the boundary cuts short are left out.",
        _collapse_rows,
        _draw_collapse,
        within=("n",),
    ),
    "windows": Kind(
        "How many points a window holds",
        "The effective number: a plain mean of so many points would have the same variance.",
        _window_rows,
        _draw_windows,
    ),
    "empty_windows": Kind(
        "How empty the windows get",
        "Such a fit takes the nearest observation or a lower degree.",
        _empty_rows,
        _draw_empty,
    ),
}
