"""Thread pools for kernels that release the GIL.

numba's own pool is unsafe under fork and under concurrent callers.
"""

import os
import threading
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import closing, contextmanager
from contextvars import ContextVar
from itertools import chain, islice

from rpdlc.domain.compute.cores import get_core_count
from rpdlc.domain.errors import InputError

_PENDING_TASKS_PER_THREAD = 4

_thread_limit: ContextVar[int | None] = ContextVar("thread_limit", default=None)
_thread_state = threading.local()


def get_thread_count() -> int:
    """Return the limit in force, else `RPDLC_THREADS`, else the process's core count."""
    if limit := _thread_limit.get():
        return limit
    if requested := os.environ.get("RPDLC_THREADS"):
        if not requested.isdecimal() or int(requested) < 1:
            raise InputError(f"RPDLC_THREADS must be an integer above 0, not {requested!r}")
        return int(requested)
    return get_core_count()


@contextmanager
def limit_threads(count: int) -> Iterator[None]:
    """Use at most `count` threads inside the block."""
    token = _thread_limit.set(count)
    try:
        yield
    finally:
        _thread_limit.reset(token)


def map_streaming[T, R](function: Callable[[T], R], items: Iterable[T]) -> Iterator[R]:
    """Map on all threads, and yield the results in order.

    `items` is consumed only a few tasks ahead of the caller, which bounds the memory of pending
    results. Nested calls stay on their thread.
    """
    return _map_on_pool(function, items, _PENDING_TASKS_PER_THREAD * get_thread_count())


def map_parallel[T, R](function: Callable[[T], R], items: Iterable[T]) -> list[R]:
    """Map on all threads, and return the results in order. Nested calls stay on their thread."""
    return list(_map_on_pool(function, items, None))


def _map_on_pool[T, R](
    function: Callable[[T], R], items: Iterable[T], max_pending: int | None
) -> Iterator[R]:
    remaining, pool_size = iter(items), get_thread_count()
    first_items = list(islice(remaining, max_pending)) if pool_size > 1 else []
    if len(first_items) <= 1:
        yield from map(function, chain(first_items, remaining))
        return
    pool = _get_pool(pool_size)
    pending = deque(pool.submit(function, item) for item in first_items)
    del first_items
    try:
        while pending:
            pending.extend(pool.submit(function, item) for item in islice(remaining, 1))
            pending[0].result()
            yield pending.popleft().result()
    finally:
        # A running task may still use a file or a buffer that the caller is about to release.
        wait([future for future in pending if not future.cancel()])


def _get_pool(size: int) -> ThreadPoolExecutor:
    """Return the calling thread's pool, whose workers exit when that thread does.

    Starting workers for each call would take longer than many calls do. A pool for all callers
    could deadlock, with its workers waiting for a lock that one caller holds.
    """
    key = (os.getpid(), size)  # a forked child has none of the parent's workers
    if getattr(_thread_state, "key", None) != key:
        _thread_state.key, _thread_state.pool = key, _create_pool(size, nested_limit=1)
    pool: ThreadPoolExecutor = _thread_state.pool
    return pool


def _create_pool(size: int, nested_limit: int) -> ThreadPoolExecutor:
    return ThreadPoolExecutor(size, initializer=_thread_limit.set, initargs=(nested_limit,))


@contextmanager
def run_in_background(job: Callable[[], object]) -> Iterator[None]:
    """Run `job` on another thread while the block runs, and wait for it at the block's end."""
    if get_thread_count() == 1:
        yield
        job()
        return
    with _create_pool(1, nested_limit=1) as pool:
        future = pool.submit(job)
        yield
        future.result()


def split_into_slices(count: int, size: int) -> list[slice]:
    """Split `range(count)` into consecutive slices of at most `size`."""
    return [slice(start, min(start + size, count)) for start in range(0, count, size)]


def split_for_threads(count: int, min_size: int, chunks_per_thread: int = 8) -> list[slice]:
    """Split `range(count)` into several slices for each thread, to balance the load."""
    return split_into_slices(
        count, max(min_size, -(-count // (chunks_per_thread * get_thread_count())))
    )


@contextmanager
def prefetch_items[T](items: Generator[T]) -> Iterator[Iterator[T]]:
    """Produce the next item on another thread while the caller works, starting at once."""

    def produce_next() -> list[T]:
        return next(([item] for item in items), [])

    def iterate_results(future: Future[list[T]]) -> Iterator[T]:
        while ready := future.result():
            future = pool.submit(produce_next)
            yield ready.pop()

    with closing(items), _create_pool(1, nested_limit=get_thread_count()) as pool:
        yield iterate_results(pool.submit(produce_next))


def consume_in_background[T](consume: Callable[[T], object], items: Iterable[T]) -> None:
    """Consume each item on another thread while the caller produces the next."""
    with _create_pool(1, nested_limit=get_thread_count()) as pool:
        future: Future[object] = pool.submit(object)
        for item in items:
            future.result()
            future = pool.submit(consume, item)
            del item  # or it would stay in memory while the next one is produced
        future.result()
