"""Runs one task at a time between the window's events, with progress, Cancel and a status line."""

from __future__ import annotations

import logging
from collections.abc import Callable
from typing import Any

import qt
from slicer.i18n import tr as _

from head_landmarks.errors import HeadLandmarksError, describe

from . import controls
from .tasks import Task


class Runner:
    def __init__(self, layout: Any, on_change: Callable[[], None]) -> None:
        self._task: Task[Any] | None = None
        self._on_change = on_change
        self._progress = qt.QProgressBar()
        self.cancel_button = controls.button(_("Cancel"), _("Stop the running job"), self.cancel)
        self.status = controls.label()
        layout.addLayout(controls.row(self._progress, self.cancel_button))
        layout.addWidget(self.status)
        self._progress.visible = self.cancel_button.visible = False
        self._timer = qt.QTimer()
        self._timer.interval = 0
        self._timer.connect("timeout()", self._advance)
        self._advancing = False

    @property
    def busy(self) -> bool:
        return self._task is not None

    def say(self, text: str, *, problem: bool = False) -> None:
        self.status.text = text
        self.status.styleSheet = "color: #d93025" if problem else ""

    def report(self, error: Exception) -> None:
        if not isinstance(error, HeadLandmarksError | OSError):
            logging.getLogger("head_landmarks").exception("unexpected error")
        text = describe(error)
        keep_case = text.startswith("onnx")
        self.say((text if keep_case else text[:1].upper() + text[1:]) + ".", problem=True)

    def guarded(self, action: Callable[..., None], *arguments: Any) -> Callable[[], None]:
        """An action whose errors reach the status line; in a slot they would only be printed."""

        def run() -> None:
            try:
                action(*arguments)
            except Exception as error:
                self.report(error)

        return run

    def start(self, task: Task[Any]) -> None:
        if self.busy:
            raise HeadLandmarksError(_("wait for the running job, or cancel it"))
        self._progress.setRange(0, 0)
        self._set(task)

    def cancel(self) -> None:
        if self._task is not None and not self._advancing:
            task = self._task
            self._set(None)
            task.close()
            self.say(_("Cancelled."))

    def _set(self, task: Task[Any] | None) -> None:
        self._task = task
        self._progress.visible = self.cancel_button.visible = self.busy
        (self._timer.start if self.busy else self._timer.stop)()
        self._on_change()

    def _advance(self) -> None:
        if self._task is None or self._advancing:  # Slicer may process events inside a step
            return
        self._advancing = True
        try:
            step = next(self._task)
        except StopIteration:
            self._set(None)
        except Exception as error:
            self.report(error)
            self._set(None)
        else:
            if step.text:
                self.say(step.text)
            if step.done is not None:
                self._progress.setRange(0, 100)
                self._progress.value = round(100 * step.done)
        finally:
            self._advancing = False
