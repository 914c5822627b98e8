"""The eleven kernels, and a user's own. In p dimensions a kernel is applied to the Euclidean distance."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.polynomial import polynomial
from numpy.typing import ArrayLike

from kreg_sim.arrays import Floats
from kreg_sim.errors import InputError, one_line, unknown

# Distances that agree to this relative precision are equal, so that rounding after a shift or a change of
# units moves no point across the edge of a window and breaks no tie.
TIE = 1e-10
# A weight this far below the largest counts as zero.
NEGLIGIBLE = 1e-32
_FARTHEST = 100.0


@dataclass(frozen=True)
class Kernel:
    """K(u) = peak * shape(|u|), with shape(0) = 1. `peak` makes it a density in one dimension."""

    name: str
    peak: float

    def __call__(self, u: ArrayLike) -> Floats:
        return self.peak * self.shape(np.abs(np.asarray(u, dtype=float)))

    def __reduce_ex__(self, protocol: Any) -> Any:
        # A built-in travels by name: some hold lambdas, and caches know them by identity.
        return (as_kernel, (self.name,)) if KERNELS.get(self.name) is self else super().__reduce_ex__(protocol)

    def shape(self, u: Floats) -> Floats:
        return self.relative(u, 0.0)

    def relative(self, u: Floats, nearest: Floats | float) -> Floats:
        """shape(u), times a factor that depends on `nearest` alone and keeps the weights from underflowing."""
        raise NotImplementedError

    @cached_property
    def goes_negative(self) -> bool:
        return bool(self._sampled(np.linspace(0, 20, 2001)).min() < -1e-12)

    def _sampled(self, u: Floats) -> Floats:
        """A user's kernel may fail at distances that no study meets. Nothing is then known of its tail."""
        try:
            return self.shape(u)
        except InputError:
            return np.ones(len(u))

    @property
    def radius(self) -> float:
        """The weight is zero for u beyond this."""
        return math.inf

    @property
    def tail(self) -> float:
        """The weight is negligible for u this far beyond the nearest observation."""
        return math.inf

    @cached_property
    def reach(self) -> float:
        """Beyond this many bandwidths the weight is zero or negligible. Infinite for heavy tails."""
        if math.isfinite(self.radius) or math.isfinite(self.tail):
            return min(round(self.radius, 6), self.tail or math.inf, _FARTHEST)
        inside, outside = 0.0, _FARTHEST
        for _ in range(6):  # Each round narrows the bracket a thousandfold.
            u = np.linspace(inside, outside, 1001)
            last = np.flatnonzero(np.abs(self._sampled(u)) > NEGLIGIBLE)[-1]
            if last == 1000:
                return math.inf
            inside, outside = u[last], u[last + 1]
        return float(outside)

    @cached_property
    def has_edge(self) -> bool:
        """Whether the weight is zero beyond its reach, and not just small."""
        return math.isfinite(self.reach) and not self.shape(np.array([self.reach * 1.001]))[0]


@dataclass(frozen=True)
class CompactKernel(Kernel):
    """A polynomial in |u|^power on |u| <= 1."""

    power: int
    coefficients: tuple[float, ...]
    exponent: int | None  # if the polynomial is (1 - |u|^power)^exponent
    # The same polynomial in a form that keeps its relative precision near the edge.
    factored: Callable[[Floats], Floats]

    def relative(self, u: Floats, nearest: Floats | float) -> Floats:
        return self.factored(np.minimum(u, 1.0)) * (u <= self.radius)

    @property
    def radius(self) -> float:
        vanishes_at_edge = abs(sum(self.coefficients)) < TIE
        return 1 - TIE if vanishes_at_edge else 1 + TIE

    @property
    def tail(self) -> float:
        return 0.0


@dataclass(frozen=True)
class GaussianKernel(Kernel):
    def relative(self, u: Floats, nearest: Floats | float) -> Floats:
        return np.exp((nearest - u) * (nearest + u) / 2)

    @property
    def tail(self) -> float:
        return math.sqrt(-2 * math.log(NEGLIGIBLE))


@dataclass(frozen=True)
class ExponentialKernel(Kernel):
    """bounded(u) * exp(-rate * u)."""

    rate: float
    bounded: Callable[[Floats], Floats]

    def relative(self, u: Floats, nearest: Floats | float) -> Floats:
        return self.bounded(u) * np.exp(self.rate * (nearest - u))

    @property
    def tail(self) -> float:
        return -math.log(NEGLIGIBLE) / self.rate


@dataclass(frozen=True)
class OwnKernel(Kernel):
    """A user's function, called on a flat array of distances in units of the bandwidth."""

    function: Callable[[Floats], ArrayLike]
    # Caches must never take one study's function for another's.
    __eq__ = object.__eq__
    __hash__ = object.__hash__

    def relative(self, u: Floats, nearest: Floats | float) -> Floats:
        try:
            weights = np.asarray(self.function(np.ravel(u)), dtype=float)
        except MemoryError:
            raise
        except (Exception, SystemExit) as error:
            raise InputError(f"kernel {self.name} raised {one_line(error)}") from error
        if weights.shape != (np.size(u),):
            raise InputError(f"kernel {self.name} returned shape {weights.shape} for {np.size(u)} distances")
        if not np.isfinite(weights).all():
            raise InputError(f"kernel {self.name} returned NaN or infinite values")
        return (weights if self.peak == 1 else weights / self.peak).reshape(np.shape(u))


def compact_kernel(name: str, peak: float, power: int, exponent: int) -> CompactKernel:
    """peak * (1 - |u|^power)^exponent."""
    coefficients = tuple(map(float, polynomial.polypow([1.0, -1.0], exponent)))
    return CompactKernel(name, peak, power, coefficients, exponent, lambda u: (1 - u**power) ** exponent)


# Ten terms of the series in u^2 give cos(pi u / 2) to 4e-15 on [0, 1], and the eleventh to the last bit.
_COSINE_SERIES = tuple((-(math.pi**2) / 4) ** k / math.factorial(2 * k) for k in range(11))
_ROOT_HALF = math.sqrt(0.5)

KERNELS: dict[str, Kernel] = {
    kernel.name: kernel
    for kernel in (
        GaussianKernel("gaussian", 1 / math.sqrt(2 * math.pi)),
        compact_kernel("epanechnikov", 3 / 4, power=2, exponent=1),
        compact_kernel("box", 1 / 2, power=2, exponent=0),
        compact_kernel("triangular", 1.0, power=1, exponent=1),
        compact_kernel("biweight", 15 / 16, power=2, exponent=2),
        compact_kernel("triweight", 35 / 32, power=2, exponent=3),
        compact_kernel("tricube", 70 / 81, power=3, exponent=3),
        CompactKernel("cosine", math.pi / 4, 2, _COSINE_SERIES, None, lambda u: np.sin(np.pi / 2 * (1 - u))),
        ExponentialKernel("logistic", 1 / 4, 1.0, lambda u: 4 / (1 + np.exp(-u)) ** 2),
        ExponentialKernel("sigmoid", 1 / math.pi, 1.0, lambda u: 2 / (1 + np.exp(-2 * u))),
        ExponentialKernel(
            "silverman", _ROOT_HALF / 2, _ROOT_HALF, lambda u: np.sin(u * _ROOT_HALF + np.pi / 4) / _ROOT_HALF
        ),
    )
}
ALIASES = {"rectangular": "box"}


def as_kernel(kernel: str | Callable[[Floats], ArrayLike], name: str | None = None) -> Kernel:
    """The kernel that a name or a function of one argument stands for."""
    if isinstance(kernel, Kernel):
        return kernel
    if callable(kernel):
        name = name or getattr(kernel, "__name__", type(kernel).__name__)
        peak = float(OwnKernel(name, 1.0, kernel).shape(np.array([0.0, 0.5]))[0])
        if peak <= 0:
            raise InputError(f"kernel {name} must be positive at 0, got {peak:g}")
        return OwnKernel(name, peak, kernel)
    spelled = str(kernel).strip().lower()
    spelled = ALIASES.get(spelled, spelled)
    if spelled not in KERNELS:
        raise unknown("kernel", kernel, KERNELS)
    return KERNELS[spelled]
