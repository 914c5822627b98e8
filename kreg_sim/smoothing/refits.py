"""Making again, from their windows, the fits that the sums cannot be trusted with."""

from dataclasses import dataclass

import numpy as np

from kreg_sim.arrays import Bools, Floats, Ints, packed
from kreg_sim.smoothing.kernels import CompactKernel
from kreg_sim.smoothing.sums.request import Request
from kreg_sim.smoothing.weights import Windows, local_weights


@dataclass(frozen=True)
class Refitter:
    """It overwrites `lines` and `degenerate`, in which fits are numbered as in the request's shape."""

    request: Request
    degree: int
    ridge: float
    variance_columns: list[int]
    lone_nearest: Ints  # as `Sums` has it
    lines: Floats  # the fits, the variances and the leverage
    degenerate: Bools

    def refit(self, fits: Ints) -> None:
        """Query by query and the widest first, which is the quickest order."""
        shape, kernel = self.request.shape, self.request.kernel
        is_doubtful = np.zeros(shape, bool)
        is_doubtful.ravel()[fits] = True
        sets, q, from_widest = np.nonzero(is_doubtful.swapaxes(1, 2)[:, :, ::-1])
        fits = np.ravel_multi_index((sets, shape[1] - 1 - from_widest, q), shape)
        if self.degree == 0 and isinstance(kernel, CompactKernel) and not kernel.goes_negative:
            fits = self._without_the_empty(fits, is_widest=np.append(True, (np.diff(sets) != 0) | (np.diff(q) != 0)))
        self._from_windows(fits)

    def _without_the_empty(self, fits: Ints, is_widest: Bools) -> Ints:
        """Fit each query's widest window. If that is empty, so are the narrower ones, and they have the same fit.
        Returns the fits that are left."""
        self._from_windows(fits[is_widest])
        widest = fits[is_widest][np.cumsum(is_widest) - 1]
        is_empty = self.degenerate[widest]
        self.lines[:, fits[is_empty]], self.degenerate[fits[is_empty]] = self.lines[:, widest[is_empty]], True
        return fits[~is_empty & ~is_widest]

    def _from_windows(self, fits: Ints) -> None:
        request, lines = self.request, self.lines
        sets, k, q = np.unravel_index(fits, request.shape)
        places = request.queries_by_set[sets % len(request.queries_by_set), q]
        lone = self.lone_nearest[sets * request.shape[2] + q]
        windows = Windows(packed(sets, np.int64), places, request.bandwidths[k], request.skipped[q], lone)
        (_, width, n), responses = request.columns.shape, len(lines) - len(self.variance_columns) - 1
        columns, mass = request.columns.ravel(), packed(request.columns[:, 0])
        for piece in local_weights(request.kernel, self.degree, self.ridge, request.x, mass, windows):
            at = np.repeat(sets[piece.fits] * (width * n), np.diff(piece.starts)) + piece.points
            per_mass, done = piece.values / columns[at], fits[piece.fits]
            for line, column in enumerate([*range(1, 1 + responses), *self.variance_columns]):
                factor = per_mass if line < responses else per_mass**2
                lines[line, done] = np.add.reduceat(factor * columns[at + column * n], piece.starts[:-1])
            lines[-1, done] = piece.leverage
            self.degenerate[done] = piece.degree < self.degree
