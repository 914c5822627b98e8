"""The sample size at which each method's best mse reaches a target. docs/theory.md gives the method."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from kreg_sim.analysis import laws, ranges
from kreg_sim.analysis.best import Best
from kreg_sim.analysis.comparisons import labels_without, method_names
from kreg_sim.analysis.slopes import FLAT_IN_N
from kreg_sim.analysis.surveys import Surveys
from kreg_sim.analysis.tables import Measurements, label_frame
from kreg_sim.analysis.verdicts import Interval
from kreg_sim.arrays import Floats
from kreg_sim.jackknife import margin
from kreg_sim.study import Cell, Study, grouped

# A slope that is less than this share of its law's is in another regime, whose end cannot be foreseen.
_LEAST_SHARE_OF_THE_LAW = 0.6
_NEWTON_STEPS = 20
_EDGE = "best tuning on the edge of the grid"


class _Answer(NamedTuple):
    required_n: float = math.nan
    required_n_low: float = math.nan
    required_n_high: float = math.nan
    extrapolated: bool = False
    slope: float = math.nan
    note: str | None = None
    source: str = "extrapolated"


def required_n_table(
    cells: Sequence[Cell], study: Study, measurements: Measurements, bests: Sequence[Best], surveys: Surveys
) -> pd.DataFrame:
    cells, target = [cells[best.position] for best in bests], study.target_mse

    def answer(method: list[int]) -> _Answer | None:
        by_n = sorted((i for i in method if bests[i].mse[0] > 0), key=lambda i: cells[i].n)
        if len(by_n) < (1 if study.asks_required_n else 2):
            return None
        is_tuned = len(bests[by_n[0]].positions) > 1
        exact = _on_the_exact_curve(cells[by_n[0]], target, surveys) if is_tuned else None
        if exact or len(by_n) == 1:
            return exact
        return _on_the_simulated_curve([cells[i] for i in by_n], target, measurements, [bests[i] for i in by_n])

    methods = list(grouped(cells, lambda cell: (cell.without("n", "tuning"), cell.selector)).values())
    # Those that share a survey are answered on one core.
    alike = list(grouped(methods, lambda method: cells[method[0]].without("sigma", "n", "tuning")).values())
    found = surveys.on_every_core(study, lambda some: [(methods[i][0], answer(methods[i])) for i in some], alike)
    answers, names = sorted((first, row) for some in found for first, row in some if row), method_names(cells)
    table = pd.DataFrame(
        [[names[i], target, *row] for i, row in answers], columns=["method", "target_mse", *_Answer._fields]
    )
    return pd.concat([label_frame([labels_without(cells[i], ["n"]) for i, _ in answers], ()), table], axis=1)


def _on_the_exact_curve(cell: Cell, target: float, surveys: Surveys) -> _Answer | None:
    from scipy.interpolate import PchipInterpolator  # Slow to import.

    answer = None
    for survey in surveys.of(cell):
        curve = survey.learning_curve(cell.sigma)
        if (curve.mse[:1] <= target).any():
            return _Answer(curve.ns[0], note=f"reached at n = {curve.ns[0]:.0f} already", source="exact")
        known = np.isfinite(curve.mse).cumprod() > 0
        if not (curve.mse[known] <= target).any():
            answer = _Answer(note=f"not reached by n = {curve.ns[-1]:.0e}", source="exact") if known.all() else None
            continue
        log_n = np.log(curve.ns[known])
        log_mse = PchipInterpolator(log_n, np.log(curve.mse[known] / target))
        crossing = log_mse.roots(extrapolate=False)[0]
        slope = float(log_mse(crossing, 1))
        # Interpolating in the tuning and in n adds up to about half a per cent.
        spread = 2 * (np.interp(crossing, log_n, curve.error[known]) + 0.0025) / abs(slope)
        return _Answer(_size(crossing), _size(crossing - spread), _size(crossing + spread), False, slope, None, "exact")
    return answer


def _on_the_simulated_curve(cells: list[Cell], target: float, measurements: Measurements, bests: list[Best]) -> _Answer:
    """`bests` are one method's, in order of n."""
    n = np.array([cell.n for cell in cells])
    with np.errstate(invalid="ignore"):
        excess = np.log([best.mse / target for best in bests])
    reached = np.flatnonzero(excess[:, 0] <= 0)
    if len(reached) and reached[0] > 0:
        return _between(n, excess, bests, reached[0])
    nearest = slice(3) if len(reached) else slice(-3, None)
    return _beyond(n[nearest], excess[nearest], bests[nearest], cells[-1], target, measurements)


def _between(n: Floats, excess: Floats, bests: list[Best], first: int) -> _Answer:
    """On the line from the last n whose log mse exceeds the target's to the `first` whose does not."""
    log_n, slopes = np.log(n), ranges.step_slopes(n, excess)
    slope, before, after = slopes[first - 1], log_n[first - 1], log_n[first]
    crossing = before - excess[first - 1] / slope
    # The curve bends away from that line by as much as it does nearby, or else as if its slope fell by a fifth.
    bends = np.abs(np.diff(slopes[:, 0]) / (log_n[2:] - log_n[:-2]))[max(first - 2, 0) : first]
    bend = bends.max() if len(bends) else abs(slope[0]) / 10 / (after - before)
    sag = bend * (crossing[0] - before) * (after - crossing[0]) / abs(slope[0])
    low, high = Interval.around(crossing[0], margin(crossing) + sag)
    note = _EDGE if bests[first - 1].on_edge or bests[first].on_edge else None
    return _Answer(_size(crossing[0]), _size(low), _size(high), False, slope[0], note, "simulated")


def _beyond(
    n: Floats, excess: Floats, bests: list[Best], cell: Cell, target: float, measurements: Measurements
) -> _Answer:
    slope, always_reached = ranges.slope_weights(n) @ excess, excess[0, 0] <= 0
    slopes = Interval.around(slope[0], margin(slope))

    def without_interval(log_n: float, note: str) -> _Answer:
        return _Answer(_size(log_n), extrapolated=True, slope=slope[0], note=note)

    if slope[0] > FLAT_IN_N or slopes.high > FLAT_IN_N:
        return without_interval(math.nan, "reached at every n" if always_reached else "the error does not fall with n")
    if always_reached:
        return without_interval(np.log(n[0]) - excess[0, 0] / slope[0], "no interval: no law holds below the least n")
    last, straight_on = bests[-1], np.log(n[-1]) - excess[-1, 0] / slope[0]
    bias2 = measurements.of("bias2")[last.position]
    if len(last.positions) == 1 and not cell.selector:
        if cell.estimator.part.keeps_its_bias and bias2[0] - margin(bias2) > target:
            return without_interval(math.nan, "bias² alone is above the target, and nothing is retuned as n grows")
        return without_interval(straight_on, "no interval: nothing is retuned as n grows, so the slope may flatten")
    if any(best.on_edge for best in bests):
        return without_interval(straight_on, f"no interval: {_EDGE}")
    if math.isnan(exponent := measurements.laws["exponent"][last.position]):
        return without_interval(straight_on, "no interval: no law is known here, so the slope may drift either way")
    law, fastest = (laws.slope_under(e, cell, "best_mse", "n") for e in (int(exponent), 4))
    if slope[0] > _LEAST_SHARE_OF_THE_LAW * law:
        return without_interval(straight_on, f"no interval: the slope is still far from its law's {law:.2f}")
    gap = Interval.around(excess[-1, 0], margin(excess[-1]))
    slopes = slopes.joined(Interval(fastest, law))
    likeliest = _distance(excess[-1, 0], slope[0], law)
    shortest, longest = max(gap.low, 0) / -slopes.low, gap.high / -slopes.high
    size, low, high = (_size(np.log(n[-1]) + distance) for distance in (likeliest, shortest, longest))
    note = f"allows for the slope drifting from {slope[0]:.2f} to its law's {law:.2f}"
    return _Answer(size, low, high, True, slope[0], note)


def _distance(excess: float, slope: float, law: float) -> float:
    """In log n, until log mse has fallen by `excess`, if each tenfold n takes the slope half the way to its law."""
    fading = math.log(2) / math.log(10)

    distance = 0.0
    for _ in range(_NEWTON_STEPS):
        gap_left = math.exp(-fading * distance)
        excess_left = excess + law * distance + (slope - law) * (1 - gap_left) / fading
        distance -= excess_left / (law + (slope - law) * gap_left)
    return distance


def _size(log_n: float | Floats) -> float:
    return float(np.exp(np.clip(log_n, 0, 700)))
