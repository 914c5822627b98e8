"""Figures of each method at its best tuning: against n, against p, and side by side."""

import re
from functools import partial

import numpy as np
import pandas as pd

from kreg_sim.analysis.findings import Findings
from kreg_sim.reporting.figures.facets import Kind, best_rows, by_method, by_p, levels, tuning_text, varying
from kreg_sim.reporting.figures.panel import Panel
from kreg_sim.reporting.figures.styles import (
    BIAS,
    GREY,
    INK,
    MOST_LEVELS,
    PARTS,
    THEORY,
    VARIANCE,
    level_style,
    literal,
    wrapped,
)
from kreg_sim.reporting.figures.sweeps import slope_words
from kreg_sim.reporting.keys import best_against_runner_up
from kreg_sim.reporting.words import method_words

_SHARE = "truth.interaction.share"
# For each column of `best`: its axis label, and the column that has its theory.
_OPTIMA = {"best_mse": ("least mse", "mse_theory"), "best_bandwidth": ("best bandwidth $h$", "bandwidth_theory")}
_HOLLOW = {"linestyle": "none", "markerfacecolor": "white", "markersize": 7, "zorder": 4}


def _mark(panel: Panel, rows: pd.DataFrame, x: str, y: str, style: dict[str, object], meaning: str) -> None:
    if len(rows):
        panel.curve(rows[x], rows[y], style | _HOLLOW, label=None, series=f"{style['label']}, {meaning}")
        panel.explain(meaning, marker="o", **_HOLLOW)


def draw_best(panel: Panel, rows: pd.DataFrame, findings: Findings, x: str, y: str) -> None:
    ylabel, theory = _OPTIMA[y]
    panel.axes(x, ylabel, log="xy" if x == "n" else "y", ticks=rows[x])
    panel.last_x = rows[x].max()
    for line, style in levels(rows, x):
        slope = _slope_in_n(findings, line, y) if x == "n" and (panel.is_roomy or rows["line"].nunique() < 4) else None
        panel.curve(line[x], line[y], style, line[f"{y}_se"], end_label=f"{style['label']}\n{slope}" if slope else True)
    for line, style in levels(rows, x):
        _mark(panel, line[line["on_edge"]], x, y, style, "best tuning on the grid's edge")
    panel.fit_heights(rows[y])
    if x == "n":
        for line, style in levels(rows, x):
            panel.curve(line[x], line[theory], THEORY, label="asymptotic theory", series=f"{style['label']}, theory")


def _slope_in_n(findings: Findings, line: pd.DataFrame, quantity: str) -> str | None:
    rates, first_cell = findings.rates, findings.bests[line.index[0]].positions[0]
    rates = rates[(rates["cell"] == first_cell) & (rates["quantity"] == quantity)].dropna(subset="slope")
    return slope_words(rates.iloc[0], "n", with_verdict=False) if len(rates) else None


def _against_n(findings: Findings, column: str) -> pd.DataFrame:
    rows = varying(best_rows(findings)[findings.best[column] > 0], "n")
    return by_method(rows, findings) if rows["method"].nunique() > 1 else by_p(rows)


def against_p(findings: Findings) -> pd.DataFrame:
    return by_method(varying(best_rows(findings), "p"), findings)


def draw_split(panel: Panel, rows: pd.DataFrame, findings: Findings, log: str = "y") -> None:
    rows = rows.sort_values("p")
    panel.axes("p", "squared error", log=log, ticks=rows["p"])
    for name, style in PARTS.items():
        panel.measured(rows, "p", name, style, end_label=True)


def _required_rows(findings: Findings) -> pd.DataFrame:
    rows = findings.required_n
    rows = varying(rows[rows["required_n"] < 1e19], "p") if len(rows) else rows
    return by_method(rows, findings)


def _draw_required(panel: Panel, rows: pd.DataFrame, findings: Findings) -> None:
    panel.axes("p", f"$n$ needed for mse = {findings.study.target_mse:g}", log="y", ticks=rows["p"])
    panel.last_x = rows["p"].max()
    for line, style in levels(rows, "p"):
        panel.curve(line["p"], line["required_n"], style, end_label=True)
        panel.band(line["p"], line["required_n_low"], line["required_n_high"], style)
    panel.explain("95% interval", alpha=0.3, linewidth=9)
    for line, style in levels(rows, "p"):
        _mark(panel, line[line["extrapolated"]], "p", "required_n", style, "extrapolated beyond the n simulated")


def _winner_rows(findings: Findings) -> pd.DataFrame:
    table = findings.comparisons
    if _SHARE not in table:
        return table[:0]
    rows = varying(best_against_runner_up(table.dropna(subset=_SHARE)), _SHARE, ("p",))
    order = list(dict.fromkeys(findings.best["method"]))
    return rows.assign(style=[order.index(method) for method in rows["method"]])


def _draw_winners(panel: Panel, rows: pd.DataFrame, findings: Findings) -> None:
    import seaborn as sns  # Slow to import, and few figures need it.

    clear, margin = rows["winner"].notna(), 1 / rows["ratio"]
    names = rows["method"].map(lambda method: literal(re.sub(r"(?<=-)| ", "\n", method_words(method)[:20], count=1)))
    names = names.where(clear, np.where(rows["on_edge"], "open", "tie"))
    panel.family = rows.index[0]
    tiles = rows.assign(colour=(1 + rows["style"] % MOST_LEVELS) * clear, text=names + margin.map("\n{:.2f}×".format))
    colours, texts = (tiles.pivot(index=_SHARE, columns="p", values=name)[::-1] for name in ("colour", "text"))
    palette = [GREY, *(level_style(position)["color"] for position in range(MOST_LEVELS))]
    width, height = 72 * np.array(panel.inches)
    size = min(11.0, width / texts.shape[1] / 7, height / len(texts) / 5.5)
    sns.heatmap(
        colours, vmin=0, vmax=len(palette), cmap=palette, alpha=0.3, linewidths=4, cbar=False, ax=panel.ax, annot=texts,
        fmt="", annot_kws={"size": size, "color": INK}, yticklabels=[f"{share:.0%}" for share in texts.index],
    )  # fmt: skip
    panel.ax.tick_params(labelrotation=0)
    panel.axes("p", "share of interaction")
    for method, won in rows.groupby("method"):
        panel.record(method, x=won["p"], y=won[_SHARE], z=1 / won["ratio"])


def _bar_rows(findings: Findings) -> pd.DataFrame:
    """For comparing methods, and for studies with no sweep to draw a curve along."""
    rows = by_method(best_rows(findings), findings)
    if all(len(best.positions) == 1 for best in findings.bests):
        return rows
    return varying(rows, "line") if rows["p"].nunique() == rows["n"].nunique() == 1 else rows[:0]


def _draw_bars(panel: Panel, rows: pd.DataFrame, findings: Findings) -> None:
    places, bias2 = np.arange(len(rows)), rows["bias2"].to_numpy()
    panel.axes("mse", "")
    panel.family = rows.index[0]
    for name, style, left, hatch in (("bias2", BIAS, 0.0, None), ("variance", VARIANCE, bias2, "//")):
        if not panel.shows(style["label"]):
            continue
        bars = panel.ax.barh(places, rows[name], 0.6, left, color=style["color"], hatch=hatch, edgecolor="white")
        panel.legend.setdefault(style["label"], bars[0])
        for level, value in zip(rows["line"], rows[name], strict=True):
            panel.record(f"{level}, {style['label']}", x=value)
    panel.ax.errorbar(rows["mse"], places, xerr=2 * rows["mse_se"], fmt="none", color=INK, capsize=3)
    names = [
        f"{literal(wrapped(row['line'], 1.8 * panel.look.font_scale, 0.8))}\n{tuning_text(row, findings)}".strip()
        for _, row in rows.iterrows()
    ]
    panel.ax.set_yticks(places, names, fontsize="small")
    panel.ax.set_ylim(max(len(rows), 2) - 0.5, -0.5 - (len(rows) == 1))
    panel.ax.locator_params("x", nbins=4)


KINDS = {
    "dimension": Kind(
        "Error against dimension",
        "Each method at its own best tuning, on the same draws.",
        against_p,
        partial(draw_best, x="p", y="best_mse"),
        within=("p",),
    ),
    "dimension_split": Kind(
        "The error's parts against dimension",
        "At each method's best tuning.",
        lambda findings: varying(best_rows(findings), "p"),
        draw_split,
        within=("p",),
    ),
    "winners": Kind(
        "Which method wins",
        "The best method, and the runner-up's mse as a multiple of its own. "
        "A tie is a difference within two standard errors; an open case has a method whose grid is too narrow.",
        _winner_rows,
        _draw_winners,
        within=("p", _SHARE),
    ),
    "learning_curves": Kind(
        "Least error against sample size",
        "On log-log axes the slope is the rate of convergence.",
        lambda findings: _against_n(findings, "best_mse"),
        partial(draw_best, x="n", y="best_mse"),
        within=("n",),
        on_a_page=6,
    ),
    "best_bandwidth": Kind(
        "Best bandwidth against sample size",
        "Refined between grid points by a parabola in log-log.",
        lambda findings: _against_n(findings, "best_bandwidth"),
        partial(draw_best, x="n", y="best_bandwidth"),
        within=("n",),
        on_a_page=6,
    ),
    "required_n": Kind(
        "The sample size needed, against dimension",
        "Solved on the exact learning curve where there is one. A method whose error does not fall to the target is "
        "left out. Bands are 95% intervals.",
        _required_rows,
        _draw_required,
        within=("p",),
    ),
    "split": Kind(
        "The error's parts",
        "Each method at its best tuning. Whiskers are two standard errors of the mse.",
        _bar_rows,
        _draw_bars,
    ),
}
