"""The integrals of a radial kernel in p dimensions, once it is scaled to be a density there."""

import math
from dataclasses import dataclass
from functools import cache

import numpy as np
from numpy.polynomial.legendre import leggauss

from kreg_sim.arrays import Floats
from kreg_sim.smoothing.kernels import Kernel


@dataclass(frozen=True)
class KernelConstants:
    roughness: float  # R(K), the integral of K^2
    second_moment: float  # mu_2, the integral of u_1^2 K
    mean_distance: float  # the integral of |u| K
    volume: float  # the integral of shape(|u|)

    def canonical_bandwidth(self, p: int) -> float:
        """Bandwidths in this ratio make two kernels smooth alike."""
        return (self.roughness / self.second_moment**2) ** (1 / (p + 4))


def ball_volume(p: int) -> float:
    return math.exp(p / 2 * math.log(math.pi) - math.lgamma(p / 2 + 1))


@cache
def radial_rule(kernel: Kernel, p: int) -> tuple[Floats, Floats]:
    """Radii and weights such that the integral of g(|u|) over R^p is sum(weights * g(radii))."""
    extent = kernel.reach if kernel.has_edge else min(kernel.reach, 100) * (1 + p / 25)
    panels = 64
    nodes, weights = leggauss(16)
    radii = ((np.arange(panels)[:, None] + (nodes + 1) / 2) * extent / panels).ravel()
    return radii, np.tile(weights, panels) * extent / (2 * panels) * p * ball_volume(p) * radii ** (p - 1)


@cache
def kernel_constants(kernel: Kernel, p: int) -> KernelConstants:
    radii, weights = radial_rule(kernel, p)
    volume = float(weights @ kernel.shape(radii))
    density = kernel.shape(radii) / volume
    first, second = (float(weights @ (density * radii**power)) for power in (1, 2))
    return KernelConstants(float(weights @ density**2), second / p, first, volume)


def kernel_spread(kernel: Kernel, p: int) -> float:
    """Its standard deviation along an axis, in bandwidths, or about that if it has none."""
    has_one = math.isfinite(kernel.reach) and not kernel.goes_negative
    return math.sqrt(kernel_constants(kernel, p).second_moment) if has_one else 1.0
