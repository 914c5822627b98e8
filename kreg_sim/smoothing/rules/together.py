"""A rule's bandwidth for each of many small data sets, and the fits that follow, in a few passes over them all.

One at a time, such a search is nearly all set-up. Measured in its own diameter, every set has the same grid.
"""

import numpy as np

from kreg_sim.arrays import Bools, Floats
from kreg_sim.smoothing.kernels import ExponentialKernel, GaussianKernel
from kreg_sim.smoothing.local_polynomial import LocalPolynomial
from kreg_sim.smoothing.monomials import term_count
from kreg_sim.smoothing.neighbours import kth_distances
from kreg_sim.smoothing.rules import fold_count
from kreg_sim.smoothing.rules.criteria import criterion_floor, criterion_of, out_of_fold
from kreg_sim.smoothing.rules.search import (
    FEW_ROWS,
    Choice,
    best_positions,
    between_the_points,
    choice_at,
    fine_grid,
    fine_steps,
    lowest_bandwidth,
)
from kreg_sim.smoothing.smoothed import Samples, Smoothed

_FEW_TERMS = 4  # With more, each set alone gains more from large matrix products.


def serves(rule: str, smoother: LocalPolynomial, n: int, p: int) -> bool:
    """Whether the search is one fine grid, over few enough rows and terms."""
    is_smooth = isinstance(smoother.kernel, GaussianKernel | ExponentialKernel) and not smoother.kernel.goes_negative
    return is_smooth and rule != "plugin" and n <= FEW_ROWS and term_count(p, smoother.degree) <= _FEW_TERMS


def is_free_of_ties(x: Floats) -> Bools:
    """For each set of x (sets, n, p)."""
    return np.diff(np.sort(x[:, :, -1], axis=1), axis=1).min(axis=1) > 0


def choose_together(rule: str, smoother: LocalPolynomial, x: Floats, y: Floats) -> list[Choice]:
    """What `choose_bandwidth` gives for each set of x (sets, n, p) and y (sets, n). They must be free of ties."""
    order = np.argsort(x[:, :, -1], axis=1)
    x, y = np.take_along_axis(x, order[:, :, None], 1), np.take_along_axis(y - y.mean(axis=1)[:, None], order, 1)
    diameters = np.linalg.norm(np.ptp(x, axis=1), axis=1)
    x = (x - x[:, x.shape[1] // 2, None]) / diameters[:, None, None]

    spacings = np.median(_distances_to_the_nearest(x), axis=1)
    steps = fine_steps(lowest_bandwidth(smoother.kernel, 1.0, x.shape[2], tied=False) * spacings)
    grid, firsts = fine_grid(steps.max()), steps.max() - steps
    scores = np.where(np.arange(len(grid)) < firsts[:, None], np.inf, _scores(rule, smoother, x, y, grid))

    bests = best_positions(scores, criterion_floor(rule, y))
    values = between_the_points(grid, scores, bests) * diameters
    found = zip(np.outer(diameters, grid), scores, bests.tolist(), values.tolist(), strict=True)
    return [choice_at(*of_one_set) for of_one_set in found]


def _distances_to_the_nearest(x: Floats) -> Floats:
    """(sets, n), for sorted sets."""
    if x.shape[2] > 1:
        return np.array([kth_distances(rows, rows, 2) for rows in x])
    gaps = np.diff(x[:, :, 0], prepend=-np.inf, append=np.inf)
    return np.minimum(gaps[:, :-1], gaps[:, 1:])


def _scores(rule: str, smoother: LocalPolynomial, x: Floats, y: Floats, h: Floats) -> Floats:
    """(sets, bandwidths)."""
    if folds := fold_count(rule):
        return criterion_of("cv", y[:, None], out_of_fold(folds, smoother, _samples(x, y), x, h), None, None)
    smoothed = smoother.smooth(_samples(x, y), x, h, leave_out=rule == "cv")
    return criterion_of(rule, y[:, None], smoothed.fit[0], smoothed.leverage, None)


def fit_together(smoother: LocalPolynomial, x: Floats, y: Floats, queries: Floats, h: Floats) -> Smoothed:
    """Each set at its own bandwidth."""
    centres, h = np.median(x, axis=1, keepdims=True), h[:, None, None]
    return smoother.smooth(_samples((x - centres) / h, y), (queries - centres) / h, [1.0])


def _samples(x: Floats, y: Floats) -> Samples:
    return Samples(x, y[:, None], np.empty((len(y), 0, y.shape[1])))
