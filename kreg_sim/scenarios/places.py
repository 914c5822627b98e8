"""Where error is measured: at one point, or on average over the design.

An average is an integral. Each `draw` gives fresh points whose weighted sum is an unbiased estimate of it, so
the scatter between draws shows its error.
"""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property, lru_cache, partial
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from kreg_sim.arrays import Bools, Floats, Ints
from kreg_sim.errors import InputError
from kreg_sim.scenarios.designs import Design, even_points
from kreg_sim.scenarios.focus import Peak, find_peak, has_peak, heights, roughness_along
from kreg_sim.scenarios.truths import Function

Place = str | tuple[float, ...]  # "average", "interior", "observed" or a point; one coordinate stands for all
_FINE = 2**15  # equal shares of a line, from which its strata are made
# Beside the even part, which counts 1, how many strata go to the ends of a line and to a truth's rough places.
_AT_THE_ENDS, _WHERE_ROUGH = 0.3, 0.7
_DIGITS = 2**30
_USUAL_POOL, _LARGEST_POOL = 2**13, 2**17
_LEAST_INSIDE = 8


class Points(NamedTuple):
    x: Floats  # (points, p)
    weights: Floats  # (points,)
    rows: Ints | None = None  # of the design's population, if it has one


class Region(NamedTuple):
    draw: Callable[[Generator], Points]
    focused: bool  # the points are placed for one truth, and so serve no other
    edges: Floats | None = None  # of its strata, as probabilities, on a line whose quantiles are known


@dataclass(frozen=True)
class Domain:
    """What an average is over: a design, or the part of it where every coordinate is between its quartiles."""

    design: Design
    n: int  # the size of a pooled design's draws; no other's distribution depends on it
    p: int
    interior: bool

    def from_uniform(self, u: Floats, rng: Generator) -> Floats:
        """For a design that is not pooled."""
        return self.design.central_half(u, rng) if self.interior else self.design.from_uniform(u)

    def pool(self, rng: Generator, draws: int) -> Floats:
        """Several samples in one, cut to the domain. A user's design tells nothing else about itself."""
        return self.cut(np.concatenate([self.design.draw(rng, self.n, self.p) for _ in range(draws)]))

    def cut(self, x: Floats) -> Floats:
        return x[self.holds(x)] if self.interior else x

    def holds(self, x: Floats) -> Bools:
        low, high = np.quantile(x, [0.25, 0.75] if self.interior else [0, 1], axis=0, method="inverted_cdf")
        return ((x >= low) & (x <= high)).all(axis=1)

    def draws_for(self, size: int) -> int:
        """How many samples make a pool of this size. Tiny samples stop short, since each takes a call."""
        return min(-(-size // self.n), size // 64)

    def typical_points(self, count: int) -> Floats:
        """Fixed points that are spread as the domain is; on a line, its even quantiles."""
        if not self.design.pooled:
            return self.from_uniform(even_points(count, self.p), np.random.default_rng(0))
        pilot = _pilot(self)
        return pilot[(even_points(count, 1)[:, 0] * len(pilot)).astype(int)]

    @property
    def whole(self) -> "Domain":
        return Domain(self.design, self.n, self.p, interior=False)

    @cached_property
    def _is_in_the_unit_cube(self) -> bool:
        """And fills much of it, for a pooled design."""
        pilot = _pilot(self.whole)
        return bool(pilot.min() >= 0 and pilot.max() <= 1 and np.ptp(pilot) > 0.5)

    @property
    def extent(self) -> tuple[float, float]:
        """Of the first column: its support or, if that is unbounded or unknown, its central 98%."""
        if np.isfinite(self.design.support).all():
            return self.design.support
        if self.design.pooled and self._is_in_the_unit_cube:
            return 0.0, 1.0
        low, high = np.quantile(self.whole.typical_points(1000)[:, 0], [0.01, 0.99])
        return (float(low), float(high)) if high > low else (float(low) - 0.5, float(low) + 0.5)

    @property
    def scale(self) -> float:
        """As `Design.scale`. For a pooled design, that of its widest column, to two digits."""
        if not self.design.pooled:
            return self.design.scale
        if self._is_in_the_unit_cube:
            return 1.0
        pilot = _pilot(self.whole)
        between_quartiles = np.ptp(np.quantile(pilot, [0.25, 0.75], axis=0), axis=0).max()
        return float(f"{2 * between_quartiles or np.ptp(pilot, axis=0).max() or 1:.2g}")


def domain_of(design: Design, n: int, p: int, at: Place) -> Domain:
    return Domain(design, n if design.pooled else 1, p, at == "interior")


def point_of(at: tuple[float, ...], p: int) -> Floats:
    """(1, p)."""
    return np.array([at * p if len(at) == 1 else at], dtype=float)


@lru_cache(maxsize=8)
def _pilot(domain: Domain) -> Floats:
    """A large pool of a user's design: in order on a line, and otherwise shuffled."""
    rng, samples, errors = np.random.default_rng(0), [], []
    size = _LARGEST_POOL if domain.interior and domain.p > 1 else _FINE
    if (population := domain.design.population(domain.p)) is not None:
        samples.append(population)
    for _ in range(0 if samples else domain.draws_for(size)):
        try:
            samples.append(domain.design.draw(rng, domain.n, domain.p))
        except InputError as error:  # A design that fails now and then fails its cells, not the study.
            errors.append(error)
    if not samples:
        raise errors[0]
    pilot = domain.cut(np.concatenate(samples))
    if len(pilot) < _LEAST_INSIDE and domain.interior:
        raise InputError(
            f"at=interior holds almost none of your design at p={domain.p}: {len(pilot)} of "
            f"{sum(map(len, samples)):,} points had every coordinate between its quartiles; use at=average or a point"
        )
    return np.sort(pilot, axis=0) if domain.p == 1 else rng.permutation(pilot)[:_FINE]


def _strata(domain: Domain, edges: Floats, rng: Generator) -> Points:
    """A line cut at these probabilities, with one random point in each piece, weighted by the piece's probability."""
    widths = np.diff(edges)
    u = edges[:-1] + rng.random(len(widths)) * widths
    return Points(domain.from_uniform(u[:, None], rng), widths)


def _pooled_strata(domain: Domain, cuts: Floats, draws: int, rng: Generator) -> Points:
    """The same for a user's design, cut at these values of x. A fresh pool gives each piece's probability, and a
    point in it."""
    pool = np.sort(domain.pool(rng, draws), axis=0)
    starts = np.concatenate([[0], np.searchsorted(pool[:, 0], cuts), [len(pool)]])
    counts = np.diff(starts)
    chosen = starts[:-1] + (rng.random(len(counts)) * counts).astype(int)
    return Points(pool[np.minimum(chosen, len(pool) - 1)], counts / len(pool))


def shifted_sobol(count: int, p: int, rng: Generator, copies: tuple[int, ...] = ()) -> Floats:
    """(*copies, count, p): Sobol points whose binary digits are flipped at random. Each is uniform, and together
    they stay even."""
    return ((_sobol_digits(count, p) ^ rng.integers(_DIGITS, size=(*copies, 1, p))) + 0.5) / _DIGITS


@lru_cache(maxsize=16)
def _sobol_digits(count: int, p: int) -> Ints:
    return (even_points(count, p) * _DIGITS).astype(np.int64)


def _cloud(domain: Domain, count: int, peak: Peak | None, rng: Generator) -> Points:
    """Even points in several dimensions, with half of them at the truth's peak if it has one."""
    u = shifted_sobol(count, domain.p, rng)
    u, weights = peak.mix(u) if peak else (u, np.full(len(u), 1 / len(u)))
    return Points(domain.from_uniform(u, rng), weights)


def _pooled_cloud(
    domain: Domain, count: int, draws: int, truth: Function | None, peaked: bool, rng: Generator
) -> Points:
    """Points picked from a fresh pool of a user's design, evenly over the values of the truth. If that is
    peaked, half go where it stands out."""
    pool = rng.permutation(domain.pool(rng, draws))
    if not len(pool):
        return Points(domain.typical_points(count), np.zeros(count))
    chances = np.full(len(pool), 1 / len(pool))
    if truth is not None:
        with np.errstate(all="ignore"):
            values = truth(pool)
        order = np.argsort(values, kind="stable")
        pool, height = pool[order], heights(values[order])
        if peaked and height.sum() > 0:
            chances = (chances + height / height.sum()) / 2
    marks = (np.arange(count) + rng.random()) / count
    chosen = np.minimum(np.searchsorted(np.cumsum(chances), marks), len(pool) - 1)
    # A pool that has more points inside the domain stands for more of it.
    return Points(pool[chosen], 1 / (chances[chosen] * count * draws * domain.n))


def _rows(population: Floats, inside: Ints, count: int, rng: Generator) -> Points:
    """Evenly spaced rows of a finite population, from those `inside`, which are in the order of their first column."""
    rows = inside[((np.arange(count) + rng.random()) * len(inside) / count).astype(int)]
    return Points(population[rows], np.full(count, 1 / count), rows)


@lru_cache(maxsize=256)
def region_of(domain: Domain, count: int, truth: Function | None) -> Region:
    """How to draw `count` points for an average, with more of them where this truth needs it."""
    if truth is not None:
        # A truth that fails here fails its cells later, with the replicate named.
        with suppress(InputError), np.errstate(all="ignore"):
            return _region(domain, count, truth)
    return _region(domain, count, None)


def _region(domain: Domain, count: int, truth: Function | None) -> Region:
    if (population := domain.design.population(domain.p)) is not None:
        _pilot(domain)  # It refuses an interior that holds almost nothing.
        order = np.argsort(population[:, 0], kind="stable")
        return Region(partial(_rows, population, order[domain.holds(population)[order]], count), focused=False)
    if domain.p == 1:
        quantiles = _quantiles(domain)
        roughness = truth and roughness_along(quantiles, truth)
        edges, focused = _edges(count, domain.interior, roughness), roughness is not None
        if not domain.design.pooled:
            return Region(partial(_strata, domain, edges), focused, edges)
        cuts = quantiles[(edges[1:-1] * _FINE).astype(int)]
        draws = domain.draws_for(_USUAL_POOL) * (4 if focused else 1)  # A narrow piece must not be empty.
        return Region(partial(_pooled_strata, domain, cuts, draws), focused)
    if domain.design.pooled:
        peaked = truth is not None and has_peak(truth(_pilot(domain)))
        draws = domain.draws_for(_LARGEST_POOL if peaked or domain.interior else max(_USUAL_POOL, count))
        return Region(partial(_pooled_cloud, domain, count, draws, truth, peaked), focused=truth is not None)
    rng = np.random.default_rng(0)
    peak = truth and find_peak(lambda u: truth(domain.from_uniform(u, rng)), domain.p)
    return Region(partial(_cloud, domain, count, peak), focused=peak is not None)


@lru_cache(maxsize=8)
def _quantiles(domain: Domain) -> Floats:
    return domain.typical_points(_FINE)[:, 0]


def _edges(count: int, interior: bool, roughness: Floats | None) -> Floats:
    """Strata are finer where error gathers: in a layer at each end, however thin, and where the truth is rough."""
    u, density = even_points(_FINE, 1)[:, 0], np.ones(_FINE)
    if not interior:
        nearness = 1 / (np.minimum(u, 1 - u) + 1 / _FINE)
        density += _AT_THE_ENDS * nearness / nearness.mean()
    if roughness is not None:
        density += _WHERE_ROUGH * roughness
    cumulative = np.cumsum(np.append(0, density))
    return np.interp(np.linspace(0, cumulative[-1], count + 1), cumulative, np.linspace(0, 1, _FINE + 1))


@lru_cache(maxsize=16)
def quadrature(domain: Domain, at: Place, count: int, truth: Function | None = None) -> Points:
    """Fixed points for a formula: the one point, or those that average it over a design that is not pooled."""
    if isinstance(at, tuple):
        return Points(point_of(at, domain.p), np.ones(1))
    if domain.p > 1:
        return Points(domain.typical_points(count), np.full(count, 1 / count))
    edges = region_of(domain, count, truth).edges
    assert edges is not None
    widths = np.diff(edges)
    return Points(domain.from_uniform((edges[:-1] + widths / 2)[:, None], np.random.default_rng(0)), widths)
