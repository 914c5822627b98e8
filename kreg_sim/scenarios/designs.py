"""Where the observations lie. Each design is one class, and the only source of facts about itself."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.random import Generator
from scipy import special

from kreg_sim.arrays import Bools, Floats, Ints
from kreg_sim.errors import ImpossibleCell, require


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

    def population(self, p: int) -> Floats | None:
        """All its rows, if it samples from a finite number."""
        return None

    def leaves_out(self, rng: Generator, n: int, rows: Ints) -> Bools:
        """Which of these rows of the population `draw` would leave out, given the same generator."""
        raise NotImplementedError

    def typical_points(self, count: int, p: int) -> Floats:
        """Fixed points that are spread as the design is."""
        return self.from_uniform(even_points(count, p))


@dataclass(frozen=True)
class Uniform(Design):
    low: float = 0
    high: float = 1
    flat = True

    def __post_init__(self) -> None:
        require(self.high > self.low, "high", f"above low, which is {self.low}", self.high)

    def from_uniform(self, u: Floats) -> Floats:
        return u if (self.low, self.high) == (0, 1) else self.low + (self.high - self.low) * u

    @cached_property
    def support(self) -> tuple[float, float]:
        return float(self.low), float(self.high)

    def density(self, x: Floats) -> Floats:
        return np.full(x.shape[:-1], float(self.high - self.low) ** -x.shape[-1])


@dataclass(frozen=True)
class Grid(Uniform):
    fixed = True

    def check(self, n: int, p: int) -> None:
        side = max(2, round(n ** (1 / p))) if n > 1 else 1
        if side**p != n:
            raise ImpossibleCell(f"the grid design needs n = m^p, got n={n} at p={p}; {side**p} would do")

    def draw(self, rng: Generator, n: int, p: int) -> Floats:
        side = round(n ** (1 / p))
        return self.from_uniform((np.arange(n)[:, None] // side ** np.arange(p)[::-1] % side + 0.5) / side)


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
        return self._from_scores(across * z + (along - across) * z.mean(axis=1, keepdims=True))

    def _from_scores(self, z: Floats) -> Floats:
        return special.ndtr(z)

    def draw(self, rng: Generator, n: int, p: int) -> Floats:
        return self._mix(rng.standard_normal((n, p)))

    def from_uniform(self, u: Floats) -> Floats:
        return self._mix(special.ndtri(u))

    def central_half(self, u: Floats, rng: Generator) -> Floats:
        """The normal scores are a common factor plus independent parts. Draw the factor given that all p fall
        between the quartiles, and then each part given the factor."""
        count, p = u.shape
        if p == 1 or not self.correlation:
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
        return self._from_scores(common * factor + own * special.ndtri(low + u * (high - low)))

    def density(self, x: Floats) -> Floats:
        z = special.ndtri(x)
        return np.exp(((z**2).sum(axis=-1) - self._quadratic_form(z)) / 2) / self._volume(z)

    def _quadratic_form(self, z: Floats) -> Floats:
        along, across = self._variances(z.shape[-1])
        whole, diagonal = (z**2).sum(axis=-1), z.shape[-1] * z.mean(axis=-1) ** 2
        return diagonal / along + (whole - diagonal) / across

    def _volume(self, z: Floats) -> float:
        """The root of the correlation matrix's determinant."""
        along, across = self._variances(z.shape[-1])
        return float(np.sqrt(along * across ** (z.shape[-1] - 1)))


@dataclass(frozen=True, kw_only=True)
class Normal(Correlated):
    mean: float
    sd: float
    support = (-np.inf, np.inf)

    def __post_init__(self) -> None:
        super().__post_init__()
        require(self.sd > 0, "sd", "positive", self.sd)

    def _from_scores(self, z: Floats) -> Floats:
        return self.mean + self.sd * z

    def density(self, x: Floats) -> Floats:
        z = (x - self.mean) / self.sd
        return np.exp(-self._quadratic_form(z) / 2) / (np.sqrt(2 * np.pi) * self.sd) ** x.shape[-1] / self._volume(z)


@dataclass(frozen=True)
class Mixture(Design):
    """Independent columns, each from a normal at -centre, with this weight, or else from one at centre."""

    centre: float
    sd: float
    weight: float
    support = (-np.inf, np.inf)

    def __post_init__(self) -> None:
        require(self.sd > 0, "sd", "positive", self.sd)
        require(0 < self.weight < 1, "weight", "between 0 and 1", self.weight)

    def draw(self, rng: Generator, n: int, p: int) -> Floats:
        centres = np.where(rng.random((n, p)) < self.weight, -self.centre, self.centre)
        return centres + self.sd * rng.standard_normal((n, p))

    def _mixed(self, function: Callable[[Floats], Floats], x: Floats) -> Floats:
        left, right = function((x + self.centre) / self.sd), function((x - self.centre) / self.sd)
        return self.weight * left + (1 - self.weight) * right

    @cached_property
    def _quantiles(self) -> tuple[Floats, Floats]:
        """A fine table of log-odds and x, in which the quantile function is all but straight."""
        x = np.unique(np.add.outer([-self.centre, self.centre], self.sd * np.linspace(-9, 9, 2**14)))
        return np.log(self._mixed(special.ndtr, x) / self._mixed(lambda z: special.ndtr(-z), x)), x

    def from_uniform(self, u: Floats) -> Floats:
        return np.interp(special.logit(u), *self._quantiles)

    def density(self, x: Floats) -> Floats:
        return (self._mixed(lambda z: np.exp(-(z**2) / 2), x) / (np.sqrt(2 * np.pi) * self.sd)).prod(axis=-1)


DESIGNS: dict[str, Callable[..., Design]] = {
    "uniform": Uniform,
    "grid": Grid,
    "beta": Beta,
    "correlated": Correlated,
    "normal": Normal,
    "mixture": Mixture,
}
