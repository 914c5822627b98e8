"""Least squares with an intercept."""

from typing import Any

import numpy as np

from kreg_sim.arrays import Floats
from kreg_sim.methods.base import NANOSECOND, Estimator, Generators, needs_observations
from kreg_sim.methods.tuning import Value
from kreg_sim.smoothing import textbook
from kreg_sim.smoothing.least_squares import least_squares
from kreg_sim.smoothing.smoothed import Samples, Smoothed


class LinearRegression(Estimator):
    title = "linear regression"
    degree = 1
    keeps_constants = keeps_its_bias = batched = True
    # Its error is mostly bias, which varies far more between points than between replicates; and points are cheap.
    points_factor = 8

    def check(self, n: int, p: int, value: Value) -> None:
        needs_observations(f"linear regression at p={p} has {p + 1} terms, so it", p + 1, n)

    def weights(self, x: Floats, queries: Floats, value: None) -> Floats:
        if not textbook.is_determined(x, np.zeros(x.shape[1]), 1.0, np.ones_like, degree=1):
            return np.full((len(queries), len(x)), np.nan)
        return np.array([textbook.least_squares(x, query) for query in queries])

    def smooth(self, samples: Samples, queries: Floats, values: Any, generators: Generators = None) -> Smoothed:
        return least_squares(samples, queries)

    def seconds(self, n: int, p: int, queries: int, values: Any, columns: int) -> float:
        return 1e-5 + NANOSECOND * (n + queries) * p * (10 + p / 4)
