"""Array types, and the one layout that compiled code accepts."""

import math
from collections.abc import Sequence
from functools import cache
from typing import Any, TypeVar

import numpy as np
from numpy.typing import ArrayLike, NDArray

Floats = NDArray[np.floating[Any]]
Ints = NDArray[np.signedinteger[Any]]
Bools = NDArray[np.bool_]
T = TypeVar("T")
# BLAS has quicker code for a matrix product of at most this many multiplications.
SMALL_PRODUCT = 10**6
_CACHE_LINE = 64  # bytes


def packed(values: ArrayLike, dtype: Any = np.float64) -> NDArray[Any]:
    """A contiguous, writable array: any other layout would make numba compile a second copy of a loop."""
    array = np.ascontiguousarray(values, dtype)
    return array if array.flags.writeable else array.copy()


def evenly_chosen(items: Sequence[T], most: int) -> list[T]:
    """All of them or, if there are more than `most`, that many from the first to the last."""
    positions = np.linspace(0, len(items) - 1, min(len(items), most)).round().astype(int)
    return [items[position] for position in positions]


def aligned(*shape: int) -> Floats:
    """An empty array that starts at a cache line. NumPy's need not, and lanes that straddle two lines are slow."""
    size = math.prod(shape)
    room = np.empty(size + _CACHE_LINE // 8)
    start = -room.__array_interface__["data"][0] % _CACHE_LINE // 8
    return room[start : start + size].reshape(shape)


@cache
def keep_freed_memory() -> None:
    """Freeing one large block teaches glibc to keep freed memory, where it would fault in each batch's anew."""
    np.empty(31 * 2**20, np.uint8)
