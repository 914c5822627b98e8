"""Defaults, a study file and overrides, expanded into the cells of a Study."""

import math
from collections.abc import Callable, Iterator
from dataclasses import asdict
from functools import cache
from itertools import product
from pathlib import Path
from typing import Any

from kreg_sim.config import values
from kreg_sim.config.catalog import Catalog, load_catalog
from kreg_sim.config.checks import read_checks
from kreg_sim.config.documents import read_yaml, yaml_text
from kreg_sim.config.layers import SWEPT, Layer, read_layer
from kreg_sim.config.options import OptionResolver
from kreg_sim.config.own_code import Loader
from kreg_sim.errors import ImpossibleCell, InputError, require
from kreg_sim.simulation.blocks import block_of
from kreg_sim.simulation.methods import WITH_KERNEL, method_of
from kreg_sim.simulation.parts import design_of, noise_of, truth_of
from kreg_sim.simulation.study import GROUPS, Cell, Option, Study, Tuning

MAX_N, MAX_P, MAX_QUERIES, MAX_REPLICATES = 10**7, 100, 20_000, 10**8
_TUNING_KEYS = ("kernel", "bandwidth", "k")
Convert = Callable[[str, Any], Any]


def _optional(convert: Convert) -> Convert:
    return lambda key, value: None if value is None else convert(key, value)


def _jobs(key: str, value: Any) -> int:
    require((jobs := values.whole(-1, 1024)(key, value)) != 0, key, "at least 1, or -1 for all cores", value)
    return jobs


_SWEEPS: dict[str, Convert] = {
    "sigma": values.deviation,
    "n": values.whole(1, MAX_N),
    "p": values.whole(1, MAX_P),
    "bandwidth": values.bandwidth,
    "k": _optional(values.neighbours),
}
_SETTINGS: dict[str, Convert] = {
    "question": lambda _, value: " ".join(str(value or "").split()),
    "queries": values.whole(1, MAX_QUERIES),
    "replicates": values.whole(1, MAX_REPLICATES),
    "seed": values.whole(0, 2**63 - 1),
    "sample_noise": values.flag,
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
    from_file, given, lower, grid_layers = _layers(catalog, written, path.parent if path else None, overrides)
    top, resolved = given.over(lower).values, given.over(lower).interpolator(catalog.options).resolved
    settings = {key: _single(key, resolved(top[key]), convert) for key, convert in _SETTINGS.items()}

    resolver, cells, grids = OptionResolver(catalog, loader), dict[Cell, Cell](), []
    _, usual = _sweeps(read_layer(catalog.defaults, catalog.defaults), OptionResolver(catalog, None))
    changed = set(given.values)  # A study file may spell out a default, as a saved one does, and mean nothing by it.
    for layer in grid_layers:
        sweeps, as_written = _sweeps(layer, resolver)
        grids.append(as_written)
        changed |= {key for key in _TUNING_KEYS if as_written[key] != usual[key]}
        for cell in _cells(sweeps, room=values.MAX_CELLS - len(cells)):
            cells.setdefault(cell.identity(), cell)
    _refuse_unused(given, from_file, resolver)
    possible, skipped = _sort_out(list(cells.values()))
    if settings["replicates"] == 1 and not all(block_of(cell, settings["sample_noise"]).fixed for cell in possible):
        raise InputError(
            "replicates must be at least 2 to measure a variance, "
            "unless the design is fixed and the noise integrated out"
        )
    if settings["precision"]:
        require(
            settings["max_replicates"] >= settings["replicates"],
            "max_replicates",
            "at least replicates",
            settings["max_replicates"],
        )
    checks = read_checks(resolved(top["checks"]), possible)

    document = {"question": settings["question"]} | (grids[0] if len(grids) == 1 else {"grids": grids})
    asks_required_n = "target_mse" in given.over(from_file).values
    unsaved = ("jobs", "cluster") if asks_required_n else ("jobs", "cluster", "target_mse")
    document |= {key: value for key, value in settings.items() if key not in unsaved}
    document["checks"] = [
        {key: value for key, value in asdict(check).items() if value not in (None, {})} for check in checks
    ]
    name = "sweep" if path is None else path.resolve().parent.name if path.stem == "config" else path.stem
    return Study(
        name=name,
        cells=tuple(possible),
        skipped=tuple(skipped),
        checks=checks,
        config=yaml_text(document),
        asks_required_n=asks_required_n,
        unused_keys=_unused_keys(changed, grids, list(cells.values())),
        **settings,
    )


def _layers(
    catalog: Catalog, written: dict[str, Any], base: Path | None, overrides: dict[str, Any]
) -> tuple[Layer, Layer, Layer, list[Layer]]:
    """The study file; the overrides; the file over the defaults; and all of them together for each grid."""
    defaults = read_layer(catalog.defaults, catalog.defaults)
    from_file = read_layer(written, catalog.defaults, base)
    given = read_layer(values.plain(overrides), catalog.defaults)
    entries = given.over(from_file.over(defaults)).values["grids"] or [{}]
    require(
        isinstance(entries, list) and all(isinstance(e, dict) for e in entries), "grids", "a list of mappings", entries
    )
    grids_are_given = "grids" in given.values
    grids = [read_layer(entry, SWEPT, None if grids_are_given else base) for entry in entries]
    from_file = from_file.with_options_named([grid.over(from_file.over(defaults)) for grid in grids])
    lower = from_file.over(defaults)

    def stacked(grid: Layer, given: Layer) -> Layer:
        """Overrides beat a study file's grids, but grids given beside them are the more specific."""
        return grid.over(given.over(lower)) if grids_are_given else given.over(grid.over(lower))

    grids = [grid.with_options_named([stacked(grid, given) if grids_are_given else grid.over(lower)]) for grid in grids]
    given = given.with_options_named([stacked(grid, given) for grid in grids])
    return from_file, given, lower, [stacked(grid, given) for grid in grids]


def _unused_keys(changed: set[str], grids: list[dict[str, Any]], cells: list[Cell]) -> tuple[str, ...]:
    taken = {cell.tuning_key for cell in cells} | {"kernel" for cell in cells if cell.kernel}
    # Without a k of its own, knn follows bandwidth=cv.
    if "k" in taken and all(grid["k"] is None and grid["bandwidth"] == ["cv"] for grid in grids):
        taken.add("bandwidth")
    if all(grid["k"] is None for grid in grids):
        taken.add("k")
    return tuple(key for key in _TUNING_KEYS if key in changed and key not in taken)


def _single(key: str, value: Any, convert: Convert) -> Any:
    if isinstance(value, list | tuple):
        require(len(value) == 1, key, "one value, since it cannot be swept", list(value))
        value = value[0]
    return convert(key, value)


def _sweeps(layer: Layer, resolver: OptionResolver) -> tuple[dict[str, list[Any]], dict[str, Any]]:
    """The values of every swept key, and the same as a study file holds them."""
    sweeps: dict[str, list[Any]] = {}
    written: dict[str, Any] = {}
    for group in GROUPS:
        sweeps[group], options = resolver.resolve(group, layer)
        written[group] = options if any(options.values()) else list(options)
    resolved = layer.interpolator(resolver.catalog.options).resolved
    for key, convert in _SWEEPS.items():
        found = values.listed(key, resolved(layer.values[key]), whole=key in ("n", "p", "k"))
        sweeps[key] = values.distinct([convert(key, value) for value in found])
        written[key] = None if sweeps[key] == [None] else list(sweeps[key])
    sweeps["at"] = values.distinct(values.places(resolved(layer.values["at"]), on_a_line=sweeps["p"] == [1]))
    written["at"] = [place if isinstance(place, str) else list(place) for place in sweeps["at"]]
    return sweeps, written


def _default_ks(n: int, bandwidths: list[Tuning]) -> list[Tuning]:
    most = min(n, 2000)
    ks = sorted({most, *(round(1.45**power) for power in range(int(math.log(most, 1.45)) + 1))})
    fixed = "cv" not in bandwidths or any(isinstance(value, float) for value in bandwidths)
    return [*(ks if fixed else []), *(["cv"] if "cv" in bandwidths else [])]


def _cells(sweeps: dict[str, list[Any]], room: int) -> Iterator[Cell]:
    def tunings(estimator: Option, n: int) -> tuple[list[Any], list[Tuning]]:
        """A key that does not apply to an estimator does not multiply its cells."""
        if not estimator.is_own and estimator.name in WITH_KERNEL:
            return sweeps["kernel"], sweeps["bandwidth"]
        if not estimator.is_own and estimator.name == "knn":
            return [None], _default_ks(n, sweeps["bandwidth"]) if sweeps["k"] == [None] else sweeps["k"]
        return [None], [None]

    outer = [sweeps[key] for key in ("truth", "design", "noise", "sigma", "n", "p", "estimator")]
    count = math.prod(map(len, outer)) * len(sweeps["at"])
    if count <= room:
        inner = sum(math.prod(map(len, tunings(e, n))) for e, n in product(sweeps["estimator"], sweeps["n"]))
        count = count // (len(sweeps["estimator"]) * len(sweeps["n"])) * inner
    if count > room:
        raise InputError(f"the study has at least {count:,} cells; the limit is {values.MAX_CELLS:,}")
    for truth, design, noise, sigma, n, p, estimator in product(*outer):
        kernels, choices = tunings(estimator, n)
        for kernel, at, tuning in product(kernels, sweeps["at"], choices):
            # A point with equal coordinates has one spelling.
            place = at[:1] if isinstance(at, tuple) and len(at) == p and len(set(at)) == 1 else at
            yield Cell(truth, design, noise, sigma, n, p, estimator, kernel, tuning, place)


def _refuse_unused(given: Layer, from_file: Layer, resolver: OptionResolver) -> None:
    """A parameter of an option that is not run is a slip, unless an override replaced a study file's options."""
    inherited = [key for key in from_file.parameters if key[0] not in given.values]
    for group, name in (*given.parameters, *inherited):
        if (group, name) not in resolver.used:
            raise InputError(f"parameters are given for {group}.{name}, but {name} is not a {group} of this study")


def _sort_out(cells: list[Cell]) -> tuple[list[Cell], list[tuple[Cell, str]]]:
    """The possible cells, and the others with the reason."""
    method, truth, noise = cache(method_of), cache(truth_of), cache(noise_of)
    possible, skipped = [], []
    for cell in cells:
        try:
            if isinstance(cell.at, tuple) and len(cell.at) not in (1, cell.p):
                raise ImpossibleCell(
                    f"at={list(cell.at)} has {len(cell.at)} coordinates but p={cell.p}; to sweep at, "
                    "write at=0.2,0.5 or [[0.2], [0.5]]"
                )
            if all(option is None or option.is_usable for option in (getattr(cell, group) for group in GROUPS)):
                design_of(cell.design).check(cell.n, cell.p)
                noise(cell.noise)
                truth(cell.truth, cell.design, cell.p)
                method(cell.estimator, cell.kernel).check(cell.n, cell.p, cell.tuning)
        except ImpossibleCell as error:
            skipped.append((cell, str(error)))
        else:
            possible.append(cell)
    if not possible:
        raise InputError(skipped[0][1])
    return possible, skipped
