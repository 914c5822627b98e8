"""A column reduced to bins, for the steps of a rule that need only a pilot estimate."""

from dataclasses import dataclass

import numpy as np

from kreg_sim.arrays import Floats, Ints
from kreg_sim.smoothing.smoothed import Samples
from kreg_sim.smoothing.sorting import distinct_values


@dataclass(frozen=True)
class Bins:
    of: Ints  # each observation's bin
    centres: Floats  # (bins, 1), the mean x in each
    mass: Floats

    def means(self, weighted: Floats) -> Floats:
        return np.bincount(self.of, weighted) / self.mass

    def samples(self, means: Floats) -> Samples:
        return Samples.single(self.centres, means, self.mass)


def bin_column(x: Floats, mass: Floats, most: int, order: Ints | None = None) -> Bins:
    """Each distinct value alone if there are few enough; else bins limited in both count and width."""
    distinct, of = distinct_values(x, order)
    if len(distinct) > 2 * most:
        by_rank = np.arange(len(distinct)) * most // len(distinct)
        by_width = ((distinct - distinct[0]) / (distinct[-1] - distinct[0]) * (most // 2)).astype(int)
        of = np.concatenate([[0], np.cumsum(np.diff(by_rank + by_width) > 0)])[of]
    total = np.bincount(of, mass).astype(float)
    return Bins(of, (distinct[0] + np.bincount(of, mass * (x - distinct[0])) / total)[:, None], total)
