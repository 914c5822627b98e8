"""A sine for the built-in truths. NumPy's takes one number at a time, and would be much of a study's work."""

import math

import numpy as np

from kreg_sim.arrays import Floats, packed
from kreg_sim.compiled import compiled_in_place

# Taylor's series of sin(2 pi t) / t in t^2, from the highest power. Up to a quarter turn it is exact to the last bit.
_SERIES = tuple((-1) ** k * math.tau ** (2 * k + 1) / math.factorial(2 * k + 1) for k in range(10, -1, -1))


def wave(turns: Floats) -> Floats:
    """sin(2 pi turns)."""
    out = np.empty(turns.shape)
    _fill(packed(turns).ravel(), out.ravel())
    return out


@compiled_in_place
def _fill(turns: Floats, out: Floats) -> None:
    for i in range(len(turns)):
        part = turns[i] - np.rint(turns[i])
        t = min(abs(part), 0.5 - abs(part))  # The sine is symmetric about a quarter turn.
        value = 0.0
        for coefficient in _SERIES:
            value = value * (t * t) + coefficient
        out[i] = math.copysign(value * t, part)
