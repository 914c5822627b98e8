"""Intervals that allow for bias and for unequal noise, after Calonico, Cattaneo and Farrell (2018).

At a tuned bandwidth a fit's bias is as large as its standard error. So the interval is centred on a fit of higher
degree at the same bandwidth, which takes that bias out, and uses that fit's own variance.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import stdtrit

from kreg_sim.arrays import Floats
from kreg_sim.own_data.fits import Fit, LocalFit
from kreg_sim.own_data.preparation import column_scales
from kreg_sim.smoothing.kernels import KERNELS
from kreg_sim.smoothing.local_polynomial import LocalPolynomial
from kreg_sim.smoothing.rules.criteria import scores

# An observation that the fit passes through has no residual to speak of. The pooled variance counts this much.
_POOLED = 0.05
_FEWEST_FOR_A_VARIANCE, _MOST_ROWS = 20, 2000


@dataclass(frozen=True)
class RobustIntervals:
    fit: Fit  # of the higher degree
    x: Floats
    y: Floats

    @cached_property
    def noise_variances(self) -> Floats:
        """For each observation: its squared residual, over the share of its noise that the residual keeps."""
        fits, leverages, variances = self.fit.at_the_data
        kept = np.maximum(1 - 2 * leverages + variances, 0)
        squares = (self.y - fits) ** 2
        pooled = self.fit.masses @ squares / kept.sum() if kept.sum() > 1e-6 else np.nan
        return (squares + _POOLED * pooled / self.fit.masses) / (kept + _POOLED)

    def limits(self, queries: Floats, level: float, of_a_new_response: bool) -> tuple[Floats, Floats]:
        centre, _ = self.fit.predict(queries)
        variance, freedom = self._variance(queries)
        if of_a_new_response:
            noise, noise_freedom = self._noise_at(queries)
            with np.errstate(invalid="ignore"):
                freedom = (variance + noise) ** 2 / (variance**2 / freedom + noise**2 / noise_freedom)
            variance = variance + noise
        margin = stdtrit(np.fmax(freedom, 1), (1 + level) / 2) * np.sqrt(variance)
        return centre - margin, centre + margin

    def _variance(self, queries: Floats) -> tuple[Floats, Floats]:
        """sum l_i^2 s_i, and Satterthwaite's degrees of freedom: few residuals make it uncertain."""
        variances, freedoms = [], []
        for weights in self.fit.weight_pieces(queries):
            squares = weights * weights
            variances.append(squares @ self.noise_variances)
            freedoms.append((squares @ (1 / self.fit.masses)) ** 2 / ((squares * squares) @ self.fit.masses**-2))
        return np.concatenate(variances), np.minimum(np.concatenate(freedoms), len(self.y) - 1)

    def _noise_at(self, queries: Floats) -> tuple[Floats, Floats]:
        """The variance of a new response of mean weight, and the number of residuals that it rests on."""
        local = self._noise_smoother
        scaled = queries / self._scales
        return np.maximum(local.predict(scaled)[0], 0), 1 / local.variances(scaled)

    @cached_property
    def _scales(self) -> Floats:
        return column_scales(self.x)

    @cached_property
    def _noise_smoother(self) -> LocalFit:
        """A local mean of the noise variances. Their roots choose its bandwidths, having lighter tails."""
        mean, x, variances = (
            LocalPolynomial(KERNELS["gaussian"]),
            self.x / self._scales,
            self.noise_variances * self.fit.masses,
        )
        some = np.lexsort(x.T)[:: -(-len(x) // _MOST_ROWS)]
        share = min(_FEWEST_FOR_A_VARIANCE / len(x), 1)
        grid = np.append(np.geomspace(share ** (1 / x.shape[1]), 4, 10), 1000)
        sizes = np.sqrt(np.nan_to_num(variances[some]))
        errors = scores("cv", mean, x[some], sizes - sizes.mean(), grid) if len(x) > 2 else -grid
        return LocalFit(mean, x, variances, None, float(grid[np.argmin(errors)]))
