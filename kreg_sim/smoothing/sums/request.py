"""What every engine is asked, and what it returns."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, cached_property

import numpy as np

from kreg_sim.arrays import Floats, Ints
from kreg_sim.compiled import LANES
from kreg_sim.smoothing.kernels import Kernel
from kreg_sim.smoothing.monomials import monomials, term_count, term_values

EPSILON = float(np.finfo(float).eps)
# This many bandwidths from the nearest observation, the rounding of distances decides between tied ones. An engine
# gives such a fit an infinite error, and its window then counts them as equal.
REMOTE = 1000.0


@dataclass(frozen=True)
class Request:
    """For each data set, bandwidth h and query q, the sums over observations i of

        K_i^(1 + squared) * column_i * term((x_i - q) / unit(h)),     K_i = shape(|x_i - q| / h)

    for the (squared, column, term) listed in `rows`. An engine may scale all K_i of one query by a common
    factor, provided that the factor is 1 where the query coincides with an observation.
    """

    kernel: Kernel
    x: Floats  # (sets, p, n)
    columns: Floats  # (sets, columns, n); column 0 holds the positive weights of the observations
    queries: Floats  # (queries, p), or (sets, queries, p) if each set has its own
    bandwidths: Floats  # ascending
    degrees: tuple[tuple[int, ...], tuple[int, ...]]  # [squared][column]: the highest term, or -1 for none
    left_out: Ints | None = None  # for each query, an observation at the query that the sums skip

    @property
    def p(self) -> int:
        return self.x.shape[1]

    @property
    def n(self) -> int:
        return self.x.shape[2]

    @property
    def shape(self) -> tuple[int, int, int]:
        return len(self.x), len(self.bandwidths), self.queries.shape[-2]

    @cached_property
    def queries_by_set(self) -> Floats:
        """(sets, queries, p), or (1, queries, p) if they are shared."""
        return self.queries.reshape(-1, *self.queries.shape[-2:])

    @cached_property
    def skipped(self) -> Ints:
        """`left_out`, with -1 for none."""
        return np.full(self.shape[2], -1) if self.left_out is None else self.left_out

    @property
    def rows(self) -> Ints:
        """(rows, 3): squared, column, term, in that order of precedence."""
        return _rows(self.p, self.degrees)

    @property
    def variance_rows(self) -> Ints:
        """The first of each column's rows with K^2."""
        return _variance_rows(self.p, self.degrees)

    @property
    def degree(self) -> int:
        return max(map(max, self.degrees))

    @property
    def row_degrees(self) -> Ints:
        return monomials(self.p, self.degree).degree[self.rows[:, 2]]

    @cached_property
    def corners(self) -> tuple[Floats, Floats]:
        """Of the box that holds the data and the queries."""
        by_axis = np.ascontiguousarray(self.queries.reshape(-1, self.p).T)
        low = np.minimum(self.x.min(axis=(0, 2)), by_axis.min(axis=1))
        return low, np.maximum(self.x.max(axis=(0, 2)), by_axis.max(axis=1))

    @cached_property
    def diameter(self) -> float:
        """No observation is farther from a query than this. It is rounded up, so that replicates share it."""
        exact = math.dist(*self.corners)
        return exact and 2 ** (math.ceil(8 * math.log2(exact)) / 8)

    @cached_property
    def units(self) -> Floats:
        """The bandwidth, or the data's extent along an axis if that is less, so that terms are of order one."""
        if self.degree == 0:
            return self.bandwidths
        return np.minimum(self.bandwidths, self.diameter / (1 if self.p == 1 else 2 * math.sqrt(self.p)) or np.inf)


@cache
def _rows(p: int, degrees: tuple[tuple[int, ...], ...]) -> Ints:
    rows = [
        (squared, column, term)
        for squared, by_column in enumerate(degrees)
        for column, degree in enumerate(by_column)
        for term in range(term_count(p, degree))
    ]
    return np.array(rows, dtype=np.int64)


@cache
def _variance_rows(p: int, degrees: tuple[tuple[int, ...], ...]) -> Ints:
    squared, _, term = _rows(p, degrees).T
    return np.flatnonzero((squared == 1) & (term == 0))


class Sums:
    """The sums, and for each fit a bound on their error per unit of column / weight."""

    has_proportional_errors = True  # A term that is small at every observation has a small error too.

    def __init__(self, request: Request) -> None:
        self.fits = math.prod(request.shape)
        # One line for each row and a last one for the error, padded to whole lanes.
        self.table = np.empty((len(request.rows) + 1, whole_lanes(self.fits)))
        self.table[:, self.fits :] = 1.0
        lines = self.table[:, : self.fits].reshape(-1, *request.shape)
        self.values = lines[:-1]  # (rows, sets, bandwidths, queries)
        self.error = lines[-1]  # (sets, bandwidths, queries)
        # (sets * queries,): each query's nearest observation, if the engine came across it with no tie, or -1.
        # It saves an empty window a second search.
        self.lone_nearest = np.full(len(request.x) * request.shape[2], -1)

    def stretch_narrow_axes(self, request: Request) -> None:
        """Measure each axis in the data's extent along it, where that is less than the unit. A fit with no ridge stays
        the same, but no longer looks singular beside the error."""
        low, high = request.corners
        stretches = request.units / np.where(high > low, high - low, np.inf)[:, None]
        if stretches.max() > 1:
            of_terms = term_values(np.maximum(stretches, 1), request.degree)
            self.values *= of_terms[request.rows[:, 2], None, :, None]

    def subtract_left_out(self, request: Request) -> None:
        """For engines that summed over every observation. One at the query has K = 1 and no higher terms."""
        if request.left_out is not None:
            for row, (_, column, term) in enumerate(request.rows):
                if term == 0:
                    self.values[row] -= request.columns[:, column, request.left_out][:, None, :]


Engine = Callable[[Request], Sums]


def whole_lanes(count: int) -> int:
    return -(-count // LANES) * LANES


def runs_within_ratio(ascending: Floats, ratio: float, longest: int) -> list[slice]:
    """Split bandwidths into runs whose largest is at most `ratio` times their smallest."""
    runs, start = [], 0
    while start < len(ascending):
        stop = min(int(np.searchsorted(ascending, ascending[start] * ratio, side="right")), start + longest)
        runs.append(slice(start, stop))
        start = stop
    return runs
