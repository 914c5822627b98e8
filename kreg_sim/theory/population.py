"""Bias and variance at a finite h and infinite n, by quadrature over the kernel.

The leading terms hold only as h shrinks. Set beside them, these values say at which h they have set in, with
no look at the measurements.
"""

import math
from functools import cache, lru_cache
from typing import NamedTuple

import numpy as np
from scipy.special import ndtri

from kreg_sim.arrays import Floats, packed
from kreg_sim.scenarios.designs import even_points
from kreg_sim.smoothing.kernel_constants import kernel_constants, radial_rule
from kreg_sim.smoothing.kernels import Kernel
from kreg_sim.smoothing.monomials import term_count, term_values
from kreg_sim.theory.setting import Setting

_MOST_TERMS, _MOST_TUNINGS = 30, 30


class Population(NamedTuple):
    """Averages over the queries, for each bandwidth. Infinite where too little of the kernel is on the support."""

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


@lru_cache(maxsize=32)
def population(
    setting: Setting, kernel: Kernel, degree: int, bandwidths: tuple[float, ...], with_truth: bool
) -> Population | None:
    if kernel.goes_negative or term_count(setting.p, degree) > _MOST_TERMS or np.isnan(setting.density).all():
        return None
    u = _nodes(kernel, setting.p, 2048 if len(setting.queries) == 1 else max(64, 4 * setting.p))
    # The mean of K over its own points is R(K): scaling to that takes most quadrature error out of the variance.
    heights = kernel.shape(np.linalg.norm(u, axis=1))
    heights *= kernel_constants(kernel, setting.p).roughness / heights.mean()
    basis, few = term_values(u.T, degree).T, len(bandwidths) <= _MOST_TUNINGS
    grid = bandwidths if few else np.geomspace(min(bandwidths), max(bandwidths), _MOST_TUNINGS)
    lines = np.transpose([_at_one_bandwidth(setting, h, u, heights, basis, with_truth) for h in grid])
    if not few:
        lines = np.exp([np.interp(np.log(bandwidths), np.log(grid), np.log(line + 1e-300)) for line in lines])
    return Population(*np.where(np.isnan(lines), np.inf, lines))


def _at_one_bandwidth(
    setting: Setting, h: float, u: Floats, heights: Floats, basis: Floats, with_truth: bool
) -> tuple[float, float, float]:
    """The local polynomial fitted to the design's whole distribution, for which the nodes u stand."""
    design, (low, high), terms = setting.design, setting.design.support, basis.shape[1]
    x = packed(setting.queries.T)[:, :, None] + h * packed(u.T)[:, None]
    inside = ((x > low) & (x < high)).all(axis=0)
    if inside.sum(axis=1).min() < 3 * terms:
        return math.nan, math.nan, math.nan
    x = np.moveaxis(np.clip(x, low + 1e-9 * design.scale, high - 1e-9 * design.scale), 0, -1)
    mass = inside * design.density(x) / len(u)
    products = (basis[:, :, None] * basis[:, None]).reshape(len(u), -1)
    inverse = np.linalg.pinv((mass @ products).reshape(-1, terms, terms), hermitian=True)
    squared_weights = mass * (inverse[:, 0] @ basis.T) ** 2 * heights / h**setting.p
    noise = setting.weights @ (squared_weights * setting.noise.variance(x)).sum(axis=1)
    if not with_truth:
        return math.nan, noise, math.nan
    truth = setting.truth.function
    gaps = truth(x.reshape(-1, setting.p)).reshape(mass.shape) - truth(setting.queries)[:, None]
    coefficients = np.einsum("qab,qb->qa", inverse, (mass * gaps) @ basis)
    residuals = gaps - coefficients @ basis.T
    from_design = 0.0 if design.fixed else setting.weights @ (squared_weights * residuals**2).sum(axis=1)
    return setting.weights @ coefficients[:, 0] ** 2, noise, from_design
