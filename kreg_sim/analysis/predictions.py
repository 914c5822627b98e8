"""What the theory says of each cell. The rest of the analysis reads these numbers, and runs no part of a study.

So a saved result gets today's theory for its built-in cells, and keeps what was saved for the user's own.
"""

from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import Any

import numpy as np
import pandas as pd

from kreg_sim.analysis.laws import counts_points
from kreg_sim.analysis.tails import tail_risk
from kreg_sim.arrays import Floats
from kreg_sim.methods.base import Estimator
from kreg_sim.study import Cell, Study, grouped
from kreg_sim.theory.asymptotics import Theory, minimiser
from kreg_sim.theory.setting import Setting, setting_of

LEADING = ("bias2_theory", "variance_theory")
IN_THE_SUMMARY = (*LEADING, "bias2_bound", "variance_bound")
OPTIMA = ("bandwidth_theory", "mse_theory", "bandwidth_bound")
# exponent: of h in bias^2. A _limit is the value if windows were full, and infinite where that is out of reach.
# A _leading term is on the same nodes, so that most of their error cancels from the ratio. The noise's are for
# sigma = 1. A fixed design's steps add a relative error of grid_error to the variance, and grid_bias to the bias.
_LAWS = (
    "exponent", "bias2_limit", "bias2_leading", "noise_limit", "noise_leading", "mse_limit", "tuning_leading",
    "mse_leading", "grid_error", "grid_bias", *OPTIMA,
)  # fmt: skip
_NODES = 200


def setting_for(cell: Cell, nodes: int | None = None) -> Setting:
    return setting_of(cell.true_function, cell.design.part, cell.unit_noise, cell.p, cell.at, nodes)


def theory_of(cell: Cell, nodes: int | None = None) -> Theory | None:
    """For the cell's truth, design, method and place."""
    if not cell.has_fixed_tuning or cell.estimator.is_own or cell.design.part.pooled or not cell.is_usable:
        return None
    if cell.at == "observed":  # Given the design, its bias holds what the laws count as variance.
        return None
    return _theory(cell.method, setting_for(cell, nodes))


@lru_cache(maxsize=128)
def _theory(method: Estimator, setting: Setting) -> Theory | None:
    return method.theory(setting)


class _Alike:
    """Cells that differ in sigma and the tuning alone, and so share their theory."""

    def __init__(self, cells: Sequence[Cell], rows: list[int], theory: Theory) -> None:
        self.rows, self.theory, self.first, self.n = rows, theory, cells[rows[0]], cells[rows[0]].n
        self.sigma2 = np.array([cells[row].sigma ** 2 for row in rows])
        self.values, self.which = np.unique(np.array([cells[row].tuning for row in rows], float), return_inverse=True)

    def averaged(self, at_queries: Floats, theory: Theory) -> Floats:
        return (at_queries @ theory.setting.weights)[self.which]


def _alike(cells: Sequence[Cell]) -> Iterator[_Alike]:
    for rows in grouped(
        cells, lambda cell: cell.without("sigma", "tuning") if cell.has_fixed_tuning else None
    ).values():
        if theory := theory_of(cells[rows[0]]):
            yield _Alike(cells, rows, theory)


def _table(cells: Sequence[Cell], names: Sequence[str], saved: pd.DataFrame, predict: Any) -> pd.DataFrame:
    columns = {name: np.full(len(cells), np.nan) for name in names}
    with np.errstate(all="ignore"):
        for alike in _alike(cells):
            for name, values in predict(alike).items():
                columns[name][alike.rows] = values
    table = pd.DataFrame(columns)
    return table.where(pd.Series([cell.is_usable for cell in cells]), saved.reindex_like(table), axis=0)


def with_theory(study: Study, summary: pd.DataFrame) -> pd.DataFrame:
    """The summary with its leading terms, bounds and tail risks."""
    saved = summary["tail_risk"] if "tail_risk" in summary else [None] * len(summary)
    risks = [
        tail_risk(cell, bandwidth, study.sample_noise) if cell.is_usable else risk
        for cell, bandwidth, risk in zip(study.cells, summary["bandwidth"], saved, strict=True)
    ]
    theory = _table(study.cells, IN_THE_SUMMARY, summary, _leading_terms)
    return summary.assign(**theory, tail_risk=pd.Series(risks, dtype="str").where(pd.notna(risks)))


def _leading_terms(alike: _Alike) -> dict[str, Floats]:
    theory, h, (c1, c2) = alike.theory, alike.values[alike.which], alike.theory.bound
    return {
        "bias2_theory": alike.averaged(theory.bias2(alike.values, alike.n), theory),
        "variance_theory": alike.sigma2 * alike.averaged(theory.variance(alike.values, alike.n), theory),
        "bias2_bound": c1 * h**2,
        "variance_bound": alike.sigma2 * c2 / (alike.n * h**alike.first.p),
    }


def pointwise_theory(cells: Sequence[Cell], x: Floats) -> dict[str, Floats]:
    """The leading terms (cells, points)."""
    bias2, variance = np.full((2, len(cells), len(x)), np.nan)
    with np.errstate(all="ignore"):
        for alike in _alike(cells):
            here = alike.first.method.theory(alike.theory.setting.at_points(x))
            assert here is not None
            bias2[alike.rows] = here.bias2(alike.values, alike.n)[alike.which]
            variance[alike.rows] = alike.sigma2[:, None] * here.variance(alike.values, alike.n)[alike.which]
    return dict(zip(LEADING, (bias2, variance), strict=True))


def law_table(cells: Sequence[Cell], saved: pd.DataFrame) -> pd.DataFrame:
    """What a verdict needs to know of each cell. NaN is unknown."""
    return _table(cells, _LAWS, saved, _laws)


def _laws(alike: _Alike) -> dict[str, Any]:
    fine, theory, values, n = alike.theory, theory_of(alike.first, _NODES), alike.values, alike.n
    assert theory is not None
    found: dict[str, Any] = {"noise_leading": alike.averaged(theory.variance(values, n), theory)}
    found["bandwidth_theory"], found["mse_theory"] = fine.best(alike.sigma2, n)
    found["tuning_leading"], found["mse_leading"] = theory.best(alike.sigma2, n)
    c1, c2 = fine.bound
    found["bandwidth_bound"], _ = minimiser(c1, 2, alike.sigma2 * c2 / n, alike.first.p)
    if (design := theory.setting.design).fixed:  # A window holds whole grid steps, and may sit lopsided on them.
        step = design.scale * n ** (-1 / alike.first.p)
        found["grid_error"] = alike.first.p * step / theory.widths(values, n).mean(axis=1)[alike.which]
        found["grid_bias"] = theory.setting.steepest * step
    if theory.bias_law:
        found["exponent"] = theory.bias_law.exponent
        found["bias2_leading"] = alike.averaged(theory.bias2(values, n), theory)
    if counts_points(alike.first) or len(values) > 1:  # One bandwidth has no slope, and its limit is slow.
        found["noise_limit"] = theory.noise_limit(values, n)[alike.which]
    if len(values) > 1 and theory.bias_law and (limits := theory.limits(values, n)):
        bias2, noise, from_design = (line[alike.which] for line in limits)
        mse = bias2 + (alike.sigma2 * noise + from_design) / n
        found |= {"bias2_limit": bias2, "mse_limit": np.where(np.isnan(mse), np.inf, mse)}
    return found
