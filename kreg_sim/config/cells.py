"""From the values of the swept keys to cells."""

import math
from collections.abc import Iterator
from functools import cache
from itertools import product
from typing import Any

from kreg_sim.analysis.exact import obstacle
from kreg_sim.analysis.tables import RESERVED
from kreg_sim.config import values
from kreg_sim.errors import ImpossibleCell, InputError
from kreg_sim.methods.tuning import Value
from kreg_sim.study import Cell, Option

_OUTER = ("truth", "design", "noise", "sigma", "n", "p")


def cells_of(sweeps: dict[str, list[Any]], computed: bool, room: int) -> Iterator[Cell]:
    """A key that does not apply to an estimator does not multiply its cells."""
    same: dict[Option, Option] = {}

    @cache
    def methods(n: int) -> list[tuple[Option, list[Option | None], list[Value]]]:
        found: list[Any] = []
        for estimator in sweeps["estimator"]:
            kernels, tuning = sweeps["kernel"] if estimator.part.takes_kernel else [None], estimator.part.tuning
            if tuning and (key := tuning.key) in estimator.arguments:  # A user's tuning is given as a parameter.
                plain = same.setdefault(estimator.without(key), estimator.without(key))
                value = values.tuning_value(tuning, f"estimator.{estimator.name}.{key}", estimator.arguments[key])
                found.append((plain, kernels, [value]))
            else:
                found.append((estimator, kernels, _grid(estimator, n, sweeps, computed)))
        return found

    count = math.prod(len(sweeps[key]) for key in (*_OUTER, "at"))
    if count <= room:
        inner = sum(len(kernels) * len(grid) for n in sweeps["n"] for _, kernels, grid in methods(n))
        count = count // len(sweeps["n"]) * inner
    if count > room:
        raise InputError(f"the study has at least {count:,} cells; the limit is {values.MAX_CELLS:,}")
    measures = _checked_measures(sweeps["measure"])
    for truth, design, noise, sigma, n, p in product(*(sweeps[key] for key in _OUTER)):
        for estimator, kernels, grid in methods(n):
            for kernel, at, tuning in product(kernels, sweeps["at"], grid):
                # A point with equal coordinates has one spelling.
                place = at[:1] if isinstance(at, tuple) and len(at) == p and len(set(at)) == 1 else at
                yield Cell(truth, design, noise, sigma, n, p, estimator, kernel, tuning, place, measures, computed)


def _grid(estimator: Option, n: int, sweeps: dict[str, list[Any]], computed: bool) -> list[Value]:
    """The values given for its tuning, or else its own grid and those of the bandwidth's rules that it knows."""
    if (tuning := estimator.part.tuning) is None:
        return [None]
    if sweeps.get(tuning.key, [None]) != [None]:
        return sweeps[tuning.key]
    rules = [value for value in sweeps["bandwidth"] if value in tuning.rules]
    if rules and not any(isinstance(value, float) for value in sweeps["bandwidth"]):
        return rules
    if not (grid := estimator.part.default_grid(n, computed)):
        raise InputError(f"estimator {estimator.name} needs values for {estimator.part.tuning_column}")
    return [*(values.tuning_value(tuning, tuning.key, value) for value in grid), *rules]


def _checked_measures(measures: list[Option]) -> tuple[Option, ...]:
    columns = [column for measure in measures for column in measure.part.columns]
    for column in columns:
        if (
            column.partition(".")[0].removesuffix("_se") in RESERVED
            or column.startswith("best_")
            or columns.count(column) > 1
        ):
            raise InputError(f"the tables already have a column {column}; rename your measure")
    return tuple(measures)


def sort_out(cells: list[Cell]) -> tuple[list[Cell], list[tuple[Cell, str]]]:
    """The possible cells, and the others with the reason."""
    possible, skipped, checked = [], [], set()
    for cell in cells:
        try:
            if isinstance(cell.at, tuple) and len(cell.at) not in (1, cell.p):
                raise ImpossibleCell(
                    f"at={list(cell.at)} has {len(cell.at)} coordinates but p={cell.p}; to sweep at, "
                    "write at=0.2,0.5 or [[0.2], [0.5]]"
                )
            if cell.is_usable:
                if (data := (cell.truth, cell.design, cell.noise, cell.n, cell.p)) not in checked:
                    cell.design.part.check(cell.n, cell.p)
                    _ = cell.noise.part, cell.true_function
                    checked.add(data)
                cell.method.check(cell.n, cell.p, cell.tuning)
                if cell.computed and (reason := obstacle(cell)):
                    raise ImpossibleCell(f"replicates=0 needs exact values, but {reason}")
        except ImpossibleCell as error:
            skipped.append((cell, str(error)))
        else:
            possible.append(cell)
    if not possible:
        raise InputError(skipped[0][1])
    return possible, skipped
