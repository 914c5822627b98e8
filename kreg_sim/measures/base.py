"""A measure turns each fit into named numbers. A study gives their means, with standard errors."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from kreg_sim.arrays import Floats
from kreg_sim.methods.base import Estimator
from kreg_sim.methods.tuning import Value
from kreg_sim.scenarios.own import checked


@dataclass(frozen=True)
class Fit:
    """One replicate of one cell, with its noise drawn. The arrays are read-only."""

    x: Floats  # (n, p)
    y: Floats  # (n,)
    points: Floats  # (points, p): where error is measured
    weights: Floats  # (points,): of the points in an average; they sum to 1
    truth: Floats  # (points,)
    prediction: Floats  # (points,)
    sigma: float
    estimator: Estimator
    tuning: Value  # as a rule chose it, if one did

    def mean(self, values: Floats) -> float:
        """Over the points."""
        return float(np.sum(self.weights * values))


class Measure:
    columns: tuple[str, ...]  # of the summary

    def of(self, fit: Fit) -> tuple[float, ...]:
        """A number for each column."""
        raise NotImplementedError


class AbsoluteError(Measure):
    columns = ("absolute_error",)

    def of(self, fit: Fit) -> tuple[float, ...]:
        return (fit.mean(np.abs(fit.prediction - fit.truth)),)


@dataclass(frozen=True, eq=False)
class OwnMeasure(Measure):
    """function(fit) returns a value at each point, or one number."""

    columns: tuple[str, ...]
    function: Callable[[Fit], Any]

    def of(self, fit: Fit) -> tuple[float, ...]:
        def at_each_point() -> Any:
            values = self.function(fit)
            return np.full(len(fit.points), values) if np.ndim(values) == 0 else values

        return (fit.mean(checked(f"measure {self.columns[0]}", at_each_point, (len(fit.points),))),)
