"""Where cases run: in child processes here, or in those of a Dask cluster's workers.

Either way each case runs in a child, so that a decoder's crash costs only that case.
"""

from __future__ import annotations

import os
import queue
from collections.abc import Generator, Sequence
from concurrent import futures
from typing import Any

from ..cores import usable_cores
from ..errors import HeadLandmarksError, describe
from ..worker import Worker

Call = tuple[Any, ...]
"""A function and its arguments."""
Results = Generator[tuple[int, Any]]
"""Each call's number with its result or error, as they finish."""

_PROCESS_BYTES = 400 * 2**20
_idle: queue.SimpleQueue[Worker] = queue.SimpleQueue()
"""A Dask worker's children, kept between its tasks."""


def default_jobs(largest_scan_bytes: int) -> int:
    """One process per core, and at least two so that one reads while another detects."""
    known = hasattr(os, "sysconf")
    memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") if known else 8 * 2**30
    fitting = int(0.6 * memory / (2 * largest_scan_bytes + _PROCESS_BYTES))
    return max(1, min(max(usable_cores(), 2), fitting))


def _in_child(call: Call, idle: queue.SimpleQueue[Worker] | None = None) -> Any:
    idle = idle or _idle
    try:
        worker = idle.get_nowait()
    except queue.Empty:
        worker = Worker(threads=1)
    try:
        return worker.call(*call)
    except HeadLandmarksError as error:
        return error
    finally:
        idle.put(worker)


def run_here(calls: Sequence[Call], jobs: int) -> Results:
    jobs = max(1, min(jobs, len(calls)))
    workers = [Worker(threads=max(1, usable_cores() // jobs)) for _ in range(jobs)]
    idle: queue.SimpleQueue[Worker] = queue.SimpleQueue()
    for worker in workers:
        idle.put(worker)
    pool = futures.ThreadPoolExecutor(jobs)
    try:
        numbers = {pool.submit(_in_child, call, idle): n for n, call in enumerate(calls)}
        for future in futures.as_completed(numbers):
            yield numbers.pop(future), future.result()
    finally:
        pool.shutdown(wait=False, cancel_futures=True)
        for worker in workers:
            worker.close()


def run_on_cluster(calls: Sequence[Call], scheduler: str) -> Results:
    """The workers need this package, and the scans and the model at the same paths."""
    try:
        import distributed
    except ImportError:
        raise HeadLandmarksError("--scheduler needs Dask: install the extra [cluster]") from None
    try:
        client = distributed.Client(scheduler, timeout=15, set_as_default=False)
    except (OSError, ValueError) as error:
        raise HeadLandmarksError(f"no Dask scheduler at {scheduler}: {describe(error)}") from None
    with client:
        numbers = {client.submit(_in_child, call, pure=False): n for n, call in enumerate(calls)}
        for future in distributed.as_completed(numbers, loop=client.loop):
            try:
                result = future.result()
            except Exception as error:  # it killed several workers, or they lack the package
                result = HeadLandmarksError(f"the cluster could not run it: {describe(error)}")
            yield numbers.pop(future), result
