"""From which n, and with which tuning, an expected slope would show."""

import math
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from kreg_sim.analysis.series import Series
from kreg_sim.analysis.surveys import LARGEST_N, Survey, Surveys
from kreg_sim.analysis.verdicts import Claim
from kreg_sim.arrays import Bools, Floats
from kreg_sim.study import Cell

# Stricter than a verdict, so that the run which follows the advice has room for its own error.
_SHARE_OF_THE_TOLERANCE, _FULL_WINDOW, _MOST_EMPTY, _ROUGH = 0.6, 20, 2e-4, 0.06


class Advice(NamedTuple):
    n_needed: float = math.nan
    advice: str | None = None  # keys for the command


def advice_for(series: Series, cell: Cell, claim: Claim, surveys: Surveys) -> Advice:
    """`cell` is the first of the series."""
    search = _for_optima if series.is_of_optima else _along_n if series.against == "n" else _along_the_tuning
    found = Advice()
    for survey in surveys.of(cell, at_least=cell.n):
        with np.errstate(all="ignore"):
            if shown := search(series.quantity, cell, claim, survey):
                return shown
        found = Advice(math.inf, f"no n up to {number(LARGEST_N)} shows it")
    return found


def number(value: float) -> str:
    return f"{value:.0f}" if value < 1e5 else f"{value:.3g}".replace("e+0", "e").replace("e+", "e")


def _steps_agree(x: Floats, y: Floats, is_full: Bools, claim: Claim) -> Bools:
    """Whether the slope from each point to the next is the expected one."""
    slopes = np.diff(np.log(y)) / np.diff(np.log(x))
    return (np.abs(slopes - claim.expected) <= _SHARE_OF_THE_TOLERANCE * claim.tolerance) & is_full[1:] & is_full[:-1]


def _is_full(survey: Survey) -> Bools:
    return (survey.lines["points"] >= _FULL_WINDOW) & (survey.lines["degenerate"] < _MOST_EMPTY)


def _line(survey: Survey, quantity: str) -> Floats:
    """NaN where the quadrature is too rough for a slope."""
    name = "bias2" if quantity == "bias2" else "noise"
    return np.where(survey.lines[f"{name}_se"] < _ROUGH * survey.lines[name], survey.lines[name], np.nan)


def _grid(cell: Cell, low: float, high: float, count: int) -> str:
    ends = (number(end) if cell.tuned_by and cell.tuned_by.whole else f"{end:.3g}" for end in (low, high))
    return f"'{cell.tuning_column}=geomspace({','.join(ends)},{count})'"


def _along_the_tuning(quantity: str, cell: Cell, claim: Claim, survey: Survey) -> Advice | None:
    span = 7.9 if survey.whole else 1.95
    steps = math.ceil(math.log(span) / math.log(survey.values[-2] / survey.values[-3]))
    for n, y, is_full in zip(survey.ns, _line(survey, quantity), _is_full(survey), strict=True):
        runs = sliding_window_view(_steps_agree(survey.values, y, is_full, claim), steps).all(axis=1)
        if n >= 100 and runs.any():
            first = np.flatnonzero(runs)[0]
            return Advice(
                n, f"n={number(n)} {_grid(cell, survey.values[first], survey.values[first + steps], 5)} replicates=0"
            )
    return None


def _along_n(quantity: str, cell: Cell, claim: Claim, survey: Survey) -> Advice | None:
    """At the survey's values on either side of the cell's."""
    above = int(np.searchsorted(survey.values, float(cell.tuning or 0)))
    if above == 0:
        return None
    sides, y, is_full = {above - 1, min(above, len(survey.values) - 1)}, _line(survey, quantity), _is_full(survey)
    agree = np.all([_steps_agree(survey.ns, y[:, side], is_full[:, side], claim) for side in sides], axis=0)
    if not agree.any():
        return None
    ns = survey.ns[np.argmax(agree) :][:2]
    return Advice(ns[0], f"n={','.join(map(number, ns))} {cell.tuning_column}={cell.tuning:.6g} replicates=0")


def _for_optima(quantity: str, cell: Cell, claim: Claim, survey: Survey) -> Advice | None:
    curve = survey.learning_curve(cell.sigma)
    y = curve.mse if quantity == "best_mse" else curve.value
    runs = sliding_window_view(_steps_agree(curve.ns, y, curve.points >= 2 * _FULL_WINDOW, claim), 2).all(axis=1)
    if not runs.any():
        return None
    ns, values = (line[np.argmax(runs) :][:3] for line in (curve.ns, curve.value))
    margin, ratio = (2.5, 1.3) if survey.whole else (1.4, 1 + 0.8 / (cell.p + 4))
    low, high = values.min() / margin, values.max() * margin
    grid = _grid(cell, low, high, math.ceil(math.log(high / low, ratio)) + 1)
    return Advice(ns[0], f"n={','.join(map(number, ns))} {grid} replicates=0")
