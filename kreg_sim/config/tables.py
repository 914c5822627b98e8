"""A table of real covariates, from a CSV file, a data frame or an array."""

import io
import re
from hashlib import sha256
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from kreg_sim.arrays import Floats
from kreg_sim.errors import InputError, one_line
from kreg_sim.scenarios.outside_designs import Table

MAX_BYTES = 200 * 2**20
TABLE_FILE = re.compile(r".+\.(csv|tsv)", re.IGNORECASE)


def is_table(value: Any) -> bool:
    return (isinstance(value, np.ndarray) and value.dtype.kind in "biuf") or (
        hasattr(value, "to_numpy") and hasattr(value, "shape")
    )


def table_digest(table: Table) -> str:
    return sha256(repr(table.rows.shape).encode() + table.rows.tobytes()).hexdigest()[:16]


def table_of(value: Any) -> Table:
    frame = (
        value
        if isinstance(value, pd.DataFrame)
        else pd.DataFrame(value if isinstance(value, np.ndarray) else value.to_numpy())
    )
    if hasattr(value, "columns"):
        frame = frame.set_axis(list(value.columns), axis=1)
    return Table(_numbers(frame.set_axis(range(1, len(frame) + 1)), "the design's table"))


def read_table(path: Path) -> Table:
    if path.stat().st_size > MAX_BYTES:
        raise InputError(f"{path} is over the limit of {MAX_BYTES // 2**20} MB")
    try:
        text = path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError as error:
        raise InputError(f"{path} is not UTF-8 text (at byte {error.start}); save it as CSV UTF-8") from None
    separator = _separator(text)
    try:
        cells = pd.read_csv(io.StringIO(text), sep=separator, header=None, dtype=str, keep_default_na=False)
    except ValueError as error:
        raise InputError(f"cannot read {path}: {one_line(error)}") from None
    cells = cells.fillna("").apply(lambda column: column.str.strip()).set_axis(range(1, len(cells) + 1))
    cells = cells.loc[(cells != "").any(axis=1), (cells != "").any(axis=0)]
    if cells.empty:
        raise InputError(f"{path} holds no values")
    first = cells.iloc[0]
    if first.iloc[0] == "" and first.iloc[1:].ne("").all() and len(first) > 1:  # Row names, as R and pandas write.
        cells, first = cells.iloc[:, 1:], first.iloc[1:]
    if pd.to_numeric(first.str.replace(",", "."), errors="coerce").isna().all():
        cells = cells.iloc[1:].set_axis(first.tolist(), axis=1)
    else:
        cells = cells.set_axis(range(1, len(first) + 1), axis=1)
    return Table(_numbers(_with_decimal_points(cells, path, separator), str(path)))


def _separator(text: str) -> str:
    """Spreadsheets that write decimal commas part columns with semicolons. So a lone column is in a file with
    commas if its values had to be quoted, and otherwise in one with semicolons."""
    header, *rows = text[:100_000].strip().splitlines() or [""]
    unquoted = re.sub(r'"[^"]*"', "", header)
    if_alone = "," if any(row.startswith('"') for row in rows) else ";"
    return next((mark for mark in ";\t," if mark in unquoted), if_alone)


def _with_decimal_points(cells: pd.DataFrame, path: Path, separator: str) -> pd.DataFrame:
    values = cells.stack()
    with_commas = values[values.str.fullmatch(r"[-+]?[\d.]*,\d+([eE][-+]?\d+)?")]
    if with_commas.empty:
        return cells
    may_be_thousands = with_commas.str.fullmatch(r"[-+]?[1-9]\d{0,2},\d{3}").all() and separator != ";"
    if may_be_thousands or values.str.fullmatch(r"[-+]?[\d,]*\.[\d,]+").any():
        raise InputError(
            f"in {path}, {with_commas.iloc[0]} is ambiguous; save it with one decimal mark and no thousands marks"
        )
    return cells.apply(lambda column: column.str.replace(",", "."))


def _numbers(frame: pd.DataFrame, what: str) -> Floats:
    """`frame` is indexed by the numbers of its rows."""
    columns = []
    for name, column in frame.items():
        is_missing = column.isna() | column.astype(str).str.lower().isin(["", "na", "n/a", "nan", "null", "#n/a"])
        numbers = pd.to_numeric(column if column.dtype.kind in "biuf" else column.astype(str), errors="coerce").astype(
            float
        )
        if (is_text := numbers.isna() & ~is_missing).any():
            raise InputError(
                f"column {name} of {what} holds text, such as {str(column[is_text].iloc[0])!r}; "
                "keep only numeric columns"
            )
        if (is_missing := is_missing | ~np.isfinite(numbers)).any():
            raise InputError(
                f"column {name} of {what} has a missing or infinite value in row {is_missing.idxmax()}; "
                "drop or fill such rows"
            )
        columns.append(numbers.to_numpy())
    if len(frame) < 3 or not columns:
        raise InputError(f"{what} needs at least 3 rows, and has {len(frame)}")
    return np.column_stack(columns)
