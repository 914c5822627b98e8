"""The numbers behind the report's slider: for each condition, a sample's fit and the error at each tuning."""

from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from kreg_sim.analysis.best import Best
from kreg_sim.analysis.examples import MOST_CONDITIONS, steps_of
from kreg_sim.analysis.findings import Findings
from kreg_sim.arrays import Floats, evenly_chosen
from kreg_sim.reporting.keys import telling_keys
from kreg_sim.reporting.words import label, phrases

_MOST_POINTS = 100
_COLUMNS = ["cell", "x1", "true_value", "mean_fit", "variance"]
# Curves are sent as whole numbers of this many steps across the chart, which is finer than a screen shows.
_STEPS_ACROSS = 1000


def slider_data(findings: Findings) -> dict[str, Any]:
    """`count` is how many conditions sweep a tuning, of which `conditions` may hold only some."""
    mse = findings.cell_table["mse"].to_numpy()

    def is_swept(best: Best) -> bool:
        return len(best.positions) > 1 and not np.isnan(mse[best.positions]).any()

    swept = list(filter(is_swept, findings.bests))
    bests = evenly_chosen(swept, MOST_CONDITIONS)
    on_a_line = [position for best in bests if findings.cells[best.position].p == 1 for position in steps_of(best)]
    pointwise = dict(list(findings.pointwise_of(on_a_line)[_COLUMNS].groupby("cell"))) if on_a_line else {}
    telling = telling_keys(findings.cell_table.loc[[best.position for best in bests]])
    return {"count": len(swept), "conditions": [_condition(findings, best, pointwise, telling) for best in bests]}


def _condition(
    findings: Findings, best: Best, pointwise: dict[int, pd.DataFrame], telling: list[str]
) -> dict[str, Any]:
    cell, positions = findings.cells[best.position], steps_of(best)
    assert cell.tuned_by is not None
    labels = {key: value for key, value in cell.labels().items() if key != cell.tuning_column}
    errors = findings.cell_table.loc[positions, ["bias2", "variance", "mse", "test_error"]]
    return {
        "name": ", ".join(phrases({key: value for key, value in labels.items() if key in telling})),
        "whole": ", ".join(phrases(labels, brief=True)),
        "p": cell.p,
        "symbol": cell.tuned_by.short,
        "meaning": cell.tuned_by.meaning,
        "labels": [label(findings.cells[position].tuning) for position in positions],
        "tunings": [findings.cells[position].tuning for position in positions],
        "best": positions.index(best.position),
        "errors": {name: [float(f"{value:.5g}") for value in column] for name, column in errors.items()},
        "picture": _picture(findings, best, [pointwise[i] for i in positions if i in pointwise]),
    }


def _picture(findings: Findings, best: Best, pointwise: list[pd.DataFrame]) -> dict[str, Any] | None:
    """Each curve is its x and then its y, at each step or once for all."""
    curves: dict[str, list[Any]] = {}
    if pointwise:
        some = evenly_chosen(range(len(pointwise[0])), _MOST_POINTS)
        _, x, truth, means, variances = np.array([points.to_numpy()[some] for points in pointwise]).transpose(2, 0, 1)
        x, spreads = x[0], 2 * np.sqrt(variances.clip(0))
        curves = {"truth": [x, truth[0]], "mean": [x, means]}
        curves |= {"low": [x, means - spreads], "high": [x, means + spreads]}
    if example := findings.example(best):
        curves |= {"truth": [example.line, example.truth], "data": list(example.data)}
        if example.fits.keys() >= set(steps_of(best)):
            curves["fit"] = [example.line, np.array([example.fits[position] for position in steps_of(best)])]
    if not curves:
        return None
    # The axis stays still as the slider moves, and a wild fit leaves it.
    heights = [curves[name][1] for name in ("truth", "data") if name in curves]
    heights += [curves[name][1][steps_of(best).index(best.position)] for name in ("fit", "mean") if name in curves]
    steady = np.concatenate(heights[:2] if len(curves.get("data", [[]])[0]) else heights)
    x_range, y_range = _range(curves["truth"][0], 0.0), _range(steady, 0.08)
    scaled = {name: [_steps(x, x_range), _steps(y, y_range)] for name, (x, y) in curves.items()}
    return {"x": x_range, "y": y_range, "steps": _STEPS_ACROSS, "curves": scaled}


def _range(values: ArrayLike, margin: float) -> list[float]:
    finite = np.asarray(values)[np.isfinite(values)]
    low, high = (float(finite.min()), float(finite.max())) if len(finite) else (0.0, 0.0)
    room = margin * (high - low) if high - low > 1e-9 * abs(high) else 0.5
    return [low - room, high + room]


def _steps(values: Floats, extent: list[float]) -> list[Any]:
    """From each point to the next, which takes fewer digits than the points do."""
    shares = np.nan_to_num((np.asarray(values) - extent[0]) / (extent[1] - extent[0]), nan=-1.0)
    places = np.rint(_STEPS_ACROSS * shares.clip(-1, 2)).astype(int)
    return list(np.diff(places, prepend=0).tolist())
