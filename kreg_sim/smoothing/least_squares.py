"""Linear regression with an intercept, as a linear smoother."""

import numpy as np

from kreg_sim.arrays import Floats, packed
from kreg_sim.smoothing.smoothed import Samples, Smoothed


def least_squares(samples: Samples, queries: Floats) -> Smoothed:
    """One tuning. Collinear columns take the shortest solution and count as degenerate."""
    sets, n, p = samples.x.shape
    centre = (np.full(n, 1 / n) @ samples.x)[:, :, None]
    rows_and_responses = np.empty((sets, p + 1 + samples.responses.shape[1], n))
    rows = rows_and_responses[:, : p + 1]
    rows[:, 0], rows_and_responses[:, p + 1 :] = 1.0, samples.responses
    np.subtract(samples.x.swapaxes(1, 2), centre, out=rows[:, 1:])
    at = np.ones((sets, p + 1, len(queries)))
    np.subtract(packed(queries.T), centre, out=at[:, 1:])
    gram, cross = np.split(rows_and_responses @ rows.swapaxes(1, 2), [p + 1], axis=1)
    spread = np.sqrt(np.einsum("sii->si", gram))[:, :, None]
    spread[spread == 0] = np.sqrt(n)
    strengths, directions = np.linalg.eigh(gram / spread / spread.swapaxes(1, 2))
    determined = strengths > 1e-12 * strengths[:, -1:]
    directions /= spread
    inverse = (
        directions * np.divide(1, strengths, out=np.zeros_like(strengths), where=determined)[:, None]
    ) @ directions.swapaxes(1, 2)
    beta = inverse @ at  # The weights at a query are beta' rows.
    fit = cross @ beta
    if samples.variances is None:
        meat = gram[:, None]
    else:
        meat = (rows[:, None] * samples.variances[:, :, None]) @ rows.swapaxes(1, 2)[:, None]
    variance = np.einsum("siq,sviq->svq", beta, meat @ beta[:, None])
    degenerate = np.repeat(~determined.all(axis=1)[:, None, None], len(queries), axis=2)
    return Smoothed(fit.swapaxes(0, 1)[:, :, None], variance.swapaxes(0, 1)[:, :, None], degenerate)
