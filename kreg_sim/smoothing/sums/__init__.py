"""Kernel-weighted sums over the data, for many data sets, queries, bandwidths and columns at once.

`request.py` defines the sums. Each other module computes them one way, and `choose_engine` picks among those.
"""

from collections.abc import Callable

from kreg_sim.smoothing.kernels import CompactKernel, GaussianKernel, OwnKernel
from kreg_sim.smoothing.sums.direct import direct_sums
from kreg_sim.smoothing.sums.gaussian_line import gaussian_line_sums
from kreg_sim.smoothing.sums.prefix import prefix_sums
from kreg_sim.smoothing.sums.request import Request, Sums
from kreg_sim.smoothing.sums.shells import shell_sums

__all__ = ["Engine", "Request", "Sums", "choose_engine", "direct_sums", "shell_sums"]

Engine = Callable[[Request], Sums]

# Up to this many queries, visiting every point from each costs less than preparing the line.
FEW_QUERIES = 4
# Beyond this many sums for each query, the shells no longer fit in cache and matrix products win.
MANY_SUMS = 1200


def choose_engine(request: Request) -> Engine:
    if isinstance(request.kernel, OwnKernel) or len(request.rows) > MANY_SUMS:
        return direct_sums
    if request.p == 1 and len(request.queries) > FEW_QUERIES:
        if isinstance(request.kernel, CompactKernel):
            return prefix_sums
        if isinstance(request.kernel, GaussianKernel):
            return gaussian_line_sums
    return shell_sums
