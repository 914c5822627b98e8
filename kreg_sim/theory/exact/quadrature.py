"""Exact values with their errors: on a line from ever finer rules, and in space from independent sets of points."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, lru_cache

import numpy as np

from kreg_sim.arrays import Bools, Floats, keep_freed_memory
from kreg_sim.jackknife import GROUPS, standard_error, widening
from kreg_sim.scenarios.places import Domain, Points, domain_of
from kreg_sim.theory.exact import nodes
from kreg_sim.theory.exact.formulas import Formula
from kreg_sim.theory.exact.shells import Shells, in_space, normal_scales, on_a_line, shell_edges
from kreg_sim.theory.setting import Setting

# As in simulation/outcomes.py; `design` is the variance from the design, and `noise` is for sigma = 1.
NAMES = ("bias", "bias2", "design", "noise", "unit", "degenerate", "floor")
_BIAS2, _NOISE = NAMES.index("bias2"), NAMES.index("noise")
_LINE_STEP = 0.05
_NO_ERROR = 1e-24  # what rounding leaves where a value is zero
_FLOATS_AT_ONCE = 2**19
_THINNEST = 1e-12  # as a share of the design's scale: below this, rounding hides the truth's changes


# Under each of NAMES, (places, ns, tuning's values, 1 + at most GROUPS), as jackknife.py has measured quantities.
# An average is one place.
Exact = dict[str, Floats]


@dataclass(frozen=True)
class Problem:
    setting: Setting
    formula: Formula
    ns: tuple[int, ...]  # ascending
    values: tuple[float, ...]  # ascending
    sigma2: float  # The work stops once the mse at this noise level is precise.
    precision: float | None = None
    rough: bool = False  # Only the best cells need be precise, and the work is capped sooner.
    at_each_query: bool = False  # of the setting, in place of the average

    @property
    def is_average(self) -> bool:
        return not (self.at_each_query or isinstance(self.setting.at, tuple))

    @property
    def set_size(self) -> int:
        """Of an average in space. Sobol points even out pairs of many axes only in large sets."""
        size = 64 if self.setting.p < 3 else 128 if self.setting.p < 5 else 256
        return size if self.rough else max(2 * size, 256)

    @cached_property
    def domain(self) -> Domain:
        return domain_of(self.setting.design, 1, self.setting.p, self.setting.at)

    @cached_property
    def _spacing(self) -> float:
        """The side of a cube that would hold all the design, at its greatest density."""
        design, p = self.setting.design, self.setting.p
        points = np.concatenate([design.typical_points(64, p), self.setting.queries[:1]])
        densest = np.nanmax(design.density(points).clip(0, 1e100))
        return float(max(densest ** (-1 / p), 1e-3 * design.scale))

    def width(self, value: float, n: float, rarity: float = 1.0) -> float:
        """Of a window along an axis, or of one that is this rare for holding its points so near."""
        least, share = self.formula.narrowest(value, n, self.setting.p)
        holding_its_share = 0.24 * self._spacing * (rarity * share) ** (1 / self.setting.p)
        return max(least, holding_its_share, _THINNEST * self.setting.design.scale)

    @property
    def finest(self) -> float:
        return min(self.width(self.values[0], self.ns[-1], rarity=1e-3) / math.sqrt(2), 0.1 * self._spacing)

    @property
    def layer(self) -> float:
        """The thinnest in which error can gather, as a probability."""
        return min(self.width(self.values[0], self.ns[-1]) / self._spacing, 0.05)

    @property
    def tail(self) -> float:
        """The same at an end, where a design that thins out has windows of one point."""
        return self.layer / 2 if self.setting.design.flat else max(min(self.layer / 2, 0.03 / self.ns[-1]), 1e-14)

    def edges(self, step: float) -> Floats:
        cuts = self.formula.cuts(np.array(self.values))
        return shell_edges(self.setting.design, self.setting.p, self.finest * math.sqrt(self.setting.p), step, cuts)

    def errors(self, shells: Shells, edges: Floats, queries: Floats) -> Floats:
        """(NAMES, queries, ns, values)."""
        ns, values = np.array(self.ns, float), np.array(self.values, float)
        bias, design, noise, empty = self.formula.errors(shells, edges, self.setting.p, ns, values)
        floor = np.broadcast_to(self.setting.noise.variance(queries)[:, None, None], bias.shape)
        return np.stack([bias, bias**2, design, noise, noise / floor, empty, floor])

    def over(self, points: Points, floats_each: int, at_queries: Callable[[Floats], Floats]) -> Floats:
        """Their average or each of them, from arrays (..., queries, ns, values), some queries at a time."""
        step = max(1, _FLOATS_AT_ONCE // max(floats_each, len(self.ns) * len(self.values)))
        pieces = [slice(start, start + step) for start in range(0, len(points.x), step)]
        if not self.is_average:
            return np.concatenate([at_queries(points.x[some]) for some in pieces], axis=-3)
        sums = (np.einsum("q,...qnv->...nv", points.weights[some], at_queries(points.x[some])) for some in pieces)
        return np.expand_dims(sum(sums), -3)

    def is_precise(self, found: Exact, usual: float) -> bool:
        """The mse must be near the best of each n. The rest, and bias^2, may be less so."""
        precision, square = self.precision or usual, found["bias2"] + found["design"]
        estimates = square + self.sigma2 * found["noise"]
        mse, error = estimates[..., 0], standard_error(estimates) - _NO_ERROR
        near_the_best = mse < 1.5 * np.nan_to_num(mse, nan=np.inf).min(axis=-1, keepdims=True)
        falls_short = near_the_best & (error > precision * mse)
        if not self.rough:
            falls_short |= error > 4 * precision * mse
        if not self.rough and self.setting.p < 5:  # Here it gathers in a layer, and is the less precise.
            falls_short |= standard_error(found["bias2"]) - _NO_ERROR > 4 * precision * square[..., 0]
        return self.at_each_query or not falls_short.any()


@lru_cache(maxsize=64)
def solve(problem: Problem) -> Exact:
    """The random numbers are fixed, so a problem has one answer whatever the study's seed."""
    keep_freed_memory()
    with np.errstate(all="ignore"):
        return _on_a_line(problem) if problem.setting.p == 1 else _in_space(problem)


def _exact(values: Floats, effects: Floats) -> Exact:
    """`values` is (NAMES, ...). The squares of the `effects` (effects, NAMES, ...) add up to that of its error."""
    return dict(zip(NAMES, np.stack([values, *(values + effects)], axis=-1), strict=True))


def _with_allowance(problem: Problem, values: Floats, effects: Floats, allowance: Floats) -> Exact:
    """For errors that no comparison shows, the rounding of the truth among them."""
    size = np.abs(problem.setting.truth.function(problem.setting.queries[:64])).max() + 1
    allowance[_BIAS2] += 2e-15 * size * np.sqrt(np.abs(values[_BIAS2]))
    return _exact(values, np.concatenate([effects, allowance[None]]))


def _on_a_line(problem: Problem) -> Exact:
    """Each level halves the shells and the panels. Their error falls fourfold, which is taken out."""
    setting, own = problem.setting, Points(problem.setting.queries, problem.setting.weights)
    if problem.is_average:
        panels = nodes.panels_on_a_line(problem.domain, setting.truth.function, problem.layer, problem.tail)

    def at_level(level: int) -> Floats:
        edges = problem.edges(_LINE_STEP / 2**level)
        points = nodes.gauss_points(problem.domain, panels, 2**level) if problem.is_average else own
        return problem.over(points, len(edges), lambda x: problem.errors(on_a_line(setting, x, edges), edges, x))

    first, last, usual = (3, 7, 1e-4) if isinstance(setting.at, tuple) else (0, 3 + bool(problem.precision), 1e-3)
    if problem.rough:
        first, last, usual = (first, last - 1, 10 * usual)
    # A jump falls anywhere in its shell, so two levels may agree by luck. Its error takes in the step before too.
    steps_compared = 2 if setting.truth.smoothness == "jump" else 1
    coarse, changes = at_level(first), list[Floats]()
    for level in range(first + 1, last + 1):
        fine = at_level(level)
        values = fine + (fine - coarse) / 3
        changes = [change / 2 for change in (fine - coarse, *changes)][:steps_compared]
        allowance = min(usual, 1e-3, problem.precision or 1) / 4 * np.abs(values)
        found = _with_allowance(problem, values, np.array(changes), allowance)
        if len(changes) == steps_compared and problem.is_precise(found, usual):
            break
        coarse = fine
    return found


def _in_space(problem: Problem) -> Exact:
    p, at_a_point = problem.setting.p, isinstance(problem.setting.at, tuple)
    step = (0.05 if at_a_point else 0.3) / (p + 4)
    edges, scales = problem.edges(step), normal_scales(problem.setting.design, p, problem.finest)
    most, usual = 256 if problem.precision else 7 if problem.rough else 40, 2e-3 if at_a_point else 1e-2
    sets: list[Floats] = []
    while True:
        more = max(2, len(sets) // 2) if sets else 5 if problem.is_average else 8
        sets += [_one_set(problem, edges, scales, len(sets) + i) for i in range(more)]
        values, corrections = np.mean(sets, axis=0)
        groups = min(len(sets), GROUPS - 1)
        deviations = np.array([np.sum(np.array(sets[g::groups])[:, 0] - values, axis=0) for g in range(groups)])
        effects = deviations / len(sets) * math.sqrt(groups / (groups - 1)) * widening(groups)
        unseen = _has_unseen_layer(problem, len(sets))
        if len(sets) >= most or (problem.is_precise(_exact(values, effects), usual) and not unseen.any()):
            break
    from_the_shells_width = (p * step) ** 2 / 24 * np.abs(values)
    after_the_correction = 2 * np.abs(corrections * corrections[_NOISE] / values[_NOISE])
    allowance = from_the_shells_width + after_the_correction
    return _with_allowance(problem, np.where(unseen, np.nan, values), effects, allowance)


def _one_set(problem: Problem, edges: Floats, scales: Floats, number: int) -> Floats:
    """An estimate, and the correction that is in it.

    The formulas are not linear in the shells, so sampling those adds a bias, which halves as the points double.
    Two independent halves show how large it is.
    """
    setting, rng = problem.setting, np.random.default_rng([0, number])
    points, pairs = Points(setting.queries, setting.weights), 2048 if isinstance(setting.at, tuple) else 64
    if problem.is_average:
        points = nodes.points_in_space(problem.domain, setting.truth.function, problem.set_size, problem.tail, rng)
        pairs = 32 if setting.design.flat else 128
        shuffled = rng.permutation(len(points.x))
        points = Points(points.x[shuffled], points.weights[shuffled])

    # The correction is small, so an average takes it from a few of its queries.
    one_in = 8 if problem.is_average else 1

    def with_correction(x: Floats) -> Floats:
        one, other = (np.array(in_space(setting, x, edges, scales, pairs, rng)) for _ in range(2))
        few = slice(None, None, one_in)
        shells = Shells(*np.concatenate([(one + other) / 2, one[:, few], other[:, few]], axis=1))
        errors = problem.errors(shells, edges, np.concatenate([x, x[few], x[few]]))
        found = np.zeros((2, len(errors), len(x), *errors.shape[2:]))
        found[0], (of_one, of_other) = errors[:, : len(x)], np.split(errors[:, len(x) :], 2, axis=1)
        found[1, :, few] = (found[0, :, few] - (of_one + of_other) / 2) * len(x) / len(x[few])
        return found

    estimate, correction = problem.over(points, len(edges), with_correction)
    return np.stack([estimate + correction, correction])


def _has_unseen_layer(problem: Problem, sets: int) -> Bools:
    """(ns, values): where too few queries come near a jump for its error to show."""
    if not problem.is_average or problem.setting.truth.smoothness != "jump":
        return np.zeros((1, 1), bool)
    widths = np.array([[problem.width(value, n) for value in problem.values] for n in problem.ns])
    return widths * sets * problem.set_size < 8 * problem.setting.design.scale
