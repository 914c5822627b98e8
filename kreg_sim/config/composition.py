"""The defaults, a study and the overrides, composed as Hydra does: it puts them in order, and OmegaConf merges them.

A grid takes its place just after the file that lists it. So it beats that file, and loses to the overrides.
"""

from dataclasses import replace
from typing import Any, NamedTuple

from omegaconf import OmegaConf

from kreg_sim.config.catalog import Catalog
from kreg_sim.config.defaults_list import Document, documents_of
from kreg_sim.config.layers import THE_CHOSEN, Layer, misspelled_parameter, read_layer
from kreg_sim.study import GROUPS


class Composition(NamedTuple):
    layers: list[Layer]  # from the defaults to the overrides
    whole: Layer  # all of them, merged
    grids: list[Layer]  # the same with each grid, or just `whole`


def compose(catalog: Catalog, study: Document, overrides: dict[str, Any]) -> Composition:
    layers: list[Layer] = []
    for keys, path, _ in (Document(catalog.defaults), *documents_of(catalog, study), Document(overrides)):
        layer = read_layer(keys, catalog.defaults, path and path.parent)
        layer = _with_options_named(layer, _with_each_grid([*layers, layer]))
        if grids := layer.values.get("grids"):
            layer.values["grids"] = [_with_options_named(grid, [[*layers, layer, grid]]) for grid in grids]
        layers.append(layer)
    whole = _merged(layers)
    grids = [_merged(stack) for stack in _with_each_grid(layers)] if whole.values["grids"] else [whole]
    return Composition(layers, whole, grids)


def _with_each_grid(layers: list[Layer]) -> list[list[Layer]]:
    """Only the last list of grids counts."""
    last = max(position for position, layer in enumerate(layers) if "grids" in layer.values)
    below, above = layers[: last + 1], layers[last + 1 :]
    return [[*below, grid, *above] for grid in layers[last].values["grids"]] or [layers]


def _with_options_named(layer: Layer, stacks: list[list[Layer]]) -> Layer:
    """Turn truth.frequency into truth.sine.frequency, if sine is the one truth that all the stacks end with."""
    named = dict(layer.parameters)
    for group in GROUPS:
        if short := named.pop((group, THE_CHOSEN), None):
            chosen = [option for stack in stacks for option in _merged(stack).values[group]]
            if chosen and chosen[0] is None:  # The empty value is the fault, and is refused by name later.
                continue
            if not chosen or any(type(option) is not str or option != chosen[0] for option in chosen):
                raise misspelled_parameter(group, next(iter(short)))
            if chosen[0] in short:  # As in truth.sine=2.
                raise misspelled_parameter(group, chosen[0])
            named[group, chosen[0]] = named.get((group, chosen[0]), {}) | short
    return replace(layer, parameters=named)


class _Sealed:
    """A value that OmegaConf replaces whole. It would otherwise take a user's objects apart, and run the resolvers
    that text names, which can read the environment."""

    def __init__(self, value: Any) -> None:
        self.value = value


def _merged(layers: list[Layer]) -> Layer:
    trees = [OmegaConf.create(_tree_of(layer), flags={"allow_objects": True}) for layer in layers]
    tree: Any = OmegaConf.to_container(OmegaConf.unsafe_merge(*trees))
    options = tree.pop("parameters")
    parameters = {(group, name): _opened(found) for group in options for name, found in options[group].items()}
    return Layer(_opened(tree), parameters)


def _tree_of(layer: Layer) -> dict[str, Any]:
    options: dict[str, Any] = {}
    for (group, name), parameters in layer.parameters.items():
        options.setdefault(group, {})[str(name)] = _sealed(parameters)
    return _sealed(layer.values) | {"parameters": options}


def _sealed(values: dict[str, Any]) -> dict[str, Any]:
    return {str(key): _Sealed(value) for key, value in values.items()}


def _opened(values: dict[str, _Sealed]) -> dict[str, Any]:
    return {key: sealed.value for key, sealed in values.items()}
