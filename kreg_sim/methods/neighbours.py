"""k nearest neighbours."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from kreg_sim.arrays import Floats
from kreg_sim.errors import ImpossibleCell
from kreg_sim.methods.base import NANOSECOND, Estimator, Generators, needs_observations
from kreg_sim.methods.tuning import NEIGHBOURS, Value
from kreg_sim.smoothing import textbook
from kreg_sim.smoothing.kernels import KERNELS, as_kernel
from kreg_sim.smoothing.neighbours import Neighbours
from kreg_sim.smoothing.rules.criteria import choose_k
from kreg_sim.smoothing.rules.search import Choice
from kreg_sim.smoothing.smoothed import Samples, Smoothed
from kreg_sim.theory.asymptotics import NeighbourTheory, Theory
from kreg_sim.theory.exact.formulas import Formula, NeighbourFormula
from kreg_sim.theory.setting import Setting

_GRID_RATIO, _GRID_END = 1.45, 2000


class NearestNeighbours(Estimator):
    title = "nearest neighbours"
    tuning = NEIGHBOURS
    keeps_constants = batched = True

    def __init__(self, weights: str = "uniform") -> None:
        self.smoother = Neighbours(None if weights == "uniform" else as_kernel(weights))

    def default_grid(self, n: int, p: int, computed: bool) -> Sequence[float]:
        most = n if computed else min(n, _GRID_END)
        steps = range(int(math.log(most, _GRID_RATIO)) + 1)
        return sorted({most, *(round(_GRID_RATIO**step) for step in steps)})

    def greatest_value(self, n: int) -> float:
        return n

    def check(self, n: int, p: int, value: Value) -> None:
        if isinstance(value, str):
            needs_observations("choosing k by cv", 2, n)
        elif value is not None and value > n:
            raise ImpossibleCell(f"k={value} is larger than n={n}")

    def weights(self, x: Floats, queries: Floats, value: int) -> Floats:
        return np.array([textbook.nearest_neighbours(x, query, value, self.smoother.kernel) for query in queries])

    def smooth(self, samples: Samples, queries: Floats, values: Any, generators: Generators = None) -> Smoothed:
        return self.smoother.smooth(samples, queries, values)

    def choose(self, rule: str, x: Floats, y: Floats) -> Choice:
        return choose_k(self.smoother, x, y)

    def theory(self, setting: Setting) -> Theory | None:
        return None if self.smoother.kernel else NeighbourTheory(setting, KERNELS["box"], 0)

    def formula(self) -> Formula | None:
        return None if self.smoother.kernel else NeighbourFormula()

    def seconds(self, n: int, p: int, queries: int, values: Any, columns: int) -> float:
        if isinstance(values[0], str):
            return self.seconds(n, p, n, [n] * 20, 1)
        scanning = n * (2 + p / 3) if p > 1 else 0
        weighting = 30 * sum(values) if self.smoother.kernel else 0
        return 5e-5 + NANOSECOND * (30 * n + queries * (scanning + 20 * max(values) + weighting))
