"""The estimators as a textbook writes them, in plain NumPy: to read, to step through, and to test the fast routes.

Each gives the weights l at one query, so that the fit there is `l @ y`, and its variance is `sigma**2 * l @ l`.
x is (n, p) and the query is (p,). A kernel is a function of the distance in bandwidths. They have no fallback for
an empty or singular window.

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


def local_polynomial(x: Floats, query: Floats, h: float, kernel: KernelFunction, degree: int) -> Floats:
    """The weights of the intercept."""
    return local_coefficients(x, query, h, kernel, degree)[0]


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


def _powers(u: Floats, degree: int) -> Floats:
    """The columns 1, u_1, ..., u_p, u_1^2, u_1 u_2, and so on up to the degree."""
    columns = []
    for order in range(degree + 1):
        for axes in combinations_with_replacement(range(u.shape[1]), order):
            columns.append(u[:, list(axes)].prod(axis=1))
    return np.column_stack(columns)


def nearest_neighbours(x: Floats, query: Floats, k: int) -> Floats:
    """1/k for each of the k nearest. Those tied with the k-th share the places that are left."""
    distances = np.linalg.norm(x - query, axis=1)
    radius = np.sort(distances)[k - 1]
    nearer, tied = distances < radius, distances == radius
    places_left = k - nearer.sum()
    return (nearer + tied * places_left / tied.sum()) / k


def least_squares(x: Floats, query: Floats) -> Floats:
    """(1, query) (B' B)^-1 B', where B has the rows (1, x_i)."""
    basis = _powers(x, 1)
    return np.append(1, query) @ np.linalg.solve(basis.T @ basis, basis.T)


def additive(x: Floats, query: Floats, h: float, kernel: KernelFunction, degree: int, sweeps: int = 100) -> Floats:
    """Backfitting: each component in turn is the centred smooth of what the others leave of y - mean(y).

    Every step is linear in y, so it is carried out on the matrices that map y to each component.
    """
    n, p = x.shape
    columns = [x[:, [j]] for j in range(p)]
    smoothers = [np.array([local_polynomial(c, point, h, kernel, degree) for point in c]) for c in columns]
    centring = np.eye(n) - 1 / n
    components = np.zeros((p, n, n))

    def left_for(j: int) -> Floats:
        return centring - (components.sum(axis=0) - components[j])

    for _ in range(sweeps):
        for j in range(p):
            components[j] = centring @ smoothers[j] @ left_for(j)
    weights = np.full(n, 1 / n)
    for j in range(p):
        at_query = local_polynomial(columns[j], query[[j]], h, kernel, degree)
        weights += (at_query - smoothers[j].mean(axis=0)) @ left_for(j)
    return weights


def leave_one_out_error(x: Floats, y: Floats, weights_at: Callable[[Floats, Floats], Floats]) -> float:
    """The mean of (y_i - the fit at x_i without i)^2. `weights_at(x, query)` is one of the estimators above."""
    errors = []
    for i in range(len(y)):
        others = np.arange(len(y)) != i
        errors.append(y[i] - weights_at(x[others], x[i]) @ y[others])
    return float(np.mean(np.square(errors)))
