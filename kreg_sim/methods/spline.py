"""The cubic smoothing spline."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from kreg_sim.arrays import Floats
from kreg_sim.errors import ImpossibleCell
from kreg_sim.methods.base import NANOSECOND, Estimator, Generators, needs_observations
from kreg_sim.methods.tuning import FREEDOM, Value
from kreg_sim.smoothing import textbook
from kreg_sim.smoothing.rules.search import Choice
from kreg_sim.smoothing.smoothed import Samples, Smoothed
from kreg_sim.smoothing.spline import df_by_gcv, spline_fits

_GRID_RATIO, _GRID_END = 1.25, 2000


class SmoothingSpline(Estimator):
    title = "smoothing spline"
    tuning = FREEDOM
    keeps_constants = keeps_its_bias = batched = True

    def default_grid(self, n: int, p: int, computed: bool) -> Sequence[float]:
        steps = int(math.log(min(max(n / 2, 2), _GRID_END) / 2, _GRID_RATIO)) + 1
        return [float(f"{2 * _GRID_RATIO**step:.3g}") for step in range(steps)]

    def check(self, n: int, p: int, value: Value) -> None:
        if p > 1:
            raise ImpossibleCell(f"the smoothing spline needs p=1, got p={p}")
        least = 5 if isinstance(value, str) else math.floor(value or 2) + 1
        needs_observations(f"a smoothing spline with df={value}", least, n)

    def weights(self, x: Floats, queries: Floats, value: float) -> Floats:
        if len(np.unique(x)) <= value:
            return np.full((len(queries), len(x)), np.nan)
        return textbook.smoothing_spline(x[:, 0], queries[:, 0], value)

    def smooth(self, samples: Samples, queries: Floats, values: Any, generators: Generators = None) -> Smoothed:
        return spline_fits(samples, queries, np.array(values, float))

    def choose(self, rule: str, x: Floats, y: Floats) -> Choice:
        return df_by_gcv(x[:, 0], y)

    def seconds(self, n: int, p: int, queries: int, values: Any, columns: int) -> float:
        fits = 10 if isinstance(values[0], str) else len(values)
        return 2e-4 + NANOSECOND * fits * (40 * n + (40 + 10 * columns) * (n + queries))

    def floats(self, n: int, points: Floats, values: Any, columns: int) -> int:
        return (80 if isinstance(values[0], str) else 40 + 14 * columns) * n
