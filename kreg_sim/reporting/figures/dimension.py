"""The curse of dimensionality, from exact values far beyond any n that can be simulated."""

import numpy as np
import pandas as pd

from kreg_sim.analysis import laws
from kreg_sim.analysis.findings import Findings
from kreg_sim.analysis.surveys import LearningCurve
from kreg_sim.reporting.figures.facets import Kind, best_rows, by_method, by_p, draw_levels, levels, plotted, varying
from kreg_sim.reporting.figures.panel import Panel
from kreg_sim.reporting.figures.styles import GREY, THEORY, Style
from kreg_sim.study import grouped, rounded

_FROM_N, _TO_N = 100, 1e12


def _with_curves(findings: Findings) -> pd.DataFrame:
    rows = best_rows(findings)
    rows = rows[rows["mse_exact"].notna() & np.array([len(best.positions) > 2 for best in findings.bests])]
    # Surveys are slow, so they are drawn only where the dimension or a target is the question.
    if not (rows["p"].nunique() > 2 or findings.study.asks_required_n):
        return rows[:0]
    return by_p(rows)


def _curve(findings: Findings, line: pd.DataFrame) -> LearningCurve | None:
    cell = findings.cells[line["cell"].iloc[0]]
    if (survey := next(findings.surveys.of(cell, at_least=_TO_N), None)) is None:
        return None
    curve = survey.learning_curve(cell.sigma)
    return LearningCurve(*np.array(curve)[:, (curve.ns >= _FROM_N) & (curve.ns <= max(_TO_N, line["n"].max()))])


def _make_surveys(rows: pd.DataFrame, findings: Findings) -> None:
    """All at once, on every core."""
    alike = grouped(rows["cell"], lambda position: findings.cells[position].without("sigma", "n", "tuning"))
    findings.surveys.on_every_core(
        findings.study, lambda positions: _curve(findings, rows.iloc[positions]), list(alike.values())
    )


def _draw_curves(panel: Panel, rows: pd.DataFrame, findings: Findings) -> None:
    panel.axes("n", "least mse", log="xy")
    for line, style in levels(rows, "n"):
        if curve := _curve(findings, line):
            exact = style | {"marker": "", "label": None, "series": f"{style['label']}, exact"}
            panel.curve(curve.ns, curve.mse, exact, end_label=style["label"])
        simulated = line[(line["replicates"] > 0) & ~line["on_edge"]]
        panel.curve(simulated["n"], simulated["best_mse"], style, linestyle="none", label=None, series=style["label"])
    panel.explain("lines: exact; points: simulated", marker="o")
    if findings.study.asks_required_n:
        panel.rule({"color": GREY, "linestyle": ":", "label": "the target"}, y=findings.study.target_mse)


def _draw_slopes(panel: Panel, rows: pd.DataFrame, findings: Findings) -> None:
    panel.axes("n", "slope of the least mse in $n$", log="x")
    for line, style in levels(rows, "n"):
        if curve := _curve(findings, line):
            slopes = np.gradient(np.log(curve.mse), np.log(curve.ns))
            panel.curve(curve.ns, slopes, style, end_label=style["label"], marker="")
            _draw_limit(panel, findings, line["cell"].iloc[0], curve.ns[-1], style)


def _draw_limit(panel: Panel, findings: Findings, position: int, largest: float, style: Style) -> None:
    if np.isfinite(exponent := findings.measurements.laws["exponent"][position]):
        limit = laws.slope_under(int(exponent), findings.cells[position], "best_mse", "n")
        changes = {"color": style["color"], "linestyle": ":", "label": None, "series": f"{style['label']}, limit"}
        panel.curve([_FROM_N, largest], [limit, limit], THEORY | changes)
        panel.explain("its limit as $n$ grows", linestyle=":")


def at_a_common_bandwidth(findings: Findings) -> pd.DataFrame:
    """Of those that most cells share, the one that is best in the most dimensions."""
    rows = plotted(findings, findings.cell_table)
    rows = rows[rows["bandwidth"].notna() & rows["selector"].isna() & (rows["variance_noise"] > 0)]
    if rows["p"].nunique() < 3:
        return rows[:0]
    rows = rows.assign(h=rows["bandwidth"].map(rounded))
    shared = rows.groupby("h")["p"].transform("size")
    common = rows[shared == shared.max()]
    chosen = common.loc[common[common["p"] == common["p"].max()]["mse"].idxmin(), "h"]
    rows = varying(common[common["h"] == chosen], "p", least=3)
    return by_method(rows, findings)


def draw_variance(panel: Panel, rows: pd.DataFrame, findings: Findings) -> None:
    panel.axes("p", "variance from noise", log="y", ticks=rows["p"])
    panel.remark = f"$h$ = {rows['h'].iloc[0]:.2g}"
    draw_levels(panel, rows, "p", "variance_noise", end_label=True)


KINDS = {
    "whole_curves": Kind(
        "Learning curves, far beyond the simulation",
        "The least mse at each n, with the tuning chosen anew.",
        _with_curves,
        _draw_curves,
        within=("n",),
        prepare=_make_surveys,
    ),
    "curve_slopes": Kind(
        "The slope of each learning curve",
        "The nearer to zero, the less more data help. A limit is drawn where a law is known.",
        _with_curves,
        _draw_slopes,
        within=("n",),
        prepare=_make_surveys,
    ),
    "variance_dimension": Kind(
        "Variance against dimension, at one bandwidth",
        "A window that holds one point has variance σ², which caps a local mean's.",
        at_a_common_bandwidth,
        draw_variance,
        within=("p",),
    ),
}
