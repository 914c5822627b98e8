"""Signs that a fit is not to be trusted. Each is rare on ordinary data."""

import numpy as np

from kreg_sim.arrays import Floats
from kreg_sim.errors import InputError
from kreg_sim.own_data.fits import Fit

# The standard error of a fit over that of one observation.
_MANY_TIMES = 5.0
_FEWEST_ROWS, _QUICK_LOOK = 60, 2000


def amplified(fit: Fit, queries: Floats, values: Floats, y: Floats) -> tuple[int, float]:
    """How many fits lie far outside the responses by magnifying their noise many times, and the most times."""
    if fit.is_a_mean:
        return 0, 0.0
    # Some of the responses are enough to clear nearly every fit.
    for responses in (y[:_QUICK_LOOK], y):
        low, high = responses.min(), responses.max()
        outside = (values < low - (high - low)) | (values > high + (high - low))
        if not outside.any():
            return 0, 0.0
    if low == high:
        return 0, 0.0
    try:
        times = np.sqrt(fit.variances(queries[outside]))
    except InputError:  # A fit may have no weights, and still predict.
        return 0, 0.0
    return int((times > _MANY_TIMES).sum()), float(times.max())


def is_autocorrelated(x: Floats, y: Floats) -> bool:
    """Whether neighbours along x share their noise.

    Take the mean square of the difference between responses k places apart. Under independent noise it is level
    in k, and a smooth function bends it upwards. Only correlated noise makes it rise at once and then level off.
    """
    if len(x) < _FEWEST_ROWS or len(np.unique(x)) < 0.9 * len(x):
        return False
    ordered = y[np.argsort(x, kind="stable")]
    one, two, three, six = (_typical_square(ordered[k:] - ordered[:-k]) for k in (1, 2, 3, 6))
    rises = (two + three) / 2 > one * (1 + max(0.25, 5 / np.sqrt(len(x))))
    return bool(rises and three - two < 1.1 * (two - one) and six - three < 1.5 * (three - one))


def _typical_square(differences: Floats) -> float:
    """The largest tenth are pulled in, which keeps a jump or an outlier from deciding."""
    sizes = np.abs(differences)
    return float(np.minimum(sizes, np.quantile(sizes, 0.9)).mean() ** 2)
