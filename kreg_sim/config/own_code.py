"""Loading a user's `file.py:name`, and telling whether code has changed since a folder was written."""

import dis
import functools
import inspect
import re
import site
import sys
import sysconfig
from hashlib import sha256
from pathlib import Path
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any

import numpy as np

from kreg_sim.errors import InputError, one_line, unknown

REFERENCE = re.compile(r"(?P<path>.+\.py):(?P<name>\w+)")
_LIBRARIES = (
    sysconfig.get_path("stdlib"),
    *site.getsitepackages(),
    site.getusersitepackages(),
    str(Path(__file__).parents[1]),
)


def absolute(reference: str, base: Path) -> str:
    """The reference with its file looked up beside `base`, or else in the working folder."""
    file, _, name = reference.rpartition(":")
    for path in (base / Path(file).expanduser(), Path(file)):
        if path.is_file():
            return f"{path.resolve()}:{name}"
    raise InputError(f"there is no file {base / file} for {reference}")


class Loader:
    """Runs each file once. The modules stay out of sys.modules, so their functions reach workers by value."""

    def __init__(self) -> None:
        self._modules: dict[Path, ModuleType] = {}

    def load(self, reference: str) -> Any:
        file, _, name = reference.rpartition(":")
        path = Path(file)
        if path not in self._modules:
            self._modules[path] = _execute(path)
        names = vars(self._modules[path])
        if name not in names:
            raise unknown(
                f"name in {path.name}:", name, [n for n, v in names.items() if n[0] != "_" and not inspect.ismodule(v)]
            )
        return names[name]


def _execute(path: Path) -> ModuleType:
    module, before = ModuleType(f"_own_{path.stem}"), set(sys.modules)
    module.__file__ = str(path)
    sys.modules[module.__name__] = module
    sys.path.insert(0, str(path.parent))
    try:
        exec(compile(path.read_bytes(), str(path), "exec", dont_inherit=True), vars(module))
    except (Exception, SystemExit) as error:
        raise InputError(f"loading {path.name} raised {one_line(error)}") from error
    finally:
        sys.path.remove(str(path.parent))
        for name in set(sys.modules) - before:  # The file itself, and neighbours that it imported.
            if Path(getattr(sys.modules[name], "__file__", None) or "/").parent == path.parent:
                del sys.modules[name]
    return module


def reference_to(function: Any) -> str | None:
    """`file.py:name` for a function that can be loaded so again."""
    module = sys.modules.get(getattr(function, "__module__", ""))
    name, file = getattr(function, "__name__", ""), getattr(module, "__file__", None) or ""
    if module and module.__name__ != "__main__" and getattr(module, name, None) is function and _is_own_file(file):
        return f"{file}:{name}"
    return None


def _is_own_file(file: str | None) -> bool:
    return bool(file) and not str(file).startswith(_LIBRARIES)


def fingerprint(value: Any) -> str:
    """A digest of what a function does: its code, and the values and functions that it refers to.

    Comments, layout and the rest of its file do not count. A library's objects count by name and state.
    """
    return sha256(_describe(value, set()).encode()).hexdigest()[:16]


def _names(code: CodeType) -> list[str]:
    return [
        *code.co_names,
        *(name for const in code.co_consts if isinstance(const, CodeType) for name in _names(const)),
    ]


def _describe(value: Any, open_ids: set[int]) -> str:
    if isinstance(value, str | bytes | int | float | complex | Path | None | np.generic):
        return repr(value)
    if id(value) in open_ids:
        return "cycle"

    def each(*parts: Any) -> list[str]:
        return [_describe(part, open_ids | {id(value)}) for part in parts]

    if isinstance(value, np.ndarray):
        return str(
            (value.shape, each(value.tolist()) if value.dtype == object else sha256(value.tobytes()).hexdigest())
        )
    if isinstance(value, list | tuple):
        return str(each(*value))
    if isinstance(value, set | frozenset | dict):
        return str(sorted(each(*(value.items() if isinstance(value, dict) else value))))
    if isinstance(value, CodeType):
        return str(each(*((i.opname, i.argval) for i in dis.get_instructions(value) if i.opname != "NOP")))
    if isinstance(value, functools.partial):
        return str(each(value.func, value.args, value.keywords))
    if isinstance(value, MethodType):
        return str(each(value.__func__, value.__self__))
    if isinstance(value, FunctionType) and _is_own_file(value.__code__.co_filename):
        names = _names(value.__code__)
        used = {name: value.__globals__[name] for name in names if name in value.__globals__}
        for name, module in list(used.items()):
            if inspect.ismodule(module) and _is_own_file(getattr(module, "__file__", None)):
                used[name] = {attribute: vars(module)[attribute] for attribute in names if attribute in vars(module)}
        closure = [cell.cell_contents for cell in value.__closure__ or ()]
        return str(each(value.__code__, used, closure, value.__defaults__, value.__kwdefaults__))
    if inspect.isclass(value):
        members = [
            {name: member for name, member in vars(base).items() if name[0] != "_" or isinstance(member, FunctionType)}
            for base in value.__mro__
            if any(isinstance(m, FunctionType) and _is_own_file(m.__code__.co_filename) for m in vars(base).values())
        ]
        return str([value.__name__, *each(members)])
    if inspect.ismodule(value) or inspect.isroutine(value) or isinstance(value, np.ufunc):
        wrapped = getattr(value, "__wrapped__", None)
        return str([getattr(value, "__name__", ""), *each(wrapped)])
    if hasattr(value, "get_params"):
        return str(each(type(value), value.get_params(deep=False)))
    if hasattr(value, "__wrapped__"):
        return str(each(value.__wrapped__))
    if hasattr(value, "__array__"):
        return str(each(np.asarray(value)))
    return str(each(type(value), {k: v for k, v in getattr(value, "__dict__", {}).items() if k[0] != "_"}))
