"""Work on all cores, for functions that spend their time outside Python."""

import collections
import functools
import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

import joblib

A = TypeVar("A")
B = TypeVar("B")

_busy: set[int] = set()  # The threads that are working on an item.
_cores = functools.cache(joblib.cpu_count)


def each(function: Callable[[A], B], items: Iterable[A]) -> Iterator[B]:
    """Maps on all cores, in order. Unlike an executor, it reads only a few items ahead.

    Within another such map, it uses only the cores which that leaves idle. So many short files and
    one long one both keep the machine busy, with the same memory.
    """

    def work(item: A) -> B:
        _busy.add(threading.get_ident())
        try:
            return function(item)
        finally:
            _busy.discard(threading.get_ident())

    pending: collections.deque[Future[B]] = collections.deque()
    pool = ThreadPoolExecutor(_cores())
    try:
        for item in items:
            if threading.get_ident() in _busy and not pending and len(_busy) >= _cores():
                yield function(item)
                continue
            pending.append(pool.submit(work, item))
            if len(pending) > 2 * _cores():
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:  # After an error or Ctrl-C, nobody wants the rest.
        pool.shutdown(wait=False, cancel_futures=True)
