"""Refusing, by name, data that would give a wrong answer."""

from numbers import Real
from typing import Any

import narwhals
import numpy as np
import pandas as pd

from kreg_sim.arrays import Floats
from kreg_sim.errors import InputError, require

_LARGEST = 1e100


def refuse_non_numbers(name: str, values: Any) -> None:
    """Name the column that holds times, text or gaps, before a conversion to floats can hide it."""
    if np.ma.is_masked(values):
        raise InputError(f"{name} has masked values; drop those rows")
    if hasattr(values, "columns") and hasattr(values, "items"):
        for column, series in values.items():
            refuse_non_numbers(f"column {column!r} of {name}", series)
        return
    if not hasattr(values, "isna") and not isinstance(values, np.ndarray | list | tuple):
        values = narwhals.from_native(values, eager_only=True, allow_series=True, pass_through=True)
    if isinstance(values, narwhals.DataFrame):  # polars, pyarrow and the like
        for column in values.columns:
            refuse_non_numbers(f"column {column!r} of {name}", values[column])
        return
    if isinstance(values, narwhals.Series):
        is_number = values.dtype.is_numeric() or values.dtype == narwhals.Boolean
        values = pd.Series(values.to_numpy() if is_number else values.to_list())
    if isinstance(values, list | tuple):
        try:
            values = np.asarray(values)
        except ValueError:
            raise InputError(f"the rows of {name} have unequal lengths") from None
    dtype = getattr(values, "dtype", None)
    kind = getattr(dtype, "kind", "f")
    items = np.ravel(np.asarray(values, dtype=object)) if kind in "OUST" else ()
    if kind in "mM" or any(hasattr(item, "timetuple") or hasattr(item, "total_seconds") for item in items[:100]):
        raise InputError(
            f"{name} holds dates or times, which give a bandwidth no unit; convert them to numbers, "
            "such as days since the first"
        )
    if text := [item for item in items if isinstance(item, str | bytes)][:1]:
        raise InputError(f"{name} holds text, such as {text[0]!r}; it must be numbers")
    if hasattr(values, "isna") and values.isna().any():
        raise InputError(f"{name} has NaN or missing values; drop those rows")
    if hasattr(values, "isna") and kind == "f":
        check_finite(name, values.to_numpy(float))


def check_finite(name: str, values: Floats) -> None:
    if np.vdot(values, values) <= _LARGEST**2:  # One quick pass clears nearly all data.
        return
    for row, *_ in np.argwhere(~(np.abs(values) <= _LARGEST))[:1]:
        raise InputError(f"{name} has NaN or infinite values, or values beyond {_LARGEST:g}, first in row {row}")


def numbers(name: str, values: Any) -> Floats:
    refuse_non_numbers(name, values)
    array = np.asarray(values)
    if array.dtype.kind == "c":
        raise InputError(f"Complex data not supported: {name} must be real")
    array = np.atleast_1d(array.astype(float, copy=False))
    check_finite(name, array)
    return array


def neighbour_count(name: str, share: float, n: int) -> int:
    """How many of the n observations this share of them is."""
    is_valid = isinstance(share, Real) and share * n >= 1 and share <= 1
    require(is_valid, name, f"between 1/n = {1 / n:.3g} and 1", share)
    return int(share * n)


def check_length(name: str, values: Floats, rows: int, of: str) -> None:
    if values.ndim != 1:
        raise InputError(f"{name} must be one column of numbers, got shape {values.shape}")
    if len(values) != rows:
        raise InputError(f"{name} and {of} have unequal lengths, {len(values)} and {rows}")
