"""A replacement for the localreg package: `from kreg_sim.localreg import localreg, rbf`."""

import warnings
from collections.abc import Callable
from numbers import Integral, Real

import numpy as np
from numpy.typing import ArrayLike

from kreg_sim.arrays import Floats
from kreg_sim.errors import DegenerateFitWarning, InputError, require
from kreg_sim.localreg import rbf
from kreg_sim.own_data.fits import LocalFit
from kreg_sim.own_data.reading import check_length, neighbour_count, numbers
from kreg_sim.smoothing.kernels import as_kernel
from kreg_sim.smoothing.local_polynomial import LocalPolynomial, check_bandwidths

__all__ = ["localreg", "rbf"]


def localreg(
    x: ArrayLike,
    y: ArrayLike,
    x0: ArrayLike | None = None,
    degree: int = 2,
    kernel: Callable[[Floats], ArrayLike] = rbf.epanechnikov,
    radius: float = 1,
    frac: float | None = None,
) -> Floats:
    """The local polynomial fit of y on x, (n,) or (n, p), at x0 or else at x.

    The weights are kernel(distance / radius). With `frac`, each fit uses the int(frac * n) nearest points, and
    the farthest of them sets the radius. An empty window gives NaN and a warning.

    >>> localreg([0, 1, 2], [0, 0, 3], [1], degree=0, kernel=rbf.gaussian, radius=1).round(4)
    array([0.8222])
    """
    points, response = numbers("x", x), numbers("y", y)
    require(points.ndim <= 2 and points.size > 0, "the shape of x", "(n,) or (n, p), and not empty", points.shape)
    points = points.reshape(len(points), -1)
    n, p = points.shape
    response = response[:, 0] if response.shape[1:] == (1,) else response
    check_length("y", response, n, "x")
    queries = points if x0 is None else numbers("x0", x0)
    if queries.shape[1:] != (p,) and not (queries.ndim == 1 and p in (1, len(queries))):
        raise InputError(f"x0 must have {p} columns like x, got shape {queries.shape}")
    queries = queries.reshape(-1, p)
    require(isinstance(degree, Integral) and degree >= 0, "degree", "a whole number from 0", degree)
    smoother = LocalPolynomial(as_kernel(kernel), int(degree))
    if frac is None:
        require(isinstance(radius, Real), "radius", "a number", radius)
        fit = LocalFit(smoother, points, response, None, float(check_bandwidths([radius], "radius")[0]))
    else:
        fit = LocalFit(smoother, points, response, None, neighbours=neighbour_count("frac", frac, n))
    if not len(queries):
        return np.empty(0)
    values, degenerate = fit.predict(queries)
    if degenerate.any():
        empty = np.concatenate([piece.degree < 0 for piece in fit.pieces(queries[degenerate])])
        values[np.flatnonzero(degenerate)[empty]] = np.nan
        for count, what in (
            (empty.sum(), "are empty and give NaN"),
            ((~empty).sum(), f"are too sparse for degree {degree} and take a lower one"),
        ):
            if count:
                remedy = "radius" if frac is None else "frac"
                warnings.warn(
                    f"{count} of {len(queries)} windows {what}; raise {remedy}", DegenerateFitWarning, stacklevel=2
                )
    return values
