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

from kreg_sim.arrays import Floats, Ints
from kreg_sim.compiled import LANES, apart, compiled, item, load, splat, store
from kreg_sim.smoothing.kernel_constants import kernel_spread
from kreg_sim.smoothing.kernels import Kernel
from kreg_sim.theory.exact.integrals import NEVER, add_nearest, add_windows
from kreg_sim.theory.exact.shells import Shells

# In standard deviations of the log-odds. With this many observations on either side of the ball, fewer will do.
_BETA_NODES, _NORMAL_NODES, _NEARLY_NORMAL = np.linspace(-11, 6, 35), np.linspace(-5, 5, 11), 1000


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
        surely = int(np.searchsorted(np.cumsum(shells.mass, axis=1).min(axis=0), NEVER / ns[0]))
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
            centre = add_windows(shells, (heights * inside)[:end], least, ns, moments)
        outside = np.flatnonzero(~inside)
        add_nearest(*shells, shells.mass @ inside, outside, self._falls(edges, outside), centre, ns, moments)
        mean, square, noise, empty = moments
        return np.stack([centre[:, None] + mean, square - mean**2, noise, empty * self.kernel.has_edge])

    def _falls(self, edges: Floats, shells: Ints) -> Floats:
        """By how much log K falls across each of these shells; without end, where K is zero."""
        near, far = edges[shells], edges[shells + 1]
        falls = np.log(self.kernel.relative(near, near) / self.kernel.relative(far, near))
        return np.where((falls > 0) & (not self.kernel.has_edge), falls, np.inf)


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
        within = np.pad(np.cumsum(np.stack(shells, axis=2), axis=1), ((0, 0), (1, 0), (0, 0)))
        found = np.full((4, len(shells.mass), *n.shape), np.nan)
        found[3, :, possible] = 0.0
        is_narrow = np.minimum(k, n - k) >= _NEARLY_NORMAL
        for some, nodes in ((possible & ~is_narrow, _BETA_NODES), (is_narrow, _NORMAL_NODES)):
            balls, chances = _beta_rule(k[some] + 1, (n - k)[some], nodes)
            found[:3, :, some] = _over_balls(within, balls, chances, k[some])
        return found


def _beta_rule(a: Floats, b: Floats, nodes: Floats) -> tuple[Floats, Floats]:
    """Nodes and weights for Beta(a, b), even in the log-odds. With b = 0 the ball is the whole design."""
    a, whole, b = a[:, None], b[:, None] == 0, np.maximum(b[:, None], 1)
    share = a / (a + b)
    steps = np.where(a <= b, 1, -1) * nodes * np.sqrt(1 / a + 1 / b)  # The long tail is on the lesser's side.
    growth = share * np.expm1(steps)
    chances = np.exp(a * steps - (a + b) * np.log1p(growth))
    return np.where(whole, 1.0, share * np.exp(steps) / (1 + growth)), chances / chances.sum(axis=1, keepdims=True)


@compiled
def _over_balls(within: Floats, balls: Floats, chances: Floats, ks: Floats) -> Floats:
    """`within` (queries, edges, 4) holds the shells' sums up to each edge."""
    out, means = np.empty((3, len(within), len(ks))), np.empty((balls.shape[1], LANES))
    for q in range(len(within)):
        sums, whole, edge = within[q], within[q, -1, 0], 1
        for j in range(len(ks)):
            average = splat(0.0)
            for i in range(len(means)):
                ball = min(balls[j, i], whole)
                while item(sums, edge * LANES) < ball:
                    edge += 1
                while item(sums, (edge - 1) * LANES) >= ball:
                    edge -= 1
                inner, outer = load(sums, (edge - 1) * LANES), load(sums, edge * LANES)
                below, above = item(sums, (edge - 1) * LANES), item(sums, edge * LANES)
                in_the_ball = (inner + (outer - inner) * splat((ball - below) / (above - below))) / splat(ball)
                store(means, i * LANES, in_the_ball)
                average += splat(chances[j, i]) * in_the_ball
            _, mean, square, noise = apart(average)
            between_balls = 0.0
            for i in range(len(means)):
                between_balls += chances[j, i] * (means[i, 1] - mean) ** 2
            within_a_ball = square - mean**2 - between_balls
            out[0, q, j], out[1, q, j], out[2, q, j] = mean, between_balls + within_a_ball / ks[j], noise / ks[j]
    return out
