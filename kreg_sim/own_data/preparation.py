"""What a rule needs to know of awkward data before it searches: scales, far outliers and copied rows."""

import numpy as np
from scipy.sparse import csr_array

from kreg_sim.arrays import Bools, Floats, Ints
from kreg_sim.smoothing.neighbours import nearest
from kreg_sim.smoothing.sorting import sorted_order

Rows = tuple[Floats, Floats, Floats | None]  # x, y and the masses
_EXACT = 1e-10  # what rounding leaves of a perfect correlation
_FAR = 10  # scales from the median
# A few rows that repeat, or many repeats of the typical one, are a design and no accident.
_FEWEST_DISTINCT, _MOST_COPIES = 10, 4


def column_scales(x: Floats) -> Floats:
    """Standard deviations after pulling in the outer 5% at each end, so that an outlier cannot move them."""
    outer = min(max(len(x) // 20, 1), (len(x) - 1) // 3)
    low, high = (np.partition(x, rank, axis=0)[rank] for rank in (outer, -1 - outer))
    scales = np.clip(x, low, high).std(axis=0)
    for j in np.flatnonzero(low == high):  # Nearly all its values are one.
        steps = np.abs(x[:, j] - low[j])
        scales[j] = np.median(steps[steps > 0]) / 2 if steps.any() else 1.0
    return scales


def _scales_from_median(x: Floats) -> Floats:
    return (x - np.median(x, axis=0)) / column_scales(x)


def far_rows(x: Floats, in_columns: int) -> Bools:
    """Those that are far out in at least this many columns; none, if a column would be constant without them."""
    is_far = (np.abs(_scales_from_median(x)) > _FAR).sum(axis=1) >= in_columns
    if is_far.any() and (is_far.all() or not np.ptp(x[~is_far], axis=0).all()):
        return np.zeros(len(x), bool)
    return is_far


def without_far_rows(x: Floats, y: Floats, mass: Floats | None) -> Rows:
    """No fit can predict a row that lies far from all others, and the attempt would swamp a criterion."""
    near = ~far_rows(x, in_columns=1)
    if near.all():
        return x, y, mass
    return x[near], y[near], None if mass is None else mass[near]


def are_collinear(correlations: Floats) -> bool:
    return bool(np.linalg.eigvalsh(correlations)[0] < _EXACT)


def redundant_columns(x: Floats) -> Bools:
    """Those to which an additive model can give nothing of their own: an earlier column in other units, or a
    two-valued one that the other two-valued ones determine, as with a dummy for every category."""
    if x.shape[1] < 2:
        return np.zeros(x.shape[1], bool)
    # Pulled in, since one wild row would make any two columns look perfectly correlated.
    correlations = np.atleast_2d(np.corrcoef(np.clip(_scales_from_median(x), -_FAR, _FAR).T))
    is_redundant = np.array(np.tril(np.abs(correlations) > 1 - _EXACT, -1).any(axis=1))
    is_two_valued = ((x == x.min(axis=0)) | (x == x.max(axis=0))).all(axis=0)
    kept: list[int] = []
    for j in np.flatnonzero(is_two_valued & ~is_redundant).tolist():
        together = [*kept, j]
        if are_collinear(correlations[np.ix_(together, together)]):
            is_redundant[j] = True
        else:
            kept.append(j)
    return is_redundant


def merge_copies(x: Floats, y: Floats, mass: Floats | None) -> Rows:
    """A copy of a row would predict it perfectly and drive h to zero, so copies become one heavier row.
    Rows that repeat by design or by chance stay as they are."""
    order = sorted_order(x[:, 0])
    if np.diff(x[order, 0]).all():  # On a line, every later step is quicker for having the rows in order.
        return (x, y, mass) if x.shape[1] > 1 else (x[order], y[order], None if mass is None else mass[order])
    rows, row_of, counts = np.unique(np.column_stack([x, y]), axis=0, return_inverse=True, return_counts=True)
    is_a_design = x.shape[1] < len(rows) < _FEWEST_DISTINCT or np.median(counts) > _MOST_COPIES
    if counts.max() == 1 or is_a_design or not _more_than_chance(rows[:, :-1], rows[:, -1], counts):
        return x, y, mass
    merged = np.bincount(row_of.ravel(), mass)
    return rows[:, :-1], rows[:, -1], merged / merged.mean() if np.ptp(merged) else None


def _more_than_chance(x: Floats, y: Floats, counts: Ints) -> bool:
    """Whether rows with one x share their y far more often than rows with neighbouring x do."""
    is_new: Bools = np.append(True, (x[1:] != x[:-1]).any(axis=1))
    places, place_of = x[is_new], np.cumsum(is_new) - 1
    if len(places) < 2:
        return False
    if len(places) == len(x):  # No x has two different y.
        return True
    table = csr_array((counts * 1.0, (place_of, np.unique(y, return_inverse=True)[1])))
    sizes = table.sum(axis=1)
    scaled = places / column_scales(places)
    beside = np.concatenate([points[:, 0] for _, _, points in nearest(scaled, scaled, 1, leave_out=True, ties=False)])
    chance = (table * table[beside]).sum() / (sizes @ sizes[beside])
    pairs, equal_pairs = sizes @ (sizes - 1) / 2, counts @ (counts - 1) / 2
    expected = chance * pairs
    is_far_more = equal_pairs > min(3 * expected, (expected + pairs) / 2)
    return bool(is_far_more and equal_pairs > expected + 3 * np.sqrt(expected * (1 - chance)))
