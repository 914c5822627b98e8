"""The config groups and studies on offer: those shipped, and those in a user's config folder."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from numbers import Real
from pathlib import Path
from typing import Any, cast

from hydra._internal.config_loader_impl import ConfigLoaderImpl
from hydra._internal.config_repository import ConfigRepository
from hydra._internal.core_plugins.file_config_source import FileConfigSource
from hydra._internal.utils import create_config_search_path
from hydra.types import RunMode
from hydra.version import VersionBase
from omegaconf import OmegaConf

from kreg_sim.config.documents import read_yaml
from kreg_sim.errors import InputError, unknown
from kreg_sim.files import typed_path
from kreg_sim.study import GROUPS

_PACKAGE = Path(__file__).parents[1]
# A wheel carries conf/ and experiments/ inside the package; an editable install reads the checkout's.
SHIPPED = _PACKAGE / "shipped" if (_PACKAGE / "shipped").is_dir() else _PACKAGE.parent
_COMPOSING = threading.Lock()


@dataclass(frozen=True)
class Catalog:
    defaults: dict[str, Any]
    options: dict[str, dict[str, dict[str, Any]]]  # by group and name: the parameters and their defaults
    folder: Path | None  # the user's

    def files(self, group: str) -> dict[str, Path]:
        return _yaml_files(SHIPPED / "conf" / group) | (_yaml_files(self.folder / group) if self.folder else {})

    def is_number(self, group: str, name: str, parameter: str) -> bool:
        """Whether a built-in option's parameter is one. A user's file for it may spell its default as text."""
        return isinstance(_shipped_options(group)[name][parameter], Real)

    def studies(self) -> dict[str, Path]:
        own = _yaml_files(self.folder) | _yaml_files(self.folder / "experiments") if self.folder else {}
        return _yaml_files(SHIPPED / "experiments") | own

    def figures(self) -> dict[str, Path]:
        """In the order of the course. A shipped file's name starts with its number."""
        shipped = {
            stem.partition("_")[2]: path for stem, path in _yaml_files(SHIPPED / "experiments" / "figures").items()
        }
        own = _yaml_files(self.folder / "figures") if self.folder else {}
        return {name: own.get(name, path) for name, path in shipped.items()}

    def study_file(self, study: str | Path) -> Path:
        path, studies = typed_path(study), self.studies()
        if path.is_file():
            return path
        if (path / "config.yaml").is_file() and str(study) not in studies:
            return path / "config.yaml"
        if path.suffix.lower() in (".yaml", ".yml") or len(path.parts) > 1:
            raise InputError(f"there is no study file {path}")
        for name in (str(study), str(study).lower().replace("-", "_")):
            if name in studies:
                return studies[name]
        raise unknown("study", str(study), studies)


def _yaml_files(folder: Path) -> dict[str, Path]:
    return {path.stem: path for path in sorted(folder.glob("*.yaml"))}


class _WithoutSchemas(ConfigRepository):
    """Hydra would hold each file against any schema of the same name that the calling program has stored."""

    def get_schema_source(self) -> FileConfigSource:
        return FileConfigSource("schema", f"file://{SHIPPED / 'conf' / 'no schemas'}")


@contextmanager
def hydra_left_alone() -> Iterator[None]:
    """Hydra settles its version base when it is first asked, and that is the calling program's to set."""
    with _COMPOSING:
        version_base = VersionBase.instance().version_base
        try:
            yield
        finally:
            VersionBase.instance().version_base = version_base


@cache
def _shipped() -> dict[str, Any]:
    """The primary config. The caller may be a Hydra program itself, so this goes round Hydra's global state."""
    with hydra_left_alone():
        loader = ConfigLoaderImpl(search_path := create_config_search_path(str(SHIPPED / "conf")))
        loader.repository = _WithoutSchemas(search_path)
        composed = loader.load_configuration("config", [], RunMode.RUN, from_shell=False)
    keys = [str(key) for key in composed if key != "hydra"]
    return cast("dict[str, Any]", OmegaConf.to_container(OmegaConf.masked_copy(composed, keys)))


@cache
def _shipped_options(group: str) -> dict[str, dict[str, Any]]:
    return {name: read_yaml(path)[name] for name, path in _yaml_files(SHIPPED / "conf" / group).items()}


def _own_option(path: Path, shipped: dict[str, Any] | None) -> dict[str, Any]:
    """The parameters in a user's file for an option, over those of any shipped one of that name."""
    content, group, name = read_yaml(path), path.parent.name, path.stem
    if list(content) != [name]:
        raise InputError(f"{path} must hold one key, its own name; it has {', '.join(map(repr, content))}")
    if not isinstance(parameters := content[name] or {}, dict):
        raise InputError(f"{path} must hold parameters under {name}:")
    if "function" in parameters:
        return parameters
    if shipped is None:
        raise InputError(f"{path} needs a line such as function: file.py:name")
    for parameter in parameters.keys() - shipped.keys():
        raise unknown(f"parameter of {group} {name}", parameter, shipped)
    return shipped | parameters


def load_catalog(config_dir: str | Path | None = None) -> Catalog:
    defaults = dict(_shipped())
    options = {group: dict(_shipped_options(group)) for group in GROUPS}
    defaults |= {group: list(defaults.get(group) or []) for group in GROUPS}
    folder = None if config_dir is None else typed_path(config_dir).resolve()
    if folder is not None:
        if not folder.is_dir():
            raise InputError(f"there is no config folder {config_dir}")
        for group in GROUPS:
            for name, path in _yaml_files(folder / group).items():
                options[group][name] = _own_option(path, options[group].get(name))
    return Catalog(defaults, options, folder)
