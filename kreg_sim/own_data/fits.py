"""Smoothers bound to one data set. Observation i has mass m_i and noise variance sigma^2 / m_i."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from kreg_sim.arrays import Bools, Floats
from kreg_sim.errors import InputError
from kreg_sim.smoothing.additive import Additive, AdditiveFit
from kreg_sim.smoothing.local_polynomial import MAX_TERMS, SMALLEST_BANDWIDTH, LocalPolynomial
from kreg_sim.smoothing.monomials import higher_degree, term_count
from kreg_sim.smoothing.neighbours import kth_distances
from kreg_sim.smoothing.smoothed import Samples
from kreg_sim.smoothing.weights import Weights

_WEIGHTS_AT_ONCE = 2**23
_FOR_AN_INTERVAL = 1e-6  # the precision that its centre needs


class AtTheData(NamedTuple):
    """From one pass over the observations."""

    fits: Floats
    leverages: Floats  # the diagonal of the smoother S
    variances: Floats  # that of its square S S', under the masses


@dataclass(frozen=True)
class LocalFit:
    """With one bandwidth, or with the distance to a given neighbour at each query."""

    smoother: LocalPolynomial
    x: Floats
    y: Floats
    mass: Floats | None
    bandwidth: float = np.nan
    neighbours: int | None = None

    @property
    def masses(self) -> Floats:
        return np.ones(len(self.x)) if self.mass is None else self.mass

    @property
    def is_a_mean(self) -> bool:
        """Whether no weight is negative, so that every fit lies among the responses."""
        return self.smoother.degree == 0 and not self.smoother.kernel.goes_negative

    def pieces(self, queries: Floats, term: int = 0) -> Iterator[Weights]:
        h: Floats | float = self.bandwidth
        if self.neighbours:
            h = np.maximum(kth_distances(self.x, queries, self.neighbours), SMALLEST_BANDWIDTH)
        # A local mean has no slope, so that of a local line stands for it.
        smoother = LocalPolynomial(self.smoother.kernel, 1) if term and not self.smoother.degree else self.smoother
        return smoother.weights(self.x, queries, h, mass=self.mass, neighbours=self.neighbours, term=term)

    def predict(self, queries: Floats) -> tuple[Floats, Bools]:
        """The fit, and where it was degenerate."""
        offset = self.y[0]  # The sums are most precise without one.
        y = self.y - offset
        if not self.neighbours:
            smoothed = self.smoother.smooth(Samples.single(self.x, y, self.mass), queries, [self.bandwidth])
            return smoothed.fit.ravel() + offset, smoothed.degenerate.ravel()
        fits, degrees = zip(*((piece.apply(y), piece.degree) for piece in self.pieces(queries)), strict=True)
        return np.concatenate(fits) + offset, np.concatenate(degrees) < self.smoother.degree

    def _with_variances(self, queries: Floats) -> tuple[Floats, Floats, Floats]:
        """The fit, sum_i l_i^2 / m_i, and the weight on an observation of unit mass at the query."""
        inverse, offset = 1 / self.masses, self.y[0]
        y = self.y - offset
        if self.neighbours:
            parts = [(piece.apply(y), piece.apply(inverse, power=2), piece.leverage) for piece in self.pieces(queries)]
            fits, variances, leverages = np.concatenate(parts, axis=1)
            return fits + offset, variances, leverages
        extras = () if self.mass is None else (inverse[None, None], self.mass[None])
        smoothed = self.smoother.smooth(Samples(self.x[None], y[None, None], *extras), queries, [self.bandwidth])
        assert smoothed.leverage is not None
        return smoothed.fit.ravel() + offset, smoothed.variance.ravel(), smoothed.leverage.ravel()

    def variances(self, queries: Floats) -> Floats:
        """sum_i l_i^2 / m_i."""
        return self._with_variances(queries)[1]

    def weights(self, queries: Floats) -> Floats:
        return np.concatenate([piece.toarray() for piece in self.weight_pieces(queries)])

    def weight_pieces(self, queries: Floats) -> Iterator[Any]:
        """The same, some rows at a time, as dense or sparse arrays."""
        return (piece.matrix(len(self.y)) for piece in self.pieces(queries))

    def of_higher_degree(self) -> "LocalFit":
        """At the same bandwidth, and without the leading term of this fit's bias, as far as the data allow."""
        (n, p), degree = self.x.shape, higher_degree(self.smoother.degree)
        while degree > self.smoother.degree and term_count(p, degree) > min((self.neighbours or n) / 2, MAX_TERMS):
            degree -= 1
        # A ridge would put back the bias.
        return replace(self, smoother=LocalPolynomial(self.smoother.kernel, degree, tolerance=_FOR_AN_INTERVAL))

    def gradients(self, queries: Floats) -> Floats:
        """(queries, p), NaN where a window does not determine a slope."""
        y, slopes = self.y - self.y[0], np.empty(queries.shape)
        for j in range(self.x.shape[1]):
            pieces = self.pieces(queries, term=j + 1)
            slopes[:, j] = np.concatenate([np.where(piece.degree > 0, piece.apply(y), np.nan) for piece in pieces])
        return slopes

    @cached_property
    def at_the_data(self) -> AtTheData:
        fits, variances, leverages = self._with_variances(self.x)
        return AtTheData(fits, self.masses * leverages, self.masses * variances)


@dataclass(frozen=True)
class BackFit:
    """The additive model, with the same methods as a `LocalFit`."""

    solution: AdditiveFit
    is_a_mean = False

    @property
    def model(self) -> Additive:
        return self.solution.model

    @property
    def masses(self) -> Floats:
        return np.ones(len(self.model.x)) if self.model.mass is None else self.model.mass

    def _columns(self) -> Iterator[LocalFit]:
        """Each column's smoother of its partial residual."""
        model = self.model
        for j, component in enumerate(self.solution.components):
            partial = self.solution.residuals + component
            yield LocalFit(model.smoother_of(j), model.x[:, [j]], partial, model.mass, model.bandwidths[j])

    def predict(self, queries: Floats) -> tuple[Floats, Bools]:
        components, degenerate = self.solution.components_at(queries)
        return self.solution.intercept + components.sum(axis=0), degenerate

    def variances(self, queries: Floats) -> Floats:
        return np.concatenate([weights**2 @ (1 / self.masses) for weights in self.weight_pieces(queries)])

    def weight_pieces(self, queries: Floats) -> Iterator[Floats]:
        count = -(-len(queries) * len(self.model.x) // _WEIGHTS_AT_ONCE)
        return map(self.weights, np.array_split(queries, min(count, len(queries))))

    def of_higher_degree(self) -> "BackFit":
        """A column that was left out gets its line back. If the data do not determine that fit, this one stands."""
        model, solution = self.model, self.solution
        degrees = [model.smoother_of(j).degree for j in range(model.x.shape[1])]
        is_left_out = (np.array(degrees) == 0) & (model.bandwidths > 1000 * np.ptp(model.x, axis=0))
        higher = tuple(
            1 if out else degree + 1 + (degree == 0) for degree, out in zip(degrees, is_left_out, strict=True)
        )
        if 2 * (1 + sum(higher)) > len(model.x):
            return self
        y = solution.intercept + solution.components.sum(axis=0) + solution.residuals
        (found,) = replace(model, degrees=higher).fit(y[None])
        return BackFit(found) if found.converged else self

    def weights(self, queries: Floats) -> Floats:
        if not self.solution.converged:
            raise InputError("backfitting did not converge, so the fit has no weights or standard errors")
        return self.model.weights(queries)

    def gradients(self, queries: Floats) -> Floats:
        slopes = np.empty(queries.shape)
        for j, column in enumerate(self._columns()):
            near, far, share = self.model.anchors(j, queries[:, j])
            slopes[:, j] = column.gradients(near[:, None])[:, 0]
            if (straight := share != 0).any():
                rise = column.predict(far[straight, None])[0] - column.predict(near[straight, None])[0]
                slopes[straight, j] = rise / (far - near)[straight]
        return slopes

    @cached_property
    def at_the_data(self) -> AtTheData:
        """The diagonals are the mean's, plus what each column's smoother adds, after Hastie and Tibshirani."""
        of_the_mean = self.masses / self.masses.sum()
        added = sum(np.array(column.at_the_data[1:]) - of_the_mean for column in self._columns())
        leverages, variances = of_the_mean + added
        return AtTheData(self.predict(self.model.x)[0], leverages, variances)


Fit = LocalFit | BackFit
