"""scikit-learn regressors for your own data, on the smoothers that the studies use."""

import warnings
from collections.abc import Callable
from numbers import Integral, Real
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy.special import stdtrit
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.validation import check_is_fitted, column_or_1d, validate_data

from kreg_sim.arrays import Bools, Floats
from kreg_sim.errors import DegenerateFitWarning, InputError, SearchLimitWarning, require
from kreg_sim.own_data.fits import BackFit, Fit, LocalFit
from kreg_sim.own_data.reading import check_finite, check_length, numbers, refuse_non_numbers
from kreg_sim.smoothing.additive import Additive
from kreg_sim.smoothing.kernels import as_kernel
from kreg_sim.smoothing.local_polynomial import LocalPolynomial, check_bandwidths
from kreg_sim.smoothing.monomials import term_count
from kreg_sim.smoothing.rules import rule_name
from kreg_sim.smoothing.rules.additive_gcv import choose_additive_bandwidths
from kreg_sim.smoothing.rules.criteria import choose_bandwidth

if TYPE_CHECKING:
    from matplotlib.figure import Figure

KernelLike = str | Callable[[Floats], ArrayLike]
_MAX_WEIGHTS = 5 * 10**8


class _LinearSmoother(RegressorMixin, BaseEstimator):
    """What follows from a fit of the form sum_i l_i(x) y_i."""

    kernel: KernelLike
    degree: int
    bandwidth: str | ArrayLike
    _fit: Fit
    _lazy: dict[str, float]  # Filling it later leaves the estimator's attributes as `fit` set them.
    _scales: Floats  # of the varying columns; `_fit` sees them divided by these

    def _read(
        self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None
    ) -> tuple[Floats, Floats, Floats | None]:
        """The varying columns, y and the masses, without the rows of zero weight."""
        require(isinstance(self.degree, Integral) and self.degree >= 0, "degree", "a whole number from 0", self.degree)
        if y is None:
            raise InputError(f"{type(self).__name__} requires y to be passed, but the target y is None")
        x = self._validated(X, reset=True)
        response = column_or_1d(numbers("y", y).copy(), warn=True)
        check_length("y", response, len(x), "X")
        mass, self._rows = None, None
        if sample_weight is not None:
            mass = numbers(
                "sample_weight", np.full(len(x), sample_weight) if isinstance(sample_weight, Real) else sample_weight
            )
            check_length("sample_weight", mass, len(x), "X")
            if mass.min() < 0 or mass.max() == 0:
                raise InputError("sample_weight must not be negative, and at least one weight must be non-zero")
            self._rows = mass > 0
            x, response, mass = x[self._rows], response[self._rows], mass[self._rows] / mass[self._rows].mean()
        self._x, self._y, self._mass = x, response, mass
        # A constant column says nothing, and would make every local polynomial singular.
        varies = (x != x[0]).any(axis=0) if x.shape[1] > 1 else np.ones(1, bool)
        self._columns: Bools = varies if varies.any() else np.arange(x.shape[1]) == 0
        self._scales = np.ones(self._columns.sum())
        return x if self._columns.all() else x[:, self._columns], response, mass

    def _validated(self, X: ArrayLike, reset: bool) -> Floats:
        refuse_non_numbers("X", X)
        x = validate_data(self, X, reset=reset, dtype=np.float64, ensure_all_finite=False, copy=reset, order="C")
        check_finite("X", x)
        return x

    def _given_bandwidths(self) -> Floats:
        """One for each column of X."""
        try:
            given = np.asarray(self.bandwidth, dtype=float)
        except (TypeError, ValueError):
            raise InputError(
                f"bandwidth must be a rule, a number or one number for each column, got {self.bandwidth!r}"
            ) from None
        if given.shape not in ((), (1,), (self.n_features_in_,)):
            raise InputError(
                f"bandwidth has {given.size} values but X has {self.n_features_in_} columns; give one, or one for each"
            )
        return np.broadcast_to(check_bandwidths(given), self.n_features_in_).copy()

    def _queries(self, X: ArrayLike) -> Floats:
        check_is_fitted(self, "bandwidth_")
        return self._inner(self._validated(X, reset=False))

    def _inner(self, x: Floats) -> Floats:
        return x[:, self._columns] / self._scales

    def _by_column(self, values: Floats, fill: float) -> Floats:
        """From the varying columns, on the last axis, to all."""
        full = np.full((*values.shape[:-1], self.n_features_in_), fill)
        full[..., self._columns] = values
        return full

    def predict(self, X: ArrayLike, return_std: bool = False) -> Any:
        """The fit at each row of X and, if asked, its standard error."""
        queries = self._queries(X)
        values, degenerate = self._fit.predict(queries)
        if degenerate.any():
            message = (
                f"{degenerate.sum()} of {len(values)} windows were empty or too sparse, "
                "and took the nearest observation or a lower degree"
            )
            warnings.warn(f"{message}; a larger bandwidth avoids this", DegenerateFitWarning, stacklevel=2)
        return (values, self.standard_error(X)) if return_std else values

    @property
    def effective_df_(self) -> float:
        """The trace of the smoother."""
        return self._fit.traces[0]

    @property
    def residual_df_(self) -> float:
        """n - 2 trace(S) + trace(S S')."""
        return len(self._y) - 2 * self._fit.traces[0] + self._fit.traces[1]

    @property
    def noise_std_(self) -> float:
        """The root of the residual sum of squares over `residual_df_`; NaN if the fit leaves no residuals."""
        if "noise" not in self._lazy:
            squares = (self._y - self._fit.predict(self._inner(self._x))[0]) ** 2
            total, df = len(squares) * np.average(squares, weights=self._mass), self.residual_df_
            self._lazy["noise"] = float(np.sqrt(total / df)) if df > 1e-6 else np.nan
        return self._lazy["noise"]

    def standard_error(self, X: ArrayLike) -> Floats:
        """Of the fit at each row of X, for noise of constant variance. It does not include bias."""
        queries = self._queries(X)
        return self.noise_std_ * np.sqrt(self._fit.variances(queries))

    def interval(self, X: ArrayLike, level: float = 0.95, kind: str = "confidence") -> tuple[Floats, Floats]:
        """Pointwise lower and upper limits: for the expected fit, or with kind="prediction" for a new y."""
        require(isinstance(level, Real) and 0 < level < 1, "level", "between 0 and 1", level)
        require(kind in ("confidence", "prediction"), "kind", "'confidence' or 'prediction'", kind)
        values, error = self.predict(X, return_std=True)
        margin = stdtrit(self.residual_df_, (1 + level) / 2) * np.hypot(error, self.noise_std_ * (kind == "prediction"))
        return values - margin, values + margin

    def weights(self, X: ArrayLike) -> Floats:
        """(rows of X, training rows), such that predict(X) = weights(X) @ y."""
        queries = self._queries(X)
        if len(queries) * len(self._y) > _MAX_WEIGHTS:
            raise InputError(
                f"the weights would have {len(queries) * len(self._y):,} entries; the limit is {_MAX_WEIGHTS:,}, "
                "so ask for fewer rows"
            )
        if self._rows is None:
            return self._fit.weights(queries)
        weights = np.zeros((len(queries), len(self._rows)))
        weights[:, self._rows] = self._fit.weights(queries)
        return weights

    def derivative(self, X: ArrayLike) -> Floats:
        """(rows of X, columns): the slopes of the local polynomial or, at degree 0, of a local line."""
        queries = self._queries(X)
        slopes = self._fit.gradients(queries) / self._scales
        if count := np.isnan(slopes).any(axis=1).sum():
            warnings.warn(
                f"{count} of {len(slopes)} windows are too sparse for a slope and give NaN",
                DegenerateFitWarning,
                stacklevel=2,
            )
        return self._by_column(slopes, 0.0)

    def _column_names(self) -> list[str]:
        unnamed = ["x"] if self.n_features_in_ == 1 else [f"x{j + 1}" for j in range(self.n_features_in_)]
        return list(getattr(self, "feature_names_in_", unnamed))

    def plot(self) -> "Figure":
        """The fit along each column, with the others at their medians, and a band of two standard errors."""
        from kreg_sim.reporting.figures.fitted import Slice, draw_slices  # matplotlib is slow to import.

        check_is_fitted(self, "bandwidth_")
        centre, slices = np.median(self._x, axis=0), []
        residuals = self._y - self._fit.predict(self._inner(self._x))[0]
        for j in np.flatnonzero(self._columns)[:12]:
            line = np.tile(centre, (200, 1))
            line[:, j] = np.linspace(self._x[:, j].min(), self._x[:, j].max(), len(line))
            fit, error = (
                self._fit.predict(self._inner(line))[0],
                self.noise_std_ * np.sqrt(self._fit.variances(self._inner(line))),
            )
            shown = self._y if self._columns.sum() == 1 else residuals + np.interp(self._x[:, j], line[:, j], fit)
            slices.append(Slice(self._column_names()[j], line[:, j], fit, error, self._x[:, j], shown))
        return draw_slices(type(self).__name__, slices)


def _merge_copies(x: Floats, y: Floats, mass: Floats | None) -> tuple[Floats, Floats, Floats | None]:
    """A copy of a row would predict it perfectly and drive h to zero, so copies become one heavier row.

    If some x has two different y, equal rows may be chance, and they stay as they are.
    """
    if len(np.unique(x[:, 0])) == len(x):
        return x, y, mass
    distinct, first, inverse = np.unique(x, axis=0, return_index=True, return_inverse=True)
    if (y[first][inverse.ravel()] != y).any():
        return x, y, mass
    merged = np.bincount(inverse.ravel(), mass)
    return distinct, y[first], merged / merged.mean() if np.ptp(merged) else None


class KernelRegression(_LinearSmoother):
    """Nadaraya-Watson (degree 0) or local polynomial regression.

    bandwidth: a number, one for each column, or a rule: "cv", "gcv", "aicc", "plugin" or "10-fold".
    span: if given, each fit uses this share of the observations, the nearest, and `bandwidth` is ignored.
    ridge: shrinks the local slopes; 0.001 tames sparse windows.
    standardize: with a rule or a span, measure each column in its standard deviations.

    After `fit`: `bandwidth_` (one for each column where they differ, and infinite for a constant column),
    `criterion_curve_`, `limit_`, `effective_df_`, `residual_df_` and `noise_std_`.

    >>> KernelRegression(bandwidth=1).fit([[0], [1], [2]], [0, 0, 3]).predict([[1]]).round(4)
    array([0.8222])
    """

    def __init__(
        self,
        kernel: KernelLike = "gaussian",
        degree: int = 0,
        bandwidth: str | ArrayLike = "cv",
        *,
        span: float | None = None,
        ridge: float = 0.0,
        standardize: bool = True,
    ) -> None:
        self.kernel, self.degree, self.bandwidth = kernel, degree, bandwidth
        self.span, self.ridge, self.standardize = span, ridge, standardize

    def fit(self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        x, response, mass = self._read(X, y, sample_weight)
        n, p = x.shape
        require(isinstance(self.ridge, Real) and 0 <= self.ridge < np.inf, "ridge", "a number from 0", self.ridge)
        smoother = LocalPolynomial(as_kernel(self.kernel), int(self.degree), float(self.ridge))
        if (terms := term_count(p, smoother.degree)) > n:
            raise InputError(
                f"degree {self.degree} in {p} columns has {terms} polynomial terms, "
                f"more than the {n} sample{'s' * (n > 1)}"
            )
        self.criterion_curve_, self.limit_, self._lazy = None, None, {}
        if self.span is None and not isinstance(self.bandwidth, str):
            given = self._given_bandwidths()
            h, self._scales = given[self._columns][0], given[self._columns] / given[self._columns][0]
            self.bandwidth_: Any = given if np.ndim(self.bandwidth) else float(h)
            self._fit = LocalFit(smoother, x / self._scales if p > 1 else x, response, mass, h)
            return self
        if self.standardize and p > 1:
            self._scales = np.sqrt(np.average((x - np.average(x, 0, mass)) ** 2, 0, mass))
            x = x / self._scales
        if self.span is not None:
            require(
                isinstance(self.span, Real) and self.span * n >= 1 and self.span <= 1,
                "span",
                f"between 1/n = {1 / n:.3g} and 1",
                self.span,
            )
            self._fit, self.bandwidth_ = LocalFit(smoother, x, response, mass, neighbours=int(self.span * n)), None
            return self
        rule = rule_name(str(self.bandwidth))
        choice = choose_bandwidth(rule, smoother, *_merge_copies(x, response, mass))
        if choice.limit:
            meaning = (
                "y shows no pattern that a global polynomial misses"
                if choice.limit == "upper"
                else "y has little noise, or rows nearly repeat"
            )
            warnings.warn(
                f"{rule} stopped at the {choice.limit} limit of its search, h = {choice.value:.3g}: {meaning}",
                SearchLimitWarning,
                stacklevel=2,
            )
        standardized = self.standardize and p > 1
        self.bandwidth_ = self._by_column(choice.value * self._scales, np.inf) if standardized else float(choice.value)
        self.criterion_curve_, self.limit_ = (
            pd.DataFrame({"bandwidth": choice.tried, "criterion": choice.scores}),
            choice.limit,
        )
        self._fit = LocalFit(smoother, x, response, mass, choice.value)
        return self


class AdditiveRegression(_LinearSmoother):
    """y = intercept + f_1(x_1) + ... + f_p(x_p), by backfitting one-dimensional kernel smoothers.

    bandwidth: a number, one for each column, or "gcv", which chooses one for each.

    After `fit`: `bandwidth_`, `intercept_`, `converged_`, `criterion_curve_`, `limit_` (for each column; "upper"
    means that its component is a polynomial), `effective_df_`, `residual_df_` and `noise_std_`.

    >>> X = [[a, b] for a in (0, 0.5, 1) for b in (0, 0.5, 1)]
    >>> model = AdditiveRegression(bandwidth=10).fit(X, [10 + a + 2 * b for a, b in X])
    >>> model.intercept_, model.components([[1, 1]]).round(6)
    (11.5, array([[0.5, 1. ]]))
    """

    def __init__(self, kernel: KernelLike = "gaussian", degree: int = 1, bandwidth: str | ArrayLike = "gcv") -> None:
        self.kernel, self.degree, self.bandwidth = kernel, degree, bandwidth

    def fit(self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        x, response, mass = self._read(X, y, sample_weight)
        smoother, names = (
            LocalPolynomial(as_kernel(self.kernel), int(self.degree)),
            np.array(self._column_names())[self._columns],
        )
        self.criterion_curve_, self.limit_, self._lazy = None, None, {}
        if isinstance(self.bandwidth, str):
            require(rule_name(self.bandwidth) == "gcv", "the additive model's rule", "'gcv'", self.bandwidth)
            choices = choose_additive_bandwidths(smoother, *_merge_copies(x, response, mass))
            self.bandwidth_ = self._by_column(np.array([choice.value for choice in choices]), np.inf)
            self.limit_ = {str(name): choice.limit for name, choice in zip(names, choices, strict=True)}
            curves = {"bandwidth": [c.tried for c in choices], "criterion": [c.scores for c in choices]}
            columns = {"column": np.repeat(names, [len(choice.tried) for choice in choices])}
            self.criterion_curve_ = pd.DataFrame(
                columns | {key: np.concatenate(parts) for key, parts in curves.items()}
            )
            if lowest := [name for name, limit in self.limit_.items() if limit == "lower"]:
                warnings.warn(
                    f"gcv stopped at the lower limit of its search for {', '.join(lowest)}",
                    SearchLimitWarning,
                    stacklevel=2,
                )
        else:
            self.bandwidth_ = self._given_bandwidths()
        if x.shape[1] > 1 and np.linalg.eigvalsh(np.corrcoef(x.T))[0] < 1e-10:
            cause = (
                f"there are only {len(x)} samples" if len(x) <= x.shape[1] else "some are linear combinations of others"
            )
            warnings.warn(
                f"the data do not determine the components of these {x.shape[1]} columns: {cause}",
                DegenerateFitWarning,
                stacklevel=2,
            )
        (solution,) = Additive(smoother, x, self.bandwidth_[self._columns], mass).fit(response[None])
        self._fit, self.intercept_, self.converged_ = BackFit(solution), solution.intercept, solution.converged
        if not solution.converged:
            warnings.warn(
                "backfitting did not converge; use larger bandwidths, transform skewed columns, or drop redundant ones",
                ConvergenceWarning,
                stacklevel=2,
            )
        return self

    def components(self, X: ArrayLike) -> Floats:
        """(rows of X, columns): each f_j, centred over the training data. Rows add up to predict(X) - intercept_."""
        queries = self._queries(X)
        assert isinstance(self._fit, BackFit)
        return self._by_column(self._fit.solution.components_at(queries)[0].T, 0.0)
