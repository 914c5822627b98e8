"""Set-ups whose variance is infinite, or whose standard errors are. No run of replicates can be trusted to show it."""

import math
from functools import lru_cache

import numpy as np
from scipy.special import pdtr

from kreg_sim.errors import InputError
from kreg_sim.scenarios.noises import Noise
from kreg_sim.scenarios.places import Domain, Place, domain_of, quadrature
from kreg_sim.simulation.planning import draws_noise
from kreg_sim.smoothing.kernel_constants import ball_volume
from kreg_sim.smoothing.monomials import term_count
from kreg_sim.study import Cell

SPARSE, COMPACT, NEGATIVE, FEW, NOISE = (
    "sparse windows",
    "compact kernel",
    "negative weights",
    "few observations",
    "heavy-tailed noise",
)
EXPLANATIONS = {
    SPARSE: "The variance is infinite: a local polynomial on a compact kernel often meets a window that barely "
    "determines it. These numbers and their errors depend on the seed; raise h, or use the Gaussian kernel or a ridge",
    COMPACT: "Strictly, the variance of a local polynomial on a compact kernel is infinite. Where windows are well "
    "filled, those that cause it are too rare to be met, and the numbers describe the rest; a ridge makes it finite",
    NEGATIVE: "The variance is infinite: a kernel with negative values can give weights that sum to almost zero. "
    "The numbers can be trusted only where windows hold many points",
    FEW: "The variance is infinite: n barely exceeds the number of terms fitted. These numbers and their errors "
    "depend on the seed; raise n",
    NOISE: "The noise is drawn, and so heavy-tailed that the variance of a squared error is infinite. Standard errors "
    "are too small on most seeds; use lighter tails, or let a built-in noise be integrated out",
}
# Those that leave no mean square to fit a slope to.
UNRELIABLE = (SPARSE, FEW)
# A run fits some 100,000 windows, so it meets none that is rarer than this.
_RARE = 1e-6
_NODES = 256
_NOISE_DRAWS, _NOISE_ROWS, _NOISE_TAIL = 200_000, 500, 400


def tail_risk(cell: Cell, bandwidth: float, sample_noise: bool) -> str | None:
    """Why the cell's variance or its standard error is infinite, if it is. For a rule, give its usual bandwidth."""
    risk = None if cell.design.part.fixed or cell.at == "observed" else _from_the_design(cell, bandwidth)
    if risk not in UNRELIABLE and draws_noise(cell, sample_noise) and cell.sigma > 0 and _is_heavy_tailed(cell):
        return NOISE
    return risk


def _from_the_design(cell: Cell, bandwidth: float) -> str | None:
    method = cell.estimator.part
    degree = method.degree_at(cell.tuning)
    if degree > method.degree and cell.n <= term_count(cell.p, degree) + 1:
        return FEW
    if method.extrapolates and cell.n <= method.terms(cell.p) + 1:
        return FEW
    if cell.kernel is None:
        return None
    kernel = cell.kernel.part
    if kernel.goes_negative:
        return NEGATIVE
    if not (method.extrapolates and kernel.has_edge):
        return None
    if cell.design.part.pooled:  # Its density is not known.
        return COMPACT
    dimension = method.dimension(cell.p)
    at = cell.at if dimension == cell.p or not isinstance(cell.at, tuple) else cell.at[:1]
    domain = domain_of(cell.design.part, cell.n, dimension, at)
    chance = _chance_of_at_most(method.terms(dimension) + 2, domain, at, cell.n, kernel.reach * bandwidth)
    return SPARSE if chance > _RARE else COMPACT


@lru_cache(maxsize=4096)
def _chance_of_at_most(count: int, domain: Domain, at: Place, n: int, radius: float) -> float:
    """That a window holds no more points than this. The part of it on the support is taken axis by axis."""
    x, weights, _ = quadrature(domain, at, _NODES)
    (low, high), margin = domain.design.support, 1e-9 * domain.design.scale
    lengths = np.maximum(np.minimum(x + radius, high) - np.maximum(x - radius, low), 0)
    with np.errstate(all="ignore"):
        density = domain.design.density(np.clip(x, low + margin, high - margin))
    # The ball fills its share of the box around it, and all of the support once it reaches the farthest corner.
    farthest = np.linalg.norm(np.maximum(x - low, high - x), axis=1)
    share = np.maximum(ball_volume(domain.p) / 2**domain.p, np.minimum(radius / farthest, 1) ** (2 * domain.p))
    mass = np.where(radius >= farthest, 1, np.minimum(share * lengths.prod(axis=1) * density, 1))
    return float(weights @ pdtr(count, n * mass))


def _is_heavy_tailed(cell: Cell) -> bool:
    if cell.noise.part.known_variance:
        return cell.noise.part.tail_index <= 4
    return _tail_index(cell.noise.part, domain_of(cell.design.part, cell.n, cell.p, "average")) < 4


@lru_cache(maxsize=64)
def _tail_index(noise: Noise, domain: Domain) -> float:
    """The power from which the moments of a user's noise are infinite, by Hill's estimator on fixed draws."""
    rng = np.random.default_rng(0)
    try:
        x = domain.typical_points(_NOISE_ROWS)
        sizes = np.abs(np.concatenate([noise.draw(rng, x) for _ in range(_NOISE_DRAWS // _NOISE_ROWS)]))
    except InputError:
        return math.inf
    tail = np.sort(sizes)[-_NOISE_TAIL:]
    return 1 / np.log(tail / tail[0]).mean() if 0 < tail[0] < tail[-1] else math.inf
