"""All that is kept of a block's replicates. Only a rule's choices and quantiles grow with their number."""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from kreg_sim.arrays import Floats
from kreg_sim.jackknife import GROUPS
from kreg_sim.simulation.moments import Moments
from kreg_sim.simulation.outcomes import Measured
from kreg_sim.simulation.sets import set_of


class Failure(NamedTuple):
    replicate: int
    response: int
    message: str


@dataclass(frozen=True)
class Pointwise:
    """At fixed points that every replicate shares. For an average, they play no part in it."""

    x: Floats  # (points, p)
    truth: Floats  # (responses, points)
    floor: Floats  # (responses, points): the variance of unit noise
    moments: Moments  # (responses, tunings, points)
    degenerate: Floats  # (1, tunings, points): a count

    def merged(self, later: "Pointwise") -> "Pointwise":
        moments, degenerate = self.moments.merged(later.moments), self.degenerate + later.degenerate
        return Pointwise(self.x, self.truth, self.floor, moments, degenerate)


@dataclass(frozen=True)
class Tally:
    """An axis of responses or tunings may have length 1, and then stands for all. outcomes.py gives the names."""

    count: int
    # (responses, tunings, GROUPS): sums over replicates. Set i, or at a point replicate i, adds to group i mod GROUPS.
    groups: Measured
    # (responses, tunings): the sums of a last set that is not full. It is done again if replicates are added.
    open_set: Measured
    peaks: Measured  # (responses, tunings): the largest `square` and `noise` of any replicate
    probe: Measured  # (responses, tunings): the first replicate's sums, by which probes.py notices changed code
    pointwise: Pointwise | None  # None for further points of a fixed design, which add nothing to it
    unconverged: Floats  # (tunings,)
    choices: Floats  # (replicates, 2), for a rule: the value chosen, and 1 if the search stopped at a limit
    curves: Floats  # (points, 3), for a rule's first replicates: replicate, value tried, criterion
    failures: tuple[Failure, ...]
    kept: Measured = field(default_factory=dict)  # (responses, replicates, tunings), for quantiles

    def merged(self, later: "Tally") -> "Tally":
        """With the replicates that come next."""
        assert self.pointwise is not None
        return Tally(
            self.count + later.count,
            {name: self.groups.get(name, 0) + later.groups.get(name, 0) for name in self.groups | later.groups},  # type: ignore[misc]
            later.open_set,
            {name: np.maximum(peak, later.peaks[name]) for name, peak in self.peaks.items()},
            self.probe,
            self.pointwise.merged(later.pointwise) if later.pointwise else self.pointwise,
            self.unconverged + later.unconverged,
            np.concatenate([self.choices, later.choices]),
            np.concatenate([self.curves, later.curves]),
            tuple(dict.fromkeys(self.failures + later.failures)),
            {name: np.concatenate([values, later.kept[name]], axis=1) for name, values in self.kept.items()},
        )

    def all_groups(self) -> Measured:
        """With the open set in its group."""
        if not self.open_set:
            return self.groups
        is_its_group = np.arange(GROUPS) == set_of(self.count - 1).number % GROUPS
        return {
            name: self.groups.get(name, 0) + np.where(is_its_group, sums[..., None], 0)
            for name, sums in self.open_set.items()
        }
