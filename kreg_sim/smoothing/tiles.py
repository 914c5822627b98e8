"""A large job in several dimensions, cut into tiles of nearby queries that each see only the data in their reach."""

import math
from collections.abc import Iterator

import numpy as np

from kreg_sim.arrays import Floats, Ints
from kreg_sim.smoothing.kernels import TIE, GaussianKernel
from kreg_sim.smoothing.sums.request import Request

_LEAST_PAIRS, _TILE = 2**23, 384
_LEFT_OUT = 1e-11  # of a local mean's weight, at most


def is_large(request: Request) -> bool:
    sets, _, queries = request.shape
    return (
        request.p > 1
        and sets == 1
        and request.queries.ndim == 2
        and queries > _TILE
        and queries * request.n > _LEAST_PAIRS
    )


def tiles(request: Request) -> Iterator[tuple[Ints, Ints]]:
    """The queries of each tile, and the observations that it needs, in order."""
    x, queries, reaches = request.x[0], request.queries, _reaches(request)

    def split(some: Ints, near: Ints) -> Iterator[tuple[Ints, Ints]]:
        low, high = queries[some].min(axis=0)[:, None], queries[some].max(axis=0)[:, None]
        if np.isfinite(reach := reaches[some].max()):
            points = x.take(near, axis=1)
            gaps = points - np.clip(points, low, high)
            near = near[np.einsum("pn,pn->n", gaps, gaps) <= reach**2]
        if len(some) <= _TILE:
            yield some, near
            return
        middle = len(some) // 2
        order = np.argpartition(queries[some, np.argmax(high - low)], middle)
        yield from split(some[order[:middle]], near)
        yield from split(some[order[middle:]], near)

    return split(np.arange(len(queries)), np.arange(request.n))


def _reaches(request: Request) -> Floats:
    """For each query, the distance beyond which no observation counts. The nearest always does."""
    from scipy.spatial import KDTree  # Slow to import, and only large jobs come here.

    kernel, h, mass = request.kernel, request.bandwidths[-1], request.columns[0, 0]
    tail = kernel.tail
    is_a_gaussian_mean = isinstance(kernel, GaussianKernel) and request.degree == 0
    if is_a_gaussian_mean:  # A polynomial may rest on far smaller weights than a mean can.
        tail = math.sqrt(2 * math.log(mass.sum() / mass.min() / _LEFT_OUT))
    radius = kernel.radius if math.isfinite(kernel.radius) else 0.0
    if max(tail, radius) * h > request.diameter / 2 or request.p > 8:  # Little could be skipped.
        return np.full(len(request.queries), np.inf)
    rank = 1 if request.left_out is None else 2
    nearest = KDTree(request.x[0].T, balanced_tree=False).query(request.queries, [rank])[0][:, 0]
    beyond = np.hypot(nearest, tail * h) if is_a_gaussian_mean else nearest + tail * h
    return np.maximum(beyond, radius * h) * (1 + 10 * TIE)
