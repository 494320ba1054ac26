"""Use the driver's cores for work on a sample. Spark tasks keep to one thread."""

import os
import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from functools import cache
from typing import TypeVar

import scipy.linalg  # noqa: F401  (loads the BLAS that numba calls, so that it can be limited)
from threadpoolctl import ThreadpoolController

from clustering_spark.machine import core_count

A = TypeVar("A")
B = TypeVar("B")

_NAME = "clustering-spark"
_lock = threading.Lock()
_limit = ExitStack()
_holders = 0


def thread_map(function: Callable[[A], B], items: Iterable[A], in_place: bool = False) -> list[B]:
    """Apply `function` to each item in threads, keeping the order. Nested calls run in place."""
    work = list(items)
    with single_threaded_blas():
        if in_place or len(work) < 2 or threading.current_thread().name.startswith(_NAME):
            return [function(item) for item in work]
        return list(_pool(os.getpid()).map(function, work))


def spans(count: int, most: int) -> list[slice]:
    """range(count) in runs of at most `most`, to hand to threads."""
    return [slice(start, min(start + most, count)) for start in range(0, count, most)]


def shares(count: int, least: int) -> list[slice]:
    """Enough runs to even out the threads' loads, for a result that does not depend on them."""
    return spans(count, max(least, count // (16 * core_count())))


@contextmanager
def single_threaded_blas() -> Iterator[None]:
    """BLAS's own threads only slow tile-sized products. Counted, since fits overlap in threads."""
    global _holders
    with _lock:
        if _holders == 0:
            _limit.enter_context(_controller().limit(limits=1, user_api="blas"))
        _holders += 1
    try:
        yield
    finally:
        with _lock:
            _holders -= 1
            if _holders == 0:
                _limit.close()


@cache
def _controller() -> ThreadpoolController:
    return ThreadpoolController()


@cache
def _pool(pid: int) -> ThreadPoolExecutor:
    """One pool a process: threads do not survive a fork."""
    return ThreadPoolExecutor(core_count(), thread_name_prefix=_NAME)
