"""One level of parallelism: our tasks run side by side, each on a single BLAS thread.

NumPy and SciPy each bring a BLAS whose idle threads spin, so threaded BLAS calls on small
matrices fight for the cores. Splitting the work ourselves also keeps results independent of the
number of threads.
"""

import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import ContextVar, copy_context
from functools import cache
from typing import TypeVar

import scipy.linalg  # noqa: F401 (loads SciPy's BLAS before the controller looks for it)
from threadpoolctl import ThreadpoolController

Item = TypeVar("Item")
Result = TypeVar("Result")

_in_task: ContextVar[bool] = ContextVar("in_task", default=False)


@cache
def _blas() -> ThreadpoolController:
    return ThreadpoolController().select(user_api="blas")


class _Cores:
    """BLAS limits are process-wide, so overlapping users share one claim on them."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._users = 0

    @contextmanager
    def claim(self) -> Iterator[ThreadPoolExecutor]:
        """Hold BLAS to one thread, and lend a pool with as many threads as BLAS had."""
        with self._lock:
            if not self._users:
                threads = [library["num_threads"] for library in _blas().info()]
                self._pool = ThreadPoolExecutor(min(threads) if threads else None)
                self._limit = _blas().limit(limits=1)
            self._users += 1
        try:
            yield self._pool
        finally:
            with self._lock:
                self._users -= 1
                if not self._users:
                    self._pool.shutdown(cancel_futures=True)
                    self._limit.restore_original_limits()


claim_cores = _Cores().claim


def in_parallel(function: Callable[[Item], Result], items: Iterable[Item]) -> list[Result]:
    """Apply `function` to each item on all allowed cores. Nested calls run in a plain loop."""
    items = list(items)
    if _in_task.get() or len(items) < 2:
        return [function(item) for item in items]

    def task(item: Item) -> Result:
        _in_task.set(True)
        return function(item)

    with claim_cores() as pool:
        context = copy_context()
        return list(pool.map(lambda item: context.copy().run(task, item), items))
