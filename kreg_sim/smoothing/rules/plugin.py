"""The direct plug-in bandwidth of Ruppert, Sheather and Wand (1995), for one dimension.

It estimates sigma^2 and theta_22, the mean of r''^2, in h = (R(K) sigma^2 (b - a) / (mu_2^2 theta_22 n))^(1/5).
Blockwise quartics give pilot bandwidths for those two estimates. The pilots use the Gaussian kernel.
"""

import numpy as np

from kreg_sim.arrays import Floats, packed
from kreg_sim.compiled import compiled
from kreg_sim.errors import InputError
from kreg_sim.smoothing.kernel_constants import kernel_constants
from kreg_sim.smoothing.kernels import KERNELS
from kreg_sim.smoothing.local_polynomial import LocalPolynomial
from kreg_sim.smoothing.monomials import term_values
from kreg_sim.smoothing.rules.binning import bin_column
from kreg_sim.smoothing.rules.search import Choice
from kreg_sim.smoothing.smoothed import Samples

MIN_OBSERVATIONS = 10
_TRIMMED = 0.01  # of the observations, at each end
_BOUNDARY = 0.05  # of the range, at each end, left out of theta_22
_GAUSSIAN = KERNELS["gaussian"]


def plugin_obstacle(smoother: LocalPolynomial, n: int, p: int) -> str | None:
    if p > 1:
        return f"the plugin rule needs one dimension, got p={p}"
    if smoother.degree > 1:
        return f"the plugin rule needs degree 0 or 1, got {smoother.degree}"
    if kernel_constants(smoother.kernel, 1).second_moment < 1e-6:
        return f"the plugin rule needs a kernel with a positive second moment, which {smoother.kernel.name} lacks"
    return (
        None
        if n >= MIN_OBSERVATIONS
        else f"the plugin rule needs {MIN_OBSERVATIONS} distinct values of x, got {n} (ties count once)"
    )


def plugin_bandwidth(smoother: LocalPolynomial, sorted_x: Floats, y: Floats, mass: Floats | None) -> Choice:
    trim = int(_TRIMMED * len(y))
    x, y = sorted_x[trim : len(y) - trim, 0], y[trim : len(y) - trim]
    if obstacle := plugin_obstacle(smoother, 1 + int(np.count_nonzero(np.diff(x))), sorted_x.shape[1]):
        raise InputError(obstacle)
    if mass is not None and np.ptp(mass) > 0:
        raise InputError("the plugin rule does not take sample weights; use bandwidth='cv'")
    n, width = len(x), x[-1] - x[0]
    x, y = (x - x[0]) / width, y / (y.std() or 1.0)
    noise, theta24 = _blockwise_quartics(x, y)
    if noise < 1e-20:
        raise InputError("the plugin rule needs noise, and y is an exact polynomial of x; use bandwidth='cv'")

    constant = (3 / 8 if theta24 < 0 else 15 / 16) / np.sqrt(np.pi)
    pilot = (constant * noise / (abs(theta24) * n)) ** (1 / 7)
    bins = bin_column(x, np.ones(n), 150)
    inner, means = np.abs(bins.centres[:, 0] - 0.5) <= 0.5 - _BOUNDARY + 1e-9, bins.means(y)
    if not inner.any():
        raise InputError("the plugin rule needs x away from the ends of its range; use bandwidth='cv'")
    pieces = LocalPolynomial(_GAUSSIAN, 3).weights(bins.centres, bins.centres[inner], pilot, mass=bins.mass, term=2)
    theta22 = bins.mass[inner] @ (2 * np.concatenate([piece.apply(means) for piece in pieces])) ** 2 / n
    if not theta22 > 0:
        raise InputError(
            "the plugin rule found too few distinct x (ties) to estimate the curvature; use bandwidth='cv'"
        )

    constant = 4 * (1 / 2 + 2 * np.sqrt(2) - 4 / 3 * np.sqrt(3)) / np.sqrt(2 * np.pi)
    pilot = (constant * (noise / (theta22 * n)) ** 2) ** (1 / 9)
    fit = LocalPolynomial(_GAUSSIAN, 1).smooth(Samples(x[None, :, None], y[None, None]), x[:, None], [pilot])
    assert fit.leverage is not None
    noise = np.sum((y - fit.fit.ravel()) ** 2) / (n - 2 * fit.leverage.sum() + fit.variance.sum())
    return Choice(
        width * kernel_constants(smoother.kernel, 1).canonical_bandwidth(1) * (noise / (theta22 * n)) ** (1 / 5)
    )


def _blockwise_quartics(x: Floats, y: Floats) -> tuple[float, float]:
    """sigma^2 and theta_24, the mean of r'' r'''', with the number of blocks chosen by Mallows' Cp."""
    n, trials = len(x), []
    for count in range(1, max(min(n // 20, 5), 1) + 1):
        cuts = np.arange(1, count) * (n // count)
        blocks = list(zip(np.split(x, cuts), np.split(y, cuts), strict=True))
        if any(np.count_nonzero(part[1:] > part[:-1]) < 4 for part, _ in blocks):
            break
        rss = theta24 = 0.0
        for part, response in blocks:
            squares, products = _quartic(part, response)
            rss, theta24 = rss + squares, theta24 + products / n
        trials.append((count, rss, theta24))
    finest = trials[-1][1] / (n - 5 * len(trials))
    count, rss, theta24 = min(trials, key=lambda trial: trial[1] + 10 * trial[0] * finest)
    return rss / (n - 5 * count), theta24


def _quartic(sorted_x: Floats, y: Floats) -> tuple[float, float]:
    """Of the least-squares quartic: the residual sum of squares, and the sum of r'' r'''' over x."""
    half_width = (sorted_x[-1] - sorted_x[0]) / 2
    t, y = (sorted_x - sorted_x[0]) / half_width - 1, packed(y)
    moments, with_y = _power_sums(t, y)
    gram = moments[np.add.outer(np.arange(5), np.arange(5))]
    # The normal equations are quick, but lose their precision if x is bunched.
    is_spread = np.linalg.cond(gram) < 1e6
    c = np.linalg.solve(gram, with_y[:5]) if is_spread else np.linalg.lstsq(term_values(t[None], 4).T, y)[0]
    second_derivatives = moments[:3] @ (c[2:] * [2, 6, 12])
    return _residual_squares(t, y, c), float(second_derivatives * 24 * c[4] / half_width**6)


@compiled
def _power_sums(t: Floats, y: Floats) -> tuple[Floats, Floats]:
    """Of t^k and of y t^k, up to k = 8."""
    moments, with_y = np.zeros(9), np.zeros(9)
    for i in range(len(t)):
        power = 1.0
        for k in range(9):
            moments[k] += power
            with_y[k] += power * y[i]
            power *= t[i]
    return moments, with_y


@compiled
def _residual_squares(t: Floats, y: Floats, c: Floats) -> float:
    squares = 0.0
    for i in range(len(t)):
        squares += (y[i] - (c[0] + t[i] * (c[1] + t[i] * (c[2] + t[i] * (c[3] + t[i] * c[4]))))) ** 2
    return squares
