import json
from pathlib import Path

import pytest
from hypothesis import settings

from kreg_sim.cli import main

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def peer_fits():
    return json.loads((Path(__file__).parent / "data" / "peer_fits.json").read_text())


@pytest.fixture(autouse=True)
def no_unasked_workers(request, monkeypatch):
    """The tests fill the cores already, so workers that a study starts by itself would only cost time."""
    if request.path.stem not in ("test_workers", "test_long_runs", "test_as_a_guest"):
        monkeypatch.setenv("LOKY_MAX_CPU_COUNT", "1")


@pytest.fixture
def cli(tmp_path, monkeypatch, capsys):
    """Runs the command in an empty folder, and gives its status, output and errors."""
    monkeypatch.chdir(tmp_path)

    def call(*words):
        status = main([str(word) for word in words])
        out, err = capsys.readouterr()
        return status, out, "".join(line for line in err.splitlines(keepends=True) if "compiling" not in line)

    return call
