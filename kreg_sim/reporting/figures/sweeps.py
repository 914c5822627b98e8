"""Figures against the tuning."""

from collections.abc import Iterator
from functools import partial

import numpy as np
import pandas as pd

from kreg_sim.analysis.comparisons import method_names
from kreg_sim.analysis.findings import Findings
from kreg_sim.analysis.laws import dimension_of
from kreg_sim.analysis.rates import populated
from kreg_sim.analysis.tables import measure_columns
from kreg_sim.measures.coverage import Coverage
from kreg_sim.reporting.figures.canvas import (
    BIAS,
    FLOOR,
    GREY,
    INK,
    MSE,
    TEST_ERROR,
    VARIANCE,
    Panel,
    Style,
    level_style,
    literal,
)
from kreg_sim.reporting.figures.facets import (
    METHOD,
    Kind,
    best_rows,
    levels,
    plotted,
    tuning_axes,
    tuning_of,
    tuning_text,
    varying,
    with_levels,
)

THEORY = {"linewidth": 1.0, "linestyle": "-", "marker": "", "alpha": 0.9, "color": INK, "label": "leading term"}
BOUND = {"linewidth": 1.3, "linestyle": ":", "marker": "", "color": GREY, "label": "the course's bound"}
BEST = {"color": INK, "marker": "*", "markersize": 13, "markerfacecolor": "white", "linestyle": "none", "zorder": 5}
_NOISE_VARIANCE = VARIANCE | {"label": "variance from noise"}


def tuned(findings: Findings, least: int = 2) -> pd.DataFrame:
    """The summary's rows of conditions that sweep a tuning."""
    positions = [i for best in findings.bests if len(best.positions) >= least for i in best.positions]
    return plotted(findings, findings.cell_table.loc[positions])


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


def _limit_depth(panel: Panel, values: pd.DataFrame, lowest: float, headroom: float = 0.06) -> None:
    """Fit the y axis to the measured values above `lowest`, whatever theory lines and bands do."""
    shown = values.to_numpy()[values.to_numpy() > max(lowest, 1e-20)]
    if len(shown):
        span = max(shown.max() / shown.min(), 3)
        panel.ax.set_ylim(shown.min() / span**0.06, shown.max() * span**headroom)


def draw_tradeoff(panel: Panel, rows: pd.DataFrame, findings: Findings) -> None:
    tuning_axes(panel, rows, findings, "squared error")
    if (floor := rows["noise_variance"].iloc[0]) > 0:
        panel.rule(FLOOR, y=floor, zorder=1)
    parts = {"bias2": BIAS, "variance": VARIANCE, "mse": MSE, "test_error": TEST_ERROR}
    for name, style in parts.items():
        panel.measured(rows, "value", name, style)
    if rows["mse"].notna().any():
        least = rows.iloc[int(np.nanargmin(rows["mse"]))]
        panel.curve(least["value"], least["mse"], BEST, label="least mse")
        _limit_depth(panel, rows[list(parts)], least["mse"] / 300)


def draw_rates(panel: Panel, rows: pd.DataFrame, findings: Findings) -> None:
    x, notes, shown = rows["value"], [], []
    tuning_axes(panel, rows, findings, "squared error")
    for quantity, style, rates in _slopes(rows, findings):
        if len(rates) and rates["points"].iloc[0]:
            notes.append((_draw_fitted_slope(panel, rates.iloc[0], style), style["color"]))
        prefix = quantity.removesuffix("_noise")
        panel.curve(x, rows[quantity], style, rows[f"{quantity}_se"], linestyle="none", markevery=max(1, len(x) // 30))
        panel.exact(rows, "value", quantity, style)
        panel.curve(x, rows[f"{prefix}_theory"], THEORY, series=f"{quantity}, leading term")
        panel.curve(x, rows[f"{prefix}_bound"], BOUND, series=f"{quantity}, bound")
        shown.append(quantity)
    _limit_depth(panel, rows[shown], rows["mse"].min() * 1e-6, headroom=0.35)
    panel.note(notes)


def _draw_fitted_slope(panel: Panel, rate: pd.Series, style: Style) -> str:
    """Returns the words for it."""
    ends = np.array([rate["fit_from"], rate["fit_to"]])
    stroke = {"color": style["color"], "linewidth": 11, "alpha": 0.22, "solid_capstyle": "round"}
    panel.curve(
        ends, np.exp(rate["intercept"]) * ends ** rate["slope"], stroke, label=f"fit to {style['label'].split()[0]}"
    )
    words = f"slope {rate['slope']:.2f}"
    if pd.notna(rate["verdict"]):
        words += (
            ", inconclusive"
            if rate["verdict"] == "inconclusive"
            else f", {rate['verdict']} with {rate['expected']:.3g}"
        )
    return words.replace("-", "−")


def draw_local_slopes(panel: Panel, rows: pd.DataFrame, findings: Findings) -> None:
    log_x = np.log(rows["value"].to_numpy())
    tuning_axes(panel, rows, findings, "slope between grid points", log_y=False)
    for quantity, style, rates in _slopes(rows, findings):
        clear = (rows[quantity] > 3 * rows[f"{quantity}_se"]) & (rows[quantity] > 1e-18)
        slopes = np.diff(np.log(rows[quantity].where(clear))) / np.diff(log_x)
        panel.curve(np.exp((log_x[1:] + log_x[:-1]) / 2), slopes, style)
        for slope in rates["expected"].dropna()[:1]:
            panel.rule(THEORY, y=slope, label="expected")


def _collapse_rows(findings: Findings) -> pd.DataFrame:
    rows = _in_round_windows(findings)
    rows = varying(rows[rows["variance_theory"].gt(0) & populated(rows)], "p", ["n"])
    scale = rows["n"] * rows["bandwidth"] ** rows["p"] / rows["sigma"] ** 2
    rows = rows.assign(
        scaled=rows["variance_noise"] * scale,
        error=rows["variance_noise_se"] * scale,
        limit=rows["variance_theory"] * scale,
    )
    return with_levels(rows, ["p"], [f"p = {p}" for p in rows["p"]])


def _draw_collapse(panel: Panel, rows: pd.DataFrame, findings: Findings) -> None:
    panel.axes("bandwidth", r"$n\,h^p$ × variance / $\sigma^2$", log="xy")
    for level, style in levels(rows, "bandwidth"):
        for _, line in level.groupby("n"):
            panel.curve(
                line["bandwidth"],
                line["scaled"],
                style,
                line["error"],
                series=f"{style['label']}, n = {line['n'].iloc[0]}",
            )
        panel.curve(level["bandwidth"], level["limit"], THEORY, label="$R(K)$", series=f"{style['label']}, R(K)")
    _limit_depth(panel, rows[["scaled", "limit"]], 0)


def _method_rows(findings: Findings) -> pd.DataFrame:
    rows = tuned(findings)
    rows = rows[rows["bandwidth"].notna()]
    names = method_names([findings.cells[i] for i in rows.index])
    return varying(with_levels(rows, METHOD, names), "line")


def _draw_methods(panel: Panel, rows: pd.DataFrame, findings: Findings) -> None:
    panel.axes("bandwidth", "mse", log="xy")
    for line, style in levels(rows, "bandwidth"):
        panel.measured(line, "bandwidth", "mse", style)
    _limit_depth(panel, rows[["mse"]].clip(upper=rows["mse"].min() * 1000), 0)


def _window_rows(findings: Findings) -> pd.DataFrame:
    rows = _in_round_windows(findings)
    # A window's contents do not depend on the truth or the noise.
    rows = rows.drop(columns=[c for c in rows if c.split(".")[0] in ("truth", "sigma")])
    rows = varying(rows.drop_duplicates([c for c in rows if c in rows.columns[: rows.columns.get_loc("at") + 1]]), "p")
    return with_levels(rows, ["p"], [f"p = {p}" for p in rows["p"]])


def _draw_windows(panel: Panel, rows: pd.DataFrame, findings: Findings) -> None:
    panel.axes("bandwidth", "effective number of points", log="xy")
    for line, style in levels(rows, "bandwidth"):
        panel.curve(line["bandwidth"], line["effective_points"], style)
    panel.rule(FLOOR, y=1, label="a single point")


def _empty_rows(findings: Findings) -> pd.DataFrame:
    rows = _window_rows(findings)
    return rows[rows.groupby(["estimator", "kernel"])["degenerate"].transform("max") > 0.01]


def _draw_empty(panel: Panel, rows: pd.DataFrame, findings: Findings) -> None:
    panel.axes("bandwidth", "share empty or singular", log="x")
    for line, style in levels(rows, "bandwidth"):
        panel.curve(line["bandwidth"], line["degenerate"], style)
    panel.ax.set_ylim(-0.03, 1.03)


def _along_x_rows(findings: Findings) -> pd.DataFrame:
    best = best_rows(findings)
    return best[
        (best["p"] == 1)
        & best["at"].isin(["average", "interior", "observed"])
        & (findings.study.queries > 4)
        & best["mse"].notna()
    ]


def _draw_along_x(panel: Panel, rows: pd.DataFrame, findings: Findings) -> None:
    row = rows.iloc[0]
    points = findings.pointwise_of([row["cell"]])
    panel.axes("$x$", "squared error")
    for name, style in (("bias2", BIAS), ("variance", VARIANCE)):
        panel.curve(points["x1"], points[name], style, points[f"{name}_se"])
    panel.ax.margins(y=0.14)
    panel.ax.set_ylim(bottom=min(0, points["bias2"].min()))
    panel.note([(tuning_text(row, findings), GREY)])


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
    for line, style in levels(rows, "value"):
        panel.curve(line["value"], line[column], style, line[f"{column}_se"])
    if column == "coverage":
        panel.rule(FLOOR, y=rows["level"].iloc[0], label="the level claimed")
    if rows["mse"].notna().any():
        panel.rule(
            {"color": GREY, "linewidth": 1, "linestyle": "--"}, x=rows["value"][rows["mse"].idxmin()], label="least mse"
        )


def _draw_measures(panel: Panel, rows: pd.DataFrame, findings: Findings) -> None:
    tuning_axes(panel, rows, findings, "over the replicates", log_y=False)
    for position, column in enumerate(_other_measures(findings)):
        panel.curve(rows["value"], rows[column], level_style(position), rows[f"{column}_se"], label=literal(column))


KINDS = {
    "tradeoff": Kind(
        "Bias, variance and test error",
        "Bands are two standard errors. Test error is the noise σ² plus mse. "
        "A bias² estimated at or below zero is not drawn.",
        tuned,
        (),
        draw_tradeoff,
    ),
    "coverage": Kind(
        "How often the interval covers the truth",
        "Bands are two standard errors.",
        _coverage_rows,
        (),
        _draw_coverage,
        shared=True,
    ),
    "interval_length": Kind(
        "How long the interval is",
        "Its mean length.",
        _coverage_rows,
        (),
        partial(_draw_coverage, column="interval_length"),
        shared=True,
    ),
    "measures": Kind(
        "The study's measures",
        "Bands are two standard errors.",
        lambda findings: tuned(findings)[: None if _other_measures(findings) else 0],
        (),
        _draw_measures,
    ),
    "rates": Kind(
        "Bias² and variance against the theory",
        "The broad stroke is the fitted slope, over the range where the law can hold.",
        lambda findings: _with_logarithms(findings, 3),
        (),
        draw_rates,
    ),
    "local_slopes": Kind(
        "Local slopes on log-log axes",
        "Where a curve lies along its expected level, the rate has set in.",
        lambda findings: _with_logarithms(findings, 4),
        (),
        draw_local_slopes,
    ),
    "methods": Kind(
        "Methods on one bandwidth axis",
        "The same h smooths differently under each method; compare the minima.",
        _method_rows,
        (),
        _draw_methods,
    ),
    "collapse": Kind(
        "Variance, scaled by its law",
        "If variance is σ² R(K) / (n hᵖ), each p gives one flat line for every n. "
        "Windows that reach the boundary bend it up.",
        _collapse_rows,
        ("n",),
        _draw_collapse,
    ),
    "windows": Kind(
        "How many points a window holds",
        "As p grows, a window must span much of the cube to hold more than one point.",
        _window_rows,
        (),
        _draw_windows,
    ),
    "empty_windows": Kind(
        "How empty the windows get",
        "Such a fit takes the nearest observation or a lower degree.",
        _empty_rows,
        (),
        _draw_empty,
    ),
    "along_x": Kind(
        "Where the error lies",
        "Bias² and variance at each x, at the best tuning.",
        _along_x_rows,
        (),
        _draw_along_x,
    ),
}
