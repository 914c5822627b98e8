"""Calling a user's function, and checking what comes back."""

import inspect
from collections.abc import Callable
from typing import Any

import numpy as np

from kreg_sim.arrays import Floats
from kreg_sim.errors import InputError, one_line


def checked(what: str, call: Callable[[], Any], shape: tuple[int, ...]) -> Floats:
    """The call's result as finite floats of this shape. A column and a flat array of one length are alike."""
    try:
        values = np.asarray(call())
        if values.dtype.kind not in "biuf":
            raise InputError(f"{what} returned {values.dtype} values, not real numbers")
    except (InputError, MemoryError):
        raise
    except (Exception, SystemExit) as error:
        raise InputError(f"{what} raised {one_line(error)}") from error
    if values.shape != shape and not ({values.shape, shape} <= {shape[:1], (shape[0], 1)}):
        raise InputError(f"{what} returned shape {values.shape}, expected {shape}")
    if not np.isfinite(values).all():
        raise InputError(f"{what} returned NaN or infinite values")
    return values.astype(float).reshape(shape)


def by_name(function: Callable[..., Any], **arguments: Any) -> Any:
    """Pass the arguments by name if the function uses these names, in whatever order; else by position."""
    if arguments.keys() <= inspect.signature(function).parameters.keys():
        return function(**arguments)
    return function(*arguments.values())
