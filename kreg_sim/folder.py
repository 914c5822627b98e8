"""A result folder on disk. docs/long-runs.md gives the format; nothing in it is code or a pickle."""

import json
import platform
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from datetime import datetime
from functools import cached_property
from importlib import import_module
from itertools import count
from pathlib import Path
from typing import Any
from zipfile import BadZipFile

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
from filelock import FileLock, Timeout

from kreg_sim import migrations
from kreg_sim.analysis.findings import DERIVED, Findings
from kreg_sim.analysis.tables import Measurements, key_columns, labelled
from kreg_sim.errors import InputError, one_line
from kreg_sim.files import PARTIAL, Ledger, make_folder, replacing, typed_path
from kreg_sim.modules import package_digest
from kreg_sim.reporting.exports import csv_text
from kreg_sim.simulation.blocks import Block
from kreg_sim.simulation.codec import decode_plan, encode_plan
from kreg_sim.simulation.stores import FolderStore
from kreg_sim.study import Study

FORMAT = 2
_LOCK = ".kreg-sim.lock"
# What a folder may hold and still count as empty.
LITTER = {_LOCK, f"run.json{PARTIAL}", ".DS_Store", "Thumbs.db", "desktop.ini"}
_POINTWISE = "pointwise.parquet"
_MEASURED = ("summary", "failures", "choices", "curves")
_PREDICTED = ("laws", "surveys", "examples")
_ARRAYS = ("estimates", "paired_mse", "exact")
_ALWAYS_WRITTEN = ("summary", "rates", "best")
_DAMAGE = (OSError, ValueError, KeyError, TypeError, IndexError, AttributeError, EOFError, BadZipFile)


def new_about(command: str) -> dict[str, Any]:
    modules = ("kreg_sim", "numpy", "scipy", "numba", "pandas", "joblib", "hydra")
    versions = {"python": platform.python_version()} | {name: import_module(name).__version__ for name in modules}
    started = datetime.now().astimezone().isoformat(timespec="seconds")
    return {
        "program": "kreg_sim",
        "format_version": FORMAT,
        "status": "running",
        "command": command,
        "started": started,
        "versions": versions,
        "code": package_digest(),
    }


def fresh_folder(parent: Path, name: str) -> Path:
    """A new folder that no other run has, even one started in the same second."""
    stem = f"{datetime.now():%Y-%m-%d_%H-%M-%S}_{''.join(c if c.isalnum() or c in '-_' else '_' for c in name)[:60]}"
    for attempt in count(1):
        path = parent / (stem if attempt == 1 else f"{stem}_{attempt}")
        try:
            path.mkdir(parents=True)
        except FileExistsError:
            if not path.exists():
                raise
        else:
            return path
    raise AssertionError


def _is_held_by_a_process(lock: Path) -> bool:
    """Known only where the file system has flock. Elsewhere the file itself is the lock, and outlives a kill."""
    with suppress(ImportError, OSError), lock.open("rb") as file:
        import fcntl

        try:
            fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except BlockingIOError:
            return True
    return False


class Folder:
    def __init__(self, path: str | Path) -> None:
        self.path = typed_path(path)
        self.data = self.path / "data"
        self.staging = FolderStore(self.data / "extension")

    @property
    def is_of_format_1(self) -> bool:
        return (self.path / "run.json").is_file() and self.read_about()["format_version"] == 1

    @cached_property
    def store(self) -> FolderStore:
        return (migrations.StoreOf1 if self.is_of_format_1 else FolderStore)(self.data / "blocks")

    @cached_property
    def ledger(self) -> Ledger:
        ledger = Ledger(self.path, self.data / "written.txt")
        if self.is_of_format_1 and not ledger.record.exists():
            figures = [name for name in self.read_about().get("figures", []) if Path(name).parent == Path("figures")]
            ledger.adopt(
                ["report.html", *figures, *filter(self._is_as_saved, ("summary.csv", *(f"{n}.csv" for n in DERIVED)))]
            )
        return ledger

    def _is_as_saved(self, name: str) -> bool:
        """Format 1 kept a copy of each table, which shows whether its CSV file has been edited."""
        path = self.path / name
        return path.is_file() and path.read_bytes() == csv_text(self.read_table(path.stem)).encode()

    @contextmanager
    def _reading(self, name: str) -> Iterator[Path]:
        try:
            yield self.path / name
        except InputError:
            raise
        except _DAMAGE as error:
            raise InputError(f"{self.path} is damaged: cannot read {name} ({one_line(error)})") from None

    def is_empty(self) -> bool:
        if self.path.exists() and not self.path.is_dir():
            raise InputError(f"{self.path} is a file, not a folder")
        return not self.path.exists() or {path.name for path in self.path.iterdir()} <= LITTER

    def read_about(self) -> dict[str, Any]:
        if not (self.path / "run.json").is_file():
            raise InputError(
                f"{self.path} is not a result folder: "
                f"it {'has no run.json' if self.path.exists() else 'does not exist'}"
            )
        with self._reading("run.json") as path:
            about = json.loads(path.read_bytes())
            if about.get("program") != "kreg_sim":
                raise InputError(f"{self.path} is not a result folder: its run.json is not kreg_sim's")
            if about["format_version"] > FORMAT:
                raise InputError(
                    f"{self.path} has format version {about['format_version']}, newer than {FORMAT}; "
                    "upgrade kreg_sim to read it"
                )
            if about["status"] not in ("running", "complete"):
                raise ValueError(f"status {about['status']!r}")
            return about

    def write_about(self, about: dict[str, Any]) -> None:
        self._write_text("run.json", json.dumps(about, indent=2) + "\n")

    def _write_text(self, name: str, text: str) -> None:
        with replacing(self.path / name) as path:
            path.write_bytes(text.encode())

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Hold the folder for writing. It must be new, empty or a result folder."""
        if not self.is_empty():
            if not (self.path / "run.json").exists():
                raise InputError(f"{self.path} holds other files and is not a result folder; choose a new or empty one")
            self.read_about()
        lock = FileLock(self.path / _LOCK, timeout=0)
        try:
            make_folder(self.path)
            lock.acquire()
        except Timeout:
            message = f"another run is writing to {self.path}"
            if not _is_held_by_a_process(self.path / _LOCK):
                message += f", or was killed while it did; if none is running, delete {self.path / _LOCK}"
            raise InputError(message) from None
        except OSError as error:
            raise InputError(f"cannot write to {self.path}: {error.strerror}") from None
        try:
            yield
        finally:
            lock.release()

    def has_plan(self) -> bool:
        """Or should have: a finished result that has lost its plan is damaged, not empty."""
        is_complete = not self.is_empty() and self.read_about()["status"] == "complete"
        return is_complete or (self.data / "plan.json").exists() or self.store.folder.exists()

    def read_plan(self) -> tuple[Study, list[Block]]:
        with self._reading("data/plan.json") as path:
            plan = json.loads(path.read_bytes())
            return decode_plan(migrations.plan_from_1(plan) if self.is_of_format_1 else plan)

    def begin(self, study: Study, blocks: list[Block], about: dict[str, Any]) -> None:
        """run.json goes first: it marks the folder as ours, and its tables as not yet current."""
        self.write_about(about | {"status": "running", "format_version": FORMAT})
        self._write_text("data/plan.json", json.dumps(encode_plan(replace(study, cluster=None), blocks)))
        self.ledger.write("config.yaml", study.config.encode())

    def write_tables(self, findings: Findings) -> str:
        """Returns the name that the pointwise table got."""
        self.write_csv_files(findings)  # First, since it makes the surveys.
        measurements = replace(findings.measurements, surveys=findings.surveys.table(), examples=findings.own_examples)
        for name in (*_MEASURED, *_PREDICTED):
            self.write_table(name, getattr(measurements, name))
        with replacing(self.data / "estimates.npz") as path, path.open("wb") as file:
            np.savez_compressed(file, **{name: getattr(measurements, name) for name in _ARRAYS})
        return self._write_pointwise(findings)

    def write_table(self, name: str, table: pd.DataFrame) -> None:
        with replacing(self.data / f"{name}.parquet") as path:
            table.to_parquet(path, index=False, write_page_checksum=True)

    def write_csv_files(self, findings: Findings) -> None:
        readable = {name: getattr(findings, name) for name in (*DERIVED, "failures", "skipped")}
        readable["summary"] = findings.marked(findings.cell_table)
        for name, table in readable.items():
            if len(table) or name in _ALWAYS_WRITTEN:
                self.ledger.write(f"{name}.csv", csv_text(table).encode())
            else:
                self.ledger.remove(f"{name}.csv")

    def _write_pointwise(self, findings: Findings) -> str:
        summary = findings.cell_table
        with self.ledger.draft(_POINTWISE) as path:
            pieces = (
                pa.Table.from_pandas(findings.marked(labelled(piece, summary)), preserve_index=False)
                for piece in findings.pointwise_numbers()
            )
            first = next(pieces)
            repeating = [*key_columns(summary), "cell", "query", "unfinished"]
            numbers = [name for name in first.schema.names if name not in repeating]
            with pq.ParquetWriter(
                path,
                first.schema,
                compression="zstd",
                use_dictionary=repeating,
                use_byte_stream_split=numbers,
                write_statistics=["cell"],
                write_page_checksum=True,
            ) as writer:
                writer.write_table(first)
                for piece in pieces:
                    writer.write_table(piece)
            return self.ledger.publish(path, _POINTWISE)

    def read_table(self, name: str) -> pd.DataFrame:
        with self._reading(f"data/{name}.parquet") as path:
            return pq.ParquetFile(path, page_checksum_verification=True).read().to_pandas()

    def read_measurements(self, study: Study) -> Measurements:
        tables = {name: self.read_table(name) for name in _MEASURED}
        if len(study.cells) != len(tables["summary"]):
            raise InputError(f"{self.path} is damaged: its tables and data/plan.json have different cells")
        if self.is_of_format_1:
            with self._reading("data/left_out.npz") as path, np.load(path, allow_pickle=False) as file:
                return migrations.measurements_from_1(tables, file["left_out"], file["paired_mse"])
        tables |= {name: self.read_table(name) for name in _PREDICTED}
        with self._reading("data/estimates.npz") as path, np.load(path, allow_pickle=False) as file:
            return Measurements(**tables, **{name: file[name] for name in _ARRAYS})

    def pointwise_reader(self) -> Callable[[], Iterator[pd.DataFrame]]:
        """Reads the table's numbers in pieces, whenever it is called, for as long as the file is this one."""
        name = Path(self.read_about().get("pointwise", _POINTWISE)).name
        with self._reading(name) as path:
            path = path.resolve()
            names = [column for column in pq.read_schema(path).names if column != "unfinished"]
            stamp = path.stat().st_mtime_ns

        def pieces() -> Iterator[pd.DataFrame]:
            with self._reading(name), pq.ParquetFile(path, page_checksum_verification=True) as file:
                if path.stat().st_mtime_ns != stamp:
                    raise InputError(f"{self.path} has been rewritten since this result was made; load it again")
                for group in range(file.num_row_groups):
                    yield file.read_row_group(group, columns=names[names.index("cell") :]).to_pandas()

        return pieces
