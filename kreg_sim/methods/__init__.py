"""The estimators of a study. Each is one class, and the only source of facts about itself."""

from collections.abc import Callable

from kreg_sim.methods.additive import AdditiveModel
from kreg_sim.methods.base import Estimator
from kreg_sim.methods.linear import LinearRegression
from kreg_sim.methods.local import LocalLinear, LocalQuadratic, LocalRegression, NadarayaWatson
from kreg_sim.methods.neighbours import NearestNeighbours
from kreg_sim.methods.polynomial import GlobalPolynomial
from kreg_sim.methods.smooth_additive import SmoothBackfitting
from kreg_sim.methods.spline import SmoothingSpline
from kreg_sim.methods.tuning import BANDWIDTH, DEGREE, FREEDOM, NEIGHBOURS

ESTIMATORS: dict[str, Callable[..., Estimator]] = {
    "nw": NadarayaWatson,
    "local_linear": LocalLinear,
    "local_quadratic": LocalQuadratic,
    "local_polynomial": LocalRegression,
    "additive": AdditiveModel,
    "knn": NearestNeighbours,
    "linear": LinearRegression,
    "polynomial": GlobalPolynomial,
    "spline": SmoothingSpline,
    "smooth_additive": SmoothBackfitting,
}
# The tunings that are keys of a study. Any other is a parameter of its estimator.
TUNINGS = {tuning.key: tuning for tuning in (BANDWIDTH, NEIGHBOURS, FREEDOM, DEGREE)}
