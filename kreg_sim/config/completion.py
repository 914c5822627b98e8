"""What the shell offers for the word being typed: studies, keys, and each group's options."""

from kreg_sim.config.catalog import Catalog
from kreg_sim.methods import TUNINGS
from kreg_sim.study import GROUPS


def completions(catalog: Catalog, typed: str, names: list[str]) -> list[str]:
    """`names` are the studies or figures that the command takes. The shell keeps those that begin as typed."""
    key, equals, text = typed.partition("=")
    if not equals:
        keys = _parameter_keys(catalog) if "." in key else list(catalog.defaults)
        return [*names, *(f"{known}=" for known in keys)]
    earlier, comma, _ = text.rpartition(",")
    return [f"{key}={earlier}{comma}{value}" for value in _values(catalog, key.lstrip("+"))]


def _parameter_keys(catalog: Catalog) -> list[str]:
    return [
        f"{group}.{name}.{parameter}"
        for group in GROUPS
        for name, parameters in catalog.options[group].items()
        for parameter in parameters
    ]


def _values(catalog: Catalog, key: str) -> list[str]:
    if key in GROUPS:
        return list(catalog.options[key])
    if isinstance(catalog.defaults.get(key), bool):
        return ["true", "false"]
    words = {
        "experiment": catalog.studies(),
        "at": ["average", "interior", "observed"],
        "interval": ["plain", "robust"],
        "route": ["fast", "textbook"],
    }
    return list(TUNINGS[key].rules if key in TUNINGS else words.get(key, []))
