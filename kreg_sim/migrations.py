"""Reading folders of format version 1, whose averages were over one fixed set of points."""

import re
from typing import Any

import numpy as np
import pandas as pd

from kreg_sim.analysis.exact import COLUMNS
from kreg_sim.analysis.tables import Measurements
from kreg_sim.arrays import Floats
from kreg_sim.jackknife import GROUPS, widening
from kreg_sim.simulation.blocks import Block
from kreg_sim.simulation.decomposition import QUANTITIES
from kreg_sim.simulation.moments import Moments
from kreg_sim.simulation.stores import FolderStore, decode_failures
from kreg_sim.simulation.tally import Tally


def plan_from_1(plan: dict[str, Any]) -> dict[str, Any]:
    return plan | {"study": plan["study"] | {"fixed_points": True}}


def measurements_from_1(tables: dict[str, pd.DataFrame], left_out: Floats, paired_mse: Floats) -> Measurements:
    summary = tables["summary"]
    replicates = summary["replicates"].to_numpy()
    return Measurements(
        estimates=_estimates(summary[list(QUANTITIES)].to_numpy(), left_out, replicates),
        paired_mse=_estimates(paired_mse[:, 0], paired_mse[:, 1:], replicates),
        exact=np.full((len(summary), len(QUANTITIES), 1 + GROUPS), np.nan),
        **tables | {"summary": summary.assign(**dict.fromkeys(COLUMNS, np.nan))},
    )


def _estimates(values: Floats, left_out: Floats, replicates: Floats) -> Floats:
    """`left_out` (cells, ..., GROUPS) was unscaled, and meant something only for as many groups as replicates."""
    groups = np.minimum(replicates, GROUPS).reshape(-1, *[1] * (left_out.ndim - 1))
    exists = np.arange(GROUPS) < groups
    centre = (left_out * exists).sum(axis=-1, keepdims=True) / groups
    effects = (left_out - centre) * exists * np.sqrt(1 - 1 / groups) * widening(groups)
    return np.concatenate([values[..., None], values[..., None] + effects], axis=-1)


class StoreOf1(FolderStore):
    """A block held sums of powers of d and e, which are m and v less their values in the first replicate."""

    def spelling(self, block: Block) -> str:
        """From which the block's file got its name."""
        text = re.sub(r"Option\(group='\w+', ", "Option(", repr(block)).removesuffix(", measures=())") + ")"
        return text.replace(", responses=(", ", signals=(").replace("Response(truth=", "Signal(truth=")

    def decode(self, block: Block, arrays: dict[str, Any]) -> Tally:
        tally = Tally(
            count=int(arrays["count"]),
            x=arrays["queries"],
            moments=_moments(arrays),
            degenerate=arrays["sums"][8],
            peaks=dict(zip(("square", "noise"), arrays["peaks"], strict=True)),
            failures=decode_failures(arrays["failures"]),
            **{name: arrays[name] for name in ("truth", "floor", "unconverged", "choices", "curves")},
        )
        tally.groups = _groups(arrays, tally)
        return tally


def _moments(arrays: dict[str, Any]) -> Moments:
    count, (first_m, first_v) = int(arrays["count"]), arrays["first"]
    d, d2, d3, d4, e, e2, de, d2e, _, *tests = arrays["sums"] / count
    # Covariances of d, d^2 and e. From them follow those of m = first + d and m^2 = first^2 + 2 first d + d^2.
    d_d, d_d2, d2_d2, d_e, d2_e = d2 - d * d, d3 - d * d2, d4 - d2 * d2, de - d * e, d2e - d2 * e
    means = {"error": first_m + d, "square": first_m**2 + 2 * first_m * d + d2, "noise": first_v + e}
    covariances = {
        "error error": d_d,
        "error square": 2 * first_m * d_d + d_d2,
        "square square": 4 * first_m**2 * d_d + 4 * first_m * d_d2 + d2_d2,
        "error noise": d_e,
        "noise square": 2 * first_m * d_e + d2_e,
        "noise noise": e2 - e * e,
    }
    if tests:
        means["test"], covariances["test test"] = tests[0], tests[1] - tests[0] ** 2
    return Moments(count, means, {pair: count * value for pair, value in covariances.items()})


def _groups(arrays: dict[str, Any], tally: Tally) -> dict[str, Floats]:
    count, moments = tally.count, tally.moments
    sizes = np.bincount(np.arange(count) % GROUPS, minlength=GROUPS) * 1.0

    def by_group(array: Floats) -> Floats:
        """From (groups that exist, signals, tunings) to (signals, tunings, GROUPS)."""
        return np.moveaxis(np.pad(array, ((0, GROUPS - len(array)), (0, 0), (0, 0))), 0, -1)

    def evenly(at_each_point: Floats) -> Floats:
        return at_each_point.mean(axis=-1, keepdims=True) * sizes

    groups = {name: by_group(arrays["group_averages"][:, i]) for i, name in enumerate(("square", "noise", "test"))}
    floor = tally.floor[:, None]
    groups |= {"weight": sizes[None, None], "floor": evenly(floor), "unit": evenly(moments.means["noise"] / floor)}
    groups |= {
        "degenerate": evenly(tally.degenerate / count),
        "spread": evenly(moments.covariance("error", "error")),
    }
    exists = sizes > 0
    if count > 2:
        # Give each group the sum that makes the others' mean the variance without it, as was saved.
        rest = count - sizes
        square = (groups["square"].sum(axis=-1, keepdims=True) - groups["square"]) / rest
        without = (square - by_group(arrays["rest_norms"]) / rest**2) * rest / (rest - 1)
        shares = -(without - without[..., exists].mean(axis=-1, keepdims=True)) * rest * exists
        groups["spread"] += shares - shares.sum(axis=-1, keepdims=True) * sizes / count
    elif count == 2:  # As in normal theory.
        groups["spread"] *= 1 + np.sqrt(2) * np.pad([1, -1], (0, GROUPS - 2))
    return groups
