"""Stepping through the results of a batch."""

from __future__ import annotations

from pathlib import Path
from typing import Any

from slicer.i18n import tr as _

from . import controls
from .detector import shared_detector
from .review_queue import ReviewQueue
from .runner import Runner
from .state import PanelState
from .tasks import Task
from .viewing import show_volume
from .volume_nodes import in_scene


class QueueSection:
    def __init__(self, parent: Any, state: PanelState, runner: Runner) -> None:
        self._state, self._runner = state, runner
        self.on_case = lambda: None
        self.queue: ReviewQueue | None = None
        self.box, form = controls.section(parent.layout(), _("Review queue"))
        self.folder = controls.folder_field(_("The output folder of a batch"))
        self.open_button = controls.button(
            _("Open"),
            _("Step through its cases, least sure first. Edits are saved at once."),
            runner.guarded(self._open),
        )
        self.previous_button = controls.button(
            _("Previous case"), _("Go back (Shift+B)"), runner.guarded(self._step, -1)
        )
        self.next_button = controls.button(
            _("Next case"), _("Go on (Shift+N)"), runner.guarded(self._step, 1)
        )
        self.shortcuts = [
            controls.shortcut(parent, "Shift+B", self.previous_button),
            controls.shortcut(parent, "Shift+N", self.next_button),
        ]
        self.place = controls.label()
        form.addRow(_("Results:"), controls.row(self.folder, self.open_button))
        form.addRow(controls.row(self.previous_button, self.next_button))
        form.addRow(self.place)

    def redraw(self) -> None:
        queue, idle = self.queue, not self._runner.busy
        self.open_button.enabled = idle
        self.previous_button.enabled = bool(idle and queue and queue.position > 0)
        self.next_button.enabled = bool(idle and queue and queue.position + 1 < len(queue.records))
        self.place.text = ""
        if queue and queue.position >= 0:
            lines = [
                _("Case {number} of {total}: {name}").format(
                    number=queue.position + 1,
                    total=len(queue.records),
                    name=queue.records[queue.position].name,
                ),
                *queue.unreadable[:3],
            ]
            self.place.text = "\n".join(lines)
            if in_scene(queue.points):
                queue.save()

    def leave_case(self, *, keep_nodes: bool = False) -> None:
        if self._state.review:
            self._state.review.stop_placing()
        if self.queue:
            self.queue.leave_case(keep_nodes=keep_nodes)

    def close(self, *, keep_nodes: bool = False) -> None:
        if self.queue:
            self.queue.worker.close()
        self.leave_case(keep_nodes=keep_nodes)

    def _open(self) -> None:
        self._runner.start(
            self._opening(
                controls.chosen_folder(self.folder, _("choose the output folder of a batch"))
            )
        )

    def _opening(self, folder: Path) -> Task[None]:
        queue = ReviewQueue(folder)
        yield from queue.open()
        self.close()
        self.queue = queue
        yield from self._loading(queue, 0)

    def _step(self, by: int) -> None:
        if self.queue:
            self.leave_case()
            self._runner.start(self._loading(self.queue, self.queue.position + by))

    def _loading(self, queue: ReviewQueue, position: int) -> Task[None]:
        yield from queue.go_to(position, shared_detector().scratch)
        show_volume(queue.volume)
        self._state.show(queue.volume, queue.points)
        self._runner.say(self._state.review.landmarks.summary() + "." if self._state.review else "")
        self.on_case()
