"""The folder of a gallery or of the claims. An index file marks it as the program's."""

import json
from pathlib import Path
from typing import Any

from kreg_sim.errors import InputError
from kreg_sim.files import PARTIAL, Ledger, replacing
from kreg_sim.folder import LITTER


def read_index(folder: Path | None, name: str, mark: str, what: str) -> dict[str, dict[str, Any]]:
    """It has the key `mark`, or is empty for a new folder. Anyone else's folder is refused."""
    if folder is None or not folder.exists():
        return {}
    if folder.is_file():
        raise InputError(f"{folder} is a file, not a folder")
    if not (folder / name).is_file():
        if {path.name for path in folder.iterdir()} <= {*LITTER, name + PARTIAL}:
            return {}
        raise InputError(f"{folder} holds other files and is not {what}; choose a new or empty folder")
    try:
        index = json.loads((folder / name).read_bytes())
        return {key: dict(index[key]) for key in (mark, *index)}
    except (ValueError, KeyError, TypeError):
        raise InputError(f"{folder / name} is damaged or not kreg_sim's; choose another folder") from None


def write_index(folder: Path, name: str, index: dict[str, Any]) -> Ledger:
    """Returns the ledger through which the folder's other files are written."""
    with replacing(folder / name) as path:
        path.write_text(json.dumps(index, indent=2))
    return Ledger(folder, folder / ".written.txt")
