"""Exact values for the cells of a study, and whether the simulation matches them."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from typing import Any, NamedTuple, TypeVar

import numpy as np
import pandas as pd
from scipy.special import stdtr

from kreg_sim import cores
from kreg_sim.analysis.predictions import setting_for
from kreg_sim.arrays import Floats
from kreg_sim.errors import InputError
from kreg_sim.jackknife import GROUPS, standard_error, widening, with_errors
from kreg_sim.simulation.decomposition import QUANTITIES
from kreg_sim.simulation.preflight import helpers_for
from kreg_sim.study import Cell, Study, grouped
from kreg_sim.theory.exact.quadrature import Exact, Problem, solve

SHOWN = ("bias2", "variance", "mse", "variance_noise")
COLUMNS = with_errors(f"{name}_exact" for name in SHOWN)
FALSE_ALARMS = 1e-3  # the chance that a sound run is said not to match
NEGLIGIBLE = 0.01  # a relative difference that raises no alarm, however sure it is
_MOST_AT_ONCE = 64
T = TypeVar("T")


def obstacle(cell: Cell) -> str | None:
    """Why the cell has no exact values, if it has none."""
    design = cell.design.part
    if cell.selector or cell.measures:
        return "a rule or a measure has no formula"
    if cell.at == "observed":
        return "at=observed has no formula"
    if cell.estimator.is_own or cell.method.formula() is None:
        kernel = f" with kernel {cell.kernel.name}" if cell.kernel and cell.kernel.part.goes_negative else ""
        return (
            f"estimator {cell.estimator.name}{kernel} has no formula; nw on a non-negative kernel and uniform knn have"
        )
    if design.fixed or design.pooled or np.isnan(design.density(design.typical_points(1, cell.p))).any():
        return f"design {cell.design.name} is not random with a known density"
    if not cell.noise.part.known_variance:
        return f"the variance of noise {cell.noise.name} is not known"
    if isinstance(cell.at, tuple) and not design.support[0] <= min(cell.at) <= max(cell.at) <= design.support[1]:
        return "the point is outside the design"
    return None


def solved(problem: Problem) -> Exact | None:
    with suppress(InputError):  # A user's function may fail where no sample goes.
        return solve(problem)
    return None


def on_every_core(study: Study, function: Callable[[Any], T], items: Sequence[Any]) -> list[T]:
    """Forks are the quicker, since much of the work holds Python's lock."""
    share_out = cores.in_forks if cores.may_fork() else cores.in_threads
    return list(share_out(function, items, max(1, min(len(items), helpers_for(study)))))


class Request(NamedTuple):
    """Cells that one quadrature serves."""

    rows: list[int]
    problem: Problem

    def of_cells(self, cells: Sequence[Cell], found: Exact) -> dict[str, Floats]:
        """Each measured quantity, (cells, places, 1 + effects), as jackknife.py has them."""
        at_n = np.searchsorted(self.problem.ns, [cells[row].n for row in self.rows])
        at_value = np.searchsorted(self.problem.values, np.array([cells[row].tuning for row in self.rows], float))
        parts = {name: values[:, at_n, at_value].swapaxes(0, 1) for name, values in found.items()}
        sigma2 = np.array([cells[row].sigma ** 2 for row in self.rows])[:, None, None]
        noise, floor = sigma2 * parts["noise"], sigma2 * parts["floor"]
        mse = parts["bias2"] + parts["design"] + noise
        parts |= {"variance_noise": noise, "variance_design": parts["design"], "variance": noise + parts["design"]}
        return parts | {"mse": mse, "test_error": floor + mse, "noise_variance": floor}


def requests(study: Study, rows: Sequence[int]) -> Iterator[Request]:
    cells = study.cells
    tuned = [row for row in rows if cells[row].has_fixed_tuning]
    for alike in grouped(tuned, lambda row: cells[row].without("sigma", "n", "tuning")).values():
        some = [tuned[i] for i in alike]
        if not (first := cells[some[0]]).is_usable or obstacle(first):
            continue
        formula, is_an_average_in_space = first.method.formula(), first.p > 1 and not isinstance(first.at, tuple)
        assert formula is not None
        for part in _rectangles(cells, some):
            ns, values = (tuple(sorted({getattr(cells[row], key) for row in part})) for key in ("n", "tuning"))
            sigma2 = min(cells[row].sigma for row in part) ** 2
            # Values that only stand beside a simulation need less precision than those in its place.
            computed = any(cells[row].computed for row in part)
            precision, rough = study.precision if computed else None, is_an_average_in_space and not computed
            yield Request(part, Problem(setting_for(first), formula, ns, values, sigma2, precision, rough))


def _rectangles(cells: Sequence[Cell], rows: list[int]) -> Iterator[list[int]]:
    """A quadrature takes every pairing of its ns and values, so long lists of either are cut up."""
    ranks = [np.unique([getattr(cells[row], key) for row in rows], return_inverse=True)[1] for key in ("n", "tuning")]
    for part in grouped(np.transpose(ranks) // _MOST_AT_ONCE, tuple).values():
        yield [rows[i] for i in part]


def exact_values(study: Study) -> dict[str, Floats]:
    """Each quantity, and what describes the windows: (cells, 1 + GROUPS), NaN where there is no formula."""
    cells = study.cells
    wanted = list(requests(study, [row for row, cell in enumerate(cells) if study.exact or cell.computed]))
    names = (*QUANTITIES, "noise_variance", "degenerate", "unit")
    estimates = {name: np.full((len(cells), 1 + GROUPS), np.nan) for name in names}
    for request, found in zip(wanted, on_every_core(study, solved, [r.problem for r in wanted]), strict=True):
        if found is None:
            continue
        parts = request.of_cells(cells, found)
        for name in names:
            values = parts[name][:, 0]
            estimates[name][request.rows] = values[:, :1]  # The groups that it does not use have no effect.
            estimates[name][request.rows, : values.shape[1]] = values
    return estimates


def differences(simulated: Floats, exact: Floats, draws: Floats) -> pd.DataFrame:
    """For each cell's mse and variance from noise: how many standard errors lie between the two, and the chance
    of that many. Both are (cells, QUANTITIES, 1 + GROUPS), and `draws` is how many fits each cell rests on."""
    tables = []
    for name in ("variance_noise", "mse"):
        found, true = simulated[:, QUANTITIES.index(name)], exact[:, QUANTITIES.index(name)]
        with np.errstate(all="ignore"):
            z, chance = _t_test(found, true, draws)
        columns = {"cell": range(len(z)), "quantity": name, "simulated": found[:, 0], "exact": true[:, 0]}
        tables.append(pd.DataFrame(columns | {"z": z, "chance": chance}))
    return pd.concat(tables, ignore_index=True).dropna()


def _t_test(simulated: Floats, exact: Floats, draws: Floats) -> tuple[Floats, Floats]:
    found, true, effects = simulated[:, 0], exact[:, 0], simulated[:, 1:] - simulated[:, :1]
    # Squared errors are skewed: a run that comes out low has too small a standard error as well.
    of_the_run = standard_error(simulated) * np.maximum(true / found, 1) / widening(np.count_nonzero(effects, axis=1))
    # Where every fit came out alike, the next might not have.
    of_an_unseen_fit = 1.5 * np.maximum(found, true) / draws
    of_rounding = 1e-9 * true + 1e-18
    z = (found - true) / np.sqrt(of_the_run**2 + of_an_unseen_fit**2 + standard_error(exact) ** 2 + of_rounding**2)
    # Satterthwaite's degrees of freedom, which are few if a few groups carry the error.
    freedom = np.nan_to_num((effects**2).sum(axis=1) ** 2 / (effects**4).sum(axis=1) - 1, nan=GROUPS).clip(0.5)
    return z, 2 * stdtr(freedom, -np.abs(z))
