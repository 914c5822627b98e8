"""Figures of single fits."""

import numpy as np
from numpy.polynomial import Chebyshev

from kreg_sim.arrays import Floats
from kreg_sim.config import values
from kreg_sim.course.setup import Setup, method_title
from kreg_sim.methods.additive import AdditiveModel
from kreg_sim.reporting.figures.canvas import Sheet
from kreg_sim.reporting.figures.panel import Panel
from kreg_sim.reporting.figures.styles import FIT, GREY, QUERY, SMALL_DATA, TRUTH, VARIANCE, Style, level_style, literal
from kreg_sim.reporting.words import capitalised, option_words
from kreg_sim.smoothing.kernel_constants import kernel_constants

_SIDE = 60  # points along each side of a surface
_ON_A_MAP = {"color": "black", "marker": ".", "markersize": 3, "linestyle": "none", "series": "data"}


def kernels(setup: Setup) -> Sheet:
    u = np.linspace(-3, 3, 1201)
    with setup.sheet(len(setup.study.cells), keys=()) as sheet:
        for panel, cell in zip(sheet.panels, setup.study.cells, strict=True):
            kernel, h = setup.kernel_and_h(cell)
            panel.axes("$u$", "$K(u)$" if h == 1 else f"$K(u/h)/h$,  $h$ = {h:g}")
            panel.curve(u * h, kernel(u) / h, FIT, label=None, series=kernel.name)
            panel.ax.fill_between(u * h, kernel(u) / h, color=FIT["color"], alpha=0.15, linewidth=0)
            panel.ax.set_title(literal(capitalised(option_words("kernel", kernel.name))))
    return sheet


def polynomials(setup: Setup) -> Sheet:
    cell = setup.study.cells[0]
    degrees = [values.whole(0, min(cell.n - 1, 40))("figure.degrees", value) for value in setup.options["degrees"]]
    (x, y), typical = setup.sample(cell), cell.domain.whole.typical_points(2000)
    places = np.concatenate([setup.line, x[:, 0], typical[:, 0]])
    fits = {
        "linear" if degree == 1 else f"polynomial of degree {degree}": Chebyshev.fit(x[:, 0], y, degree)(places)
        for degree in degrees
    }
    fits[method_title(cell)] = setup.fit(cell, places)
    floor = cell.sigma**2 * np.nan_to_num(cell.unit_noise.variance(typical), nan=1).mean()
    with setup.sheet(len(fits)) as sheet:
        for panel, (title, fit) in zip(sheet.panels, fits.items(), strict=True):
            along, at_data, at_typical = np.split(fit, [len(setup.line), len(setup.line) + cell.n])
            training = np.mean((y - at_data) ** 2)
            test = floor + np.mean((at_typical - setup.truth(cell, typical)) ** 2)
            setup.scatter(panel, cell, title)
            panel.curve(setup.line, along, FIT)
            panel.ax.set_ylim(y.min() - 0.15 * np.ptp(y), y.max() + 0.15 * np.ptp(y))
            for name, error in (("training error", training), ("test error", test)):
                panel.record(name, y=error)
            panel.remark = f"training error {training:.3g}, test error {test:.3g}"
    return sheet


def draw_weights(panel: Panel, x: Floats, weights: Floats, style: Style) -> None:
    panel.ax.vlines(x, 0, weights, color=str(style["color"]), linewidth=1, alpha=0.6)
    panel.curve(x, weights, style, linestyle="none")
    panel.ax.axhline(0, color=GREY, linewidth=0.6, zorder=0)


def weights(setup: Setup) -> Sheet:
    with setup.sheet(len(setup.study.cells), ("n",)) as sheet:
        for panel, cell in zip(sheet.panels, setup.study.cells, strict=True):
            query, x = setup.point(cell), setup.sample(cell)[0][:, 0]
            panel.axes("$x_i$", "weight $w(x, x_i)$")
            draw_weights(panel, x, setup.weights(cell, query), level_style(0) | {"series": "weight"})
            panel.rule(QUERY | {"label": f"query $x$ = {query:g}"}, x=query)
            panel.ax.set_title(method_title(cell))
    return sheet


def equivalent_kernels(setup: Setup) -> Sheet:
    cells = setup.study.cells
    first, first_h = setup.kernel_and_h(cells[0])
    with setup.sheet(2) as sheet:
        shapes, fits = sheet.panels
        shapes.axes("$x_i - x$", "$K((x_i - x)/h)/h$")
        shapes.ax.set_title("The kernels")
        setup.scatter(fits, cells[0], "Their fits")
        of_the_first = kernel_constants(first, 1)
        offsets = np.linspace(-4, 4, 801) * first_h * np.sqrt(max(of_the_first.second_moment, 0.1))
        for position, cell in enumerate(cells):
            kernel, _ = setup.kernel_and_h(cell)
            constants = kernel_constants(kernel, 1)
            setup.need(constants.second_moment > 1e-6, "kernels with a positive second moment")
            h = first_h * constants.canonical_bandwidth(1) / of_the_first.canonical_bandwidth(1)
            name = f"{literal(option_words('kernel', kernel.name))}, $h$ = {h:.3g}"
            style = level_style(position) | {"marker": "", "linewidth": 2.2, "label": name}
            shapes.curve(offsets, kernel(offsets / h) / h, style)
            fits.curve(setup.line, setup.fit(cell._replace(tuning=h), setup.line), style)
    return sheet


def replicates(setup: Setup) -> Sheet:
    count = values.whole(1, 200)("figure.fits", setup.options["fits"][0])
    setup.need(setup.distinct("at") == ["average"], "at=average")
    with setup.sheet(len(setup.study.cells), ("n", "sigma", "kernel")) as sheet:
        for position, (panel, cell) in enumerate(zip(sheet.panels, setup.study.cells, strict=True)):
            points, row = setup.result.pointwise_of([position]), setup.result.summary.iloc[position]
            x = points["x1"].to_numpy()
            panel.axes("$x$", "fit")
            for replicate in range(count):
                style = {"color": VARIANCE["color"], "linewidth": 0.7, "alpha": 0.3, "label": f"{count} of the fits"}
                panel.curve(x, setup.fit(cell, x, replicate), style, series=f"replicate {replicate}")
            panel.curve(x, points["mean_fit"], FIT, linewidth=3, label=f"mean of {row['replicates']:,} fits")
            panel.curve(x, points["true_value"], TRUTH)
            panel.ax.set_title(f"{method_title(cell)}\nbias² {row['bias2']:.2g}, variance {row['variance']:.2g}")
    return sheet


def surface(setup: Setup) -> Sheet:
    cells = setup.study.cells
    additive = cells[-1].method
    setup.need(len(cells) == 2 and isinstance(additive, AdditiveModel), "one kernel fit and then one additive fit")
    assert isinstance(additive, AdditiveModel)
    axis, (x, y) = setup.across((np.arange(_SIDE) + 0.5) / _SIDE), setup.sample(cells[0])
    grid = np.stack(np.meshgrid(axis, axis), axis=-1).reshape(-1, 2)
    truth = setup.truth(cells[0], grid)
    surfaces = {"truth, with the data": truth}
    for cell in cells:
        fit = setup.fit(cell, grid)
        surfaces[f"{method_title(cell)}\nmean squared error {np.mean((fit - truth) ** 2):.2g}"] = fit
    model = additive.tuned_model(x, y) if cells[1].selector else additive.model(x, float(cells[1].tuning or 0))
    (solution,) = model.fit(y[None])
    components, _ = solution.components_at(np.column_stack([axis, axis]))
    with setup.sheet(6) as sheet:
        _draw_maps(sheet, axis, grid, surfaces)
        sheet.panels[0].curve(x[:, 0], x[:, 1], _ON_A_MAP)
        for j, panel in enumerate(sheet.panels[3:5]):
            panel.axes(f"$x_{j + 1}$", "component")
            panel.curve(x[:, j], solution.residuals + solution.components[j], SMALL_DATA, label="partial residuals")
            main_effect = truth.reshape(_SIDE, _SIDE).mean(axis=j)
            panel.curve(axis, main_effect - np.interp(x[:, j], axis, main_effect).mean(), TRUTH)
            panel.curve(axis, components[j], FIT, label="additive fit")
            panel.ax.set_title(f"additive component {j + 1}, $h$ = {model.bandwidths[j]:.2g}")
        _draw_cut(sheet.panels[5], axis, surfaces)
    return sheet


def _draw_maps(sheet: Sheet, axis: Floats, grid: Floats, surfaces: dict[str, Floats]) -> None:
    # Zero is white, and the colours run equally far on each side of it.
    levels = np.linspace(-1, 1, 20) * (np.abs(list(surfaces.values())).max() + 1e-9)
    for panel, (title, heights) in zip(sheet.panels[:3], surfaces.items(), strict=True):
        panel.axes("$x_1$", "$x_2$")
        panel.family = "surfaces"
        filled = panel.ax.contourf(axis, axis, heights.reshape(_SIDE, _SIDE), levels=levels, cmap="RdBu_r")
        panel.record("surface", x=grid[:, 0], y=grid[:, 1], z=heights)
        panel.ax.set(title=title, xlim=axis[[0, -1]], ylim=axis[[0, -1]])
    tick = float(f"{0.45 * levels[-1]:.1g}")
    sheet.colorbar(filled, ax=sheet.panels[2].ax, ticks=tick * np.arange(-3, 4))


def _draw_cut(panel: Panel, axis: Floats, surfaces: dict[str, Floats]) -> None:
    row = _SIDE // 4
    panel.axes("$x_1$", "$y$")
    panel.ax.set_title(f"a cut at $x_2$ = {axis[row]:.2f}")
    styles = TRUTH, level_style(1) | {"marker": "", "label": "kernel fit"}, FIT | {"label": "additive fit"}
    for style, heights in zip(styles, surfaces.values(), strict=True):
        panel.curve(axis, heights.reshape(_SIDE, _SIDE)[row], style)
