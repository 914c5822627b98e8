"""Putting numbers in order. Data are mostly spread evenly enough for a counting sort, which is several times
quicker than NumPy's."""

import numpy as np

from kreg_sim.arrays import Floats, Ints, packed
from kreg_sim.compiled import compiled

_FEW = 400
_MOST_MOVES = 8  # for each number, on average


def sorted_order(values: Floats) -> Ints:
    """The positions of finite values in ascending order. Ties come in any order."""
    if len(values) > _FEW:
        if (values[1:] >= values[:-1]).all():
            return np.arange(len(values))
        order = np.empty(len(values), np.int64)
        if _sort_by_counting(packed(values), values.min(), values.max(), order):
            return order
    return np.argsort(values)


def distinct_values(values: Floats, order: Ints | None = None) -> tuple[Floats, Ints]:
    """In order, and each value's position among them. `order` is their `sorted_order`, if that is known."""
    order, positions = sorted_order(values) if order is None else order, np.empty(len(values), np.int64)
    ranked = values[order]
    is_new = np.append(True, ranked[1:] > ranked[:-1])
    positions[order] = np.cumsum(is_new) - 1
    return ranked[is_new], positions


@compiled
def _sort_by_counting(values: Floats, low: float, high: float, order: Ints) -> bool:
    """Deal the values into even bins, and finish by insertion. It gives up if the bins are crowded."""
    n = len(values)
    density, starts, dealt = min(n / (high - low), 1e300), np.zeros(n + 2, np.int32), np.empty(n)
    for value in values:
        starts[np.uint64((value - low) * density) + np.uint64(1)] += 1
    for place in range(1, len(starts)):
        starts[place] += starts[place - 1]
    for i in range(n):
        its_bin = np.uint64((values[i] - low) * density)
        order[np.uint64(starts[its_bin])] = i
        starts[its_bin] += 1
    for i in range(n):
        dealt[i] = values[np.uint64(order[i])]
    moves = 0
    for i in range(1, n):
        value, position, place = dealt[i], order[i], i
        while place and dealt[place - 1] > value:
            dealt[place], order[place] = dealt[place - 1], order[place - 1]
            place -= 1
        dealt[place], order[place] = value, position
        moves += i - place
        if moves > _MOST_MOVES * n:
            return False
    return True
