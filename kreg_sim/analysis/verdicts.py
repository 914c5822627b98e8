"""Whether a fitted slope agrees with the expected one. docs/theory.md gives the rules."""

import math
from dataclasses import dataclass
from typing import NamedTuple

from kreg_sim.arrays import Ints

TOO_LARGE = "h too large for the asymptotics; use smaller h and larger n"
FEW_POINTS = "too few points in a window for the asymptotics; raise n"
NOT_SETTLED = "the law is a limit that this range of h and n does not reach; use smaller h and larger n"
BENDING = "the slope may still be changing over this range; use three or more values, with smaller h and larger n"
NO_LAW = "the slope is that of no law, so this range may be too early for any; use smaller h and larger n"
WIDE = "the interval crosses the edge of the tolerance; use more replicates or a wider range"


class Interval(NamedTuple):
    low: float
    high: float

    @classmethod
    def around(cls, centre: float, margin: float) -> "Interval":
        return cls(centre - margin, centre + margin)

    def widened(self, margin: float) -> "Interval":
        return Interval(self.low - margin, self.high + margin)

    def joined(self, other: "Interval") -> "Interval":
        return Interval(min(self.low, other.low), max(self.high, other.high))

    def within(self, other: "Interval") -> bool:
        return other.low <= self.low and self.high <= other.high

    def meets(self, other: "Interval") -> bool:
        return self.low <= other.high and other.low <= self.high


@dataclass(frozen=True)
class Slope:
    used: Ints  # the points that it is fitted to
    value: float = math.nan
    margin: float = math.nan
    intercept: float = math.nan
    obstacle: str | None = None  # why no verdict is possible
    drift: float = 0.0  # what the terms beyond the leading one add to the slope, where quadrature gives them
    heading: Interval | None = None  # otherwise: where the curve's own bend points
    bend_is_known: bool = False  # the heading is well enough determined to forbid an agreement
    unguided: bool = False  # there is a window, and no quadrature to say whether it is small enough for a law
    slack: float = 0.0  # the most that finite windows can add
    settled: bool = False  # the leading term is known to hold at every point, and the interval can be trusted

    @property
    def interval(self) -> Interval:
        return Interval.around(self.value, self.margin)

    @property
    def without_drift(self) -> Interval:
        """The interval, stretched to where it would lie without the higher terms."""
        return self.interval.joined(Interval.around(self.value - self.drift, self.margin))


@dataclass(frozen=True)
class Claim:
    expected: float
    tolerance: float
    laws: list[float]  # the slope of the law that is meant, and then those of its rivals
    declared: bool

    @property
    def allowed(self) -> Interval:
        return Interval.around(self.expected, self.tolerance)


def verdict(slope: Slope, claim: Claim) -> tuple[str | None, str | None]:
    """The verdict, and the reason for any but `agrees`."""
    if slope.obstacle:
        return "inconclusive", slope.obstacle
    if math.isnan(claim.expected):
        return None, "no slope is expected here"
    if math.isinf(slope.drift):
        return "inconclusive", TOO_LARGE
    if slope.interval.within(claim.allowed):
        doubt = _doubt_of_agreement(slope, claim)
        return ("inconclusive", doubt) if doubt else ("agrees", None)
    if slope.interval.meets(claim.allowed):
        return "inconclusive", WIDE if slope.margin > abs(slope.drift) / 2 else TOO_LARGE
    if doubt := _doubt_of_disagreement(slope, claim):
        return "inconclusive", doubt
    return "disagrees", f"the slope is {slope.value:.3g}, not {claim.expected:.3g} ± {claim.tolerance:g}"


def _doubt_of_agreement(slope: Slope, claim: Claim) -> str | None:
    for rival in claim.laws[1:]:
        is_nearer = abs(slope.value - rival) < abs(slope.value - claim.expected)
        if is_nearer or slope.interval.low <= rival <= slope.interval.high:
            return f"a rival law, with slope {rival:.3g}, is not ruled out; use more replicates or a wider range"
    # A slope on its way to a plateau passes through every lesser one.
    if not slope.without_drift.within(claim.allowed.widened(claim.tolerance)):
        return TOO_LARGE
    if slope.heading and slope.bend_is_known and not slope.heading.meets(claim.allowed.widened(2 * claim.tolerance)):
        return BENDING
    return None


def _doubt_of_disagreement(slope: Slope, claim: Claim) -> str | None:
    # The regime's slope is held against many series at once, unasked, so it takes more to contradict it.
    caution = 0.0 if claim.declared else slope.margin
    if slope.without_drift.widened(slope.slack + caution).meets(claim.allowed):
        _, chief_cause = max((abs(slope.drift), TOO_LARGE), (slope.slack, FEW_POINTS), (caution, WIDE))
        return chief_cause
    if slope.heading and slope.heading.joined(slope.interval).widened(slope.slack).meets(claim.allowed):
        return BENDING
    if slope.unguided and claim.laws and not _follows_another_law(slope, claim):
        return NO_LAW
    if not claim.declared and abs(slope.drift) > claim.tolerance:
        return TOO_LARGE
    if not claim.declared and not slope.settled:
        return NOT_SETTLED
    return None


def _follows_another_law(slope: Slope, claim: Claim) -> bool:
    """Before any law sets in, a slope can be anything. One that stays at a law's own is no such accident."""
    near = [Interval.around(law, claim.tolerance) for law in claim.laws]
    heading = slope.heading or slope.interval
    return any(slope.interval.within(law) and heading.meets(law.widened(claim.tolerance)) for law in near)
