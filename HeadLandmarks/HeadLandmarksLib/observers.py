"""VTK observers that can all be removed at once."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any


class Observers:
    def __init__(self) -> None:
        self._tags: list[tuple[Any, int]] = []

    def __bool__(self) -> bool:
        return bool(self._tags)

    def add(self, subject: Any, event: int, callback: Callable[[], None]) -> None:
        self._tags.append((subject, subject.AddObserver(event, lambda *_: callback())))

    def clear(self) -> None:
        while self._tags:
            subject, tag = self._tags.pop()
            subject.RemoveObserver(tag)
