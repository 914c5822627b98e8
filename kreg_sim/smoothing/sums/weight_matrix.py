"""Every observation's weight at a run of queries and at every bandwidth."""

import math
from typing import TypeGuard

import numpy as np

from kreg_sim.arrays import Floats, Ints
from kreg_sim.compiled import compiled, subroutine
from kreg_sim.smoothing.kernels import CompactKernel, GaussianKernel, Kernel
from kreg_sim.smoothing.sums.geometry import squared_distances

MOST_FLOATS = 2**27
_EXP_SERIES = tuple(math.log(2) ** k / math.factorial(k) for k in range(12, -1, -1))
_DISTANCES, _GAUSSIAN, _COMPACT = range(3)


def is_a_small_power(kernel: Kernel) -> TypeGuard[CompactKernel]:
    """Whether it is (1 - |u|^power)^exponent with both at most 3, as the compiled loop spells out."""
    return isinstance(kernel, CompactKernel) and kernel.exponent is not None and max(kernel.power, kernel.exponent) <= 3


def fill_weights(kernel: Kernel, x: Floats, queries: Floats, left_out: Ints, h: Floats, out: Floats) -> Floats:
    """Fill out (queries, bandwidths, n) for x (p, n), as `Kernel.relative` would. Returns each query's distance
    from its nearest observation."""
    if isinstance(kernel, GaussianKernel):
        distances = _fill(x, queries, left_out, h, _GAUSSIAN, 0, 0, 0.0, out)
    elif is_a_small_power(kernel):
        distances = _fill(x, queries, left_out, h, _COMPACT, kernel.power, kernel.exponent, kernel.radius, out)
    else:
        distances = _fill(x, queries, left_out, h, _DISTANCES, 0, 0, 0.0, out)
        nearest = out.min(axis=2, keepdims=True) if math.isfinite(kernel.tail) else np.zeros_like(out[:, :, :1])
        skipping = np.flatnonzero(left_out >= 0)
        out[skipping, :, left_out[skipping]] = nearest[skipping, :, 0]
        step = max(1, 2**14 // out[0].size)  # NumPy is quickest on pieces that stay in cache.
        for q in range(0, len(queries), step):
            out[q : q + step] = kernel.relative(out[q : q + step], nearest[q : q + step])
        out[skipping, :, left_out[skipping]] = 0.0
    return distances


@subroutine
def _half_to_the(power: float) -> float:
    """2^-power for power in [0, 400], in a form that vectorises, which the library's exp does not."""
    shifted = 2.0**52 + 1023 - power  # Rounds to a whole number, which is left in the low bits.
    rest, value = (2.0**52 + 1023 - shifted) - power, 0.0
    for coefficient in _EXP_SERIES:
        value = value * rest + coefficient
    return value * np.int64(np.float64(shifted).view(np.int64) << 52).view(np.float64)


@compiled
def _fill(
    x: Floats,
    queries: Floats,
    left_out: Ints,
    h: Floats,
    kind: int,
    power: int,
    exponent: int,
    radius: float,
    out: Floats,
) -> Floats:
    n = x.shape[1]
    d, nearest = np.empty(n), np.empty(len(queries))
    for q in range(len(queries)):
        least = squared_distances(x, queries[q], left_out[q], d)
        nearest[q] = np.sqrt(least)
        if kind == _DISTANCES or power % 2:
            for i in range(n):
                d[i] = np.sqrt(d[i]) * (d[i] if power == 3 else 1.0)
        for k in range(len(h)):
            weights = out[q, k]
            if kind == _GAUSSIAN:
                rate = 1 / (2 * np.log(2) * h[k] ** 2)
                for i in range(n):
                    weights[i] = _half_to_the(min((d[i] - least) * rate, 400.0))
            elif kind == _COMPACT:
                edge, rate = (radius * h[k]) ** power, 1 / h[k] ** power
                for i in range(n):
                    base = 1 - d[i] * rate
                    value = (
                        (base if exponent > 0 else 1.0)
                        * (base if exponent > 1 else 1.0)
                        * (base if exponent > 2 else 1.0)
                    )
                    weights[i] = value if d[i] <= edge else 0.0
            else:
                rate = 1 / h[k]
                for i in range(n):
                    weights[i] = d[i] * rate
    return nearest
