"""Gaussian sums on a line for points that far outnumber the bandwidths that fit in their range.

The line is cut into cells one bandwidth wide. Between any two cells the kernel is, to the last bit, a
polynomial in the two positions within them, so moments per cell map to a polynomial per cell: the fast Gauss
transform, at a few nanoseconds a point.
"""

import math
from functools import cache

import numpy as np
from numpy.polynomial import hermite_e

from kreg_sim.arrays import Floats, packed
from kreg_sim.compiled import LANES, compiled, lanes, load, splat, store, total

_ORDER = 20
_REACH = 9  # cells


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


class GaussTransform:
    """Sums over x of column * u^k exp(-u^2 / 2), with u = (x - place) / h, at each place."""

    def __init__(self, x: Floats, places: Floats, h: float) -> None:
        low, high = min(x.min(), places.min()), max(x.max(), places.max())
        # With a cell centred on the data, data much narrower than h keep their precision.
        middle = (low + high) / 2
        self.x, self.places = packed((x - middle) / h), packed((places - middle) / h)
        self.half = int(max(high - middle, middle - low) / h + 0.5)

    def sums(self, column: Floats, top: int) -> Floats:
        """(top + 1, places), for k = 0 to top."""
        cells, reach = 2 * self.half + 1, min(_REACH, 2 * self.half)
        moments = np.zeros((cells + 2 * reach, _ORDER))
        _add_powers(self.x, packed(column), moments)
        around = np.ndarray((cells, (2 * reach + 1) * _ORDER), float, moments, 0, moments.strides)
        return _evaluate(
            self.places, around.copy() @ _translations(top)[(_REACH - reach) * _ORDER :][: around.shape[1]]
        )


@compiled
def _add_powers(positions: Floats, column: Floats, moments: Floats) -> None:
    for i in range(len(positions)):
        cell = np.rint(positions[i])
        s = positions[i] - cell
        powers, at = lanes(1.0, s, s * s, s * s * s) * splat(column[i]), (int(cell) + len(moments) // 2) * _ORDER
        for block in range(0, _ORDER, LANES):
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
