"""Long work as generators that pause often, so that the same code can block or run in a panel."""

from __future__ import annotations

from collections.abc import Callable, Generator
from dataclasses import dataclass
from typing import Any

from head_landmarks.worker import Worker


@dataclass(frozen=True)
class Step:
    text: str = ""
    done: float | None = None


type Task[T] = Generator[Step, None, T]
"""Closing one cancels it."""


def finish[T](task: Task[T]) -> T:
    while True:
        try:
            next(task)
        except StopIteration as stop:
            return stop.value


def in_worker(
    worker: Worker,
    function: Callable[..., Any],
    *arguments: Any,
    progress: Callable[[Any], Step] | None = None,
) -> Task[Any]:
    worker.submit(function, *arguments)
    try:
        # Waiting here, briefly, is also what lets the listening thread run under Qt's event loop.
        while (message := worker.poll(0.01)) is None or message.kind == "progress":
            yield progress(message.value) if message and progress else Step()
    except BaseException:
        worker.close()
        raise
    if message.kind == "error":
        raise message.value
    return message.value
