"""A study's `checks`, read and held against what it sweeps."""

from collections.abc import Sequence
from typing import Any

from kreg_sim.analysis.series import AGAINST, all_series
from kreg_sim.config import values
from kreg_sim.errors import InputError, require, unknown
from kreg_sim.simulation.study import GROUPS, Cell, Check

_FIELDS = ("quantity", "against", "expected", "tolerance", "where")


def read_checks(written: Any, cells: Sequence[Cell]) -> tuple[Check, ...]:
    written = [written] if isinstance(written, dict) else [] if written is None else written
    require(isinstance(written, list | tuple), "checks", "a list of checks", written)
    checks = tuple(map(_read, written))
    for check in checks:
        if not any(
            check.applies_to(cells[series.positions[0]]) for series in all_series(cells, check.quantity, check.against)
        ):
            needs = f"two values of {check.against}" + " and three bandwidths or ks" * check.quantity.startswith("best")
            among = f" among the cells where {check.where}" if check.where else ""
            raise InputError(
                f"the check of {check.quantity} against {check.against} needs a sweep of {needs}{among}; "
                "checks=[] drops it"
            )
    return checks


def _read(entry: Any) -> Check:
    require(isinstance(entry, dict), "a check", "like {quantity: bias2, against: bandwidth, expected: 2}", entry)
    for name in entry.keys() - set(_FIELDS):
        raise unknown("key of a check:", name, _FIELDS)
    for name in _FIELDS[:3]:
        if entry.get(name) is None:
            raise InputError(f"a check needs {name!r}, which {entry} lacks")
    quantity, against = str(entry["quantity"]).strip().lower(), str(entry["against"]).strip().lower()
    if quantity not in AGAINST:
        raise unknown("quantity of a check:", quantity, AGAINST)
    require(
        against in AGAINST[quantity], f"'against' in a check of {quantity}", " or ".join(AGAINST[quantity]), against
    )
    tolerance, where = entry.get("tolerance"), entry.get("where") or {}
    require(isinstance(where, dict), "'where' in a check", "like {truth: cone, p: 2}", where)
    return Check(
        quantity,
        against,
        values.number("'expected' in a check", entry["expected"]),
        None if tolerance is None else values.positive("'tolerance' in a check", tolerance),
        {key: _wanted(key, value) for key, value in where.items()},
    )


def _wanted(key: str, value: Any) -> list[Any]:
    """The values as a cell's labels spell them."""
    if key == "at":
        return [
            p if isinstance(p, str) else p[0] if len(p) == 1 else str(list(p))
            for p in values.places(value, on_a_line=True)
        ]
    found = values.listed(f"where.{key}", value)
    return found + [item.lower() for item in found if key in GROUPS and isinstance(item, str) and not item.islower()]
