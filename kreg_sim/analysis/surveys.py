"""A method's exact error over a wide range of n and of its tuning, far beyond a study's own.

Learning curves, the n that a target needs, and the n from which a slope would show are all read from it.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeVar

import numpy as np
import pandas as pd

from kreg_sim.analysis.exact import obstacle, on_every_core, solved
from kreg_sim.analysis.laws import counts_points
from kreg_sim.analysis.predictions import setting_for
from kreg_sim.arrays import Floats
from kreg_sim.jackknife import as_columns
from kreg_sim.smoothing.kernel_constants import kernel_spread
from kreg_sim.study import Cell, Study
from kreg_sim.theory.exact.formulas import KernelFormula
from kreg_sim.theory.exact.quadrature import Problem

LARGEST_N = 10**18
_SMALL_NS = (10, 30, 100, 300)
_LINES = ("bias2", "design", "noise", "points", "degenerate", "square_se", "noise_se", "bias2_se")
T = TypeVar("T")


class LearningCurve(NamedTuple):
    """At each n, with the tuning at its best. NaN where that is beyond the survey."""

    ns: Floats
    value: Floats
    mse: Floats
    error: Floats  # of the mse, as a share of it
    points: Floats


@dataclass(frozen=True)
class Survey:
    ns: Floats
    values: Floats
    lines: dict[str, Floats]  # (ns, values) under each name of _LINES; the noise is for sigma = 1
    whole: bool

    def learning_curve(self, sigma: float) -> LearningCurve:
        with np.errstate(all="ignore"):
            return LearningCurve(self.ns, *np.transpose([self._best(row, sigma**2) for row in range(len(self.ns))]))

    def _best(self, row: int, sigma2: float) -> tuple[float, float, float, float]:
        """Each part of the error is nearly a power of the tuning, so it is interpolated on its own."""
        line = {name: values[row] for name, values in self.lines.items()}
        square, noise = np.maximum(line["bias2"] + line["design"], 1e-300), line["noise"]
        mse = square + sigma2 * noise
        least = int(np.argmin(np.nan_to_num(mse, nan=np.inf)))
        is_lowest = least == 0 or np.isnan(mse[least - 1])
        if is_lowest and not line["points"][least] < 1.5:
            return math.nan, math.nan, math.nan, math.nan
        error = (line["square_se"] + sigma2 * line["noise_se"])[least] / mse[least]
        near = [i for i in range(least - 2, least + 3) if 0 <= i < len(mse) and np.isfinite(mse[i])]
        if is_lowest or near[-1] == least or (self.whole and self.values[least] < 5):
            return self.values[least], mse[least], error, line["points"][least]
        x = np.log(self.values[near] / self.values[least])
        fine = np.linspace(x[near.index(least) - 1], x[near.index(least) + 1], 401)

        def interpolated(part: Floats) -> Floats:
            through_its_logarithms = np.polyfit(x, np.log(part[near]), len(x) - 1)
            return np.exp(np.polyval(through_its_logarithms, fine))

        curve = interpolated(square) + sigma2 * interpolated(noise)
        return self.values[least] * math.exp(fine[curve.argmin()]), curve.min(), error, line["points"][least]


class Surveys:
    """Each is made when first asked for. A result saves them, since they may rest on a user's code."""

    def __init__(self, saved: pd.DataFrame, enabled: bool) -> None:
        self._tables = dict(list(saved.groupby("survey", sort=False))) if len(saved) else {}
        self._enabled = enabled

    def table(self) -> pd.DataFrame:
        return pd.concat([self._tables[key] for key in sorted(self._tables)] or [pd.DataFrame()], ignore_index=True)

    def on_every_core(self, study: Study, function: Callable[[Any], T], items: Sequence[Any]) -> list[T]:
        """function(item) for each item. The surveys that it makes in another process are kept here."""
        known = set(self._tables)

        def with_its_surveys(item: Any) -> tuple[T, dict[str, pd.DataFrame]]:
            result = function(item)
            return result, {key: table for key, table in self._tables.copy().items() if key not in known}

        found = on_every_core(study, with_its_surveys, items)
        for _, tables in found:
            self._tables |= tables
        return [result for result, _ in found]

    def may_have(self, cell: Cell) -> bool:
        if not (cell.has_fixed_tuning and (self._enabled or cell.computed)):
            return False
        if cell.is_usable:
            return not obstacle(cell)
        return any(key.startswith(_name(cell)) for key in self._tables)

    def of(self, cell: Cell, at_least: float = 0) -> Iterator[Survey]:
        """Ever deeper ones, for as long as they are wanted. In many dimensions no shallow one is worth making."""
        if not self.may_have(cell):
            return
        for largest in (10**6, 10**12, LARGEST_N)[(cell.p > 2) + (cell.p > 4) :]:
            if largest < at_least:
                continue
            key = f"{_name(cell)}{largest}"
            if key not in self._tables:
                if not cell.is_usable or (table := _surveyed(cell, largest)) is None:
                    return
                self._tables[key] = table.assign(survey=key)
            ns, values = (self._tables[key][name].unique() for name in ("n", "value"))
            lines = {name: self._tables[key][name].to_numpy().reshape(len(ns), -1) for name in _LINES}
            yield Survey(ns, values, lines, counts_points(cell))


def _name(cell: Cell) -> str:
    return f"{cell.truth} {cell.design} {cell.noise} {cell.p} {cell.estimator} {cell.kernel} {cell.at} "


def _values(cell: Cell, largest: int) -> Floats:
    """From below the best value for a jump at the largest n, to a window that holds all the data."""
    if not isinstance(formula := cell.method.formula(), KernelFormula):
        return np.array([1, 2, 3, 4, *6 * 2.0 ** np.arange(math.log2(largest / 6))])
    narrowest, ratio = 0.2 * largest ** (-1 / (cell.p + 1)), 2**0.5 if cell.p < 5 else 2 ** (1 / 3)
    widths = 0.8 / ratio ** np.arange(math.log(0.8 / narrowest, ratio) + 1)[::-1]
    return np.append(widths, 10) * cell.design.part.scale / kernel_spread(formula.kernel, cell.p)


def _surveyed(cell: Cell, largest: int) -> pd.DataFrame | None:
    ns = (*_SMALL_NS, *(10**power for power in range(3, round(math.log10(largest)) + 1)))
    setting, formula, values = setting_for(cell), cell.method.formula(), _values(cell, largest)
    assert formula is not None
    # One survey serves every sigma, so it is made precise for noise of the truth's own size.
    sigma2 = float(np.var(setting.truth.function(cell.domain.typical_points(256))))
    if (found := solved(Problem(setting, formula, ns, tuple(values), sigma2, rough=True))) is None:
        return None
    lines = as_columns(found | {"square": found["bias2"] + found["design"]})
    lines["points"] = 1 / lines["unit"]
    grid = {"n": np.repeat(np.array(ns, float), len(values)), "value": np.tile(values, len(ns))}
    return pd.DataFrame(grid | {name: lines[name].ravel() for name in _LINES})
