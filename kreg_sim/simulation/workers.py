"""Where tasks run: in this process, on local workers, or on a Dask cluster. One joblib call serves all three.

Local workers belong to one run. They start with the caller's folder and environment as they are now, and leave
alone those that the calling program may have.
"""

import logging
import multiprocessing
import pickle
import sys
import traceback
import uuid
from collections.abc import Callable, Generator, Iterator, Sequence
from concurrent.futures import BrokenExecutor, CancelledError
from contextlib import contextmanager, nullcontext
from functools import lru_cache, partial
from typing import Any

from joblib import Parallel, ParallelBackendBase, delayed
from joblib.externals.loky import ProcessPoolExecutor

from kreg_sim.cores import become_a_worker, one_thread
from kreg_sim.errors import InputError, RunStopped, one_line
from kreg_sim.modules import own_modules, package_digest
from kreg_sim.simulation.blocks import Block
from kreg_sim.simulation.parcels import pack, unpack
from kreg_sim.simulation.replicates import simulate
from kreg_sim.simulation.tally import Tally

Task = tuple[Block, int, int]
_THIS_PROCESS = uuid.uuid4().hex
_CONNECT_SECONDS = 3
_WAIT_FOR_WORKERS_SECONDS = 600
# A cluster gets this many tasks ahead, so that workers which join later find work.
_CLUSTER_BACKLOG = 256
_THREAD_VARIABLES = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "NUMBA_NUM_THREADS")
_OTHER_CODE = "a worker has other code of kreg_sim than this process; install the same on both, or restart Python"

package_digest()  # Now, while the files are still those that were imported.


@contextmanager
def workers_for(cluster: str | None, forked: bool = False) -> Iterator["Workers"]:
    with nullcontext() if cluster is None else _connected(cluster) as client:
        workers = Workers(client, forked)
        try:
            yield workers
        finally:
            workers.stop()


class Workers:
    def __init__(self, client: Any, forked: bool) -> None:
        self._client, self._forked, self._run = client, forked, _THIS_PROCESS + uuid.uuid4().hex
        self._pool: ProcessPoolExecutor | None = None
        self._size = 1

    def execute(self, tasks: Sequence[Task], processes: int) -> Generator[Tally]:
        """The tasks' results, in order."""
        if self._client is not None:
            count = max(_CLUSTER_BACKLOG, sum(self._client.nthreads().values()))
            backend: Any = _Backend(partial(self._client.submit, pure=False))
        elif processes > 1 and not multiprocessing.current_process().daemon:  # A daemon may have no children.
            count, backend = processes, _Backend(self._pool_of(processes).submit)
        else:
            count, backend = 1, "sequential"
        calls = (delayed(simulate)(*task) for task in tasks) if count == 1 else self._packed(tasks)
        # What is left unsaid, joblib would take from the calling program's settings.
        parallel = Parallel(count, backend, return_as="generator", batch_size=1, verbose=0, prefer=None, require=None)
        try:
            yield from parallel(calls)
        except _losses(self._client) as error:
            raise RunStopped(f"a worker was lost: {_cause_of_loss(error)}") from error

    def _packed(self, tasks: Sequence[Task]) -> Iterator[Any]:
        own = own_modules()
        packed, parcel = None, b""
        for block, start, stop in tasks:
            if block is not packed:
                packed, parcel = block, pack(block, own)
            yield delayed(_simulate_there)(parcel, self._run, package_digest(), start, stop)

    def _pool_of(self, processes: int) -> ProcessPoolExecutor:
        if self._pool is None or self._size < processes:
            self.stop()
            start: dict[str, Any] = {"env": dict.fromkeys(_THREAD_VARIABLES, "1")}
            if self._forked:
                start = {"context": multiprocessing.get_context("fork")}
            self._pool, self._size = ProcessPoolExecutor(processes, initializer=become_a_worker, **start), processes
        return self._pool

    def stop(self) -> None:
        if self._pool is not None:
            self._pool.shutdown(kill_workers=True)
            self._pool = None


class _Backend(ParallelBackendBase):
    """Hands joblib's tasks to a pool or a cluster. joblib's own backends share one pool with the calling program,
    and fix the size of a cluster at the start."""

    supports_retrieve_callback = True

    def __init__(self, submit: Callable[..., Any]) -> None:
        super().__init__(nesting_level=0)
        self._submit = submit

    def effective_n_jobs(self, n_jobs: int) -> int:
        return n_jobs

    def submit(self, func: Callable[[], Any], callback: Any = None) -> Any:
        future = self._submit(_portable_call(), pickle.dumps(func))
        future.add_done_callback(callback)
        return future

    def retrieve_result_callback(self, out: Any) -> Any:
        return out.result()


def _portable_call() -> Callable[[bytes], Any]:
    """A nested function travels by value. So a worker that lacks a module reports that, where it would die."""

    def simulate_task(pickled: bytes) -> Any:
        try:
            return pickle.loads(pickled)()
        except Exception as error:  # joblib drops the traceback.
            error.add_note(f"In a worker:\n{traceback.format_exc()}")
            raise

    return simulate_task


def _losses(client: Any) -> tuple[type[BaseException], ...]:
    if client is None:
        return (BrokenExecutor,)
    from distributed import KilledWorker
    from distributed.comm import CommClosedError

    return KilledWorker, CommClosedError, CancelledError


def _cause_of_loss(error: BaseException) -> str:
    """loky ends its message with the workers' exit codes."""
    _, found, codes = str(error).partition("The exit codes of the workers are ")
    if not found:
        return one_line(error)
    code = codes.partition("}")[0].strip("{")
    return f"it ended with {code}" + (", perhaps for lack of memory" if "SIGKILL" in code else "")


@contextmanager
def _connected(address: str) -> Iterator[Any]:
    """A client of the scheduler at this address, once it has a worker that can serve."""
    try:
        from distributed import Client
    except ImportError:
        raise InputError(
            'cluster needs Dask: install this package with the extra, as in pip install ".[cluster]"'
        ) from None
    try:
        client = Client(address, timeout=_CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(f"cannot reach a Dask scheduler at cluster={address}: {one_line(error)}") from None
    with client:
        if not client.nthreads():
            logging.getLogger("kreg_sim").warning("waiting for the cluster's first worker")
        try:  # A task, and not just a wait, is what makes an adaptive cluster grow.
            asked = client.submit(_portable_call(), pickle.dumps(package_digest), pure=False)
            theirs = asked.result(timeout=_WAIT_FOR_WORKERS_SECONDS)
        except TimeoutError:
            raise RunStopped(f"cluster={address} had no free worker for {_WAIT_FOR_WORKERS_SECONDS} s") from None
        except (ImportError, AttributeError) as error:
            raise InputError(f"the workers of cluster={address} need this kreg_sim: {one_line(error)}") from None
        if theirs != package_digest():
            raise InputError(_OTHER_CODE)
        yield client


def _simulate_there(parcel: bytes, run: str, digest: str, start: int, stop: int) -> Tally:
    if digest != package_digest():
        raise RunStopped(_OTHER_CODE)
    block, modules = _opened(parcel, run)
    if not run.startswith(_THIS_PROCESS):  # A cluster of threads shares the caller's modules.
        sys.modules.update(modules)
    with one_thread:
        return simulate(block, start, stop)


@lru_cache(maxsize=2)
def _opened(parcel: bytes, run: str) -> Any:
    """Once for each block, and never for two runs: a function may keep what it read in the first."""
    try:
        return unpack(parcel)
    except Exception as error:
        raise RunStopped(f"a worker cannot load your code: {one_line(error)}") from error
