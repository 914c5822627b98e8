"""A study's `checks`, read and held against what it sweeps."""

from collections.abc import Sequence
from typing import Any

from kreg_sim.analysis.series import OF_EACH_CELL, all_series, conditions, tuning_keys, with_swept_parameters_as_tunings
from kreg_sim.config import values
from kreg_sim.errors import InputError, require, unknown
from kreg_sim.methods import TUNINGS
from kreg_sim.study import GROUPS, Cell, Check, place_label

_FIELDS = ("quantity", "against", "expected", "tolerance", "where")


def read_checks(written: Any, cells: Sequence[Cell]) -> tuple[Check, ...]:
    written = [written] if isinstance(written, dict) else [] if written is None else written
    require(isinstance(written, list | tuple), "checks", "a list of checks", written)
    checks = tuple(map(_read, written))
    if checks and all(cell.estimator.is_usable for cell in cells):  # Or else their tunings are not known.
        cells = with_swept_parameters_as_tunings(cells)
        groups = conditions(cells)
        for check in checks:
            _check_is_swept(check, cells, groups)
    return checks


def _check_is_swept(check: Check, cells: Sequence[Cell], groups: list[list[int]]) -> None:
    keys = tuning_keys(cells)
    optima = [f"best_{key}" for key in (*keys, "mse")]
    if check.quantity not in (*OF_EACH_CELL, *optima):
        raise unknown("quantity of a check:", check.quantity, (*OF_EACH_CELL, *optima))
    allowed = ["n"] if check.quantity in optima else [*keys, "n"]
    require(check.against in allowed, f"'against' in a check of {check.quantity}", " or ".join(allowed), check.against)
    if not any(
        check.applies_to(cells[s.positions[0]]) for s in all_series(cells, groups, check.quantity, check.against)
    ):
        tunings = " and three bandwidths or ks" if check.quantity in optima else ""
        among = f" among the cells where {check.where}" if check.where else ""
        raise InputError(
            f"the check of {check.quantity} against {check.against} needs a sweep of two values of {check.against}"
            f"{tunings}{among}; checks=[] drops it"
        )


def _read(entry: Any) -> Check:
    require(isinstance(entry, dict), "a check", "like {quantity: bias2, against: bandwidth, expected: 2}", entry)
    for name in entry.keys() - set(_FIELDS):
        raise unknown("key of a check:", name, _FIELDS)
    for name in _FIELDS[:3]:
        if entry.get(name) is None:
            raise InputError(f"a check needs {name!r}, which {entry} lacks")
    quantity, against = (_spelled(str(entry[name]).strip()) for name in _FIELDS[:2])
    tolerance, where = entry.get("tolerance"), entry.get("where") or {}
    require(isinstance(where, dict), "'where' in a check", "like {truth: cone, p: 2}", where)
    return Check(
        quantity,
        against,
        values.number("'expected' in a check", entry["expected"]),
        None if tolerance is None else values.positive("'tolerance' in a check", tolerance),
        {key: _wanted(key, value) for key, value in where.items()},
    )


def _spelled(name: str) -> str:
    """The package's own names ignore case, but a user's tuning may be C."""
    return name.lower() if name.lower().removeprefix("best_") in (*OF_EACH_CELL, *TUNINGS, "n") else name


def _wanted(key: str, value: Any) -> list[Any]:
    """The values as a cell's labels spell them."""
    if key == "at":
        return [place_label(place) for place in values.places(value, on_a_line=True)]
    found = values.listed(f"where.{key}", value)
    return found + [item.lower() for item in found if key in GROUPS and isinstance(item, str) and not item.islower()]
