"""The config groups and studies on offer: those shipped, and those in a user's config folder."""

from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any, cast

import yaml
from hydra import compose, initialize_config_dir
from hydra.core.global_hydra import GlobalHydra
from hydra.errors import HydraException
from omegaconf import OmegaConf
from omegaconf.errors import OmegaConfBaseException

from kreg_sim.errors import InputError, unknown
from kreg_sim.simulation.study import GROUPS

_PACKAGE = Path(__file__).parents[1]
# A wheel carries conf/ and experiments/ inside the package; an editable install reads the checkout's.
SHIPPED = _PACKAGE / "shipped" if (_PACKAGE / "shipped").is_dir() else _PACKAGE.parent
_YAML_ERRORS = (yaml.YAMLError, OmegaConfBaseException, HydraException, OSError, ValueError)


@dataclass(frozen=True)
class Catalog:
    defaults: dict[str, Any]
    options: dict[str, dict[str, dict[str, Any]]]  # by group and name: the parameters and their defaults
    folder: Path | None  # the user's

    def files(self, group: str) -> dict[str, Path]:
        return _yaml_files(SHIPPED / "conf" / group) | (_yaml_files(self.folder / group) if self.folder else {})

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
        path, studies = Path(study).expanduser(), self.studies()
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


def _unreadable(where: Path, error: Exception) -> InputError:
    if isinstance(error, yaml.MarkedYAMLError) and error.problem_mark:
        return InputError(
            f"{error.problem_mark.name}, line {error.problem_mark.line + 1}: broken YAML: {error.problem}"
        )
    if isinstance(error, yaml.reader.ReaderError):
        return InputError(f"{where} is not UTF-8 text (at byte {error.position}); save it as UTF-8")
    return InputError(f"cannot read {where}: {str(error).strip().splitlines()[0]}")


def read_yaml(path: Path) -> dict[str, Any]:
    try:
        with path.open("rb") as file:
            content = OmegaConf.to_container(OmegaConf.load(file), resolve=True, throw_on_missing=True)
    except _YAML_ERRORS as error:
        raise _unreadable(path, error) from None
    if not content or not isinstance(content, dict):
        raise InputError(f"{path} must hold keys and values, such as n: 200")
    return cast("dict[str, Any]", content)


def _compose(folder: Path, config_name: str | None) -> dict[str, Any]:
    """The folder's primary config, with all of each group's options side by side under `options`."""
    names = {group: list(_yaml_files(folder / group)) for group in GROUPS}
    overrides = [f"+{group}@options.{group}={options}" for group, options in names.items() if options]
    # The caller may be a Hydra application itself.
    outer = GlobalHydra.instance().hydra
    GlobalHydra.instance().clear()
    try:
        with initialize_config_dir(str(folder), version_base=None):
            composed = cast("dict[str, Any]", OmegaConf.to_container(compose(config_name, overrides), resolve=True))
    except _YAML_ERRORS as error:
        raise _unreadable(folder, error) from None
    finally:
        GlobalHydra.instance().hydra = outer
    for group, options in names.items():
        found = composed.setdefault("options", {}).setdefault(group, {})
        for name in set(options) ^ set(found):
            raise InputError(f"each file in {folder / group} must hold one key, its own name; {name!r} does not match")
    return composed


@cache
def _shipped() -> dict[str, Any]:
    return _compose(SHIPPED / "conf", "config")


def load_catalog(config_dir: str | Path | None = None) -> Catalog:
    defaults = dict(_shipped())
    options = {group: dict(found) for group, found in defaults.pop("options").items()}
    defaults |= {group: list(defaults[group]) for group in GROUPS}
    folder = None if config_dir is None else Path(config_dir).expanduser().resolve()
    if folder is not None:
        if not folder.is_dir():
            raise InputError(f"there is no config folder {config_dir}")
        for group, found in _compose(folder, None)["options"].items():
            for name, parameters in found.items():
                if not isinstance(parameters := parameters or {}, dict):
                    raise InputError(f"{folder / group / name}.yaml must hold parameters under {name}:")
                if "function" not in parameters:
                    if name not in options[group]:
                        raise InputError(f"{folder / group / name}.yaml needs a line such as function: file.py:name")
                    for parameter in parameters.keys() - options[group][name].keys():
                        raise unknown(f"parameter of {group} {name}", parameter, options[group][name])
                    parameters = options[group][name] | parameters
                options[group][name] = parameters
    return Catalog(defaults, options, folder)
