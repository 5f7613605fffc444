"""The panel's long jobs. Each has a child process of its own, and only the child imports torch."""

from __future__ import annotations

import contextlib
from collections.abc import Callable
from pathlib import Path
from typing import Any

from head_landmarks.worker import Worker, tell
from head_landmarks_training.progress import Progress
from HeadLandmarksLib.tasks import Step, Task, in_worker


def stage_step(progress: Progress) -> Step:
    return Step(f"{progress.stage.capitalize()}…", progress.done)


def in_child(
    function: Callable[..., Any], *arguments: Any, progress: Callable[[Progress], Step] = stage_step
) -> Task[Any]:
    """`function` takes a reporting function after its `arguments`."""
    with contextlib.closing(Worker(folders=[Path(__file__).resolve().parents[1]])) as worker:
        return (yield from in_worker(worker, function, *arguments, tell, progress=progress))
