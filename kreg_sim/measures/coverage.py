"""How often an interval for the true function covers it, and how long it is.

plain    the fit, plus or minus z standard errors
robust   centred on a fit of higher degree at the same bandwidth, with that fit's own standard error and Student's t
         (after Calonico, Cattaneo and Farrell, 2018)

Both take the noise from the residuals of the window's own polynomial, so allow for unequal variance.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import ndtri, stdtrit

from kreg_sim.arrays import Floats
from kreg_sim.errors import require
from kreg_sim.measures.base import Fits, Measure
from kreg_sim.methods.base import Estimator
from kreg_sim.methods.local import LocalRegression
from kreg_sim.smoothing.monomials import higher_degree
from kreg_sim.smoothing.sandwich import sandwich_fits

KINDS = ("plain", "robust")


@dataclass(frozen=True)
class Coverage(Measure):
    interval: str
    level: float
    columns = ("coverage", "interval_length")

    def __post_init__(self) -> None:
        require(0 < self.level < 1, "level", "between 0 and 1", self.level)

    @property
    def labels(self) -> dict[str, Any]:
        return {"interval": self.interval, "level": self.level}

    def applies_to(self, estimator: Estimator) -> bool:
        return isinstance(estimator, LocalRegression) and not estimator.ridge

    def of_all(self, fits: Fits) -> Floats:
        assert isinstance(method := fits.estimator, LocalRegression)
        is_robust, chance = self.interval == "robust", (1 + self.level) / 2
        degree = higher_degree(method.degree) if is_robust else method.degree
        centre, variance, freedom = sandwich_fits(fits.x, fits.y, fits.points, fits.tunings, method.kernel, degree)
        margin = (stdtrit(np.fmax(freedom, 1), chance) if is_robust else ndtri(chance)) * np.sqrt(variance)
        covers = np.where(np.isnan(margin), np.nan, np.abs(centre - fits.truth) <= margin)
        return np.array([fits.mean(covers), fits.mean(2 * margin)])
