"""The figure of an estimator fitted to a user's own data."""

from collections.abc import Sequence
from typing import NamedTuple

from kreg_sim.arrays import Floats
from kreg_sim.reporting.figures.canvas import DATA, FIT, Sheet, literal, sheet_of

_MOST_POINTS = 5000


class Slice(NamedTuple):
    column: str
    places: Floats
    fit: Floats
    error: Floats
    x: Floats
    y: Floats


def draw_slices(title: str, slices: Sequence[Slice]) -> Sheet:
    several = len(slices) > 1
    subtitle = "Bands are two standard errors" + "; the other columns are at their medians" * several
    with sheet_of(title, subtitle, len(slices), sharey=True) as panels:
        for panel, part in zip(panels, slices, strict=True):
            panel.axes(literal(part.column) + " ", "$y$")  # The space keeps a column called n or p from being renamed.
            step = -(-len(part.x) // _MOST_POINTS)
            panel.curve(
                part.x[::step],
                part.y[::step],
                DATA,
                markevery=1,
                markersize=3,
                label="fit + residual" if several else "data",
            )
            panel.curve(part.places, part.fit, FIT, part.error)
    return panels[0].sheet
