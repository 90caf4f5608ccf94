"""Our tasks run side by side, each on a single BLAS thread.

NumPy and SciPy each bring a BLAS whose idle threads spin, so threaded BLAS calls on small
matrices fight for the cores. Splitting the work ourselves also keeps results independent of the
number of threads.
"""

import operator
import os
import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import copy_context
from functools import cache
from itertools import count
from typing import Any, TypeVar

import scipy.linalg  # noqa: F401 (loads SciPy's BLAS before the controller looks for it)
from threadpoolctl import ThreadpoolController

Item = TypeVar("Item")
Result = TypeVar("Result")


@cache
def _blas() -> ThreadpoolController:
    return ThreadpoolController().select(user_api="blas")


class _Cores:
    """BLAS limits are process-wide, so overlapping users share one claim on the cores."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._users = 0

    @contextmanager
    def claim(self) -> Iterator["_Cores"]:
        """Hold BLAS to one thread, and use as many threads as it had for our own tasks."""
        with self._lock:
            if not self._users:
                threads = [library["num_threads"] for library in _blas().info()]
                size = min(threads, default=os.cpu_count() or 1)
                self.idle = threading.Semaphore(size - 1)  # the caller is at work too
                self.pool = ThreadPoolExecutor(64 * size)  # `idle` is the limit that binds
                self._limit = _blas().limit(limits=1)
            self._users += 1
        try:
            yield self
        finally:
            with self._lock:
                self._users -= 1
                if not self._users:
                    self.pool.shutdown(wait=False)
                    self._limit.restore_original_limits()


claim_cores = _Cores().claim


def in_parallel(function: Callable[[Item], Result], items: Iterable[Item]) -> list[Result]:
    """Apply `function` to each item. Idle cores join in, also when calls are nested."""
    tasks = list(items)
    if len(tasks) < 2:
        return list(map(function, tasks))
    with claim_cores() as cores:
        return _Job(function, tasks, cores).run()


def side_by_side(*tasks: Callable[[], Any]) -> list[Any]:
    """The results of tasks that do not depend on each other."""
    return in_parallel(operator.call, tasks)


class _Job:
    def __init__(self, function: Callable[[Any], Any], tasks: list[Any], cores: _Cores) -> None:
        self._function, self._tasks, self._cores = function, tasks, cores
        self._results: list[Any] = [None] * len(tasks)
        self._helpers: list[Future[None]] = []
        self._turns, self._is_over = count(), False

    def run(self) -> list[Any]:
        try:
            self._work()
        finally:
            if not all(helper.done() for helper in self._helpers):
                self._cores.idle.release()  # while this thread waits, another may have its core
                for helper in self._helpers:
                    helper.exception()
                self._cores.idle.acquire()
        for helper in self._helpers:
            helper.result()
        return self._results

    def _work(self) -> None:
        try:
            while not self._is_over and (turn := next(self._turns)) < len(self._tasks):
                if turn + 1 < len(self._tasks) and self._cores.idle.acquire(blocking=False):
                    self._helpers.append(self._cores.pool.submit(copy_context().run, self._help))
                self._results[turn] = self._function(self._tasks[turn])
        finally:
            self._is_over = True  # every task has been taken, or one has failed

    def _help(self) -> None:
        try:
            self._work()
        finally:
            self._cores.idle.release()
