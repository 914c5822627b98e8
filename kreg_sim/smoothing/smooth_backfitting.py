"""Smooth backfitting (Mammen, Linton and Nielsen, 1999): the additive function nearest to a full kernel fit.

With a line a_j(u) + b_j(u) (x - u) for each column j at each point u of a grid, it minimises

    sum_i sum over (u_1, ..., u_p) of (y_i - mean(y) - sum_j line_j(x_ij))^2 prod_j k_ij(u_j),

where observation i's kernel weights k_ij sum to 1 over column j's grid. Unlike classical backfitting, it takes
the other columns' components smoothed as well, which keeps it stable where columns are strongly correlated.
"""

import math

import numpy as np

from kreg_sim.arrays import Bools, Floats
from kreg_sim.errors import InputError
from kreg_sim.smoothing.kernel_constants import kernel_spread
from kreg_sim.smoothing.kernels import Kernel
from kreg_sim.smoothing.local_polynomial import LocalPolynomial

MOST_UNKNOWNS = 6000
_SPACING = 0.7  # of the grid, in standard deviations of the kernel
_RIDGE = 1e-11  # settles the lines of windows that hold too little to determine them


def grid_size(length: float, kernel: Kernel, h: float) -> int:
    return max(math.ceil(length / (_SPACING * kernel_spread(kernel, 1) * h)), 8)


def grid_of(column: Floats, kernel: Kernel, h: float) -> Floats:
    """Even midpoints over the column's range."""
    count = grid_size(float(np.ptp(column)), kernel, h)
    if count > MOST_UNKNOWNS:
        raise InputError(f"smooth backfitting at h={h:g} needs a grid of {count:,} points; raise h")
    return column.min() + np.ptp(column) * (np.arange(count) + 0.5) / count


def smooth_backfit(x: Floats, queries: Floats, kernel: Kernel, degree: int, h: float) -> tuple[Floats, Bools]:
    """The weights (queries, n), and which queries had an empty or singular window in some column."""
    from scipy.linalg import cho_factor, cho_solve  # Slow to import, and every study imports this module.

    n, p = x.shape
    pieces = [_column(x[:, j], kernel, degree, h) for j in range(p)]
    spread = np.hstack([terms for terms, _, _ in pieces])  # times the lines: each component, smoothed, at the data
    if spread.shape[1] > MOST_UNKNOWNS:
        raise InputError(
            f"smooth backfitting at h={h:g} has {spread.shape[1]:,} unknowns; the limit is {MOST_UNKNOWNS:,}"
        )
    equations, stops = spread.T @ spread, np.cumsum([terms.shape[1] for terms, _, _ in pieces])
    local, degenerate = np.empty((p, len(queries), n)), np.zeros(len(queries), bool)
    for j, (terms, own, mass) in enumerate(pieces):
        part, totals = slice(stops[j] - terms.shape[1], stops[j]), terms.sum(axis=0)
        equations[part, part] = own + np.outer(totals, totals) / n  # The second term centres the component.
        for piece in LocalPolynomial(kernel, degree).weights(x[:, [j]], queries[:, [j]], h, mass=mass):
            local[j, piece.fits] = piece.matrix(n).toarray()
            degenerate[piece.fits] |= piece.degree < degree
    # At a query, each component is the local fit to what the others leave of y.
    together = local.sum(axis=0)
    taken = np.hstack([(together - local[j]) @ terms for j, (terms, _, _) in enumerate(pieces)])
    equations[np.diag_indices_from(equations)] += _RIDGE * (np.diag(equations) + 1e-3)
    weights = together - cho_solve(cho_factor(equations, check_finite=False), taken.T, check_finite=False).T @ spread.T
    return weights - weights.mean(axis=1, keepdims=True) + 1 / n, degenerate


def _column(column: Floats, kernel: Kernel, degree: int, h: float) -> tuple[Floats, Floats, Floats]:
    """k_i(u) times each term (n, unknowns); the column's own block of the equations; and 1 / sum_u K_i(u)."""
    offsets = (column[:, None] - grid_of(column, kernel, h)) / h
    heights = kernel.shape(np.abs(offsets))
    mass = 1 / heights.sum(axis=1)
    shares, offsets = heights * mass[:, None], offsets * h / min(h, float(np.ptp(column)) or h)
    powers = [shares * offsets**power for power in range(2 * degree + 1)]
    own = np.block([[np.diag(powers[a + b].sum(axis=0)) for b in range(degree + 1)] for a in range(degree + 1)])
    return np.hstack(powers[: degree + 1]), own, mass
