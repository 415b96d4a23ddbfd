"""Work on all cores, for functions that spend their time outside Python."""

import collections
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

import joblib

A = TypeVar("A")
B = TypeVar("B")


def each(function: Callable[[A], B], items: Iterable[A]) -> Iterator[B]:
    """Maps on all cores, in order. Unlike an executor, it reads only a few items ahead."""
    cores = joblib.cpu_count()
    pending: collections.deque[Future[B]] = collections.deque()
    with ThreadPoolExecutor(cores) as pool:
        for item in items:
            pending.append(pool.submit(function, item))
            if len(pending) > 2 * cores:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
