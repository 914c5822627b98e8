"""Loading a user's `file.py:name`."""

import importlib
import inspect
import re
import sys
from difflib import get_close_matches
from pathlib import Path
from types import ModuleType
from typing import Any

from kreg_sim.errors import InputError, one_line, require, unknown
from kreg_sim.files import typed_path
from kreg_sim.methods.base import Estimator
from kreg_sim.modules import is_own_file, own_modules
from kreg_sim.scenarios.designs import Design
from kreg_sim.scenarios.outside_designs import is_distribution
from kreg_sim.scenarios.own import guarded, is_a

REFERENCE = re.compile(r"(?P<path>.+\.py):(?P<name>\w+)")
DOTTED = re.compile(r"[A-Za-z_]\w*(\.[A-Za-z_]\w*)+")


def is_code(value: Any) -> bool:
    """A function, a class, an estimator or a design."""
    return callable(value) or hasattr(value, "fit") or isinstance(value, Design) or is_distribution(value)


def imported(group: str, dotted: str) -> Any:
    """A library's regressor or a SciPy distribution. Nothing else, since a study would go on to call it."""
    module, _, name = dotted.rpartition(".")
    if group == "design" and module != "scipy.stats":
        raise InputError(f"design {dotted} must be a distribution of scipy.stats, a .csv file, or file.py:name")
    if "__main__" in module.split("."):
        raise InputError(f"{dotted} is a program, not a regressor")
    found = guarded(f"importing {module}", lambda: importlib.import_module(module))
    if not hasattr(found, name):
        raise unknown(f"name in {module}:", name, get_close_matches(name, dir(found), n=5, cutoff=0.4))
    value = getattr(found, name)
    if group == "design":
        require(is_distribution(value), "design", "a distribution of scipy.stats", dotted)
        return value
    is_a_model = inspect.isclass(value) and hasattr(value, "fit") and hasattr(value, "predict")
    is_a_classifier = is_a_model and any(base.__name__ == "ClassifierMixin" for base in value.__mro__)
    require(
        (is_a_model and not is_a_classifier) or is_a(value, Estimator), "estimator", "the class of a regressor", dotted
    )
    return value


def absolute(reference: str, base: Path) -> str:
    """The reference with its file looked up beside `base`, or else in the working folder."""
    file, colon, name = reference.rpartition(":") if REFERENCE.fullmatch(reference) else (reference, "", "")
    for path in (base / typed_path(file), Path(file)):
        if path.is_file():
            return f"{path.resolve()}{colon}{name}"
    raise InputError(f"there is no file {base / file}" + (f" for {reference}" if name else ""))


class Loader:
    """Runs each file once. Until it is closed, functions can import from their folder; then it takes
    that folder and its modules away again, so that the next study reads them afresh."""

    def __init__(self) -> None:
        self._modules: dict[Path, ModuleType] = {}
        self._folder: Path | None = None
        self._before: set[str] = set()
        self._wrote_bytecode = False

    def __enter__(self) -> "Loader":
        return self

    def __exit__(self, *_: object) -> None:
        self._leave_folder()

    def load(self, reference: str) -> Any:
        file, _, name = reference.rpartition(":")
        path = Path(file)
        if path not in self._modules:
            self._enter_folder(path.parent)
            self._modules[path] = _execute(path)
            if len({loaded.parent for loaded in self._modules}) > 1:  # A function might get the other's helper.
                self._leave_folder()
        names = vars(self._modules[path])
        if name not in names:
            offered = [known for known, value in names.items() if known[0] != "_" and not inspect.ismodule(value)]
            raise unknown(f"name in {path.name}:", name, offered)
        return names[name]

    def _enter_folder(self, folder: Path) -> None:
        if folder == self._folder:
            return
        self._leave_folder()  # Two folders may each have a helper of one name.
        self._folder, self._before = folder, set(sys.modules)
        sys.path.insert(0, str(folder))
        importlib.invalidate_caches()
        # Python would trust a helper's saved bytecode after a quick edit that keeps its length.
        self._wrote_bytecode, sys.dont_write_bytecode = not sys.dont_write_bytecode, True

    def _leave_folder(self) -> None:
        if self._folder is None:
            return
        if self._wrote_bytecode:
            sys.dont_write_bytecode = False
        sys.path.remove(str(self._folder))
        for name in own_modules().keys() - self._before:
            del sys.modules[name]
        self._folder = None


def _execute(path: Path) -> ModuleType:
    module = ModuleType(f"_own_{path.stem}")
    module.__file__ = str(path)
    sys.modules[module.__name__] = module
    try:
        exec(compile(path.read_bytes(), str(path), "exec", dont_inherit=True), vars(module))
    except (Exception, SystemExit) as error:
        raise InputError(f"loading {path.name} raised {one_line(error)}") from error
    return module


def reference_to(function: Any) -> str | None:
    """`file.py:name` for a function that can be loaded so again."""
    module = sys.modules.get(getattr(function, "__module__", ""))
    name, file = getattr(function, "__name__", ""), getattr(module, "__file__", None) or ""
    if module and module.__name__ != "__main__" and getattr(module, name, None) is function and is_own_file(file):
        return f"{file}:{name}"
    return None
