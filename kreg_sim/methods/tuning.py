"""The number that sets how much an estimator smooths."""

from dataclasses import dataclass
from fractions import Fraction
from typing import Literal

from kreg_sim.smoothing.rules import RULES

Value = float | int | str | None  # of a tuning: a number, the rule that chooses it, or None where there is no tuning


@dataclass(frozen=True)
class Tuning:
    """A study sweeps it, finds its best value, and draws the error against it."""

    key: str
    symbol: str = ""  # in formulas and on axes; by default the key
    default: tuple[float, ...] = ()  # the grid, if the study gives none
    whole: bool = False
    # The ends of the possible values, if there are any. A best value there is not on an edge of its grid.
    least: float | None = None
    most: float | None = None
    rules: tuple[str, ...] = ()  # that `Estimator.choose` knows
    # If fits are made in windows: whether it is their width, or the count of points in them.
    sets: Literal["width", "count"] | None = None
    meaning: str = ""  # beside the symbol on an axis

    @property
    def short(self) -> str:
        return self.symbol or self.key

    def window_powers(self, dimension: int) -> tuple[Fraction, Fraction]:
        """a and b, such that a window's width goes as value^a n^b."""
        if self.sets == "count":
            return Fraction(1, dimension), Fraction(-1, dimension)
        return Fraction(1), Fraction(0)


BANDWIDTH = Tuning("bandwidth", "h", rules=RULES, sets="width", meaning="bandwidth")
NEIGHBOURS = Tuning("k", whole=True, least=1, rules=("cv",), sets="count", meaning="neighbours")
FREEDOM = Tuning("df", least=2, rules=("gcv",), meaning="degrees of freedom")
DEGREE = Tuning("degree", whole=True, least=0, rules=("cv",))
