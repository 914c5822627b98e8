"""Small functions on `Lanes` that several compiled loops share."""

import math
from typing import Any

from kreg_sim.arrays import Floats
from kreg_sim.compiled import LANES, as_exponent, item, lanes, load, splat, subroutine, total

_EXP_SERIES = tuple(math.log(2) ** k / math.factorial(k) for k in range(13))


@subroutine
def first_powers(t: float) -> Any:
    """1, t, t^2 and t^3. Arithmetic on whole lanes is quicker than filling them one by one."""
    odd = splat(t) * lanes(0.0, 1.0, 0.0, 1.0) + lanes(1.0, 0.0, 1.0, 0.0)
    high = splat(t) * lanes(0.0, 0.0, 1.0, 1.0) + lanes(1.0, 1.0, 0.0, 0.0)
    return odd * high * high


@subroutine
def half_to_the(power: Any) -> Any:
    """2^-power for lanes in [0, 400]. The library's exp takes one number at a time."""
    bias, c = splat(2.0**52 + 1023), _EXP_SERIES
    shifted = bias - power  # Rounds to a whole number, which is left in the low bits.
    rest = (bias - shifted) - power
    # In three parts, which the processor works on side by side.
    square = rest * rest
    low = splat(c[0]) + splat(c[1]) * rest + square * (splat(c[2]) + splat(c[3]) * rest)
    middle = splat(c[4]) + splat(c[5]) * rest + square * (splat(c[6]) + splat(c[7]) * rest)
    high = splat(c[8]) + splat(c[9]) * rest + square * (splat(c[10]) + splat(c[11]) * rest + square * splat(c[12]))
    return (low + square * square * (middle + square * square * high)) * as_exponent(shifted)


@subroutine
def inner(a: Floats, b: Floats, weights: Floats, length: int) -> float:
    """The sum of a * b * weights over their first `length` numbers."""
    whole, in_lanes = length - length % LANES, splat(0.0)
    for i in range(0, whole, LANES):
        in_lanes += load(a, i) * load(b, i) * load(weights, i)
    result: float = total(in_lanes)
    for i in range(whole, length):
        result += item(a, i) * item(b, i) * item(weights, i)
    return result
