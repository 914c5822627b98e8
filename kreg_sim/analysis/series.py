"""Which cells belong together: conditions, and the series along which slopes are fitted."""

from collections.abc import Sequence
from dataclasses import asdict, replace
from functools import cache
from typing import NamedTuple

from kreg_sim.methods.tuning import Tuning
from kreg_sim.study import Cell, Option, grouped

OF_EACH_CELL = ("bias2", "variance_noise", "variance_design", "variance", "mse")
_NEVER_TUNINGS = ("random_state", "seed", "n_jobs", "verbose")


def with_swept_parameters_as_tunings(cells: Sequence[Cell]) -> list[Cell]:
    """The cells as they are analysed. A user's estimator that names no tuning is tuned by the parameter that
    has the most numbers."""
    numbers: dict[str, dict[str, set[float]]] = {}
    for estimator in dict.fromkeys(cell.estimator for cell in cells if cell.estimator.is_own and not cell.tuned_by):
        for parameter, value in estimator.parameters:
            if type(value) in (int, float) and parameter.split("__")[-1] not in _NEVER_TUNINGS:
                numbers.setdefault(estimator.name, {}).setdefault(parameter, set()).add(value)

    @cache
    def split(estimator: Option) -> tuple[Option, float | None]:
        parameter, values = max(numbers[estimator.name].items(), key=lambda entry: len(entry[1]))
        if len(values) < 2 or type(value := estimator.arguments.get(parameter)) not in (int, float):
            return estimator, None
        key = f"estimator.{parameter}" if parameter in ("n", "mse") else parameter
        tuning = Tuning(key, parameter, whole=all(type(number) is int for number in values))
        facts = estimator.facts | {"tuning": asdict(tuning), "tuning_column": f"estimator.{estimator.name}.{parameter}"}
        return replace(estimator.without(parameter), facts=facts, function=None), value

    def tuned(cell: Cell) -> Cell:
        estimator, value = split(cell.estimator)
        return cell._replace(estimator=estimator, tuning=value)

    return [tuned(cell) if cell.estimator.is_own and cell.estimator.name in numbers else cell for cell in cells]


def tuning_keys(cells: Sequence[Cell]) -> list[str]:
    """The two that every table has, and then any others in use."""
    return list(dict.fromkeys(["bandwidth", "k", *(cell.tuned_by.key for cell in cells if cell.tuned_by)]))


def conditions(cells: Sequence[Cell]) -> list[list[int]]:
    """Positions of cells that differ only in a fixed value of the tuning, ascending. Any other cell is alone."""
    groups = grouped(cells, lambda cell: cell.without("tuning") if cell.has_fixed_tuning else cell)
    return [sorted(group, key=lambda position: cells[position].tuning or 0) for group in groups.values()]


class Series(NamedTuple):
    """Cells in ascending order of what the slope is against. For a best_ quantity each stands for its condition."""

    quantity: str
    against: str
    positions: list[int]

    @property
    def is_of_optima(self) -> bool:
        return self.quantity.startswith("best_")


def routine_slopes(cells: Sequence[Cell]) -> list[tuple[str, str]]:
    """The quantities, and what they are against, that are reported for every study that sweeps them."""
    keys = tuning_keys(cells)
    in_tuning = [(quantity, key) for key in keys for quantity in ("bias2", "variance_noise", "variance")]
    return [*in_tuning, ("variance_noise", "n"), *((f"best_{key}", "n") for key in (*keys, "mse"))]


def all_series(cells: Sequence[Cell], groups: list[list[int]], quantity: str, against: str) -> list[Series]:
    """`groups` are the cells' conditions."""
    if against != "n":
        found = [_with_logarithms(cells, group) for group in groups if _is_tuned_by(cells[group[0]], against)]
    elif quantity.startswith("best_"):
        found = _along_n(cells, _with_an_optimum(cells, groups, quantity.removeprefix("best_")), retuned=True)
    else:
        found = _along_n(cells, list(range(len(cells))), retuned=False)
    found = [positions for positions in found if len(positions) > 1]
    return [Series(quantity, against, positions) for positions in found if _is_measured(cells[positions[0]], quantity)]


def splits_its_variance(cell: Cell) -> bool:
    return cell.estimator.part.linear and not cell.selector


def _is_measured(cell: Cell, quantity: str) -> bool:
    return splits_its_variance(cell) or quantity not in ("variance_noise", "variance_design")


def _is_tuned_by(cell: Cell, key: str) -> bool:
    return cell.has_fixed_tuning and cell.tuned_by is not None and cell.tuned_by.key == key


def _with_logarithms(cells: Sequence[Cell], positions: list[int]) -> list[int]:
    return [position for position in positions if float(cells[position].tuning or 0) > 0]


def _with_an_optimum(cells: Sequence[Cell], groups: list[list[int]], key: str) -> list[int]:
    """The first cell of each condition that has a best value of this tuning, or for mse a best error."""

    def has_one(group: list[int]) -> bool:
        first = cells[group[0]]
        if key == "mse":
            return len(group) >= 3 or not first.has_fixed_tuning
        return len(group) >= 3 and _is_tuned_by(first, key)

    return [group[0] for group in groups if has_one(group)]


def _along_n(cells: Sequence[Cell], positions: list[int], retuned: bool) -> list[list[int]]:
    def rest(position: int) -> object:
        cell = cells[position]
        others = (cell.without("n", "tuning"), cell.selector) if retuned else cell.identity().without("n")
        return others, cell.computed  # Exact points would hide what the simulated ones say.

    groups = grouped(positions, rest).values()
    return [sorted((positions[i] for i in group), key=lambda position: cells[position].n) for group in groups]
