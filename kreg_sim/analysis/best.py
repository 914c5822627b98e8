"""The best bandwidth or k of each condition."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from kreg_sim.analysis.series import conditions, is_fixed
from kreg_sim.analysis.tables import Measurements, key_columns
from kreg_sim.analysis.theory import minimiser, theory_of
from kreg_sim.arrays import Floats
from kreg_sim.simulation.decomposition import QUANTITIES, jackknife_error
from kreg_sim.simulation.study import Study
from kreg_sim.smoothing.rules.search import parabola_minimum

# Between grid points farther apart than this, a parabola says too little about the error.
_COARSE = 2.05


@dataclass(frozen=True)
class Best:
    """`tuning` and `mse` hold the estimate, and then its value without each group of replicates."""

    positions: list[int]  # the condition's cells
    position: int  # the one with the least mse
    tuning: Floats
    mse: Floats
    on_edge: bool


def with_left_out(measurements: Measurements, quantity: str) -> Floats:
    """(cells, 1 + groups)."""
    return np.column_stack([measurements.summary[quantity], measurements.left_out[:, QUANTITIES.index(quantity)]])


def refine(tunings: Floats, mse: Floats, least: int, whole: bool) -> tuple[Floats, Floats]:
    """The vertex of a parabola in log-log through the grid's minimum and its neighbours. mse is (tunings, ...)."""
    around = slice(least - 1, least + 2)
    if not 0 < least < len(tunings) - 1 or not (mse[around] > 0).all():
        return np.full(mse.shape[1:], tunings[least]), mse[least]
    where, value = parabola_minimum(np.log(tunings[around]), np.log(mse[around]))
    coarse = (tunings[around][1:] / tunings[around][:-1]).max() > _COARSE
    unattainable = whole and np.diff(tunings[around]).max() == 1
    return np.exp(where), mse[least] if coarse or unattainable else np.exp(value)


def find_best(study: Study, measurements: Measurements) -> list[Best]:
    mse, found = with_left_out(measurements, "mse"), []
    for positions in conditions(study.cells):
        first, errors = study.cells[positions[0]], mse[positions]
        least = int(np.argmin(np.nan_to_num(errors[:, 0], nan=np.inf)))
        tunings = np.array([study.cells[i].tuning if is_fixed(first) else np.nan for i in positions], float)
        tuning, value = refine(tunings, errors, least, whole=first.tuning_key == "k")
        # k = 1 and k = n end the possible values, not just the grid.
        natural = first.tuning_key == "k" and tunings[least] in (1, first.n)
        on_edge = len(positions) > 1 and least in (0, len(positions) - 1) and not natural
        found.append(Best(positions, positions[least], tuning, value, on_edge))
    return found


def best_table(study: Study, summary: pd.DataFrame, bests: Sequence[Best]) -> pd.DataFrame:
    measured = [name + suffix for name in ("bias2", "variance", "mse", "test_error") for suffix in ("", "_se")]
    positions = [best.position for best in bests]
    table = summary.loc[positions, [*key_columns(summary), *measured, "degenerate", "effective_points", "replicates"]]
    extra = np.full((len(bests), 9), np.nan)
    for row, best, replicates in zip(extra, bests, table["replicates"], strict=True):
        cell = study.cells[best.position]
        if len(best.positions) > 1:
            at = 0 if cell.tuning_key == "bandwidth" else 2
            row[at : at + 2] = best.tuning[0], np.nan if best.on_edge else jackknife_error(best.tuning[1:], replicates)
        row[4:6] = best.mse[0], jackknife_error(best.mse[1:], replicates)
        if theory := theory_of(cell, study.queries):
            row[6:8] = theory.best(cell.sigma, cell.n)
            row[8], _ = minimiser(theory.bound[0], 2, cell.sigma**2 * theory.bound[1] / cell.n, cell.p)
    names = ["best_bandwidth", "best_bandwidth_se", "best_k", "best_k_se", "best_mse", "best_mse_se"]
    columns = dict(zip([*names, "bandwidth_theory", "mse_theory", "bandwidth_bound"], extra.T, strict=True))
    return table.reset_index(drop=True).assign(**columns, on_edge=[best.on_edge for best in bests], cell=positions)
