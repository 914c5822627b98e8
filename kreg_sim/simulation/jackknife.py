"""Standard errors from groups of replicates, by the jackknife.

A measured quantity is an array (..., 1 + GROUPS): the estimate, and then its value without each group. Any
function of such arrays, such as a difference or a slope, is another, and `standard_error` gives its error.
"""

import numpy as np
from scipy.special import stdtrit

from kreg_sim.arrays import Floats

GROUPS = 32


def totals_without(groups: Floats) -> Floats:
    """From sums (..., GROUPS) to their total, and then the total without each."""
    total = groups.sum(axis=-1, keepdims=True)
    return np.concatenate([total, total - groups], axis=-1)


def rescaled(values: Floats, sizes: Floats) -> Floats:
    """Shrink each group's effect by the root of the share that is left, which makes the squares of the effects
    add up to the variance. With G equal groups this is the jackknife's usual factor (G - 1) / G."""
    effects = (values[..., 1:] - values[..., :1]) * np.sqrt(1 - sizes / sizes.sum())
    return np.concatenate([values[..., :1], values[..., :1] + effects], axis=-1)


def standard_error(values: Floats) -> Floats:
    return np.sqrt(((values[..., 1:] - values[..., :1]) ** 2).sum(axis=-1))


def degrees_of_freedom(sizes: Floats) -> float:
    """Of a standard error from groups of these sizes: one less than the number of equal groups that is as good."""
    return float(sizes.sum() ** 2 / (sizes**2).sum() - 1)


def margin(values: Floats, freedom: float) -> float:
    """Half the width of a 95% interval."""
    return float(stdtrit(max(freedom, 1), 0.975) * standard_error(values))
