"""A block as it travels to a worker. The user's code goes by value, so that the worker runs what the caller has
now, and not what some file holds or once held."""

import io
import pickle
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cached_property, lru_cache
from types import CodeType, FunctionType, ModuleType
from typing import Any

import cloudpickle
import numpy as np

from kreg_sim.modules import is_own_file, own_modules

_REGISTRY = threading.Lock()
_CACHED_FUNCTION = type(lru_cache(print))
_MADE_BY_IMPORT = ("__builtins__", "__loader__", "__spec__")


def pack(value: Any, own: dict[str, ModuleType] | None = None) -> bytes:
    """The value, and then the user's modules that its functions import when they are called."""
    own = own_modules() if own is None else own
    packer = _Packer(file := io.BytesIO(), own)
    with _by_value(own):
        packer.dump(value)
        sent: set[str] = set()
        while names := packer.imported - sent:
            sent |= names
            packer.dump({name: own[name] for name in sorted(names)})
    packer.dump(None)
    return file.getvalue()


def unpack(parcel: bytes) -> tuple[Any, dict[str, ModuleType]]:
    unpacker = pickle.Unpickler(io.BytesIO(parcel))
    value, modules = unpacker.load(), dict[str, ModuleType]()
    for more in iter(unpacker.load, None):
        modules |= more
    return value, modules


@contextmanager
def _by_value(modules: dict[str, ModuleType]) -> Iterator[None]:
    """cloudpickle's list of such modules is the whole program's, so it is left as it was."""
    with _REGISTRY:
        listed = cloudpickle.list_registry_pickle_by_value()
        added = [module for name, module in modules.items() if name not in listed and name in sys.modules]
        for module in added:
            cloudpickle.register_pickle_by_value(module)
        try:
            yield
        finally:
            for module in added:
                cloudpickle.unregister_pickle_by_value(module)


class _Packer(cloudpickle.Pickler):
    """Adds what cloudpickle would send by name, or not at all."""

    def __init__(self, file: io.BytesIO, own: dict[str, ModuleType]) -> None:
        super().__init__(file)
        self.own, self.imported = own, set[str]()

    def reducer_override(self, value: Any) -> Any:
        if isinstance(value, FunctionType) and is_own_file(value.__code__.co_filename):
            self.imported |= _importable(value, self.own)
        if isinstance(value, ModuleType) and self.own.get(value.__name__) is value:
            # Made empty and filled afterwards, since modules may refer to each other.
            names = {name: item for name, item in vars(value).items() if name not in _MADE_BY_IMPORT}
            names |= {"__path__": list(names["__path__"])} if "__path__" in names else {}
            return _empty_module, (value.__name__,), names
        if isinstance(value, _CACHED_FUNCTION) and is_own_file(_file_of(value.__wrapped__)):
            return _cached, (value.__wrapped__, value.cache_parameters())
        if isinstance(value, cached_property):  # It holds a lock.
            return cached_property, (value.func,), {"attrname": value.attrname}
        if isinstance(value, np.vectorize):  # It keeps the ufuncs that it has made.
            return object.__new__, (type(value),), vars(value) | {"_ufunc": {}}
        return super().reducer_override(value)


def _file_of(function: Any) -> str | None:
    return getattr(getattr(function, "__code__", None), "co_filename", None)


def _empty_module(name: str) -> ModuleType:
    return ModuleType(name)


def _cached(function: Callable[..., Any], parameters: dict[str, Any]) -> Any:
    return lru_cache(**parameters)(function)


def _importable(function: FunctionType, own: dict[str, ModuleType]) -> set[str]:
    """The user's modules, with their packages, whose names the function mentions and does not have as globals."""
    mentioned = {part for name in _names(function.__code__) for part in name.split(".")} - function.__globals__.keys()
    found = [name.split(".") for name in own if name.rpartition(".")[2] in mentioned]
    return {".".join(parts[:length]) for parts in found for length in range(1, len(parts) + 1)} & own.keys()


def _names(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _names(constant)
