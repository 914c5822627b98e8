"""Smoothers bound to one data set. Observation i has mass m_i and noise variance sigma^2 / m_i."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Protocol

import numpy as np

from kreg_sim.arrays import Bools, Floats
from kreg_sim.errors import InputError
from kreg_sim.smoothing.additive import Additive, AdditiveFit
from kreg_sim.smoothing.local_polynomial import SMALLEST_BANDWIDTH, LocalPolynomial
from kreg_sim.smoothing.neighbours import kth_distances
from kreg_sim.smoothing.smoothed import Samples
from kreg_sim.smoothing.weights import Weights

_WEIGHTS_AT_ONCE = 2**23


class Fit(Protocol):
    def predict(self, queries: Floats) -> tuple[Floats, Bools]:
        """The fit, and where it was degenerate."""

    def variances(self, queries: Floats) -> Floats:
        """sum_i l_i^2 / m_i."""

    def weights(self, queries: Floats) -> Floats: ...

    def gradients(self, queries: Floats) -> Floats:
        """(queries, p), NaN where a window does not determine a slope."""

    @property
    def traces(self) -> tuple[float, float]:
        """Of the smoother S at the data, and of its square S S' under the masses."""


@dataclass(frozen=True)
class LocalFit:
    """With one bandwidth, or with the distance to a given neighbour at each query."""

    smoother: LocalPolynomial
    x: Floats
    y: Floats
    mass: Floats | None
    bandwidth: float = np.nan
    neighbours: int | None = None

    def pieces(self, queries: Floats, term: int = 0) -> Iterator[Weights]:
        h: Floats | float = self.bandwidth
        if self.neighbours:
            h = np.maximum(kth_distances(self.x, queries, self.neighbours), SMALLEST_BANDWIDTH)
        # A local mean has no slope, so that of a local line stands for it.
        smoother = LocalPolynomial(self.smoother.kernel, 1) if term and not self.smoother.degree else self.smoother
        return smoother.weights(self.x, queries, h, mass=self.mass, neighbours=self.neighbours, term=term)

    def predict(self, queries: Floats) -> tuple[Floats, Bools]:
        offset = self.y[0]  # The sums are most precise without one.
        y = self.y - offset
        if not self.neighbours:
            smoothed = self.smoother.smooth(Samples.single(self.x, y, self.mass), queries, [self.bandwidth])
            return smoothed.fit.ravel() + offset, smoothed.degenerate.ravel()
        fits, degrees = zip(*((piece.apply(y), piece.degree) for piece in self.pieces(queries)), strict=True)
        return np.concatenate(fits) + offset, np.concatenate(degrees) < self.smoother.degree

    def _variances_and_leverages(self, queries: Floats) -> tuple[Floats, Floats]:
        inverse = np.ones(len(self.y)) if self.mass is None else 1 / self.mass
        if self.neighbours:
            pairs = [(piece.apply(inverse, power=2), piece.leverage) for piece in self.pieces(queries)]
            return np.concatenate([pair[0] for pair in pairs]), np.concatenate([pair[1] for pair in pairs])
        extras = () if self.mass is None else (inverse[None, None], self.mass[None])
        smoothed = self.smoother.smooth(
            Samples(self.x[None], np.empty((1, 0, len(self.y))), *extras), queries, [self.bandwidth]
        )
        assert smoothed.leverage is not None
        return smoothed.variance.ravel(), smoothed.leverage.ravel()

    def variances(self, queries: Floats) -> Floats:
        return self._variances_and_leverages(queries)[0]

    def weights(self, queries: Floats) -> Floats:
        return np.concatenate([piece.matrix(len(self.y)).toarray() for piece in self.pieces(queries)])

    def gradients(self, queries: Floats) -> Floats:
        y = self.y - self.y[0]
        axes = range(1, self.x.shape[1] + 1)
        return np.column_stack(
            [
                np.concatenate([np.where(p.degree > 0, p.apply(y), np.nan) for p in self.pieces(queries, term)])
                for term in axes
            ]
        )

    @cached_property
    def traces(self) -> tuple[float, float]:
        mass = np.ones(len(self.y)) if self.mass is None else self.mass
        variances, leverages = self._variances_and_leverages(self.x)
        return float(mass @ leverages), float(mass @ variances)


@dataclass(frozen=True)
class BackFit:
    solution: AdditiveFit

    @property
    def model(self) -> Additive:
        return self.solution.model

    def _columns(self) -> Iterator[LocalFit]:
        """Each column's smoother of its partial residual."""
        model = self.model
        for column, component, h in zip(model.x.T, self.solution.components, model.bandwidths, strict=True):
            yield LocalFit(model.smoother, column[:, None], self.solution.residuals + component, model.mass, h)

    def predict(self, queries: Floats) -> tuple[Floats, Bools]:
        components, degenerate = self.solution.components_at(queries)
        return self.solution.intercept + components.sum(axis=0), degenerate

    def variances(self, queries: Floats) -> Floats:
        inverse = np.ones(len(self.model.x)) if self.model.mass is None else 1 / self.model.mass
        count = -(-len(queries) * len(inverse) // _WEIGHTS_AT_ONCE)
        return np.concatenate(
            [self.weights(some) ** 2 @ inverse for some in np.array_split(queries, min(count, len(queries)))]
        )

    def weights(self, queries: Floats) -> Floats:
        if not self.solution.converged:
            raise InputError("backfitting did not converge, so the fit has no weights or standard errors")
        return self.model.weights(queries)

    def gradients(self, queries: Floats) -> Floats:
        return np.column_stack([column.gradients(queries[:, [j]]) for j, column in enumerate(self._columns())])

    @cached_property
    def traces(self) -> tuple[float, float]:
        """1 + sum_j (that of S_j, less 1): Hastie and Tibshirani's approximation."""
        trace, square = 1 + (np.array([column.traces for column in self._columns()]) - 1).sum(axis=0)
        return float(trace), float(square)
