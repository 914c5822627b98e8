"""The terms of a polynomial in p variables, lowest degree first."""

from dataclasses import dataclass
from functools import cache
from itertools import combinations_with_replacement
from math import comb

import numpy as np

from kreg_sim.arrays import Floats, Ints


@dataclass(frozen=True)
class Monomials:
    """Term t is term parent[t] times variable axis[t]. Term 0 is the constant, terms 1..p are linear."""

    parent: Ints
    axis: Ints
    degree: Ints


def term_count(p: int, degree: int) -> int:
    """Zero for degree -1."""
    return comb(p + degree, p)


@cache
def _positions(p: int, degree: int) -> dict[tuple[int, ...], int]:
    terms = (term for d in range(degree + 1) for term in combinations_with_replacement(range(p), d))
    return {term: position for position, term in enumerate(terms)}


@cache
def monomials(p: int, degree: int) -> Monomials:
    positions = _positions(p, degree)
    rows = [(positions[term[:-1]], term[-1] if term else 0, len(term)) for term in positions]
    return Monomials(*np.array(rows, dtype=np.int64).T.copy())


@cache
def products(p: int, degree: int) -> Ints:
    """[s, t] is the position of term s times term t among the terms of twice the degree."""
    terms, positions = _positions(p, degree), _positions(p, 2 * degree)
    return np.array([[positions[tuple(sorted(s + t))] for t in terms] for s in terms], dtype=np.int64)


def term_values(points: Floats, degree: int) -> Floats:
    """(terms, points) for points (p, count)."""
    table = monomials(len(points), degree)
    values = np.empty((len(table.parent), points.shape[1]))
    values[0] = 1.0
    for term in range(1, len(values)):
        np.multiply(values[table.parent[term]], points[table.axis[term]], out=values[term])
    return values


def higher_degree(degree: int) -> int:
    """The least whose fit lacks this one's leading bias. An even degree is as biased as the next, in the interior."""
    return 2 * (degree // 2 + 1)
