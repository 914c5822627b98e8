"""The figure of an estimator fitted to a user's own data."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from kreg_sim.arrays import Floats
from kreg_sim.reporting.figures.canvas import Sheet, sheet_of
from kreg_sim.reporting.figures.styles import FIT, SMALL_DATA, literal

_MOST_POINTS = 5000


class Slice(NamedTuple):
    column: str
    bandwidth: float  # NaN under a span
    places: Floats
    fit: Floats
    low: Floats
    high: Floats
    x: Floats
    y: Floats


def _bandwidth_title(part: Slice) -> str:
    if np.isnan(part.bandwidth):
        return ""
    return "$h$ spans all the data" if part.bandwidth > 3 * np.ptp(part.x) else f"$h$ = {part.bandwidth:.3g}"


def draw_slices(title: str, slices: Sequence[Slice]) -> Sheet:
    several = len(slices) > 1
    subtitle = "The other columns are at their medians" if several else ""
    with sheet_of(title, subtitle, len(slices)) as sheet:
        for panel, part in zip(sheet.panels, slices, strict=True):
            panel.axes(literal(part.column) + " ", "$y$")  # The space keeps a column called n or p from being renamed.
            step = -(-len(part.x) // _MOST_POINTS)
            panel.curve(part.x[::step], part.y[::step], SMALL_DATA, label="fit + residual" if several else "data")
            panel.curve(part.places, part.fit, FIT)
            band = panel.band(part.places, part.low, part.high, FIT)
            panel.legend.setdefault("95% interval for the true function", band)
            for name, limit in (("lower limit", part.low), ("upper limit", part.high)):
                panel.record(name, x=part.places, y=limit)
            panel.ax.set_title(_bandwidth_title(part))
        # Far from the data an interval may be as wide as it likes.
        heights = np.concatenate([values for part in slices for values in (part.y, part.fit)])
        room = 0.15 * np.ptp(heights) or 1.0
        for panel in sheet.panels:
            panel.ax.set_ylim(heights.min() - room, heights.max() + room)
    return sheet
