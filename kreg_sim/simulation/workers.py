"""Where tasks run: in this process, on local workers, or on a Dask cluster. One joblib call serves all three."""

import logging
import os
import signal
import threading
import time
from collections.abc import Callable, Generator, Iterator, Sequence
from concurrent.futures import BrokenExecutor, CancelledError
from contextlib import ExitStack, contextmanager
from typing import Any

from joblib import Parallel, delayed, parallel_config
from threadpoolctl import threadpool_limits

import kreg_sim
from kreg_sim.errors import InputError, RunStopped, one_line
from kreg_sim.simulation.jobs import Job
from kreg_sim.simulation.replicates import simulate
from kreg_sim.simulation.tally import Tally

Task = tuple[Job, int, int]
Execute = Callable[[Sequence[Task]], Generator[Tally]]
_CONNECT_SECONDS = 3
_WAIT_FOR_WORKERS_SECONDS = 600


@contextmanager
def connected(address: str | None) -> Iterator[Any]:
    """A client of the scheduler at this address, if there is one."""
    if address is None:
        yield None
        return
    try:
        from distributed import Client
    except ImportError:
        raise InputError(
            'cluster needs Dask: install this package with the extra, as in pip install ".[cluster]"'
        ) from None
    try:
        client = Client(address, timeout=_CONNECT_SECONDS)
    except (OSError, ValueError) as error:
        raise InputError(f"cannot reach a Dask scheduler at cluster={address}: {one_line(error)}") from None
    with client:
        for worker, version in client.run(lambda: __import__("kreg_sim").__version__, on_error="return").items():
            if version != kreg_sim.__version__:
                raise InputError(f"the Dask worker {worker} needs kreg_sim {kreg_sim.__version__}, but has {version!r}")
        yield client


@contextmanager
def executor(processes: int, client: Any) -> Iterator[Execute]:
    """Runs tasks and yields their results in order. BLAS gets one thread everywhere, which keeps workers from
    competing for cores and every bit of the result the same."""
    lost: tuple[type[BaseException], ...] = (BrokenExecutor,)
    with ExitStack() as stack:
        stack.enter_context(threadpool_limits(1))
        if client is not None:
            from distributed import KilledWorker
            from distributed.comm import CommClosedError

            lost = KilledWorker, CommClosedError, CancelledError, TimeoutError
            if not client.nthreads():
                logging.getLogger("kreg_sim").warning("waiting for the cluster's first worker")
            stack.enter_context(parallel_config(backend="dask", wait_for_workers_timeout=_WAIT_FOR_WORKERS_SECONDS))
        elif processes > 1:
            stack.enter_context(parallel_config(backend="loky", inner_max_num_threads=1, initializer=_follow_parent))
        function = simulate if client is None else _simulate_on_one_thread

        def execute(tasks: Sequence[Task]) -> Generator[Tally]:
            parallel = Parallel(-1 if client is not None else processes, return_as="generator", max_nbytes=None)
            try:
                yield from parallel(delayed(function)(*task) for task in tasks)
            except lost as error:
                raise RunStopped(f"a worker was lost ({type(error).__name__}), perhaps for lack of memory") from error

        yield execute


def _simulate_on_one_thread(job: Job, start: int, stop: int) -> Tally:
    with threadpool_limits(1):
        return simulate(job, start, stop)


def _follow_parent() -> None:
    """Leave Ctrl-C to the parent, and do not outlive it if it is killed."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    parent = os.getppid()

    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(0.5)
        os._exit(1)

    threading.Thread(target=watch, daemon=True).start()
