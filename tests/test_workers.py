"""Workers run the code that the caller has now, and say what really went wrong."""

import importlib
import os
import sys
import threading
import time
from pathlib import Path

import numpy as np
import pytest
from distributed import Client, LocalCluster

import kreg_sim
from kreg_sim import InputError
from kreg_sim.errors import RunStopped
from kreg_sim.smoothing.local_polynomial import LocalPolynomial

SMALL = {"n": 40, "bandwidth": 0.2, "queries": 8, "replicates": 4, "figures": False}
LOCAL = {"threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "silence_logs": 50}
EVERY_KIND = """
import functools
import numba
import numpy as np
import lib.settings
from lib.helpers import g

@functools.lru_cache
def cached(depth): return 1.0 if depth == 0 else SCALE * cached(depth - 1)

@numba.njit(cache=True)
def compiled(x): return x * x

class Lazy:
    @functools.cached_property
    def value(self): return 3.0

SCALE, vectorised = 2, np.vectorize(lambda x: abs(x - 0.5), otypes=[float])

def f(x):
    from lib import inner
    x = x[:, 0].copy()
    return g(x) + cached(2) * compiled(x) + Lazy().value * vectorised(x) + (inner.A + lib.settings.B) * x
"""


@pytest.fixture(scope="module")
def cluster():
    with LocalCluster(n_workers=1, **LOCAL) as started:
        yield started.scheduler_address


@pytest.fixture(params=["loky", "dask"])
def on_workers(request):
    return {"jobs": 2} if request.param == "loky" else {"cluster": request.getfixturevalue("cluster")}


def mse(**keys):
    return kreg_sim.run(**SMALL | keys).summary["mse"].item()


def test_a_reloaded_function_and_a_changed_global_reach_workers(on_workers, tmp_path, monkeypatch):
    source = "import numpy as np\nimport my_helper\nHEIGHT = 1\n"
    source += "def wave(x):\n import my_late\n return HEIGHT * np.sin({} * x[:, 0]) * my_helper.SCALE * my_late.SCALE"
    (tmp_path / "my_wave.py").write_text(source.format("3"))
    for name in ("my_helper", "my_late"):
        (tmp_path / f"{name}.py").write_text("SCALE = 1")
    monkeypatch.syspath_prepend(tmp_path)
    mine, seen = importlib.import_module("my_wave"), []

    def reload():
        (tmp_path / "my_wave.py").write_text(source.format("3 * 3"))
        importlib.reload(mine)

    def set_globals():
        mine.HEIGHT = mine.my_helper.SCALE = sys.modules["my_late"].SCALE = 2

    try:
        for change in (lambda: None, reload, set_globals):
            change()
            seen.append(mse(truth=mine.wave, jobs=1))
            assert mse(truth=mine.wave, **on_workers) == seen[-1]
    finally:
        for name in ("my_wave", "my_helper", "my_late"):
            sys.modules.pop(name, None)
    assert len(set(seen)) == 3


def test_helpers_and_decorated_functions_reach_workers(on_workers, tmp_path):
    (tmp_path / "lib").mkdir()
    (tmp_path / "own.py").write_text(EVERY_KIND)
    (tmp_path / "lib" / "helpers.py").write_text("import numpy\nfrom . import settings\ng = lambda x: settings.B * x")
    (tmp_path / "lib" / "settings.py").write_text("B = 1")
    path, modules = list(sys.path), set(sys.modules)
    for a in (1, 5):
        (tmp_path / "lib" / "inner.py").write_text(f"A = {a}")
        plain = mse(truth=lambda x: 4 * x**2 + 3 * abs(x - 0.5) + (a + 2) * x, jobs=1)  # noqa: B023
        assert mse(truth=f"{tmp_path}/own.py:f", **on_workers) == pytest.approx(plain, rel=1e-9)
    assert sys.path == path and not [name for name in set(sys.modules) - modules if name.startswith(("lib", "_own"))]


def test_local_workers_read_from_the_callers_folder(tmp_path, monkeypatch):
    for height in (1, 2):
        (folder := tmp_path / str(height)).mkdir()
        (folder / "height.txt").write_text(str(height))
        monkeypatch.chdir(folder)
        assert mse(truth=lambda x: np.loadtxt("height.txt") * x, jobs=2) == mse(truth=lambda x: height * x, jobs=1)  # noqa: B023


def test_a_library_that_the_cluster_lacks_gets_one_line(cluster, cli, tmp_path, monkeypatch):
    (tmp_path / "site-packages").mkdir()
    (tmp_path / "site-packages" / "rare_library.py").write_text("def g(x): return x[:, 0]")
    monkeypatch.syspath_prepend(tmp_path / "site-packages")
    Path("own.py").write_text("from rare_library import g\ndef f(x): return g(x)")
    status, _, err = cli("run", "truth=own.py:f", f"cluster={cluster}")
    assert status == 1 and "No module named 'rare_library'" in err.splitlines()[0] and "Traceback" not in err


def test_a_function_that_cannot_be_sent_runs_here_or_is_named():
    lock = threading.Lock()

    def guarded(x):
        with lock:
            return x[:, 0]

    with pytest.raises(InputError, match="truth guarded cannot be sent to workers .*lock"):
        mse(truth=guarded, jobs=2)
    assert kreg_sim.run(**SMALL, truth=guarded).study.jobs == 1


def test_a_worker_that_dies_is_reported_with_its_cause():
    caller = os.getpid()
    with pytest.raises(RunStopped, match=r"ended with EXIT\(3\)$"):
        mse(truth=lambda x: x[:, 0] if os.getpid() == caller else os._exit(3), jobs=2)


def test_a_fault_in_the_package_is_no_failed_replicate(monkeypatch):
    monkeypatch.setattr(LocalPolynomial, "_request", lambda *_: [][0])
    with pytest.raises(IndexError) as caught:
        mse(jobs=1)
    assert any(entry.name == "smooth" for entry in caught.traceback)


def test_a_fault_in_a_worker_keeps_its_traceback(on_workers):
    caller = os.getpid()

    def sabotage(x):
        if os.getpid() != caller:
            from kreg_sim.smoothing.local_polynomial import LocalPolynomial as Theirs

            def once(self, *_, request=Theirs._request):
                Theirs._request = request
                return [][0]

            Theirs._request = once if Theirs._request.__name__ != "once" else Theirs._request
        return x[:, 0]

    with pytest.raises(IndexError) as caught:
        mse(truth=sabotage, **on_workers)
    assert "local_polynomial.py" in str(caught.getrepr(style="short"))


def test_a_cluster_that_grows_from_one_worker_is_used_in_full(tmp_path):
    def meet(rng, x):
        """Waits, in a worker, until four are here at once."""
        from distributed import get_worker

        try:
            get_worker()
        except ValueError:
            with (tmp_path / "in the client").open("a") as file:
                print(len(x), file=file)
            return rng.standard_normal(len(x))
        (here := tmp_path / f"{os.getpid()}.here").touch()
        deadline = time.monotonic() + 0.5
        while not (tmp_path / "met").exists() and time.monotonic() < deadline:
            if len(list(tmp_path.glob("*.here"))) == 4:
                (tmp_path / "met").touch()
            time.sleep(0.01)
        here.unlink()
        return rng.standard_normal(len(x))

    def grow():
        while not list(tmp_path.glob("*.here")):
            time.sleep(0.01)
        cluster.scale(4)

    with LocalCluster(n_workers=1, **LOCAL) as cluster, Client(cluster) as hosts:
        threading.Thread(target=grow, daemon=True).start()
        kreg_sim.run(**SMALL | {"n": range(100, 130)}, noise=meet, cluster=cluster.scheduler_address)
        assert Client.current() is hosts
    assert (tmp_path / "met").exists()
    # The client draws for no replicate, but to try the function twice before the run.
    assert sum(100 <= int(rows) < 130 for rows in (tmp_path / "in the client").read_text().split()) == 2
