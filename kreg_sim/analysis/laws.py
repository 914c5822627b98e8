"""The slopes that some law gives, so that a verdict can tell the expected one from its rivals."""

import math
from fractions import Fraction

from kreg_sim.study import Cell

_TOLERANCES = {"bias2": 0.15, "best_bandwidth": 0.03, "best_k": 0.06, "best_mse": 0.05}
_TOLERANCE_IN_N, _TOLERANCE_IN_TUNING = 0.05, 0.1


def has_windows(cell: Cell) -> bool:
    return cell.tuned_by is not None and cell.tuned_by.sets is not None


def counts_points(cell: Cell) -> bool:
    """Whether its windows hold a set number of points, whose mean has an exact variance."""
    return cell.tuned_by is not None and cell.tuned_by.sets == "count"


def dimension_of(cell: Cell) -> int:
    return cell.estimator.part.dimension(cell.p)


def width_power(cell: Cell, against: str) -> Fraction:
    """The slope of a window's width in the tuning, or in n."""
    assert cell.tuned_by is not None
    in_tuning, in_n = cell.tuned_by.window_powers(dimension_of(cell))
    return in_n if against == "n" else in_tuning


def variance_slope(cell: Cell, against: str) -> float:
    """If the variance goes as 1 / (n width^dimension)."""
    return float(-dimension_of(cell) * width_power(cell, against) - (against == "n"))


def slope_under(exponent: int, cell: Cell, quantity: str, against: str) -> float:
    """If bias^2 also goes as width^exponent, so that the best width is n^-rate. NaN if that says nothing."""
    rate = Fraction(1, exponent + dimension_of(cell))
    if quantity == "best_mse":
        return float(-exponent * rate)
    if has_windows(cell) and quantity.startswith("best_"):
        return float((-rate - width_power(cell, "n")) / width_power(cell, "tuning"))
    if has_windows(cell) and quantity == "bias2" and against != "n":
        return float(exponent * width_power(cell, against))
    return math.nan


def exponents(cell: Cell) -> list[int]:
    """Those that bias^2 can have: 2 at a kink and 4 where smooth; on average, also 1 across a jump and 3 from
    a layer at the boundary; and more for a polynomial of higher degree."""
    smoothest = 4 * (cell.estimator.part.degree // 2 + 1)
    return list(range(2, smoothest + 1, 2) if isinstance(cell.at, tuple) else range(1, smoothest + 1))


def possible_slopes(cell: Cell, quantity: str, against: str, expected: float) -> list[float]:
    """Those of every law, in order of distance from the expected slope. The first is taken to be the law that
    is meant, and the rest are its rivals."""
    if quantity != "variance_noise":
        slopes = [slope_under(exponent, cell, quantity, against) for exponent in exponents(cell)]
    elif against == "n":
        slopes = [-1.0, 0.0]
    elif counts_points(cell):
        slopes = [-1.0]
    elif has_windows(cell):
        slopes = [float(-d * width_power(cell, against)) for d in range(1, dimension_of(cell) + 2)]
    else:
        slopes = []
    return sorted((slope for slope in slopes if not math.isnan(slope)), key=lambda slope: abs(slope - expected))


def default_tolerance(quantity: str, against: str, expected: float, rivals: list[float]) -> float:
    """At most half the way to the nearest rival."""
    usual = _TOLERANCES.get(quantity, _TOLERANCE_IN_N if against == "n" else _TOLERANCE_IN_TUNING)
    tolerance = min([usual, *(abs(rival - expected) / 2 for rival in rivals)])
    return float(f"{tolerance:.2g}")
