"""k-nearest-neighbour regression, for all k from one search. Points tied with the k-th share its place."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from kreg_sim.arrays import Floats, Ints, packed
from kreg_sim.compiled import compiled, item
from kreg_sim.errors import InputError
from kreg_sim.smoothing.kernels import TIE, Kernel
from kreg_sim.smoothing.smoothed import Samples, Smoothed
from kreg_sim.smoothing.sorting import sorted_order
from kreg_sim.smoothing.sums.geometry import squared_distances, within

_NEIGHBOURS_AT_ONCE = 2**19


@dataclass(frozen=True)
class Neighbours:
    """The mean of the k nearest responses or, with a kernel, their mean weighted by K(distance / k-th distance)."""

    kernel: Kernel | None = None

    def smooth(self, samples: Samples, queries: Floats, ks: Sequence[int], *, leave_out: bool = False) -> Smoothed:
        sets, n, _ = samples.x.shape
        k = packed(ks, np.int64)
        if not 1 <= k.min() <= k.max() <= n - leave_out:
            raise InputError(f"k must be between 1 and n = {n - leave_out}, got {k.max() if k.min() > 0 else k.min()}")
        responses = samples.responses.shape[1]
        columns = np.concatenate([samples.responses, samples.variance_rows], axis=1)
        lines = np.empty((columns.shape[1], sets, len(k), len(queries)))
        degenerate = np.zeros(lines.shape[1:], bool)
        for index in range(sets):
            for some, distances, points in nearest(samples.x[index], queries, int(k.max()), leave_out):
                below, upto = _tie_ranges(distances, k)
                if self.kernel is None:
                    lines[:, index, :, some] = _uniform_means(columns[index], responses, points, k, below, upto)
                    continue
                for j, count in enumerate(k):
                    width = upto[j].max()
                    weights, degenerate[index, j, some] = self._weights(distances[:, :width], count, below[j], upto[j])
                    values = columns[index][:, points[:, :width]]
                    lines[:responses, index, j, some] = (values[:responses] * weights).sum(axis=2)
                    lines[responses:, index, j, some] = (values[responses:] * weights**2).sum(axis=2)
        return Smoothed(lines[:responses], lines[responses:], degenerate)

    def _weights(self, distances: Floats, k: int, below: Ints, upto: Ints) -> tuple[Floats, np.ndarray]:
        assert self.kernel is not None
        rank, radius = np.arange(distances.shape[1]), distances[:, k - 1 : k]
        shares = np.where(rank < below[:, None], 1.0, (rank < upto[:, None]) * ((k - below) / (upto - below))[:, None])
        weights = shares * self.kernel.shape(np.minimum(distances, radius) / np.where(radius > 0, radius, 1.0))
        empty = weights.sum(axis=1) <= 0  # All k neighbours are on the kernel's edge.
        weights[empty] = shares[empty]
        return weights / weights.sum(axis=1, keepdims=True), empty


def kth_distances(x: Floats, queries: Floats, k: int) -> Floats:
    """From each query to its k-th nearest row of x."""
    return np.concatenate([distances[:, k - 1] for _, distances, _ in nearest(x, queries, k, ties=False)])


def nearest(
    x: Floats, queries: Floats, k: int, leave_out: bool = False, ties: bool = True
) -> Iterator[tuple[slice, Floats, Ints]]:
    """For runs of queries, the distances in order and the rows of at least the k nearest and all their ties."""
    n, p = x.shape
    available = n - leave_out
    order = sorted_order(x[:, 0]) if p == 1 else np.empty(0, np.int64)
    by_axis, queries = packed((x[order] if p == 1 else x).T), packed(queries)
    start, width = 0, min(k + ties, available)
    while start < len(queries):
        count = min(len(queries) - start, max(1, _NEIGHBOURS_AT_ONCE // width))
        distances, points = np.empty((count, width)), np.empty((count, width), np.int64)
        if p == 1:
            _walk(by_axis[0], order, queries, start, leave_out, distances, points)
        else:
            _scan(by_axis, queries, start, leave_out, distances, points)
        if ties and width < available and (distances[:, -1] <= distances[:, k - 1] * (1 + TIE)).any():
            width = min(2 * width, available)
            continue
        yield slice(start, start + count), distances, points
        start += count


@compiled
def _walk(
    x: Floats, order: Ints, queries: Floats, start: int, leave_out: bool, distances: Floats, points: Ints
) -> None:
    """Step outwards from each query along sorted x."""
    for q in range(len(distances)):
        query, right, top = queries[start + q, 0], 0, len(x)
        while right < top:
            probe = (right + top) // 2
            right, top = (probe + 1, top) if x[probe] < query else (right, probe)
        left, found = right - 1, 0
        while found < distances.shape[1]:
            behind = query - item(x, left) if left >= 0 else np.inf
            ahead = item(x, right) - query if right < len(x) else np.inf
            back = behind <= ahead
            point = item(order, left if back else right)
            distances[q, found], points[q, found] = min(behind, ahead), point
            left, right = left - back, right + (not back)
            found += not (leave_out and point == start + q)


@compiled
def _scan(x: Floats, queries: Floats, start: int, leave_out: bool, distances: Floats, points: Ints) -> None:
    """Keep what lies within a radius that holds k, deal it into even bins of distance, and finish by insertion."""
    n, k = x.shape[1], distances.shape[1]
    squares, near, ranked, keys = np.empty(n), np.empty(n, np.int64), np.empty(n, np.int64), np.empty(n)
    filled, classes = np.empty(2 * n + 2, np.int64), max(k, 16) if n >= 4 * max(k, 16) else n
    for q in range(len(distances)):
        least = squared_distances(x, queries[start + q], start + q if leave_out else -1, squares)
        # The k-th nearest is no farther than the farthest of the nearest in each of k classes.
        for j in range(classes):
            keys[j] = squares[j]
        for row in range(classes, n - classes + 1, classes):
            others = squares[row : row + classes]
            for j in range(classes):
                keys[j] = others[j] if others[j] < keys[j] else keys[j]
        limit = least
        for j in range(classes):
            limit = max(limit, keys[j] if keys[j] < np.inf else 0.0)
        count = within(squares, limit, near)
        density = min(2 * count / (limit - least), 1e300)
        for place in range(2 * count + 2):
            filled[place] = 0
        for i in range(count):
            filled[int((squares[near[i]] - least) * density) + 1] += 1
        for place in range(2 * count):
            filled[place + 1] += filled[place]
        for i in range(count):
            place = int((squares[near[i]] - least) * density)
            keys[filled[place]], ranked[filled[place]] = squares[near[i]], near[i]
            filled[place] += 1
        for i in range(1, count):
            key, point, place = keys[i], ranked[i], min(i, k)
            while place > 0 and keys[place - 1] > key:
                keys[place], ranked[place] = keys[place - 1], ranked[place - 1]
                place -= 1
            keys[place], ranked[place] = key, point
        for i in range(k):
            distances[q, i], points[q, i] = np.sqrt(keys[i]), ranked[i]


@compiled
def _tie_ranges(distances: Floats, ks: Ints) -> tuple[Ints, Ints]:
    """(ks, queries): how many neighbours are nearer than the k-th, and how many are no farther."""
    below, upto = np.empty((len(ks), len(distances)), np.int64), np.empty((len(ks), len(distances)), np.int64)
    for q in range(len(distances)):
        for j in range(len(ks)):
            low, high, radius = ks[j] - 1, ks[j], distances[q, ks[j] - 1]
            while low > 0 and distances[q, low - 1] * (1 + TIE) >= radius:
                low -= 1
            while high < distances.shape[1] and distances[q, high] <= radius * (1 + TIE):
                high += 1
            below[j, q], upto[j, q] = low, high
    return below, upto


@compiled
def _uniform_means(columns: Floats, responses: int, points: Ints, ks: Ints, below: Ints, upto: Ints) -> Floats:
    out, running = np.empty((len(columns), len(ks), len(points))), np.zeros(points.shape[1] + 1)
    for column in range(len(columns)):
        for q in range(len(points)):
            so_far = 0.0
            for i in range(points.shape[1]):
                so_far += item(columns, column * columns.shape[1] + points[q, i])
                running[i + 1] = so_far
            for j in range(len(ks)):
                full = 1 / ks[j]
                tied = full * (ks[j] - below[j, q]) / (upto[j, q] - below[j, q])
                if column >= responses:
                    full, tied = full * full, tied * tied
                out[column, j, q] = full * running[below[j, q]] + tied * (running[upto[j, q]] - running[below[j, q]])
    return out
