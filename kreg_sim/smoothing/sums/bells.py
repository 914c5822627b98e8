"""Bell curves on an even grid, with which the Gaussian's engines spread data onto it and gather sums from it.

A Gaussian of variance h^2 is the convolution of two, of variances a^2 and b^2 = h^2 - a^2. The first spreads and
the second gathers. With a and b at least two grid steps, the sum over the grid equals the convolution to the last bit.
"""

import math

import numpy as np

from kreg_sim.arrays import Floats
from kreg_sim.compiled import LANES, lanes, load, splat, store, subroutine
from kreg_sim.smoothing.sums.request import EPSILON, Request, Sums

SPREAD = 2.0  # a, in grid steps
SPREAD_TAPS = 40
CUTOFF = 9.0  # standard deviations


def bell(taps: int, variance: float) -> Floats:
    """About the middle tap."""
    return np.exp(-((np.arange(taps) - taps // 2) ** 2) / (2 * variance))


SPREADING = bell(SPREAD_TAPS, SPREAD**2)


def fill_errors(request: Request, sums: Sums) -> None:
    """Rounding, and what distant points add or the series miss of them."""
    distant = 5 * math.exp(-(CUTOFF**2) / 2) * CUTOFF**request.degree * request.columns[:, 0].sum(axis=1)
    np.multiply(sums.values[0], 8 * EPSILON * (1 + request.degree), out=sums.error)
    sums.error += distant[:, None, None]


@subroutine
def write_taps(
    position: float, origin: float, half: int, variance: float, scale: float, bell: Floats, out: Floats, at: int
) -> int:
    """Write scale * exp(-(node - position)^2 / (2 variance)) for 2 * half nodes, by tilting the bell, and return the
    first node. That is a multiple of four, so that overlapping writes to the grid stay aligned."""
    first = (int(position - origin + 2.5) // LANES) * LANES - half
    offset = position - (origin + (first + half))
    ratio = np.exp(offset / variance)
    square = ratio * ratio
    tilt = lanes(1.0, ratio, square, square * ratio) * splat(scale * np.exp(-offset * (offset / 2 + half) / variance))
    for tap in range(0, 2 * half, LANES):
        store(out, at + tap, tilt * load(bell, tap))
        tilt *= splat(square * square)
    return first


@subroutine
def write_gathering(
    position: float, origin: float, half: int, variance: float, unit: float, bell: Floats, out: Floats, at: int
) -> int:
    """As `write_taps`, for a query. out[k] gathers the sum with ((x - query) / unit)^k. Lengths are in grid steps."""
    whole, plane = variance + SPREAD**2, out.size // len(out)
    first = write_taps(
        position, origin, half, variance, np.sqrt(whole / (2 * np.pi * variance * SPREAD**2)), bell, out, at
    )
    # Given x and q, z = (node - q) h^2 / b^2 is normal about x - q, so its Hermite polynomials average to the powers
    # of x - q.
    stretch = whole / variance / unit
    scatter = stretch**2 * variance * SPREAD**2 / whole
    for term in range(1, len(out)):
        z = lanes(0.0, 1.0, 2.0, 3.0) + splat(origin + first - position)
        for tap in range(term * plane + at, term * plane + at + 2 * half, LANES):
            value = z * splat(stretch) * load(out, tap - plane)
            if term > 1:
                value -= splat((term - 1) * scatter) * load(out, tap - 2 * plane)
            store(out, tap, value)
            z += splat(4.0)
    return first
