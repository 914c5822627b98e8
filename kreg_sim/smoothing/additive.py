"""The additive model, y = intercept + f_1(x_1) + ... + f_p(x_p), by backfitting.

With S_j the kernel smoother on column j and C the removal of the mean, the components at the data solve

    f_j = C S_j (y - sum of f_k over k != j),

and at a new point f_j is the smoother of that same partial residual, less the same mean.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from kreg_sim.arrays import Bools, Floats, packed
from kreg_sim.errors import InputError
from kreg_sim.smoothing.anchors import Anchors, anchors_of
from kreg_sim.smoothing.kernels import GaussianKernel, Kernel
from kreg_sim.smoothing.local_polynomial import LocalPolynomial
from kreg_sim.smoothing.low_rank import Factors, factorise, in_full, rank_of
from kreg_sim.smoothing.smoothed import Samples
from kreg_sim.smoothing.sums.taylor import GaussTransform, pays

# The residual of the equations, relative to their right-hand side.
TOLERANCE = 1e-10
MAX_SWEEPS = 1500
_LEAST_GAIN = 0.995  # in the residual, for each sweep
# The total rank up to which weights come from one dense solve.
DIRECT_RANK = 1500
_FULL_SIZE = 700  # Up to this n, a smoother's n by n matrix is quicker to apply than its sums.
_FACTOR_FLOATS = 2**26
_KRYLOV_FLOATS = 2**25
_MAX_WEIGHT_ENTRIES = 10**8

# Components are promised to 1e-6, which spares cubics the slow route that 1e-9 would send them on.
_COLUMN_TOLERANCE = 3e-7

Operator = Callable[[Floats], Floats]


def column_smoother(kernel: Kernel, degree: int) -> LocalPolynomial:
    return LocalPolynomial(kernel, degree, tolerance=_COLUMN_TOLERANCE)


@dataclass(frozen=True)
class AdditiveFit:
    model: "Additive"
    intercept: float
    components: Floats  # (p, n), at the data
    residuals: Floats
    converged: bool

    def components_at(self, queries: Floats) -> tuple[Floats, Bools]:
        """(p, queries), and which queries had a degenerate window."""
        model, n = self.model, len(self.residuals)
        values, degenerate = np.empty(queries.shape[::-1]), np.zeros(len(queries), bool)
        for j, component in enumerate(self.components):
            # One observation, where the component is known, gives the constant that centring removed.
            near, far, share = model.anchors(j, queries[:, j])
            places = np.concatenate([near, far[share != 0], model.x[n // 2, j, None]])
            smoothed, flags = model.smooth_column(j, self.residuals + component, places)
            values[j] = smoothed[: len(near)]
            values[j, share != 0] += share[share != 0] * (smoothed[len(near) : -1] - values[j, share != 0])
            values[j] += component[n // 2] - smoothed[-1]
            degenerate |= flags[: len(near)] & (not model.tame)
        return values, degenerate


@dataclass(frozen=True)
class Additive:
    smoother: LocalPolynomial
    x: Floats  # (n, p)
    bandwidths: Floats  # (p,)
    mass: Floats | None = None
    degrees: tuple[int, ...] | None = None  # of each column, in place of the smoother's
    tame: bool = False  # where a column has no data, as anchors.py says

    def smoother_of(self, j: int) -> LocalPolynomial:
        return self.smoother if self.degrees is None else column_smoother(self.smoother.kernel, self.degrees[j])

    def anchors(self, j: int, places: Floats) -> Anchors:
        if not self.tame:
            return Anchors(places, places, np.zeros(len(places)))
        # A gap is wide once a window in it sees little of one side.
        reach = 0.5 if np.isfinite(self.smoother.kernel.radius) else 1.0
        return anchors_of(self.x[:, j], self._shares(), places, widest_gap=reach * self.bandwidths[j])

    def fit(self, responses: Floats) -> list[AdditiveFit]:
        """One fit for each row of responses (responses, n)."""
        operators, fits = self._operators(), []
        for y in responses:
            intercept = float(np.average(y, weights=self.mass))
            centred = y - intercept
            components, converged = _backfit(operators, centred, np.zeros(self.x.shape[::-1]))
            fits.append(AdditiveFit(self, intercept, components, centred - components.sum(axis=0), converged))
        return fits

    def predict(self, responses: Floats, queries: Floats) -> tuple[Floats, Bools, bool]:
        """The fits (responses, queries), which queries had a degenerate window, and whether all converged."""
        fits = self.fit(responses)
        parts, flags = zip(*(fit.components_at(queries) for fit in fits), strict=True)
        values = np.sum(parts, axis=1) + [[fit.intercept] for fit in fits]
        return values, flags[0], all(fit.converged for fit in fits)

    def smooth_column(self, j: int, y: Floats, places: Floats) -> tuple[Floats, Bools]:
        x, h, smoother = self.x[:, j], self.bandwidths[j : j + 1], self.smoother_of(j)
        if not _is_tied(x):
            smoothed = smoother.smooth(Samples.single(x[:, None], y, self.mass), places[:, None], h)
            return smoothed.fit.ravel(), smoothed.degenerate.ravel()
        # Tied rows are one heavier row, and share one fit. A window about a level needs no other.
        (levels, level_of), (distinct, place_of) = (np.unique(v, return_inverse=True) for v in (x, places))
        shares = self._shares()
        mass = np.bincount(level_of, shares).astype(float)
        means = np.bincount(level_of, shares * y) / mass
        smoothed = smoother.smooth(Samples.single(levels[:, None], means, mass), distinct[:, None], h)
        return smoothed.fit.ravel()[place_of], (smoothed.degenerate.ravel() & ~np.isin(distinct, levels))[place_of]

    def direct_weights(self, queries: Floats) -> tuple[Floats, Bools] | None:
        """The weights (queries, n) from one dense solve, and which queries had a degenerate window. None unless
        the smoothers' ranks are low."""
        n, ranks = len(self.x), self._ranks()
        if sum(ranks) > DIRECT_RANK or 2 * sum(ranks) * (n + len(queries)) > _FACTOR_FLOATS:
            return None
        factors, degenerate = [], np.zeros(len(queries), bool)
        for j in range(len(ranks)):
            if (found := self._factorise(j, queries[:, j])) is None:
                return None
            factors.append(found)
            degenerate |= found.degenerate
        if sum(len(found.left) for found in factors) > DIRECT_RANK:
            return None
        # With f_j = left_j' c_j, the equations become c_j + right_j sum_{k != j} left_k' c_k = right_j y.
        left, right = (
            np.concatenate([f.left for f in factors]),
            np.concatenate([np.eye(n) if f.right is None else f.right for f in factors]),
        )
        system, stop = right @ left[:, :n].T, 0
        for found in factors:
            start, stop = stop, stop + len(found.left)
            system[start:stop, start:stop] = np.eye(stop - start)
        try:
            solved = np.linalg.solve(system.T, left[:, n:])
        except np.linalg.LinAlgError:
            return None
        weights = solved.T @ right
        # The weights must ignore a constant; if they do not, the system was as good as singular.
        return (weights + self._shares(), degenerate) if np.abs(weights.sum(axis=1)).max() < 1e-7 else None

    def weights(self, queries: Floats) -> Floats:
        """The weights (queries, n), for any kernel."""
        anchors = [self.anchors(j, places) for j, places in enumerate(queries.T)]
        near, far, share = (np.column_stack(parts) for parts in zip(*anchors, strict=True))
        # The fit is a sum over columns, so moving one coordinate to its far anchor moves that component alone.
        rows, columns = np.nonzero(share)
        moved = near[rows]
        moved[np.arange(len(rows)), columns] = far[rows, columns]
        weights, of_moved = np.split(self._plain_weights(np.concatenate([near, moved])), [len(near)])
        np.add.at(weights, rows, share[rows, columns, None] * (of_moved - weights[rows]))
        return weights

    def _plain_weights(self, queries: Floats) -> Floats:
        if (direct := self.direct_weights(queries)) is not None:
            return direct[0]
        from scipy.sparse import vstack

        n, p = self.x.shape
        shares = self._shares()
        transposed: list[Operator] = []
        sources = []
        room = _MAX_WEIGHT_ENTRIES
        for j in range(p):
            column, pieces = self.x[:, j, None], []
            places = np.concatenate([column, queries[:, j, None]])
            for piece in self.smoother_of(j).weights(column, places, self.bandwidths[j], mass=self.mass):
                pieces.append(piece.matrix(n))
                if (room := room - len(piece.values)) < 0:
                    raise InputError(
                        f"the additive model's weights need more than {_MAX_WEIGHT_ENTRIES:,} entries at n={n}"
                    )
            matrix = vstack(pieces, format="csr")
            at_data = matrix[:n].T
            transposed.append(lambda v, at_data=at_data: at_data @ (v - shares * v.sum()))  # type: ignore[misc]
            sources.append((matrix[n:], at_data @ shares))
        # The adjoint equations have the form of the original ones.
        rows = np.empty((len(queries), n))
        for q in range(len(queries)):
            start = np.array([at_queries[[q]].toarray()[0] - mean for at_queries, mean in sources])
            solution, converged = _backfit(transposed, np.zeros(n), start)
            if not converged:
                raise InputError("the additive model's weights did not converge; some columns determine others")
            rows[q] = shares + solution.sum(axis=0)
        return rows

    def _shares(self) -> Floats:
        mass = np.ones(len(self.x)) if self.mass is None else self.mass
        return mass / mass.sum()

    def _ranks(self) -> list[float]:
        return [min(rank_of(self.smoother, length), len(self.x)) for length in np.ptp(self.x, axis=0) / self.bandwidths]

    def _factorise(self, j: int, queries: Floats) -> Factors | None:
        """C S_j, with the same mean removed at the queries."""
        arguments = self.smoother_of(j), self.x[:, j], queries, self.bandwidths[j], self.mass
        is_thin = rank_of(self.smoother, np.ptp(self.x[:, j]) / self.bandwidths[j]) < len(self.x)
        found = factorise(*arguments) if is_thin else None
        if found is None and len(self.x) <= _FULL_SIZE:
            found = in_full(*arguments)
        if found is not None:
            found.left[:] -= (found.left[:, : len(self.x)] @ self._shares())[:, None]
        return found

    def _operators(self) -> list[Operator]:
        """Each C S_j."""
        shares = self._shares()

        def centred(smooth: Operator) -> Operator:
            return lambda y: (smoothed := smooth(y)) - smoothed @ shares

        return [centred(self._smoother_at_data(j)) for j in range(self.x.shape[1])]

    def _smoother_at_data(self, j: int) -> Operator:
        """S_j, with as much as possible worked out once for all sweeps."""
        x, h, (n, p) = packed(self.x[:, j]), self.bandwidths[j], self.x.shape
        if _is_tied(x):
            return lambda y: self.smooth_column(j, y, x)[0]
        few_cells = isinstance(self.smoother.kernel, GaussianKernel) and pays(np.ptp(x) / h / 4, n, n)
        if few_cells and np.isfinite(beta := self.smoother_of(j).beta(x, x, h, self.mass)).all():
            transform, mass = GaussTransform(x, x, h, x.min(), x.max()), 1.0 if self.mass is None else self.mass
            return lambda y: np.einsum("kq,kq->q", beta, transform.sums((mass * y)[None], [len(beta) - 1]))
        if n <= _FULL_SIZE and p * n * n <= _FACTOR_FLOATS:
            return partial(np.dot, in_full(self.smoother_of(j), x, np.empty(0), h, self.mass).left.T)
        return lambda y: self.smooth_column(j, y, x)[0]


def _is_tied(x: Floats) -> bool:
    """Judged on a sample, so that it costs a column of distinct values nothing."""
    some = x[:: -(-len(x) // 1000)]
    return 4 * len(np.unique(some)) <= len(some)


def _backfit(operators: Sequence[Operator], y: Floats, sources: Floats) -> tuple[Floats, bool]:
    """Solve f_j = sources_j + P_j (y - sum_{k != j} f_k), by GMRES with one plain sweep as each step."""
    from scipy.sparse.linalg import LinearOperator, gmres  # Slow to import, and every study imports this module.

    def sweep(components: Floats, y: Floats | float, sources: Floats | None) -> Floats:
        updated, residual = np.empty_like(components), y - components.sum(axis=0)
        for j, apply in enumerate(operators):
            residual += components[j]
            updated[j] = apply(residual) if sources is None else apply(residual) + sources[j]
            residual -= updated[j]
        return updated

    shape, size = sources.shape, sources.size
    first = sweep(np.zeros(shape), y, sources)
    if len(operators) == 1:
        return first, True
    system = LinearOperator((size, size), lambda f: f - sweep(f.reshape(shape), 0.0, None).ravel(), dtype=float)
    restart, right = int(np.clip(_KRYLOV_FLOATS // size, 12, 500)), first.ravel()
    # Where the components are themselves rounding error, no relative tolerance can be met.
    floor = 1e-3 * TOLERANCE * np.linalg.norm(y)
    solution, residual = np.zeros(size), np.linalg.norm(right)
    for _ in range(MAX_SWEEPS // restart):
        trial, status = gmres(system, right, solution, rtol=TOLERANCE, atol=floor, restart=restart, maxiter=1)
        if status == 0:
            return trial.reshape(shape), True
        # Points that are isolated in two columns make the equations singular, and more sweeps only do harm.
        before, residual = residual, np.linalg.norm(right - system @ trial)
        if residual > before * _LEAST_GAIN**restart:
            break
        solution = trial
    return (solution.reshape(shape) if solution.any() else first), False
