"""The bandwidths of a study that gives none.

They lie on one lattice, so that sample sizes share them and a study can be extended. Its usual stretch is 0.01 to
0.5 times the design's scale, and it goes on as far as a rough reckoning of the error says that the best may lie.
"""

import math
from collections.abc import Iterable
from contextlib import suppress
from functools import lru_cache

import numpy as np

from kreg_sim.arrays import Floats
from kreg_sim.errors import InputError
from kreg_sim.scenarios.places import Domain, Place, point_of
from kreg_sim.scenarios.truths import Truth
from kreg_sim.smoothing.kernel_constants import kernel_spread
from kreg_sim.study import Cell

_FIRST, _USUAL_STEPS = 0.01, 19
_RATIO = 50 ** (1 / _USUAL_STEPS)
_WIDE = (3.0, 10.0, 100.0)  # by when a window holds all the data alike
_MARGIN = 2.8
_WIDTHS = 2.0 ** np.arange(-34, 2.1, 0.5)  # as shares of the scale
_POINTS, _PAIRS = 512, 4


def default_bandwidths(cells: Iterable[Cell]) -> list[float]:
    """For cells that differ in the truth, the noise, n and the place. The least n comes first."""
    first, *others = cells
    scale, widths = 1.0, []
    for cell in (first, *others) if first.is_usable else ():
        with suppress(InputError), np.errstate(all="ignore"):  # What fails here is refused later, by name.
            if cell.design.part.pooled:
                cell.design.part.check(cell.n, cell.p)
            scale = first.domain.scale
            widths.append(_best_width(cell))
    steps, wide = range(_USUAL_STEPS + 1), list[float]()
    if widths:
        spread = kernel_spread(first.kernel.part, first.estimator.part.dimension(first.p)) if first.kernel else 1.0
        degree = first.estimator.part.degree
        lowest, highest = min(widths) / _MARGIN / spread, min(max(widths) * _MARGIN * (1 + degree), 1.2) / spread
        below, above = (math.log(end / _FIRST, _RATIO) for end in (lowest, highest))
        steps = range(min(math.floor(below), 0), max(math.ceil(above), _USUAL_STEPS) + 1)
        wide = [width / spread for width in _WIDE] if max(widths) * (1 + degree) > 0.3 else []
    return [float(f"{scale * share:.14g}") for share in (*(_FIRST * _RATIO**step for step in steps), *wide)]


def _best_width(cell: Cell) -> float:
    """Of a Gaussian local mean, along an axis and as a share of the scale. It is good to a factor of about 2."""
    method, domain = cell.estimator.part, cell.domain
    bias2, scatter, crowding = _changes(
        cell.true_function, domain, cell.at, method.dimension(cell.p), method.degree > 0
    )
    terms = cell.p / method.dimension(cell.p)
    points = np.minimum(cell.n * crowding, cell.n)
    # A window never holds less than the nearest observation.
    mse = np.where(points > 0.5, bias2 + terms * (cell.sigma**2 + scatter) / np.maximum(points, 1), np.inf)
    return float(_WIDTHS[np.flatnonzero(mse <= 1.001 * mse.min())[-1]])


@lru_cache(maxsize=64)
def _changes(
    truth: Truth, domain: Domain, at: Place, dimension: int, fits_lines: bool
) -> tuple[Floats, Floats, Floats]:
    """At each width: the squared bias, the truth's variance in a window, and the share of the design in one."""
    rng, typical = np.random.default_rng(0), domain.typical_points(_POINTS)
    x = np.repeat(point_of(at, domain.p), 32, axis=0) if isinstance(at, tuple) else typical
    low, high = (typical.min(axis=0), typical.max(axis=0)) if domain.design.pooled else domain.design.support
    steps = domain.scale * rng.standard_normal((_PAIRS, *x.shape))
    centre, bias2, scatter = truth.function(x), [], []
    for width in _WIDTHS:
        moved = np.clip(x + width * np.array([steps, -steps]), low, high)
        changes = truth.function(moved.reshape(-1, domain.p)).reshape(2, _PAIRS, -1) - centre
        halves = changes.mean(axis=0).reshape(2, _PAIRS // 2, -1).mean(axis=1)
        halves = halves.mean(axis=1, keepdims=True) if isinstance(at, tuple) else halves
        bias2.append(np.mean(np.abs(halves[0] * halves[1])))
        scatter.append(0.0 if fits_lines else changes.var(axis=(0, 1)).mean() / 2)
    whole = domain.whole.typical_points(_POINTS)
    lengths = np.sort(np.sqrt(12) * whole.std(axis=0).clip(1e-300))[::-1][:dimension] / domain.scale
    crowding = np.minimum(math.sqrt(4 * math.pi) * _WIDTHS[:, None] / lengths, 1).prod(axis=1)
    return np.maximum.accumulate(np.nan_to_num(bias2)), np.nan_to_num(scatter), crowding
