"""What the theory expects of a series, and how far from its asymptote the series must be."""

import math
from dataclasses import dataclass

import numpy as np

from kreg_sim.analysis.best import Best, refine
from kreg_sim.analysis.laws import slope_under
from kreg_sim.analysis.population import Population, population
from kreg_sim.analysis.series import Series
from kreg_sim.analysis.theory import Theory, theory_of
from kreg_sim.arrays import Bools, Floats
from kreg_sim.simulation.study import Cell, Study

# How far the exact value at infinite n may be from the leading term, as a factor.
MAX_REMAINDER = 1.2
# The exact values and the leading terms share these nodes, so most of their error cancels from the ratio.
_NODES = 200


@dataclass(frozen=True)
class Expectation:
    slope: float = math.nan  # of the regime, where that is known
    # For each point of the series, where quadrature can give them:
    exact: Floats | None = None  # the value at this h as n grows, up to a constant factor
    leading: Floats | None = None  # the leading term, on the same scale

    def has_set_in(self, points: int) -> Bools:
        """Where the leading term is close to the exact value; everywhere, if either is unknown."""
        if self.exact is None or self.leading is None:
            return np.ones(points, bool)
        with np.errstate(all="ignore"):
            return np.abs(np.log(self.exact / self.leading)) < math.log(MAX_REMAINDER)


class Expectations:
    """Quadratures are shared by the series of a study."""

    def __init__(self, study: Study) -> None:
        self.study = study
        self._populations: dict[tuple[Cell, bytes, bool], Population | None] = {}
        self._bandwidths: dict[Cell, set[float]] = {}
        for cell in study.cells:
            if isinstance(cell.tuning, float):
                self._bandwidths.setdefault(_setting(cell), set()).add(cell.tuning)

    def theory(self, cell: Cell) -> Theory | None:
        return theory_of(cell, _NODES, run_own_truth=True)

    def of(self, series: Series, bests: dict[int, Best]) -> Expectation:
        cells = [self.study.cells[i] for i in series.positions]
        quantity, against, first = series.quantity, series.against, cells[0]
        if (theory := self.theory(first)) is None:
            return Expectation()
        law, d = theory.bias_law, theory.dimension
        if quantity == "variance_noise" and np.isfinite(theory.variance(np.ones(1), 1)).all():
            if theory.family == "knn":
                exact = 1 / _tunings(cells) if theory.noise.constant_variance and not theory.design.fixed else None
                return Expectation(-1 if against == "k" else 0, exact, exact)
            if against == "n":
                exact = np.array([1 / cell.n for cell in cells])
                return Expectation(-1, exact, exact)
            found, h = self._population(theory, cells), _tunings(cells)
            return Expectation(
                -d, found.noise if found else None, theory.variance(h, 1) @ theory.weights if found else None
            )
        if law is None:
            return Expectation()
        slope = slope_under(law.exponent, quantity, against, d)
        if quantity == "bias2" and against != "n":
            found, leading = self._population(theory, cells), theory.bias2(_tunings(cells), first.n) @ theory.weights
            return Expectation(slope, found.bias2 if found else None, leading if found and law.at_queries else None)
        if not quantity.startswith("best"):
            return Expectation()
        optima = [self._optimum(theory, bests[i]) for i in series.positions]
        if None in optima:
            return Expectation(slope)
        part = int(quantity == "best_mse")
        return Expectation(slope, np.array(optima)[:, part], np.array([theory.best(c.sigma, c.n)[part] for c in cells]))

    def _optimum(self, theory: Theory, best: Best) -> tuple[float, float] | None:
        """The best tuning and error that this grid would give, with infinitely many points in each window."""
        cells = [self.study.cells[i] for i in best.positions]
        if (found := self._population(theory, cells)) is None:
            return None
        mse = found.bias2 + (cells[0].sigma ** 2 * found.noise + found.design) / cells[0].n
        least = int(np.argmin(np.nan_to_num(mse, nan=np.inf)))
        tuning, value = refine(_tunings(cells), mse, least, whole=theory.family == "knn")
        return float(tuning), float(value)

    def _population(self, theory: Theory, cells: list[Cell]) -> Population | None:
        wanted = theory.widths(_tunings(cells), cells[0].n)[:, 0]
        if theory.family == "knn" and not (theory.design.flat or len(theory.queries) == 1):
            return None
        grid = wanted if theory.family == "knn" else np.array(sorted(self._bandwidths[_setting(cells[0])]))
        with_truth = theory.bias_law is not None
        setting = _setting(cells[0])
        # Without a bias law only the variance is needed, which is the same for every truth.
        key = setting if with_truth else setting._replace(truth=setting.design), grid.tobytes(), with_truth
        if key not in self._populations:
            with np.errstate(all="ignore"):
                self._populations[key] = population(theory, grid, with_truth)
        found, rows = self._populations[key], np.searchsorted(grid, wanted)
        if found is None:
            return None
        # Neighbours are no ball of this radius once the ball meets a face.
        room = np.minimum(theory.queries, 1 - theory.queries)[:, theory.inward == 0].min(initial=1)
        valid = np.where((wanted <= room) | (theory.family != "knn"), 1, np.nan)
        return Population(found.bias2[rows] * valid, found.noise[rows], found.design[rows])


def _setting(cell: Cell) -> Cell:
    return cell._replace(sigma=0.0, n=0, tuning=None)


def _tunings(cells: list[Cell]) -> Floats:
    return np.array([cell.tuning for cell in cells], float)
