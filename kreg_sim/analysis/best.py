"""The best value of the tuning in each condition."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from kreg_sim.analysis.predictions import OPTIMA
from kreg_sim.analysis.series import conditions, tuning_keys
from kreg_sim.analysis.tables import Measurements, key_columns, measure_columns
from kreg_sim.arrays import Bools, Floats
from kreg_sim.jackknife import standard_error, with_errors
from kreg_sim.smoothing.rules.search import parabola_minimum
from kreg_sim.study import Cell

# Between grid points farther apart than this, a parabola says too little about the error.
_COARSE = 2.05
# Errors that agree to this share are equal, as they are all along a plateau.
_TIE = 1e-6


@dataclass(frozen=True)
class Best:
    """`tuning` and `mse` hold the estimate, and then its value without each group of replicates."""

    positions: list[int]  # the condition's cells
    values: Floats  # of their tuning
    is_whole: bool
    position: int  # the one with the least mse
    tuning: Floats
    mse: Floats
    unbracketed: bool  # no value on one side of it does worse, so `tuning` is only a bound
    on_edge: bool  # and a wider grid could do better


def refine(tunings: Floats, mse: Floats, least: int, whole: bool) -> tuple[Floats, Floats]:
    """The vertex of a parabola in log-log through the grid's minimum and its neighbours. mse is (tunings, ...)."""
    x, y = tunings[max(least - 1, 0) : least + 2], mse[max(least - 1, 0) : least + 2]
    if len(x) < 3 or x[0] <= 0 or (y <= 0).any() or not np.isfinite(y.reshape(3, -1)[:, 0]).all():
        return np.full(mse.shape[1:], tunings[least]), mse[least]
    where, value = parabola_minimum(np.log(x), np.log(y))
    coarse, unattainable = (x[1:] / x[:-1]).max() > _COARSE, whole and np.diff(x).max() == 1
    return np.exp(where), mse[least] if coarse or unattainable else np.exp(value)


def find_best(cells: Sequence[Cell], measurements: Measurements) -> list[Best]:
    mse, points, found = measurements.of("mse"), measurements.summary["effective_points"].to_numpy(), []
    for positions in conditions(cells):
        first, errors = cells[positions[0]], mse[positions]
        least = int(np.argmin(np.nan_to_num(errors[:, 0], nan=np.inf)))
        values = np.array([cells[i].tuning if first.has_fixed_tuning else np.nan for i in positions], float)
        is_whole = bool(first.tuned_by and first.tuned_by.whole)
        is_lowest = errors[[0, -1], 0] <= errors[least, 0] * (1 + _TIE)
        edges = _edges(first, values, points[positions], is_lowest) if len(values) > 1 else (False, False)
        found.append(
            Best(positions, values, is_whole, positions[least], *refine(values, errors, least, is_whole), *edges)
        )
    return found


def _edges(cell: Cell, values: Floats, points: Floats, is_lowest: Bools) -> tuple[bool, bool]:
    """Whether the least error is at an end of the grid, and whether a wider grid could lower it."""
    method = cell.estimator.part
    least, greatest = method.tuning.least, method.greatest_value(cell.n)
    could_go_on = np.array([least is None or values[0] > least, greatest is None or values[-1] < greatest])
    at_an_end = is_lowest & could_go_on
    return bool(at_an_end.any()), bool((at_an_end & ~np.array(method.plateaus(values, points, cell.n, cell.p))).any())


def best_table(cells: Sequence[Cell], summary: pd.DataFrame, laws: pd.DataFrame, bests: Sequence[Best]) -> pd.DataFrame:
    quantities = ("bias2", "variance", "mse", "test_error", "bias2_exact", "variance_exact", "mse_exact")
    measured = with_errors([*quantities, *measure_columns(cells)])
    positions = [best.position for best in bests]
    table = summary.loc[positions, [*key_columns(summary), *measured, "degenerate", "effective_points", "replicates"]]
    names = with_errors(f"best_{key}" for key in (*tuning_keys(cells), "mse"))
    refined = pd.DataFrame([_refined(cells[best.position], best) for best in bests], columns=names, dtype=float)
    parts = [part.reset_index(drop=True) for part in (table, refined, laws.loc[positions, list(OPTIMA)])]
    return pd.concat(parts, axis=1).assign(on_edge=[best.on_edge for best in bests], cell=positions)


def _refined(cell: Cell, best: Best) -> dict[str, float]:
    row = {"best_mse": best.mse[0], "best_mse_se": float(standard_error(best.mse))}
    if cell.tuned_by and len(best.positions) > 1:
        row[f"best_{cell.tuned_by.key}"] = best.tuning[0]
        row[f"best_{cell.tuned_by.key}_se"] = np.nan if best.unbracketed else float(standard_error(best.tuning))
    return row
