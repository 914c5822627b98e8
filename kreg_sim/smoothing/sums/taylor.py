"""Gaussian sums on a line for points that far outnumber the bandwidths that fit in their range.

The line is cut into cells one bandwidth wide. Between any two cells the kernel is, to the last bit, a
polynomial in the two positions within them, so moments per cell map to a polynomial per cell: the fast Gauss
transform, at a few nanoseconds a point.
"""

import math
from functools import cache

import numpy as np
from numpy.polynomial import hermite_e
from scipy.special import comb

from kreg_sim.arrays import Floats, packed
from kreg_sim.compiled import LANES, compiled, inlined, lanes, load, splat, store, total

_ORDER = 20
_REACH = 9  # cells
_PARTS, _ORDER_IN_A_PART = 16, 8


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

    def sums(self, column: Floats, top: int) -> Floats:
        """(top + 1, places), for k = 0 to top."""
        cells, reach = 2 * self.half + 1, min(_REACH, 2 * self.half)
        moments = self._moments(packed(column), cells + 2 * reach)
        around = np.ndarray((cells, (2 * reach + 1) * _ORDER), float, moments, 0, moments.strides)
        translations = _translations(top)[(_REACH - reach) * _ORDER :][: around.shape[1]]
        return _evaluate(self.places, around.copy() @ translations)

    def _moments(self, column: Floats, cells: int) -> Floats:
        """Where cells are crowded, each is cut into parts, in which far fewer powers are needed."""
        if self.half == 0 or len(self.x) < 20 * _PARTS * cells:
            moments = np.zeros((cells, _ORDER))
            _add_powers(self.x, self.middle, 1 / self.h, 0.0, column, moments)
            return moments
        of_parts = np.zeros((cells * _PARTS, _ORDER_IN_A_PART))
        _add_powers(self.x, self.middle, _PARTS / self.h, -0.5, column, of_parts)
        return of_parts.reshape(cells, -1) @ _from_parts()


@compiled
def _add_powers(x: Floats, middle: float, density: float, shift: float, column: Floats, moments: Floats) -> None:
    """The middle row of `moments` is for the cell where (x - middle) * density + shift is about zero."""
    if moments.shape[1] == _ORDER:  # With the order known, the compiler unrolls the inner loop.
        _add_powers_up_to(_ORDER, x, middle, density, shift, column, moments)
    else:
        _add_powers_up_to(_ORDER_IN_A_PART, x, middle, density, shift, column, moments)


@inlined
def _add_powers_up_to(
    order: int, x: Floats, middle: float, density: float, shift: float, column: Floats, moments: Floats
) -> None:
    for i in range(len(x)):
        position = (x[i] - middle) * density + shift
        cell = np.rint(position)
        s, at = position - cell, (int(cell) + len(moments) // 2) * order
        powers = lanes(1.0, s, s * s, s * s * s) * splat(column[i])
        for block in range(0, order, LANES):
            store(moments, at + block, load(moments, at + block) + powers)
            powers *= splat((s * s) ** 2)


@compiled
def _evaluate(positions: Floats, polynomials: Floats) -> Floats:
    out = np.empty((polynomials.shape[1] // _ORDER, len(positions)))
    for k in range(len(out)):
        for i in range(len(positions)):
            cell = np.rint(positions[i])
            t, value = positions[i] - cell, splat(0.0)
            at = ((int(cell) + len(polynomials) // 2) * len(out) + k) * _ORDER
            for block in range(_ORDER - LANES, -1, -LANES):
                value = value * splat((t * t) ** 2) + load(polynomials, at + block)
            out[k, i] = total(value * lanes(1.0, t, t * t, t * t * t))
    return out
