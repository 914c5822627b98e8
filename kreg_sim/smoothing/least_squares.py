"""Linear regression with an intercept, as a linear smoother."""

import numpy as np

from kreg_sim.arrays import Floats
from kreg_sim.smoothing.smoothed import Samples, Smoothed


def least_squares(samples: Samples, queries: Floats) -> Smoothed:
    """One tuning. Collinear columns take the shortest solution and count as degenerate."""
    sets, n, p = samples.x.shape
    centre, rows = (np.full(n, 1 / n) @ samples.x)[:, :, None], np.empty((sets, p + 1, n))
    rows[:, 0] = 1.0
    np.subtract(samples.x.swapaxes(1, 2), centre, out=rows[:, 1:])
    at = np.concatenate([np.ones((len(rows), 1, len(queries))), queries.T - centre], axis=1)
    gram = rows @ rows.swapaxes(1, 2)
    spread = np.sqrt(np.einsum("sii->si", gram))[:, :, None]
    spread[spread == 0] = np.sqrt(n)
    strengths, directions = np.linalg.eigh(gram / spread / spread.swapaxes(1, 2))
    determined = strengths > 1e-12 * strengths[:, -1:]
    directions /= spread
    inverse = (
        directions * np.divide(1, strengths, out=np.zeros_like(strengths), where=determined)[:, None]
    ) @ directions.swapaxes(1, 2)
    beta = inverse @ at  # The weights at a query are beta' rows.
    fit = samples.responses @ rows.swapaxes(1, 2) @ beta
    if samples.variances is None:
        meat = gram[:, None]
    else:
        meat = (rows[:, None] * samples.variances[:, :, None]) @ rows.swapaxes(1, 2)[:, None]
    variance = (beta[:, None] * (meat @ beta[:, None])).sum(axis=2)
    degenerate = np.repeat(~determined.all(axis=1)[:, None, None], len(queries), axis=2)
    return Smoothed(fit.swapaxes(0, 1)[:, :, None], variance.swapaxes(0, 1)[:, :, None], degenerate)
