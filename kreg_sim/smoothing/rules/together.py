"""Some rules' bandwidths for each of many small data sets, and the fits that follow, in a few passes over them all.

One at a time, such a search is nearly all set-up. Measured in its own diameter, every set has the same grid.
"""

from collections.abc import Iterator, Sequence
from functools import cache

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


def choose_together(rules: Sequence[str], smoother: LocalPolynomial, x: Floats, y: Floats) -> list[list[Choice]]:
    """What `choose_bandwidth` gives under each rule, for each set of x (sets, n, p) and y (sets, n). The sets must
    be free of ties."""
    order = np.argsort(x[:, :, -1], axis=1)
    x, y = np.take_along_axis(x, order[:, :, None], 1), np.take_along_axis(y - y.mean(axis=1)[:, None], order, 1)
    diameters = np.linalg.norm(np.ptp(x, axis=1), axis=1)
    x = (x - x[:, x.shape[1] // 2, None]) / diameters[:, None, None]

    spacings = np.median(_distances_to_the_nearest(x), axis=1)
    steps = fine_steps(lowest_bandwidth(smoother.kernel, 1.0, x.shape[2], tied=False) * spacings)
    grid = fine_grid(steps.max())
    is_too_narrow, tried = np.arange(len(grid)) < (steps.max() - steps)[:, None], np.outer(diameters, grid)

    choices = []
    for rule, scores in zip(rules, _scores(rules, smoother, x, y, grid), strict=True):
        scores[is_too_narrow] = np.inf
        bests = best_positions(scores, criterion_floor(rule, y))
        values = between_the_points(grid, scores, bests) * diameters
        choices.append(list(map(choice_at, tried, scores, bests.tolist(), values.tolist())))
    return choices


def _distances_to_the_nearest(x: Floats) -> Floats:
    """(sets, n), for sorted sets."""
    if x.shape[2] > 1:
        return np.array([kth_distances(rows, rows, 2) for rows in x])
    gaps = np.diff(x[:, :, 0], prepend=-np.inf, append=np.inf)
    return np.minimum(gaps[:, :-1], gaps[:, 1:])


def _scores(rules: Sequence[str], smoother: LocalPolynomial, x: Floats, y: Floats, h: Floats) -> Iterator[Floats]:
    """(sets, bandwidths), for each rule. Those that leave nothing out have the same fits."""

    @cache
    def at_the_data(leave_out: bool) -> Smoothed:
        return smoother.smooth(_samples(x, y), x, h, leave_out=leave_out)

    for rule in rules:
        if folds := fold_count(rule):
            yield criterion_of("cv", y[:, None], out_of_fold(folds, smoother, _samples(x, y), x, h), None, None)
        else:
            smoothed = at_the_data(rule == "cv")
            yield criterion_of(rule, y[:, None], smoothed.fit[0], smoothed.leverage, None)


def fit_together(smoother: LocalPolynomial, x: Floats, y: Floats, queries: Floats, h: Floats) -> Smoothed:
    """Each set at its own bandwidth."""
    centres, h = np.median(x, axis=1, keepdims=True), h[:, None, None]
    return smoother.smooth(_samples((x - centres) / h, y), (queries - centres) / h, [1.0])


def _samples(x: Floats, y: Floats) -> Samples:
    return Samples(x, y[:, None], np.empty((len(y), 0, y.shape[1])))
