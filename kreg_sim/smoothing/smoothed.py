"""The data that every linear smoother takes, and what it returns."""

from dataclasses import dataclass

import numpy as np

from kreg_sim.arrays import Bools, Floats


@dataclass(frozen=True)
class Samples:
    """Several data sets of one size, so that the replicates of a study share the set-up of each call."""

    x: Floats  # (sets, n, p)
    responses: Floats  # (sets, responses, n)
    # (sets, variances, n): noise variances to carry through the smoother. None stands for one row of ones.
    variances: Floats | None = None
    mass: Floats | None = None  # (sets, n): positive weights of the observations

    @classmethod
    def single(cls, x: Floats, responses: Floats, mass: Floats | None = None) -> "Samples":
        """One set, x (n, p) and responses (n,) or (responses, n), with no variance to carry."""
        no_variances = np.empty((1, 0, len(x)))
        rows = responses[None] if responses.ndim == 1 else responses
        return cls(x[None], rows[None], no_variances, None if mass is None else mass[None])

    def rows(self, kept: Bools) -> "Samples":
        others = (None if part is None else part[..., kept] for part in (self.variances, self.mass))
        return Samples(self.x[:, kept], self.responses[..., kept], *others)

    @property
    def variance_rows(self) -> Floats:
        return np.ones_like(self.x[:, None, :, 0]) if self.variances is None else self.variances


@dataclass(frozen=True)
class Smoothed:
    """For the weights l_i of each set, tuning (a bandwidth or a k) and query."""

    fit: Floats  # (responses, sets, tunings, queries): sum l_i y_i
    variance: Floats  # (variances, sets, tunings, queries): sum l_i^2 s_i
    degenerate: Bools  # (sets, tunings, queries): the fit needed a fallback
    # (sets, tunings, queries): where the query is an observation, its weight on itself per unit of mass
    leverage: Floats | None = None
    unconverged: Bools | None = None  # (sets, tunings), for an iterative fit
