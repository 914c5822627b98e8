"""A study with its measurements, and every table that follows from them."""

from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from typing import Any

import pandas as pd

from kreg_sim.analysis import bounds, comparisons, notes
from kreg_sim.analysis.best import Best, best_table, find_best
from kreg_sim.analysis.rates import RateFitter
from kreg_sim.analysis.required_n import required_n_table
from kreg_sim.analysis.tables import Measurements, label_frame, labelled
from kreg_sim.simulation.study import Study

DERIVED = ("rates", "best", "comparisons", "selection", "required_n")


class Findings:
    """Tables are made when first asked for."""

    def __init__(
        self,
        study: Study,
        measurements: Measurements,
        pointwise_numbers: Callable[[], Iterator[pd.DataFrame]],
        about: dict[str, Any],
    ) -> None:
        self.study, self.measurements, self.pointwise_numbers = study, measurements, pointwise_numbers
        self.about = about  # what run.json holds

    @property
    def is_unfinished(self) -> bool:
        return "unfinished" in self.about or "merged_unfinished" in self.about

    def marked(self, table: pd.DataFrame) -> pd.DataFrame:
        """A table is passed on without its notes, so that of an unfinished run says so in a column."""
        return table.assign(unfinished=True) if self.is_unfinished else table

    @cached_property
    def summary(self) -> pd.DataFrame:
        """A row for each cell. It is a copy, so changing it changes no other table."""
        return self.marked(self.measurements.summary.copy())

    @cached_property
    def pointwise(self) -> pd.DataFrame:
        """A row for each cell and point. An average is not their mean: it draws points of its own."""
        return self.pointwise_of(range(len(self.study.cells)))

    def pointwise_of(self, cells: Sequence[int]) -> pd.DataFrame:
        """The same for some rows of the summary, without holding the rest in memory."""
        numbers = pd.concat([piece[piece["cell"].isin(cells)] for piece in self.pointwise_numbers()])
        return self.marked(labelled(numbers.sort_values("cell", kind="stable"), self.measurements.summary))

    @cached_property
    def bests(self) -> list[Best]:
        return find_best(self.study, self.measurements)

    @cached_property
    def best(self) -> pd.DataFrame:
        """A row for each condition, at its best bandwidth or k."""
        table = best_table(self.study, self.measurements.summary, self.bests)
        return self.marked(table.assign(method=comparisons.method_names([self.study.cells[i] for i in table["cell"]])))

    @cached_property
    def rates(self) -> pd.DataFrame:
        """A row for each log-log slope, with its verdict."""
        return self.marked(RateFitter(self.study, self.measurements, self.bests).table())

    @cached_property
    def comparisons(self) -> pd.DataFrame:
        """A row for each pair of methods that met the same data."""
        return self.marked(comparisons.comparison_table(self.study, self.measurements, self.bests))

    @cached_property
    def selection(self) -> pd.DataFrame:
        """A row for each cell whose bandwidth or k a rule chose."""
        return self.marked(comparisons.selection_table(self.study, self.measurements, self.bests))

    @cached_property
    def required_n(self) -> pd.DataFrame:
        """The sample size at which each method reaches `target_mse`."""
        return self.marked(required_n_table(self.study, self.measurements, self.bests))

    @cached_property
    def failures(self) -> pd.DataFrame:
        """A row for each replicate of each cell that failed."""
        return self.marked(labelled(self.measurements.failures, self.measurements.summary))

    @cached_property
    def skipped(self) -> pd.DataFrame:
        """A row for each impossible cell, with the reason."""
        return label_frame([cell.labels() for cell, _ in self.study.skipped]).assign(
            reason=[r for _, r in self.study.skipped]
        )

    @cached_property
    def warnings(self) -> list[str]:
        found = notes.warnings(self.study, self.measurements.summary, self.best, self.measurements.failures)
        if "extension" in self.about:
            found.insert(0, "An extension is unfinished, and is not in these tables. Repeat it to finish it.")
        return [*self.about.get("notes", []), *found]

    @cached_property
    def bound_statements(self) -> list[str]:
        return bounds.bound_statements(self.study, self.measurements.summary)

    @property
    def ok(self) -> bool:
        """No cell failed, and no check that the study declares disagrees."""
        if len(self.measurements.failures):
            return False
        return not self.study.checks or not (self.rates["declared"] & (self.rates["verdict"] == "disagrees")).any()
