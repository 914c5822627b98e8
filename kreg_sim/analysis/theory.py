"""The leading terms of bias and variance, with their constants. docs/theory.md derives them.

    variance = sigma^2(x) R(K*) / (n h^p f(x))
    bias     = h^2 mu_2 (laplacian r / 2 + grad r . grad f / f)    Nadaraya-Watson, interior
               h^2 (1/2) sum r_jk integral u_j u_k K*              local linear, anywhere
               h grad r . integral u K*                            Nadaraya-Watson, on the boundary
               h integral |u| K*                                   at the cone's kink

k nearest neighbours act as a box kernel whose h holds k points.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache

import numpy as np

from kreg_sim.analysis.equivalent_kernel import EquivalentKernel, boundary_layer, equivalent_kernel
from kreg_sim.arrays import Floats
from kreg_sim.scenarios.designs import Design
from kreg_sim.scenarios.noises import Noise, UnknownNoise
from kreg_sim.scenarios.places import Points, quadrature
from kreg_sim.scenarios.smoothness import examined
from kreg_sim.scenarios.truths import CENTRE, Truth
from kreg_sim.simulation.methods import AdditiveMethod, LocalMethod, NeighbourMethod, method_of
from kreg_sim.simulation.parts import design_of, domain_of, identity_of, noise_of, point_of, truth_of
from kreg_sim.simulation.study import Cell, Option, Place
from kreg_sim.smoothing.kernel_constants import ball_volume, kernel_constants
from kreg_sim.smoothing.kernels import KERNELS, Kernel

_STEP = 1e-4
_NODES_ON_A_LINE, _NODES_IN_SPACE, _EXAMINED = 1024, 4096, 2**15
_UNKNOWN_TRUTH = Truth(lambda x: np.full(len(x), np.nan), smoothness="unknown")


@dataclass(frozen=True)
class BiasLaw:
    """bias^2, averaged over the queries, tends to constant * h^exponent."""

    exponent: int
    constant: float = math.nan
    at_queries: Callable[[Floats], Floats] | None = None  # h (tunings, queries) to the bias there


@dataclass(frozen=True)
class Theory:
    family: str  # local, knn or additive
    kernel: Kernel
    degree: int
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
    def dimension(self) -> int:
        """The power of h in the variance."""
        return 1 if self.family == "additive" else self.p

    @property
    def steepest(self) -> float:
        """The truth's Lipschitz constant or, failing that, its greatest gradient at the queries."""
        if math.isfinite(self.truth.lipschitz) or self.truth.smoothness != "smooth":
            return min(self.truth.lipschitz, 1e6)
        return float(np.linalg.norm(self._derivatives(self.truth.function, self.queries)[0], axis=1).max())

    @cached_property
    def density(self) -> Floats:
        """NaN where no law holds. An average over a design that thins out has none."""
        with np.errstate(all="ignore"):
            density = self.design.density(self.queries)
        inside = ((self.queries >= 0) & (self.queries <= 1)).all(axis=1) & (density > 0) & (density < np.inf)
        return np.where(inside & (self.design.flat or self.at != "average"), density, np.nan)

    @cached_property
    def inward(self) -> Floats:
        """For each axis, +1 or -1 if the point is on that face, else 0."""
        return 1.0 * (self.queries[0] == 0) - (self.queries[0] == 1) if isinstance(self.at, tuple) else np.zeros(self.p)

    @cached_property
    def equivalent(self) -> EquivalentKernel:
        """With its axes in the order and direction of the cube's."""
        if self.family == "additive":
            return equivalent_kernel(self.kernel, 1, self.degree, 0)
        found = equivalent_kernel(self.kernel, self.p, self.degree, np.count_nonzero(self.inward))
        back, signs = np.argsort(np.argsort(self.inward == 0, kind="stable")), np.where(self.inward < 0, -1, 1)
        second = found.second[np.ix_(back, back)] * np.outer(signs, signs)
        return EquivalentKernel(found.roughness, found.distance, found.first[back] * signs, second)

    def widths(self, tunings: Floats, n: int) -> Floats:
        """(tunings, queries): the bandwidth, or the radius that holds k points."""
        if self.family != "knn":
            return np.repeat(tunings[:, None], len(self.queries), axis=1)
        volume = ball_volume(self.p) / 2 ** np.count_nonzero(self.inward)
        return (tunings[:, None] / (n * volume * self.density)) ** (1 / self.p)

    @cached_property
    def variance_constants(self) -> Floats:
        """n h^dimension variance / sigma^2 at each query."""
        if self.family == "additive":
            applies = self.design.flat and self.noise.constant_variance and not self.inward.any()
            return self.p * self.equivalent.roughness / self.density * (1 if applies else np.nan)
        return self.equivalent.roughness * self.noise.variance(self.queries) / self.density

    def variance(self, tunings: Floats, n: int) -> Floats:
        """(tunings, queries), for sigma = 1."""
        if self.family == "knn":
            return self.noise.variance(self.queries) / tunings[:, None]
        with np.errstate(all="ignore"):
            return self.variance_constants / (n * self.widths(tunings, n) ** self.dimension)

    def bias2(self, tunings: Floats, n: int) -> Floats:
        widths, law = self.widths(tunings, n), self.bias_law
        with np.errstate(all="ignore"):
            return law.at_queries(widths) ** 2 if law and law.at_queries else widths * np.nan

    @cached_property
    def bias_law(self) -> BiasLaw | None:
        """None where no formula applies, or where its coefficient vanishes and a higher term leads."""
        of_higher_order = self.degree > 1 or kernel_constants(self.kernel, 1).second_moment < 1e-6
        if of_higher_order or np.isnan(self.density).any():
            return None
        if self.family == "additive":
            return self._additive_law()
        return self._smooth_law() if self._is_smooth_here() else self._rough_law()

    def _is_smooth_here(self) -> bool:
        if self.truth.smoothness == "inside":
            return self.at != "average" and not self.inward.any()
        if self.truth.smoothness == "cone":
            return isinstance(self.at, tuple) and not (self.queries == CENTRE).all()
        return self.truth.smoothness == "smooth"

    def _rough_law(self) -> BiasLaw | None:
        smoothness = self.truth.smoothness
        if not isinstance(self.at, tuple):
            # A jump gives a bias of order 1 in a layer h thick.
            return {"jump": BiasLaw(1), "rough": BiasLaw(2)}.get(smoothness)
        if smoothness == "cone":
            return self._power_law(1, np.array([self.equivalent.distance]), 1.0)
        return BiasLaw(2) if smoothness == "kink" else None

    def _smooth_law(self) -> BiasLaw | None:
        if self.family == "knn" and self.at == "average":
            return None
        gradient, curvature, size = self._derivatives(self.truth.function, self.queries)
        if self.degree == 0 and self.inward.any():
            return self._power_law(1, gradient @ self.equivalent.first, size)
        if self.degree == 0 and self.at == "average" and (layer := self._layer_law(gradient, curvature, size)):
            return layer
        second = self.equivalent.second
        coefficient = curvature @ np.diag(second) / 2
        if np.count_nonzero(self.inward) > 1:  # In a corner, mixed derivatives do not cancel.
            coefficient = coefficient + (self._hessian() * (second - np.diag(np.diag(second)))).sum() / 2
        if self.degree == 0 and not self.design.flat:  # The window leans to where the design is denser.
            with np.errstate(all="ignore"):
                slope, _, _ = self._derivatives(self.design.density, self.queries)
            coefficient = coefficient + (gradient * slope) @ np.diag(second) / self.density
        return self._power_law(2, coefficient, size)

    def _power_law(self, order: int, coefficient: Floats, size: float) -> BiasLaw | None:
        # Finite differences leave about 1e-8 of the function's size.
        if not np.abs(coefficient).max() > 1e-6 * size:
            return None
        return BiasLaw(2 * order, float(self.weights @ coefficient**2), lambda h: coefficient * h**order)

    def _derivatives(self, function: Callable[[Floats], Floats], points: Floats) -> tuple[Floats, Floats, float]:
        """First and pure second derivatives (points, p) by central differences, and the size of the function."""
        centre = function(points)[:, None]
        ahead, behind = (
            np.stack([function(points + step) for step in sign * _STEP * np.eye(self.p)], 1) for sign in (1, -1)
        )
        gradient = (ahead - behind) / (2 * _STEP)
        return gradient, (ahead - 2 * centre + behind) / _STEP**2, float(np.abs(centre).max() + np.abs(gradient).max())

    def _hessian(self) -> Floats:
        steps = _STEP * np.eye(self.p)
        ahead, behind = (self._derivatives(self.truth.function, self.queries[0] + sign * steps)[0] for sign in (1, -1))
        return (ahead - behind) / (2 * _STEP)

    def _layer_law(self, gradient: Floats, curvature: Floats, size: float) -> BiasLaw | None:
        """Nadaraya-Watson averaged up to the boundary: a bias of order h in a layer h thick."""
        slopes = 0.0  # the squared normal derivative, integrated over the faces
        for axis, side in np.ndindex(self.p, 2):
            face, step = np.where(np.arange(self.p) == axis, side, self.queries), _STEP * np.eye(self.p)[axis]
            normal = (self.truth.function(face + step) - self.truth.function(face - step)) / (2 * _STEP)
            slopes += float(self.weights @ normal**2)
        depths, offsets, squares = boundary_layer(self.kernel, self.p)
        constant, spread = slopes * float(np.trapezoid(offsets**2, depths)), self.equivalent.second[0, 0]
        # A truth that is all but flat on the faces has the interior's rate at any h that could be simulated.
        interior = self.weights @ curvature.sum(axis=1) ** 2 * spread**2 / 4
        if not slopes > (1e-5 * size) ** 2 or constant < interior * 1e-4 / math.sqrt(spread):
            return None

        def bias(h: Floats) -> Floats:
            total = np.zeros(h.shape)
            for x, first, second in zip(self.queries.T, gradient.T, curvature.T, strict=True):
                depth = np.minimum(x, 1 - x) / h
                total += h * np.sign(CENTRE - x) * first * np.interp(depth, depths, offsets)
                total += h**2 * second * np.interp(depth, depths, squares) / 2
            return total

        return BiasLaw(3, constant, bias)

    def _additive_law(self) -> BiasLaw | None:
        if not (self.truth.additive and self.degree == 1 and self.design.flat) or self.inward.any():
            return None
        _, curvature, size = self._derivatives(self.truth.function, self.queries)
        # Centring each component removes its mean bias.
        _, typical, _ = self._derivatives(
            self.truth.function, np.repeat(Design().typical_points(200, 1), self.p, axis=1)
        )
        return self._power_law(
            2, (curvature - typical.mean(axis=0)).sum(axis=1) * self.equivalent.second.item() / 2, size
        )

    def best(self, sigma: float, n: int) -> tuple[float, float]:
        """The h that minimises A h^e + B / (n h^d), and that minimum."""
        if self.bias_law is None or self.family == "knn" or sigma == 0:
            return math.nan, math.nan
        return minimiser(
            self.bias_law.constant,
            self.bias_law.exponent,
            sigma**2 * float(self.variance_constants @ self.weights) / n,
            self.dimension,
        )

    @cached_property
    def bound(self) -> tuple[float, float]:
        """C1, and C2 / sigma^2, in the course's bound C1 h^2 + C2 / (n h^p) for Nadaraya-Watson."""
        plain = self.family == "local" and self.degree == 0 and self.design.flat and not self.kernel.goes_negative
        if not plain or np.isnan(self.density).any():
            return math.nan, math.nan
        lipschitz = self.truth.lipschitz if math.isfinite(self.truth.lipschitz) else math.nan
        c1 = (lipschitz * kernel_constants(self.kernel, self.p).mean_distance) ** 2
        # An average reaches the corners, where a window holds 2^-p of its points.
        return c1, float(self.variance_constants.max()) * (2**self.p if self.at == "average" else 1)


def minimiser(a: float, exponent: int, b: float, p: int) -> tuple[float, float]:
    """Of a h^exponent + b / h^p: where, and the value there."""
    if not (a > 0 and b > 0):
        return math.nan, math.nan
    h = (p * b / (exponent * a)) ** (1 / (exponent + p))
    return h, a * h**exponent + b / h**p


def theory_of(cell: Cell, nodes: int | None = None, run_own_truth: bool = False) -> Theory | None:
    """For the cell's truth, design, method and place. An average is taken over this many nodes, or by default
    over enough for three digits. A user's own truth has no constants unless it may be run."""
    if cell.estimator.is_own or cell.design.is_own or (cell.kernel and cell.kernel.is_own) or cell.selector:
        return None
    run_own_truth = run_own_truth and cell.truth.is_own and cell.truth.is_usable
    nodes = nodes or (_NODES_ON_A_LINE if cell.p == 1 else _NODES_IN_SPACE)
    return _theory(cell._replace(sigma=0.0, n=0, tuning=None), nodes, run_own_truth, identity_of(cell.truth))


def at_points(theory: Theory, points: Floats) -> Theory:
    return replace(theory, queries=points, weights=np.full(len(points), 1 / len(points)))


@lru_cache(maxsize=64)
def _theory(cell: Cell, nodes: int, run_own_truth: bool, identity: int) -> Theory | None:
    method = method_of(cell.estimator, cell.kernel)
    if isinstance(method, NeighbourMethod):
        if method.neighbours.kernel is not None:
            return None
        family, kernel, degree = "knn", KERNELS["box"], 0
    elif isinstance(method, LocalMethod | AdditiveMethod) and not method.smoother.ridge and method.smoother.degree <= 3:
        family = "local" if isinstance(method, LocalMethod) else "additive"
        kernel, degree = method.smoother.kernel, method.smoother.degree
        if kernel.goes_negative and (cell.p > 1 or degree > 0):  # Its moments may vanish.
            return None
    else:
        return None
    noise = UnknownNoise() if cell.noise.is_own else noise_of(cell.noise)
    truth, points = _truth_and_points(cell.truth, cell.design, cell.p, cell.at, nodes, run_own_truth, identity)
    return Theory(family, kernel, degree, truth, design_of(cell.design), noise, cell.at, *points)


@lru_cache(maxsize=32)
def _truth_and_points(
    option: Option, design: Option, p: int, at: Place, nodes: int, run_own_truth: bool, identity: int
) -> tuple[Truth, Points]:
    domain, point = domain_of(design, 1, p, at), point_of(at, p) if isinstance(at, tuple) else None
    truth = _UNKNOWN_TRUTH if option.is_own and not run_own_truth else truth_of(option, design, p)
    if truth.smoothness == "unknown" and truth is not _UNKNOWN_TRUTH:
        where = domain.typical_points(min(_EXAMINED, 16 * _EXAMINED // p)) if point is None else point
        truth = examined(truth, where, reaches_faces=at == "average")
    if point is not None:
        return truth, Points(point, np.ones(1))
    return truth, quadrature(domain, nodes, truth.function if truth.smoothness == "jump" else None)
