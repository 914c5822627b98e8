"""How many points a window will hold, before anything is fitted."""

import math
from functools import lru_cache

import numpy as np

from kreg_sim.analysis.laws import counts_points, dimension_of
from kreg_sim.arrays import Floats
from kreg_sim.scenarios.places import Domain, Place, point_of
from kreg_sim.study import Cell

_QUERIES, _LEAST_SAMPLE, _LARGEST_SAMPLE = 31, 2**15, 2**17


def points_in_a_window(cell: Cell) -> float:
    """At a typical query, under the cell's own design. A kernel with no edge has the effective number,
    (sum K)^2 / sum K^2, which is never less than 1."""
    value = float(cell.tuning or 0)
    if cell.kernel is None:
        return value if counts_points(cell) else math.nan
    kernel, u = cell.kernel.part, _distances(cell.domain, cell.n, cell.at, dimension_of(cell)) / value
    scale = cell.n / u.shape[1]
    if kernel.has_edge:
        return float(np.median((u <= kernel.reach).sum(axis=1)) * scale)
    weights = kernel.relative(u, u.min(axis=1, keepdims=True))
    effective = weights.sum(axis=1) ** 2 / np.maximum((weights**2).sum(axis=1), 1e-300)
    return max(float(np.median(effective) * scale), 1.0)


@lru_cache(maxsize=1)
def _distances(domain: Domain, n: int, at: Place, dimension: int) -> Floats:
    """From some queries to a large sample of the design, over its first `dimension` columns."""
    from scipy.spatial.distance import cdist  # Slow to import, and only a dry run needs it.

    rng, whole = np.random.default_rng(0), Domain(domain.design, n, domain.p, interior=False)
    sample = whole.pool(rng, whole.draws_for(_LEAST_SAMPLE))
    if len(sample) > _LARGEST_SAMPLE:
        sample = rng.choice(sample, _LARGEST_SAMPLE, replace=False)
    queries = point_of(at, domain.p) if isinstance(at, tuple) else domain.typical_points(_QUERIES)
    return cdist(queries[:, :dimension], sample[:, :dimension])
