"""Gaussian sums on a line for points that far outnumber the bandwidths that fit in their range.

The line is cut into cells one bandwidth wide. Between any two cells the kernel is, to the last bit, a
polynomial in the two positions within them, so moments per cell map to a polynomial per cell: the fast Gauss
transform, at a few nanoseconds a point.
"""

import math
from collections.abc import Sequence
from functools import cache
from typing import Any

import numpy as np
from numpy.polynomial import hermite_e
from scipy.special import comb

from kreg_sim.arrays import Floats, Ints, aligned, packed
from kreg_sim.compiled import LANES, compiled, compiled_in_place, inlined, item, load, splat, store, subroutine, totals
from kreg_sim.lane_math import first_powers
from kreg_sim.smoothing.sums.request import whole_lanes

_ORDER = 20
_REACH = 9  # cells
_PARTS, _ORDER_IN_A_PART = 16, 8
_PLACED_AT_ONCE = 512


def pays(length: float, observations: int, queries: int) -> bool:
    """`length` is the data's extent in bandwidths. A cell costs about as much as this many points on a grid."""
    return 16 * (length + 2) < observations + queries


@cache
def _translations(top: int) -> Floats:
    """[offset and source power, term k and target power]: the Taylor series of u^k exp(-u^2 / 2) about each
    offset between cells, in u = offset + s - t."""
    offsets, s, t = np.arange(-_REACH, _REACH + 1.0), np.arange(_ORDER)[:, None], np.arange(_ORDER)
    factorials = np.array([float(math.factorial(power)) for power in range(_ORDER)])
    # The m-th derivative of He_j(u) exp(-u^2 / 2) is (-1)^m He_(j + m)(u) exp(-u^2 / 2).
    functions = hermite_e.hermevander(offsets, top + 2 * _ORDER) * np.exp(-(offsets[:, None] ** 2) / 2)
    blocks = [
        sum(share * functions[:, j + s + t] for j, share in enumerate(hermite_e.poly2herme([0] * k + [1])))
        * (-1.0) ** s
        for k in range(top + 1)
    ]
    return (np.stack(blocks, axis=2) / (factorials[:, None, None] * factorials)).reshape(len(offsets) * _ORDER, -1)


@cache
def _from_parts() -> Floats:
    """[part and its power j, power k]: the terms of (centre + s / parts)^k, by the binomial theorem."""
    centres = (np.arange(_PARTS) + 0.5) / _PARTS - 0.5
    j, k = np.arange(_ORDER_IN_A_PART)[:, None], np.arange(_ORDER)
    terms = comb(k, j) * centres[:, None, None] ** np.maximum(k - j, 0) / float(_PARTS) ** j
    return terms.reshape(-1, _ORDER)


class GaussTransform:
    """Sums over x of column * u^k exp(-u^2 / 2), with u = (x - place) / h, at each place. x and the places all lie
    between `low` and `high`."""

    def __init__(self, x: Floats, places: Floats, h: float, low: float, high: float) -> None:
        # With a cell centred on the data, data much narrower than h keep their precision.
        self.x, self.h, self.middle = packed(x), h, (low + high) / 2
        self.places = packed((places - self.middle) / h)
        self.half = int(max(high - self.middle, self.middle - low) / h + 0.5 + 1e-9)

    def sums(self, columns: Floats, tops: Sequence[int], unit: float = 1.0) -> Floats:
        """A line of places for each of the columns (columns, n) and, within that, for k = 0 to its top, which may
        be -1. The powers are of u / unit."""
        cells, reach = 2 * self.half + 1, min(_REACH, 2 * self.half)
        used = [column for column, top in enumerate(tops) if top >= 0]
        moments = self._moments(packed(columns), np.array(used), cells + 2 * reach)
        span = (2 * reach + 1) * _ORDER
        around = np.ndarray((len(used), cells, span), float, moments, 0, moments.strides).copy()
        polynomials = [
            of_column @ _translations(tops[column])[(_REACH - reach) * _ORDER :][:span]
            for column, of_column in zip(used, around, strict=True)
        ]
        scales = np.array([unit**-k for top in tops for k in range(top + 1)])
        out = np.empty((len(scales), whole_lanes(len(self.places))))
        _evaluate(self.places, np.concatenate(polynomials, axis=1), scales, out)
        return out[:, : len(self.places)]

    def _moments(self, columns: Floats, used: Ints, cells: int) -> Floats:
        """(used, cells, powers). Where cells are crowded, each is cut into parts, which need far fewer powers."""
        is_crowded = self.half > 0 and len(self.x) >= 20 * _PARTS * cells
        parts, order, shift = (_PARTS, _ORDER_IN_A_PART, -0.5) if is_crowded else (1, _ORDER, 0.0)
        moments = aligned(len(used), cells * parts, order)
        moments.fill(0.0)
        _add_powers(self.x, self.middle, parts / self.h, shift, columns, used, moments)
        return moments.reshape(len(used), cells, -1) @ _from_parts() if is_crowded else moments


@compiled
def _add_powers(
    x: Floats, middle: float, density: float, shift: float, columns: Floats, used: Ints, moments: Floats
) -> None:
    """The middle cell of `moments` is that where (x - middle) * density + shift is about zero."""
    _, cells, order = moments.shape
    offsets, starts = np.empty(_PLACED_AT_ONCE), np.empty(_PLACED_AT_ONCE, np.int64)
    for first in range(0, len(x), _PLACED_AT_ONCE):
        some = x[first : first + _PLACED_AT_ONCE]
        for i in range(len(some)):
            position = (some[i] - middle) * density + shift
            offsets[i], starts[i] = position - np.rint(position), (int(np.rint(position)) + cells // 2) * order
        for j in range(len(used)):
            values, out = columns[used[j], first : first + len(some)], moments[j]
            if order == _ORDER:  # With the order known, the compiler unrolls the inner loop.
                _add_powers_up_to(np.int64(_ORDER), offsets, starts, values, out)
            else:
                _add_powers_up_to(np.int64(_ORDER_IN_A_PART), offsets, starts, values, out)


@inlined
def _add_powers_up_to(order: int, offsets: Floats, starts: Ints, values: Floats, out: Floats) -> None:
    for i in range(len(values)):
        powers, square = first_powers(offsets[i]) * splat(values[i]), splat(offsets[i]) * splat(offsets[i])
        at = starts[i]
        for block in range(0, order, LANES):
            store(out, at + block, load(out, at + block) + powers)
            powers *= square * square


@compiled_in_place
def _evaluate(positions: Floats, polynomials: Floats, scales: Floats, out: Floats) -> None:
    """`polynomials` is (cells, lines and powers). Four places go together, and past the end the last stands in."""
    last, width = len(positions) - 1, out.shape[1]
    for i in range(0, len(positions), LANES):
        a, b = _placed(item(positions, i), polynomials), _placed(item(positions, min(i + 1, last)), polynomials)
        c = _placed(item(positions, min(i + 2, last)), polynomials)
        d = _placed(item(positions, min(i + 3, last)), polynomials)
        for line in range(len(scales)):
            values = totals(
                _terms(polynomials, line, *a),
                _terms(polynomials, line, *b),
                _terms(polynomials, line, *c),
                _terms(polynomials, line, *d),
            )
            store(out, line * width + i, values * splat(scales[line]))


@subroutine
def _placed(position: float, polynomials: Floats) -> tuple[int, Any, Any]:
    """Where its cell's polynomials start, and the first powers and the fourth of its place in the cell."""
    cell = np.rint(position)
    t = position - cell
    return (int(cell) + len(polynomials) // 2) * polynomials.shape[1], first_powers(t), splat((t * t) * (t * t))


@subroutine
def _terms(polynomials: Floats, line: int, start: int, powers: Any, fourth: Any) -> Any:
    """Lanes that add up to the polynomial's value."""
    at = start + line * _ORDER
    value = load(polynomials, at + _ORDER - LANES)
    for block in range(_ORDER - 2 * LANES, -1, -LANES):
        value = value * fourth + load(polynomials, at + block)
    return value * powers
