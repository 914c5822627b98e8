"""A local polynomial's fit with its sandwich variance, sum l_i^2 r_i^2 / (1 - leverage_i).

r_i is the residual from the window's own polynomial.
"""

from itertools import product

import numpy as np

from kreg_sim.arrays import Floats, packed
from kreg_sim.compiled import compiled
from kreg_sim.lane_math import inner
from kreg_sim.smoothing.kernels import NEGLIGIBLE, Kernel
from kreg_sim.smoothing.monomials import term_values

_WEIGHTS_AT_ONCE = 2**16


def sandwich_fits(x: Floats, y: Floats, queries: Floats, bandwidths: Floats, kernel: Kernel, degree: int) -> Floats:
    """(3, sets, bandwidths, queries): the fit, its variance, and Satterthwaite's degrees of freedom for that.

    x is (sets, n, p), y is (sets, n) and the bandwidths are (sets, bandwidths). All three are NaN where a window
    leaves no residual.
    """
    (sets, n, p), count = x.shape, bandwidths.shape[1]
    out, step = np.empty((3, sets, count, len(queries))), max(1, _WEIGHTS_AT_ONCE // (n * count))
    by_axis, y = packed(np.moveaxis(x, 2, 0)), packed(y)
    for first, (q, query) in product(range(0, sets, step), enumerate(queries)):
        some = slice(first, first + step)
        offsets = by_axis[:, some] - query[:, None, None]
        u = np.sqrt(np.einsum("psi,psi->si", offsets, offsets))[:, None] / bandwidths[some, :, None]
        heights = packed(kernel.relative(u, u.min(axis=2, keepdims=True)))
        terms = term_values(offsets.reshape(p, -1), degree).reshape(-1, len(heights), n)
        out[:, some, :, q] = _windows(heights, packed(terms), y[some])
    return out


@compiled
def _windows(heights: Floats, terms: Floats, y: Floats) -> Floats:
    """heights (sets, bandwidths, points), terms (terms, sets, points) and y (sets, points)."""
    (sets, count, n), size = heights.shape, len(terms)
    out, inside, at_query = np.full((3, sets, count), np.nan), np.empty(n, np.int64), np.empty(size)
    basis, mass, residuals, leverage, weight = np.empty((size, n)), np.empty(n), np.empty(n), np.empty(n), np.empty(n)
    for s in range(sets):
        for k in range(count):
            end = 0
            for i in range(n):
                inside[np.uint64(end)] = i
                end += abs(heights[s, k, i]) > NEGLIGIBLE
            for i in range(end):
                point = np.uint64(inside[i])
                mass[i], residuals[i], leverage[i], weight[i] = heights[s, k, point], y[s, point], 0.0, 0.0
            centre, is_determined = 0.0, end > size
            # Make the terms orthonormal under the kernel, one at a time, and take each out of y.
            for t in range(size if is_determined else 0):
                term, at_query[t], first = basis[t], 1.0 if t == 0 else 0.0, 0.0
                for i in range(end):
                    term[i] = terms[t, s, np.uint64(inside[i])]
                    first += abs(mass[i]) * term[i] ** 2
                for earlier in range(t):
                    other, overlap = basis[earlier], inner(term, basis[earlier], mass, end)
                    for i in range(end):
                        term[i] -= overlap * other[i]
                    at_query[t] -= overlap * at_query[earlier]
                square, along = inner(term, term, mass, end), inner(term, residuals, mass, end)
                if not square > 1e-14 * first:
                    is_determined = False
                    break
                scale = 1 / np.sqrt(square)
                at_query[t] = share = at_query[t] * scale
                for i in range(end):
                    term[i] *= scale
                    residuals[i] -= along * scale * term[i]
                for i in range(end):
                    leverage[i] += mass[i] * term[i] ** 2
                    weight[i] += mass[i] * term[i] * share
                centre += along * scale * share
            if is_determined:
                variance = second = fourth = 0.0
                for i in range(end):
                    square = weight[i] ** 2
                    variance += square * residuals[i] ** 2 / max(1 - leverage[i], 1e-12)
                    second, fourth = second + square, fourth + square**2
                out[0, s, k], out[1, s, k], out[2, s, k] = centre, variance, second**2 / fourth
    return out
