"""Inside another program, the package leaves everything as it found it."""

import multiprocessing
import os
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import pandas as pd
import pytest
from joblib import Parallel, delayed, parallel_config
from omegaconf import OmegaConf
from threadpoolctl import threadpool_info, threadpool_limits

import kreg_sim

SMALL = {"n": 40, "bandwidth": 0.2, "queries": 8, "replicates": 4}
HOST = """
import os
from dataclasses import dataclass
from pathlib import Path
import hydra
from hydra import version
from hydra.core.config_store import ConfigStore
from hydra.core.global_hydra import GlobalHydra
from hydra.core.hydra_config import HydraConfig
from omegaconf import OmegaConf
import kreg_sim

@dataclass
class Config:
    size: int = 10

ConfigStore.instance().store(name="config", node=Config)
ConfigStore.instance().store(group="truth", name="sine", node={"theirs": 1})

@hydra.main(version_base="1.1", config_path=None, config_name="config")
def main(cfg):
    OmegaConf.register_new_resolver("now", lambda pattern: "theirs", replace=True)
    def state():
        now = OmegaConf.create({"a": "${now:x}"}).a
        return version.getbase(), id(GlobalHydra.instance().hydra), id(HydraConfig.get()), os.getcwd(), now
    before = state()
    result = kreg_sim.run(estimator="linear", n=cfg.size, replicates=4)
    assert state() == before
    Path("n.txt").write_text(str(result.summary["n"].item()))

main()
"""
THREADS = """
from concurrent.futures import ThreadPoolExecutor
from hydra import version
before = version.getbase()
import kreg_sim
with ThreadPoolExecutor(4) as pool:
    found = pool.map(lambda n: kreg_sim.run(estimator="linear", n=n, replicates=4).summary["n"].item(), [5, 6, 7, 8])
assert list(found) == [5, 6, 7, 8] and version.getbase() is before
"""


@pytest.mark.skipif(sys.version_info >= (3, 14), reason="hydra.main does not run there")
def test_a_hydra_multirun_is_untouched(tmp_path):
    (tmp_path / "host.py").write_text(HOST)
    subprocess.run([sys.executable, "host.py", "-m", "size=10,20,30", "hydra.sweep.dir=jobs"], cwd=tmp_path, check=True)
    assert [(tmp_path / "jobs" / str(job) / "n.txt").read_text() for job in range(3)] == ["10", "20", "30"]


def test_several_threads_can_make_the_first_call():
    subprocess.run([sys.executable, "-c", THREADS], check=True)


def test_omegaconf_containers_are_taken():
    checks = [{"quantity": "variance_noise", "against": "n", "expected": -1}]
    keys = SMALL | {"n": [30, "${queries}"], "truth": {"sine": {"frequency": [1, 2]}}, "checks": checks}
    cfg, expected = OmegaConf.create(keys), kreg_sim.run(**keys | {"n": [30, 8]}).summary
    for result in (kreg_sim.run(cfg), kreg_sim.run(**cfg), kreg_sim.run(**keys | {"n": [cfg.n]})):
        pd.testing.assert_frame_equal(result.summary, expected)


def test_the_hosts_threads_and_joblib_are_left_alone(capsys):
    def pids(parallel):
        return set(parallel(delayed(os.getpid)() for _ in range(50)))

    kreg_sim.run(**SMALL)
    with threadpool_limits(3), Parallel(2, backend="loky") as theirs:
        pids(theirs)
        processes = {child.pid for child in multiprocessing.active_children()}
        limits, threads = threadpool_info(), set(threading.enumerate())
        with parallel_config(backend="threading", n_jobs=3, verbose=50, require="sharedmem"):
            kreg_sim.run(**SMALL, jobs=1)
            kreg_sim.run(**SMALL, jobs=2)
        with ThreadPoolExecutor(3) as pool:
            list(pool.map(lambda count: kreg_sim.run(**SMALL | {"replicates": count}, jobs=1), [100, 400, 900]))
        assert threadpool_info() == limits and set(threading.enumerate()) <= threads
        assert pids(theirs) <= processes
    assert "Parallel" not in "".join(capsys.readouterr())


@pytest.mark.parametrize("damage", ["empty index", "garbled code", "failed write"])
def test_a_damaged_compile_cache_costs_a_recompile(tmp_path, damage):
    code = "import numpy as np; from kreg_sim.smoothing.sums.geometry import squared_distances as f\n"
    code += "assert f(np.ones((1, 3)), np.zeros(1), -1, np.empty(3)) == 1; print(len(f.stats.cache_hits))"

    def hits(before=""):
        environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path)}
        return int(subprocess.check_output([sys.executable, "-c", before + code], env=environment))

    if damage == "failed write":
        assert hits("import os\ndef full(*_): raise OSError(28, 'No space left')\nos.replace = full\n") == 0
    else:
        hits()
        (path,) = tmp_path.rglob("*.nbi" if damage == "empty index" else "*.nbc")
        path.write_bytes(b"" if damage == "empty index" else path.read_bytes()[:99])
    assert [hits(), hits()] == [0, 1]
