"""Using every core for one job: by threads, or by forks where workers would be too slow to start."""

import gc
import multiprocessing
import os
import signal
import sys
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from contextvars import ContextVar
from functools import lru_cache
from typing import Any, TypeVar

from joblib import Parallel, cpu_count, delayed
from threadpoolctl import ThreadpoolController

T = TypeVar("T")
_MOST_FORKS = _MOST_THREADS = 8
_MAY_FORK = ContextVar("may_fork", default=False)
_JOB = ContextVar[tuple[Callable[[Any], Any], Sequence[Any]]]("job")


class _OneThread:
    """Holds BLAS to one thread, which keeps workers from competing for cores and every bit of the result the same.
    The limit is the whole program's, so the last thread to leave lifts it."""

    def __init__(self) -> None:
        self._lock, self._users = threading.Lock(), 0

    @property
    def is_held(self) -> bool:
        return self._users > 0

    def __enter__(self) -> None:
        with self._lock:
            if self._users == 0:
                self._limits = _libraries(len(sys.modules)).limit(limits=1)
            self._users += 1

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._users -= 1
            if self._users == 0:
                self._limits.restore_original_limits()


one_thread = _OneThread()


@lru_cache(maxsize=1)
def _libraries(modules: int) -> ThreadpoolController:
    """Finding them takes milliseconds, so it is done again only once more modules have been imported."""
    return ThreadpoolController()


def spare_cores() -> int:
    """One inside a study or a worker, which share out the cores themselves, or if the user limits threads."""
    if one_thread.is_held or multiprocessing.parent_process():
        return 1
    limit = os.environ.get("OMP_NUM_THREADS", "")
    return min(cpu_count(), int(limit)) if limit.isdecimal() and int(limit) else cpu_count()


def in_threads(function: Callable[[Any], T], items: Iterable[Any], most: int) -> list[T]:
    """function(item) for each item, in order. It pays where the work is in compiled code."""
    threads = min(most, _MOST_THREADS)
    # What is left unsaid, joblib would take from the calling program's settings.
    parallel = Parallel(threads, "threading", verbose=0, prefer=None, require=None, batch_size=1)
    with one_thread:
        return list(parallel(map(delayed(function), items)))


@contextmanager
def forking_allowed(is_the_command: bool) -> Iterator[None]:
    """A fork starts with everything imported, but is unsafe in a program that may have threads of its own.
    So only the command allows it, and only on Linux."""
    token = _MAY_FORK.set(is_the_command and sys.platform == "linux")
    try:
        yield
    finally:
        _MAY_FORK.reset(token)


def may_fork() -> bool:
    return _MAY_FORK.get()


def in_forks(function: Callable[[Any], T], items: Sequence[Any], most: int) -> Iterator[T]:
    """function(item) for each item, in order, on up to `most` processes. Only the results are pickled."""
    if (count := min(most, len(items), _MOST_FORKS)) < 2 or not may_fork():
        yield from map(function, items)
        return
    pool = ProcessPoolExecutor(count, multiprocessing.get_context("fork"), _take_job, (function, items))
    try:
        yield from pool.map(_do_part, range(len(items)))
    finally:
        pool.shutdown(cancel_futures=True)


def _take_job(function: Callable[[Any], Any], items: Sequence[Any]) -> None:
    become_a_worker()
    _JOB.set((function, items))


def _do_part(position: int) -> Any:
    function, items = _JOB.get()
    return function(items[position])


def become_a_worker() -> None:
    """Leave Ctrl-C, the progress bar and the other cores to the parent, and do not outlive it if it is killed."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    gc.freeze()  # Searching what a fork has inherited would copy all of it.
    sys.stdout, sys.stderr = sys.__stdout__, sys.__stderr__
    _MAY_FORK.set(False)
    parent = os.getppid()

    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(0.2)
        os._exit(1)

    threading.Thread(target=watch, daemon=True).start()
