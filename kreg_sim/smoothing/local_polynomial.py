"""Local polynomial regression. Degree 0 is Nadaraya-Watson: sum K_i y_i / sum K_i, K_i = K(|x_i - x| / h).

At each query x, the fit is the intercept of the polynomial in (x_i - x) / h that minimises

    sum_i K_i (y_i - polynomial_i)^2  +  ridge * (sum_i K_i) * (sum of its other coefficients squared).
"""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from itertools import product
from typing import Any, TypeVar

import numpy as np
from numpy.typing import ArrayLike

from kreg_sim.arrays import Bools, Floats, Ints, packed
from kreg_sim.cores import in_threads, spare_cores
from kreg_sim.errors import InputError
from kreg_sim.smoothing import dense, routes, tiles
from kreg_sim.smoothing.kernels import GaussianKernel, Kernel, OwnKernel
from kreg_sim.smoothing.monomials import monomials, products, term_count
from kreg_sim.smoothing.normal_equations import solve_normal_equations
from kreg_sim.smoothing.refits import Refitter
from kreg_sim.smoothing.smoothed import Samples, Smoothed
from kreg_sim.smoothing.sums.gaussian_line import gaussian_line_sums
from kreg_sim.smoothing.sums.plane import plane_sums
from kreg_sim.smoothing.sums.request import Engine, Request, Sums, whole_lanes
from kreg_sim.smoothing.weights import Weights, Windows, local_weights

MAX_TERMS = 500
# Squares of distances and bandwidths must neither overflow nor underflow.
SMALLEST_BANDWIDTH, LARGEST_BANDWIDTH = 1e-100, 1e100
_SUMS_AT_ONCE = 2**22
_WINDOWS_AT_ONCE = 2**17
T = TypeVar("T")


def check_bandwidths(bandwidths: ArrayLike, name: str = "bandwidth") -> Floats:
    values = packed(bandwidths)
    for value in values.ravel().tolist():
        if not SMALLEST_BANDWIDTH <= value <= LARGEST_BANDWIDTH:
            limits = f"between {SMALLEST_BANDWIDTH:g} and {LARGEST_BANDWIDTH:g}" if value > 0 else "positive"
            raise InputError(f"{name} must be {limits}, got {value:g}")
    return values


def _sums(request: Request, engine: Engine | None) -> Sums:
    with np.errstate(all="ignore"):  # Whatever overflows is caught by the error estimate.
        return (engine or routes.choose_engine(request))(request)


@dataclass(frozen=True)
class LocalPolynomial:
    kernel: Kernel
    degree: int = 0
    ridge: float = 0.0
    tolerance: float = 5e-10  # A fit whose estimated relative error is larger is made again from its window.

    def smooth(
        self,
        samples: Samples,
        queries: Floats,
        bandwidths: ArrayLike,
        *,
        leave_out: bool | Ints = False,
        engine: Engine | None = None,
    ) -> Smoothed:
        """Fit every set at queries (queries, p) with every bandwidth. Small sets may have (sets, queries, p).

        With `leave_out`, the queries are the observations themselves, and each is left out of its own fit.
        It may be their rows, if they are only some of them.
        Results are exact to 1e-9 of the largest response, so centre a response that has a large offset.
        """
        h = check_bandwidths(bandwidths)
        ascending = h.argsort(kind="stable")
        request, variance_columns = self._request(samples, queries, h[ascending], leave_out)
        responses = samples.responses.shape[1]
        if engine is None and routes.takes_the_plane(request):
            engine = plane_sums
        fit = partial(self._fit_in_pieces, responses=responses, variance_columns=variance_columns, engine=engine)
        in_tiles = engine is not plane_sums and tiles.is_large(request)
        lines, degenerate = self._tile_by_tile(request, fit) if in_tiles else fit(request)
        if len(h) > 1 and (np.diff(ascending) < 0).any():
            given = np.argsort(ascending)
            lines, degenerate = lines[:, :, given], degenerate[:, given]
        return Smoothed(lines[:responses], lines[responses:-1], degenerate, lines[-1])

    def _fit_in_pieces(
        self, request: Request, responses: int, variance_columns: list[int], engine: Engine | None
    ) -> tuple[Floats, Bools]:
        """As `_fit`, in bounded memory. On a line or a grid queries share the work, and otherwise bandwidths do."""
        sets, bandwidths, count = request.shape
        room = max(1, _SUMS_AT_ONCE // (sets * len(request.rows)))
        if not isinstance(self.kernel, GaussianKernel):
            room = min(room, _WINDOWS_AT_ONCE)
        h_step = 1 if engine is plane_sums else min(bandwidths, max(1, room // count) if request.p == 1 else room)
        q_step = max(1, room // h_step)
        if h_step == bandwidths and q_step >= count:
            return self._fit(request, responses, variance_columns, engine)
        lines = np.empty((responses + len(variance_columns) + 1, *request.shape))
        degenerate = np.empty(request.shape, bool)

        def fill(corner: tuple[int, int]) -> None:
            some_h, some_q = slice(corner[0], corner[0] + h_step), slice(corner[1], corner[1] + q_step)
            piece = replace(
                request,
                queries=packed(request.queries[..., some_q, :]),
                bandwidths=request.bandwidths[some_h],
                left_out=None if request.left_out is None else request.left_out[some_q],
            )
            found = self._fit(piece, responses, variance_columns, engine)
            lines[..., some_h, some_q], degenerate[:, some_h, some_q] = found

        self._share_out(fill, product(range(0, bandwidths, h_step), range(0, count, q_step)))
        return lines, degenerate

    def _tile_by_tile(self, request: Request, fit: Callable[[Request], tuple[Floats, Bools]]) -> tuple[Floats, Bools]:
        def of_tile(tile: tuple[Ints, Ints]) -> tuple[Ints, Floats, Bools]:
            some, near = tile
            x, columns = request.x, request.columns
            if len(near) < request.n:
                x, columns = x.take(near, axis=2), columns.take(near, axis=2)
            left_out = None if request.left_out is None else np.searchsorted(near, request.left_out[some])
            return some, *fit(replace(request, x=x, columns=columns, queries=request.queries[some], left_out=left_out))

        places, lines, degenerate = (
            np.concatenate(parts, axis=-1)
            for parts in zip(*self._share_out(of_tile, tiles.tiles(request)), strict=True)
        )
        back = np.argsort(places)
        return lines.take(back, axis=-1), degenerate.take(back, axis=-1)

    def _share_out(self, function: Callable[[Any], T], parts: Iterable[Any]) -> list[T]:
        """Among the cores, unless the kernel is a user's, which may not be safe in threads."""
        return in_threads(function, parts, 1 if isinstance(self.kernel, OwnKernel) else spare_cores())

    def weights(
        self,
        x: Floats,
        queries: Floats,
        bandwidths: ArrayLike,
        *,
        mass: Floats | None = None,
        neighbours: int | None = None,
        term: int = 0,
    ) -> Iterator[Weights]:
        """The weights on x (n, p) for each query, with one bandwidth or one for each query."""
        count = len(queries)
        windows = Windows(
            np.zeros(count, np.int64),
            packed(queries),
            packed(np.broadcast_to(check_bandwidths(bandwidths), count)),
            np.full(count, -1),
            np.full(count, -1),
            neighbours,
        )
        self._check_size(x.shape[1])
        mass = np.ones(len(x)) if mass is None else mass
        return local_weights(
            self.kernel, self.degree, float(self.ridge), packed(x.T[None]), packed(mass[None]), windows, term
        )

    def beta(self, x: Floats, queries: Floats, h: float, mass: Floats | None = None) -> Floats:
        """(terms, queries), such that l_i = mass_i shape(u_i) beta' terms(u_i) with u_i = (x_i - x) / h, for
        the Gaussian on a line, whose engine leaves the weights unscaled. NaN where a fit is not well conditioned."""
        samples = Samples.single(x[:, None], np.empty((0, len(x))), mass)
        request, _ = self._request(samples, queries[:, None], np.array([h]), leave_out=False)
        lines, doubtful = self._solve(request, _sums(request, gaussian_line_sums), 0, [], self.degree + 1)
        lines[:, doubtful] = np.nan
        return lines * (h / request.units) ** np.arange(self.degree + 1)[:, None]

    def floats(self, n: int, queries: Floats, bandwidths: Floats, responses: int) -> int:
        """Roughly how many `smooth` holds beyond copies of the data, if those lie among the queries."""
        (_, p), full = queries.shape, 2 * self.degree
        x = np.broadcast_to(queries[0][None, :, None], (1, p, n))
        request = Request(self.kernel, x, x, queries, bandwidths, ((full, *[self.degree] * responses), (full,)))
        if not routes.takes_dense(request, self.degree, self.ridge):
            return 0
        features = n * (term_count(p, full) + responses * term_count(p, self.degree))
        return 3 * features + max(n * len(bandwidths), min(20 * n, 2**24))

    def _check_size(self, p: int) -> None:
        if (terms := term_count(p, self.degree)) > MAX_TERMS:
            raise InputError(f"degree {self.degree} at p={p} has {terms} terms; the limit is {MAX_TERMS}")

    def _request(
        self, samples: Samples, queries: Floats, h: Floats, leave_out: bool | Ints
    ) -> tuple[Request, list[int]]:
        """The sums that the normal equations need, and the columns that hold the variances."""
        sets, n, p = samples.x.shape
        self._check_size(p)
        responses = samples.responses.shape[1]
        # Equal masses and variances make the variance's column the same as the first.
        shared = samples.variances is None and samples.mass is None
        extra = 0 if shared else 1 if samples.variances is None else samples.variances.shape[1]
        columns = np.empty((sets, 1 + responses + extra, n))
        columns[:, 0] = 1.0
        columns[:, 1 : 1 + responses] = samples.responses
        columns[:, 1 + responses :] = 1.0 if samples.variances is None else samples.variances
        if samples.mass is not None:
            columns *= samples.mass[:, None]
            columns[:, 1 + responses :] *= samples.mass[:, None]
        full = 2 * self.degree
        degrees = (
            (full, *[self.degree] * responses, *[-1] * extra),
            (full if shared else -1, *[-1] * responses, *[full] * extra),
        )
        x = packed(samples.x.swapaxes(1, 2))
        left_out = leave_out if isinstance(leave_out, np.ndarray) else np.arange(n) if leave_out else None
        request = Request(self.kernel, x, columns, packed(queries), h, degrees, left_out)
        return request, [0] if shared else list(range(1 + responses, columns.shape[1]))

    def _fit(
        self, request: Request, responses: int, variance_columns: list[int], engine: Engine | None
    ) -> tuple[Floats, Bools]:
        """The lines (fits, variances, leverage) and which fits were degenerate."""
        if engine is None and routes.takes_dense(request, self.degree, self.ridge):
            with np.errstate(all="ignore"):
                solved = dense.dense_fits(request, self.degree, responses, variance_columns)
            lines, doubtful = self._split_off_doubt(solved.reshape(len(solved), -1))
            lone_nearest = np.full(len(request.x) * len(request.queries), -1)
        else:
            sums = _sums(request, engine)
            if self.degree and request.p > 1 and not self.ridge and sums.has_proportional_errors:
                with np.errstate(all="ignore"):
                    sums.stretch_narrow_axes(request)
            lines, doubtful = self._solve(request, sums, responses, variance_columns, 1)
            lone_nearest = sums.lone_nearest
        degenerate = np.zeros(lines.shape[1], bool)
        if len(doubtful):
            refitter = Refitter(
                request, self.degree, float(self.ridge), variance_columns, lone_nearest, lines, degenerate
            )
            refitter.refit(doubtful)
        return lines.reshape(-1, *request.shape), degenerate.reshape(request.shape)

    def _solve(
        self, request: Request, sums: Sums, responses: int, variance_columns: list[int], betas: int
    ) -> tuple[Floats, Ints]:
        """The lines (fits, variances, beta) from the sums, and which fits cannot be trusted."""
        scales = [(request.columns[:, c] / request.columns[:, 0]).max() if c else 1.0 for c in variance_columns]
        out = np.empty((responses + len(variance_columns) + betas + 1, sums.table.shape[1]))
        solve_normal_equations(
            sums.table, products(request.p, self.degree), self._penalties(request), np.empty((0, 0)), responses,
            request.variance_rows, float(max(scales, default=1.0)), self.kernel.goes_negative, out,
        )  # fmt: skip
        return self._split_off_doubt(out[:, : sums.fits])

    def _split_off_doubt(self, lines: Floats) -> tuple[Floats, Ints]:
        return lines[:-1], (~(lines[-1] < self.tolerance**2)).nonzero()[0]

    def _penalties(self, request: Request) -> Floats:
        if not self.ridge:
            return np.empty((0, 0))
        degrees = monomials(request.p, self.degree).degree[:, None]
        by_bandwidth = self.ridge * (degrees > 0) * (request.bandwidths / request.units) ** (2 * degrees)
        by_fit = np.broadcast_to(by_bandwidth[:, None, :, None], (len(degrees), *request.shape)).reshape(
            len(degrees), -1
        )
        return np.pad(by_fit, ((0, 0), (0, whole_lanes(by_fit.shape[1]) - by_fit.shape[1])))
