"""Local polynomials from the whole matrix of weights, in one basis for all queries.

This visits every pair at every bandwidth, but as large matrix products. It wins where there are few
observations, few bandwidths or many terms, and for a user's own kernel. One basis is well conditioned only if
the windows are not much smaller than the data.
"""

import numpy as np

from kreg_sim.arrays import SMALL_PRODUCT, Floats, aligned
from kreg_sim.compiled import LANES, compiled_in_place, item, load, splat, store, totals
from kreg_sim.smoothing.kernels import CompactKernel
from kreg_sim.smoothing.monomials import products, term_count, term_values
from kreg_sim.smoothing.normal_equations import solve_normal_equations
from kreg_sim.smoothing.sums.request import EPSILON, REMOTE, Request, whole_lanes
from kreg_sim.smoothing.sums.weight_matrix import MOST_FLOATS, fill_weights

# The weights stay in cache, unless they would be too few rows for a quick product with few features, or with many.
_WEIGHTS_AT_ONCE, _FEW_FEATURES, _ROWS_FOR_FEW, _ROWS_FOR_MANY = 2**17, 64, 48, 256
_NO_PENALTIES, _NO_ROWS = np.empty((0, 0)), np.empty(0, np.int64)


def dense_fits(request: Request, degree: int, responses: int, variance_columns: list[int]) -> Floats:
    """The lines (fits, variances, leverage, squared relative error), each (sets, bandwidths, queries)."""
    fitter = _Fitter(request, degree, responses, variance_columns)
    return np.stack([fitter.lines_of(index) for index in range(len(request.x))], axis=1)


class _Fitter:
    """It fits `step` queries at a time, in arrays that it keeps. Fits are numbered by query, then by bandwidth."""

    def __init__(self, request: Request, degree: int, responses: int, variance_columns: list[int]) -> None:
        self.request, self.degree, self.responses, self.variance_columns = request, degree, responses, variance_columns
        (_, count, queries), n = request.shape, request.n
        self.terms, self.moments = term_count(request.p, degree), term_count(request.p, 2 * degree)
        height = self.moments + responses * self.terms
        has_few = height <= _FEW_FEATURES
        rows = min(_ROWS_FOR_FEW, 4 * height) if has_few else _ROWS_FOR_MANY
        in_cache = _WEIGHTS_AT_ONCE // (2 * n if degree else n)  # A polynomial's features take as much room again.
        self.step = min(queries, max(1, max(in_cache, min(rows, MOST_FLOATS // 8 // n)) // count))
        self.stretches = 1 + n * height * self.step * count // SMALL_PRODUCT if has_few else 1
        width = self.stretches * whole_lanes(-(-n // self.stretches))
        self.basis = np.zeros((self.terms, width))
        self.features = np.zeros((width, height), order="C" if has_few else "F")
        self.weights = aligned(self.step, count, width)
        self.noise = np.zeros(width)
        self.table = np.ones((height + 1, whole_lanes(self.step * count)))

    def lines_of(self, index: int) -> Floats:
        """(lines, bandwidths, queries), for one set."""
        request, step, (_, count, queries) = self.request, self.step, self.request.shape
        starts, size = range(0, queries, step), step * count
        at_queries = np.zeros((self.terms, len(starts) * step))
        at_queries[:, :queries] = self._take_data(index)
        targets = np.zeros((len(starts), self.terms, self.table.shape[1]))
        targets[:, :, :size] = np.repeat(at_queries, count, axis=1).reshape(self.terms, -1, size).swapaxes(0, 1)
        solved = np.zeros((len(starts), self.responses + self.terms + 1, self.table.shape[1]))
        variances, nearest = np.zeros((len(starts), len(self.variance_columns), solved.shape[2])), np.empty(queries)
        # A compact kernel's weights are exact to the last bit of 1, not of themselves.
        least_mass = request.columns[index, 0].max() if isinstance(request.kernel, CompactKernel) else 0.0

        for part, start in enumerate(starts):
            weights = self.weights[: queries - start]
            nearest[start : start + step] = fill_weights(request, index * queries + start, request.bandwidths, weights)
            weights = weights.reshape(-1, weights.shape[2])
            self._solve(weights, least_mass, targets[part], solved[part])
            self._add_variances(index, weights, solved[part, self.responses : -1], variances[part])

        fits, beta, doubt = np.split(solved[:, :, :size], [self.responses, -1], axis=1)
        leverage = (beta * targets[:, :, :size]).sum(axis=1, keepdims=True)
        lines = np.concatenate([fits, variances[:, :, :size], leverage, doubt], axis=1)
        lines = lines.swapaxes(0, 1).reshape(lines.shape[1], -1, count)[:, :queries]
        lines[-1, nearest[:, None] > REMOTE * request.bandwidths] = np.inf
        return lines.swapaxes(1, 2)

    def _take_data(self, index: int) -> Floats:
        """Fill the basis and the features. Returns the basis at the queries."""
        x, columns, n = self.request.x[index], self.request.columns[index], self.request.n
        centre, spread = (x.mean(axis=1, keepdims=True), x.std(axis=1, keepdims=True)) if self.degree else (0.0, 1.0)
        unit = np.where(spread > 0, 2 * spread, 1.0)
        powers = term_values((x - centre) / unit, 2 * self.degree)
        self.basis[:, :n] = powers[: self.terms]
        features = self.features[:n].T
        np.multiply(powers, columns[0], out=features[: self.moments])
        for response, start in enumerate(range(self.moments, len(features), self.terms), 1):
            np.multiply(powers[: self.terms], columns[response], out=features[start : start + self.terms])
        return term_values((self.request.queries.T - centre) / unit, self.degree)

    def _solve(self, weights: Floats, least_mass: float, targets: Floats, out: Floats) -> None:
        by_stretch = weights.reshape(len(weights), self.stretches, -1).swapaxes(0, 1)
        sums = by_stretch @ self.features.reshape(self.stretches, by_stretch.shape[2], -1)
        self.table[:-1, : len(weights)] = (sums.sum(axis=0) if self.stretches > 1 else sums[0]).T
        self.table[-1] = 4 * EPSILON * (np.abs(self.table[0]) + least_mass)
        pairs, is_signed = products(self.request.p, self.degree), self.request.kernel.goes_negative
        solve_normal_equations(self.table, pairs, _NO_PENALTIES, targets, self.responses, _NO_ROWS, 1.0, is_signed, out)

    def _add_variances(self, index: int, weights: Floats, beta: Floats, out: Floats) -> None:
        for column, line in zip(self.variance_columns, out, strict=True):
            self.noise[: self.request.n] = self.request.columns[index, column]
            _sum_squares(weights, beta, self.basis, self.noise, line)


@compiled_in_place
def _sum_squares(weights: Floats, beta: Floats, basis: Floats, noise: Floats, out: Floats) -> None:
    """For each row, the sum of noise * (weight * polynomial)^2, whose coefficients are that column of `beta`.
    Four rows share each load of the basis. Past the end, the last stands in."""
    (rows, width), terms = weights.shape, len(basis)
    for row in range(0, rows, LANES):
        second, third, fourth = min(row + 1, rows - 1), min(row + 2, rows - 1), min(row + 3, rows - 1)
        sum_a = sum_b = sum_c = sum_d = splat(0.0)
        for i in range(0, width, LANES):
            a = b = c = d = splat(0.0)
            for term in range(terms):
                value, at = load(basis, term * width + i), term * beta.shape[1] + row
                a, b = a + value * splat(item(beta, at)), b + value * splat(item(beta, at + 1))
                c, d = c + value * splat(item(beta, at + 2)), d + value * splat(item(beta, at + 3))
            a, b = a * load(weights, row * width + i), b * load(weights, second * width + i)
            c, d = c * load(weights, third * width + i), d * load(weights, fourth * width + i)
            variance = load(noise, i)
            sum_a, sum_b = sum_a + a * a * variance, sum_b + b * b * variance
            sum_c, sum_d = sum_c + c * c * variance, sum_d + d * d * variance
        store(out, row, totals(sum_a, sum_b, sum_c, sum_d))
