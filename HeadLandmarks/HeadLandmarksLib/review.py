"""Reviewing one point list: edits, placing, and their history. Slicer's own undo is off."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import slicer
import vtk
from slicer.i18n import tr as _

from head_landmarks.errors import HeadLandmarksError
from head_landmarks.landmark_set import LandmarkSet
from head_landmarks.landmarks import Landmark, Landmarks, Position, State

from .observers import Observers
from .point_lists import read_points, write_points
from .point_picker import PointPicker


class Review:
    """Rows are the list's points, then whichever of the set's landmarks it lacks."""

    def __init__(self, node: Any, landmark_set: LandmarkSet) -> None:
        self.node, self.landmark_set = node, landmark_set
        self.on_change: Callable[[], None] = lambda: None
        self.on_grab: Callable[[int], None] = lambda row: None
        self.on_drag: Callable[[], None] = lambda: None
        self.on_placement_ended: Callable[[bool], None] = lambda placed: None
        self._picker = PointPicker()
        self._history, self._now = [read_points(node)], 0
        self._own_edit = self._dragging = False
        self._observers = Observers()
        for event in (node.PointModifiedEvent, node.PointAddedEvent, node.PointRemovedEvent):
            self._observers.add(node, event, self._changed_outside)
        self._observers.add(node, node.PointStartInteractionEvent, self._grabbed)
        self._observers.add(node, node.PointEndInteractionEvent, self._released)
        self._observers.add(node, vtk.vtkCommand.ModifiedEvent, self._changed_outside)

    def close(self) -> None:
        self.stop_placing()
        self._observers.clear()

    @property
    def landmarks(self) -> Landmarks:
        return self._history[self._now]

    @property
    def rows(self) -> list[Landmark]:
        present = self.landmarks.slots()
        lacking = [name for name in self.landmark_set.names if name not in present]
        return [
            *self.landmarks,
            *(Landmark(name, None, State.NOT_PLACED, reviewed=False) for name in lacking),
        ]

    def next_to_check(self, after: int | None) -> int | None:
        """Doubtful points from the least sure, then those not placed, then the other detections."""
        rows = self.rows
        waiting = [n for n, k in enumerate(rows) if not k.reviewed and k.state is not State.OUTSIDE]
        waiting.sort(
            key=lambda n: (not rows[n].doubt[0], rows[n].position is not None, -rows[n].doubt[1])
        )
        if not waiting:
            return None
        return (
            waiting[(waiting.index(after) + 1) % len(waiting)] if after in waiting else waiting[0]
        )

    # Edits

    def confirm(self, *rows: int) -> None:
        def confirmed(k: Landmark) -> Landmark:
            if k.reviewed or k.state is State.NOT_PLACED:
                return k
            return replace(k, state=State.CONFIRMED if k.position else k.state, reviewed=True)

        self._edit(rows, confirmed)

    def reset(self, row: int) -> None:
        self._edit(
            [row], lambda k: Landmark.detected(k.name, k.detection, k.note) if k.detection else k
        )

    def mark(self, row: int, state: State) -> None:
        self._edit([row], lambda k: replace(k, position=None, state=state, reviewed=True))

    def add(self, name: str) -> int:
        name = name.strip()
        if not name:
            raise HeadLandmarksError(_("type a name for the new point first"))
        if any(name in (k.name, k.key) for k in self.rows):
            raise HeadLandmarksError(
                _("the list already has a point called '{name}'").format(name=name)
            )
        self.stop_placing()
        self._commit(
            Landmarks([*self.landmarks, Landmark(name, None, State.NOT_PLACED, reviewed=False)])
        )
        return len(self.landmarks) - 1

    def _edit(self, which: Any, change: Callable[[Landmark], Landmark]) -> None:
        self.stop_placing()
        rows = self.rows
        edited = [change(k) if n in which else k for n, k in enumerate(rows)]
        if edited != rows:  # the rows that the list lacks join it only if one of them is edited
            self._commit(
                Landmarks(
                    edited[: None if max(which) >= len(self.landmarks) else len(self.landmarks)]
                )
            )

    # History

    @property
    def can_undo(self) -> bool:
        return self._now > 0

    @property
    def can_redo(self) -> bool:
        return self._now + 1 < len(self._history)

    def step(self, by: int) -> None:
        self.stop_placing()
        if 0 <= self._now + by < len(self._history):
            self._now += by
            self._write()
            self.on_change()

    def _commit(self, landmarks: Landmarks) -> None:
        if landmarks != self.landmarks:
            self._history[self._now + 1 :] = [landmarks]
            self._now += 1
            self._write()
            self.on_change()

    def _write(self) -> None:
        before, self._own_edit = self._own_edit, True
        try:
            write_points(self.node, self.landmarks)
        finally:
            self._own_edit = before

    # What happens in the views and in other modules

    def _previewing(self) -> bool:
        statuses = map(
            self.node.GetNthControlPointPositionStatus, range(self.node.GetNumberOfControlPoints())
        )
        return self.node.PositionPreview in statuses

    def _changed_outside(self) -> None:
        if self._dragging:
            self.on_drag()
        if self._own_edit or self._dragging or slicer.mrmlScene.IsClosing() or self._previewing():
            return
        self._commit(read_points(self.node))

    def _grabbed(self) -> None:
        self._dragging = True
        index = self.node.GetAttribute("Markups.MovingMarkupIndex")
        if index and int(index) >= 0:
            self.on_grab(int(index))

    def _released(self) -> None:
        self._dragging = False
        self._changed_outside()

    # Placing

    def place(self, row: int) -> None:
        """The next click in a view puts this landmark there."""
        self.stop_placing()
        if row >= len(self.landmarks):
            self._commit(Landmarks(self.rows))
        point_id = self.node.GetNthControlPointID(row)

        def apply_position(position: Position | None) -> None:
            index = self.node.GetNthControlPointIndexByID(point_id)
            placed = position is not None and index >= 0
            if placed:
                self.node.SetNthControlPointPositionWorld(index, position)
            self.on_placement_ended(placed)

        self._picker.start(self.landmarks[row].name, self.node.GetDisplayNode(), apply_position)

    def stop_placing(self) -> None:
        self._picker.stop()
