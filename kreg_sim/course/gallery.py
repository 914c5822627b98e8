"""`kreg-sim figures`: each figure as PNG, PDF and CSV, and a page that shows them."""

import shlex
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from kreg_sim.config import values
from kreg_sim.config.build import expand
from kreg_sim.config.catalog import Catalog, load_catalog
from kreg_sim.config.documents import read_yaml
from kreg_sim.config.own_code import Loader
from kreg_sim.cores import in_forks
from kreg_sim.course import fits, simulated, windows
from kreg_sim.course.folders import read_index, write_index
from kreg_sim.course.setup import MOST_PANELS, Setup
from kreg_sim.errors import unknown
from kreg_sim.reporting.exports import csv_text
from kreg_sim.reporting.figures.canvas import Sheet
from kreg_sim.reporting.figures.styles import Look
from kreg_sim.reporting.pages import TEMPLATES
from kreg_sim.simulation.planning import plan_blocks
from kreg_sim.simulation.preflight import helpers_for
from kreg_sim.study import SWEPT, Cell, Study

_INDEX = "gallery.json"
_LOOK = {"font_scale": 1.0, "linear": False, "lines": None}


class Recipe(NamedTuple):
    draw: Callable[[Setup], Sheet]
    title: str  # for a changed set-up, of which the config's own title may no longer be true
    sweeps: tuple[str, ...]  # the fields of a cell that may take several values
    # That of a figure of samples, which gives each cell its own panel or line. None for one of errors in any p.
    p: int | None = 1


_METHOD = ("estimator", "kernel", "tuning")
RECIPES = {
    "kernels": Recipe(fits.kernels, "Kernels", ("kernel", "tuning")),
    "bell_curves": Recipe(windows.bell_curves, "Fits, with the kernel at a query", ("tuning",)),
    "polynomials": Recipe(fits.polynomials, "Polynomials beside a smoother", ()),
    "weights": Recipe(fits.weights, "The weight on each observation", _METHOD),
    "neighbours": Recipe(windows.neighbours, "Fits, with the window at a query", _METHOD),
    "equivalent_kernels": Recipe(fits.equivalent_kernels, "Kernels at equivalent bandwidths", ("kernel",)),
    "replicates": Recipe(fits.replicates, "Fits to many samples, and their mean", ("estimator", "tuning")),
    "tradeoff": Recipe(simulated.tradeoff, "Bias², variance and test error", ("tuning",), p=None),
    "cross_validation": Recipe(
        simulated.cross_validation, "Training error, cross-validation and test error", ("truth", "tuning"), p=None
    ),
    "boundary": Recipe(windows.boundary, "Fits, weights and bias near the boundary", ("estimator", "tuning")),
    "surface": Recipe(fits.surface, "A surface, by two methods", _METHOD, p=2),
    "rates": Recipe(simulated.rates, "Variance, best bandwidth and least error", ("n", "p", "tuning"), p=None),
    "curse": Recipe(simulated.curse, "Neighbourhoods and error against dimension", ("truth", "p"), p=None),
    "additive": Recipe(simulated.additive, "Least error against dimension", ("truth", "p", *_METHOD), p=None),
    "weighted_neighbours": Recipe(windows.weighted_neighbours, "Weighted neighbours, as k grows", ()),
    "variance": Recipe(simulated.variance, "Variance against dimension", ("p", "estimator"), p=None),
}


def _split_options(
    name: str, options: dict[str, Any], overrides: dict[str, Any]
) -> tuple[dict[str, Any], dict[str, Any]]:
    """The figure's own options, and the keys of its study."""
    options, keys = _LOOK | options, {}
    for key, value in values.plain(overrides).items():
        if (option := key.removeprefix("figure.")) in options and (option != key or key in _LOOK):
            options[option] = value
        elif option != key:
            raise unknown(f"option of the figure {name}:", option, options)
        else:
            keys[key] = value
    return options, keys


def _look_of(options: dict[str, list[Any]]) -> Look:
    font_scale, linear = (
        options[key][0] if len(options[key]) == 1 else options[key] for key in ("font_scale", "linear")
    )
    return Look.checked(
        values.number("font_scale", font_scale), values.flag("linear", linear), options["lines"] or None
    )


def set_up(catalog: Catalog, name: str, overrides: dict[str, Any], loader: Loader) -> Setup:
    if name not in RECIPES:
        raise unknown("figure", name, RECIPES)
    path, recipe = catalog.figures()[name], RECIPES[name]
    written = read_yaml(path)
    options, keys = _split_options(name, written.pop("figure", {}), overrides)
    changed = tuple(group for key in keys if (group := key.lower().split(".")[0]) in SWEPT)
    if changed:
        written["question"] = recipe.title
    listed = {key: [] if value is None else values.listed(f"figure.{key}", value) for key, value in options.items()}
    setup = Setup(
        name, _on_the_design(expand(catalog, written, path, keys, loader), keys), listed, _look_of(listed), changed
    )
    for field in Cell._fields:
        key = "bandwidth or k" if field == "tuning" else field
        if field == "sigma" and setup.study.cells[0].snr:
            continue
        setup.need(field in recipe.sweeps or len(setup.distinct(field)) == 1, f"one value of {key}")
    setup.need(recipe.p is None or setup.distinct("p") == [recipe.p], f"p={recipe.p}")
    count = len(setup.study.cells) if recipe.p else len(setup.distinct("truth"))
    setup.need(count <= (12 if name == "kernels" else MOST_PANELS), f"fewer settings to show side by side than {count}")
    return setup


def _on_the_design(study: Study, overrides: dict[str, Any]) -> Study:
    """A figure's own bandwidths and points are for the unit interval. They stretch with the design."""

    def stretched(cell: Cell) -> Cell:
        (low, high), given = cell.domain.extent, {key.lower() for key in overrides}
        if "bandwidth" not in given and cell.tuning_column == "bandwidth" and isinstance(cell.tuning, float):
            cell = cell._replace(tuning=cell.tuning * (high - low))
        if "at" not in given and isinstance(cell.at, tuple):
            cell = cell._replace(at=tuple(low + (high - low) * share for share in cell.at))
        return cell

    return replace(study, cells=tuple(map(stretched, study.cells)))


def draw_figure(setup: Setup) -> Sheet:
    return RECIPES[setup.name].draw(setup)


def figure(name: str, **keys: Any) -> Sheet:
    """One course figure as a matplotlib figure, with any keys of its config overridden. `font_scale`, `linear`
    and `lines` are as in `Result.plot`."""
    with Loader() as loader:
        return draw_figure(set_up(load_catalog(), name, keys, loader))


def _files_of(setup: Setup) -> dict[str, bytes]:
    sheet = draw_figure(setup)
    png, pdf = sheet.png_and_pdf()
    return {"png": png, "pdf": pdf, "csv": csv_text(sheet.numbers()).encode()}


def draw_gallery(
    names: list[str],
    overrides: dict[str, Any],
    typed: Sequence[str],
    out: Path | None,
    new_folder: Callable[[], Path],
    config_dir: str | None,
) -> Path:
    """`typed` are the words that gave the overrides. Nothing is written until every figure is drawn."""
    catalog, numbered = load_catalog(config_dir), {str(number): name for number, name in enumerate(RECIPES, 1)}
    names = [numbered.get(name.lstrip("0"), name.lower().replace("-", "_")) for name in names]
    with Loader() as loader:
        setups = [set_up(catalog, name, overrides, loader) for name in dict.fromkeys(names or RECIPES)]
        earlier, files = read_index(out, _INDEX, "kreg_sim_figures", "a figure gallery"), {}
        helpers = min(helpers_for(setup.study) for setup in setups)
        # The slowest go first, so that no core is left with one at the end.
        setups.sort(
            key=lambda setup: -sum(block.seconds for block in plan_blocks(setup.study)) * setup.study.replicates
        )
        for setup, contents in zip(setups, in_forks(_files_of, setups, helpers), strict=True):
            files[setup.name] = contents
            print(f"{setup.name}: {setup.study.question}")
    titles = earlier.get("kreg_sim_figures", {}) | {setup.name: setup.study.question for setup in setups}
    titles = {name: titles[name] for name in RECIPES if name in titles}
    words = [*typed, *(["--config-dir", config_dir] if config_dir else [])]
    commands = earlier.get("commands", {}) | {name: shlex.join(["kreg-sim", "figures", name, *words]) for name in files}
    ledger = write_index(out or new_folder(), _INDEX, {"kreg_sim_figures": titles, "commands": commands})
    if earlier and not ledger.record.exists():
        drawn = [name for name in RECIPES if name in earlier["kreg_sim_figures"]]
        ledger.adopt(["index.html", *(f"{name}.{ending}" for name in drawn for ending in ("png", "pdf", "csv"))])
    for name, contents in files.items():
        for ending, content in contents.items():
            ledger.write(f"{name}.{ending}", content)
    page = TEMPLATES.get_template("gallery.html").render(titles=titles, commands=commands)
    return ledger.folder / ledger.write("index.html", page.encode())
