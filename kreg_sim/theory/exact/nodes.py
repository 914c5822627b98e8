"""The queries over which an exact value is averaged. At a large n, error gathers in layers far thinner than any
that a simulation meets: at the faces, in the tails, and at a jump."""

import numpy as np
from numpy.random import Generator

from kreg_sim.arrays import Floats
from kreg_sim.scenarios.places import Domain, Points, region_of, shifted_sobol
from kreg_sim.scenarios.truths import Function

_EVEN_PANELS, _MOST_SPLIT_AT_ONCE = 16, 24
_GAUSS = 0.5 + np.array([-0.5, 0.5]) / np.sqrt(3)
_STENCIL = np.linspace(-0.25, 1.25, 7)


def panels_on_a_line(domain: Domain, truth: Function, layer: float, tail: float) -> Floats:
    """Their edges, as probabilities. They shrink to `tail` at the ends, and to `layer` where the truth is rough."""
    edges = np.linspace(0, 1, _EVEN_PANELS + 1)
    if not domain.interior:
        shrinking = edges[1] / 2.5 ** np.arange(1, np.log(edges[1] / tail) / np.log(2.5) + 1)
        edges = np.unique([*edges, *shrinking, *(1 - shrinking)])
    starts, widths = edges[:-1], np.diff(edges)
    while len(starts):
        u = starts[:, None] + widths[:, None] * _STENCIL
        inside = (u[:, 0] > 0) & (u[:, -1] < 1) & (widths > layer / 8)
        starts, widths, u = starts[inside], widths[inside], u[inside]
        if not len(starts):
            break
        values = truth(domain.from_uniform(u.reshape(-1, 1), np.random.default_rng(0))).reshape(u.shape)
        second, fourth = (np.abs(np.diff(values, order)).max(axis=1) for order in (2, 4))
        roughness = np.where(fourth > 0.5 * second + 1e-12 * np.abs(values).max(), fourth, 0)
        rough = np.argsort(-roughness)[: min(np.count_nonzero(roughness), _MOST_SPLIT_AT_ONCE)]
        middles = starts[rough] + widths[rough] / 2
        edges = np.union1d(edges, middles)
        starts, widths = np.concatenate([starts[rough], middles]), np.tile(widths[rough] / 2, 2)
    return edges


def gauss_points(domain: Domain, edges: Floats, parts: int) -> Points:
    """Two in each part of each panel."""
    shares, widths = ((np.arange(parts)[:, None] + _GAUSS) / parts).ravel(), np.diff(edges)
    u = (edges[:-1, None] + widths[:, None] * shares).reshape(-1, 1)
    return Points(domain.from_uniform(u, np.random.default_rng(0)), np.repeat(widths, len(shares)) / len(shares))


def points_in_space(domain: Domain, truth: Function, count: int, tail: float, rng: Generator) -> Points:
    """Random, with weights that sum to 1. About one coordinate of each goes towards a face, as near as `tail`."""
    region = region_of(domain, count, truth)
    if region.focused or domain.interior or (domain.design.flat and tail * domain.p > 0.03):
        return region.draw(rng)
    ends = np.append(0, np.geomspace(min(tail, 0.1) / 10, 0.5, 200))
    nearness = np.log1p(ends / tail)
    share = min(0.5, 1 / domain.p)
    marks = (1 - share) * ends + share * nearness / (2 * nearness[-1])
    u = shifted_sobol(count, domain.p, rng)
    folded = np.minimum(u, 1 - u)
    moved = np.interp(folded, marks, ends)
    stretch = (np.diff(ends) / np.diff(marks))[np.searchsorted(marks, folded) - 1]
    weights = stretch.prod(axis=1)
    return Points(domain.from_uniform(np.where(u < 0.5, moved, 1 - moved), rng), weights / weights.sum())
