"""All that is kept of a block's replicates. Only a rule's choices and quantiles grow with their number."""

from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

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


@dataclass
class Tally:
    """An axis of responses or tunings may have length 1, and then stands for all. outcomes.py gives the names."""

    count: int
    # At fixed points that every replicate shares, for the pointwise table. They play no part in an average.
    x: Floats  # (points, p)
    truth: Floats  # (responses, points)
    floor: Floats  # (responses, points): the variance of unit noise
    moments: Moments = field(default_factory=Moments)  # (responses, tunings, points)
    degenerate: Any = 0  # (1, tunings, points): a count

    # (responses, tunings, GROUPS): sums over replicates. Set i, or at a point replicate i, adds to group i mod GROUPS.
    groups: Measured = field(default_factory=dict)
    # (responses, tunings): the sums of a last set that is not full. It is done again if replicates are added.
    open_set: Measured = field(default_factory=dict)
    # (responses, tunings): the largest `square` and `noise` of any replicate.
    peaks: Measured = field(default_factory=dict)
    # (responses, tunings): the first replicate's sums, by which probes.py notices changed code.
    probe: Measured = field(default_factory=dict)
    kept: Measured = field(default_factory=dict)  # (responses, replicates, tunings), for quantiles

    unconverged: Floats = field(default_factory=lambda: np.zeros(1))  # (tunings,)
    # A row for each replicate and, within that, each rule: the value chosen, and 1 if the search stopped at a limit.
    choices: Floats = field(default_factory=lambda: np.empty((0, 2)))
    # For the first replicates, a row for each value tried: the row of `choices`, the value and the criterion.
    curves: Floats = field(default_factory=lambda: np.empty((0, 3)))
    failures: tuple[Failure, ...] = ()

    def merged(self, later: "Tally") -> "Tally":
        """With the replicates that come next."""
        names = self.groups | later.groups
        return replace(
            self,
            count=self.count + later.count,
            moments=self.moments.merged(later.moments),
            degenerate=self.degenerate + later.degenerate,
            groups={name: np.add(self.groups.get(name, 0), later.groups.get(name, 0)) for name in names},
            open_set=later.open_set,
            peaks={name: np.maximum(peak, later.peaks[name]) for name, peak in self.peaks.items()},
            kept={name: np.concatenate([values, later.kept[name]], axis=1) for name, values in self.kept.items()},
            unconverged=self.unconverged + later.unconverged,
            choices=np.concatenate([self.choices, later.choices]),
            curves=np.concatenate([self.curves, later.curves]),
            failures=tuple(dict.fromkeys(self.failures + later.failures)),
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
