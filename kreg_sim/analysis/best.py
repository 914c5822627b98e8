"""The best bandwidth or k of each condition."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from kreg_sim.analysis.series import conditions, is_fixed
from kreg_sim.analysis.tables import Measurements, key_columns
from kreg_sim.analysis.theory import minimiser, theory_of
from kreg_sim.arrays import Floats
from kreg_sim.simulation.jackknife import standard_error
from kreg_sim.simulation.methods import method_facts
from kreg_sim.simulation.study import Cell, Study
from kreg_sim.smoothing.rules.search import parabola_minimum

# Between grid points farther apart than this, a parabola says too little about the error.
_COARSE = 2.05
# Errors that agree to this share are equal, as they are all along a plateau.
_TIE = 1e-6


@dataclass(frozen=True)
class Best:
    """`tuning` and `mse` hold the estimate, and then its value without each group of replicates."""

    positions: list[int]  # the condition's cells
    position: int  # the one with the least mse
    tuning: Floats
    mse: Floats
    unbracketed: bool  # no value on one side of it does worse, so `tuning` is only a bound
    on_edge: bool  # and a wider grid could do better


def refine(tunings: Floats, mse: Floats, least: int, whole: bool) -> tuple[Floats, Floats]:
    """The vertex of a parabola in log-log through the grid's minimum and its neighbours. mse is (tunings, ...)."""
    around = slice(least - 1, least + 2)
    if not 0 < least < len(tunings) - 1 or (mse[around] <= 0).any() or np.isnan(mse[around].reshape(3, -1)[:, 0]).any():
        return np.full(mse.shape[1:], tunings[least]), mse[least]
    where, value = parabola_minimum(np.log(tunings[around]), np.log(mse[around]))
    coarse = (tunings[around][1:] / tunings[around][:-1]).max() > _COARSE
    unattainable = whole and np.diff(tunings[around]).max() == 1
    return np.exp(where), mse[least] if coarse or unattainable else np.exp(value)


def find_best(study: Study, measurements: Measurements) -> list[Best]:
    mse, points, found = measurements.of("mse"), measurements.summary["effective_points"].to_numpy(), []
    for positions in conditions(study.cells):
        first, errors = study.cells[positions[0]], mse[positions]
        least = int(np.argmin(np.nan_to_num(errors[:, 0], nan=np.inf)))
        tunings = np.array([study.cells[i].tuning if is_fixed(first) else np.nan for i in positions], float)
        tuning, value = refine(tunings, errors, least, whole=first.tuning_key == "k")
        at_bottom, at_top = (len(positions) > 1) & (errors[[0, -1], 0] <= errors[least, 0] * (1 + _TIE))
        room_below, room_above = _room(first, tunings, points[positions])
        on_edge = bool((at_bottom and room_below) or (at_top and room_above))
        # k = 1 and k = n end the possible values, not just the grid.
        unbracketed = on_edge if first.tuning_key == "k" else bool(at_bottom or at_top)
        found.append(Best(positions, positions[least], tuning, value, unbracketed, on_edge))
    return found


def _room(cell: Cell, tunings: Floats, points: Floats) -> tuple[bool, bool]:
    """Whether a smaller value than the grid's could still change the fit, and whether a larger could."""
    if len(tunings) == 1:
        return False, False
    if cell.tuning_key == "k":
        return tunings[0] > 1, tunings[-1] < cell.n
    method = method_facts(cell.estimator)
    is_nearest_neighbour = method.degree == 0 and points[0] < 1.001
    has_stopped_growing = abs(np.log(points[-1] / points[-2])) < 0.02 * np.log(tunings[-1] / tunings[-2])
    holds_all_data = has_stopped_growing and points[-1] > 0.6 * cell.n / method.terms(cell.p) + 1
    return not is_nearest_neighbour, not holds_all_data


def best_table(study: Study, summary: pd.DataFrame, bests: Sequence[Best]) -> pd.DataFrame:
    measured = [name + suffix for name in ("bias2", "variance", "mse", "test_error") for suffix in ("", "_se")]
    positions = [best.position for best in bests]
    table = summary.loc[positions, [*key_columns(summary), *measured, "degenerate", "effective_points", "replicates"]]
    names = ["best_bandwidth", "best_bandwidth_se", "best_k", "best_k_se", "best_mse", "best_mse_se"]
    names += ["bandwidth_theory", "mse_theory", "bandwidth_bound"]
    refined = pd.DataFrame([_refined(study.cells[best.position], best) for best in bests], columns=names, dtype=float)
    table = pd.concat([table.reset_index(drop=True), refined], axis=1)
    return table.assign(on_edge=[best.on_edge for best in bests], cell=positions)


def _refined(cell: Cell, best: Best) -> dict[str, float]:
    row = {"best_mse": best.mse[0], "best_mse_se": float(standard_error(best.mse))}
    if len(best.positions) > 1:
        row[f"best_{cell.tuning_key}"] = best.tuning[0]
        row[f"best_{cell.tuning_key}_se"] = np.nan if best.unbracketed else float(standard_error(best.tuning))
    if theory := theory_of(cell):
        row["bandwidth_theory"], row["mse_theory"] = theory.best(cell.sigma, cell.n)
        row["bandwidth_bound"], _ = minimiser(theory.bound[0], 2, cell.sigma**2 * theory.bound[1] / cell.n, cell.p)
    return row
