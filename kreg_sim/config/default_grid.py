"""The bandwidths of a study that gives none.

They lie on one lattice, so that sample sizes share them and a study can be extended. Its usual stretch is 0.01 to
0.5 times the design's scale, and it goes on as far as a rough reckoning of the error says that the best may lie.
"""

import math
from collections.abc import Iterable
from contextlib import suppress
from functools import lru_cache
from typing import NamedTuple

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


class _Reckoning(NamedTuple):
    """Of a Gaussian local mean at each of the widths."""

    bias2: Floats
    scatter: Floats  # the truth's variance in a window
    crowding: Floats  # the share of the design in a window
    error_of_the_mean: float  # of one window that holds all the data


def default_bandwidths(cells: Iterable[Cell]) -> list[float]:
    """For cells that differ in the truth, the noise, n and the place. The least n comes first."""
    first, *others = cells
    scale, widths = 1.0, []
    for cell in (first, *others) if first.is_usable else ():
        with suppress(InputError), np.errstate(all="ignore"):  # What fails here is refused later, by name.
            if cell.design.part.pooled:
                cell.design.part.check(cell.n, cell.p)
            scale = first.domain.scale
            widths += _likely_widths(cell)
    shares = _lattice_around(widths, first) if widths else _lattice(0, _USUAL_STEPS)
    return [float(f"{scale * share:.14g}") for share in shares]


def _lattice(first: int, last: int) -> list[float]:
    return [_FIRST * _RATIO**step for step in range(first, last + 1)]


def _lattice_around(widths: list[float], cell: Cell) -> list[float]:
    method = cell.estimator.part
    spread = kernel_spread(cell.kernel.part, method.dimension(cell.p)) if cell.kernel else 1.0
    widest = max(widths) * (1 + method.degree)  # A polynomial does best in a wider window than a mean.
    lowest, highest = min(widths) / _MARGIN / spread, min(widest * _MARGIN, 1.2) / spread
    below, above = (math.log(end / _FIRST, _RATIO) for end in (lowest, highest))
    shares = _lattice(min(math.floor(below), 0), max(math.ceil(above), _USUAL_STEPS))
    return shares + [width / spread for width in _WIDE] if widest > 0.3 else shares


def _likely_widths(cell: Cell) -> list[float]:
    """Where the best may lie, along an axis and as a share of the scale. That is good to a factor of about 2."""
    method = cell.estimator.part
    dimension = method.dimension(cell.p)
    rough = _reckon(cell.true_function, cell.domain, cell.at, dimension, method.degree > 0)
    points = cell.n * rough.crowding
    variance = cell.p / dimension * (cell.sigma**2 + rough.scatter) / np.maximum(points, 1)
    # A window never holds less than the nearest observation.
    mse = np.where(points > 0.5, rough.bias2 + variance, np.inf)
    best = float(_WIDTHS[np.flatnonzero(mse <= 1.001 * mse.min())[-1]])
    return [best, _WIDTHS[-1]] if rough.error_of_the_mean < 2 * mse.min() else [best]


@lru_cache(maxsize=64)
def _reckon(truth: Truth, domain: Domain, at: Place, dimension: int, fits_lines: bool) -> _Reckoning:
    is_a_point, typical = isinstance(at, tuple), domain.typical_points(_POINTS)
    x = np.repeat(point_of(at, domain.p), 32, axis=0) if isinstance(at, tuple) else typical
    low, high = (typical.min(axis=0), typical.max(axis=0)) if domain.design.pooled else domain.design.support
    steps = domain.scale * np.random.default_rng(0).standard_normal((_PAIRS, *x.shape))
    centre, bias2, scatter = truth.function(x), np.zeros(len(_WIDTHS)), np.zeros(len(_WIDTHS))
    for position, width in enumerate(_WIDTHS):
        moved = np.clip(x + width * np.array([steps, -steps]), low, high)
        changes = truth.function(moved.reshape(-1, domain.p)).reshape(2, _PAIRS, -1) - centre
        # The product of two independent estimates of the bias is its square, without their noise.
        halves = changes.mean(axis=0).reshape(2, _PAIRS // 2, -1).mean(axis=1)
        first, second = halves.mean(axis=1) if is_a_point else halves
        bias2[position] = np.mean(np.abs(first * second))
        scatter[position] = 0.0 if fits_lines else changes.var(axis=(0, 1)).mean() / 2
    if at == "average" and domain.design.flat:
        # A narrow window's bias is mostly in a layer at the boundary, too thin for the points to find.
        bias2 = np.maximum(bias2, np.minimum(_WIDTHS, 0.1) * scatter)
    whole = domain.whole.typical_points(_POINTS)
    lengths = np.sort(np.sqrt(12) * whole.std(axis=0).clip(1e-300))[::-1][:dimension] / domain.scale
    crowding = np.minimum(math.sqrt(4 * math.pi) * _WIDTHS[:, None] / lengths, 1).prod(axis=1)
    error_of_the_mean = float(np.mean((centre - truth.function(whole).mean()) ** 2))
    return _Reckoning(np.maximum.accumulate(np.nan_to_num(bias2)), np.nan_to_num(scatter), crowding, error_of_the_mean)
