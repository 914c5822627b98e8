"""What the two estimators share: reading the data, and all that follows from a fit that is linear in y."""

import inspect
import warnings
from collections.abc import Callable
from numbers import Integral, Real
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy.sparse import issparse
from scipy.special import stdtrit
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.utils.validation import check_is_fitted, column_or_1d, validate_data

from kreg_sim.arrays import Bools, Floats
from kreg_sim.errors import AmplifiedFitWarning, AutocorrelationWarning, DegenerateFitWarning, InputError, require
from kreg_sim.own_data.diagnostics import amplified, is_autocorrelated
from kreg_sim.own_data.fits import Fit
from kreg_sim.own_data.intervals import RobustIntervals
from kreg_sim.own_data.reading import check_finite, check_length, numbers, refuse_non_numbers
from kreg_sim.smoothing.local_polynomial import check_bandwidths

if TYPE_CHECKING:
    from matplotlib.figure import Figure

KernelLike = str | Callable[[Floats], ArrayLike]
_MAX_WEIGHTS = 5 * 10**8
_KINDS = ("confidence", "robust", "prediction", "plain")  # The first two are one.
_FEW_ROWS = 3  # in a bandwidth


def warn(message: str, category: type[Warning]) -> None:
    """Points at the line that called the estimator."""
    frame, level = inspect.currentframe(), 1
    while frame and Path(frame.f_code.co_filename).parent == Path(__file__).parent:
        frame, level = frame.f_back, level + 1
    warnings.warn(message, category, stacklevel=level)


def _varying_columns(x: Floats) -> Bools:
    """Or the first, if none varies. A constant column says nothing, and would make every local polynomial singular."""
    varies: Bools = x[0] != x[-1]
    if False not in varies.tolist():  # Two rows settle it for most data.
        return varies
    varies = (x != x[0]).any(axis=0)
    return varies if varies.any() else np.arange(x.shape[1]) == 0


class LinearSmoother(RegressorMixin, BaseEstimator):
    """What follows from a fit of the form sum_i l_i(x) y_i."""

    kernel: KernelLike
    degree: int | None
    bandwidth: str | ArrayLike
    bandwidth_: Any
    n_features_in_: int
    criterion_curve_: pd.DataFrame | None
    limit_: Any
    _fit: Fit
    _mass: Floats | None
    _rows: Bools | None  # of X, that count
    _lazy: dict[str, Any]  # Filling it later leaves the estimator's attributes as `fit` set them.
    _columns: Bools  # of X, that count
    _scales: Floats | None  # of those; `_fit` sees them divided by these

    def _read(
        self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None
    ) -> tuple[Floats, Floats, Floats | None]:
        """The varying columns, y and the masses, without the rows of zero weight."""
        is_whole = isinstance(self.degree, Integral) and self.degree >= 0
        require(self.degree is None or is_whole, "degree", "a whole number from 0, or None", self.degree)
        self.criterion_curve_, self.limit_, self._lazy = None, None, {}
        if y is None:
            raise InputError(f"{type(self).__name__} requires y to be passed, but the target y is None")
        x = self._validated(X, reset=True)
        response = numbers("y", y).copy()
        if response.ndim != 1:
            response = column_or_1d(response, warn=True)
        check_length("y", response, len(x), "X")
        self._x, self._y, self._mass, self._rows = x, response, None, None
        if sample_weight is not None:
            mass = numbers(
                "sample_weight", np.full(len(x), sample_weight) if isinstance(sample_weight, Real) else sample_weight
            )
            check_length("sample_weight", mass, len(x), "X")
            if mass.min() < 0 or mass.max() == 0:
                raise InputError("sample_weight must not be negative, and at least one weight must be non-zero")
            self._mass = mass
            self._keep_rows(mass > 0)
            x = self._x
        self._columns, self._scales = _varying_columns(x), None
        return self._inner(x), self._y, self._mass

    def _keep_rows(self, kept: Bools) -> None:
        """Of those that still count. The others get no weight, and the masses a mean of 1."""
        self._rows = np.ones(len(kept), bool) if self._rows is None else self._rows
        self._rows[self._rows] = kept
        self._x, self._y = self._x[kept], self._y[kept]
        self._mass = None if self._mass is None else self._mass[kept] / self._mass[kept].mean()

    def _validated(self, X: ArrayLike, reset: bool) -> Floats:
        if self._is_plain(X, reset):
            x = np.array(X, order="C", copy=reset or None)
            self.n_features_in_ = x.shape[1]
        else:
            x = self._converted(X, reset)
        check_finite("X", x)
        return x

    def _is_plain(self, X: Any, reset: bool) -> bool:
        """A matrix of floats of the right width needs none of scikit-learn's checks, which outlast a small fit."""
        is_a_matrix = type(X) is np.ndarray and X.ndim == 2 and X.dtype == np.float64 and X.size > 0
        return is_a_matrix and not hasattr(self, "feature_names_in_") and (reset or X.shape[1] == self.n_features_in_)

    def _converted(self, X: ArrayLike, reset: bool) -> Floats:
        refuse_non_numbers("X", X)
        if not issparse(X) and np.asarray(X).ndim == 1:
            fix = "x.reshape(-1, 1), or frame[['x']]" if reset or self.n_features_in_ == 1 else "[x] for one row"
            raise InputError(f"X must have two dimensions. Reshape your data: {fix}")
        return validate_data(self, X, reset=reset, dtype=np.float64, ensure_all_finite=False, copy=reset, order="C")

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
        return np.full(self.n_features_in_, check_bandwidths(given))

    def _queries(self, X: ArrayLike) -> Floats:
        if not hasattr(self, "bandwidth_"):
            check_is_fitted(self, "bandwidth_")
        return self._inner(self._validated(X, reset=False))

    def _inner(self, x: Floats) -> Floats:
        """As `_fit` sees them."""
        if False in self._columns.tolist():
            x = x.compress(self._columns, axis=1)
        return x if self._scales is None else x / self._scales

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
            warn(
                f"{degenerate.sum()} of {len(values)} windows were empty or too sparse, and took the nearest "
                "observation or a lower degree; a larger bandwidth avoids this",
                DegenerateFitWarning,
            )
        count, times = amplified(self._fit, queries, values, self._y)
        if count:
            warn(
                f"{count} of {len(values)} fits lie far outside the range of y, and magnify its noise up to "
                f"{times:.0f} times; predict nearer the data, or use a larger bandwidth, a lower degree or a ridge",
                AmplifiedFitWarning,
            )
        return (values, self.standard_error(X)) if return_std else values

    @property
    def effective_df_(self) -> float:
        """The trace of the smoother."""
        return float(self._fit.at_the_data.leverages.sum())

    @property
    def residual_df_(self) -> float:
        """n - 2 trace(S) + trace(S S')."""
        return len(self._y) - 2 * self.effective_df_ + float(self._fit.at_the_data.variances.sum())

    @property
    def noise_std_(self) -> float:
        """The root of the residual sum of squares over `residual_df_`; NaN if the fit leaves no residuals."""
        if "noise" not in self._lazy:
            squares = (self._y - self._fit.at_the_data.fits) ** 2
            total, df = len(squares) * np.average(squares, weights=self._mass), self.residual_df_
            self._lazy["noise"] = float(np.sqrt(total / df)) if df > 1e-6 else np.nan
        return self._lazy["noise"]

    def standard_error(self, X: ArrayLike) -> Floats:
        """Of the fit at each row of X, for noise of constant variance. It does not include bias."""
        queries = self._queries(X)
        return self.noise_std_ * np.sqrt(self._fit.variances(queries))

    def interval(self, X: ArrayLike, level: float = 0.95, kind: str = "confidence") -> tuple[Floats, Floats]:
        """Pointwise lower and upper limits for the true function, or with kind="prediction" for a new y.

        Both allow for bias and for unequal noise, and so are not centred on `predict`. kind="plain" allows for
        neither: it is the fit plus or minus some standard errors.
        """
        require(isinstance(level, Real) and 0 < level < 1, "level", "between 0 and 1", level)
        require(kind in _KINDS, "kind", "'confidence', 'prediction' or 'plain'", kind)
        if kind != "plain":
            queries = self._queries(X)
            return self._robust().limits(queries, level, of_a_new_response=kind == "prediction")
        values, error = self.predict(X, return_std=True)
        margin = stdtrit(self.residual_df_, (1 + level) / 2) * error
        return values - margin, values + margin

    def _robust(self) -> RobustIntervals:
        if "intervals" not in self._lazy:
            self._lazy["intervals"] = RobustIntervals(self._fit.of_higher_degree(), self._inner(self._x), self._y)
        return self._lazy["intervals"]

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
        slopes = self._fit.gradients(queries) / (1.0 if self._scales is None else self._scales)
        if count := np.isnan(slopes).any(axis=1).sum():
            warn(
                f"{count} of {len(slopes)} windows are too sparse for a slope and give NaN; "
                "a larger bandwidth avoids this",
                DegenerateFitWarning,
            )
        return self._by_column(slopes, 0.0)

    def _column_names(self) -> list[str]:
        unnamed = ["x"] if self.n_features_in_ == 1 else [f"x{j + 1}" for j in range(self.n_features_in_)]
        return list(getattr(self, "feature_names_in_", unnamed))

    def _varying_names(self) -> list[str]:
        return [str(name) for name in np.array(self._column_names())[self._columns]]

    def _warn_if_autocorrelated(self, x: Floats, y: Floats, h: float, name: str) -> None:
        """Only if the rule chose a window so narrow that it may be following the noise."""
        if h * len(x) < _FEW_ROWS * np.ptp(x) and is_autocorrelated(x, y):
            warn(
                f"the noise looks autocorrelated along {name}, and a rule takes that for a pattern: h = {h:.3g} is "
                "probably too small, and intervals too narrow. Give a larger bandwidth, or keep every few rows",
                AutocorrelationWarning,
            )

    def plot(self) -> "Figure":
        """The fit along each column, with the others at their medians; its 95% interval; and its bandwidth."""
        from kreg_sim.reporting.figures.fitted import Slice, draw_slices  # matplotlib is slow to import.

        check_is_fitted(self, "bandwidth_")
        centre, slices = np.median(self._x, axis=0), []
        residuals = self._y - self._fit.predict(self._inner(self._x))[0]
        bandwidths = np.broadcast_to(np.nan if self.bandwidth_ is None else self.bandwidth_, len(centre))
        for j in np.flatnonzero(self._columns)[:12]:
            line = np.tile(centre, (200, 1))
            line[:, j] = np.linspace(self._x[:, j].min(), self._x[:, j].max(), len(line))
            fit, _ = self._fit.predict(self._inner(line))
            low, high = self._robust().limits(self._inner(line), 0.95, of_a_new_response=False)
            shown = self._y if self._columns.sum() == 1 else residuals + np.interp(self._x[:, j], line[:, j], fit)
            name = self._column_names()[j]
            slices.append(Slice(name, bandwidths[j], line[:, j], fit, low, high, self._x[:, j], shown))
        return draw_slices(type(self).__name__, slices)
