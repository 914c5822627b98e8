"""The leading term of a local polynomial's bias, with K* its equivalent kernel.

h^2 mu_2 (laplacian r / 2 + grad r . grad f / f)    Nadaraya-Watson, interior
h^2 (1/2) sum r_jk integral u_j u_k K*              local linear, anywhere
h grad r . integral u K*                            Nadaraya-Watson, on the boundary
h integral |u| K*                                   at a kink, times the mean slope away from it
"""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from kreg_sim.arrays import Floats
from kreg_sim.smoothing.kernels import Kernel
from kreg_sim.theory.equivalent_kernel import EquivalentKernel, boundary_layer
from kreg_sim.theory.setting import Setting


@dataclass(frozen=True)
class BiasLaw:
    """bias^2, averaged over the queries, tends to constant * h^exponent."""

    exponent: int
    constant: float = math.nan
    at_queries: Callable[[Floats], Floats] | None = None  # h (tunings, queries) to the bias there


def power_law(setting: Setting, order: int, coefficient: Floats) -> BiasLaw | None:
    """A bias of coefficient * h^order at each query. None if that vanishes, so that a higher term leads."""
    # Finite differences leave about 1e-8 of the function's size.
    if not np.abs(coefficient).max() * setting.design.scale**order > 1e-6 * setting.derivatives.size:
        return None
    return BiasLaw(2 * order, float(setting.weights @ coefficient**2), lambda h: coefficient * h**order)


def rough_law(setting: Setting, equivalent: EquivalentKernel) -> BiasLaw | None:
    smoothness = setting.truth.smoothness
    if not isinstance(setting.at, tuple):
        # A jump gives a bias of order 1 in a layer h thick.
        return {"jump": BiasLaw(1), "rough": BiasLaw(2)}.get(smoothness)
    if smoothness not in ("cone", "kink"):
        return None
    half = np.random.default_rng(0).standard_normal((2048, setting.p))
    steps = 1e-3 * setting.step * np.concatenate([half, -half]) / np.tile(np.linalg.norm(half, axis=1), 2)[:, None]
    rise = np.mean(setting.truth.function(setting.queries + steps) - setting.truth.function(setting.queries))
    return power_law(setting, 1, np.array([equivalent.distance * round(rise / (1e-3 * setting.step), 7)]))


def smooth_law(setting: Setting, kernel: Kernel, degree: int, equivalent: EquivalentKernel) -> BiasLaw | None:
    gradient, curvature, _ = setting.derivatives
    if degree == 0 and setting.inward.any():
        return power_law(setting, 1, gradient @ equivalent.first)
    if degree == 0 and setting.at == "average" and (law := _boundary_layer_law(setting, kernel, equivalent)):
        return law
    spreads = np.diag(equivalent.second)
    coefficient = curvature @ spreads / 2
    if np.count_nonzero(setting.inward) > 1:  # In a corner, mixed derivatives do not cancel.
        coefficient += (setting.hessian() * (equivalent.second - np.diag(spreads))).sum() / 2
    if degree == 0 and not setting.design.flat:  # The window leans to where the design is denser.
        density_gradient = setting.differentiate(setting.design.density, setting.queries).gradient
        coefficient += (gradient * density_gradient) @ spreads / setting.density
    return power_law(setting, 2, coefficient)


def _boundary_layer_law(setting: Setting, kernel: Kernel, equivalent: EquivalentKernel) -> BiasLaw | None:
    """Nadaraya-Watson averaged up to the faces of a flat design: a bias of order h in a layer h thick."""
    (gradient, curvature, size), length = setting.derivatives, setting.design.scale
    depths, offsets, squares = boundary_layer(kernel, setting.p)
    slopes, spread = _squared_slopes_across_faces(setting), equivalent.second[0, 0]
    constant = slopes / length * float(np.trapezoid(offsets**2, depths))
    # A truth that is all but flat on the faces has the interior's rate at any h that could be simulated.
    interior = setting.weights @ curvature.sum(axis=1) ** 2 * spread**2 / 4
    if not slopes > (1e-5 * size / length) ** 2 or constant < interior * 1e-4 * length / math.sqrt(spread):
        return None
    inward = np.sign(np.mean(setting.design.support) - setting.queries)

    def bias(h: Floats) -> Floats:
        total = np.zeros(h.shape)
        for axis in range(setting.p):
            offset, square = _on_an_even_grid(setting.depths[:, axis] / h, depths, offsets, squares)
            total += h * inward[:, axis] * gradient[:, axis] * offset + h**2 * curvature[:, axis] * square / 2
        return total

    return BiasLaw(3, constant, bias)


def _on_an_even_grid(x: Floats, grid: Floats, *lines: Floats) -> list[Floats]:
    """np.interp for each line, without its search."""
    places = np.nan_to_num((x - grid[0]) / (grid[1] - grid[0])).clip(0, len(grid) - 1)
    below = places.astype(np.intp)
    return [line[below] + (places - below) * np.diff(line, append=line[-1])[below] for line in lines]


def _squared_slopes_across_faces(setting: Setting) -> float:
    """The mean square of the truth's normal derivative on each face, summed over the faces."""
    total, truth = 0.0, setting.truth.function
    for step in setting.step * np.eye(setting.p):
        for end in setting.design.support:
            face = np.where(step > 0, end, setting.queries)
            normal = (truth(face + step) - truth(face - step)) / (2 * setting.step)
            total += float(setting.weights @ normal**2)
    return total
