"""What the panel is looking at. Sections change it, and redraw when it tells them to."""

from __future__ import annotations

from collections.abc import Callable
from pathlib import Path
from typing import Any

from head_landmarks.errors import ScanError
from head_landmarks.landmarks import Landmark
from head_landmarks.model import Model, load_model
from head_landmarks.regions import Heat

from . import point_lists
from .review import Review
from .transient_nodes import hide_temporarily, list_display_nodes, undo_temporary_hiding
from .volume_nodes import in_scene, scan_of


class PanelState:
    def __init__(self, notify: Callable[[], None]) -> None:
        self.notify = notify
        self.on_review: Callable[[Review], None] = lambda review: None
        self.entered = False
        """Whether the panel is Slicer's current module."""
        self.volume: Any = None
        self.review: Review | None = None
        self.row: int | None = None
        self.model_folder: str | None = None
        self.definitions: Path | None = None
        self.device = "auto"
        self.on_drag: Callable[[], None] = lambda: None
        self.on_moved: Callable[[], None] = lambda: None
        self.heat: dict[str, tuple[list[str], Heat]] = {}
        """Names and heatmaps of the last detection into each list, by the list's node ID."""
        self._reviews: dict[str, Review] = {}
        self._hidden: list[Any] = []

    @property
    def model(self) -> Model:
        return load_model(self.model_folder)

    @property
    def points(self) -> Any:
        return self.review.node if self.review else None

    @property
    def by_hand(self) -> bool:
        return bool(self.points and self.points.GetAttribute(point_lists.BY_HAND))

    @property
    def chosen(self) -> Landmark | None:
        rows = self.review.rows if self.review else []
        return rows[self.row] if self.row is not None and self.row < len(rows) else None

    def own_list(self, volume: Any, *, by_hand: bool = False) -> Any:
        try:
            return point_lists.list_of(
                volume, scan_of(volume, in_world=False).identity, by_hand=by_hand
            )
        except ScanError:
            return None

    def show(self, volume: Any, points: Any) -> None:
        """Each list keeps its history for as long as it is in the scene."""
        if points is not self.points or volume is not self.volume:
            if self.review:
                self.review.stop_placing()
            self.volume, self.review, self.row = volume, self._review_of(points), None
            self.hide_others()
        self.notify()

    def _review_of(self, points: Any) -> Review | None:
        if points is None:
            return None
        if points.GetID() not in self._reviews:
            review = self._reviews[points.GetID()] = Review(points, self.model.landmark_set)
            review.on_change, review.on_drag = self.notify, self.on_drag
            self.on_review(review)
        self._reviews[points.GetID()].landmark_set = self.model.landmark_set
        return self._reviews[points.GetID()]

    def show_others_again(self) -> None:
        while self._hidden:
            undo_temporary_hiding(self._hidden.pop())

    def hide_others(self) -> None:
        """Other scans' points would mislead, and detections would sway a blind reading."""
        self.show_others_again()
        points = self.points
        for node in point_lists.all_lists() if self.volume and self.entered else ():
            if node is points:
                node.SetDisplayVisibility(True)
            elif self.by_hand or point_lists.volume_of(node) or self._has_detections(node):
                self._hidden += filter(hide_temporarily, list_display_nodes(node))

    def _has_detections(self, node: Any) -> bool:
        """Recognise a scan's list after its volume has been removed."""
        review = self._reviews.get(node.GetID())
        return review is not None and any(landmark.detection for landmark in review.landmarks)

    def drop_removed(self, *, everything: bool = False) -> None:
        for node_id, review in list(self._reviews.items()):
            if everything or not in_scene(review.node):
                self._reviews.pop(node_id).close()
                self.heat.pop(node_id, None)
        volume = self.volume if in_scene(self.volume) and not everything else None
        points = self.points if self.review in self._reviews.values() else None
        if volume is not self.volume:
            points = None  # or the next patient's detection would use these corrections as anchors
        if volume is not self.volume or points is not self.points:
            self.show(volume, points)
