"""The design as a query sees it: cut into shells of distance, each with its mass and three means.

These depend on the truth, the design and the noise, and not on n or the estimator.
"""

import math
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from numpy.random import Generator
from scipy.special import expit

from kreg_sim.arrays import Floats, packed
from kreg_sim.compiled import LANES, compiled, item, lanes, load, splat, store
from kreg_sim.scenarios.designs import Design
from kreg_sim.scenarios.places import shifted_sobol
from kreg_sim.theory.exact.normals import draw_normals
from kreg_sim.theory.setting import Setting

_TAIL = 1e-15  # The design's mass beyond this quantile is left out.
_COORDINATES_AT_ONCE = 2**17  # They stay in cache.


class Shells(NamedTuple):
    """Arrays are (queries, shells): the integral over the shell, against the design. d is r(X) - r(query)."""

    mass: Floats
    gap: Floats  # of d
    square: Floats  # of d^2
    noise: Floats  # of the variance of unit noise


def shell_edges(design: Design, p: int, finest: float, step: float, cuts: Floats) -> Floats:
    """Even steps up to `finest`, and then growing by the share `step`, to the far side of the design."""
    low, high = design.from_uniform(np.array([[_TAIL], [1 - _TAIL]])).ravel()
    farthest = 1.001 * math.sqrt(p) * (high - low)
    edges = finest * np.sinh(step * np.arange(math.asinh(farthest / finest) / step + 1))
    return np.union1d(edges, cuts[cuts < farthest])


def on_a_line(setting: Setting, queries: Floats, edges: Floats) -> Shells:
    """A shell is a piece of the line on either side of the query, taken at its middle."""
    design, (low, high) = setting.design, setting.design.support
    centre, sums = setting.truth.function(queries)[:, None], np.zeros((4, len(queries), len(edges) - 1))
    for side, room in ((1, high - queries), (-1, queries - low)):
        reached = np.minimum(edges, room)
        widths, x = np.diff(reached), queries + side * (reached[:, 1:] + reached[:, :-1]) / 2
        inside = widths > 0
        points, mass, gap, variance = x[inside][:, None], *np.zeros((3, *x.shape))
        mass[inside] = widths[inside] * design.density(points)
        if not design.flat:
            mass = _mended(mass, design, queries + side * reached)
        gap[inside], variance[inside] = setting.truth.function(points), setting.noise.variance(points)
        gap -= centre
        sums += mass, mass * gap, mass * gap**2, mass * variance
    return _with_unit_mass(sums)


def _mended(mass: Floats, design: Design, ends: Floats) -> Floats:
    """Where a piece holds much of a tail, its middle says little of its density, and the quantiles say more."""
    below = np.interp(ends, *_distribution(design))
    between = np.abs(np.diff(below))
    tail = np.minimum(below, 1 - below)[:, 1:]
    return np.where(between > 0.05 * tail + 1e3 * _TAIL, between, np.nan_to_num(mass, posinf=0))


@lru_cache(maxsize=8)
def _distribution(design: Design) -> tuple[Floats, Floats]:
    probabilities = expit(np.linspace(math.log(_TAIL), -math.log(_TAIL), 2**15))
    return design.from_uniform(probabilities[:, None])[:, 0], probabilities


def normal_scales(design: Design, p: int, finest: float) -> Floats:
    """Of the normals that `in_space` draws from. Their distances overlap, which needs closer scales as p grows."""
    widest, ratio = 0.3 * design.scale, math.exp(1.4 / math.sqrt(p))
    finest = min(finest, widest)
    return np.geomspace(finest, widest, 1 + math.ceil(math.log(widest / finest, ratio)))


def in_space(setting: Setting, queries: Floats, edges: Floats, scales: Floats, pairs: int, rng: Generator) -> Shells:
    """By importance sampling: from normals about each query, cut to the support, and from the design itself.

    Points come in opposite pairs, which cancels the truth's slope from d as it does in the integral.
    """
    step = max(1, _COORDINATES_AT_ONCE // (2 * pairs * (len(scales) + 1) * setting.p))
    sums = np.zeros((len(queries), len(edges) - 1, LANES))
    for start in range(0, len(queries), step):
        some = slice(start, start + step)
        _add_to_shells(*_weighted_points(setting, queries[some], scales, pairs, rng), edges[1:-1] ** 2, sums[some])
    return _with_unit_mass(packed(np.moveaxis(sums, 2, 0)))


def _weighted_points(
    setting: Setting, queries: Floats, scales: Floats, pairs: int, rng: Generator
) -> tuple[Floats, Floats, Floats, Floats]:
    """(queries, points): each one's squared distance, mass, d and variance of unit noise."""
    design, (count, p), (low, high) = setting.design, queries.shape, setting.design.support
    u = shifted_sobol(pairs, p, rng, (count, len(scales) + 1))
    offsets = np.empty((count, len(scales) + 1, 2 * pairs, p))
    log_constants = draw_normals(u[:, 1:], queries, scales, (low, high), offsets[:, 1:])
    of_the_design = design.from_uniform(np.concatenate([u[:, 0], 1 - u[:, 0]], axis=1).reshape(-1, p))
    offsets[:, 0] = of_the_design.reshape(count, -1, p) - queries[:, None]
    squares = np.einsum("qsip,qsip->qsi", offsets, offsets).reshape(count, -1)
    x = np.add(offsets, queries[:, None, None], out=offsets).reshape(-1, p)
    x.clip(np.nextafter(low, high), np.nextafter(high, low), out=x)

    density = design.density(x).reshape(count, -1)
    drawn_with = density.copy()  # the sum of the densities that could have given the point
    for scale, log_constant in zip(scales, log_constants.T, strict=True):
        exponents = squares * (-0.5 / scale**2)
        exponents -= log_constant[:, None]
        drawn_with += np.exp(exponents.clip(-600, 600, out=exponents), out=exponents)
    mass = density / (2 * pairs * drawn_with)

    gap = setting.truth.function(x).reshape(count, -1) - setting.truth.function(queries)[:, None]
    return squares, mass, gap, packed(setting.noise.variance(x).reshape(count, -1))


@compiled
def _add_to_shells(squares: Floats, mass: Floats, gap: Floats, noise: Floats, limits: Floats, sums: Floats) -> None:
    """`limits` are the squared radii between the shells, and `sums` is (queries, shells, the fields of `Shells`)."""
    shells = np.empty(squares.shape[1], np.int64)
    for q in range(len(squares)):
        # A binary search, for all the points at once so that none waits for its last comparison.
        shells.fill(0)
        candidates = len(limits) + 1
        while candidates > 1:
            half = candidates // 2
            for i in range(len(shells)):
                shells[i] += half * (item(limits, shells[i] + half - 1) < squares[q, i])
            candidates -= half
        for i in range(len(shells)):
            at, d = (q * sums.shape[1] + shells[i]) * LANES, gap[q, i]
            store(sums, at, load(sums, at) + splat(mass[q, i]) * lanes(1.0, d, d * d, noise[q, i]))


def _with_unit_mass(sums: Floats) -> Shells:
    """The error of the total is put on the outer shells, which made it."""
    within = np.cumsum(sums[0], axis=1)
    total = within[:, -1:]
    return Shells(*(sums * (1 + np.maximum(1 / total - 1, -0.5) * (2 * within - sums[0]) / total)))
