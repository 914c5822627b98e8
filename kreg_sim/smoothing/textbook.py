"""The estimators as a textbook writes them, in plain NumPy: to read, to step through, and to test the fast routes.

Each gives the weights l at one query, so that the fit there is `l @ y`, and its variance is `sigma**2 * l @ l`.
x is (n, p) and the query is (p,). A kernel is a function of the distance in bandwidths. They have no fallback for
an empty or singular window. A study with `route=textbook` fits with them.

>>> x, y = np.array([[0.0], [1.0], [2.0]]), np.array([0.0, 0.0, 3.0])
>>> weights = nadaraya_watson(x, np.array([1.0]), h=1, kernel=lambda u: np.exp(-(u**2) / 2))
>>> print(round(weights @ y, 4))
0.8222
"""

from collections.abc import Callable
from itertools import combinations_with_replacement

import numpy as np

from kreg_sim.arrays import Floats

KernelFunction = Callable[[Floats], Floats]


def nadaraya_watson(x: Floats, query: Floats, h: float, kernel: KernelFunction) -> Floats:
    """l_i = K(|x_i - query| / h) / sum_j K(|x_j - query| / h)."""
    heights = kernel(np.linalg.norm(x - query, axis=1) / h)
    return heights / heights.sum()


def local_polynomial(
    x: Floats, query: Floats, h: float, kernel: KernelFunction, degree: int, ridge: float = 0.0
) -> Floats:
    """The weights of the intercept."""
    if degree == 0:
        return nadaraya_watson(x, query, h, kernel)
    return local_coefficients(x, query, h, kernel, degree, ridge=ridge)[0]


def local_coefficients(
    x: Floats, query: Floats, h: float, kernel: KernelFunction, degree: int,
    mass: Floats | float = 1.0, ridge: float = 0.0,
) -> Floats:  # fmt: skip
    """(terms, n): (B' W B + penalty)^-1 B' W, where B holds the powers of (x_i - query) / h and W the kernel."""
    u = (x - query) / h
    heights = mass * kernel(np.linalg.norm(u, axis=1))
    basis = _powers(u, degree)
    penalty = ridge * heights.sum() * np.eye(basis.shape[1])
    penalty[0, 0] = 0  # The intercept is free.
    weighted = basis.T * heights
    return np.linalg.solve(weighted @ basis + penalty, weighted)


def is_determined(x: Floats, query: Floats, h: float, kernel: KernelFunction, degree: int) -> bool:
    """Whether the window holds enough for these formulas to give nine digits."""
    u = (x - query) / h
    heights, basis = kernel(np.linalg.norm(u, axis=1)), _powers(u, degree)
    return bool(abs(heights.sum()) > 1e-20 and np.linalg.cond(basis.T * heights @ basis) < 1e6)


def _powers(u: Floats, degree: int) -> Floats:
    """The columns 1, u_1, ..., u_p, u_1^2, u_1 u_2, and so on up to the degree."""
    columns = []
    for order in range(degree + 1):
        for axes in combinations_with_replacement(range(u.shape[1]), order):
            columns.append(u[:, list(axes)].prod(axis=1))
    return np.column_stack(columns)


def nearest_neighbours(x: Floats, query: Floats, k: int, kernel: KernelFunction | None = None) -> Floats:
    """1/k for each of the k nearest, or weights by a kernel that reaches the k-th. Its ties share the places left."""
    distances = np.linalg.norm(x - query, axis=1)
    radius = np.sort(distances)[k - 1]
    tied = np.isclose(distances, radius, rtol=1e-10, atol=0)
    nearer = (distances < radius) & ~tied
    heights = nearer + tied * (k - nearer.sum()) / tied.sum()
    if kernel is not None and radius > 0:
        heights = heights * kernel(np.minimum(distances / radius, 1))
    return heights / (heights.sum() or np.nan)


def least_squares(x: Floats, query: Floats, degree: int = 1) -> Floats:
    """b(query)' (B' B)^-1 B', where b holds the powers up to the degree and B has the rows b(x_i)."""
    basis = _powers(x, degree)
    return _powers(query[None], degree)[0] @ np.linalg.solve(basis.T @ basis, basis.T)


def smoothing_spline(x: Floats, queries: Floats, df: float) -> Floats:
    """(queries, n), for flat x and queries. The fit is a line plus sum c_i |t - x_i|^3 / 12, with c orthogonal to
    every line, and its penalty is the one that makes the smoother's trace df."""
    from scipy.optimize import brentq  # Slow to import.

    lines, cubes = _powers(x[:, None], 1), np.abs(x - x[:, None]) ** 3 / 12
    beyond_lines = np.linalg.svd(lines)[0][:, 2:]
    strengths = np.linalg.eigvalsh(beyond_lines.T @ cubes @ beyond_lines).clip(0)
    if df == 2:
        return np.array([least_squares(x[:, None], query[None]) for query in queries])
    penalty = np.exp(brentq(lambda log: 2 + np.sum(strengths / (strengths + np.exp(log))) - df, -100, 100))
    equations = np.block([[cubes + penalty * np.eye(len(x)), lines], [lines.T, np.zeros((2, 2))]])
    at_queries = np.hstack([np.abs(x - queries[:, None]) ** 3 / 12, _powers(queries[:, None], 1)])
    return np.linalg.solve(equations, at_queries.T)[: len(x)].T


def additive(x: Floats, query: Floats, h: float, kernel: KernelFunction, degree: int) -> Floats:
    """Backfitting: each component is the centred smooth of what the others leave of y - mean(y).

    That is linear in y, so the equations are solved for the matrices that map y to each component. `query` may
    also be (queries, p).
    """
    n, p = x.shape

    def smoother(j: int, points: Floats) -> Floats:
        return np.array([local_polynomial(x[:, [j]], point[[j]], h, kernel, degree) for point in points])

    centring = np.eye(n) - 1 / n
    at_data = [smoother(j, x) for j in range(p)]
    equations = np.block([[np.eye(n) if j == k else centring @ at_data[j] for k in range(p)] for j in range(p)])
    smoothed_y = np.concatenate([centring @ at_data[j] @ centring for j in range(p)])
    components = np.linalg.solve(equations, smoothed_y).reshape(p, n, n)
    weights = np.full(n, 1 / n)
    for j in range(p):
        left_by_the_others = centring - (components.sum(axis=0) - components[j])
        weights = weights + (smoother(j, np.atleast_2d(query)) - at_data[j].mean(axis=0)) @ left_by_the_others
    return weights.reshape(*query.shape[:-1], n)


def leave_one_out_error(x: Floats, y: Floats, weights_at: Callable[[Floats, Floats], Floats]) -> float:
    """The mean of (y_i - the fit at x_i without i)^2. `weights_at(x, query)` is one of the estimators above."""
    errors = []
    for i in range(len(y)):
        others = np.arange(len(y)) != i
        errors.append(y[i] - weights_at(x[others], x[i]) @ y[others])
    return float(np.mean(np.square(errors)))
