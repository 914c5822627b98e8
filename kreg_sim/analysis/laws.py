"""The slopes that some law gives, so that a verdict can tell the expected one from its rivals."""

import math

from kreg_sim.simulation.methods import method_facts
from kreg_sim.simulation.study import Cell

_TOLERANCES = {"bias2": 0.15, "best_bandwidth": 0.03, "best_k": 0.06, "best_mse": 0.05}
_TOLERANCE_IN_N, _TOLERANCE_IN_TUNING = 0.05, 0.1


def slope_under(exponent: int, quantity: str, against: str, dimension: int) -> float:
    """If bias^2 goes as h^exponent and the variance as 1 / (n h^dimension). NaN if that says nothing."""
    rate = 1 / (exponent + dimension)
    slopes = {
        ("bias2", "bandwidth"): exponent,
        ("bias2", "k"): exponent / dimension,
        ("best_bandwidth", "n"): -rate,
        ("best_k", "n"): exponent * rate,
        ("best_mse", "n"): -exponent * rate,
    }
    return slopes.get((quantity, against), math.nan)


def exponents(cell: Cell) -> list[int]:
    """Those that bias^2 can have: 2 at a kink and 4 where smooth; on average, also 1 across a jump and 3 from
    a layer at the boundary; and more for a polynomial of higher degree."""
    smoothest = 4 * (method_facts(cell.estimator).degree // 2 + 1)
    return list(range(2, smoothest + 1, 2) if isinstance(cell.at, tuple) else range(1, smoothest + 1))


def possible_slopes(cell: Cell, quantity: str, against: str, expected: float) -> list[float]:
    """Those of every law, in order of distance from the expected slope. The first is taken to be the law that
    is meant, and the rest are its rivals."""
    dimension = method_facts(cell.estimator).dimension(cell.p)
    if quantity == "variance_noise":
        slopes = {"bandwidth": [-float(d) for d in range(1, dimension + 2)], "k": [-1.0], "n": [-1.0, 0.0]}[against]
    else:
        slopes = [slope_under(exponent, quantity, against, dimension) for exponent in exponents(cell)]
    return sorted((slope for slope in slopes if not math.isnan(slope)), key=lambda slope: abs(slope - expected))


def default_tolerance(quantity: str, against: str, expected: float, rivals: list[float]) -> float:
    """At most half the way to the nearest rival."""
    usual = _TOLERANCES.get(quantity, _TOLERANCE_IN_N if against == "n" else _TOLERANCE_IN_TUNING)
    tolerance = min([usual, *(abs(rival - expected) / 2 for rival in rivals)])
    return float(f"{tolerance:.2g}")
