"""Work on all cores, for functions that spend their time outside Python."""

import collections
import contextlib
import functools
import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

import joblib
import threadpoolctl

A = TypeVar("A")
B = TypeVar("B")

_busy: set[int] = set()  # The threads that are working on an item.
_spreading = threading.Lock()  # Held by the one map within another that may use idle cores.
_cores = functools.cache(joblib.cpu_count)
_libraries = functools.cache(threadpoolctl.ThreadpoolController)


def each(function: Callable[[A], B], items: Iterable[A]) -> Iterator[B]:
    """Maps on all cores, in order. Unlike an executor, it reads only a few items ahead.

    Within another such map, it spreads out only once that leaves a core idle. So many short files
    and one long one both keep the machine busy, with the same memory.
    """

    def work(item: A) -> B:
        _busy.add(threading.get_ident())
        try:
            return function(item)
        finally:
            _busy.discard(threading.get_ident())

    pending: collections.deque[Future[B]] = collections.deque()
    is_within, pool = threading.get_ident() in _busy, ThreadPoolExecutor(_cores())
    with contextlib.ExitStack() as stack:
        # After an error or Ctrl-C, nobody waits for the rest.
        stack.callback(pool.shutdown, wait=False, cancel_futures=True)
        if not is_within:  # Each core has work of its own, and BLAS's threads would be in its way.
            stack.enter_context(_libraries().limit(limits=1, user_api="blas"))
        for item in items:
            if is_within and not pending:
                if len(_busy) >= _cores() or not _spreading.acquire(blocking=False):
                    yield function(item)
                    continue
                stack.callback(_spreading.release)
            pending.append(pool.submit(work, item))
            if len(pending) > 2 * _cores():
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
