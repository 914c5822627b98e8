"""What a course figure is drawn from: a study, one sample of it, and its results."""

from contextlib import AbstractContextManager
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from kreg_sim.analysis.examples import fit_of, sample_of
from kreg_sim.api import run_study
from kreg_sim.arrays import Floats
from kreg_sim.errors import InputError
from kreg_sim.reporting.figures.canvas import Sheet, sheet_of
from kreg_sim.reporting.figures.facets import spelled, symbol_of
from kreg_sim.reporting.figures.panel import Panel
from kreg_sim.reporting.figures.styles import DATA, TRUTH, Look, literal
from kreg_sim.reporting.words import label
from kreg_sim.result import Result
from kreg_sim.smoothing.kernels import Kernel
from kreg_sim.smoothing.smoothed import Samples
from kreg_sim.study import Cell, Study

MOST_PANELS = 6


@dataclass(frozen=True)
class Setup:
    name: str
    study: Study
    options: dict[str, list[Any]]  # the config's `figure` entry
    look: Look
    changed: tuple[str, ...]  # the keys of the set-up that the user gave

    @cached_property
    def result(self) -> Result:
        result = run_study(self.study, None)
        if len(result.failures):
            raise InputError(result.failures["message"].iloc[0])
        return result

    def across(self, shares: Any) -> Any:
        """The points that lie these shares of the way across the design."""
        low, high = self.study.cells[0].domain.extent
        return low + (high - low) * shares

    @cached_property
    def line(self) -> Floats:
        return self.across(np.linspace(0, 1, 401))

    def distinct(self, key: str) -> list[Any]:
        return list(dict.fromkeys(getattr(cell, key) for cell in self.study.cells))

    def need(self, condition: bool, what: str) -> None:
        if not condition:
            raise InputError(f"the figure {self.name} needs {what}")

    def kernel_and_h(self, cell: Cell) -> tuple[Kernel, float]:
        self.need(
            cell.kernel is not None and isinstance(cell.tuning, float), "a kernel estimator and numbers for bandwidth"
        )
        assert cell.kernel is not None
        return cell.kernel.part, float(cell.tuning or 0)

    def point(self, cell: Cell) -> float:
        self.need(isinstance(cell.at, tuple), "a point for at")
        return float(cell.at[0])

    def sheet(self, count: int, keys: tuple[str, ...] = ("n", "sigma")) -> AbstractContextManager[Sheet]:
        """The subtitle gives these keys, and any that the user changed."""
        labels = self.study.cells[0].labels()
        common = {
            key: value for key, value in labels.items() if all(c.labels().get(key) == value for c in self.study.cells)
        }
        named = {key: value for key, value in common.items() if key.split(".")[0] in (*keys, *self.changed)}
        named = {key: value for key, value in named.items() if "." not in key or key.split(".")[0] in self.changed}
        return sheet_of(self.study.question, spelled(named, brief=True), count, look=self.look)

    def sample(self, cell: Cell) -> tuple[Floats, Floats]:
        return sample_of(cell, self.study.seed)

    def truth(self, cell: Cell, queries: Floats) -> Floats:
        return cell.true_function.function(queries.reshape(-1, cell.p))

    def fit(self, cell: Cell, queries: Floats, replicate: int = 0) -> Floats:
        return fit_of(cell, self.study.seed, queries.reshape(-1, cell.p), replicate)

    def weights(self, cell: Cell, query: float) -> Floats:
        """The weight on each observation: the fit to each unit response in turn."""
        method = cell.method
        self.need(
            method.linear and not cell.selector and cell.n <= 2000,
            "a linear smoother with a fixed tuning, and n up to 2000",
        )
        samples = Samples.single(self.sample(cell)[0], np.eye(cell.n))
        return method.smooth(samples, np.array([[query]]), [cell.tuning], None).fit.ravel()

    def scatter(self, panel: Panel, cell: Cell, title: str) -> None:
        """The first sample, and the truth."""
        x, y = self.sample(cell)
        panel.axes("$x$", "$y$")
        panel.curve(x[:, 0], y, DATA)
        panel.curve(self.line, self.truth(cell, self.line), TRUTH)
        panel.ax.set_title(title)


def method_title(cell: Cell) -> str:
    name = literal(cell.estimator.part.title or cell.estimator.name)
    if cell.tuned_by is None:
        return name
    return f"{name}, {symbol_of(cell.tuned_by)} " + (
        f"by {cell.selector}" if cell.selector else f"= {label(cell.tuning)}"
    )
