"""From a query's shells to the error of Nadaraya-Watson, or of k neighbours, at any n.

With y = t K for one draw from the design, and phi = E exp(-y), the error m given the design has

    E m            = n ∫ E[y d e^-y] phi^(n-1) dlog t
    E m^2          = ∫ n E[y^2 d^2 e^-y] phi^(n-1) + n (n-1) E[y d e^-y]^2 phi^(n-2) dlog t
    variance_noise = n ∫ E[y^2 sigma^2 e^-y] phi^(n-1) dlog t

over the samples whose window is not empty. The others take their nearest observation.
"""

import math
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from kreg_sim.arrays import Floats, Ints, packed
from kreg_sim.compiled import compiled, inlined
from kreg_sim.smoothing.kernel_constants import kernel_spread
from kreg_sim.smoothing.kernels import Kernel
from kreg_sim.theory.exact.shells import Shells

_STEP = 0.6  # of the trapezoid rule in log t, whose error is then about 1e-5
_RARE, _NEVER = 1e-5, 20.0  # Terms are left out where -n log phi is below the first or above the second.
_BETA_NODES = np.linspace(-11, 6, 35)  # in standard deviations of the log-odds


class Formula(Protocol):
    def errors(self, shells: Shells, edges: Floats, p: int, ns: Floats, values: Floats) -> Floats:
        """(4, queries, ns, values): the bias, the variance from the design, that from unit noise, and the chance
        that the window is empty."""

    def cuts(self, values: Floats) -> Floats:
        """Distances at which a shell must end."""

    def narrowest(self, value: float, n: float, p: int) -> tuple[float, float]:
        """A window is at least so wide along an axis, and the fit rests on at least this share of the design."""


@dataclass(frozen=True)
class KernelFormula:
    kernel: Kernel

    def cuts(self, values: Floats) -> Floats:
        return values * self.kernel.reach if self.kernel.has_edge else values[:0]

    def narrowest(self, value: float, n: float, p: int) -> tuple[float, float]:
        return value * kernel_spread(self.kernel, p), 1 / n

    def errors(self, shells: Shells, edges: Floats, p: int, ns: Floats, values: Floats) -> Floats:
        # Every sample has a point within this shell, so no smaller weight than its can lead.
        surely = int(np.searchsorted(np.cumsum(shells.mass, axis=1).min(axis=0), _NEVER / ns[0]))
        return np.moveaxis(np.array([self._at(shells, edges / h, p, ns, surely) for h in values]), 0, -1)

    def _at(self, shells: Shells, edges: Floats, p: int, ns: Floats, surely: int) -> Floats:
        """`edges` are in bandwidths. So far out that the nearest observation has nearly all the weight, the window
        counts as empty."""
        heights = self.kernel.shape((edges[1:] + edges[:-1]) / 2)
        inside = heights > math.exp(-min(40 + 8 * p, 300))
        centre: Floats
        moments, centre = np.zeros((4, len(shells.mass), len(ns))), np.zeros(len(shells.mass))
        if inside.any():
            end = np.flatnonzero(inside)[-1] + 1
            least = heights[: surely + 1].min() if inside[: surely + 1].all() else heights[inside].min()
            centre = _add_windows(
                Shells(*(part[:, :end] for part in shells)), (heights * inside)[:end], least, ns, moments
            )
        outside = np.flatnonzero(~inside)
        _add_nearest(*shells, shells.mass @ inside, outside, self._falls(edges, outside), centre, ns, moments)
        mean, square, noise, empty = moments
        return np.stack([centre[:, None] + mean, square - mean**2, noise, empty * self.kernel.has_edge])

    def _falls(self, edges: Floats, shells: Ints) -> Floats:
        """By how much log K falls across each of these shells; without end, where K is zero."""
        near, far = edges[shells], edges[shells + 1]
        falls = np.log(self.kernel.relative(near, near) / self.kernel.relative(far, near))
        return np.where((falls > 0) & (not self.kernel.has_edge), falls, np.inf)


def _add_windows(shells: Shells, heights: Floats, least: float, ns: Floats, moments: Floats) -> Floats:
    """Add the three integrals to `moments`. They are taken about the bias at infinite n, which is returned: about
    zero, the variance from the design would be lost beside it."""
    mass, gap, square, noise = shells
    weight = mass @ heights
    centre = np.nan_to_num(gap @ heights / weight)[:, None]
    centred = gap - centre * mass
    centred_square = square - centre * (gap + centred)
    first, last = math.log(_RARE / max(ns[-1] * weight.max(), 1)), 4 - math.log(min(least, 1))
    missed, once, twice = _powers_of_y(heights, np.exp(_STEP * np.arange(first // _STEP, last / _STEP)))
    _integrate(mass @ missed, centred @ once, centred_square @ twice, noise @ twice, ns, moments)
    return centre[:, 0]


@compiled
def _powers_of_y(heights: Floats, t: Floats) -> Floats:
    """(3, heights, t): 1 - exp(-y), y exp(-y) and y^2 exp(-y), for y = height * t."""
    out = np.zeros((3, len(heights), len(t)))
    for i in range(len(heights)):
        for j in range(len(t)):
            y = heights[i] * t[j]
            if y > 60:
                out[0, i, j] = 1.0
            elif y > 1e-100:  # Subnormal numbers would slow the products.
                missed = y * (1 - y * (1 / 2 - y * (1 / 6))) if y < 1e-3 else -math.expm1(-y)
                once = y * (1 - missed) if y < 10 else y * math.exp(-y)
                out[0, i, j], out[1, i, j], out[2, i, j] = missed, once, y * once
    return out


@compiled
def _integrate(missing: Floats, gap: Floats, square: Floats, noise: Floats, ns: Floats, moments: Floats) -> None:
    """The four are (queries, values of t); `missing` is 1 - phi."""
    logs, pairs = np.empty(missing.shape[1]), np.empty(missing.shape[1])
    for q in range(len(missing)):
        for t in range(len(logs)):
            share = min(missing[q, t], 1 - 1e-15)
            logs[t] = _minus_log_of_rest(share)
            pairs[t] = gap[q, t] ** 2 / (1 - share)
        start = 0
        for j in range(len(ns) - 1, -1, -1):
            n, least = ns[j], _RARE * min(1 / ns[j], logs[-1])
            while start < len(logs) and logs[start] < least:
                start += 1
            mean = second = variance = 0.0
            for t in range(np.uint64(start), np.uint64(len(logs))):
                x = (n - 1) * logs[t]
                if x - logs[t] > _NEVER:
                    break
                others_miss = 1 - _one_less_exp(x)
                mean += gap[q, t] * others_miss
                second += (square[q, t] + (n - 1) * pairs[t]) * others_miss
                variance += noise[q, t] * others_miss
            moments[0, q, j], moments[1, q, j] = n * _STEP * mean, n * _STEP * second
            moments[2, q, j] = n * _STEP * variance


@compiled
def _add_nearest(
    mass: Floats, gap: Floats, square: Floats, noise: Floats, in_window: Floats, outside: Ints, falls: Floats,
    centre: Floats, ns: Floats, moments: Floats,
) -> None:  # fmt: skip
    """The nearest observation lies beyond a ball of mass F with chance (1 - F)^n. Under a kernel with no edge, a
    second as near shares the weight, which takes off as much variance as there are observations per unit of log K."""
    beyond = np.empty(len(ns))
    for q in range(len(mass)):
        covered, likely = min(in_window[q], 1.0), len(ns)
        for j in range(len(ns)):
            beyond[j] = moments[3, q, j] = math.exp(ns[j] * math.log1p(-covered))
        for i in range(len(outside)):
            while likely and beyond[likely - 1] < 1e-10:
                likely -= 1
            if not likely:
                break
            shell = mass[q, outside[i]]
            if shell <= 0:
                continue
            hazard = _minus_log_of_rest(shell / max(1 - covered, shell))
            mean, variance = gap[q, outside[i]] / shell, noise[q, outside[i]] / shell
            spread, offset, crowding = square[q, outside[i]] / shell - mean**2, mean - centre[q], shell / falls[i]
            for j in range(likely):
                chance, alone = beyond[j] * _one_less_exp(ns[j] * hazard), 1 - ns[j] * crowding
                beyond[j] -= chance
                moments[0, q, j] += chance * offset
                moments[1, q, j] += chance * (offset**2 + alone * spread)
                moments[2, q, j] += chance * alone * variance
            covered += shell


@inlined
def _minus_log_of_rest(share: float) -> float:
    """-log(1 - share). Most arguments of these two are small, where a series is much quicker."""
    return share * (1 + share * (1 / 2 + share * (1 / 3))) if share < 3e-3 else -math.log1p(-min(share, 1 - 1e-15))


@inlined
def _one_less_exp(x: float) -> float:
    """1 - exp(-x)."""
    return x * (1 - x * (1 / 2 - x * (1 / 6 - x * (1 / 24 - x * (1 / 120))))) if x < 0.15 else 1 - math.exp(-x)


@dataclass(frozen=True)
class NeighbourFormula:
    """The ball that reaches the next neighbour has a Beta(k + 1, n - k) mass, and the k are independent within it."""

    def cuts(self, values: Floats) -> Floats:
        return values[:0]

    def narrowest(self, value: float, n: float, p: int) -> tuple[float, float]:
        return 0.0, min(value / n, 1.0)

    def errors(self, shells: Shells, edges: Floats, p: int, ns: Floats, values: Floats) -> Floats:
        n, k = np.meshgrid(ns, values, indexing="ij")
        possible = k <= n
        balls, chances = _beta_rule(k[possible] + 1, (n - k)[possible])
        within = np.pad(np.cumsum(shells, axis=2), ((0, 0), (0, 0), (1, 0)))
        found = np.full((4, len(shells.mass), *n.shape), np.nan)
        found[:, :, possible] = _over_balls(packed(within), balls, chances, k[possible])
        return found


def _beta_rule(a: Floats, b: Floats) -> tuple[Floats, Floats]:
    """Nodes and weights for Beta(a, b), even in the log-odds. With b = 0 the ball is the whole design."""
    a, whole, b = a[:, None], b[:, None] == 0, np.maximum(b[:, None], 1)
    share = a / (a + b)
    steps = np.where(a <= b, 1, -1) * _BETA_NODES * np.sqrt(1 / a + 1 / b)  # The long tail is on the lesser's side.
    growth = share * np.expm1(steps)
    chances = np.exp(a * steps - (a + b) * np.log1p(growth))
    return np.where(whole, 1.0, share * np.exp(steps) / (1 + growth)), chances / chances.sum(axis=1, keepdims=True)


@compiled
def _over_balls(within: Floats, balls: Floats, chances: Floats, ks: Floats) -> Floats:
    """`within` (4, queries, edges) holds the shells' sums up to each edge."""
    out, means = np.zeros((4, within.shape[1], len(ks))), np.empty(balls.shape[1])
    for q in range(within.shape[1]):
        mass, s = within[0, q], 1
        for j in range(len(ks)):
            for i in range(len(means)):
                ball = min(balls[j, i], mass[-1])
                while mass[s] < ball:
                    s += 1
                while mass[s - 1] >= ball:
                    s -= 1
                far = (ball - mass[s - 1]) / (mass[s] - mass[s - 1])
                near = 1 - far
                means[i] = (near * within[1, q, s - 1] + far * within[1, q, s]) / ball
                square = (near * within[2, q, s - 1] + far * within[2, q, s]) / ball
                out[0, q, j] += chances[j, i] * means[i]
                out[1, q, j] += chances[j, i] * (square - means[i] ** 2) / ks[j]
                out[2, q, j] += chances[j, i] * (near * within[3, q, s - 1] + far * within[3, q, s]) / ball / ks[j]
            for i in range(len(means)):
                out[1, q, j] += chances[j, i] * (means[i] - out[0, q, j]) ** 2
    return out
