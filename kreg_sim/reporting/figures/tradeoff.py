"""The trade-off, and the fit behind it."""

import numpy as np
import pandas as pd

from kreg_sim.analysis.findings import Findings
from kreg_sim.reporting.figures.facets import Kind, best_rows, tuned, tuning_axes, tuning_text
from kreg_sim.reporting.figures.panel import Panel
from kreg_sim.reporting.figures.styles import (
    BEST,
    BIAS,
    FIT,
    FLOOR,
    PARTS,
    QUERY,
    SMALL_DATA,
    TEST_ERROR,
    TRUTH,
    VARIANCE,
)


def _height_of_the_u(mse: pd.Series) -> float:
    """Enough of both arms to show the U, though one of them may go on to rise a hundredfold."""
    lower_arm = min(mse.dropna().iloc[[0, -1]])
    return float(min(max(1.5 * lower_arm, 2.5 * mse.min()), 8 * mse.min(), 1.1 * mse.max()))


def noise_floor(rows: pd.DataFrame) -> float:
    """σ². A user's noise does not state its variance, which is then what the least test error has beyond its mse."""
    least = rows.loc[rows["mse"].idxmin()]
    is_stated = np.isfinite(least["noise_variance"])
    return float(rows["noise_variance"].iloc[0] if is_stated else least["test_error"] - least["mse"])


def draw_test_error(panel: Panel, rows: pd.DataFrame, findings: Findings) -> None:
    """On a linear axis that starts at the floor, each condition at its own scale."""
    tuning_axes(panel, rows, findings, "test error", log_y=False)
    panel.family = rows.index[0]
    if rows["mse"].isna().all():
        return
    floor, least = noise_floor(rows), rows.loc[rows["mse"].idxmin()]
    panel.curve(rows["value"], rows["test_error"], TEST_ERROR, rows["test_error_se"])
    panel.curve(least["value"], least["test_error"], BEST, label="least error")
    if np.isfinite(least["noise_variance"]):
        panel.rule(FLOOR | {"zorder": 1}, y=floor, end_label=True)
    height = max(_height_of_the_u(rows["mse"]), 1.3 * (least["test_error"] - floor), 1e-12)
    panel.ax.set_ylim(min(floor, rows["test_error"].min()) - 0.08 * height, floor + height)
    panel.ax.locator_params("y", nbins=5)


def draw_parts(panel: Panel, rows: pd.DataFrame, findings: Findings) -> None:
    tuning_axes(panel, rows, findings, "squared error")
    for name, style in PARTS.items():
        panel.measured(rows, "value", name, style, end_label=True)
    if rows["mse"].notna().any():
        least = rows.loc[rows["mse"].idxmin()]
        panel.curve(least["value"], least["mse"], BEST, label="least error")
        highest = _height_of_the_u(rows["mse"]) if panel.look.linear else np.inf
        panel.fit_heights(rows[list(PARTS)].clip(upper=highest), least["mse"] / 300)


def _on_a_line(findings: Findings) -> pd.DataFrame:
    best = best_rows(findings)
    return best[(best["p"] == 1) & best["mse"].notna()]


def _draw_fit(panel: Panel, rows: pd.DataFrame, findings: Findings) -> None:
    row, cell = rows.iloc[0], findings.cells[rows["cell"].iloc[0]]
    example = findings.example(findings.bests[row.name])
    panel.axes("$x$", "$y$")
    panel.family, panel.remark = (cell.truth, cell.design, cell.sigma), tuning_text(row, findings)
    if example:
        panel.curve(example.data[0], example.data[1], SMALL_DATA)
        panel.curve(example.line, example.truth, TRUTH)
    if example and row["cell"] in example.fits:
        panel.curve(example.line, example.fits[row["cell"]], FIT)
        heights = np.append(example.data[1], example.truth)
        room = 0.08 * np.ptp(heights[np.isfinite(heights)]) or 1.0
        panel.ax.set_ylim(np.nanmin(heights) - room, np.nanmax(heights) + room)
        if example.data.shape[1] < cell.n:
            panel.remark += f" ({example.data.shape[1]} of the points shown)"
    else:  # No sample could be fitted here.
        points = findings.pointwise_of([row["cell"]])
        marker = "o" if len(points) == 1 else ""
        panel.curve(points["x1"], points["mean_fit"], FIT, label="mean fit", marker=marker)
        if not example:
            panel.curve(points["x1"], points["true_value"], TRUTH, marker=marker)
    if isinstance(cell.at, tuple):
        panel.rule(QUERY | {"label": "where error is measured"}, x=cell.at[0])


def _words_without_a_sample(rows: pd.DataFrame, findings: Findings) -> tuple[str, str] | None:
    examples = (findings.example(findings.bests[position]) for position in rows.index)
    if any(example and example.data.size for example in examples):
        return None
    return "The truth and the mean fit", "At the best tuning or by the condition's rule. No sample was drawn to show."


def _along_x_rows(findings: Findings) -> pd.DataFrame:
    best = _on_a_line(findings)
    return best[best["at"].isin(["average", "interior", "observed"]) & (findings.study.queries > 4)]


def _draw_along_x(panel: Panel, rows: pd.DataFrame, findings: Findings) -> None:
    row = rows.iloc[0]
    points = findings.pointwise_of([row["cell"]])
    panel.axes("$x$", "squared error")
    panel.family, panel.remark = (row["truth"], row["design"], row["sigma"]), tuning_text(row, findings)
    for name, style in (("bias2", BIAS), ("variance", VARIANCE)):
        panel.curve(points["x1"], points[name], style, points[f"{name}_se"], end_label=True)
    panel.ax.set_ylim(bottom=min(0, points["bias2"].min()))


KINDS = {
    "tradeoff": Kind(
        "Test error, and the parts that trade off",
        "Test error is the noise σ² plus mse, and mse is bias² plus variance. Each test error has its own scale. "
        "Bands are two standard errors. A bias² estimated at or below zero is not drawn.",
        tuned,
        draw_parts,
        before=draw_test_error,
        on_a_page=4,
    ),
    "fit": Kind(
        "One sample, the truth and the fit",
        "The first sample of each condition, fitted at the best tuning or by the condition's rule.",
        _on_a_line,
        _draw_fit,
        on_a_page=6,
        reworded=_words_without_a_sample,
    ),
    "test_error": Kind("Test error", "The noise σ² plus mse.", tuned, draw_test_error),
    "along_x": Kind(
        "Where the error lies",
        "Bias² and variance at each x, at the best tuning.",
        _along_x_rows,
        _draw_along_x,
    ),
}
