"""What is kept of a block's replicates, in memory that does not grow with their number.

A replicate gives, for each signal, tuning and query, an error m (the fit less the truth; with the noise
integrated out, its mean given the design) and v (the variance that unit noise adds; where the noise is drawn,
the square of the smoothed noise). Replicate i also adds to group i mod 32, for the jackknife.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from kreg_sim.arrays import Bools, Floats, Ints
from kreg_sim.compiled import LANES, compiled, load, splat, subroutine, total

GROUPS = 32
# The lines of `Moments.sums`. d and e are m and v less their values in the first replicate, which keeps the
# powers from cancelling. TEST is the squared error against a fresh response.
D, D2, D3, D4, E, E2, DE, D2E, DEGENERATE, TEST, TEST2 = range(11)
_TILE = 256


class Failure(NamedTuple):
    replicate: int
    signal: int
    message: str


@dataclass(frozen=True)
class Outcomes:
    """A batch of replicates. Signal s has fits[fit_rows[s]] and variances[variance_rows[s]]."""

    fits: Floats  # (rows, replicates, tunings, queries)
    fit_rows: Ints
    variances: Floats
    variance_rows: Ints
    degenerate: Bools  # (replicates, tunings, queries)
    unconverged: Bools | None = None  # (replicates, tunings)
    fresh: Floats | None = None  # (signals, replicates, queries): the noise of new responses


@dataclass(frozen=True)
class Moments:
    count: int
    queries: Floats  # (queries, p)
    truth: Floats  # (signals, queries)
    floor: Floats  # (signals, queries): the variance of unit noise
    first: Floats  # (2, signals, tunings, queries): m and v in the first replicate
    sums: Floats  # (9 or 11, signals, tunings, queries)
    # (groups, signals, tunings, queries): sums of m. Needed only to add replicates; see `closed`.
    group_errors: Floats | None
    group_averages: Floats  # (groups, 3, signals, tunings): sums of the averages over queries of m^2, v and TEST
    peaks: Floats  # (2, signals, tunings): the largest such averages of m^2 and v
    unconverged: Floats  # (tunings,)
    choices: Floats  # (replicates, 2), for a rule: the value chosen, and 1 if the search stopped at a limit
    curves: Floats  # (points, 3), for a rule's first replicates: replicate, value tried, criterion
    failures: tuple[Failure, ...] = ()
    rest_norms: Floats | None = None

    def merged(self, later: "Moments") -> "Moments":
        """With the replicates that come next."""
        assert self.group_errors is not None and later.group_errors is not None
        count = self.count + later.count

        def add(mine: Floats, theirs: Floats) -> Floats:
            both = np.zeros((min(count, GROUPS), *mine.shape[1:]))
            both[: len(mine)] = mine
            for group, values in enumerate(theirs):
                both[(self.count + group) % GROUPS] += values
            return both

        return replace(
            self,
            count=count,
            sums=self.sums + _recentred(later.sums, later.count, *(later.first - self.first)),
            group_errors=add(self.group_errors, later.group_errors),
            group_averages=add(self.group_averages, later.group_averages),
            peaks=np.maximum(self.peaks, later.peaks),
            unconverged=self.unconverged + later.unconverged,
            choices=np.concatenate([self.choices, later.choices]),
            curves=np.concatenate([self.curves, later.curves]),
            failures=self.failures + later.failures,
            rest_norms=None,
        )

    def closed(self) -> "Moments":
        """Without the bulky group sums, but with what the jackknife needs of them: for each group, the
        average over queries of (the sum of m outside that group)^2."""
        if self.group_errors is None:
            return self
        rest = self.group_errors.sum(axis=0) - self.group_errors
        return replace(self, group_errors=None, rest_norms=np.einsum("...q,...q", rest, rest) / rest.shape[-1])


def _recentred(sums: Floats, count: int, a: Floats, b: Floats) -> Floats:
    """The same sums for d + a and e + b."""
    d, d2, d3, d4, e, e2, de, d2e = sums[: D2E + 1]
    out = sums.copy()
    out[D] = d + count * a
    out[D2] = d2 + a * (d + out[D])
    out[D3] = d3 + a * (3 * d2 + a * (3 * d + count * a))
    out[D4] = d4 + a * (4 * d3 + a * (6 * d2 + a * (4 * d + count * a)))
    out[E] = e + count * b
    out[E2] = e2 + b * (e + out[E])
    out[DE] = de + a * e + b * out[D]
    out[D2E] = d2e + a * (2 * de + a * e) + b * out[D2]
    return out


class Accumulator:
    """Adds up consecutive batches of one task."""

    def __init__(self, truth: Floats, tunings: int, count: int, sampled: bool) -> None:
        shape = len(truth), tunings, truth.shape[1]
        self.truth, self.count = truth, 0
        self.first, self.sums = np.empty((2, *shape)), np.zeros((TEST2 + 1 if sampled else TEST, *shape))
        self.group_errors = np.zeros((min(count, GROUPS), *shape))
        self.group_averages = np.zeros((min(count, GROUPS), 3, *shape[:2]))
        self.peaks, self.unconverged = np.zeros((2, *shape[:2])), np.zeros(tunings)

    def add(self, outcomes: Outcomes) -> None:
        if self.count == 0:
            self.first[0] = outcomes.fits[outcomes.fit_rows, 0] - self.truth[:, None]
            self.first[1] = outcomes.variances[outcomes.variance_rows, 0]
        for s, (row, variance_row) in enumerate(zip(outcomes.fit_rows, outcomes.variance_rows, strict=True)):
            fits, variances = (
                np.ascontiguousarray(outcomes.fits[row]),
                np.ascontiguousarray(outcomes.variances[variance_row]),
            )
            fresh = np.empty((0, 0)) if outcomes.fresh is None else outcomes.fresh[s]
            _add_signal(
                fits, variances, fresh, self.truth[s], s, self.count, self.first, self.sums, self.group_errors,
                self.group_averages, self.peaks,
            )  # fmt: skip
        if outcomes.degenerate.any():
            self.sums[DEGENERATE] += outcomes.degenerate.sum(axis=0, dtype=np.int16)
        if outcomes.unconverged is not None:
            self.unconverged += outcomes.unconverged.sum(axis=0)
        self.count += len(outcomes.degenerate)


@compiled
def _add_signal(
    fits: Floats, variances: Floats, fresh: Floats, truth: Floats, s: int, done: int, first: Floats, sums: Floats,
    group_errors: Floats, group_averages: Floats, peaks: Floats,
) -> None:  # fmt: skip
    replicates, tunings, queries = fits.shape
    # Local scratch space at fixed strides is what lets the compiler vectorise the inner loops.
    tile, averages = np.empty(16 * _TILE), np.empty((replicates, 3))
    for t in range(tunings):
        averages.fill(0.0)
        for start in range(0, queries, _TILE):
            stop = min(start + _TILE, queries)
            size, target = stop - start, truth[start:stop]
            first_m, first_v = first[0, s, t, start:stop], first[1, s, t, start:stop]
            for line in range(len(sums)):
                for q in range(size):
                    tile[line * _TILE + q] = 0.0
            for r in range(replicates):
                fit, v = fits[r, t, start:stop], variances[r, t, start:stop]
                group = group_errors[(done + r) % GROUPS, s, t, start:stop]
                for q in range(size):
                    m = fit[q] - target[q]
                    d, e = m - first_m[q], v[q] - first_v[q]
                    tile[D * _TILE + q] += d
                    tile[D2 * _TILE + q] += d * d
                    tile[D3 * _TILE + q] += d * d * d
                    tile[D4 * _TILE + q] += (d * d) * (d * d)
                    tile[E * _TILE + q] += e
                    tile[E2 * _TILE + q] += e * e
                    tile[DE * _TILE + q] += d * e
                    tile[D2E * _TILE + q] += d * d * e
                    tile[12 * _TILE + q], tile[13 * _TILE + q], tile[14 * _TILE + q] = m * m, v[q], m
                for q in range(size):
                    group[q] += tile[14 * _TILE + q]
                if len(fresh):
                    noise = fresh[r, start:stop]
                    for q in range(size):
                        tile[14 * _TILE + q] = test = (tile[14 * _TILE + q] - noise[q]) ** 2
                        tile[TEST * _TILE + q] += test
                        tile[TEST2 * _TILE + q] += test * test
                for kind in range(3 if len(fresh) else 2):
                    averages[r, kind] += _sum(tile, (12 + kind) * _TILE, size) / queries
            for line in range(len(sums)):
                kept = sums[line, s, t, start:stop]
                for q in range(size):
                    kept[q] += tile[line * _TILE + q]
        for r in range(replicates):
            for kind in range(3):
                group_averages[(done + r) % GROUPS, kind, s, t] += averages[r, kind]
            for kind in range(2):
                peaks[kind, s, t] = max(peaks[kind, s, t], averages[r, kind])


@subroutine
def _sum(values: Floats, start: int, size: int) -> float:
    whole, even, odd = size - size % (2 * LANES), splat(0.0), splat(0.0)
    for i in range(start, start + whole, 2 * LANES):
        even, odd = even + load(values, i), odd + load(values, i + LANES)
    result = total(even + odd)
    for i in range(start + whole, start + size):
        result += values[i]
    return result
