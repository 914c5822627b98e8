"""Figures of bandwidths chosen from the data."""

import numpy as np
import pandas as pd

from kreg_sim.analysis.findings import Findings
from kreg_sim.reporting.figures.canvas import FIT, GREY, TEST_ERROR, Panel, level_style
from kreg_sim.reporting.figures.facets import TUNING, Kind

BEST_FIXED = {"color": GREY, "linestyle": "--", "linewidth": 1.3, "label": "best fixed value"}


def _rule_rows(findings: Findings) -> pd.DataFrame:
    summary = findings.measurements.summary
    return summary[summary["selector"].notna() & summary["mse"].notna()]


def _fixed_beside(findings: Findings, position: int) -> pd.DataFrame:
    """The cells that differ from a rule's only in having a fixed tuning."""
    cells = findings.study.cells
    alike = cells[position]._replace(tuning=None)
    found = [
        b.positions
        for b in findings.bests
        if not cells[b.position].selector and cells[b.position]._replace(tuning=None) == alike
    ]
    return findings.measurements.summary.loc[found[0] if found else []]


def _curve_rows(findings: Findings) -> pd.DataFrame:
    rows = _rule_rows(findings)
    # AICc is on another scale than the test error.
    return rows[rows.index.isin(findings.measurements.curves["cell"]) & (rows["selector"] != "aicc")]


def _draw_curves(panel: Panel, rows: pd.DataFrame, findings: Findings) -> None:
    position, curves = rows.index[0], findings.measurements.curves
    key, fixed = findings.study.cells[position].tuning_key or "", _fixed_beside(findings, position)
    panel.axes(key, "squared error", log="x")
    minima = []
    for replicate, curve in curves[curves["cell"] == position].groupby("replicate"):
        name = f"replicate {replicate}"
        panel.curve(
            curve["tried"],
            curve["criterion"],
            FIT,
            linewidth=1,
            alpha=0.6,
            label="criterion, one sample each",
            series=name,
        )
        minima.append(curve.iloc[int(np.argmin(curve["criterion"]))])
    chosen = pd.DataFrame(minima)
    panel.curve(
        chosen["tried"], chosen["criterion"], FIT, linestyle="none", marker="o", markersize=6, label="its minimum"
    )
    if len(fixed):
        panel.curve(
            fixed[key], fixed["test_error"], TEST_ERROR, fixed["test_error_se"], label="true test error", zorder=5
        )
    places, heights = (
        pd.concat([chosen["tried"], fixed[key]]),
        pd.concat([chosen["criterion"], fixed["test_error"].nsmallest(1)]),
    )
    margin = max(np.ptp(heights.to_numpy()), 0.2 * heights.max(), 1e-12)
    panel.ax.set_xlim(min(places.min(), chosen["tried"].median() / 4), max(places.max(), chosen["tried"].median() * 4))
    panel.ax.set_ylim(heights.min() - 0.15 * margin, heights.max() + margin)


def _draw_chosen(panel: Panel, rows: pd.DataFrame, findings: Findings) -> None:
    choices, key = findings.measurements.choices, findings.study.cells[rows.index[0]].tuning_key or ""
    chosen = [choices.loc[choices["cell"] == position, "chosen"] for position in rows.index]
    panel.axes("rule", "", log="y")
    lines = {"color": level_style(0)["color"], "linewidth": 1.5}
    # seaborn's boxplot passes matplotlib an argument that is to be removed.
    panel.ax.boxplot(
        chosen,
        tick_labels=rows["selector"].tolist(),
        widths=0.5,
        flierprops={"markersize": 3, "markeredgecolor": lines["color"]},
        **{f"{part}props": lines for part in ("box", "whisker", "cap", "median")},  # type: ignore[arg-type]
    )
    panel.ax.set_ylabel(f"chosen {'bandwidth $h$' if key == 'bandwidth' else '$k$'}")
    for rule, values in zip(rows["selector"], chosen, strict=True):
        panel.record(rule, y=values)
    if len(fixed := _fixed_beside(findings, rows.index[0]).dropna(subset="mse")):
        panel.rule(BEST_FIXED, y=fixed[key].iloc[int(np.argmin(fixed["mse"]))])


KINDS = {
    "criterion_curves": Kind(
        "What a rule sees, beside the true test error",
        "A sample's curve sits high or low with its own noise; only the place of its minimum matters.",
        _curve_rows,
        TUNING,
        _draw_curves,
    ),
    "chosen": Kind(
        "What each rule chose",
        "Quartiles and outliers over the replicates.",
        _rule_rows,
        ("selector", *TUNING),
        _draw_chosen,
    ),
}
