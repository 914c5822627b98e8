"""A finished result, and any file of the user's, survive whatever is run next."""

import errno
import os
import shutil
import sys
from pathlib import Path

import pandas as pd
import pytest

import kreg_sim
from kreg_sim import InputError
from kreg_sim.simulation import runner, workers

SMALL = {"n": 60, "bandwidth": [0.05, 0.1, 0.2], "replicates": 8, "queries": 12, "figures": False, "jobs": 1}
WORDS = ["run", "n=60", "bandwidth=0.05,0.1,0.2", "replicates=8", "queries=12", "--out", "out"]


@pytest.fixture
def interrupted(monkeypatch):
    """Runs a study, and presses Ctrl-C once this many tasks are done."""

    def run(after, **keys):
        simulate, done = workers.simulate, []

        def counting(block, start, stop):
            if len(done) == after:
                raise KeyboardInterrupt
            done.extend([stop] if stop > 1 else [])
            return simulate(block, start, stop)

        with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
            patch.setattr(workers, "simulate", counting)
            patch.setattr(runner, "SAVE_SECONDS", 0)
            kreg_sim.run(**SMALL | keys, out="out")

    return run


@pytest.mark.parametrize("lost", [["data/blocks"], ["data/blocks", "data/plan.json"], ["data"]])
@pytest.mark.parametrize("other", [{"n": 70}, {"replicates": 4}, {"seed": 1}])
def test_a_finished_result_is_not_replaced_once_its_blocks_are_deleted(cli, lost, other):
    kreg_sim.run(**SMALL, out="out")
    before = Path("out/summary.csv").read_bytes()
    for path in (Path("out", name) for name in lost):
        shutil.rmtree(path) if path.is_dir() else path.unlink()
    for attempt in (
        lambda: kreg_sim.run(**SMALL | other, out="out"),
        lambda: kreg_sim.run(**SMALL | other).save("out"),
    ):
        with pytest.raises(InputError):
            attempt()
    if lost == ["data/blocks"]:
        kreg_sim.run(**SMALL, out="out")
    assert Path("out/summary.csv").read_bytes() == before


def test_a_users_files_in_a_result_folder_are_kept(cli, caplog):
    assert cli(*WORDS, "figures=false")[0] == 0
    Path("out/figures").mkdir()
    names = ["selection.csv", "required_n.csv", "best.csv", "config.yaml", "pointwise.parquet", "report.html"]
    names += ["figures/tradeoff.png", "figures/mine.png", "summary.csv.partial"]
    for name in names:
        Path("out", name).write_text("mine")
    for more in (["n=60,80"], ["n=60,80", "figures=false"]):
        assert cli(*WORDS, *more)[0] == 0
        assert [Path("out", name).read_text() for name in names] == ["mine"] * len(names)
    assert pd.read_csv("out/best.kreg-sim.csv")["n"].tolist() == [60, 80] and "best.kreg-sim.csv" in caplog.text
    assert {path.name for path in Path("out/figures").iterdir()} == {"tradeoff.png", "mine.png"}
    assert set(kreg_sim.load("out").pointwise["n"]) == {60, 80}


def test_a_users_files_in_a_gallery_are_kept(cli):
    assert cli("figures", "kernels", "--out", "set")[0] == 0
    for name in ("kernels.csv", "weights.png"):
        Path("set", name).write_text("mine")
    assert cli("figures", "kernels", "weights", "--out", "set")[0] == 0
    assert Path("set/kernels.csv").read_text() == Path("set/weights.png").read_text() == "mine"
    assert {path.name for path in Path("set").glob("*.kreg-sim.*")} == {"kernels.kreg-sim.csv", "weights.kreg-sim.png"}


@pytest.mark.parametrize("mistake", [{"n": [60, 70, 80]}, {"replicates": 100_000}, {"precision": 1e-4}])
def test_a_mistaken_extension_can_be_abandoned(cli, interrupted, mistake):
    first = kreg_sim.run(**SMALL, out="out").summary
    interrupted(1, **mistake)
    assert any(Path("out/data/extension").iterdir())
    meanwhile = kreg_sim.load("out")
    pd.testing.assert_frame_equal(meanwhile.summary, first)
    assert "extension is unfinished" in meanwhile.warnings[0]
    again = kreg_sim.run(**SMALL, out="out")
    pd.testing.assert_frame_equal(again.summary, first)
    assert kreg_sim.load("out").warnings == again.warnings == meanwhile.warnings[1:]
    corrected = SMALL | {"n": [60, 90], "replicates": 12}
    pd.testing.assert_frame_equal(kreg_sim.run(**corrected, out="out").summary, kreg_sim.run(**corrected).summary)


def test_a_mistaken_extension_of_an_unfinished_run_can_be_abandoned(cli, interrupted):
    interrupted(1, n=[60, 70])
    interrupted(2, n=[60, 70, 80], replicates=20)
    keys = SMALL | {"n": [60, 70]}
    pd.testing.assert_frame_equal(kreg_sim.run(**keys, out="out").summary, kreg_sim.run(**keys).summary)


def test_an_interrupted_extension_goes_on_where_it_stopped(cli, interrupted, monkeypatch):
    kreg_sim.run(**SMALL, out="out")
    interrupted(1, n=[60, 70, 80])
    simulate, sizes = workers.simulate, []
    monkeypatch.setattr(workers, "simulate", lambda block, a, b: sizes.append((block.n, b)) or simulate(block, a, b))
    assert set(kreg_sim.run(**SMALL | {"n": [60, 70, 80]}, out="out").summary["n"]) == {60, 70, 80}
    assert [n for n, stop in sizes if stop > 1] == [80] and not Path("out/data/extension").exists()


def test_every_table_of_an_unfinished_run_says_so(cli, interrupted):
    interrupted(2, n=[60, 70, 80])
    kreg_sim.run(**SMALL | {"n": 90}, out="other")
    assert cli("report", "out")[0] == cli("report", "out", "other", "--out", "both")[0] == 0
    for folder in ("out", "both"):
        tables = [pd.read_csv(path) for path in Path(folder).glob("*.csv")]
        tables += [pd.read_parquet(f"{folder}/pointwise.parquet"), kreg_sim.load(folder).summary]
        assert len(tables) == 6 and all(table["unfinished"].all() for table in tables)
        assert "unfinished run" in cli("report", folder, "--latex", "best")[1]
    finished = kreg_sim.run(**SMALL | {"n": [60, 70, 80]}, out="out")
    assert "unfinished" not in Path("out/summary.csv").read_text() + finished.to_latex()
    assert not list(Path("out").glob("?*.kreg-sim.*"))


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_every_file_is_on_the_device_before_it_has_its_name(cli, monkeypatch):
    events, fsync, rename = [], os.fsync, Path.replace

    def flushing(descriptor):
        events.append(("flushed", Path(f"/proc/self/fd/{descriptor}").resolve()))
        fsync(descriptor)

    def renaming(source, target):
        events.append(("renamed", source.resolve(), target.resolve()))
        return rename(source, target)

    monkeypatch.setattr(os, "fsync", flushing)
    monkeypatch.setattr(Path, "replace", renaming)
    for replicates in (8, 12):
        kreg_sim.run(**SMALL | {"replicates": replicates}, out="out")
    renames = [(i, *event[1:]) for i, event in enumerate(events) if event[0] == "renamed"]
    assert any(target.parent.name == "blocks" for _, _, target in renames)
    for i, source, target in renames:
        assert (events[i - 1], events[i + 1]) == (("flushed", source), ("flushed", target.parent))


@pytest.mark.filterwarnings("ignore:flock not supported")
def test_a_stale_lock_without_flock_names_the_file_and_the_remedy(cli, monkeypatch):
    fcntl = pytest.importorskip("fcntl")

    def unsupported(*_):
        raise OSError(errno.ENOSYS, "Function not implemented")

    monkeypatch.setattr(fcntl, "flock", unsupported)
    assert cli(*WORDS, "figures=false")[0] == 0
    Path("out/.kreg-sim.lock").write_text("1\nanother-machine\n")
    status, _, err = cli(*WORDS, "figures=false")
    assert status == 2 and f"delete {Path('out/.kreg-sim.lock')}" in err
    Path("out/.kreg-sim.lock").unlink()
    assert cli(*WORDS, "figures=false")[0] == 0
