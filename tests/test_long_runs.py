import errno
import os
import random
import signal
import socket
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from saved_results import assert_close, contents

import kreg_sim
from kreg_sim import InputError
from kreg_sim.simulation import runner, workers

SMALL = {"n": 60, "bandwidth": [0.05, 0.1, 0.2], "replicates": 40, "queries": 12, "figures": False, "exact": False}
# Slow by sleeping, so that there is time to interrupt it on any machine.
SLOW = """
import time
def wave(x):
    time.sleep(0.004)
    return x[:, 0] ** 2
"""
LONG = ["truth=slow.py:wave", "n=1000,1500,2000", "replicates=250", "figures=false", "exact=false"]


def wait_for(condition, seconds=90):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def saved(folder):
    return lambda: any(Path(folder).glob("data/blocks/*.npz"))


@pytest.fixture
def start(tmp_path, monkeypatch):
    """Starts Python modules in their own process groups, and ends those afterwards."""
    monkeypatch.chdir(tmp_path)
    Path("slow.py").write_text(SLOW)
    started = []

    def call(*words, **options):
        options = {
            "stdout": subprocess.DEVNULL,
            "stderr": subprocess.PIPE,
            "text": True,
            "start_new_session": True,
        } | options
        started.append(subprocess.Popen([sys.executable, "-m", *words], **options))
        return started[-1]

    yield call
    for process in started:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.communicate()


@pytest.fixture(scope="module")
def unbroken(tmp_path_factory):
    folder = tmp_path_factory.mktemp("unbroken")
    (folder / "slow.py").write_text(SLOW)
    subprocess.run([sys.executable, "-m", "kreg_sim", "run", *LONG, "jobs=1", "--out", "out"], cwd=folder, check=True)
    return (folder / "out" / "summary.csv").read_bytes()


@pytest.fixture
def tasks(monkeypatch):
    """The (n, tunings, start, stop) that get simulated."""
    calls, simulate = [], workers.simulate

    def noting(block, start, stop):
        if stop > 1:  # Not the probe of saved work.
            calls.append((block.n, block.tunings, start, stop))
        return simulate(block, start, stop)

    monkeypatch.setattr(workers, "simulate", noting)
    return calls


def test_killed_runs_resume_to_the_same_bits(start, cli, unbroken):
    moments = random.Random(0)
    for jobs in (1, 2, 2):
        process = start("kreg_sim", "run", *LONG, f"jobs={jobs}", "--out", "out")
        wait_for(saved("out") if jobs == 2 else Path("out/run.json").exists)
        time.sleep(moments.uniform(0, 1.5))
        process.kill()
        process.communicate(timeout=30)  # Returns only once the workers have gone too.
    assert cli("run", *LONG, "--out", "out")[0] == 0
    assert Path("out/summary.csv").read_bytes() == unbroken


def test_ctrl_c_prints_the_command_and_leaves_a_loadable_folder(start, cli, unbroken):
    process = start("kreg_sim", "run", *LONG, "jobs=2", preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL))
    wait_for(lambda: any(Path().glob("results/*/data/blocks/*.npz")))
    (folder,) = Path("results").iterdir()
    assert cli("run", *LONG, "--out", folder)[::2] == (2, f"error: another run is writing to {folder}\n")
    os.killpg(process.pid, signal.SIGINT)
    err = process.communicate(timeout=30)[1]
    assert process.returncode == 130 and "Traceback" not in err
    assert "unfinished" in kreg_sim.load(folder).warnings[0]
    assert cli("report", folder)[0] == 0 and "unfinished" in (folder / "report.html").read_text()
    (again,) = [line for line in err.splitlines() if line.startswith("  kreg-sim")]
    assert cli(*again.split()[1:])[0] == 0
    assert (folder / "summary.csv").read_bytes() == unbroken


def test_a_dead_worker_stops_the_run_and_loses_nothing(start, cli, unbroken):
    import psutil

    process = start("kreg_sim", "run", *LONG, "jobs=2", "--out", "out")
    wait_for(saved("out"))
    next(child for child in psutil.Process(process.pid).children() if "LokyProcess" in " ".join(child.cmdline())).kill()
    err = process.communicate(timeout=60)[1]
    assert process.returncode == 1 and "a worker was lost" in err and "Traceback" not in err
    assert cli("run", *LONG, "--out", "out")[0] == 0
    assert Path("out/summary.csv").read_bytes() == unbroken


@pytest.mark.parametrize("writes", range(0, 19, 2))
def test_a_full_disk_at_any_write_can_be_resumed(cli, monkeypatch, writes):
    words, replace, left = (
        ["run", "n=30,40", "replicates=6", "queries=5", "figures=false", "--out"],
        Path.replace,
        [writes],
    )

    def filling(self, target):
        if (left.append(left[-1] - 1) or left[-1]) < 0:
            raise OSError(errno.ENOSPC, "No space left on device")
        return replace(self, target)

    with monkeypatch.context() as patch:
        patch.setattr(Path, "replace", filling)
        status, _, err = cli(*words, "out")
    assert status == 1 and "No space left" in err
    assert cli(*words, "out")[0] == cli(*words, "whole")[0] == 0
    assert Path("out/summary.csv").read_bytes() == Path("whole/summary.csv").read_bytes()


def test_an_interrupt_keeps_part_of_a_block(tmp_path, monkeypatch, tasks):
    keys, simulate = SMALL | {"truth": lambda x: x[:, 0], "replicates": 4000, "jobs": 1}, workers.simulate

    def interrupting(block, start, stop):
        if start > 1500:
            raise KeyboardInterrupt
        return simulate(block, start, stop)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(workers, "simulate", interrupting)
        kreg_sim.run(**keys, out=tmp_path)
    done = kreg_sim.load(tmp_path).summary["replicates"][0]
    assert done == tasks[-1][3] > 1500
    tasks.clear()
    resumed = kreg_sim.run(**keys, out=tmp_path)
    assert tasks[0][2] == done
    pd.testing.assert_frame_equal(resumed.summary, kreg_sim.run(**keys).summary, check_exact=True)


def test_extending_computes_only_what_is_missing(tmp_path, tasks):
    kreg_sim.run(**SMALL).save(tmp_path)
    tasks.clear()
    more = SMALL | {"replicates": 70, "n": [60, 90], "sigma": [0.5, 1], "bandwidth": [0.05, 0.1, 0.2 + 1e-16, 0.4]}
    extended = kreg_sim.run(**more, out=tmp_path)
    assert sorted(task[:1] + (len(task[1]),) + task[2:] for task in tasks) == [
        (60, 1, 0, 70),
        (60, 3, 40, 70),
        (90, 4, 0, 70),
    ]
    tasks.clear()
    assert_close(kreg_sim.run(**more, out=tmp_path), extended)
    assert not tasks
    assert_close(kreg_sim.load(tmp_path), kreg_sim.run(**more))


@pytest.mark.parametrize("design", ["uniform", "grid"])
def test_extending_from_the_middle_of_a_set_gives_the_numbers_of_one_run(tmp_path, design):
    keys = SMALL | {"design": design, "bandwidth": [0.1, "cv"], "n": 30}
    for count in (3, 33, 35, 70):
        extended = kreg_sim.run(**keys | {"replicates": count}, out=tmp_path)
    whole = kreg_sim.run(**keys | {"replicates": 70})
    # A fixed design may stop at another number of sets, since it grows from where it starts.
    same = whole.summary["replicates"] == extended.summary["replicates"]
    assert same.all() or design == "grid"
    pd.testing.assert_frame_equal(extended.summary[same], whole.summary[same], rtol=1e-9, atol=1e-15)
    pd.testing.assert_frame_equal(extended.pointwise, whole.pointwise, rtol=1e-9, atol=1e-15)


@pytest.mark.parametrize(
    ("change", "named"),
    [
        ({"seed": 1}, "seed=1 differs"),
        ({"queries": 13}, "queries=13 differs"),
        ({"sample_noise": True}, "sample_noise=True differs"),
        ({"truth.sine.frequency": 2}, "drop saved cells with truth.sine.frequency=1"),
        ({"bandwidth": [0.1, 0.2]}, "drop saved cells with bandwidth=0.05"),
        ({"sigma": 1}, "drop saved cells with sigma=0.5"),
        ({"replicates": 30}, "holds 40 replicates"),
    ],
)
def test_another_experiment_is_refused_and_the_folder_stays(tmp_path, change, named):
    kreg_sim.run(**SMALL, out=tmp_path)
    before = contents(tmp_path)
    with pytest.raises(InputError, match=named):
        kreg_sim.run(**SMALL | change, out=tmp_path)
    with pytest.raises(InputError, match="holds another result"):
        kreg_sim.run(**SMALL | change).save(tmp_path)
    assert contents(tmp_path) == before


@pytest.mark.parametrize("name", ["notes.txt", "summary.csv", "run.json"])
def test_a_folder_of_other_files_is_left_alone(cli, name):
    Path("mine").mkdir()
    Path("mine", name).write_text("{}")
    for words in (["run"], ["figures", "kernels"]):
        status, _, err = cli(*words, "--out", "mine")
        assert status == 2 and "is not a" in err
    assert [(path.name, path.read_text()) for path in Path("mine").iterdir()] == [(name, "{}")]


def test_precision_adds_replicates_where_they_are_needed(tmp_path):
    keys = SMALL | {"n": [30, 1000], "at": 0.25, "precision": 0.01, "max_replicates": 1000}
    result = kreg_sim.run(**keys, jobs=1)
    summary = result.summary
    # It stops at the first count at which a run of that length is precise.
    counts = runner.stops(result.study, result.blocks[0])
    shorter = (kreg_sim.run(**SMALL | {"n": 1000, "at": 0.25, "replicates": count}).summary for count in counts)
    enough = next(run["replicates"][0] for run in shorter if (run["mse_se"] <= 0.01 * run["mse"]).all())
    assert summary.groupby("n")["replicates"].max().to_dict() == {30: 1000, 1000: enough} and 40 < enough < 1000
    assert (summary["precise"] == (summary["mse_se"] <= 0.01 * summary["mse"])).all()
    assert summary.groupby("n")["precise"].all().tolist() == [False, True]
    assert any("was not reached" in note for note in result.warnings)
    pd.testing.assert_frame_equal(kreg_sim.run(**keys, jobs=2, out=tmp_path).summary, summary, check_exact=True)
    assert counts[:3] == [40, 60, 90]


def test_a_failing_draw_fails_its_cell_alone(cli):
    Path("own.py").write_text(
        "from sklearn.linear_model import Ridge\n"
        "class Fussy(Ridge):\n"
        "    def fit(self, x, y):\n"
        "        if len(y) == 20 and x[0, 0] > 0.8: raise ArithmeticError('too far right')\n"
        "        return super().fit(x, y)\n"
    )
    status, out, _ = cli("run", "estimator=own.py:Fussy,linear", "n=20,30", "replicates=25", "--out", "out")
    result, failures = kreg_sim.load("out"), pd.read_csv("out/failures.csv")
    assert status == 1 and "too far right" in out
    assert result.summary["mse"].isna().tolist() == [True, False, False, False]
    assert failures["replicate"].tolist() == [r for r in range(25) if result.data(0, r)["x1"][0] > 0.8] != []
    assert set(zip(failures["estimator"], failures["n"], strict=True)) == {("own.py:Fussy", 20)}


def test_a_truth_that_fails_late_spares_those_that_share_its_weights():
    def holed(x):
        return np.where(x[:, 0] > 0.999, np.nan, x[:, 0])

    result = kreg_sim.run(**SMALL | {"replicates": 100}, truth=[holed, "sine"])
    assert result.summary["mse"].isna().tolist() == [True] * 3 + [False] * 3 and not result.ok
    assert result.summary["mse"][3:].tolist() == pytest.approx(
        kreg_sim.run(**SMALL | {"replicates": 100}).summary["mse"]
    )


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def test_a_dask_cluster_gives_the_same_bits_even_if_a_worker_dies(start, unbroken):
    from distributed import Client

    port, quiet = free_port(), {"stderr": subprocess.DEVNULL, "cwd": Path.cwd().parent}
    address, local = (
        f"tcp://127.0.0.1:{port}",
        ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"],
    )
    start("dask", "scheduler", "--port", str(port), *local, **quiet)
    pair = [start("dask", "worker", address, "--nthreads", "1", "--no-nanny", *local, **quiet) for _ in range(2)]
    with Client(address, timeout=60, set_as_default=False) as client:
        client.wait_for_workers(2, timeout=60)
    for out in ("whole", "wounded"):
        process = start("kreg_sim", "run", *LONG, f"cluster={address}", "--out", out)
        if out == "wounded":
            wait_for(saved(out))
            assert process.poll() is None
            pair[0].kill()
        err = process.communicate(timeout=120)[1]
        assert process.returncode == 0, err
        assert Path(out, "summary.csv").read_bytes() == unbroken


def test_an_unreachable_scheduler_is_named(cli):
    status, _, err = cli("run", f"cluster=127.0.0.1:{free_port()}")
    assert (status, len(err.splitlines())) == (2, 1) and "cannot reach a Dask scheduler" in err
    assert not list(Path().iterdir())
