"""Minimising a criterion over h: a wide logarithmic grid, then finer ones around its lowest dips."""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from kreg_sim.arrays import Floats
from kreg_sim.errors import InputError
from kreg_sim.smoothing.kernels import Kernel
from kreg_sim.smoothing.neighbours import kth_distances

# Multiples of the data's diameter. Beyond the last, every fit is the global polynomial.
_WIDE = np.array([1.5, 2.5, 5, 15, 100])
_SPACING_SAMPLE = 10_000


@dataclass(frozen=True)
class Choice:
    value: float
    limit: str | None = None  # "lower" or "upper" if the search stopped there
    tried: Floats = field(default_factory=lambda: np.empty(0))  # ascending
    scores: Floats = field(default_factory=lambda: np.empty(0))
    degree: int | None = None  # where that was chosen too


def typical_spacing(x: Floats, most: int | None = None) -> float:
    """The median distance between neighbouring distinct rows, of at most `most` evenly chosen ones."""
    distinct = np.unique(x[:, 0])[:, None] if x.shape[1] == 1 else np.unique(x, axis=0)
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
    return np.concatenate([np.geomspace(lowest, diameter, count), diameter * _WIDE])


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


def minimise(criterion: Callable[[Floats], Floats], kernel: Kernel, x: Floats, floor: float) -> Choice:
    """`floor` is a difference in the criterion that is only rounding."""
    n, p = x.shape
    diameter, large = float(np.linalg.norm(np.ptp(x, axis=0))), n > 2 * _SPACING_SAMPLE
    # A compact kernel's criterion has many small dips, which large samples even out.
    jagged = np.isfinite(kernel.radius) and not large
    ratio, zoom = (2.0, 2) if large else (1.15, 6) if jagged else (1.4, 3)
    some = x[:: -(-n // _SPACING_SAMPLE)]
    tied = 2 * len(np.unique(some[:, 0]) if p == 1 else np.unique(some, axis=0)) <= len(some)
    tried = candidates(kernel, typical_spacing(x, _SPACING_SAMPLE), diameter, p, ratio, tied)
    # Beside a far outlier, every h much wider than the rest gives them one fit, and is slow to compute well.
    bulk = float(np.linalg.norm(np.ptp(np.quantile(x, [1e-3, 1 - 1e-3], axis=0, method="inverted_cdf"), axis=0)))
    if 0 < 20 * bulk < diameter and tried[2] < bulk:
        tried = tried[tried <= 4 * bulk]
    scores = criterion(tried)

    def also_try(more: Floats) -> None:
        nonlocal tried, scores
        tried, order = np.unique(np.concatenate([tried, more]), return_index=True)
        scores = np.concatenate([scores, criterion(more)])[order]

    if n > _SPACING_SAMPLE and best_position(scores, floor) == 0:
        finer = candidates(kernel, typical_spacing(x), diameter, p, ratio, tied)
        if len(finer := finer[finer < tried[0] / 1.01]):
            also_try(finer)
    for round_ in range(2 if jagged or large else 1):
        best = best_position(scores, floor)
        if best == len(tried) - 1:
            break
        # The lowest dip, and at first also its nearest rival if that is nearly as low.
        inner = np.arange(1, len(tried) - 1)
        dips = inner[(scores[inner] < scores[inner - 1]) & (scores[inner] < scores[inner + 1]) & (inner != best)]
        close = dips[scores[dips] <= scores[best] + 0.02 * abs(scores[best])] if round_ == 0 else dips[:0]
        sides = {side for dip in (best, *close[np.argsort(scores[close])][:1]) for side in (dip - 1, dip) if side >= 0}
        steps = np.arange(1, zoom + 1) / (zoom + 1)
        also_try(np.concatenate([tried[side] * (tried[side + 1] / tried[side]) ** steps for side in sorted(sides)]))
    best = best_position(scores, floor)
    if 0 < best < len(tried) - 1 and np.isfinite(scores[best - 1]):
        vertex, _ = parabola_minimum(np.log(tried[best - 1 : best + 2]), scores[best - 1 : best + 2])
        also_try(np.exp([vertex]))
        best = best_position(scores, floor)
    return choice_at(tried, scores, best)


def choice_at(tried: Floats, scores: Floats, best: int) -> Choice:
    """The value at this position, and whether the search could have gone further."""
    usable = np.isfinite(scores) | (np.arange(len(scores)) == best)
    limit = "upper" if best == len(tried) - 1 else "lower" if not usable[:best].any() else None
    return Choice(float(tried[best]), limit, tried[usable], scores[usable])
