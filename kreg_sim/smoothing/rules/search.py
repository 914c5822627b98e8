"""Minimising a criterion over h: a wide logarithmic grid, then finer ones around its lowest dips."""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from kreg_sim.arrays import Floats, Ints
from kreg_sim.errors import InputError
from kreg_sim.smoothing.kernels import Kernel
from kreg_sim.smoothing.neighbours import kth_distances
from kreg_sim.smoothing.sorting import sorted_order

# Multiples of the data's diameter. Beyond the last, every fit is the global polynomial.
_WIDE = np.array([1.5, 2.5, 5, 15, 100])
_SPACING_SAMPLE, FEW_ROWS = 10_000, 200
_OUTLIER_IN = 1000  # rows
_FINE_STEPS = 4  # to an octave, which lets the Gaussian's weights come from squaring
# From some evenly spaced values to the polynomial through them, at many places between.
_STENCIL = 7
_PLACES = np.linspace(0, _STENCIL - 1, 200 * (_STENCIL - 1) + 1)
_THROUGH = np.linalg.solve(np.vander(np.arange(_STENCIL)).T, np.vander(_PLACES, _STENCIL).T)
_BEYOND_A_STEP = np.where(np.abs(_PLACES - np.arange(_STENCIL)[:, None]) <= 1, 0.0, np.inf)  # from each of those values
_NARROWER, _WIDER = 6, 2  # how many more bandwidths a search tries, at least, when its best is at that end
Criterion = Callable[[Floats], Floats]  # from bandwidths to their scores


@dataclass(frozen=True)
class Choice:
    value: float
    limit: str | None = None  # "lower" or "upper" if the search stopped there
    tried: Floats = field(default_factory=lambda: np.empty(0))  # ascending
    scores: Floats = field(default_factory=lambda: np.empty(0))
    degree: int | None = None  # where that was chosen too


def _distinct_rows(x: Floats) -> Floats:
    """In order. Sorting whole rows is slow, and is needed only if the first column has ties."""
    order = sorted_order(x[:, 0])
    is_new = np.append(True, np.diff(x[order, 0]) > 0)
    return x[order[is_new]] if x.shape[1] == 1 or is_new.all() else np.unique(x, axis=0)


def typical_spacing(x: Floats, most: int | None = None) -> float:
    """The median distance between neighbouring distinct rows, of at most `most` evenly chosen ones."""
    distinct = _distinct_rows(x)
    if len(distinct) < 2:
        raise InputError("a bandwidth rule needs two distinct values of x, but there is 1 sample or all are tied")
    if most:
        distinct = distinct[:: -(-len(distinct) // most)]
    return float(np.median(kth_distances(distinct, distinct[:: -(-len(distinct) // 200)], 2)))


def lowest_bandwidth(kernel: Kernel, spacing: float, p: int, tied: bool) -> float:
    """Where a window holds about one point. If rows are tied, one level may be plenty, with nothing of the next."""
    if np.isfinite(kernel.radius):
        return spacing * (0.7 if tied else 1)
    # At a third of the spacing, a Gaussian still gives the next level 1% of the weight.
    return spacing / (min(kernel.tail, 60) / 2 if tied else 3 * np.sqrt(p))


def candidates(kernel: Kernel, spacing: float, diameter: float, p: int, ratio: float, tied: bool = False) -> Floats:
    """From the lowest bandwidth to where a window holds all points alike."""
    lowest = min(lowest_bandwidth(kernel, spacing, p, tied), diameter)
    # The half step keeps the count from hanging on rounding when the spacing divides the diameter.
    count = int(np.log(diameter / lowest) / np.log(ratio) + 1.5)
    return np.concatenate([lowest * (diameter / lowest) ** np.linspace(0, 1, count), diameter * _WIDE])


def fine_steps(lowest: Floats | float) -> Ints:
    """How many steps of the fine grid lead down from 1 to about this."""
    return np.maximum(0.75 - _FINE_STEPS * np.log2(lowest), 0).astype(int)


def fine_grid(steps: int) -> Floats:
    """In diameters of the data."""
    return np.concatenate([2 ** (np.arange(-steps, 1) / _FINE_STEPS), _WIDE])


def best_positions(scores: Floats, floor: Floats | float) -> Ints:
    """In each row, the last, so smoothest, of the scores that equal the least up to rounding."""
    least = scores.min(axis=-1)
    is_least = least + 1e-12 * abs(least) + floor >= scores.T
    return len(is_least) - 1 - is_least[::-1].argmax(axis=0)


def best_position(scores: Floats, floor: float) -> int:
    return int(best_positions(scores, floor))


def parabola_minimum(positions: Floats, values: Floats) -> tuple[Floats, Floats]:
    """The vertex of the parabola through three points, kept within them. values is (3, ...)."""
    (a, b, c), (first, middle, last) = positions, values
    slope = (middle - first) / (b - a)
    curvature = ((last - middle) / (c - b) - slope) / (c - a)
    with np.errstate(divide="ignore", invalid="ignore"):
        vertex = np.where(curvature > 0, np.clip((a + b - slope / curvature) / 2, a, c), b)
    return vertex, first + (vertex - a) * (slope + curvature * (vertex - b))


def minimise(criterion: Criterion, kernel: Kernel, x: Floats, floor: float, rough: Criterion | None = None) -> Choice:
    """`floor` is a difference in the criterion that is only rounding. A `rough` criterion is far cheaper at wide
    bandwidths, and says where to look."""
    n, p = x.shape
    is_smooth, large = not np.isfinite(kernel.radius), n > 2 * _SPACING_SAMPLE
    # Here a pass over the data costs more than its bandwidths do, so one fine grid beats three coarse ones.
    if is_smooth and rough is None and (p > 1 or n <= FEW_ROWS):
        return Search(criterion, floor, _first_grid(kernel, x)).interpolated()
    # A compact kernel's criterion has many small dips, which large samples even out.
    jagged = not is_smooth and not large
    ratio, zoom = (2.0, 2) if large else (1.15, 6) if jagged else (1.4, 3)
    if rough is not None:
        survey = Search(rough, floor, _first_grid(kernel, x))
        search = downhill(criterion, floor, survey.tried, survey.best)
        if is_smooth:
            return search.interpolated()
    else:
        search = Search(criterion, floor, _first_grid(kernel, x, ratio))
    if n > _SPACING_SAMPLE and search.best == 0:
        finer = _first_grid(kernel, x, ratio, every_row=True)
        search.also_try(finer[finer < search.tried[0] / 1.01])
    search.zoom(zoom, with_a_rival=True)
    if jagged or large:
        search.zoom(zoom, with_a_rival=False)
    if search.is_bracketed:
        around = slice(search.best - 1, search.best + 2)
        search.also_try(np.exp([parabola_minimum(np.log(search.tried[around]), search.scores[around])[0]]))
    return choice_at(search.tried, search.scores, search.best)


def _first_grid(kernel: Kernel, x: Floats, ratio: float | None = None, every_row: bool = False) -> Floats:
    """With no ratio, it is the fine grid."""
    (n, p), diameter = x.shape, float(np.linalg.norm(np.ptp(x, axis=0)))
    some = x[:: -(-n // _SPACING_SAMPLE)]
    tied = 2 * len(_distinct_rows(some)) <= len(some)
    spacing = typical_spacing(x, None if every_row else _SPACING_SAMPLE)
    if ratio is None:
        tried = diameter * fine_grid(int(fine_steps(lowest_bandwidth(kernel, spacing, p, tied) / diameter)))
    else:
        tried = candidates(kernel, spacing, diameter, p, ratio, tied)
    if n <= _OUTLIER_IN:
        return tried
    # Beside a far outlier, every h much wider than the rest gives them one fit, and is slow to compute well.
    ends = np.quantile(x, [1 / _OUTLIER_IN, 1 - 1 / _OUTLIER_IN], axis=0, method="inverted_cdf")
    bulk = float(np.linalg.norm(np.ptp(ends, axis=0)))
    return tried[tried <= 4 * bulk] if 0 < 20 * bulk < diameter and tried[2] < bulk else tried


class Search:
    """The bandwidths tried so far, in order, with their scores."""

    def __init__(self, criterion: Criterion, floor: float, tried: Floats) -> None:
        self.criterion, self.floor, self.tried, self.scores = criterion, floor, tried, criterion(tried)

    @property
    def best(self) -> int:
        return best_position(self.scores, self.floor)

    @property
    def is_bracketed(self) -> bool:
        return 0 < self.best < len(self.tried) - 1 and bool(np.isfinite(self.scores[self.best - 1]))

    def interpolated(self) -> Choice:
        """On the fine grid."""
        (value,) = between_the_points(self.tried, self.scores[None], np.array([self.best]))
        return choice_at(self.tried, self.scores, self.best, float(value))

    def also_try(self, more: Floats) -> None:
        if len(more):
            self.tried, order = np.unique(np.concatenate([self.tried, more]), return_index=True)
            self.scores = np.concatenate([self.scores, self.criterion(more)])[order]

    def zoom(self, count: int, with_a_rival: bool) -> None:
        """Try this many more on each side of the lowest dip and, if asked, of the next if that is nearly as low."""
        tried, scores, best = self.tried, self.scores, self.best
        if best == len(tried) - 1:
            return
        inner = np.arange(1, len(tried) - 1)
        dips = inner[(scores[inner] < scores[inner - 1]) & (scores[inner] < scores[inner + 1]) & (inner != best)]
        close = dips[scores[dips] <= scores[best] + 0.02 * abs(scores[best])] if with_a_rival else dips[:0]
        sides = {side for dip in (best, *close[np.argsort(scores[close])][:1]) for side in (dip - 1, dip) if side >= 0}
        steps = np.arange(1, count + 1) / (count + 1)
        self.also_try(
            np.concatenate([tried[side] * (tried[side + 1] / tried[side]) ** steps for side in sorted(sides)])
        )


def downhill(criterion: Criterion, floor: float, grid: Floats, guess: int) -> Search:
    """The criterion about a position on the grid, and on from there for as long as it falls. Narrower windows cost
    little more in the same pass."""
    top = min(guess + 1, len(grid) - 1)
    search = Search(criterion, floor, grid[max(top - _NARROWER - 1, 0) : top + 1])
    at_first = len(search.tried)
    while True:
        low, high = np.searchsorted(grid, search.tried[[0, -1]])
        if search.best == len(search.tried) - 1 and high < len(grid) - 1:
            search.also_try(grid[high + 1 : high + 1 + max(_WIDER, len(search.tried) - at_first)])
        elif search.best == 0 and low > 0:
            search.also_try(grid[max(low - _NARROWER, 0) : low])
        else:
            return search


def between_the_points(tried: Floats, scores: Floats, bests: Ints) -> Floats:
    """For each row of scores on the fine grid, the minimum of the polynomial through those about the best, which a
    smooth criterion follows closely. A best that is at an end, or among the widest, stays as it is."""
    is_a_step = np.abs(np.diff(np.log2(tried)) * _FINE_STEPS - 1) < 1e-6
    usable = np.isfinite(scores) & np.append(True, is_a_step)
    first, last = usable.argmax(axis=1), len(tried) - 1 - usable[:, ::-1].argmax(axis=1)
    starts = np.minimum(np.maximum(bests - _STENCIL // 2, first), last + 1 - _STENCIL)
    stencil = np.arange(len(scores))[:, None], np.maximum(starts[:, None] + np.arange(_STENCIL), 0)
    is_inside = (first < bests) & (bests < last) & (starts >= first) & usable[stencil].all(axis=1)

    heights = np.where(is_inside[:, None], scores[stencil], 0.0)
    curves = (heights - heights.min(axis=1, keepdims=True)) @ _THROUGH
    least = (curves + _BEYOND_A_STEP[(bests - starts).clip(0, _STENCIL - 1)]).argmin(axis=1)
    return tried[bests] * 2 ** (is_inside * (_PLACES[least] - (bests - starts)) / _FINE_STEPS)


def choice_at(tried: Floats, scores: Floats, best: int, value: float | None = None) -> Choice:
    """The value at this position, or the one given beside it, and whether the search could have gone further."""
    usable = np.isfinite(scores)
    usable[best] = True
    limit = "upper" if best == len(tried) - 1 else "lower" if usable.argmax() == best else None
    return Choice(float(tried[best]) if value is None else value, limit, tried[usable], scores[usable])
