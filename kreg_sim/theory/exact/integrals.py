"""The three integrals over log t of formulas.py, for one bandwidth, and what empty windows add to them.

At each t, a shell with y = t K far above 1 only adds its mass to 1 - phi, and those with y far below 1 are summed as a
series. So only a band of shells is visited. The four lanes hold, for one shell or a sum of them,

    mass (1 - e^-y),    gap y e^-y,    square y^2 e^-y,    noise y^2 e^-y.
"""

import math

import numpy as np

from kreg_sim.arrays import Floats, Ints, packed
from kreg_sim.compiled import LANES, apart, compiled, inlined, item, lanes, lesser, load, splat, store, subroutine
from kreg_sim.lane_math import half_to_the
from kreg_sim.theory.exact.shells import Shells

_STEP = 0.6  # of the trapezoid rule in log t, whose error is then about 1e-5
_RARE, NEVER = 1e-5, 20.0  # Terms are left out where -n log phi is below the first or above the second.
_LEVEL = 1e-6  # Heights within this share of each other are one.
_UNLIKELY = 1e-7  # of the nearest observation lying so near
_SMALL_Y, _BAND = 2e-3, 17  # The band goes up from this y for so many steps, which is to about 50.
# The three leading terms of each lane's factor, as coefficients and powers of y.
_SERIES = np.array([[1, 1, 1, 1], [-1 / 2, -1, -1, -1], [1 / 6, 1 / 2, 1 / 2, 1 / 2]])
_SERIES_POWERS = np.array([[1, 1, 2, 2], [2, 2, 3, 3], [3, 3, 4, 4]])


def add_windows(shells: Shells, heights: Floats, least: float, ns: Floats, moments: Floats) -> Floats:
    """Add the integrals to `moments`. They are taken about the bias at infinite n, which is returned: about zero, the
    variance from the design would be lost beside it. No height below `least` can lead a sample."""
    weight = shells.mass[:, : len(heights)] @ heights
    centre = np.divide(shells.gap[:, : len(heights)] @ heights, weight, out=np.zeros(len(weight)), where=weight > 0)
    first, last = math.log(_RARE / max(ns[-1] * weight.max(), 1)), 4 - math.log(min(least, 1))
    log_t = _STEP * np.arange(first // _STEP, last / _STEP)
    # The inner shells, which are many, all have the kernel's peak, and so count as one.
    inner = int(np.argmin(np.append(np.abs(heights - heights[0]) <= _LEVEL * heights[0], False)))
    order = inner - 1 + np.argsort(-heights[inner - 1 :], kind="stable")[: np.count_nonzero(heights[inner - 1 :])]
    _integrate(*shells, centre, inner, order, *_bands(heights[order], log_t), len(log_t), ns, moments)
    return centre


def _bands(heights: Floats, log_t: Floats) -> tuple[Ints, Floats, Floats]:
    """For each shell: the first t of its band; the four factors at each t of that; and at the t before, the three
    leading terms of their series."""
    starts = np.ceil((np.log(_SMALL_Y / heights) - log_t[0]) / _STEP).clip(0, len(log_t)).astype(np.int64)
    y = heights[:, None] * np.exp(log_t[0] + _STEP * (starts[:, None] + np.arange(-1, _BAND)))
    small, y = y[:, 0], y[:, 1:]
    factors = np.empty((*y.shape, LANES))
    factors[..., 0], factors[..., 1] = -np.expm1(-y), y * np.exp(-y)
    factors[..., 2] = factors[..., 3] = y * factors[..., 1]
    series = packed(_SERIES * np.vander(small, 5, increasing=True)[:, _SERIES_POWERS])
    return starts, factors, series


@compiled
def _integrate(
    mass: Floats, gap: Floats, square: Floats, noise: Floats, centre: Floats, inner: int, order: Ints,
    starts: Ints, factors: Floats, series: Floats, count: int, ns: Floats, moments: Floats,
) -> None:  # fmt: skip
    """`order` lists the shells from the highest K, with the last of the `inner` for them all. `count` is that of
    the values of t."""
    at_t, logs = np.empty((count + _BAND + 1, LANES)), np.zeros(count + LANES)
    others_miss = np.empty(count + LANES)
    saturated, ratio = np.empty(count + _BAND + 1), math.exp(-_STEP)
    shrinking = lanes(ratio, ratio, ratio**2, ratio**2)
    for q in range(len(mass)):
        for t in range(len(at_t)):
            store(at_t, t * LANES, splat(0.0))
            saturated[t] = 0.0
        # From the largest t down. A shell joins the series when t leaves its band.
        a = b = c = splat(0.0)
        rank = len(order) - 1
        for t in range(count, -1, -1):
            a, b, c = a * shrinking, b * shrinking * splat(ratio), c * shrinking * splat(ratio**2)
            while rank >= 0 and starts[rank] == t:
                s = np.uint64(order[rank])
                m, g, g2, v = mass[q, s], gap[q, s], square[q, s], noise[q, s]
                for earlier in range(inner - 1 if s == inner - 1 else 0):
                    m, g, g2, v = (
                        m + mass[q, earlier],
                        g + gap[q, earlier],
                        g2 + square[q, earlier],
                        v + noise[q, earlier],
                    )
                centred = g - centre[q] * m
                shell = lanes(m, centred, g2 - centre[q] * (g + centred), v)
                for j in range(0, _BAND * LANES, LANES):
                    store(
                        at_t, t * LANES + j, load(at_t, t * LANES + j) + shell * load(factors, rank * _BAND * LANES + j)
                    )
                saturated[np.uint64(t + _BAND)] += m
                a, b = a + shell * load(series, 3 * rank * LANES), b + shell * load(series, (3 * rank + 1) * LANES)
                c += shell * load(series, (3 * rank + 2) * LANES)
                rank -= 1
            if t:
                store(at_t, (t - 1) * LANES, load(at_t, (t - 1) * LANES) + (a + b + c))
        so_far = 0.0
        for t in range(count):
            so_far += saturated[t]
            missing = min(at_t[t, 0] + so_far, 1 - 1e-15)  # 1 - phi
            logs[t], at_t[t, 0] = _minus_log_of_rest(missing), at_t[t, 1] ** 2 / (1 - missing)
        _trapezoids(at_t, logs[:count], others_miss, ns, q, moments)


@subroutine
def _trapezoids(at_t: Floats, logs: Floats, others_miss: Floats, ns: Floats, q: int, moments: Floats) -> None:
    """For each n. `logs` holds -log phi, and the first lane of `at_t` the square of the second over phi.
    `others_miss` is room for phi^(n - 1)."""
    start = stop = 0
    for j in range(len(ns) - 1, -1, -1):
        n, least = ns[j], _RARE * min(1 / ns[j], logs[-1])
        while start < len(logs) and item(logs, start) < least:
            start += 1
        while stop < len(logs) and (n - 2) * item(logs, stop) <= NEVER:
            stop += 1
        for t in range(start, stop, LANES):
            store(others_miss, t, half_to_the(lesser(load(logs, t) * splat((n - 1) / math.log(2)), splat(400.0))))
        sums = splat(0.0)
        for t in range(start, stop):
            sums += load(at_t, t * LANES) * splat(item(others_miss, t))
        pairs, mean, second, variance = apart(sums * splat(n * _STEP))
        moments[0, q, j], moments[1, q, j], moments[2, q, j] = mean, second + (n - 1) * pairs, variance


@compiled
def add_nearest(
    mass: Floats, gap: Floats, square: Floats, noise: Floats, in_window: Floats, outside: Ints, falls: Floats,
    centre: Floats, ns: Floats, moments: Floats,
) -> None:  # fmt: skip
    """The nearest observation lies beyond a ball of mass F with chance (1 - F)^n. Under a kernel with no edge, a
    second as near shares the weight, which takes off as much variance as there are observations per unit of log K."""
    beyond = np.empty(len(ns))
    for q in range(len(mass)):
        covered, likely, possible = min(in_window[q], 1.0), len(ns), len(ns)
        for j in range(len(ns)):
            beyond[j] = moments[3, q, j] = math.exp(ns[j] * math.log1p(-covered))
        for i in range(len(outside)):
            while likely and beyond[likely - 1] < 1e-10:
                likely -= 1
            if not likely:
                break
            shell = mass[q, outside[i]]
            # Only those n count whose nearest observation may lie in this shell.
            while possible and ns[possible - 1] * (covered + shell) > _UNLIKELY:
                possible -= 1
            if shell < 1e-300 or possible >= likely:
                covered += shell
                continue
            hazard = _minus_log_of_rest(shell / max(1 - covered, shell))
            per_mass = 1 / shell
            mean, variance = gap[q, outside[i]] * per_mass, noise[q, outside[i]] * per_mass
            spread, offset, crowding = square[q, outside[i]] * per_mass - mean**2, mean - centre[q], shell / falls[i]
            for j in range(np.uint64(possible), np.uint64(likely)):
                chance, alone = beyond[j] * _one_less_exp(ns[j] * hazard), 1 - ns[j] * crowding
                beyond[j] -= chance
                moments[0, q, j] += chance * offset
                moments[1, q, j] += chance * (offset**2 + alone * spread)
                moments[2, q, j] += chance * alone * variance
            covered += shell


@inlined
def _minus_log_of_rest(share: float) -> float:
    """-log(1 - share). Most arguments of these two are small, where a series is much quicker."""
    return share * (1 + share * (1 / 2 + share * (1 / 3))) if share < 3e-3 else -math.log(max(1 - share, 1e-15))


@inlined
def _one_less_exp(x: float) -> float:
    """1 - exp(-x)."""
    return x * (1 - x * (1 / 2 - x * (1 / 6 - x * (1 / 24 - x * (1 / 120))))) if x < 0.15 else 1 - math.exp(-x)
