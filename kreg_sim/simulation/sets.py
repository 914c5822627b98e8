"""Consecutive replicates form a set, which shares the points of an average.

Bias and variance can be told apart only at a point that several replicates share, and the error of the points
shows only between sets. So the first sets are small, which gives a short run enough of them, and later ones
are larger, which is cheaper. A set depends on the replicate's number alone, so a run can be extended.
"""

from collections.abc import Iterator
from typing import NamedTuple

# From each of these replicates on, sets have this size.
_SIZES = {0: 2, 32: 4, 64: 8, 256: 16, 1024: 32}


class Set(NamedTuple):
    number: int
    replicates: range


def set_of(replicate: int) -> Set:
    number, start = 0, 0
    for later in list(_SIZES)[1:]:
        if replicate < later:
            break
        number, start = number + (later - start) // _SIZES[start], later
    size = _SIZES[start]
    before = (replicate - start) // size
    return Set(number + before, range(start + before * size, start + (before + 1) * size))


def sets_between(start: int, stop: int) -> Iterator[Set]:
    """The sets that hold these replicates, each from its own start. The last is cut short at `stop`, but a
    replicate that would be alone in it keeps the next as its partner."""
    while start < stop:
        number, whole = set_of(start)
        yield Set(number, whole[: max(stop - whole.start, 2)])
        start = whole.stop
