"""Calling a user's function, and checking what comes back."""

import inspect
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from kreg_sim.arrays import Floats
from kreg_sim.errors import InputError, one_line


def guarded(what: str, call: Callable[[], Any]) -> Any:
    """The call's result. Whatever it raises is the user's to mend, so becomes one line."""
    try:
        return call()
    except (InputError, MemoryError):
        raise
    except (Exception, SystemExit) as error:
        raise InputError(f"{what} raised {one_line(error)}") from error


def checked(what: str, call: Callable[[], Any], shape: tuple[int, ...]) -> Floats:
    """The call's result as finite floats of this shape. A column and a flat array of one length are alike."""
    values = guarded(what, lambda: np.asarray(call()))
    if values.dtype.kind not in "biuf":
        raise InputError(f"{what} returned {values.dtype} values, not real numbers")
    if not {values.shape, shape} <= {shape[:1], (*shape[:1], 1)} and values.shape != shape:
        raise InputError(f"{what} returned shape {values.shape}, expected {shape}")
    if not np.isfinite(values).all():
        raise InputError(f"{what} returned NaN or infinite values")
    return values.astype(float).reshape(shape)


def is_a(source: Any, base: type) -> bool:
    """Whether it is a subclass of one of the package's parts, or an instance of one."""
    return isinstance(source, base) or (inspect.isclass(source) and issubclass(source, base))


def instance_of(what: str, source: Any, arguments: dict[str, Any]) -> Any:
    if inspect.isclass(source):
        return guarded(what, lambda: source(**arguments))
    return guarded(what, lambda: replace(source, **arguments)) if arguments else source


def by_name(function: Callable[..., Any], *names: str) -> Callable[..., Any]:
    """The function, taking these arguments in this order. If it uses their names, it may have them in any order."""
    uses_the_names = set(names) <= inspect.signature(function).parameters.keys()
    return partial(_with_names, function, names) if uses_the_names else function


def _with_names(function: Callable[..., Any], names: tuple[str, ...], *values: Any) -> Any:
    return function(**dict(zip(names, values, strict=True)))
