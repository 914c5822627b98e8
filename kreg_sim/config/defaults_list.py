"""A study's `defaults:` list, which Hydra expands into the studies and options that it is made of, in order."""

from pathlib import Path
from typing import Any, NamedTuple

from hydra._internal.config_repository import ConfigRepository
from hydra._internal.defaults_list import create_defaults_list
from hydra.plugins.config_source import ConfigResult
from omegaconf import OmegaConf

from kreg_sim.config.catalog import Catalog, hydra_left_alone
from kreg_sim.config.documents import read_yaml
from kreg_sim.config.layers import refuse_hydra_setting
from kreg_sim.config.values import MAX_DEPTH
from kreg_sim.errors import InputError, require, unknown
from kreg_sim.study import GROUPS

_MOST_DOCUMENTS = 200


class Document(NamedTuple):
    keys: dict[str, Any]
    path: Path | None = None
    included_by: tuple[Path | None, ...] = ()


def documents_of(catalog: Catalog, study: Document) -> list[Document]:
    """Later ones override earlier ones."""
    if "defaults" not in study.keys:
        return [study]
    repository = _Documents(catalog, study)
    with hydra_left_alone():
        order = create_defaults_list(repository, "0", [], prepend_hydra=False, skip_missing=False).defaults
    return [repository.documents[int(entry.config_path or 0)] for entry in order]


class _Documents(ConfigRepository):
    """Each entry of a list is a document, which Hydra knows by its number."""

    def __init__(self, catalog: Catalog, study: Document) -> None:
        self.catalog, self.documents = catalog, [study]
        self._lists: dict[str, list[str]] = {}

    def load_config(self, config_path: str) -> ConfigResult:
        if config_path not in self._lists:
            document = self.documents[int(config_path)]
            entries = document.keys.pop("defaults", None) or []
            require(isinstance(entries, list), "defaults", "a list, such as [curse, {kernel: box}, _self_]", entries)
            require(entries.count("_self_") < 2, "defaults", "a list with one _self_", entries)
            self._lists[config_path] = [name for entry in entries for name in self._names(entry, document)]
        defaults = self._create_defaults_list(config_path, OmegaConf.create(self._lists[config_path]))
        if defaults and "_self_" not in self._lists[config_path]:  # Hydra would warn, and then do the same.
            defaults += self._create_defaults_list(config_path, OmegaConf.create(["_self_"]))
        return ConfigResult("kreg_sim", config_path, OmegaConf.create(), {"package": None}, defaults)

    def config_exists(self, config_path: str) -> bool:
        return True

    def group_exists(self, config_path: str) -> bool:
        return False

    def _names(self, entry: Any, parent: Document) -> list[str]:
        if entry == "_self_":
            return [entry]
        if isinstance(entry, str):
            return [] if entry.lstrip("/") == "config" else [self._add_study(entry, parent)]
        require(isinstance(entry, dict) and len(entry) == 1, "an entry of defaults", "a study or group: option", entry)
        ((key, value),) = entry.items()
        group = str(key).rpartition(" ")[2].lstrip("/")  # Any entry may override, so the word is not needed.
        refuse_hydra_setting(group)
        if group not in (*GROUPS, "experiment"):
            raise unknown("config group in defaults:", group, (*GROUPS, "experiment"))
        if value is None:
            return []
        if group == "experiment":
            return [self._add_study(str(value), parent)]
        return [self._add(Document({group: value}, parent.path))]

    def _add_study(self, name: str, parent: Document) -> str:
        """It is looked for beside the file that names it, and then among the studies on offer."""
        folder, above = parent.path.parent if parent.path else Path(), (*parent.included_by, parent.path)
        beside = [path for path in (folder / name, folder / f"{name}.yaml") if path.is_file()]
        beside = [path for path in beside if not (parent.path and path.samefile(parent.path))]
        path = beside[0] if beside else self.catalog.study_file(name.removeprefix("/").removeprefix("experiment/"))
        if len(above) > MAX_DEPTH or any(other and path.samefile(other) for other in above):
            raise InputError(f"the defaults of {path} lead back to it, or through over {MAX_DEPTH} studies")
        return self._add(Document(read_yaml(path), path, above))

    def _add(self, document: Document) -> str:
        if len(self.documents) == _MOST_DOCUMENTS:
            raise InputError(f"the study's defaults have over {_MOST_DOCUMENTS} entries in all")
        self.documents.append(document)
        return str(len(self.documents) - 1)
