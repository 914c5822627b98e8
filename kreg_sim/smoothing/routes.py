"""The one rule that picks how a local polynomial is computed. Every route gives the same fits.

A large job goes to `plane` if it is for the Gaussian in two dimensions, and that pays. Any other in several
dimensions is first cut into `tiles`. Then:

1. `dense`, the whole matrix of weights, if the job is not small, and it is accurate here and cheaper than the sums.
2. Otherwise the sums, from the first of these engines that serves the kernel and the job:
   - `direct`, if the job is small, or there are very many sums for each query;
   - `prefix` or `gaussian_line`, on a line with more than a few queries, unless a long polynomial meets few points;
   - `shells`;
   - `direct`, which serves any kernel.
3. A fit whose estimated error is too large is then made again from its window, by `weights.py`.

A study's `route=textbook` takes `textbook.py` first, which declines an empty or singular window.

Costs are rough nanoseconds. They never depend on the machine, so neither does the route.
"""

import math

from kreg_sim.smoothing import tiles
from kreg_sim.smoothing.kernel_constants import ball_volume
from kreg_sim.smoothing.kernels import CompactKernel, GaussianKernel, Kernel, OwnKernel
from kreg_sim.smoothing.monomials import term_count
from kreg_sim.smoothing.sums import plane, shells, weight_matrix
from kreg_sim.smoothing.sums.direct import direct_sums
from kreg_sim.smoothing.sums.gaussian_line import gaussian_line_sums
from kreg_sim.smoothing.sums.prefix import prefix_sums
from kreg_sim.smoothing.sums.request import Engine, Request, whole_lanes

# Up to this many queries, visiting every point from each costs less than preparing the line.
FEW_QUERIES = 4
# Beyond this many sums for each query, the shells no longer fit in cache.
_MANY_SUMS = 1200
_CHEAP_POWERS = 11  # of K^2
_FEW_PRODUCTS, _MOST_NODES = 2.5e6, 2**24
# Of dense's one basis for all queries, whose rounding errors grow by about this factor.
_WORST_CONDITION = 3e4
_DENSE_SET_UP, _LINE_SET_UP, _SHELLS_SET_UP = 1e5, 2.5e5, 2e5


def is_small(request: Request) -> bool:
    """So that any other route would be mostly set-up. Only small sets come with queries of their own."""
    products = math.prod(request.shape) * (request.n + 60) * (len(request.rows) + 6)
    return products < _FEW_PRODUCTS or request.queries.ndim == 3


def choose_engine(request: Request) -> Engine:
    if is_small(request) or len(request.rows) > _MANY_SUMS:
        return direct_sums
    if request.p == 1 and len(request.queries) > FEW_QUERIES:
        if isinstance(request.kernel, CompactKernel) and not _has_more_powers_than_points(request, request.kernel):
            return prefix_sums
        if isinstance(request.kernel, GaussianKernel):
            return gaussian_line_sums
    return shells.shell_sums if shells.serves(request.kernel) else direct_sums


def takes_the_plane(request: Request) -> bool:
    if request.p != 2 or not isinstance(request.kernel, GaussianKernel) or not tiles.is_large(request):
        return False
    (_, bandwidths, queries), widest, nodes = request.shape, request.bandwidths[-1], plane.node_count(request)
    # On the grid, data much narrower than h would lose their higher terms to rounding.
    if nodes * request.columns.shape[1] > _MOST_NODES or (request.degree and widest > request.diameter):
        return False
    on_the_grid = bandwidths * ((request.n + queries) * 70 + nodes) * len(request.rows) ** 0.7
    in_reach = min(1.0, (20 * widest / (request.diameter or widest)) ** 2)
    return bool(on_the_grid < _pairs(request) * in_reach * len(request.rows))


def takes_dense(request: Request, degree: int, ridge: float) -> bool:
    if ridge or is_small(request) or not _fits_in_memory(request) or not _is_well_conditioned(request, degree):
        return False
    engine = choose_engine(request)
    if engine is shells.shell_sums:
        return _dense_cost(request, degree) < _shells_cost(request, degree)
    if engine is direct_sums and (request.p > 1 or not shells.serves(request.kernel)):
        return True  # Both visit every pair, and dense does so in larger products.
    return _dense_cost(request, degree) < _line_cost(request)


def study_cost(kernel: Kernel, degree: int, n: int, p: int, queries: int, bandwidths: int, responses: int) -> float:
    """Of one replicate, before any data are drawn."""
    sums = term_count(p, 2 * degree) + responses * term_count(p, degree)
    solving = queries * bandwidths * (10 + 4 * sums + term_count(p, degree) ** 3 / 10)
    on_a_line = p == 1 and queries > FEW_QUERIES
    if isinstance(kernel, OwnKernel):
        return solving + queries * (3e4 + n * (p + bandwidths * (30 + sums / 4)))
    if on_a_line and isinstance(kernel, GaussianKernel):
        return solving + (queries * bandwidths * 20 + n * 15 * min(bandwidths, 8)) * (1 + sums)
    if on_a_line and isinstance(kernel, CompactKernel):
        return solving + (queries * bandwidths + 3 * n) * 2 * sums * len(kernel.coefficients) * kernel.power
    per_sum = 1.5 if isinstance(kernel, CompactKernel) else 3.5
    return solving + queries * n * (4 + p / 3 + per_sum * sums)


def _has_more_powers_than_points(request: Request, kernel: CompactKernel) -> bool:
    """For each query, `prefix` works on every power at every bandwidth, and `shells` on every point."""
    costly_powers = 2 * kernel.power * (len(kernel.coefficients) - 1) - _CHEAP_POWERS
    return request.n * (1 + 2 * request.degree) < 3 * len(request.bandwidths) * costly_powers and shells.serves(kernel)


def _sums_for_a_fit(request: Request) -> int:
    """Without those of the squared weights."""
    return int((request.rows[:, 0] == 0).sum())


def _pairs(request: Request) -> int:
    sets, _, queries = request.shape
    return sets * queries * request.n


def _fits_in_memory(request: Request) -> bool:
    rows = max(_sums_for_a_fit(request), 8 * len(request.bandwidths))
    return request.n * rows <= weight_matrix.MOST_FLOATS


def _is_well_conditioned(request: Request, degree: int) -> bool:
    if degree == 0:
        return True
    window_spread = request.bandwidths[0]
    if math.isfinite(request.kernel.radius):
        window_spread /= math.sqrt(request.p + 2)
    data_spread = request.diameter / math.sqrt(request.p)
    return bool((data_spread / window_spread) ** (2 * degree) <= _WORST_CONDITION)


def _weight_cost(kernel: Kernel) -> float:
    if isinstance(kernel, GaussianKernel):
        return 4.0
    return 1.5 if weight_matrix.is_a_small_power(kernel) else 20.0


def _dense_cost(request: Request, degree: int) -> float:
    sets, bandwidths, _ = request.shape
    distance = request.p / 4
    products = 1 + (_sums_for_a_fit(request) + term_count(request.p, degree)) / 9
    return sets * _DENSE_SET_UP + _pairs(request) * (distance + bandwidths * (_weight_cost(request.kernel) + products))


def _line_cost(request: Request) -> float:
    sets, bandwidths, queries = request.shape
    visits = sets * bandwidths * (queries + request.n)
    return _LINE_SET_UP * math.sqrt(bandwidths) + visits * 10 * len(request.rows)


def _shells_cost(request: Request, degree: int) -> float:
    (sets, bandwidths, queries), sums = request.shape, _sums_for_a_fit(request)
    if isinstance(request.kernel, CompactKernel):
        share_inside = _share_in_widest_window(request)
        powers, shell_count = whole_lanes(2 * len(request.kernel.coefficients) - 1), bandwidths
    else:
        share_inside = 1.0
        powers, shell_count = 12, 120
        if isinstance(request.kernel, GaussianKernel):
            powers, shell_count = (12, 27) if shells.has_few_points(request) else (8, 90)
    distance = 1 + request.p / 4
    scattering = 4 + sums * (0.2 * powers + 0.55 if degree else 0.3 * powers)
    combining = sets * queries * shell_count * powers * sums * (0.5 + bandwidths / 5)
    return _SHELLS_SET_UP + _pairs(request) * (distance + share_inside * scattering) + combining


def _share_in_widest_window(request: Request) -> float:
    """As if the data filled a cube."""
    side = (request.diameter or 1) / math.sqrt(request.p)
    log_share = math.log(ball_volume(request.p)) + request.p * math.log(request.bandwidths[-1] / side)
    return math.exp(min(0, log_share))
