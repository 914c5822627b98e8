"""Nadaraya-Watson and local polynomial regression on your own data."""

from dataclasses import replace
from functools import cached_property
from numbers import Real
from typing import Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from kreg_sim.arrays import Floats
from kreg_sim.errors import DegenerateFitWarning, InputError, SearchLimitWarning, require
from kreg_sim.estimators.base import KernelLike, LinearSmoother, warn
from kreg_sim.own_data.fits import LocalFit
from kreg_sim.own_data.preparation import column_scales, merge_copies, without_far_rows
from kreg_sim.own_data.reading import neighbour_count
from kreg_sim.smoothing.kernels import as_kernel
from kreg_sim.smoothing.local_polynomial import LocalPolynomial
from kreg_sim.smoothing.monomials import term_count
from kreg_sim.smoothing.rules import rule_name
from kreg_sim.smoothing.rules.criteria import choose_bandwidth, with_its_own_score
from kreg_sim.smoothing.rules.per_column import choose_per_column, choose_with_degree
from kreg_sim.smoothing.rules.search import Choice


class KernelRegression(LinearSmoother):
    """Nadaraya-Watson (degree 0) or local polynomial regression.

    degree: None is 0, except that a rule which chooses a bandwidth for each column also chooses between 0 and 1.
    bandwidth: a number, one for each column, or a rule: "cv", "gcv", "aicc", "plugin" or "10-fold".
    per_column: a rule chooses a bandwidth for each column; if False, it chooses one.
    span: if given, each fit uses this share of the observations, the nearest, and `bandwidth` is ignored.
    ridge: shrinks the local slopes; 0.001 tames sparse windows.
    standardize: with a span or one chosen bandwidth, measure each column in a scale of its own.

    After `fit`: `bandwidth_` (one for each column where they differ, and infinite for a constant column),
    `degree_`, `criterion_curve_`, `limit_`, `effective_df_`, `residual_df_` and `noise_std_`.

    >>> KernelRegression(bandwidth=1).fit([[0], [1], [2]], [0, 0, 3]).predict([[1]]).round(4)
    array([0.8222])
    """

    _fit: LocalFit
    _search: tuple[Choice, str, LocalPolynomial, Floats, Floats, Floats | None]

    def __init__(
        self,
        kernel: KernelLike = "gaussian",
        degree: int | None = None,
        bandwidth: str | ArrayLike = "cv",
        *,
        per_column: bool = True,
        span: float | None = None,
        ridge: float = 0.0,
        standardize: bool = True,
    ) -> None:
        self.kernel, self.degree, self.bandwidth, self.per_column = kernel, degree, bandwidth, per_column
        self.span, self.ridge, self.standardize = span, ridge, standardize

    def fit(self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        x, response, mass = self._read(X, y, sample_weight)
        n, p = x.shape
        require(isinstance(self.ridge, Real) and 0 <= self.ridge < np.inf, "ridge", "a number from 0", self.ridge)
        smoother = LocalPolynomial(as_kernel(self.kernel), int(self.degree or 0), float(self.ridge))
        if (terms := term_count(p, smoother.degree)) > n:
            raise InputError(
                f"degree {self.degree} in {p} columns has {terms} polynomial terms, "
                f"more than the {n} sample{'s' * (n > 1)}"
            )
        if self.span is not None:
            self._fit = self._with_a_span(self.span, smoother, x, response, mass)
        elif isinstance(self.bandwidth, str):
            self._fit = self._with_a_rule(rule_name(self.bandwidth), smoother, x, response, mass)
            if p == 1:
                self._warn_if_autocorrelated(x[:, 0], response, self.bandwidth_, self._varying_names()[0])
        else:
            self._fit = self._as_given(smoother, x, response, mass)
        self.degree_ = self._fit.smoother.degree
        return self

    @cached_property
    def criterion_curve_(self) -> pd.DataFrame | None:  # type: ignore[override]
        """The rule's criterion at each bandwidth tried. That of the chosen one may take another pass over the data."""
        choice = with_its_own_score(*self._search)
        return pd.DataFrame({"bandwidth": choice.tried, "criterion": choice.scores})

    def _as_given(self, smoother: LocalPolynomial, x: Floats, y: Floats, mass: Floats | None) -> LocalFit:
        given = self._given_bandwidths()
        if isinstance(self.bandwidth, float) or not np.ndim(self.bandwidth):
            self.bandwidth_ = float(given[0])
            return LocalFit(smoother, x, y, mass, self.bandwidth_)
        h = given[self._columns][0]
        self.bandwidth_, self._scales = given, given[self._columns] / h
        return LocalFit(smoother, x / self._scales, y, mass, h)

    def _with_a_span(
        self, span: float, smoother: LocalPolynomial, x: Floats, y: Floats, mass: Floats | None
    ) -> LocalFit:
        neighbours = neighbour_count("span", span, len(x))
        if self.standardize and x.shape[1] > 1:
            self._scales = column_scales(x)
        self.bandwidth_ = None
        return LocalFit(smoother, self._inner(self._x), y, mass, neighbours=neighbours)

    def _with_a_rule(self, rule: str, smoother: LocalPolynomial, x: Floats, y: Floats, mass: Floats | None) -> LocalFit:
        rows, responses, masses = without_far_rows(*merge_copies(x, y, mass))
        is_per_column = self.per_column and x.shape[1] > 1 and rule != "plugin" and not smoother.kernel.goes_negative
        is_scaled = is_per_column or (self.standardize and x.shape[1] > 1)
        scales = column_scales(rows) if is_scaled else np.ones(x.shape[1])
        if is_per_column:
            choose = choose_with_degree if self.degree is None else choose_per_column
            smoother, bandwidths, choice, _ = choose(rule, smoother, rows / scales, responses, masses)
            scales = scales * bandwidths
        else:
            smoother, choice = _one_bandwidth(rule, smoother, rows / scales, responses, masses)
        self.bandwidth_ = self._by_column(choice.value * scales, np.inf) if is_scaled else float(choice.value)
        self._scales, self._search = scales, (choice, rule, smoother, rows / scales, responses, masses)
        del self.criterion_curve_  # So that it is made when asked for.
        self.limit_ = choice.limit
        _warn_of_a_limit(rule, choice, smoother, rows)
        return LocalFit(smoother, x / scales, y, mass, choice.value)


def _one_bandwidth(
    rule: str, smoother: LocalPolynomial, x: Floats, y: Floats, mass: Floats | None
) -> tuple[LocalPolynomial, Choice]:
    """A kernel's negative values can cancel the spread of a window, which then determines no slope. If only windows
    that are too wide escape this, a local mean is the better fit."""
    choice = choose_bandwidth(rule, smoother, x, y, mass)
    if not (smoother.kernel.goes_negative and smoother.degree and choice.limit == "lower"):
        return smoother, choice
    mean = replace(smoother, degree=0)
    rival = choose_bandwidth(rule, mean, x, y, mass)
    if rival.scores.min() >= choice.scores.min():
        return smoother, choice
    warn(
        f"this kernel's negative values leave degree {smoother.degree} undetermined at the bandwidths that suit the "
        "data, so the fit has degree 0. Ask for degree=0, or use another kernel",
        DegenerateFitWarning,
    )
    return mean, rival


def _warn_of_a_limit(rule: str, choice: Choice, smoother: LocalPolynomial, x: Floats) -> None:
    """A plane that fits all the data is an ordinary result, and so are separate means at a few levels of x. A kernel
    with negative values is held above its lower limit on purpose."""
    if choice.limit == "upper" and smoother.degree == 0:
        warn(
            f"{rule} stopped at the upper limit of its search, so the fit is the mean of y: X shows no pattern in it. "
            "Check the columns, or give a bandwidth",
            SearchLimitWarning,
        )
    if choice.limit == "lower" and not smoother.kernel.goes_negative and 2 * len(np.unique(x, axis=0)) > len(x):
        warn(
            f"{rule} stopped at the lower limit of its search, so the fit follows the nearest rows: y has little "
            "noise, or rows nearly repeat. If they do, average them first, or give a bandwidth",
            SearchLimitWarning,
        )
