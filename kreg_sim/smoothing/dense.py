"""Local polynomials from the whole matrix of weights, in one basis for all queries.

This visits every pair at every bandwidth, but as large matrix products. It wins where there are few
observations, few bandwidths or many terms, and for a user's own kernel. One basis is well conditioned only if
the windows are not much smaller than the data.
"""

import numpy as np

from kreg_sim.arrays import Floats, packed
from kreg_sim.compiled import LANES, compiled, load, splat, total
from kreg_sim.smoothing.kernels import CompactKernel
from kreg_sim.smoothing.monomials import products, term_count, term_values
from kreg_sim.smoothing.normal_equations import solve_normal_equations
from kreg_sim.smoothing.sums.request import EPSILON, REMOTE, Request, whole_lanes
from kreg_sim.smoothing.sums.weight_matrix import MOST_FLOATS, fill_weights

_WEIGHTS_AT_ONCE = 2**17


def dense_fits(request: Request, degree: int, responses: int, variance_columns: list[int]) -> Floats:
    """The lines (fits, variances, leverage, squared relative error), each (sets, bandwidths, queries)."""
    (_, count, queries), (_, p, n) = request.shape, request.x.shape
    terms, moments = term_count(p, degree), term_count(p, 2 * degree)
    # With many terms, the matrix products need more rows to run at speed than fit in cache.
    step = min(queries, max(1, max(_WEIGHTS_AT_ONCE // n, min(4 * moments, 256, MOST_FLOATS // 8 // n)) // count))
    weights, out = np.empty((step, count, n)), np.empty((responses + len(variance_columns) + 2, *request.shape))
    heights = moments + responses * terms + 1, terms, responses + terms + 1
    table, targets, solved = (np.ones((height, whole_lanes(step * count))) for height in heights)
    polynomials = np.empty((step * count if variance_columns and degree else 0, n))
    for index, (x, columns) in enumerate(zip(request.x, request.columns, strict=True)):
        centre, spread = (x.mean(axis=1, keepdims=True), x.std(axis=1, keepdims=True)) if degree else (0.0, 1.0)
        spread = np.where(spread > 0, 2 * spread, 1.0)
        basis, at = (
            term_values((x - centre) / spread, 2 * degree),
            term_values((request.queries.T - centre) / spread, degree),
        )
        features = np.empty((len(table) - 1, n))
        np.multiply(basis, columns[0], out=features[:moments])
        np.multiply(
            basis[:terms], columns[1 : 1 + responses, None], out=features[moments:].reshape(responses, terms, n)
        )
        # A compact kernel's weights are exact to the last bit of 1, not of themselves.
        rounding = 4 * EPSILON * columns[0].max() * isinstance(request.kernel, CompactKernel)
        for start in range(0, queries, step):
            some = slice(start, min(start + step, queries))
            nearest = fill_weights(request, index * queries + start, request.bandwidths, weights[: some.stop - start])
            w = weights[: some.stop - start].reshape(-1, n)
            np.matmul(features, w.T, out=table[:-1, : len(w)])
            targets[:, : len(w)] = np.repeat(at[:, some], count, axis=1)
            table[-1] = rounding + 4 * EPSILON * np.abs(table[0])
            table[-1, np.flatnonzero(nearest[:, None] > REMOTE * request.bandwidths)] = np.inf
            solve_normal_equations(
                table, products(p, degree), np.empty((0, 0)), targets, responses, np.empty(0, np.int64), 1.0, solved
            )
            fits, beta, doubt = solved[:responses, : len(w)], solved[responses:-1, : len(w)], solved[-1:, : len(w)]
            # A weight is the kernel times a polynomial. A mean's is a constant, which is put in afterwards.
            if variance_columns and degree:
                np.matmul(packed(beta.T), basis[:terms], out=polynomials[: len(w)])
            variances = np.empty((len(variance_columns), len(w)))
            for column, line in zip(variance_columns, variances, strict=True):
                _sum_squares(w, polynomials, columns[column], line)
            variances *= 1.0 if degree else beta**2
            lines = np.concatenate([fits, variances, (beta * targets[:, : len(w)]).sum(axis=0, keepdims=True), doubt])
            out[:, index, :, some] = lines.reshape(len(lines), -1, count).swapaxes(1, 2)
    return out


@compiled
def _sum_squares(weights: Floats, factors: Floats, column: Floats, out: Floats) -> None:
    """For each row, the sum of column * (weight * factor)^2. There may be no factors."""
    n, whole = len(column), len(column) - len(column) % (2 * LANES)
    for row in range(len(out)):
        first = second = splat(0.0)
        for i in range(0, whole, 2 * LANES):
            a, b = load(weights, row * n + i), load(weights, row * n + i + LANES)
            if len(factors):
                a, b = a * load(factors, row * n + i), b * load(factors, row * n + i + LANES)
            first, second = first + a * a * load(column, i), second + b * b * load(column, i + LANES)
        out[row] = total(first + second)
        for i in range(whole, n):
            out[row] += column[i] * (weights[row, i] * (factors[row, i] if len(factors) else 1.0)) ** 2
