"""Where blocks' moments are kept while a study runs, and after."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import fields, replace
from pathlib import Path
from typing import Protocol
from zipfile import BadZipFile

import numpy as np

from kreg_sim.errors import InputError, one_line
from kreg_sim.simulation.blocks import Block
from kreg_sim.simulation.moments import Failure, Moments

PARTIAL = ".partial"
_GROUP_BYTES_IN_MEMORY = 2**27


class Store(Protocol):
    def get(self, block: Block, extendable: bool = False) -> Moments | None:
        """With `extendable`, the moments include the group sums if those were kept."""

    def put(self, block: Block, moments: Moments, finished: bool = True) -> None: ...


class MemoryStore:
    """Keeps finished blocks extendable for as long as that is cheap."""

    def __init__(self) -> None:
        self._moments: dict[Block, Moments] = {}
        self._room = _GROUP_BYTES_IN_MEMORY

    def get(self, block: Block, extendable: bool = False) -> Moments | None:
        return self._moments.get(block)

    def put(self, block: Block, moments: Moments, finished: bool = True) -> None:
        if finished and moments.group_errors is not None:
            self._room -= moments.group_errors.nbytes
        self._moments[block] = moments.closed() if finished and self._room < 0 else moments


class FolderStore:
    """One .npz file for each block."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def get(self, block: Block, extendable: bool = False) -> Moments | None:
        path = self.folder / block.file_name
        if not path.exists():
            return None
        try:
            with np.load(path, allow_pickle=False) as file:
                arrays = {name: file[name] for name in file if extendable or name != "group_errors"}
            arrays.setdefault("group_errors", None)
            count, failures = int(arrays.pop("count")), json.loads(arrays.pop("failures").tobytes())
            return Moments(**arrays, count=count, failures=tuple(Failure(*f) for f in failures))
        except (BadZipFile, EOFError, KeyError, TypeError, ValueError) as error:
            raise InputError(
                f"{path} is damaged ({one_line(error)}); delete it and run again to recompute it"
            ) from None

    def put(self, block: Block, moments: Moments, finished: bool = True) -> None:
        moments = replace(moments, rest_norms=moments.closed().rest_norms)
        arrays = {field.name: value for field in fields(moments) if (value := getattr(moments, field.name)) is not None}
        arrays["failures"] = np.frombuffer(json.dumps(moments.failures).encode(), np.uint8)
        with replacing(self.folder / block.file_name) as path, path.open("wb") as file:
            np.savez(file, **arrays)


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """A path to write to, which then takes the place of `path` in one step."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(path.name + PARTIAL)
    try:
        yield partial
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)
