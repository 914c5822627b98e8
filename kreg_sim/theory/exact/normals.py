"""Points from normal distributions about each query, cut to the design's support, for `shells.in_space`."""

import math
from functools import cache

import numpy as np
from scipy.special import ndtr, ndtri

from kreg_sim.arrays import Floats, packed
from kreg_sim.compiled import compiled_in_place, inlined, item

# The quantile function is tabled in pieces, which a float's exponent and the first bits of its mantissa number.
_SHIFT, _SMALLEST = 52 - 6, 2.0**-60
_FIRST = int(np.float64(_SMALLEST).view(np.int64)) >> _SHIFT


def draw_normals(u: Floats, queries: Floats, scales: Floats, support: tuple[float, float], out: Floats) -> Floats:
    """Fill out (queries, scales, 2 * pairs, p) with the offsets from each query, for u (queries, scales, pairs, p) and
    then for 1 - u. Returns the logarithm of each distribution's normalising constant."""
    (low, high), centre, spread = support, queries[:, None], scales[:, None]
    below = ndtr((low - centre) / spread)
    kept = ndtr((high - centre) / spread) - below
    _fill(u, packed(below), packed(kept), scales, _quantile_table(), out)
    return np.log(math.sqrt(2 * math.pi) * spread * kept).sum(axis=2)


@cache
def _quantile_table() -> Floats:
    """(pieces, 5): each one's start, and a cubic in the distance from that. It is good to 1e-9, and ten times as quick
    as SciPy's."""
    ends = (np.arange(_FIRST, (int(np.float64(0.5).view(np.int64)) >> _SHIFT) + 2) << _SHIFT).view(np.float64)
    values, widths = ndtri(ends), np.diff(ends)
    slopes, chords = math.sqrt(2 * math.pi) * np.exp(values**2 / 2), np.diff(values) / widths
    second = (3 * chords - 2 * slopes[:-1] - slopes[1:]) / widths
    third = (slopes[:-1] + slopes[1:] - 2 * chords) / widths**2
    return np.column_stack([ends[:-1], values[:-1], slopes[:-1], second, third])


@inlined
def _quantile(probability: float, table: Floats) -> float:
    tail = max(min(probability, 1 - probability), _SMALLEST)
    row = 5 * ((np.float64(tail).view(np.int64) >> _SHIFT) - _FIRST)
    d = tail - item(table, row)
    value = item(table, row + 1) + d * (item(table, row + 2) + d * (item(table, row + 3) + d * item(table, row + 4)))
    return math.copysign(value, probability - 0.5)


@compiled_in_place
def _fill(u: Floats, below: Floats, kept: Floats, scales: Floats, table: Floats, out: Floats) -> None:
    count, _, pairs, p = u.shape
    for q in range(count):
        for s in range(len(scales)):
            for axis in range(p):
                start, share, scale = below[q, s, axis], kept[q, s, axis], scales[s]
                for i in range(pairs):
                    out[q, s, i, axis] = scale * _quantile(start + share * u[q, s, i, axis], table)
                    out[q, s, pairs + i, axis] = scale * _quantile(start + share * (1 - u[q, s, i, axis]), table)
