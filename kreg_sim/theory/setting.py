"""A truth, a design and a noise, seen from the points where error is measured."""

import math
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from typing import NamedTuple

import numpy as np

from kreg_sim.arrays import Floats
from kreg_sim.scenarios.designs import Design
from kreg_sim.scenarios.noises import Noise
from kreg_sim.scenarios.places import Place, domain_of, point_of, quadrature
from kreg_sim.scenarios.smoothness import examined, lipschitz_constant
from kreg_sim.scenarios.truths import CENTRE, Function, Truth

_STEP = 1e-4  # of a finite difference, as a share of the design's scale
_NODES_ON_A_LINE, _NODES_IN_SPACE, _EXAMINED = 1024, 4096, 2**15


class Derivatives(NamedTuple):
    gradient: Floats  # (points, p)
    curvature: Floats  # (points, p): the second derivative along each axis
    size: float  # of the function and its changes over the design, against which a derivative may be only rounding


@dataclass(frozen=True, eq=False)
class Setting:
    truth: Truth
    design: Design
    noise: Noise
    at: Place
    queries: Floats
    weights: Floats  # of the queries in an average; they sum to 1

    @property
    def p(self) -> int:
        return self.queries.shape[1]

    @property
    def step(self) -> float:
        return _STEP * self.design.scale

    def at_points(self, points: Floats) -> "Setting":
        return replace(self, queries=points, weights=np.full(len(points), 1 / len(points)))

    @cached_property
    def density(self) -> Floats:
        """NaN where no law holds. An average over a design that thins out has none."""
        with np.errstate(all="ignore"):
            density = self.design.density(self.queries)
        inside = (self.depths >= 0).all(axis=1) & (density > 0) & (density < np.inf)
        return np.where(inside & (self.design.flat or self.at != "average"), density, np.nan)

    @cached_property
    def depths(self) -> Floats:
        """(queries, p): the distance to the nearer face of the support, along each axis."""
        low, high = self.design.support
        return np.minimum(self.queries - low, high - self.queries)

    @cached_property
    def inward(self) -> Floats:
        """For each axis, +1 or -1 if the point is on that face, else 0."""
        if not isinstance(self.at, tuple):
            return np.zeros(self.p)
        low, high = self.design.support
        return 1.0 * (self.queries[0] == low) - (self.queries[0] == high)

    @property
    def is_smooth(self) -> bool:
        """Whether the truth has two derivatives wherever error is measured."""
        if self.truth.smoothness == "inside":
            return self.at != "average" and not self.inward.any()
        if self.truth.smoothness == "cone":
            return isinstance(self.at, tuple) and not (self.queries == CENTRE).all()
        return self.truth.smoothness == "smooth"

    @cached_property
    def derivatives(self) -> Derivatives:
        """Of the truth, at the queries."""
        return self.differentiate(self.truth.function, self.queries)

    def differentiate(self, function: Function, points: Floats) -> Derivatives:
        """By central differences."""
        steps = self.step * np.eye(self.p)
        with np.errstate(all="ignore"):
            centre = function(points)[:, None]
            ahead = np.column_stack([function(points + step) for step in steps])
            behind = np.column_stack([function(points - step) for step in steps])
        gradient = (ahead - behind) / (2 * self.step)
        size = np.abs(centre).max() + np.abs(gradient).max() * self.design.scale
        return Derivatives(gradient, (ahead - 2 * centre + behind) / self.step**2, float(size))

    def hessian(self) -> Floats:
        """Of the truth, at the first query."""
        steps = self.step * np.eye(self.p)
        ahead = self.differentiate(self.truth.function, self.queries[0] + steps).gradient
        behind = self.differentiate(self.truth.function, self.queries[0] - steps).gradient
        return (ahead - behind) / (2 * self.step)

    @property
    def steepest(self) -> float:
        """The truth's Lipschitz constant or, failing that, its greatest gradient at the queries."""
        if math.isfinite(self.truth.lipschitz) or self.truth.smoothness != "smooth":
            return min(self.truth.lipschitz, 1e6)
        return float(np.linalg.norm(self.derivatives.gradient, axis=1).max())


@lru_cache(maxsize=32)
def setting_of(truth: Truth, design: Design, noise: Noise, p: int, at: Place, nodes: int | None = None) -> Setting:
    """An average is taken over this many nodes, or by default over enough for three digits."""
    truth = _with_smoothness(truth, design, p, at)
    nodes = nodes or (_NODES_ON_A_LINE if p == 1 else _NODES_IN_SPACE)
    points = quadrature(domain_of(design, 1, p, at), at, nodes, truth.function if truth.smoothness == "jump" else None)
    return Setting(truth, design, noise, at, points.x, points.weights)


@lru_cache(maxsize=32)
def _with_smoothness(truth: Truth, design: Design, p: int, at: Place) -> Truth:
    if truth.smoothness == "unknown":
        count = min(_EXAMINED, 16 * _EXAMINED // p)
        points = point_of(at, p) if isinstance(at, tuple) else domain_of(design, 1, p, at).typical_points(count)
        truth = examined(truth, design, points, reaches_faces=at == "average")
    return truth if math.isfinite(truth.lipschitz) else replace(truth, lipschitz=lipschitz_constant(truth, design, p))
