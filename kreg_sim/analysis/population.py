"""Bias and variance at a finite h and infinite n, by quadrature over the kernel.

The leading terms hold only as h shrinks. Set beside them, these values say at which h they have set in, with
no look at the measurements.
"""

import math
from dataclasses import dataclass
from functools import cache

import numpy as np
from scipy.special import ndtri

from kreg_sim.analysis.theory import Theory
from kreg_sim.arrays import Floats
from kreg_sim.scenarios.designs import even_points
from kreg_sim.smoothing.kernel_constants import kernel_constants, radial_rule
from kreg_sim.smoothing.kernels import Kernel
from kreg_sim.smoothing.monomials import monomials, term_count

_MOST_TERMS, _MOST_TUNINGS = 30, 30


@dataclass(frozen=True)
class Population:
    """Averages over the queries, for each bandwidth. NaN where too little of the kernel is inside the cube."""

    bias2: Floats
    noise: Floats  # n variance_noise / sigma^2
    design: Floats  # n variance_design


@cache
def _nodes(kernel: Kernel, p: int, pairs: int) -> Floats:
    """Points distributed as the kernel, in opposite pairs, with its second moments exactly."""
    radii, weights = radial_rule(kernel, p)
    mass = weights * kernel.shape(radii)
    u = even_points(pairs, p + 1 if p > 1 else 1)
    directions = ndtri(u[:, 1:]) if p > 1 else np.ones((pairs, 1))
    lengths = np.interp(u[:, 0], (np.cumsum(mass) - mass / 2) / mass.sum(), radii)
    half = directions * (lengths / np.linalg.norm(directions, axis=1))[:, None]
    variances, axes = np.linalg.eigh(half.T @ half / pairs)
    half = half @ (axes / np.sqrt(variances)) @ axes.T * math.sqrt(kernel_constants(kernel, p).second_moment)
    return np.concatenate([half, -half])


def population(theory: Theory, bandwidths: Floats, with_truth: bool) -> Population | None:
    p, kernel = theory.p, theory.kernel
    if theory.family == "additive" or kernel.goes_negative or term_count(p, theory.degree) > _MOST_TERMS:
        return None
    is_point = len(theory.queries) == 1
    queries, weights = theory.queries, theory.weights
    u = _nodes(kernel, p, 2048 if is_point else max(64, 4 * p))
    terms = monomials(p, theory.degree)
    basis = np.ones((len(u), len(terms.parent)))
    for term in range(1, basis.shape[1]):
        basis[:, term] = basis[:, terms.parent[term]] * u[:, terms.axis[term]]
    products = (basis[:, :, None] * basis[:, None]).reshape(len(u), -1)
    # The mean of K over its own points is R(K): scaling to that takes most quadrature error out of the variance.
    heights = kernel.shape(np.linalg.norm(u, axis=1))
    heights *= kernel_constants(kernel, p).roughness / heights.mean()
    few = len(bandwidths) <= _MOST_TUNINGS
    grid = bandwidths if few else np.geomspace(bandwidths.min(), bandwidths.max(), _MOST_TUNINGS)
    out = np.full((3, len(grid)), np.nan)
    target = theory.truth.function(queries) if with_truth else np.zeros(len(queries))
    for k, h in enumerate(grid):
        x = queries.T[:, :, None] + h * u.T[:, None]
        inside = ((x > 0) & (x < 1)).all(axis=0)
        if inside.sum(axis=1).min() < 3 * basis.shape[1]:
            continue
        x = np.moveaxis(np.clip(x, 1e-9, 1 - 1e-9), 0, -1)
        mass = inside * theory.design.density(x) / len(u)
        inverse = np.linalg.pinv((mass @ products).reshape(-1, basis.shape[1], basis.shape[1]), hermitian=True)
        influence = mass * (inverse[:, 0] @ basis.T) ** 2 * heights / h**p
        out[1, k] = weights @ (influence * theory.noise.variance(x)).sum(axis=1)
        if with_truth:
            values = theory.truth.function(x.reshape(-1, p)).reshape(mass.shape) - target[:, None]
            coefficients = np.einsum("qab,qb->qa", inverse, (mass * values) @ basis)
            out[0, k] = weights @ coefficients[:, 0] ** 2
            residuals = values - coefficients @ basis.T
            out[2, k] = 0.0 if theory.design.fixed else weights @ (influence * residuals**2).sum(axis=1)
    if not few:
        out = np.exp([np.interp(np.log(bandwidths), np.log(grid), np.log(line + 1e-300)) for line in out])
    return Population(*out)
