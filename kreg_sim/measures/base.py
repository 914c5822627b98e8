"""A measure turns each fit into named numbers. A study gives their means, with standard errors."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from kreg_sim.arrays import Floats
from kreg_sim.methods.base import Estimator
from kreg_sim.methods.tuning import Value
from kreg_sim.scenarios.own import checked
from kreg_sim.scenarios.places import Place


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


@dataclass(frozen=True)
class Fits:
    """The same for some replicates, at every tuning of a block."""

    x: Floats  # (replicates, n, p)
    y: Floats  # (replicates, n)
    points: Floats
    weights: Floats  # (replicates, points)
    truth: Floats
    prediction: Floats  # (replicates, tunings, points)
    sigma: float
    estimator: Estimator
    tunings: Floats  # (replicates, tunings); NaN if there is none

    def mean(self, values: Floats) -> Floats:
        """Over the points that count: from (replicates, tunings, points) to (replicates, tunings)."""
        return np.where(self.weights[:, None] > 0, values * self.weights[:, None], 0).sum(axis=2)

    def one(self, replicate: int, position: int) -> Fit:
        arrays = self.x[replicate], self.y[replicate], self.points, self.weights[replicate], self.truth
        read_only: list[Any] = [np.broadcast_to(a, a.shape) for a in (*arrays, self.prediction[replicate, position])]
        value, tuning = float(self.tunings[replicate, position]), self.estimator.tuning
        return Fit(*read_only, self.sigma, self.estimator, tuning and (round(value) if tuning.whole else value))  # type: ignore[call-arg,arg-type]


class Measure:
    """Define `of` or, to treat many fits at once, `of_all`."""

    columns: tuple[str, ...]  # of the summary
    quantiles: tuple[float, ...] = ()  # one for each column, in place of its mean over the replicates

    def of(self, fit: Fit) -> tuple[float, ...]:
        """A number for each column."""
        raise NotImplementedError

    def of_all(self, fits: Fits) -> Floats:
        """(columns, replicates, tunings)."""
        values = [self.of(fits.one(*position)) for position in np.ndindex(fits.tunings.shape)]
        return np.transpose(values).reshape(-1, *fits.tunings.shape)

    @property
    def labels(self) -> dict[str, Any]:
        """The keys that it adds to a cell."""
        return {}

    def applies_to(self, estimator: Estimator) -> bool:
        return True

    def check(self, at: Place) -> None:
        """Raise ImpossibleCell if it cannot be taken there."""


@dataclass(frozen=True, eq=False)
class OwnMeasure(Measure):
    """function(fit) returns a value at each point, or one number."""

    columns: tuple[str, ...]
    function: Callable[[Fit], Any]

    def of(self, fit: Fit) -> tuple[float, ...]:
        def at_each_point() -> Any:
            values = self.function(fit)
            return np.full(len(fit.points), values) if np.ndim(values) == 0 else values

        return (float(fit.weights @ checked(f"measure {self.columns[0]}", at_each_point, (len(fit.points),))),)
