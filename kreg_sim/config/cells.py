"""From the values of the swept keys to cells."""

import math
from collections.abc import Iterator
from functools import cache
from itertools import product
from typing import Any, NamedTuple

import numpy as np

from kreg_sim.analysis.exact import obstacle
from kreg_sim.analysis.tables import RESERVED
from kreg_sim.config import values
from kreg_sim.config.default_grid import default_bandwidths
from kreg_sim.errors import ImpossibleCell, InputError
from kreg_sim.methods.tuning import BANDWIDTH, Value
from kreg_sim.scenarios.places import domain_of
from kreg_sim.scenarios.truths import truth_on
from kreg_sim.study import Cell, Option

_DATA, _MOST_TRIED = ("truth", "design", "noise"), 24
Sweeps = dict[str, list[Any]]


def cells_of(sweeps: Sweeps, computed: bool, room: int) -> Iterator[Cell]:
    """A key that does not apply to an estimator does not multiply its cells."""
    sizes = sweeps["sigma"] if sweeps["snr"] == [None] else sweeps["snr"]
    repeats = math.prod(map(len, (sweeps["truth"], sweeps["noise"], sizes, sweeps["at"])))
    _check_count(repeats * math.prod(len(sweeps[key]) for key in ("design", "n", "p", "estimator")), room)
    grids, count = _Grids(sweeps, computed), 0
    for data in product(sweeps["design"], sweeps["n"], sweeps["p"]):
        count += repeats * sum(len(method.values) for method in grids.methods(*data))
        _check_count(count, room)
    for truth, design, noise, size, n, p in product(*(sweeps[key] for key in _DATA), sizes, sweeps["n"], sweeps["p"]):
        sigma, snr = grids.noise_size(truth, design, p, size)
        for (estimator, kernel, measures, grid), at in product(grids.methods(design, n, p), sweeps["at"]):
            # A point with equal coordinates has one spelling.
            place = at[:1] if isinstance(at, tuple) and len(at) == p and len(set(at)) == 1 else at
            for value in grid:
                yield Cell(truth, design, noise, sigma, n, p, estimator, kernel, value, place, measures, computed, snr)


def _check_count(count: int, room: int) -> None:
    if count > room:
        raise InputError(f"the study has at least {count:,} cells; the limit is {values.MAX_CELLS:,}")


class _Method(NamedTuple):
    estimator: Option
    kernel: Option | None
    measures: tuple[Option, ...]
    values: list[Value]


class _Grids:
    """The values that a study leaves to be worked out."""

    def __init__(self, sweeps: Sweeps, computed: bool) -> None:
        self.sweeps, self.computed, self._same = sweeps, computed, dict[Option, Option]()
        self.methods, self._spread = cache(self._methods), cache(self._spread_of)
        self._bandwidths = cache(self._default_bandwidths)
        measures, kinds = _checked_measures(sweeps["measure"]), filter(None, sweeps["interval"])
        intervals = [
            Option("measure", "coverage", (("interval", k), ("level", v))) for k in kinds for v in sweeps["level"]
        ]
        self.measures = [(*measures, interval) for interval in intervals] or [measures]

    def noise_size(self, truth: Option, design: Option, p: int, size: float) -> tuple[float, float | None]:
        """sigma, and snr if that is what `size` is."""
        return (size, None) if self.sweeps["snr"] == [None] else (self._spread(truth, design, p) / size, size)

    def _spread_of(self, truth: Option, design: Option, p: int) -> float:
        """The truth's standard deviation, to six digits. It is 1 where the cell will be skipped or is not run."""
        if not (truth.is_usable and design.is_usable):
            return 1.0
        domain = domain_of(design.part, min(self.sweeps["n"]), p, "average")
        try:
            if design.part.pooled:
                design.part.check(domain.n, p)
            with np.errstate(all="ignore"):
                heights = truth_on(truth.part, domain).function(domain.typical_points(2**16 if p == 1 else 2**15))
        except ImpossibleCell:
            return 1.0
        if not np.isfinite(heights).all():
            raise InputError(f"truth {truth.name} is not defined on all of design {design.name}")
        if not heights.std() > 1e-12 * np.abs(heights).max():
            raise InputError(f"snr needs a truth that varies, and {truth.name} does not; give sigma")
        return float(f"{heights.std():.6g}")

    def _methods(self, design: Option, n: int, p: int) -> list[_Method]:
        found = []
        for given in self.sweeps["estimator"]:
            part, tuning = given.part, given.part.tuning
            kinds = dict.fromkeys(tuple(m for m in measures if m.part.applies_to(part)) for measures in self.measures)
            for kernel, measures in product(self.sweeps["kernel"] if part.takes_kernel else [None], kinds):
                if tuning and tuning.key in given.arguments:  # A user's tuning is given as a parameter.
                    estimator = self._same.setdefault(given.without(tuning.key), given.without(tuning.key))
                    grid = [
                        values.tuning_value(tuning, f"estimator.{given.name}.{tuning.key}", given.arguments[tuning.key])
                    ]
                    found.append(_Method(estimator, kernel, measures, list(grid)))
                else:
                    found.append(_Method(given, kernel, measures, self._values(given, kernel, design, n, p)))
        return found

    def _values(self, estimator: Option, kernel: Option | None, design: Option, n: int, p: int) -> list[Value]:
        """Those given for its tuning, or else its own grid and those of the bandwidth's rules that it knows."""
        if (tuning := estimator.part.tuning) is None:
            return [None]
        if self.sweeps.get(tuning.key, [None]) != [None]:
            return [value for value in self.sweeps[tuning.key] if value is not None]
        bandwidths = self.sweeps["bandwidth"]
        rules = [value for value in bandwidths if value in tuning.rules]
        if rules and not any(isinstance(value, float) for value in bandwidths):
            return rules
        grid = estimator.part.default_grid(n, p, self.computed)
        if not grid and tuning.key == BANDWIDTH.key:
            return list(self._bandwidths(estimator, kernel, design, p))
        if not grid:
            raise InputError(f"estimator {estimator.name} needs values for {estimator.part.tuning_column}")
        return [*(values.tuning_value(tuning, tuning.key, value) for value in grid), *rules]

    def _default_bandwidths(self, estimator: Option, kernel: Option | None, design: Option, p: int) -> list[float]:
        """From the extremes of n and of the noise, and some of the truths and places."""
        sweeps, cells = self.sweeps, []
        sizes = sweeps["sigma"] if sweeps["snr"] == [None] else sweeps["snr"]
        ns = sorted({min(sweeps["n"]), max(sweeps["n"])})
        places = [at for at in _some(sweeps["at"]) if isinstance(at, str) or len(at) in (1, p)] or ["average"]
        for n, truth, size, at in product(ns, _some(sweeps["truth"]), {min(sizes), max(sizes)}, places):
            sigma, _ = self.noise_size(truth, design, p, size)
            cells.append(Cell(truth, design, sweeps["noise"][0], sigma, n, p, estimator, kernel, None, at))
        return default_bandwidths(cells)


def _some(items: list[Any]) -> list[Any]:
    return [items[i] for i in np.unique(np.linspace(0, len(items) - 1, _MOST_TRIED).round().astype(int))]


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
                for measure in cell.measures:
                    measure.part.check(cell.at)
                if cell.computed and (reason := obstacle(cell)):
                    raise ImpossibleCell(f"replicates=0 needs exact values, but {reason}")
        except ImpossibleCell as error:
            skipped.append((cell, str(error)))
        else:
            possible.append(cell)
    if not possible:
        raise InputError(skipped[0][1])
    return possible, skipped
