"""Which points of a series a slope is fitted to. No rule here looks at the expected slope.

Logarithms are arrays (points, 1 + groups), as jackknife.py has them.
"""

import numpy as np

from kreg_sim.arrays import Bools, Floats, Ints
from kreg_sim.jackknife import standard_error

MIN_SPAN = 1.7
# A curve has bent once its slope has changed by this share.
_MOST_BEND = 0.12
_NOISY = 0.05  # a relative standard error


def slope_weights(x: Floats) -> Floats:
    """The least-squares slope against log x is the sum of these times the values."""
    centred = np.log(x) - np.log(x).mean()
    return centred / (centred @ centred)


def step_slopes(x: Floats, log_y: Floats) -> Floats:
    return np.diff(log_y, axis=0) / np.diff(np.log(x))[:, None]


def is_long_enough(x: Floats, least: int) -> bool:
    return len(x) >= least and x[-1] >= MIN_SPAN * x[0]


def first_run(passed: Bools) -> Ints:
    """The first unbroken run of points that pass."""
    found = np.flatnonzero(passed)
    return np.split(found, np.flatnonzero(np.diff(found) > 1) + 1)[0]


def sloping_runs(x: Floats, log_y: Floats, least_slope: float) -> list[Ints]:
    """Split the points wherever the curve is plainly flatter than `least_slope`, whose sign is the law's."""
    steps = step_slopes(x, log_y)
    flat = np.sign(least_slope) * steps[:, 0] + 2 * standard_error(steps) < abs(least_slope)
    return np.split(np.arange(len(x)), np.flatnonzero(flat) + 1)


def straight_count(x: Floats, log_y: Floats, least: int) -> int:
    """How many of the first points lie on one line. Laws hold as h shrinks, so a later bend is their end."""
    steps, count = step_slopes(x, log_y), least
    while count < len(x):
        so_far = slope_weights(x[:count]) @ log_y[:count]
        change = steps[count - 1] - so_far
        bent = abs(change[0]) > _MOST_BEND * abs(so_far[0]) + 2 * standard_error(change)
        if bent and is_long_enough(x[:count], least):
            break
        count += 1
    return count


def noisy_count(x: Floats, log_y: Floats, least: int) -> int:
    """How many of the first points would add more noise to the slope than range, and can be spared."""
    count = 0
    while standard_error(log_y[count]) > _NOISY and is_long_enough(x[count + 1 :], least):
        count += 1
    return count


def limiting_slope(x: Floats, log_y: Floats, widths: Floats) -> Floats:
    """Where the slope is heading as the window shrinks, if it bends in proportion to the window's width."""
    terms = np.column_stack([np.ones(len(x)), np.log(x), widths / widths.max()])
    return np.linalg.pinv(terms)[1] @ log_y
