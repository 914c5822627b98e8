"""Writing files: each in one step, onto the device, and never over a file that someone else wrote."""

import logging
import os
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from hashlib import file_digest
from itertools import count
from pathlib import Path

PARTIAL = ".kreg-sim-partial"


def typed_path(path: str | Path) -> Path:
    """With ~ for a home folder. Path.expanduser would raise where there is no such user."""
    return Path(os.path.expanduser(path))  # noqa: PTH111


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """A path to write to, which then takes the place of `path`. A crash leaves the old file or the new one."""
    with _draft_of(path) as draft:
        yield draft
        put_in_place(draft, path)


@contextmanager
def _draft_of(path: Path) -> Iterator[Path]:
    make_folder(path.parent)
    draft = path.with_name(path.name + PARTIAL)
    try:
        yield draft
    finally:
        draft.unlink(missing_ok=True)


def make_folder(folder: Path) -> None:
    if not folder.is_dir():
        make_folder(folder.parent)
        folder.mkdir(exist_ok=True)
        _flush_folder(folder.parent)


def put_in_place(source: Path, path: Path) -> None:
    """The contents must reach the device before the name does, or a power cut could leave an empty file."""
    with source.open("rb+") as file:
        os.fsync(file.fileno())
    source.replace(path)
    _flush_folder(path.parent)


def _flush_folder(folder: Path) -> None:
    with suppress(OSError):  # Windows and some network file systems cannot, and need not.
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


class Ledger:
    """Keeps a digest of each file that the program writes in a folder. Any other file is the user's, even under
    one of the program's names, and so is one that they have edited."""

    def __init__(self, folder: Path, record: Path) -> None:
        self.folder, self.record = folder, record
        self._entries = set(record.read_text(errors="replace").splitlines()) if record.exists() else set()

    def is_ours(self, name: str) -> bool:
        return (self.folder / name).is_file() and _entry(self.folder / name, name) in self._entries

    def adopt(self, names: list[str]) -> None:
        """For files that are known to be the program's, from before it kept a record."""
        for name in names:
            if (self.folder / name).is_file():
                self._note(_entry(self.folder / name, name))

    def write(self, name: str, content: bytes) -> str:
        with self.draft(name) as draft:
            draft.write_bytes(content)
            return self.publish(draft, name)

    def draft(self, name: str) -> AbstractContextManager[Path]:
        return _draft_of(self.folder / name)

    def publish(self, draft: Path, name: str) -> str:
        """Give a draft this name or, if a file of the user's has it, one beside it. Returns the name given."""
        stem, _, ending = name.rpartition(".")
        others = (f"{stem}.kreg-sim{f'-{number}' if number > 1 else ''}.{ending}" for number in count(1))
        free = name
        while os.path.lexists(self.folder / free) and not self.is_ours(free):
            free = next(others)
        if free != name:
            message = "note: %s is not as kreg_sim wrote it, so it stays; the new version is %s"
            logging.getLogger("kreg_sim").warning(message, self.folder / name, free)
        # The entry goes first, or a crash would leave a file of ours that looks like the user's.
        self._note(_entry(draft, free))
        put_in_place(draft, self.folder / free)
        return free

    def remove(self, name: str) -> None:
        if self.is_ours(name):
            (self.folder / name).unlink()

    def _note(self, entry: str) -> None:
        if entry not in self._entries:
            make_folder(self.record.parent)
            with self.record.open("a") as file:
                file.write(f"\n{entry}")  # On a new line, in case the last was cut short.
                file.flush()
                os.fsync(file.fileno())
            self._entries.add(entry)


def _entry(path: Path, name: str) -> str:
    with path.open("rb") as file:
        return f"{file_digest(file, 'sha256').hexdigest()[:32]} {name}"
