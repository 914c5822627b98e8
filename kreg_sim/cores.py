"""Using every core for one job, where joblib's workers would take longer to start than the job does."""

import multiprocessing
import os
import signal
import sys
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, TypeVar

T = TypeVar("T")
_MOST_FORKS = 8
_MAY_FORK = ContextVar("may_fork", default=False)
_JOB = ContextVar[tuple[Callable[[Any], Any], Sequence[Any]]]("job")


@contextmanager
def forking_allowed() -> Iterator[None]:
    """A fork starts with everything imported, but is unsafe in a program that may have threads of its own.
    So only the command allows it, and only on Linux."""
    token = _MAY_FORK.set(sys.platform == "linux")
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
    sys.stdout, sys.stderr = sys.__stdout__, sys.__stderr__
    _MAY_FORK.set(False)
    parent = os.getppid()

    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(0.2)
        os._exit(1)

    threading.Thread(target=watch, daemon=True).start()
