"""The distinct products column * term behind a request's rows: K and K^2 sums share them."""

from dataclasses import dataclass
from functools import cache

import numpy as np

from kreg_sim.arrays import Ints
from kreg_sim.smoothing.monomials import monomials, term_count


@dataclass(frozen=True)
class Features:
    recipe: Ints  # as `fill_features` takes it
    spans: tuple[tuple[int, slice, slice], ...]  # (squared, rows, their features), covering all rows
    of_rows: Ints  # (rows, 2): the same for each row, as (squared, feature)


@cache
def features(p: int, degrees: tuple[tuple[int, ...], ...]) -> Features:
    terms = monomials(p, max(map(max, degrees)))
    recipe: list[tuple[int, int, int, int]] = []
    starts = []
    for column, degree in enumerate(map(max, *degrees)):
        starts.append(start := len(recipe))
        count = term_count(p, degree)
        for term in range(count):
            recipe.append((column, start + terms.parent[term] if term else -1, terms.axis[term], start + count))
    spans: list[tuple[int, slice, slice]] = []
    row = 0
    for squared, by_column in enumerate(degrees):
        for start, degree in zip(starts, by_column, strict=True):
            if count := term_count(p, degree):
                first_row, first = row, start
                if spans and spans[-1][0] == squared and spans[-1][2].stop == start:
                    _, rows, earlier = spans.pop()
                    first_row, first = rows.start, earlier.start
                row += count
                spans.append((squared, slice(first_row, row), slice(first, start + count)))
    of_rows = [(squared, feature) for squared, _, span in spans for feature in range(span.start, span.stop)]
    return Features(np.array(recipe, dtype=np.int64), tuple(spans), np.array(of_rows, dtype=np.int64))
