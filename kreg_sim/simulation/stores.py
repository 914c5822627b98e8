"""Where blocks' tallies are kept while a study runs, and after."""

import json
from contextlib import suppress
from hashlib import sha256
from pathlib import Path
from typing import Any, Protocol
from zipfile import BadZipFile

import numpy as np

from kreg_sim.arrays import Floats
from kreg_sim.errors import InputError, one_line
from kreg_sim.files import make_folder, put_in_place, replacing
from kreg_sim.simulation.blocks import Block
from kreg_sim.simulation.moments import Moments
from kreg_sim.simulation.tally import Failure, Tally

# Fields of a tally. In a file, the second kind's arrays stand under "field.name".
_ARRAYS = ("x", "truth", "floor", "degenerate", "unconverged", "choices", "curves")
_NAMED_ARRAYS = ("groups", "open_set", "peaks", "probe", "kept")


class Store(Protocol):
    """In memory, a dict is one."""

    def get(self, block: Block, /) -> Tally | None: ...

    def __setitem__(self, block: Block, tally: Tally, /) -> None: ...


class FolderStore:
    """One .npz file for each block."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def path_of(self, block: Block) -> Path:
        return self.folder / f"{sha256(self.spelling(block).encode()).hexdigest()[:20]}.npz"

    def spelling(self, block: Block) -> str:
        return repr(block)

    def has(self, block: Block) -> bool:
        return self.path_of(block).exists()

    def get(self, block: Block) -> Tally | None:
        path = self.path_of(block)
        if not path.exists():
            return None
        try:
            with np.load(path, allow_pickle=False) as file:
                return self.decode(block, dict(file))
        except (BadZipFile, EOFError, KeyError, TypeError, ValueError) as error:
            raise InputError(
                f"{path} is damaged ({one_line(error)}); delete it and run again to recompute it"
            ) from None

    def decode(self, block: Block, arrays: dict[str, Any]) -> Tally:
        def under(prefix: str) -> dict[str, Floats]:
            return {name.partition(".")[2]: array for name, array in arrays.items() if name.startswith(f"{prefix}.")}

        fields: dict[str, Any] = {name: arrays[name] for name in _ARRAYS}
        fields |= {name: under(name) for name in _NAMED_ARRAYS}
        count, pointwise_count = map(int, arrays["counts"])
        return Tally(
            count=count,
            moments=Moments(pointwise_count, under("means"), under("products")),
            failures=decode_failures(arrays["failures"]),
            **fields,
        )

    def __setitem__(self, block: Block, tally: Tally) -> None:
        arrays = {name: getattr(tally, name) for name in _ARRAYS}
        arrays["counts"] = [tally.count, tally.moments.count]
        arrays["failures"] = np.frombuffer(json.dumps(tally.failures).encode(), np.uint8)
        named = {name: getattr(tally, name) for name in _NAMED_ARRAYS}
        for prefix, values in (named | {"means": tally.moments.means, "products": tally.moments.products}).items():
            arrays |= {f"{prefix}.{name}": array for name, array in values.items()}
        with replacing(self.path_of(block)) as path, path.open("wb") as file:
            np.savez_compressed(file, **arrays)


def decode_failures(text: Floats) -> tuple[Failure, ...]:
    return tuple(Failure(*failure) for failure in json.loads(text.tobytes()))


class StagedStore:
    """Saved blocks under newer ones, which stay apart until `promote`. So an extension harms nothing until it
    is done, and can be abandoned."""

    def __init__(self, saved: FolderStore, staging: FolderStore, staged: set[Block]) -> None:
        self._saved, self._staging, self._staged = saved, staging, staged

    def get(self, block: Block) -> Tally | None:
        return (self._staging if block in self._staged else self._saved).get(block)

    def __setitem__(self, block: Block, tally: Tally) -> None:
        self._staging[block] = tally
        self._staged.add(block)

    def promote(self) -> None:
        for block in self._staged:
            make_folder(self._saved.folder)
            put_in_place(self._staging.path_of(block), self._saved.path_of(block))
        with suppress(OSError):  # It may hold the work of an abandoned extension.
            self._staging.folder.rmdir()
