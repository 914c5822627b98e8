"""One task: a run of a block's replicates, from their fits to a tally. This is what workers execute."""

import numpy as np

from kreg_sim.arrays import Floats, keep_freed_memory
from kreg_sim.jackknife import GROUPS, membership
from kreg_sim.scenarios.places import Points
from kreg_sim.simulation.blocks import Block
from kreg_sim.simulation.fitting import Fitter
from kreg_sim.simulation.moments import Moments
from kreg_sim.simulation.outcomes import (
    MEASURE,
    Measured,
    Outcomes,
    at_each_point,
    over_the_points,
    part_of,
    spread_within,
)
from kreg_sim.simulation.sets import set_of, sets_between
from kreg_sim.simulation.tally import Failure, Tally

CURVES_KEPT = 10


def simulate(block: Block, start: int, stop: int) -> Tally:
    keep_freed_memory()
    task = _Task(block, range(start, stop))
    if not block.drawn_points:
        task.at_a_point()
    elif block.fixed:
        task.over_a_fixed_design()
    else:
        task.over_a_random_design()
    task.add_notes()
    return task.tally


class _Task:
    def __init__(self, block: Block, replicates: range) -> None:
        self.block, self.replicates, self.fitter = block, replicates, Fitter(block, may_estimate=not block.exact)
        x = block.shared_points
        self.tally = Tally(len(replicates), x, block.targets()[self.fitter.truth_rows], self.fitter.floor(x))
        self.kept: dict[str, list[Floats]] = {name: [] for name in block.quantiles}

    def at_a_point(self) -> None:
        """Every replicate is at the same point, so each stands alone in the jackknife."""
        for batch in self.block.batches(self.replicates):
            weights = np.ones((len(batch), 1))
            outcomes = self.fitter.outcomes(batch, self.block.shared_points, weights)
            self._add_pointwise(outcomes)
            is_member = membership(batch)
            for name, values in self._measure(outcomes, weights, self.tally.floor).items():
                self.tally.groups[name] = self.tally.groups.get(name, 0) + values.swapaxes(1, 2) @ is_member

    def over_a_random_design(self) -> None:
        """Each set of replicates is fitted at points of its own, and at the shared ones."""
        start, stop, drawn = self.replicates.start, self.replicates.stop, self.block.drawn_points
        for number, members in sets_between(start, stop):
            points = self._points(number, members[0])
            weights = self._weights(points, members)
            outcomes = self.fitter.outcomes(members, np.concatenate([points.x, self.block.shared_points]), weights)
            # A set that is done again, or has borrowed a partner, holds replicates that are not this task's.
            ours = slice(max(start - members.start, 0), stop - members.start)
            self._add_pointwise(part_of(outcomes, ours, slice(drawn, None)))
            sums = self._sums_of_a_set(part_of(outcomes, points=slice(drawn)), points.x, weights)
            if set_of(members[0]).replicates.stop > stop:
                self.tally.open_set = sums
            else:
                self._add_to_group(number, sums)

    def over_a_fixed_design(self) -> None:
        """Only the points vary, so each replicate is a set of them, and one fit serves many."""
        drawn = self.block.drawn_points
        if self.replicates.start == 0:
            self._add_pointwise(Fitter(self.block, may_estimate=False).outcomes(range(1), self.block.shared_points))
        for numbers in self.block.batches(self.replicates):
            sets = [self._points(number, number) for number in numbers]
            outcomes = self.fitter.outcomes(numbers[:1], np.concatenate([points.x for points in sets]))
            for i, (number, points) in enumerate(zip(numbers, sets, strict=True)):
                of_this_set = part_of(outcomes, points=slice(i * drawn, (i + 1) * drawn))
                self._add_to_group(number, self._sums_of_a_set(of_this_set, points.x, points.weights[None]))

    def _points(self, number: int, replicate: int) -> Points:
        block, region = self.block, self.block.region
        if region is None:
            return Points(self.fitter.designs(range(replicate, replicate + 1))[0], np.full(block.n, 1 / block.n))
        points = self.fitter.attempt(lambda: region.draw(block.streams.for_points(number)), [replicate])
        return points or Points(block.shared_points[[0] * block.drawn_points], np.ones(block.drawn_points))

    def _weights(self, points: Points, members: range) -> Floats:
        """(replicates, points). A row of a table counts for the samples that leave it out, if two or more do."""
        block = self.block
        if points.rows is None:
            return np.tile(points.weights, (len(members), 1))
        generators = (block.streams.for_design(replicate, block.at) for replicate in members)
        left_out = np.array([block.design.part.leaves_out(rng, block.n, points.rows) for rng in generators])
        return points.weights * left_out * (left_out.sum(axis=0) > 1)

    def _measure(self, outcomes: Outcomes, weights: Floats, floor: Floats) -> Measured:
        measured = over_the_points(outcomes, weights, floor)
        if not self.tally.probe:
            self.tally.probe = {name: values[:, 0].copy() for name, values in measured.items()}
        for name in ("square", "noise"):
            self.tally.peaks[name] = np.maximum(self.tally.peaks.get(name, 0), measured[name].max(axis=1))
        return measured

    def _sums_of_a_set(self, outcomes: Outcomes, x: Floats, weights: Floats) -> Measured:
        measured = self._measure(outcomes, weights, self.fitter.floor(x))
        sums = {name: values.sum(axis=1) for name, values in measured.items() if name != "error"}
        return sums | {"spread": spread_within(outcomes, weights)}

    def _add_to_group(self, number: int, sums: Measured) -> None:
        for name, values in sums.items():
            if name not in self.tally.groups:
                self.tally.groups[name] = np.zeros((*values.shape, GROUPS))
            self.tally.groups[name][..., number % GROUPS] += values

    def _add_pointwise(self, outcomes: Outcomes) -> None:
        """And keep what needs every replicate's own value."""
        self.tally.moments = self.tally.moments.merged(Moments.of(at_each_point(outcomes)))
        self.tally.degenerate += outcomes["degenerate"].sum(axis=1, dtype=np.int32)
        for name, values in self.kept.items():
            values.append(outcomes[MEASURE + name])

    def add_notes(self) -> None:
        """What the fitter noted of each replicate."""
        fitter, tally, tunings = self.fitter, self.tally, self.block.tunings
        tally.kept = {name: np.concatenate(values, axis=1) for name, values in self.kept.items()}
        tally.failures = tuple(Failure(*key, message) for key, message in sorted(fitter.failures.items()))
        unconverged = [flags for replicate, flags in fitter.unconverged.items() if replicate in self.replicates]
        tally.unconverged = np.reshape(unconverged, (-1, len(tunings))).sum(axis=0, dtype=float)
        if not isinstance(tunings[0], str):
            return
        choices = fitter.choices_of(self.replicates)
        tally.choices = np.array([(c.value, c.limit is not None) if c else (np.nan, False) for c in choices], float)
        for row, choice in enumerate(choices, self.replicates.start * len(tunings)):
            if choice and row < CURVES_KEPT * len(tunings):
                curve = np.column_stack([np.full(len(choice.tried), row), choice.tried, choice.scores])
                tally.curves = np.concatenate([tally.curves, curve])
