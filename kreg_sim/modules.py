"""Whose code a file or module is: this package's, a library's, or the user's own."""

import site
import sys
import sysconfig
from functools import cache
from hashlib import sha256
from importlib.machinery import EXTENSION_SUFFIXES
from pathlib import Path
from types import ModuleType

_PACKAGE = Path(__file__).parent
_LIBRARIES = tuple(
    str(Path(folder) / "_")[:-1]  # With a final separator, so that a folder does not claim its namesakes.
    for folder in (sysconfig.get_path("stdlib"), *site.getsitepackages(), site.getusersitepackages(), str(_PACKAGE))
)
_COMPUTING = (
    "compiled.py",
    "study.py",
    "measures/*.py",
    "methods/*.py",
    "scenarios/*.py",
    "simulation/*.py",
    "smoothing/**/*.py",
)


def is_own_file(file: str | None) -> bool:
    return bool(file) and not str(file).startswith((*_LIBRARIES, "<frozen")) and "site-packages" not in str(file)


def _home_of(module: object) -> str | None:
    """Its file or, for a package with no __init__.py, its folder. Asking the module itself could load a lazy one."""
    names = object.__getattribute__(module, "__dict__") if issubclass(type(module), ModuleType) else {}
    if isinstance(file := names.get("__file__"), str):
        return file
    with_folders = getattr(names.get("__path__"), "_path", None)
    return with_folders[0] if with_folders else None


def own_modules() -> dict[str, ModuleType]:
    """Those that are loaded. A package with compiled parts is a library, wherever it is installed."""
    homes = {name: (module, _home_of(module) or "") for name, module in sys.modules.copy().items()}
    compiled = {name.partition(".")[0] for name, (_, home) in homes.items() if home.endswith(tuple(EXTENSION_SUFFIXES))}
    return {
        name: module
        for name, (module, home) in homes.items()
        if is_own_file(home) and name.partition(".")[0] not in compiled and name == module.__name__ != "__main__"
    }


@cache
def package_digest() -> str:
    """Of the part of this package that computes, as it was when first asked."""
    files = sorted(path for pattern in _COMPUTING for path in _PACKAGE.glob(pattern))
    return sha256(b"".join(path.read_bytes().replace(b"\r", b"") for path in files)).hexdigest()[:16]
