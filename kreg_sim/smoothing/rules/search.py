"""Minimising a criterion over h: a wide logarithmic grid, then finer ones around its lowest dips."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace

import numpy as np

from kreg_sim.arrays import Floats
from kreg_sim.errors import InputError
from kreg_sim.smoothing.kernels import Kernel
from kreg_sim.smoothing.neighbours import kth_distances

# Multiples of the data's diameter. Beyond the last, every fit is the global polynomial.
_WIDE = np.array([1.5, 2.5, 5, 15, 100])
_SPACING_SAMPLE, _FEW_ROWS = 10_000, 200
_OUTLIER_IN = 1000  # rows
_FINE_RATIO, _SHARES = 1.2, np.linspace(0, 1, 801)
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
    order = np.argsort(x[:, 0])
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


def best_position(scores: Floats, floor: float) -> int:
    """The last, so smoothest, of the scores that equal the least up to rounding."""
    least = scores.min()
    return int(np.flatnonzero(scores <= least + 1e-12 * abs(least) + floor)[-1])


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
    if is_smooth and rough is None and (p > 1 or n <= _FEW_ROWS):
        return _between_the_points(_Search(criterion, floor, _first_grid(kernel, x, _FINE_RATIO)))
    # A compact kernel's criterion has many small dips, which large samples even out.
    jagged = not is_smooth and not large
    ratio, zoom = (2.0, 2) if large else (1.15, 6) if jagged else (1.4, 3)
    if rough is not None:
        search = _near_its_minimum(criterion, _Search(rough, floor, _first_grid(kernel, x, _FINE_RATIO)))
        if is_smooth:
            return _between_the_points(search)
    else:
        search = _Search(criterion, floor, _first_grid(kernel, x, ratio))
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


def _first_grid(kernel: Kernel, x: Floats, ratio: float, every_row: bool = False) -> Floats:
    (n, p), diameter = x.shape, float(np.linalg.norm(np.ptp(x, axis=0)))
    some = x[:: -(-n // _SPACING_SAMPLE)]
    tied = 2 * len(_distinct_rows(some)) <= len(some)
    spacing = typical_spacing(x, None if every_row else _SPACING_SAMPLE)
    tried = candidates(kernel, spacing, diameter, p, ratio, tied)
    if n <= _OUTLIER_IN:
        return tried
    # Beside a far outlier, every h much wider than the rest gives them one fit, and is slow to compute well.
    ends = np.quantile(x, [1 / _OUTLIER_IN, 1 - 1 / _OUTLIER_IN], axis=0, method="inverted_cdf")
    bulk = float(np.linalg.norm(np.ptp(ends, axis=0)))
    return tried[tried <= 4 * bulk] if 0 < 20 * bulk < diameter and tried[2] < bulk else tried


class _Search:
    """The bandwidths tried so far, in order, with their scores."""

    def __init__(self, criterion: Criterion, floor: float, tried: Floats) -> None:
        self.criterion, self.floor, self.tried, self.scores = criterion, floor, tried, criterion(tried)

    @property
    def best(self) -> int:
        return best_position(self.scores, self.floor)

    @property
    def is_bracketed(self) -> bool:
        return 0 < self.best < len(self.tried) - 1 and bool(np.isfinite(self.scores[self.best - 1]))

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


def _near_its_minimum(criterion: Criterion, rough: _Search) -> _Search:
    """The true criterion about the rough one's minimum, and on from there for as long as it falls. Narrower windows
    cost nothing more in the same pass."""
    grid = rough.tried
    top = min(rough.best + 1, len(grid) - 1)
    search = _Search(criterion, rough.floor, grid[max(top - 7, 0) : top + 1])
    while True:
        low, high = np.searchsorted(grid, search.tried[[0, -1]])
        if search.best == len(search.tried) - 1 and high < len(grid) - 1:
            search.also_try(grid[high + 1 : high + 1 + max(2, len(search.tried) - 8)])
        elif search.best == 0 and low > 0:
            search.also_try(grid[max(low - 6, 0) : low])
        else:
            return search


def _between_the_points(search: _Search) -> Choice:
    """The minimum of the polynomial through the scores about the least, which a smooth criterion follows closely."""
    choice, best = choice_at(search.tried, search.scores, search.best), search.best
    if not search.is_bracketed or not np.isfinite(search.scores[best + 1]):
        return choice
    last = min(best + 2, len(search.tried) - 1)
    near = [i for i in range(max(last - 4, 0), last + 1) if np.isfinite(search.scores[i])]
    places = np.log(search.tried[near] / choice.value)
    if places[-1] > 2.5 * np.log(_FINE_RATIO):  # The widest are too far apart, and their fits all alike.
        return choice
    fine = places[near.index(best) - 1] + (places[near.index(best) + 1] - places[near.index(best) - 1]) * _SHARES
    coefficients = np.linalg.solve(np.vander(places), search.scores[near] - search.scores[best])
    return replace(choice, value=choice.value * float(np.exp(fine[np.polyval(coefficients, fine).argmin()])))


def choice_at(tried: Floats, scores: Floats, best: int) -> Choice:
    """The value at this position, and whether the search could have gone further."""
    usable = np.isfinite(scores) | (np.arange(len(scores)) == best)
    limit = "upper" if best == len(tried) - 1 else "lower" if not usable[:best].any() else None
    return Choice(float(tried[best]), limit, tried[usable], scores[usable])
