"""What the theory expects of a series, and how far from its asymptote the series must be."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from kreg_sim.analysis import laws
from kreg_sim.analysis.best import Best, refine
from kreg_sim.analysis.series import Series
from kreg_sim.arrays import Bools, Floats
from kreg_sim.study import Cell

# How far the exact value at infinite n may be from the leading term, as a factor.
MAX_REMAINDER = 1.2


@dataclass(frozen=True)
class Expectation:
    slope: float = math.nan  # of the regime, where that is known
    # For each point of the series, where quadrature can give them:
    exact: Floats | None = None  # the value at this h as n grows, up to a constant factor
    leading: Floats | None = None  # the leading term, on the same scale

    def has_set_in(self, points: int) -> Bools:
        """Where the leading term is close to the exact value; everywhere, if either is unknown."""
        if self.exact is None or self.leading is None:
            return np.ones(points, bool)
        with np.errstate(all="ignore"):
            return np.abs(np.log(self.exact / self.leading)) < math.log(MAX_REMAINDER)


def expectation_of(
    series: Series, cells: Sequence[Cell], table: dict[str, Floats], bests: dict[int, Best]
) -> Expectation:
    """`table` holds the columns of `law_table`, and `bests` each condition under its first cell."""
    rows, first = series.positions, cells[series.positions[0]]

    def known(column: str) -> Floats | None:
        return None if np.isnan(table[column][rows]).any() else table[column][rows]

    def beside_its_limit(slope: float, part: str) -> Expectation:
        limit = known(f"{part}_limit")
        return Expectation(slope, limit, None if limit is None else known(f"{part}_leading"))

    if series.quantity == "variance_noise" and known("noise_leading") is not None:
        slope = laws.variance_slope(first, series.against)
        if laws.counts_points(first) and known("noise_limit") is None:
            return Expectation(slope)
        if series.against == "n":
            power = np.array([float(cells[row].n) for row in rows]) ** slope
            return Expectation(slope, power, power)
        return beside_its_limit(slope, "noise")
    if math.isnan(exponent := table["exponent"][rows[0]]):
        return Expectation()
    slope = laws.slope_under(int(exponent), first, series.quantity, series.against)
    if series.quantity == "bias2" and series.against != "n":
        return beside_its_limit(slope, "bias2")
    if not series.is_of_optima or known("mse_limit") is None:
        return Expectation(slope)
    leading = table["mse_leading" if series.quantity == "best_mse" else "tuning_leading"]
    return Expectation(slope, optima_under(table["mse_limit"], series, bests), leading[rows])


def optima_under(errors: Floats, series: Series, bests: dict[int, Best]) -> Floats:
    """What a series of best errors, or of best tunings, would be if the study's cells had these errors."""
    found = []
    for best in (bests[row] for row in series.positions):
        mse = errors[best.positions]
        tuning, least = refine(best.values, mse, int(np.argmin(mse)), best.is_whole)
        found.append(least if series.quantity == "best_mse" or np.isnan(least) else tuning)
    return np.array(found)
