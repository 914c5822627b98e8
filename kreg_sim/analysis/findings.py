"""A study with its measurements, and every table that follows from them."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

import pandas as pd

from kreg_sim.analysis import bounds, comparisons, exact, examples, notes
from kreg_sim.analysis.best import Best, best_table, find_best
from kreg_sim.analysis.predictions import law_table, with_theory
from kreg_sim.analysis.rates import rate_table
from kreg_sim.analysis.required_n import required_n_table
from kreg_sim.analysis.series import with_swept_parameters_as_tunings
from kreg_sim.analysis.surveys import Surveys
from kreg_sim.analysis.tables import Measurements, label_frame, labelled
from kreg_sim.arrays import evenly_chosen
from kreg_sim.study import Cell, Study

DERIVED = ("rates", "best", "comparisons", "selection", "required_n")


class Findings:
    """Tables are derived from the measurements when first asked for."""

    def __init__(
        self,
        study: Study,
        measured: Measurements,
        pointwise_numbers: Callable[[], Iterator[pd.DataFrame]],
        about: dict[str, Any],
    ) -> None:
        self.study, self.measured, self.pointwise_numbers = study, measured, pointwise_numbers
        self.about = about  # what run.json holds
        self._examples: dict[int, examples.Example | None] = {}

    @cached_property
    def cells(self) -> list[Cell]:
        """The study's, as they are analysed."""
        return with_swept_parameters_as_tunings(self.study.cells)

    @cached_property
    def tuning_columns(self) -> list[str]:
        return list(dict.fromkeys(cell.tuning_column for cell in self.cells if cell.tuning_column))

    @cached_property
    def tuning_values(self) -> pd.Series:
        """Each cell's, whatever its key. For a rule, the value that it typically chose."""
        table = self.measured.summary
        values = [
            table.at[i, cell.tuning_column] if cell.selector else cell.tuning for i, cell in enumerate(self.cells)
        ]
        return pd.Series(values, dtype=float)

    @cached_property
    def cell_table(self) -> pd.DataFrame:
        """The summary that the other tables are made from."""
        return with_theory(self.study, self.measured.summary)

    @cached_property
    def measurements(self) -> Measurements:
        """With all that the theory says of them."""
        return replace(self.measured, summary=self.cell_table, laws=law_table(self.study.cells, self.measured.laws))

    @cached_property
    def surveys(self) -> Surveys:
        return Surveys(self.measured.surveys, self.study.exact)

    @cached_property
    def differences(self) -> pd.DataFrame:
        """A row for each simulated value that has an exact one: `z` standard errors lie between them."""
        # Near points share their data, so many count for no more than a few.
        draws = self.cell_table["replicates"] * self.cell_table["queries"].clip(upper=8)
        table = exact.differences(self.measured.estimates, self.measured.exact, draws.to_numpy())
        compared = (self.cell_table["replicates"] > 0) & self.cell_table["tail_risk"].isna()
        table = table[compared[table["cell"]].to_numpy()]
        matters = (table["simulated"] - table["exact"]).abs() > exact.NEGLIGIBLE * table["exact"]
        return table.assign(mismatch=matters & (table["chance"] * len(table) < exact.FALSE_ALARMS))

    @property
    def matches_exact(self) -> bool:
        return not self.differences["mismatch"].any()

    @property
    def match_statement(self) -> str | None:
        return notes.about_the_match(self.study, self.differences)

    @property
    def is_unfinished(self) -> bool:
        return "unfinished" in self.about or "merged_unfinished" in self.about

    def marked(self, table: pd.DataFrame) -> pd.DataFrame:
        """A table is passed on without its notes, so that of an unfinished run says so in a column."""
        return table.assign(unfinished=True) if self.is_unfinished else table

    @cached_property
    def summary(self) -> pd.DataFrame:
        """A row for each cell. It is a copy, so changing it changes no other table."""
        return self.marked(self.cell_table.copy())

    @cached_property
    def pointwise(self) -> pd.DataFrame:
        """A row for each cell and point. An average is not their mean: it draws points of its own."""
        return self.pointwise_of(range(len(self.study.cells)))

    def pointwise_of(self, cells: Sequence[int]) -> pd.DataFrame:
        """The same for some rows of the summary, without holding the rest in memory."""
        numbers = pd.concat([piece[piece["cell"].isin(cells)] for piece in self.pointwise_numbers()])
        return self.marked(labelled(numbers.sort_values("cell", kind="stable"), self.cell_table))

    @cached_property
    def bests(self) -> list[Best]:
        return find_best(self.cells, self.measured)

    def example(self, best: Best) -> examples.Example | None:
        """One sample of this condition, with its fits."""
        if best.position not in self._examples:
            self._examples[best.position] = examples.example_of(self.study, best, self.measured.examples)
        return self._examples[best.position]

    @cached_property
    def own_examples(self) -> pd.DataFrame:
        """Those that a report shows and that could not be made again without the user's code."""
        shown = evenly_chosen(self.bests, examples.MOST_CONDITIONS)
        own = [best for best in shown if any(option.is_own for option in self.study.cells[best.position].options)]
        return examples.example_table({best.position: found for best in own if (found := self.example(best))})

    @cached_property
    def best(self) -> pd.DataFrame:
        """A row for each condition, at its best tuning."""
        table = best_table(self.cells, self.cell_table, self.measurements.laws, self.bests)
        return self.marked(table.assign(method=comparisons.method_names([self.cells[i] for i in table["cell"]])))

    @cached_property
    def rates(self) -> pd.DataFrame:
        """A row for each log-log slope, with its verdict."""
        return self.marked(rate_table(self.cells, self.study, self.measurements, self.bests, self.surveys))

    @cached_property
    def comparisons(self) -> pd.DataFrame:
        """A row for each pair of methods that met the same data."""
        return self.marked(comparisons.comparison_table(self.cells, self.measured, self.bests))

    @cached_property
    def selection(self) -> pd.DataFrame:
        """A row for each cell whose tuning a rule chose."""
        return self.marked(comparisons.selection_table(self.cells, self.measured, self.bests))

    @cached_property
    def required_n(self) -> pd.DataFrame:
        """The sample size at which each method reaches `target_mse`."""
        return self.marked(required_n_table(self.cells, self.study, self.measurements, self.bests, self.surveys))

    @cached_property
    def failures(self) -> pd.DataFrame:
        """A row for each replicate of each cell that failed."""
        return self.marked(labelled(self.measured.failures, self.cell_table))

    @cached_property
    def skipped(self) -> pd.DataFrame:
        """A row for each impossible cell, with the reason."""
        return label_frame([cell.labels() for cell, _ in self.study.skipped]).assign(
            reason=[r for _, r in self.study.skipped]
        )

    @cached_property
    def warnings(self) -> list[str]:
        ignores_target = self.study.asks_required_n and self.required_n.empty
        found = notes.warnings(self.study, self.cell_table, self.best, self.measured.failures, ignores_target)
        if not self.matches_exact:
            found.insert(0, str(self.match_statement))
        if "extension" in self.about:
            found.insert(0, "An extension is unfinished, and is not in these tables. Repeat it to finish it.")
        return [*self.about.get("notes", []), *found]

    @cached_property
    def bound_statements(self) -> list[str]:
        return bounds.bound_statements(self.study, self.cell_table)

    @property
    def ok(self) -> bool:
        """No cell failed, the simulation matches any exact values, and no check that the study declares disagrees."""
        if len(self.measured.failures) or not self.matches_exact:
            return False
        return not self.study.checks or not (self.rates["declared"] & (self.rates["verdict"] == "disagrees")).any()
