"""Figures of each method at its best tuning: against n, against p, and side by side."""

import numpy as np
import pandas as pd
import seaborn as sns

from kreg_sim.analysis.findings import Findings
from kreg_sim.reporting.figures.canvas import (
    BIAS,
    GREY,
    INK,
    MOST_LEVELS,
    MSE,
    VARIANCE,
    Panel,
    level_style,
    literal,
    wrapped,
)
from kreg_sim.reporting.figures.facets import (
    METHOD,
    Kind,
    best_rows,
    by_method_or_p,
    levels,
    tuning_text,
    varying,
    with_levels,
)
from kreg_sim.reporting.figures.sweeps import THEORY

_SHARE = "truth.interaction.share"
_HOLLOW = {"linestyle": "none", "markerfacecolor": "white", "markersize": 7, "markevery": 1, "zorder": 4}


def _mark(panel: Panel, rows: pd.DataFrame, x: str, y: str, style: dict[str, object], meaning: str) -> None:
    if len(rows):
        panel.curve(rows[x], rows[y], style | _HOLLOW, label=None, series=f"{style['label']}, {meaning}")
        panel.explain(meaning, marker="o", **_HOLLOW)


def draw_best(panel: Panel, rows: pd.DataFrame, x: str, y: str, ylabel: str, theory: str | None = None) -> None:
    panel.axes(x, ylabel, log="xy" if x == "n" else "y", ticks=rows[x])
    for line, style in levels(rows, x):
        panel.curve(line[x], line[y], style, line[f"{y}_se"])
    for line, style in levels(rows, x):
        _mark(panel, line[line["on_edge"]], x, y, style, "best tuning on the grid's edge")
    if theory:
        panel.ax.set_ylim(panel.ax.get_ylim())
        for line, style in levels(rows, x):
            panel.curve(line[x], line[theory], THEORY, label="asymptotic theory", series=f"{style['label']}, theory")


def _against_n(findings: Findings, column: str) -> pd.DataFrame:
    rows = varying(best_rows(findings)[findings.best[column] > 0], "n")
    return by_method_or_p(rows) if len(rows) else rows


def against_p(findings: Findings) -> pd.DataFrame:
    rows = varying(best_rows(findings), "p")
    return with_levels(rows, METHOD, rows["method"].tolist())


def draw_split(panel: Panel, rows: pd.DataFrame, findings: Findings, log: str = "y") -> None:
    rows = rows.sort_values("p")
    panel.axes("p", "squared error", log=log, ticks=rows["p"])
    for name, style in (("bias2", BIAS), ("variance", VARIANCE), ("mse", MSE)):
        panel.measured(rows, "p", name, style)


def _required_rows(findings: Findings) -> pd.DataFrame:
    rows = findings.required_n
    rows = varying(rows[rows["required_n"] < 1e19], "p") if len(rows) else rows
    return with_levels(rows, METHOD, rows["method"].tolist())


def _draw_required(panel: Panel, rows: pd.DataFrame, findings: Findings) -> None:
    panel.axes("p", f"$n$ needed for mse = {findings.study.target_mse:g}", log="y", ticks=rows["p"])
    for line, style in levels(rows, "p"):
        panel.curve(line["p"], line["required_n"], style)
        low, high = line["required_n_low"], line["required_n_high"]
        panel.ax.fill_between(line["p"], low, high, color=style["color"], alpha=0.2, linewidth=0)
    panel.explain("95% interval", alpha=0.3, linewidth=9)
    for line, style in levels(rows, "p"):
        _mark(panel, line[line["extrapolated"]], "p", "required_n", style, "extrapolated beyond the n simulated")


def _winner_rows(findings: Findings) -> pd.DataFrame:
    table = findings.comparisons
    if _SHARE not in table:
        return table[:0]
    keys = list(table.columns[: table.columns.get_loc("method")])
    # The first row of each condition sets the best method against the runner-up.
    rows = varying(table[table[_SHARE].notna()].drop_duplicates(keys), _SHARE, ("p",))
    order = list(dict.fromkeys(findings.best["method"]))
    return rows.assign(style=[order.index(method) for method in rows["method"]])


def _draw_winners(panel: Panel, rows: pd.DataFrame, findings: Findings) -> None:
    clear, margin = rows["winner"].notna(), 1 / rows["ratio"]
    names = rows["method"].str[:14].map(literal).where(clear, np.where(rows["on_edge"], "open", "tie"))
    tiles = rows.assign(colour=(1 + rows["style"] % MOST_LEVELS) * clear, text=names + margin.map("\n{:.2f}×".format))
    colours, texts = (tiles.pivot(index=_SHARE, columns="p", values=name)[::-1] for name in ("colour", "text"))
    palette = [GREY, *(level_style(position)["color"] for position in range(MOST_LEVELS))]
    size = min(11.0, 55 / panel.ax.get_gridspec().ncols / texts.shape[1], 75 / len(texts))  # type: ignore[union-attr]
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
    rows = with_levels(best_rows(findings), METHOD, findings.best["method"].tolist())
    if all(len(best.positions) == 1 for best in findings.bests):
        return rows
    return varying(rows, "line") if rows["p"].nunique() == rows["n"].nunique() == 1 else rows[:0]


def _draw_bars(panel: Panel, rows: pd.DataFrame, findings: Findings) -> None:
    places, bias2 = np.arange(len(rows)), rows["bias2"].to_numpy()
    panel.axes("mse", "")
    for name, style, left, hatch in (("bias2", BIAS, 0.0, None), ("variance", VARIANCE, bias2, "//")):
        bars = panel.ax.barh(places, rows[name], 0.6, left, color=style["color"], hatch=hatch, edgecolor="white")
        panel.legend.setdefault(style["label"], bars[0])
        for level, value in zip(rows["line"], rows[name], strict=True):
            panel.record(f"{level}, {style['label']}", x=value)
    panel.ax.errorbar(rows["mse"], places, xerr=2 * rows["mse_se"], fmt="none", color=INK, capsize=3)
    names = [
        f"{literal(wrapped(row['line'], 1.8, 10))}\n{tuning_text(row, findings)}".strip() for _, row in rows.iterrows()
    ]
    panel.ax.set_yticks(places, names, fontsize=9.5)
    panel.ax.set_ylim(max(len(rows), 2) - 0.5, -0.5 - (len(rows) == 1))
    panel.ax.locator_params("x", nbins=4)


KINDS = {
    "dimension": Kind(
        "Error against dimension",
        "Each method at its own best tuning, on the same draws.",
        against_p,
        ("p",),
        lambda panel, rows, _: draw_best(panel, rows, "p", "best_mse", "least mse"),
    ),
    "dimension_split": Kind(
        "The error's parts against dimension",
        "At each method's best tuning.",
        lambda findings: varying(best_rows(findings), "p"),
        ("p",),
        draw_split,
        shared=True,
    ),
    "winners": Kind(
        "Which method wins",
        "The best method, and the runner-up's mse as a multiple of its own. "
        "A tie is a difference within two standard errors; an open case has a method whose grid is too narrow.",
        _winner_rows,
        ("p", _SHARE),
        _draw_winners,
    ),
    "learning_curves": Kind(
        "Least error against sample size",
        "On log-log axes the slope is the rate of convergence.",
        lambda findings: _against_n(findings, "best_mse"),
        ("n",),
        lambda panel, rows, _: draw_best(panel, rows, "n", "best_mse", "least mse", "mse_theory"),
    ),
    "best_bandwidth": Kind(
        "Best bandwidth against sample size",
        "Refined between grid points by a parabola in log-log.",
        lambda findings: _against_n(findings, "best_bandwidth"),
        ("n",),
        lambda panel, rows, _: draw_best(panel, rows, "n", "best_bandwidth", "best bandwidth $h$", "bandwidth_theory"),
    ),
    "required_n": Kind(
        "The sample size needed, against dimension",
        "Solved on the exact learning curve where there is one. A method whose error does not fall to the target is "
        "left out. Bands are 95% intervals.",
        _required_rows,
        ("p",),
        _draw_required,
    ),
    "split": Kind(
        "The error's parts",
        "Each method at its best tuning. Whiskers are two standard errors of the mse.",
        _bar_rows,
        (),
        _draw_bars,
    ),
}
