"""The leading terms of bias and variance, with their constants.

variance = sigma^2(x) R(K*) / (n h^p f(x)),    and the bias as in bias_laws.py
"""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from kreg_sim.arrays import Floats
from kreg_sim.smoothing.kernel_constants import ball_volume, kernel_constants
from kreg_sim.smoothing.kernels import Kernel
from kreg_sim.theory.bias_laws import BiasLaw, power_law, rough_law, smooth_law
from kreg_sim.theory.equivalent_kernel import EquivalentKernel, equivalent_kernel
from kreg_sim.theory.population import Population, population
from kreg_sim.theory.setting import Setting


def has_constants(kernel: Kernel, degree: int, p: int) -> bool:
    """A heavy tail has no moments, and those of a kernel that goes negative may vanish."""
    return degree <= 3 and math.isfinite(kernel.reach) and not (kernel.goes_negative and (p > 1 or degree > 0))


def minimiser(a: float, exponent: int, b: Floats, p: int) -> tuple[Floats, Floats]:
    """Of a h^exponent + b / h^p, for each b: where, and the value there. NaN unless both terms are positive."""
    b = np.where((a > 0) & (b > 0), b, np.nan)
    h = (p * b / (exponent * a)) ** (1 / (exponent + p))
    return h, a * h**exponent + b / h**p


@dataclass(frozen=True)
class Theory:
    """Of a local polynomial. `values` are those of the tuning, and results are (values, queries)."""

    setting: Setting
    kernel: Kernel
    degree: int

    @property
    def dimension(self) -> int:
        """The power of h in the variance."""
        return self.setting.p

    @cached_property
    def equivalent(self) -> EquivalentKernel:
        """With its axes in the order and direction of the design's."""
        inward = self.setting.inward
        found = equivalent_kernel(self.kernel, self.setting.p, self.degree, np.count_nonzero(inward))
        back, signs = np.argsort(np.argsort(inward == 0, kind="stable")), np.where(inward < 0, -1, 1)
        second = found.second[np.ix_(back, back)] * np.outer(signs, signs)
        return EquivalentKernel(found.roughness, found.distance, found.first[back] * signs, second)

    def widths(self, values: Floats, n: int) -> Floats:
        return np.repeat(values[:, None], len(self.setting.queries), axis=1)

    @cached_property
    def variance_constants(self) -> Floats:
        """n h^dimension variance / sigma^2 at each query."""
        return self.equivalent.roughness * self.setting.noise.variance(self.setting.queries) / self.setting.density

    def variance(self, values: Floats, n: int) -> Floats:
        """For sigma = 1."""
        return self.variance_constants / (n * self.widths(values, n) ** self.dimension)

    def bias2(self, values: Floats, n: int) -> Floats:
        widths, law = self.widths(values, n), self.bias_law
        return law.at_queries(widths) ** 2 if law and law.at_queries else widths * np.nan

    @cached_property
    def bias_law(self) -> BiasLaw | None:
        """None where no formula applies."""
        of_higher_order = self.degree > 1 or kernel_constants(self.kernel, 1).second_moment < 1e-6
        if of_higher_order or np.isnan(self.setting.density).any():
            return None
        return self._leading_bias()

    def _leading_bias(self) -> BiasLaw | None:
        if self.setting.is_smooth:
            return smooth_law(self.setting, self.kernel, self.degree, self.equivalent)
        return rough_law(self.setting, self.equivalent)

    def best(self, sigma2: Floats, n: int) -> tuple[Floats, Floats]:
        """The h that minimises A h^e + B / (n h^d), and that minimum."""
        if (law := self.bias_law) is None:
            return sigma2 * np.nan, sigma2 * np.nan
        b = sigma2 * float(self.variance_constants @ self.setting.weights)
        return minimiser(law.constant, law.exponent, b / n, self.dimension)

    @cached_property
    def bound(self) -> tuple[float, float]:
        """C1, and C2 / sigma^2, in the course's bound C1 h^2 + C2 / (n h^p) for Nadaraya-Watson."""
        setting = self.setting
        if self.degree or not setting.design.flat or self.kernel.goes_negative or np.isnan(setting.density).any():
            return math.nan, math.nan
        lipschitz = setting.truth.lipschitz if math.isfinite(setting.truth.lipschitz) else math.nan
        c1 = (lipschitz * kernel_constants(self.kernel, setting.p).mean_distance) ** 2
        # An average reaches the corners, where a window holds 2^-p of its points.
        return c1, float(self.variance_constants.max()) * (2**setting.p if setting.at == "average" else 1)

    def limits(self, values: Floats, n: int) -> Population | None:
        """The error at these values if windows were full."""
        return population(self.setting, self.kernel, self.degree, tuple(values), self.bias_law is not None)

    def noise_limit(self, values: Floats, n: int) -> Floats:
        """Its variance from noise, for sigma = 1, or NaN."""
        found = self.limits(values, n)
        return found.noise / n if found else values * np.nan


class NeighbourTheory(Theory):
    """k nearest neighbours act as a box kernel whose h holds k points."""

    bound = math.nan, math.nan

    def widths(self, values: Floats, n: int) -> Floats:
        volume = ball_volume(self.setting.p) / 2 ** np.count_nonzero(self.setting.inward)
        return (values[:, None] / (n * volume * self.setting.density)) ** (1 / self.setting.p)

    def variance(self, values: Floats, n: int) -> Floats:
        return self.setting.noise.variance(self.setting.queries) / values[:, None]

    def _leading_bias(self) -> BiasLaw | None:
        return None if self.setting.is_smooth and self.setting.at == "average" else super()._leading_bias()

    def best(self, sigma2: Floats, n: int) -> tuple[Floats, Floats]:
        return sigma2 * np.nan, sigma2 * np.nan

    def limits(self, values: Floats, n: int) -> Population | None:
        setting, radii = self.setting, self.widths(values, n)[:, 0]
        if self.bias_law is None or not (setting.design.flat or len(setting.queries) == 1):
            return None
        found = super().limits(radii, n)
        # Neighbours are no ball of this radius once the ball meets a face.
        room = setting.depths[:, setting.inward == 0].min(initial=setting.design.scale)
        return found and found._replace(bias2=np.where(radii <= room, found.bias2, np.inf))

    def noise_limit(self, values: Floats, n: int) -> Floats:
        is_exact = self.setting.noise.constant_variance and not self.setting.design.fixed
        return 1 / values if is_exact else values * np.nan


class AdditiveTheory(Theory):
    """p one-dimensional terms of each kind."""

    dimension = 1
    bound = math.nan, math.nan

    @cached_property
    def equivalent(self) -> EquivalentKernel:
        return equivalent_kernel(self.kernel, 1, self.degree, 0)

    @cached_property
    def variance_constants(self) -> Floats:
        setting = self.setting
        applies = setting.design.flat and setting.noise.constant_variance and not setting.inward.any()
        constant = setting.p * self.equivalent.roughness * setting.design.scale
        return np.where(applies & np.isfinite(setting.density), constant, np.nan)

    def _leading_bias(self) -> BiasLaw | None:
        setting = self.setting
        applies = setting.is_smooth and setting.truth.additive and self.degree == 1 and setting.design.flat
        if not applies or setting.inward.any():
            return None
        diagonal = np.repeat(setting.design.typical_points(200, 1), setting.p, axis=1)
        # Centring each component removes its mean bias.
        typical = setting.differentiate(setting.truth.function, diagonal).curvature.mean(axis=0)
        curvature = (setting.derivatives.curvature - typical).sum(axis=1)
        return power_law(setting, 2, curvature * self.equivalent.second.item() / 2)

    def limits(self, values: Floats, n: int) -> Population | None:
        return None
