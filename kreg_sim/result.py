"""What `run` and `load` return."""

import time
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from kreg_sim.analysis.findings import DERIVED, Findings
from kreg_sim.analysis.pointwise import pointwise_numbers
from kreg_sim.analysis.tables import measure
from kreg_sim.errors import InputError, unknown
from kreg_sim.folder import FORMAT, Folder
from kreg_sim.reporting import exports
from kreg_sim.reporting.answer import answer_paragraphs
from kreg_sim.simulation.blocks import Block
from kreg_sim.simulation.draws import replicate_columns
from kreg_sim.simulation.extension import check_same_experiment
from kreg_sim.simulation.stores import Store
from kreg_sim.study import Study

if TYPE_CHECKING:
    from matplotlib.figure import Figure

TABLES = ("summary", *DERIVED)


class Result(Findings):
    """The tables of a study: `summary`, `pointwise`, `best`, `rates`, `comparisons`, `selection`, `required_n`.

    >>> import kreg_sim
    >>> result = kreg_sim.run(truth="sine", n=200, bandwidth=[0.02, 0.05, 0.1], replicates=50)
    >>> float(result.best["bandwidth"].iloc[0])
    0.05
    """

    folder: Path | None = None  # where it was saved, or loaded from

    def __init__(self, *findings: Any, blocks: list[Block], store: Store) -> None:
        super().__init__(*findings)
        self.blocks, self.store = blocks, store

    @classmethod
    def of_blocks(cls, study: Study, blocks: list[Block], store: Store, about: dict[str, Any]) -> "Result":
        blocks = [replace(block) for block in blocks]  # Without what each has cached for simulating.
        pointwise = partial(pointwise_numbers, study, blocks, store)
        return cls(study, measure(study, blocks, store), pointwise, about, blocks=blocks, store=store)

    def settle(self) -> None:
        """Do now all that calls a user's function, which may have changed by the time that a table is asked for."""
        _ = self.rates, self.required_n, self.own_examples
        self.pointwise_numbers = list(self.pointwise_numbers()).__iter__

    @property
    def answer(self) -> str:
        """A few sentences that answer the study's question: the set-up, what was found, and why."""
        return "\n".join(answer_paragraphs(self))

    def plot(
        self,
        kind: str | None = None,
        page: int = 1,
        *,
        ax: Any = None,
        font_scale: float = 1.0,
        linear: bool = False,
        lines: Sequence[str] | str | None = None,
    ) -> "Figure":
        """One of `plot_kinds()`, by default the first, as a matplotlib figure to restyle or save.

        `ax` is one or more axes of your own to draw on, and a page then has as many panels. `linear` turns
        logarithmic axes into plain ones, and `lines` names the only lines to show.
        """
        from kreg_sim.reporting.figures import draw  # matplotlib is slow to import.
        from kreg_sim.reporting.figures.styles import Look

        return draw(self, kind, page, Look.checked(font_scale, linear, lines), ax)

    def plot_kinds(self) -> dict[str, int]:
        """The kinds of figure that suit what was swept, and how many pages each has."""
        from kreg_sim.reporting.figures import page_counts

        return page_counts(self)

    def to_latex(self, table: str = "best") -> str:
        """A table for booktabs, with standard errors in brackets."""
        if table not in TABLES:
            raise unknown("table", table, TABLES)
        return exports.latex_text(self, table)

    def data(self, cell: int = 0, replicate: int = 0) -> pd.DataFrame:
        """One replicate's x1..xp, truth and y, for a row of the summary."""
        return pd.DataFrame(replicate_columns(self.study.cell(cell), self.study.seed, replicate))

    def save(self, out: str | Path) -> Path:
        """Write the result folder, with its report. It must be new or empty, or hold this same study."""
        folder = Folder(out)
        with folder.locked():
            if not folder.has_plan():
                self.about.pop("extension", None)
                folder.begin(self.study, self.blocks, self.about)
                for block in self.blocks:
                    if tally := self.store.get(block):
                        folder.store[block] = tally
                self.finish(folder)
                return folder.path
            saved, _ = folder.read_plan()
            is_complete, unfinished = folder.read_about()["status"] == "complete", "unfinished" in self.about
            is_same = saved.config == self.study.config and is_complete != unfinished
            if not is_same or (is_complete and not self._has_the_numbers_of(folder)):
                raise InputError(
                    f"{folder.path} holds another result; choose a new folder, or extend that one with run(out=...)"
                )
            check_same_experiment(saved, self.study)
            if unfinished:
                folder.write_tables(self)
            else:
                folder.write_csv_files(self)
            self.write_report(folder)
        return folder.path

    def _has_the_numbers_of(self, folder: Folder) -> bool:
        saved, ours = folder.read_table("summary")["mse"], self.measured.summary["mse"]
        return len(saved) == len(ours) and np.allclose(saved, ours, rtol=1e-7, atol=1e-20, equal_nan=True)

    def finish(self, folder: Folder) -> None:
        """Write the tables and the report into a locked folder that holds this result's plan."""
        started = time.perf_counter()
        self.about["pointwise"] = folder.write_tables(self)
        self.about["status"] = "running" if "unfinished" in self.about else "complete"
        self.about["format_version"] = FORMAT
        self.about.setdefault("seconds", {})["tables"] = round(time.perf_counter() - started, 3)
        folder.write_about(self.about)
        self.folder = folder.path
        self.write_report(folder)

    def write_report(self, folder: Folder) -> None:
        from kreg_sim.reporting.report import write_report

        started, about = time.perf_counter(), folder.read_about()
        about["figures"] = write_report(self, folder.ledger)
        if self.folder == folder.path and not folder.is_of_format_1:  # Figures may have made more.
            folder.write_table("surveys", self.surveys.table())
        about.setdefault("seconds", {})["report"] = round(time.perf_counter() - started, 3)
        folder.write_about(about)

    def __repr__(self) -> str:
        from kreg_sim.reporting.terminal import plain_text

        return plain_text(self)

    def _repr_html_(self) -> str:
        from kreg_sim.reporting.report import notebook_html

        return notebook_html(self)
