"""The additive model on your own data."""

from typing import Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.exceptions import ConvergenceWarning

from kreg_sim.arrays import Floats
from kreg_sim.errors import DegenerateFitWarning, require
from kreg_sim.estimators.base import KernelLike, LinearSmoother, warn
from kreg_sim.own_data.fits import BackFit
from kreg_sim.own_data.preparation import are_collinear, far_rows, merge_copies, redundant_columns, without_far_rows
from kreg_sim.smoothing.additive import Additive, column_smoother
from kreg_sim.smoothing.kernels import Kernel, as_kernel
from kreg_sim.smoothing.rules import rule_name
from kreg_sim.smoothing.rules.additive_gcv import additive_with, choose_additive


class AdditiveRegression(LinearSmoother):
    """y = intercept + f_1(x_1) + ... + f_p(x_p), by backfitting one-dimensional kernel smoothers.

    degree: None is 1 with a given bandwidth; "gcv" then chooses 1 or 2 for each column, or 0 to leave it out.
    bandwidth: a number, one for each column, or "gcv", which chooses one for each. Its components go straight
        across wide gaps in a column, and beyond its ends.

    After `fit`: `bandwidth_`, `degree_`, `intercept_`, `converged_`, `criterion_curve_`, `limit_` (for each column;
    "upper" means that its component is a polynomial), `effective_df_`, `residual_df_` and `noise_std_`.

    >>> X = [[a, b] for a in (0, 0.5, 1) for b in (0, 0.5, 1)]
    >>> model = AdditiveRegression(bandwidth=10).fit(X, [10 + a + 2 * b for a, b in X])
    >>> model.intercept_, model.components([[1, 1]]).round(6)
    (11.5, array([[0.5, 1. ]]))
    """

    def __init__(
        self, kernel: KernelLike = "gaussian", degree: int | None = None, bandwidth: str | ArrayLike = "gcv"
    ) -> None:
        self.kernel, self.degree, self.bandwidth = kernel, degree, bandwidth

    def fit(self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        x, response, mass = self._read(X, y, sample_weight)
        kernel, is_tuned = as_kernel(self.kernel), isinstance(self.bandwidth, str)
        if is_tuned:
            require(rule_name(str(self.bandwidth)) == "gcv", "the additive model's rule", "'gcv'", self.bandwidth)
            x, response, mass = self._without_what_is_undetermined(x)
            model = self._tuned(kernel, x, response, mass)
            self.bandwidth_ = self._by_column(model.bandwidths, np.inf)
        else:
            self.bandwidth_ = self._given_bandwidths()
            smoother = column_smoother(kernel, 1 if self.degree is None else int(self.degree))
            model = Additive(smoother, x, self.bandwidth_[self._columns], mass)
        degrees = np.array([model.smoother_of(j).degree for j in range(x.shape[1])])
        self.degree_ = self._by_column(degrees, 0).astype(int)
        _warn_if_collinear(x[:, degrees > 0] if self.degree is None else x)
        (solution,) = model.fit(response[None])
        self._fit, self.intercept_, self.converged_ = BackFit(solution), solution.intercept, solution.converged
        if not solution.converged:
            warn(
                "backfitting did not converge; use larger bandwidths, transform skewed columns, or drop redundant ones",
                ConvergenceWarning,
            )
        for j, name in enumerate(self._varying_names()) if is_tuned else ():
            self._warn_if_autocorrelated(
                x[:, j], solution.residuals + solution.components[j], model.bandwidths[j], name
            )
        return self

    def _without_what_is_undetermined(self, x: Floats) -> tuple[Floats, Floats, Floats | None]:
        """Nothing says how two components should share a redundant column, or a row that is far out in both."""
        is_kept = ~redundant_columns(x)
        self._columns[self._columns] = is_kept
        if (is_far := far_rows(x[:, is_kept], in_columns=2)).any():
            self._keep_rows(~is_far)
        return self._x[:, self._columns], self._y, self._mass

    def _tuned(self, kernel: Kernel, x: Floats, y: Floats, mass: Floats | None) -> Additive:
        choices = choose_additive(kernel, self.degree, *without_far_rows(*merge_copies(x, y, mass)))
        names = self._varying_names()
        self.limit_ = {name: choice.limit for name, choice in zip(names, choices, strict=True)}
        self.criterion_curve_ = pd.DataFrame(
            {
                "column": np.repeat(names, [len(choice.tried) for choice in choices]),
                "bandwidth": np.concatenate([choice.tried for choice in choices]),
                "criterion": np.concatenate([choice.scores for choice in choices]),
            }
        )
        return additive_with(kernel, choices, x, mass)

    def components(self, X: ArrayLike) -> Floats:
        """(rows of X, columns): each f_j, centred over the training data. Rows add up to predict(X) - intercept_."""
        queries = self._queries(X)
        assert isinstance(self._fit, BackFit)
        return self._by_column(self._fit.solution.components_at(queries)[0].T, 0.0)


def _warn_if_collinear(x: Floats) -> None:
    n, p = x.shape
    if p > 1 and are_collinear(np.atleast_2d(np.corrcoef(x.T))):
        cause = f"there are only {n} samples" if n <= p else "some are linear combinations of others"
        warn(f"the data do not determine the components of these {p} columns: {cause}; drop some", DegenerateFitWarning)
