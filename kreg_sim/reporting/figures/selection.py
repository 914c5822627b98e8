"""Figures of tunings chosen from the data."""

import numpy as np
import pandas as pd

from kreg_sim.analysis.findings import Findings
from kreg_sim.reporting.figures.facets import Kind, plotted, symbol_of, tuning_axes, tuning_of
from kreg_sim.reporting.figures.panel import Panel
from kreg_sim.reporting.figures.styles import FIT, GREY, INK, OTHER_MINIMUM, TEST_ERROR, level_style

_BEST_FIXED = {"color": GREY, "linestyle": "--", "linewidth": 1.3, "label": "best fixed value"}
_CRITERION = FIT | {"linewidth": 1, "alpha": 0.6, "label": "criterion, one sample each"}
_ITS_MINIMUM = OTHER_MINIMUM | {"color": FIT["color"], "markersize": 5, "label": "its minimum"}
_TRUE_ERROR = TEST_ERROR | {"zorder": 5, "label": "true test error"}


def _rule_rows(findings: Findings) -> pd.DataFrame:
    summary = findings.cell_table
    return plotted(findings, summary[summary["selector"].notna() & summary["mse"].notna()])


def _fixed_beside(findings: Findings, position: int) -> pd.DataFrame:
    """The cells that differ from a rule's only in having a fixed tuning."""
    cells = findings.cells
    alike = cells[position].without("tuning")
    found = [
        b.positions
        for b in findings.bests
        if not cells[b.position].selector and cells[b.position].without("tuning") == alike
    ]
    return plotted(findings, findings.cell_table.loc[found[0] if found else []])


def _curve_rows(findings: Findings) -> pd.DataFrame:
    rows = _rule_rows(findings)
    # AICc is on another scale than the test error.
    return rows[rows.index.isin(findings.measured.curves["cell"]) & (rows["selector"] != "aicc")]


def _draw_curves(panel: Panel, rows: pd.DataFrame, findings: Findings) -> None:
    position, row, curves = rows.index[0], rows.iloc[0], findings.measured.curves
    tuning_axes(panel, rows, findings, "squared error", log_y=False)
    panel.family, minima = (row["truth"], row["sigma"], row["n"]), []
    for replicate, curve in curves[curves["cell"] == position].groupby("replicate"):
        panel.curve(curve["tried"], curve["criterion"], _CRITERION, series=f"replicate {replicate}")
        minima.append(curve.iloc[int(np.argmin(curve["criterion"]))])
    chosen, fixed = pd.DataFrame(minima), _fixed_beside(findings, position)
    panel.curve(chosen["tried"], chosen["criterion"], _ITS_MINIMUM)
    if len(fixed):
        panel.curve(fixed["value"], fixed["test_error"], _TRUE_ERROR, fixed["test_error_se"])
    _zoom_to_the_minima(panel, chosen, fixed)


def _zoom_to_the_minima(panel: Panel, chosen: pd.DataFrame, fixed: pd.DataFrame) -> None:
    places, typical = pd.concat([chosen["tried"], fixed["value"]]), chosen["tried"].median()
    panel.ax.set_xlim(min(places.min(), typical / 4), max(places.max(), typical * 4))
    heights = pd.concat([chosen["criterion"], fixed["test_error"].nsmallest(1)])
    margin = max(np.ptp(heights.to_numpy()), 0.2 * heights.max(), 1e-12)
    panel.ax.set_ylim(heights.min() - 0.15 * margin, heights.max() + margin)


def _draw_chosen(panel: Panel, rows: pd.DataFrame, findings: Findings) -> None:
    import seaborn as sns  # Slow to import, and few figures need it.

    choices, tuning = findings.measured.choices, tuning_of(rows, findings)
    choices = choices.assign(rule=choices["cell"].map(rows["selector"])).dropna()
    panel.axes("rule", f"chosen {tuning.meaning} {symbol_of(tuning)}", log="y" if choices["chosen"].min() > 0 else "")
    # seaborn's own jitter would draw from NumPy's global generator.
    some = choices[choices["replicate"] < 300]
    offsets = (some["replicate"] * 0.618 % 1 - 0.5) / 2
    panel.ax.scatter(
        pd.factorize(some["rule"])[0] + offsets, some["chosen"], s=9, alpha=0.4, color=level_style(0)["color"]
    )
    sns.pointplot(
        choices,
        x="rule",
        y="chosen",
        ax=panel.ax,
        estimator="median",
        errorbar=("pi", 50),
        color=INK,
        linestyle="none",
        capsize=0.3,
    )
    for rule, values in choices.groupby("rule", sort=False)["chosen"]:
        panel.record(rule, y=values)
    if len(fixed := _fixed_beside(findings, rows.index[0]).dropna(subset="mse")):
        panel.rule(_BEST_FIXED, y=fixed["value"].iloc[int(np.argmin(fixed["mse"]))])


KINDS = {
    "criterion_curves": Kind(
        "What a rule sees, beside the true test error",
        "A sample's curve sits high or low with its own noise; only the place of its minimum matters.",
        _curve_rows,
        _draw_curves,
    ),
    "chosen": Kind(
        "What each rule chose",
        "A point for each of up to 300 replicates, with their median and quartiles.",
        _rule_rows,
        _draw_chosen,
        within=("selector",),
    ),
}
