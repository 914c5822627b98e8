"""A local polynomial's fit with its sandwich variance, sum l_i^2 r_i^2 / (1 - leverage_i).

r_i is the residual from the window's own polynomial.
"""

import numpy as np

from kreg_sim.arrays import Floats, packed
from kreg_sim.compiled import compiled
from kreg_sim.smoothing.kernels import Kernel
from kreg_sim.smoothing.monomials import term_values

_WEIGHTS_AT_ONCE = 2**16


def sandwich_fits(x: Floats, y: Floats, queries: Floats, bandwidths: Floats, kernel: Kernel, degree: int) -> Floats:
    """(3, sets, bandwidths, queries): the fit, its variance, and Satterthwaite's degrees of freedom for that.

    x is (sets, n, p), y is (sets, n) and the bandwidths are (sets, bandwidths). All three are NaN where a window
    leaves no residual.
    """
    (sets, n, p), count = x.shape, bandwidths.shape[1]
    out, step = np.empty((3, sets, count, len(queries))), max(1, _WEIGHTS_AT_ONCE // (n * count))
    for q, query in enumerate(queries):
        offsets = x - query
        distances = np.sqrt(np.einsum("sip,sip->si", offsets, offsets))
        # In order of distance, each window is the start of the row.
        order = np.argsort(distances, axis=1)
        distances = np.take_along_axis(distances, order, 1)
        within = (0 if kernel.has_edge else distances[:, :1]) + kernel.reach * bandwidths.max() * (1 + 1e-9)
        width = max(1, int((distances <= within).sum(axis=1).max()))
        order, distances = order[:, :width], distances[:, :width]
        near = np.take_along_axis(offsets, order[:, :, None], 1)
        terms = packed(term_values(near.reshape(-1, p).T, degree).T.reshape(sets, width, -1))
        responses = packed(np.take_along_axis(y, order, 1))
        for first in range(0, sets, step):
            some = slice(first, first + step)
            u = distances[some, None] / bandwidths[some, :, None]
            out[:, some, :, q] = _windows(packed(kernel.relative(u, u[:, :, :1])), terms[some], responses[some])
    return out


@compiled
def _windows(heights: Floats, terms: Floats, y: Floats) -> Floats:
    """heights (sets, bandwidths, points), terms (sets, points, terms) and y (sets, points)."""
    sets, count, width = heights.shape
    size, out = terms.shape[2], np.full((3, sets, count), np.nan)
    basis, residuals = np.empty((size + 1, width)), np.empty(width)
    leverage, weight, at_query = np.empty(width), np.empty(width), np.empty(size)
    for s in range(sets):
        for k in range(count):
            mass, end = heights[s, k], width
            while end and mass[end - 1] == 0:
                end -= 1
            for i in range(end):
                residuals[i], leverage[i], weight[i] = y[s, i], 0.0, 0.0
            centre, is_determined = 0.0, end > size
            # Make the terms orthonormal under the kernel, one at a time, and take each out of y.
            for t in range(size if is_determined else 0):
                term, at_query[t], first = basis[t], 1.0 if t == 0 else 0.0, 0.0
                for i in range(end):
                    term[i] = terms[s, i, t]
                    first += abs(mass[i]) * term[i] ** 2
                for earlier in range(t):
                    other, overlap = basis[earlier], 0.0
                    for i in range(end):
                        overlap += mass[i] * term[i] * other[i]
                    for i in range(end):
                        term[i] -= overlap * other[i]
                    at_query[t] -= overlap * at_query[earlier]
                square = along = 0.0
                for i in range(end):
                    square += mass[i] * term[i] ** 2
                    along += mass[i] * term[i] * residuals[i]
                if not square > 1e-14 * first:
                    is_determined = False
                    break
                scale = 1 / np.sqrt(square)
                at_query[t] *= scale
                for i in range(end):
                    term[i] *= scale
                    residuals[i] -= along * scale * term[i]
                    leverage[i] += mass[i] * term[i] ** 2
                    weight[i] += mass[i] * term[i] * at_query[t]
                centre += along * scale * at_query[t]
            if is_determined:
                variance = second = fourth = 0.0
                for i in range(end):
                    square = weight[i] ** 2
                    variance += square * residuals[i] ** 2 / max(1 - leverage[i], 1e-12)
                    second, fourth = second + square, fourth + square**2
                out[0, s, k], out[1, s, k], out[2, s, k] = centre, variance, second**2 / fourth
    return out
