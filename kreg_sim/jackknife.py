"""Standard errors from groups of replicates, by the jackknife.

A measured quantity is an array (..., 1 + GROUPS): the estimate, and then its value without each group. Any
function of such arrays, such as a difference or a slope, is another, and `standard_error` gives its error.
"""

from collections.abc import Iterable

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import ndtri, stdtrit

from kreg_sim.arrays import Floats

GROUPS = 32
_NORMAL_QUANTILE = ndtri(0.975)


def membership(numbers: ArrayLike) -> Floats:
    """(numbers, GROUPS): 1 where number i is in its group, which is i mod GROUPS."""
    return np.eye(GROUPS)[np.mod(numbers, GROUPS)]


def totals_without(groups: Floats) -> Floats:
    """From sums (..., GROUPS) to their total, and then the total without each."""
    total = groups.sum(axis=-1, keepdims=True)
    return np.concatenate([total, total - groups], axis=-1)


def rescaled(values: Floats, sizes: Floats) -> Floats:
    """Scale each group's effect so that the squares of the effects add up to that of the standard error.

    The root of the share that is left is, for G equal groups, the jackknife's usual factor (G - 1) / G.
    """
    shares = sizes / sizes.sum()
    effects = (values[..., 1:] - values[..., :1]) * np.sqrt(1 - shares) * widening(1 / (shares**2).sum())
    return np.concatenate([values[..., :1], values[..., :1] + effects], axis=-1)


def widening(groups: Floats | float) -> Floats:
    """An error from few groups is itself uncertain. Student's t says how much to widen it, so that two standard
    errors make a 95% interval however short the run."""
    return stdtrit(np.maximum(groups - 1, 1), 0.975) / _NORMAL_QUANTILE


def standard_error(values: Floats) -> Floats:
    return np.sqrt(((values[..., 1:] - values[..., :1]) ** 2).sum(axis=-1))


def as_columns(quantities: dict[str, Floats]) -> dict[str, Floats]:
    """Each estimate under its name, followed by its standard error under name_se."""
    columns = {}
    for name, values in quantities.items():
        columns[name], columns[f"{name}_se"] = values[..., 0], standard_error(values)
    return columns


def with_errors(names: Iterable[str]) -> list[str]:
    """The names of those columns."""
    return [name + suffix for name in names for suffix in ("", "_se")]


def margin(values: Floats) -> float:
    """Half the width of a 95% interval."""
    return float(_NORMAL_QUANTILE * standard_error(values))
