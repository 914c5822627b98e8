"""test error = noise + bias^2 + variance, estimated from a block's moments.

Over R replicates, with s2 the sample variance of m:

    bias2 = mean(m)^2 - s2 / R         unbiased, and so sometimes negative
    variance = s2 + sigma^2 mean(v)    with the noise integrated out; s2 alone where it is drawn
    mse = bias2 + variance
"""

from dataclasses import dataclass

import numpy as np

from kreg_sim.arrays import Floats
from kreg_sim.simulation.blocks import Block, Members
from kreg_sim.simulation.moments import D2, D2E, D3, D4, DE, DEGENERATE, E2, GROUPS, TEST, TEST2, D, E, Moments

QUANTITIES = ("bias2", "variance", "mse", "test_error", "variance_noise", "variance_design")


@dataclass(frozen=True)
class Decomposition:
    """For the cells that a block serves, each with its sigma."""

    block: Block
    moments: Moments
    members: Members
    sigma: Floats

    def _of_cells(self, array: Floats, per_query: bool = False) -> Floats:
        """From (..., signals, tunings) to (..., cells), with any axis of queries after those."""
        signals, tunings = self.members.signals, self.members.tunings
        return array[..., signals, tunings, :] if per_query else array[..., signals, tunings]

    def _split(
        self, square: Floats, s2: Floats, v: Floats, test: Floats, floor: Floats, scale: Floats
    ) -> dict[str, Floats]:
        """From the means of m^2, v and the test error."""
        noise = scale * v
        integrated = 0 if self.block.sampled else noise
        return {
            "bias2": square - s2,
            "variance": s2 + integrated,
            "mse": square + integrated,
            "test_error": test if self.block.sampled else scale * floor + square + noise,
            "variance_noise": noise,
            "variance_design": s2 - noise if self.block.sampled else s2,
        }

    def pointwise(self, errors: bool = True) -> dict[str, Floats]:
        """(cells, queries). Standard errors come from the moments at each query."""
        count, scale = self.moments.count, self.sigma[:, None] ** 2
        means, first = self._of_cells(self.moments.sums, True) / count, self._of_cells(self.moments.first, True)
        d, e, floor = means[D], means[E], self.moments.floor[self.members.signals]
        bias, v, spread = first[0] + d, first[1] + e, np.maximum(means[D2] - d * d, 0)
        s2 = spread * count / max(count - 1, 1)
        values = self._split(bias**2 + spread, s2, v, means[TEST] if self.block.sampled else v, floor, scale)
        values["degenerate"], values["noise_variance"] = means[DEGENERATE], scale * floor
        values["truth"] = self.moments.truth[self.members.signals]
        values["mean_fit"], values["unit_variance"] = values["truth"] + bias, v / floor
        if not errors:
            return values
        third = means[D3] - d * (3 * means[D2] - 2 * d * d)
        fourth = means[D4] - d * (4 * means[D3] - d * (6 * means[D2] - 3 * d * d))
        with_d = means[DE] - d * e
        with_d2 = means[D2E] - means[D2] * e - 2 * d * with_d
        of_v = scale**2 * (means[E2] - e * e)
        # The variances, for one replicate, of what each estimate averages.
        few = 2 * spread**2 / max(count - 1, 1)  # What estimating the mean adds to the error of s2.
        of_s2 = fourth - spread**2 + few
        of_variance = of_s2 if self.block.sampled else of_s2 + 2 * scale * with_d2 + of_v
        of_mse = of_variance - few + 4 * bias * (bias * spread + third + (0 if self.block.sampled else scale * with_d))
        variances = {
            "bias2": 4 * np.maximum(values["bias2"], 0) * spread + few,
            "variance": of_variance,
            "mse": of_mse,
            "test_error": means[TEST2] - means[TEST] ** 2 if self.block.sampled else of_mse,
            "variance_noise": of_v,
            "variance_design": of_s2 - 2 * scale * with_d2 + of_v if self.block.sampled else of_s2,
        }
        return values | {
            f"{name}_se": np.sqrt(np.maximum(value, 0) / max(count - 1, 1)) for name, value in variances.items()
        }

    def averages(self) -> tuple[dict[str, Floats], Floats]:
        """Each cell's averages over its queries, and (cells, quantities, groups): those without each group."""
        values = {name: value.mean(axis=1) for name, value in self.pointwise(errors=False).items()}
        estimates = np.stack([values[name] for name in QUANTITIES], axis=1)
        left_out = np.repeat(estimates[:, :, None], GROUPS, axis=2)
        moments, count, scale = self.moments.closed(), self.moments.count, self.sigma**2
        sums = self._of_cells(moments.group_averages)
        if count > 1:
            assert moments.rest_norms is not None
            rest = (count - np.bincount(np.arange(count % GROUPS), minlength=GROUPS) - count // GROUPS)[
                : len(sums), None
            ]
            square, v, test = (sums.sum(axis=0) - sums).swapaxes(0, 1) / rest
            if count > 2:
                s2 = (square - self._of_cells(moments.rest_norms) / rest**2) * rest / (rest - 1)
            else:  # One replicate has no variance; these two values give s2 its normal-theory error.
                s2 = (sums[:, 0].mean(axis=0) - values["bias2"]) * (1 + np.sqrt(2) * np.array([[1], [-1]]))
            parts = self._split(square, s2, v, test, moments.floor[self.members.signals].mean(axis=1), scale)
            stacked = np.stack([parts[name].T for name in QUANTITIES], axis=1)
            left_out[:, :, : len(sums)] += stacked - stacked.mean(axis=2, keepdims=True)
        errors = jackknife_error(left_out, count)
        values |= {f"{name}_se": errors[:, position] for position, name in enumerate(QUANTITIES)}
        # The jackknife shrinks with the mean error, but an estimate below zero is off by at least its own size.
        values["bias2_se"] = np.maximum(values["bias2_se"], -values["bias2"])
        peaks = self._of_cells(moments.peaks)
        largest = peaks[0] if self.block.sampled else np.maximum(peaks[0], scale * peaks[1])
        values["largest_share"] = largest / np.where(values["mse"] > 0, count * values["mse"], np.inf)
        return values, left_out


def jackknife_error(left_out: Floats, replicates: int) -> Floats:
    """The standard error of a statistic, from its values (..., groups) without each group."""
    groups = min(replicates, GROUPS)
    values = left_out[..., :groups] - left_out[..., :1]
    return np.sqrt((groups - 1) * values.var(axis=-1))
