"""The constants of a local polynomial as n grows, in the interior or on faces of the support."""

import math
from dataclasses import dataclass
from functools import cache

import numpy as np
from scipy.special import gammaln

from kreg_sim.arrays import Floats, Ints
from kreg_sim.smoothing.kernel_constants import kernel_constants, radial_rule
from kreg_sim.smoothing.kernels import Kernel
from kreg_sim.smoothing.monomials import monomials


@dataclass(frozen=True)
class EquivalentKernel:
    """Integrals of K*, the limit of the weights, over the part of R^p where the first `faces` axes are positive."""

    roughness: float  # of K*^2
    distance: float  # of |u| K*
    first: Floats  # of u K*
    second: Floats  # of u u' K*


@cache
def equivalent_kernel(kernel: Kernel, p: int, degree: int, faces: int) -> EquivalentKernel:
    radii, weights = radial_rule(kernel, p)
    density = kernel.shape(radii) / kernel_constants(kernel, p).volume

    def integral(exponents: Ints, power: int = 1, radial: int = 0) -> Floats:
        """Of |u|^radial K^power prod u_j^exponents[..., j]: a radial part times a mean over directions."""
        total = exponents.sum(axis=-1)
        along = np.array([weights @ (density**power * radii ** (k + radial)) for k in range(total.max() + 1)])
        halves = gammaln((np.arange(exponents.max() + 1) + 1) / 2) - gammaln(0.5)
        directions = np.exp(halves[exponents].sum(axis=-1) + gammaln(p / 2) - gammaln((p + total) / 2))
        return along[total] * directions * (exponents[..., faces:] % 2 == 0).all(axis=-1) / 2**faces

    terms, axes = monomials(p, degree), np.eye(p, dtype=np.int8)
    powers = np.zeros((len(terms.parent), p), np.int8)
    for term in range(1, len(powers)):
        powers[term] = powers[terms.parent[term]] + axes[terms.axis[term]]
    pairs = powers[:, None] + powers
    beta = np.linalg.solve(integral(pairs), np.eye(len(powers))[0])
    return EquivalentKernel(
        float(beta @ integral(pairs, power=2) @ beta),
        float(beta @ integral(powers, radial=1)),
        integral(axes[:, None] + powers) @ beta,
        integral((axes[:, None] + axes)[:, :, None] + powers) @ beta,
    )


@cache
def boundary_layer(kernel: Kernel, p: int) -> tuple[Floats, Floats, Floats]:
    """For a query c bandwidths from one face: a grid of c, and the weights' mean offset and mean square offset
    along the inward normal."""
    reach = kernel.reach if kernel.has_edge else 14 * math.sqrt(kernel_constants(kernel, p).second_moment)
    edges = np.linspace(-reach, reach, 801)
    t = (edges[1:] + edges[:-1]) / 2
    if p == 1:
        marginal = kernel.shape(np.abs(t))
    else:
        radii, weights = radial_rule(kernel, p - 1)
        marginal = kernel.shape(np.hypot(t[:, None], radii[::2])) @ weights[::2]
    mass, first, second = (np.cumsum((marginal * t**k)[::-1])[399:] for k in range(3))
    return edges[400:], first / mass, second / mass
