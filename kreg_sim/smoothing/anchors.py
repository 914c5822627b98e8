"""Keeping an additive model's components tame where a column has no data.

A local polynomial runs wild there. So in a wide gap a component goes straight from one side to the other, and
beyond the data it goes on along the line from the column's median to its end. Either way it is a combination of
its values at two observations, so the fit stays linear in y.
"""

from typing import NamedTuple

import numpy as np

from kreg_sim.arrays import Floats
from kreg_sim.smoothing.kernels import TIE
from kreg_sim.smoothing.sorting import sorted_order


class Anchors(NamedTuple):
    """The component at each place is (1 - share) f(near) + share f(far). Among the data, `near` is the place."""

    near: Floats
    far: Floats
    share: Floats


def anchors_of(x: Floats, shares: Floats, places: Floats, widest_gap: float) -> Anchors:
    """`shares` are the observations' weights, which sum to 1."""
    order = sorted_order(x)
    ranked = x[order]
    after = np.searchsorted(ranked, places)
    left, right = ranked[np.maximum(after - 1, 0)], ranked[np.minimum(after, len(x) - 1)]
    in_a_gap = (right - left > widest_gap) & (places < right)
    near, far = np.where(in_a_gap, left, places), np.where(in_a_gap, right, places)
    median = ranked[np.searchsorted(np.cumsum(shares[order]), 0.5 + TIE)]
    for end, other_end, beyond in (
        (ranked[0], ranked[-1], places < ranked[0]),
        (ranked[-1], ranked[0], places > ranked[-1]),
    ):
        near[beyond], far[beyond] = end, other_end if median == end else median
    return Anchors(near, far, np.divide(places - near, far - near, out=np.zeros(len(places)), where=far != near))
