"""Array types, and the one layout that compiled code accepts."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

Floats = NDArray[np.floating[Any]]
Ints = NDArray[np.signedinteger[Any]]
Bools = NDArray[np.bool_]


def packed(values: ArrayLike, dtype: Any = np.float64) -> NDArray[Any]:
    """A contiguous, writable array: any other layout would make numba compile a second copy of a loop."""
    array = np.ascontiguousarray(values, dtype)
    return array if array.flags.writeable else array.copy()
