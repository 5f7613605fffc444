"""Sharing work among the processor's cores. numpy and onnxruntime let threads run side by side."""

from __future__ import annotations

import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor

MOST_THREADS = 8
"""One scan's pieces are too small to keep more busy."""


def usable_cores() -> int:
    """The cores that this process may use; OMP_NUM_THREADS lowers it."""
    allowed = getattr(os, "sched_getaffinity", None)
    cores = len(allowed(0)) if allowed else os.cpu_count() or 1
    limit = os.environ.get("OMP_NUM_THREADS", "")
    return max(1, min(cores, int(limit))) if limit.isdecimal() else cores


def in_parallel[T, R](function: Callable[[T], R], items: Sequence[T]) -> list[R]:
    threads = min(usable_cores(), len(items), MOST_THREADS)
    if threads < 2:
        return [function(item) for item in items]
    with ThreadPoolExecutor(threads) as pool:  # a lasting pool would hang in a forked child
        return list(pool.map(function, items))
