"""Where the observations lie. Each design is one class, and the only source of facts about itself."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np
from numpy.random import Generator
from scipy import special

from kreg_sim.arrays import Floats
from kreg_sim.errors import ImpossibleCell, InputError, require
from kreg_sim.scenarios.own import by_name, checked, guarded, instance_of, is_a

_OWN_SAMPLE = 20_000


def even_points(count: int, p: int) -> Floats:
    """Midpoints on a line; in more dimensions, the start of one fixed scrambled Sobol sequence."""
    if p == 1:
        return (np.arange(count)[:, None] + 0.5) / count
    from scipy.stats import qmc  # Slow to import, and most studies are on a line.

    return qmc.Sobol(p, rng=0).random_base2((count - 1).bit_length())[:count]


class Design:
    """For independent columns, define `from_uniform`, their quantile function, and `density`. The rest follows."""

    fixed = False  # the same points in every replicate
    flat = False  # uniform on its support
    pooled = False  # known only through its draws, so that an average picks its points from a pool of them

    def from_uniform(self, u: Floats) -> Floats:
        """Points of the design, from points (..., p) of the unit cube."""
        raise NotImplementedError

    def density(self, x: Floats) -> Floats:
        """The joint density at points (..., p) of the support. Without it there is no theory."""
        return np.full(x.shape[:-1], np.nan)

    def check(self, n: int, p: int) -> None:
        """Raise ImpossibleCell if these cannot go together."""

    def draw(self, rng: Generator, n: int, p: int) -> Floats:
        return self.from_uniform(rng.random((n, p)))

    @cached_property
    def support(self) -> tuple[float, float]:
        """The ends of every axis, which may be infinite."""
        with np.errstate(all="ignore"):
            low, high = self.from_uniform(np.array([[0.0], [1.0]])).ravel()
        return float(low), float(high)

    @cached_property
    def scale(self) -> float:
        """The length of an axis or, if that is infinite, twice the distance between its quartiles."""
        low, high = self.support
        return high - low if np.isfinite(high - low) else 2 * float(np.ptp(self.typical_points(2, 1)))

    def central_half(self, u: Floats, rng: Generator) -> Floats:
        """As `from_uniform`, given that every coordinate lies between its quartiles."""
        return self.from_uniform(0.25 + u / 2)

    def typical_points(self, count: int, p: int) -> Floats:
        """Fixed points that are spread as the design is."""
        return self.from_uniform(even_points(count, p))


@dataclass(frozen=True)
class Uniform(Design):
    flat = True

    def from_uniform(self, u: Floats) -> Floats:
        return u

    def density(self, x: Floats) -> Floats:
        return np.ones(x.shape[:-1])


@dataclass(frozen=True)
class Grid(Uniform):
    fixed = True

    def check(self, n: int, p: int) -> None:
        side = max(2, round(n ** (1 / p))) if n > 1 else 1
        if side**p != n:
            raise ImpossibleCell(f"the grid design needs n = m^p, got n={n} at p={p}; {side**p} would do")

    def draw(self, rng: Generator, n: int, p: int) -> Floats:
        side = round(n ** (1 / p))
        return (np.arange(n)[:, None] // side ** np.arange(p)[::-1] % side + 0.5) / side


@dataclass(frozen=True)
class Beta(Design):
    a: float
    b: float

    def __post_init__(self) -> None:
        require(min(self.a, self.b) > 0, "a and b", "positive", min(self.a, self.b))

    def draw(self, rng: Generator, n: int, p: int) -> Floats:
        return rng.beta(self.a, self.b, (n, p))

    def from_uniform(self, u: Floats) -> Floats:
        return special.betaincinv(self.a, self.b, u)

    def density(self, x: Floats) -> Floats:
        return (x ** (self.a - 1) * (1 - x) ** (self.b - 1) / special.beta(self.a, self.b)).prod(axis=-1)


@dataclass(frozen=True)
class Correlated(Design):
    """Uniform margins joined by a Gaussian copula with one correlation between every pair."""

    correlation: float
    support = (0.0, 1.0)

    def __post_init__(self) -> None:
        require(0 <= self.correlation < 1, "correlation", "at least 0 and below 1", self.correlation)

    def _variances(self, p: int) -> tuple[float, float]:
        """Along the diagonal, and across it."""
        return 1 + (p - 1) * self.correlation, 1 - self.correlation

    def _mix(self, z: Floats) -> Floats:
        along, across = np.sqrt(self._variances(z.shape[1]))
        return special.ndtr(across * z + (along - across) * z.mean(axis=1, keepdims=True))

    def draw(self, rng: Generator, n: int, p: int) -> Floats:
        return self._mix(rng.standard_normal((n, p)))

    def from_uniform(self, u: Floats) -> Floats:
        return self._mix(special.ndtri(u))

    def central_half(self, u: Floats, rng: Generator) -> Floats:
        """The normal scores are a common factor plus independent parts. Draw the factor given that all p fall
        between the quartiles, and then each part given the factor."""
        count, p = u.shape
        if p == 1:
            return super().central_half(u, rng)
        common, own, quartile = np.sqrt(self.correlation), np.sqrt(1 - self.correlation), special.ndtri(0.75)

        def limits(factor: Floats) -> tuple[Floats, Floats]:
            return special.ndtr((-quartile - common * factor) / own), special.ndtr((quartile - common * factor) / own)

        edges = np.linspace(-6, 6, 4097)
        middles = (edges[1:] + edges[:-1]) / 2
        low, high = limits(middles)
        mass = np.cumsum(np.append(0, np.exp(-(middles**2) / 2) * (high - low) ** p))
        factor = np.interp(rng.random((count, 1)), mass / mass[-1], edges)
        low, high = limits(factor)
        return special.ndtr(common * factor + own * special.ndtri(low + u * (high - low)))

    def density(self, x: Floats) -> Floats:
        z, p = special.ndtri(x), x.shape[-1]
        along, across = self._variances(p)
        whole, diagonal = (z**2).sum(axis=-1), p * z.mean(axis=-1) ** 2
        exponent = whole - diagonal / along - (whole - diagonal) / across
        return np.exp(exponent / 2) / np.sqrt(along * across ** (p - 1))


@dataclass(frozen=True, eq=False)
class OwnDesign(Design):
    """Checks all that a user's `Design` returns."""

    name: str
    definition: Design

    def from_uniform(self, u: Floats) -> Floats:
        return checked(f"design {self.name}", lambda: self.definition.from_uniform(u.copy()), u.shape)

    def density(self, x: Floats) -> Floats:
        return guarded(f"design {self.name}", lambda: np.reshape(self.definition.density(x.copy()), x.shape[:-1]))

    @cached_property
    def support(self) -> tuple[float, float]:
        return guarded(f"design {self.name}", lambda: self.definition.support)

    def check(self, n: int, p: int) -> None:
        """A density that belongs to other points would give false theory lines and verdicts."""
        guarded(f"design {self.name}", lambda: self.definition.check(n, p))
        u, step = 0.05 + 0.9 * even_points(31, p), 1e-6
        stretch = (self.from_uniform(u + step) - self.from_uniform(u - step)) / (2 * step)
        ratio = np.median(self.density(self.from_uniform(u)) * np.abs(stretch).prod(axis=1))
        if abs(ratio - 1) > 1e-3 or np.isnan(self.support).any():
            raise InputError(
                f"design {self.name}: from_uniform must be each column's quantile function on [0, 1], and density "
                f"the product of their densities; at p={p} it is {ratio:.3g} times that"
            )


@dataclass(frozen=True, eq=False)
class DrawnDesign(Design):
    """function(rng, n, p) returns the (n, p) observations."""

    name: str
    function: Callable[..., Any]
    pooled = True
    support = (-np.inf, np.inf)

    def draw(self, rng: Generator, n: int, p: int) -> Floats:
        return checked(f"design {self.name}", lambda: by_name(self.function, rng=rng, n=n, p=p), (n, p))

    def typical_points(self, count: int, p: int) -> Floats:
        rng = np.random.default_rng(0)
        sample = self.draw(rng, max(_OWN_SAMPLE, 2 * count), p)
        if p == 1:
            return np.quantile(sample, even_points(count, 1))
        return rng.choice(sample, count, replace=False)


def own_design(name: str, source: Any, arguments: dict[str, Any]) -> Design:
    if not is_a(source, Design):
        return DrawnDesign(name, partial(source, **arguments))
    definition = instance_of(f"design {name}", source, arguments)
    if type(definition).from_uniform is Design.from_uniform:
        return DrawnDesign(name, definition.draw)
    return OwnDesign(name, definition)


DESIGNS: dict[str, Callable[..., Design]] = {"uniform": Uniform, "grid": Grid, "beta": Beta, "correlated": Correlated}
