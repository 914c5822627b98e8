"""test error = noise + bias^2 + variance, estimated from a block's tally.

With m the error of a fit, v the variance that unit noise adds to it, and s2 the sample variance of m:

    bias2 = mean(m^2) - s2             unbiased, and so sometimes negative
    variance = s2 + sigma^2 mean(v)    with the noise integrated out; s2 alone where it is drawn
    mse = bias2 + variance

At a point, s2 is over all the replicates. In an average it is over each set, whose replicates share their points.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from kreg_sim import jackknife
from kreg_sim.arrays import Floats
from kreg_sim.simulation.blocks import Block
from kreg_sim.simulation.moments import Moments
from kreg_sim.simulation.outcomes import MEASURE, Measured
from kreg_sim.simulation.planning import Members
from kreg_sim.simulation.sets import set_of
from kreg_sim.simulation.tally import Tally

QUANTITIES = ("bias2", "variance", "mse", "test_error", "variance_noise", "variance_design")


def split(means: Measured, sigma2: Floats, sampled: bool) -> Measured:
    """The quantities, from the means that outcomes.py names."""
    square, spread, noise = means["square"], means["spread"], sigma2 * means["noise"]
    integrated = 0 if sampled else noise
    variance, mse = spread + integrated, square + integrated
    test_error = means["test"] if sampled else sigma2 * means["floor"] + mse
    design = spread - noise if sampled else spread
    return dict(zip(QUANTITIES, (square - spread, variance, mse, test_error, noise, design), strict=True))


@dataclass(frozen=True)
class Decomposition:
    """For some of the cells that a block serves."""

    block: Block
    tally: Tally
    members: Members

    @cached_property
    def _sigma2(self) -> Floats:
        """(cells, 1)."""
        return np.array(self.members.sigmas)[:, None] ** 2

    def _of_cells(self, arrays: Measured) -> Measured:
        """From (responses, tunings, ...) to (cells, ...)."""
        # Dropping a replicate would change what is measured, so a cell with a failure has no numbers.
        failed = np.isin(self.members.responses, [failure.response for failure in self.tally.failures])
        chosen = {}
        for name, array in arrays.items():
            whole = np.broadcast_to(array, (len(self.block.responses), len(self.block.tunings), *array.shape[2:]))
            chosen[name] = whole[self.members.responses, self.members.tunings]
            chosen[name][failed] = np.nan
        return chosen

    @cached_property
    def _group_sizes(self) -> Floats:
        return self.tally.all_groups()["weight"][0, 0]

    @cached_property
    def _means(self) -> Measured:
        """(cells, 1 + GROUPS): over all the replicates, and then without each group."""
        totals = {name: jackknife.totals_without(sums) for name, sums in self.tally.all_groups().items()}
        with np.errstate(all="ignore"):
            means = self._of_cells({name: total / totals["weight"] for name, total in totals.items()})
        if "spread" not in means:
            means["spread"] = self._spread_at_a_point(means, counts=totals["weight"][0, 0])
        return means

    def _spread_at_a_point(self, means: Measured, counts: Floats) -> Floats:
        # The moments are centred, so they keep their precision beside a large bias.
        s2 = self._moments.covariance("error", "error")
        if self.tally.count <= 2:  # One replicate has no variance; these two values give s2 its normal-theory error.
            return s2 * (1 + np.sqrt(2) * np.pad([0, 1, -1], (0, jackknife.GROUPS - 2)))
        left_out = (means["square"] - means["error"] ** 2) * counts / (counts - 1)
        return s2 + (left_out - left_out[:, :1])

    @cached_property
    def estimates(self) -> Measured:
        """Each quantity as jackknife.py has it, (cells, 1 + GROUPS)."""
        values = split(self._means, self._sigma2, self.block.sampled)
        values |= {name.removeprefix(MEASURE): mean for name, mean in self._means.items() if name.startswith(MEASURE)}
        if self.block.exact:
            return {name: np.repeat(value[:, :1], 1 + jackknife.GROUPS, axis=1) for name, value in values.items()}
        values |= {name: self._quantile(name, share) for name, share in self.block.quantiles.items()}
        return {name: jackknife.rescaled(value, self._group_sizes) for name, value in values.items()}

    def _quantile(self, name: str, share: float) -> Floats:
        """Leaving a group out moves it as far as the share below it moves, times the slope of the quantiles."""
        values, count = self._of_cells({name: self.tally.kept[name].swapaxes(1, 2)})[name], self.tally.count
        sets = range(count) if isinstance(self.block.at, tuple) else [set_of(r).number for r in range(count)]
        is_member = jackknife.membership(sets)
        reach = min(0.24, 2 * np.sqrt(share * (1 - share) / count))
        low, middle, high = np.quantile(values, [share - reach, share, share + reach], axis=1, keepdims=True)
        count_below = jackknife.totals_without((values <= middle) @ is_member)
        with np.errstate(all="ignore"):
            share_below = count_below / jackknife.totals_without(is_member.sum(axis=0))
        return middle - (share_below - share_below[:, :1]) * (high - low) / (2 * reach)

    def summary(self) -> Measured:
        """The summary's measured columns, (cells,)."""
        columns = jackknife.as_columns(self.estimates)
        # The jackknife shrinks with the mean error, but an estimate below zero is off by at least its own size.
        columns["bias2_se"] = np.maximum(columns["bias2_se"], -columns["bias2"])
        columns["noise_variance"] = self._sigma2[:, 0] * self._means["floor"][:, 0]
        columns["degenerate"] = self._means["degenerate"][:, 0]
        with np.errstate(divide="ignore"):
            columns["effective_points"] = 1 / self._means["unit"][:, 0]
        columns["largest_share"] = self._largest_share(columns["mse"])
        return columns

    def _largest_share(self, mse: Floats) -> Floats:
        peaks = self._of_cells(self.tally.peaks)
        largest = (
            peaks["square"] if self.block.sampled else np.maximum(peaks["square"], self._sigma2[:, 0] * peaks["noise"])
        )
        return largest / np.where(mse > 0, self._group_sizes.sum() * mse, np.inf)

    @cached_property
    def _moments(self) -> Moments:
        """(cells, points)."""
        moments = self.tally.moments
        return Moments(moments.count, self._of_cells(moments.means), self._of_cells(moments.products))

    def pointwise(self) -> Measured:
        """The pointwise table's measured columns, (cells, points)."""
        tally, moments, sigma2 = self.tally, self._moments, self._sigma2
        floor, truth = tally.floor[self.members.responses], tally.truth[self.members.responses]
        means = moments.means | {"spread": moments.covariance("error", "error"), "floor": floor}
        columns = split(means, sigma2, self.block.sampled)
        columns |= self._pointwise_errors(columns["bias2"], means["spread"])
        columns |= self._of_cells({"degenerate": tally.degenerate / moments.count})
        return columns | {"true_value": truth, "mean_fit": truth + means["error"], "noise_variance": sigma2 * floor}

    def _pointwise_errors(self, bias2: Floats, s2: Floats) -> Measured:
        """By the delta method: s2 moves as the mean of m^2 - 2 bias m does."""
        moments, sigma2, sampled = self._moments, self._sigma2, self.block.sampled
        variance_of, bias = moments.variance_of_mean, moments.means["error"]
        # What the square of the mean's own error adds to that of s2, and of bias2.
        second_order = 2 * s2**2 / (moments.count * max(moments.count - 1, 1))
        of_spread: dict[str, Floats | float] = {"square": 1.0, "error": -2 * bias}
        if sampled:
            of_variance, of_design = variance_of(**of_spread), variance_of(**of_spread, noise=-sigma2)
            of_mse, of_test = variance_of(square=1), variance_of(test=1)
        else:
            of_variance, of_design = variance_of(**of_spread, noise=sigma2), variance_of(**of_spread)
            of_mse = of_test = variance_of(square=1, noise=sigma2)
        variances = {
            "bias2": 4 * np.maximum(bias2, 0) * s2 / moments.count + second_order,
            "variance": of_variance + second_order,
            "mse": of_mse,
            "test_error": of_test,
            "variance_noise": variance_of(noise=sigma2),
            "variance_design": of_design + second_order,
        }
        return {f"{name}_se": np.sqrt(variance) for name, variance in variances.items()}
