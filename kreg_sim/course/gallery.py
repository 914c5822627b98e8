"""`kreg-sim figures`: each figure as PNG, PDF and CSV, and a page that shows them."""

import json
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from kreg_sim.config import values
from kreg_sim.config.build import expand
from kreg_sim.config.catalog import Catalog, load_catalog
from kreg_sim.config.documents import read_yaml
from kreg_sim.config.own_code import Loader
from kreg_sim.course import fits, simulated
from kreg_sim.course.setup import MOST_PANELS, Setup
from kreg_sim.errors import InputError, unknown
from kreg_sim.files import PARTIAL, Ledger, replacing
from kreg_sim.folder import LITTER
from kreg_sim.reporting.exports import csv_text
from kreg_sim.reporting.figures.canvas import Panel, Sheet
from kreg_sim.reporting.report import TEMPLATES
from kreg_sim.study import Cell, Study

_INDEX = "gallery.json"


class Recipe(NamedTuple):
    draw: Callable[[Setup], list[Panel]]
    sweeps: tuple[str, ...]  # the fields of a cell that may take several values
    p: int | None = 1
    each_cell_apart: bool = True  # in its own panel or line, which limits their number


_METHOD = ("estimator", "kernel", "tuning")
RECIPES = {
    "kernels": Recipe(fits.kernels, ("kernel", "tuning")),
    "bell_curves": Recipe(fits.bell_curves, ("tuning",)),
    "polynomials": Recipe(fits.polynomials, ()),
    "weights": Recipe(fits.weights, _METHOD),
    "neighbours": Recipe(fits.neighbours, _METHOD),
    "equivalent_kernels": Recipe(fits.equivalent_kernels, ("kernel",)),
    "replicates": Recipe(fits.replicates, ("estimator", "tuning")),
    "tradeoff": Recipe(simulated.tradeoff, ("tuning",), None, False),
    "cross_validation": Recipe(simulated.cross_validation, ("truth", "tuning"), None, False),
    "boundary": Recipe(simulated.boundary, ("estimator", "tuning")),
    "surface": Recipe(fits.surface, _METHOD, 2),
    "rates": Recipe(simulated.rates, ("n", "p", "tuning"), None, False),
    "curse": Recipe(simulated.curse, ("truth", "p"), None, False),
    "additive": Recipe(simulated.additive, ("truth", "p", *_METHOD), None, False),
}


def set_up(catalog: Catalog, name: str, overrides: dict[str, Any], loader: Loader) -> Setup:
    if name not in RECIPES:
        raise unknown("figure", name, RECIPES)
    path, recipe = catalog.figures()[name], RECIPES[name]
    written = read_yaml(path)
    options, keys = written.pop("figure", {}), {}
    if "bandwidth" in overrides and "captions" in options:  # They describe the shipped bandwidths.
        options["captions"] = None
    for key, value in values.plain(overrides).items():
        if not key.startswith("figure."):
            keys[key] = value
        elif (option := key.removeprefix("figure.")) in options:
            options[option] = value
        else:
            raise unknown(f"option of the figure {name}:", option, options)
    listed = {key: [] if value is None else values.listed(f"figure.{key}", value) for key, value in options.items()}
    setup = Setup(name, _on_the_design(expand(catalog, written, path, keys, loader), keys), listed)
    for field in Cell._fields:
        key = "bandwidth or k" if field == "tuning" else field
        if field == "sigma" and setup.study.cells[0].snr:
            continue
        setup.need(field in recipe.sweeps or len(setup.distinct(field)) == 1, f"one value of {key}")
    setup.need(recipe.p is None or setup.distinct("p") == [recipe.p], f"p={recipe.p}")
    count = len(setup.study.cells) if recipe.each_cell_apart else len(setup.distinct("truth"))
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
    return RECIPES[setup.name].draw(setup)[0].sheet


def figure(name: str, **keys: Any) -> Sheet:
    """One course figure as a matplotlib figure, with any keys of its config overridden."""
    with Loader() as loader:
        return draw_figure(set_up(load_catalog(), name, keys, loader))


def _read_index(folder: Path) -> dict[str, str]:
    """The titles of the figures already there. Anyone else's folder is refused."""
    if folder.is_file():
        raise InputError(f"{folder} is a file, not a folder")
    if (folder / _INDEX).is_file():
        try:
            return dict(json.loads((folder / _INDEX).read_bytes())["kreg_sim_figures"])
        except (ValueError, KeyError, TypeError):
            raise InputError(f"{folder / _INDEX} is damaged or not kreg_sim's; choose another folder") from None
    if folder.exists() and not {path.name for path in folder.iterdir()} <= {*LITTER, _INDEX + PARTIAL}:
        raise InputError(f"{folder} holds other files and is not a figure gallery; choose a new or empty folder")
    return {}


def draw_gallery(
    names: list[str],
    overrides: dict[str, Any],
    out: Path | None,
    new_folder: Callable[[], Path],
    config_dir: str | None,
    say: Callable[[str], None],
) -> Path:
    """Nothing is written until every figure is drawn."""
    catalog, numbered = load_catalog(config_dir), {str(number): name for number, name in enumerate(RECIPES, 1)}
    names = [numbered.get(name.lstrip("0"), name.lower().replace("-", "_")) for name in names]
    with Loader() as loader:
        setups = [set_up(catalog, name, overrides, loader) for name in dict.fromkeys(names or RECIPES)]
        earlier, sheets = _read_index(out) if out else {}, {}
        for setup in setups:
            sheets[setup.name] = draw_figure(setup)
            say(f"{setup.name}: {setup.study.question}")
    folder, titles = out or new_folder(), earlier | {setup.name: setup.study.question for setup in setups}
    titles = {name: titles[name] for name in RECIPES if name in titles}
    ledger = Ledger(folder, folder / ".written.txt")
    if earlier and not ledger.record.exists():
        drawn = [f"{name}.{ending}" for name in RECIPES if name in earlier for ending in ("png", "pdf", "csv")]
        ledger.adopt(["index.html", *drawn])
    with replacing(folder / _INDEX) as path:
        path.write_text(json.dumps({"kreg_sim_figures": titles}, indent=2))
    for name, sheet in sheets.items():
        ledger.write(f"{name}.png", sheet.png())
        ledger.write(f"{name}.pdf", sheet.pdf())
        ledger.write(f"{name}.csv", csv_text(sheet.numbers()).encode())
    return folder / ledger.write("index.html", TEMPLATES.get_template("gallery.html").render(figures=titles).encode())
