"""What a run tells whoever is watching."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

from .cases import Findings


@dataclass
class Progress:
    stage: str
    done: float = 0.0
    """Of this stage, from 0 to 1."""
    step: int = 0
    seconds: float = 0.0
    loss: float = math.nan
    error: float = math.nan
    """On the validation scans."""
    best: float = math.inf
    unit: str = "mm"
    """Of that error; empty where it is the loss."""
    seconds_left: float = math.nan
    """Of the whole run, where its budget is time."""
    findings: Findings | None = None
    """Once, when the data has been checked."""


Report = Callable[[Progress], None]


def silently(progress: Progress) -> None:
    """For a run that nobody watches."""


def each[T](stage: str, items: Sequence[T], report: Report) -> Iterator[T]:
    for n, item in enumerate(items):
        yield item
        report(Progress(stage, (n + 1) / len(items)))
