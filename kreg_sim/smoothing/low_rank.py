"""A smoother on a line as a product of two matrices, which are thin for the Gaussian kernel.

Over an interval a few dozen bandwidths long, K(u) u^k is a function of (query, observation) of low rank.
Its factors come from Chebyshev interpolation in both variables, and depend on the interval's length alone.
"""

import math
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from numpy.polynomial import chebyshev

from kreg_sim.arrays import Bools, Floats
from kreg_sim.compiled import compiled
from kreg_sim.smoothing.kernels import GaussianKernel
from kreg_sim.smoothing.local_polynomial import LocalPolynomial

_LONGEST = 64  # bandwidths
_TRUNCATION = 1e-10
# Weights this many times 1/n would magnify the truncation too much.
_LARGEST_WEIGHT = 1e4
_MOST_APART = 400  # places with larger ones


@dataclass(frozen=True)
class Factors:
    """The smoother's weights are left.T @ right."""

    left: Floats  # (rank, observations + queries)
    right: Floats | None  # (rank, observations), or None for the identity
    degenerate: Bools | bool = False  # at the queries


def in_full(smoother: LocalPolynomial, x: Floats, queries: Floats, h: float, mass: Floats | None) -> Factors:
    """The weights themselves, for any kernel."""
    weights, degenerate = _exact_weights(smoother, x, np.concatenate([x, queries]), h, mass)
    return Factors(weights.T, None, degenerate[len(x) :])


def _exact_weights(
    smoother: LocalPolynomial, x: Floats, places: Floats, h: float, mass: Floats | None
) -> tuple[Floats, Bools]:
    """(places, observations), and which places had a degenerate window."""
    pieces = list(smoother.weights(x[:, None], places[:, None], h, mass=mass))
    degrees = np.concatenate([piece.degree for piece in pieces])
    return np.concatenate([piece.matrix(len(x)).toarray() for piece in pieces]), degrees < smoother.degree


def rank_of(smoother: LocalPolynomial, length: float) -> float:
    """About the rank on an interval of `length` bandwidths."""
    return 2.1 * length + 7 if isinstance(smoother.kernel, GaussianKernel) and length <= _LONGEST else math.inf


def factorise(smoother: LocalPolynomial, x: Floats, queries: Floats, h: float, mass: Floats | None) -> Factors | None:
    """The weights at x and then at the queries, or None where they are not of low rank."""
    places = np.concatenate([x, queries])
    low, high = places.min(), places.max()
    # Rounding the length up lets data sets share factors. Much wider bandwidths than the data get their own.
    length = (high - low) / h
    if length == 0 or math.isinf(rank_of(smoother, length)):
        return None
    length = math.ceil(length) if length > 1 else 2.0 ** math.ceil(math.log2(length))
    beta = smoother.beta(x, places, h, mass) * min(length, 1) ** np.arange(smoother.degree + 1)[:, None]
    is_apart = ~(np.abs(beta).max(axis=0) * (len(x) if mass is None else mass.sum()) <= _LARGEST_WEIGHT)
    if is_apart.sum() > min(_MOST_APART, len(x) / 2):
        return None
    beta[:, is_apart] = 0.0
    factors = _kernel_factors(length, smoother.degree)
    basis = _chebyshev_terms((places - low) * (2 / (length * h)) - 1, factors.shape[2])
    left, right = np.einsum("kq,krq->rq", beta, factors[1:] @ basis), factors[0] @ basis[:, : len(x)]
    right = right if mass is None else right * mass
    if not is_apart.any():
        return Factors(left, right)
    # Each place in a sparse stretch, such as a tail, adds one to the rank with its own exact weights.
    degenerate = np.zeros(len(places), bool)
    weights, degenerate[is_apart] = _exact_weights(smoother, x, places[is_apart], h, mass)
    picks = np.equal.outer(np.flatnonzero(is_apart), np.arange(len(places)))
    return Factors(np.vstack([left, picks]), np.vstack([right, weights]), degenerate[len(x) :])


@compiled
def _chebyshev_terms(t: Floats, count: int) -> Floats:
    """(count, places), as NumPy's chebvander but without its loop in Python."""
    terms = np.empty((count, len(t)))
    for i in range(len(t)):
        terms[0, i], terms[1, i] = 1.0, t[i]
    for k in range(2, count):
        term, last, before = terms[k], terms[k - 1], terms[k - 2]
        for i in range(len(t)):
            term[i] = 2 * t[i] * last[i] - before[i]
    return terms


@lru_cache(maxsize=256)
def _kernel_factors(length: float, degree: int) -> Floats:
    """(degree + 2, rank, Chebyshev terms): the observations' factor, then the queries' for each power k."""
    size = math.ceil(3.6 * length) + 11 + degree
    nodes = chebyshev.chebpts1(size)
    u = (nodes - nodes[:, None]) * (length / 2)
    values = np.concatenate([np.exp(-(u**2) / 2) * (u / min(length, 1)) ** k for k in range(degree + 1)])
    _, strengths, directions = np.linalg.svd(values, full_matrices=False)
    right = directions[strengths > _TRUNCATION * strengths[0]]
    lefts = (values @ right.T).reshape(degree + 1, size, -1).swapaxes(1, 2)
    return np.concatenate([right[None], lefts]) @ np.linalg.inv(chebyshev.chebvander(nodes, size - 1)).T
