"""Defaults, a study file and overrides, expanded into the cells of a Study."""

from collections.abc import Callable
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import Any

from kreg_sim.analysis.surveys import LARGEST_N
from kreg_sim.config import values
from kreg_sim.config.catalog import Catalog, load_catalog
from kreg_sim.config.cells import cells_of, sort_out
from kreg_sim.config.checks import read_checks
from kreg_sim.config.composition import compose
from kreg_sim.config.defaults_list import Document
from kreg_sim.config.documents import read_yaml, yaml_text
from kreg_sim.config.layers import Layer
from kreg_sim.config.options import OptionResolver
from kreg_sim.config.own_code import Loader
from kreg_sim.errors import InputError, require
from kreg_sim.measures.coverage import KINDS
from kreg_sim.methods import TUNINGS
from kreg_sim.scenarios.formulas import parse_formula
from kreg_sim.scenarios.outside_designs import Table
from kreg_sim.scenarios.truths import TRUTHS
from kreg_sim.simulation.planning import draws_noise
from kreg_sim.study import GROUPS, MAX_SIMULATED_N, Cell, Study

MAX_P, MAX_QUERIES, MAX_REPLICATES = 100, 20_000, 10**8
_OF_ESTIMATORS = ("kernel", *TUNINGS, "interval")
Convert = Callable[[str, Any], Any]


def _optional(convert: Convert) -> Convert:
    return lambda key, value: None if value is None else convert(key, value)


def _jobs(key: str, value: Any) -> int:
    require((jobs := values.whole(-1, 1024)(key, value)) != 0, key, "at least 1, or -1 for all cores", value)
    return jobs


_SWEEPS: dict[str, Convert] = {
    "sigma": _optional(values.deviation),
    "snr": _optional(values.positive),
    "interval": _optional(values.one_of(*KINDS)),
    "level": values.positive,
    "n": values.whole(1, LARGEST_N),
    "p": _optional(values.whole(1, MAX_P)),
    **{key: _optional(partial(values.tuning_value, tuning)) for key, tuning in TUNINGS.items()},
}
_SETTINGS: dict[str, Convert] = {
    "question": lambda _, value: " ".join(str(value or "").split()),
    "queries": values.whole(1, MAX_QUERIES),
    "replicates": values.whole(0, MAX_REPLICATES),
    "seed": values.whole(0, 2**63 - 1),
    "sample_noise": values.flag,
    "exact": values.flag,
    "route": values.one_of("fast", "textbook"),
    "precision": _optional(values.positive),
    "max_replicates": values.whole(2, MAX_REPLICATES),
    "target_mse": values.positive,
    "jobs": _optional(_jobs),
    "cluster": _optional(lambda _, value: str(value).strip()),
    "figures": values.flag,
}


def build_study(
    study: Any, overrides: dict[str, Any], config_dir: str | Path | None = None, loader: Loader | None = None
) -> Study:
    """`study` is a name, a path, a mapping of keys or None. A user's files are run by the loader; without one they
    are not, and their options have no functions."""
    catalog, overrides = load_catalog(config_dir), dict(overrides)
    if (experiment := overrides.pop("experiment", None)) is not None:
        if study is not None:
            raise InputError(f"expected one study, got {study} and experiment={experiment}")
        study = experiment
    if isinstance(study := values.plain(study), dict):
        return expand(catalog, study, None, overrides, loader)
    path = None if study is None else catalog.study_file(study)
    return expand(catalog, read_yaml(path) if path else {}, path, overrides, loader)


def expand(
    catalog: Catalog, written: dict[str, Any], path: Path | None, overrides: dict[str, Any], loader: Loader | None
) -> Study:
    """`written` holds the keys of the study file at `path`."""
    layers, whole, grids = compose(catalog, Document(dict(written), path), values.plain(overrides))
    resolved = whole.interpolator(catalog.options).resolved
    settings = {key: _single(key, resolved(whole.values[key]), convert) for key, convert in _SETTINGS.items()}

    resolver, cells, as_written = OptionResolver(catalog, loader), dict[Cell, Cell](), []
    for grid in grids:
        sweeps, entry = _sweeps(grid, resolver)
        as_written.append(entry | ({"replicates": 0} if "computed" in grid.values else {}))
        computed = "computed" in grid.values or settings["replicates"] == 0
        if not computed and (n := max(sweeps["n"])) > MAX_SIMULATED_N:
            raise InputError(
                f"n must be at most {MAX_SIMULATED_N:,} to simulate, got {n:,}; "
                "replicates=0 computes exact values up to n=1e18"
            )
        for cell in cells_of(sweeps, computed, room=values.MAX_CELLS - len(cells)):
            cells.setdefault(cell.identity(), cell)
    for group, name in _with_parameters(layers) - resolver.used:
        raise InputError(f"parameters are given for {group}.{name}, but {name} is not a {group} of this study")
    possible, skipped = sort_out(list(cells.values()))
    _check_replicates(settings, [cell for cell in possible if not cell.computed])
    checks = read_checks(resolved(whole.values["checks"]), possible)

    _, usual = _sweeps(layers[0], OptionResolver(catalog, None))
    # A study file may spell out a default, as a saved one does, and mean nothing by it.
    changed = {
        key for key in _OF_ESTIMATORS if key in layers[-1].values or any(g[key] != usual[key] for g in as_written)
    }
    asks_required_n = any("target_mse" in layer.values for layer in layers[1:])
    return Study(
        name="sweep" if path is None else path.resolve().parent.name if path.stem == "config" else path.stem,
        cells=tuple(possible),
        skipped=tuple(skipped),
        checks=checks,
        config=_as_a_file(settings, as_written, checks, asks_required_n),
        asks_required_n=asks_required_n,
        unused_keys=_unused_keys(changed, as_written, list(cells.values())),
        **settings,
    )


def _with_parameters(layers: list[Layer]) -> set[tuple[str, str]]:
    """The options that must be run. A parameter of any other is a slip, unless a later layer replaced the options."""
    meant: set[tuple[str, str]] = set()
    for layer in layers:
        meant = {(group, name) for group, name in meant if group not in layer.values}
        meant |= {(group, str(name)) for group, name in layer.parameters}
    return meant


def _check_replicates(settings: dict[str, Any], cells: list[Cell]) -> None:
    if settings["replicates"] == 1 and any(
        draws_noise(c, settings["sample_noise"]) or not c.design.part.fixed for c in cells
    ):
        raise InputError(
            "replicates must be at least 2 to measure a variance, "
            "unless the design is fixed and the noise integrated out"
        )
    most = settings["max_replicates"]
    require(not settings["precision"] or most >= settings["replicates"], "max_replicates", "at least replicates", most)


def _as_a_file(settings: dict[str, Any], grids: list[dict[str, Any]], checks: Any, asks_required_n: bool) -> str:
    unsaved = ("jobs", "cluster") if asks_required_n else ("jobs", "cluster", "target_mse")
    document = {"question": settings["question"]} | (
        grids[0] if len(grids) == 1 and "replicates" not in grids[0] else {"grids": grids}
    )
    document |= {key: value for key, value in settings.items() if key not in unsaved}
    document["checks"] = [{k: v for k, v in asdict(check).items() if v not in (None, {})} for check in checks]
    return yaml_text(document)


def _unused_keys(changed: set[str], grids: list[dict[str, Any]], cells: list[Cell]) -> tuple[str, ...]:
    taken = {cell.tuning_column for cell in cells} | {"kernel" for cell in cells if cell.kernel}
    taken |= {key for cell in cells for measure in cell.measures for key in measure.part.labels}
    taken |= {key for key in (*TUNINGS, "interval") if all(grid[key] is None for grid in grids)}
    followed = {
        cell.selector
        for cell in cells
        if cell.tuning_column in TUNINGS and all(g[cell.tuning_column] is None for g in grids)
    }
    if all(set(grid["bandwidth"] or ()) <= followed for grid in grids):  # As knn follows bandwidth=cv.
        taken.add("bandwidth")
    return tuple(key for key in _OF_ESTIMATORS if key in changed and key not in taken)


def _single(key: str, value: Any, convert: Convert) -> Any:
    if isinstance(value, list | tuple):
        require(len(value) == 1, key, "one value, since it cannot be swept", list(value))
        value = value[0]
    return convert(key, value)


def _natural_dimension(sweeps: dict[str, list[Any]]) -> int:
    """That of a table, or the least that the study's formulas need."""
    if tables := [option.function.rows.shape[1] for option in sweeps["design"] if isinstance(option.function, Table)]:
        require(
            len(set(tables)) == 1 and tables[0] <= MAX_P,
            "p",
            f"given, for tables whose columns number over {MAX_P} or differ",
            None,
        )
        return int(tables[0])
    formulas = [parse_formula(o.name) for o in sweeps["truth"] if not o.is_own and o.name not in TRUTHS]
    return min(max([1, *(formula.columns for formula in formulas)]), MAX_P)


def _sweeps(layer: Layer, resolver: OptionResolver) -> tuple[dict[str, list[Any]], dict[str, Any]]:
    """The values of every swept key, and the same as a study file holds them."""
    sweeps: dict[str, list[Any]] = {}
    written: dict[str, Any] = {}
    for group in GROUPS:
        sweeps[group], options = resolver.resolve(group, layer)
        written[group] = options if any(options.values()) else list(options) or None
    resolved = layer.interpolator(resolver.catalog.options).resolved
    for key, convert in _SWEEPS.items():
        found = values.listed(
            key, resolved(layer.values[key]), whole=key in ("n", "p") or (key in TUNINGS and TUNINGS[key].whole)
        )
        sweeps[key] = values.distinct([convert(key, value) for value in found])
        written[key] = None if sweeps[key] == [None] else list(sweeps[key])
    if sweeps["sigma"] == sweeps["snr"] == [None]:
        raise InputError("sigma must be a number, unless snr is given")
    if sweeps["p"] == [None]:
        sweeps["p"] = written["p"] = [_natural_dimension(sweeps)]
    sweeps["at"] = values.distinct(values.places(resolved(layer.values["at"]), on_a_line=sweeps["p"] == [1]))
    written["at"] = [place if isinstance(place, str) else list(place) for place in sweeps["at"]]
    return sweeps, written
