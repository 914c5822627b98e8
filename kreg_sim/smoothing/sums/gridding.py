"""Gaussian sums on a line, in time linear in observations plus queries.

The data are spread onto a grid and the sums gathered from it, as bells.py says. An octave of bandwidths shares a
grid, and the next octave's is one more convolution of it. Steps are powers of two, so positions on the grid are exact
however far from the origin the data lie.
"""

import math

import numpy as np

from kreg_sim.arrays import Floats, Ints
from kreg_sim.compiled import LANES, compiled, load, splat, store, subroutine, total
from kreg_sim.smoothing.sorting import sorted_order
from kreg_sim.smoothing.sums.bells import CUTOFF, SPREAD, SPREAD_TAPS, SPREADING, bell, write_gathering, write_taps
from kreg_sim.smoothing.sums.request import Request, Sums

_MARGIN = 96  # grid steps around a run of queries: the widest gathering and one spreading
_GRID_AT_ONCE = 2**20
_RUN_STEPS = 2048
_TILE = 32
_NO_GRID = np.empty((0, 0, 0))
_COARSENING_TAPS = 64
_COARSENING = bell(_COARSENING_TAPS, 3 * SPREAD**2) / math.sqrt(1.5 * math.pi * SPREAD**2)


def fill_gridded_sums(request: Request, count: int, sums: Sums) -> None:
    """Fill the first `count` bandwidths."""
    order = sorted_order(request.queries[:, 0])
    q, rows, n = request.queries[order, 0], request.rows, request.n
    x, columns = request.x.reshape(len(request.x), -1), request.columns
    # One gathering for each bandwidth and kind of sum: K^2 is the Gaussian of deviation h / sqrt(2).
    kinds, positions = np.divmod(np.arange((1 + rows[-1, 0]) * count), count)
    deviations = request.bandwidths[positions] / np.sqrt(1 + kinds)
    steps = 2 ** np.floor(np.log2(deviations / (SPREAD * math.sqrt(2))))
    most_nodes = max(min(_GRID_AT_ONCE / columns[:, :, 0].size, 8 * n + 64 * len(q)), _RUN_STEPS)
    everything, of_queries = np.reshape(request.corners, (1, 2)), np.array([[q[0], q[-1]]])
    is_sorted, whole = False, (np.array([0, len(q)]), np.full((len(x), 1, 2), [0, n]))
    grids: dict[float, Floats] = {}  # by step, if they hold all the data and are quicker to coarsen than it to spread
    for step in sorted(set(steps.tolist())):
        chosen, extent = steps == step, float(everything[0, 1] - everything[0, 0])
        holds_all = extent / step < min(4 * n, most_nodes) and np.abs(everything).max() / step < 2**50
        if max(-q[0], q[-1]) / step > 2**51:  # The grid would be finer than the floats.
            sums.values[:, :, positions[chosen]] = np.nan
            continue
        if holds_all or (q[-1] - q[0]) / step + 2 * _MARGIN <= most_nodes:
            spans, (runs, sources) = everything if holds_all else of_queries, whole
        else:
            if not is_sorted:
                by_x = np.argsort(x, axis=1)
                x, columns = np.take_along_axis(x, by_x, 1), np.take_along_axis(columns, by_x[:, None], 2)
                is_sorted = True
            spans, runs, sources = _runs(x, q, step)
        grid = _spread_and_gather(
            x, columns, grids.get(step / 2, _NO_GRID), q, order, spans, runs, sources, step, deviations[chosen],
            kinds[chosen], positions[chosen], request.units, rows, sums.table,
        )  # fmt: skip
        grids = {step: grid} if holds_all else {}


def _runs(x: Floats, q: Floats, step: float) -> tuple[Floats, Ints, Ints]:
    """Split the queries so that no grid is long or spans a gap. Returns each run's ends, its first query, and the
    observations near it."""
    breaks = (np.diff(q) > 2 * _MARGIN * step) | (np.diff(q // (_RUN_STEPS * step)) > 0)
    runs = np.concatenate([[0], np.flatnonzero(breaks) + 1, [len(q)]])
    spans = np.column_stack([q[runs[:-1]], q[runs[1:] - 1]])
    limits = spans + _MARGIN * step * np.array([-1, 1])
    return spans, runs, np.array([np.searchsorted(line, limits) for line in x])


@compiled
def _spread_and_gather(
    x: Floats, columns: Floats, finer: Floats, q: Floats, order: Ints, spans: Floats, runs: Ints, sources: Ints,
    step: float, deviations: Floats, kinds: Ints, positions: Ints, units: Floats, rows: Ints, table: Floats,
) -> Floats:  # fmt: skip
    """Returns the last run's grid (sets, columns, nodes). `finer` is that of half the step, or empty."""
    sets, column_count, _ = columns.shape
    length = terms = 0
    for run in range(len(spans)):
        length = max(length, int((spans[run, 1] - spans[run, 0]) / step) + 2 * _MARGIN + 2 * LANES)
    length += -length % LANES
    for row in range(len(rows)):
        terms = max(terms, rows[row, 2] + 1)
    grid = np.empty((sets, column_count, length))
    # Bell curves about the middle tap, which each query then tilts to its own position.
    bells = np.empty((len(deviations), 2 * _MARGIN))
    halves, variances = np.empty(len(bells), np.int64), np.empty(len(bells))
    for job in range(len(bells)):
        variances[job] = (deviations[job] / step) ** 2 - SPREAD**2
        halves[job] = (int(CUTOFF * np.sqrt(variances[job]) + 2 + LANES - 1e-9) // LANES) * LANES
        for tap in range(2 * halves[job]):
            bells[job, tap] = np.exp(-((tap - halves[job]) ** 2) / (2 * variances[job]))
    weights, firsts = np.empty((terms, _TILE, 2 * _MARGIN)), np.empty(_TILE, np.int64)
    plane = _TILE * 2 * _MARGIN
    for run in range(len(spans)):
        origin = np.floor(spans[run, 0] / step) - _MARGIN
        if len(finer):
            _coarsen(finer, int(2 * origin - (np.floor(2 * spans[run, 0] / step) - _MARGIN)), grid)
        else:
            used = length if len(spans) == 1 else min(length, int(spans[run, 1] / step - origin) + _MARGIN + LANES)
            for index in range(sets):
                first, last = sources[index, run, 0], sources[index, run, 1]
                _spread(x[index], columns[index], first, last, step, origin, used, weights, grid[index])
        for job in range(len(deviations)):
            taps, unit, its_bell = 2 * halves[job], units[positions[job]] / step, bells[job]
            for tile in range(runs[run], runs[run + 1], _TILE):
                size = min(_TILE, runs[run + 1] - tile)
                for j in range(size):
                    position = q[tile + j] / step
                    firsts[j] = write_gathering(
                        position, origin, halves[job], variances[job], unit, its_bell, weights, j * taps
                    )
                for row in range(len(rows)):
                    if rows[row, 0] == kinds[job]:
                        outs = table[row, positions[job] * len(q) :]
                        _gather(
                            weights, rows[row, 2] * plane, taps, firsts[:size], grid, rows[row, 1] * length,
                            order[tile:], outs, len(units) * len(q),
                        )  # fmt: skip
    return grid


@subroutine
def _spread(
    x: Floats, columns: Floats, first: int, last: int, step: float, origin: float, used: int, weights: Floats,
    grid: Floats,
) -> None:  # fmt: skip
    """Fill the first `used` nodes of one set's grid from some of its observations. `weights` is scratch space."""
    length, half = grid.shape[1], SPREAD_TAPS // 2
    for column in range(len(columns)):
        for node in range(0, used, LANES):
            store(grid, column * length + node, splat(0.0))
    for i in range(first, last):
        position = x[i] * (1 / step)
        if origin + half <= position < origin + used - half - LANES:
            node = write_taps(position, origin, half, SPREAD**2, 1.0, SPREADING, weights, np.int64(0))
            for column in range(len(columns)):
                value, at = splat(columns[column, i]), column * length + node
                for tap in range(0, SPREAD_TAPS, LANES):
                    store(grid, at + tap, load(grid, at + tap) + value * load(weights, tap))


@subroutine
def _coarsen(finer: Floats, shift: int, grid: Floats) -> None:
    """Node j of the grid lies at node 2 j + shift of the finer one, whose margins are empty."""
    length, fine_length = grid.shape[2], finer.shape[2]
    for line in range(grid.shape[0] * grid.shape[1]):
        out = grid[line // grid.shape[1], line % grid.shape[1]]
        for node in range(length):
            first, even, odd = 2 * node + shift - _COARSENING_TAPS // 2, splat(0.0), splat(0.0)
            if 0 <= first <= fine_length - _COARSENING_TAPS:
                at = line * fine_length + first
                for tap in range(0, _COARSENING_TAPS, 2 * LANES):
                    even += load(_COARSENING, tap) * load(finer, at + tap)
                    odd += load(_COARSENING, tap + LANES) * load(finer, at + tap + LANES)
            out[node] = total(even + odd)


@subroutine
def _gather(
    weights: Floats,
    start: int,
    taps: int,
    firsts: Ints,
    grid: Floats,
    base: int,
    targets: Ints,
    out: Floats,
    stride: int,
) -> None:
    """One column of every set's grid, at some queries. Four sets share each load of the weights."""
    sets, step = len(grid), grid.shape[1] * grid.shape[2]
    for index in range(0, sets - sets % 4, 4):
        for j in range(len(firsts)):
            at, node = start + j * taps, base + index * step + firsts[j]
            a = b = c = d = splat(0.0)
            for tap in range(0, taps, LANES):
                weight, here = load(weights, at + tap), node + tap
                a, b = a + weight * load(grid, here), b + weight * load(grid, here + step)
                c, d = c + weight * load(grid, here + 2 * step), d + weight * load(grid, here + 3 * step)
            to = index * stride + targets[j]
            for sums in (a, b, c, d):
                out[np.uint64(to)] = total(sums)
                to += stride
    for index in range(sets - sets % 4, sets):
        for j in range(len(firsts)):
            at, node, a = start + j * taps, base + index * step + firsts[j], splat(0.0)
            for tap in range(0, taps, LANES):
                a += load(weights, at + tap) * load(grid, node + tap)
            out[np.uint64(index * stride + targets[j])] = total(a)
