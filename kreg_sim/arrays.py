"""Array types, and the one layout that compiled code accepts."""

from collections.abc import Sequence
from typing import Any, TypeVar

import numpy as np
from numpy.typing import ArrayLike, NDArray

Floats = NDArray[np.floating[Any]]
Ints = NDArray[np.signedinteger[Any]]
Bools = NDArray[np.bool_]
T = TypeVar("T")


def packed(values: ArrayLike, dtype: Any = np.float64) -> NDArray[Any]:
    """A contiguous, writable array: any other layout would make numba compile a second copy of a loop."""
    array = np.ascontiguousarray(values, dtype)
    return array if array.flags.writeable else array.copy()


def evenly_chosen(items: Sequence[T], most: int) -> list[T]:
    """All of them or, if there are more than `most`, that many from the first to the last."""
    positions = np.linspace(0, len(items) - 1, min(len(items), most)).round().astype(int)
    return [items[position] for position in positions]
