"""Picking a position with Slicer's place mode."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import slicer

from head_landmarks.landmarks import Landmark, Position, State

from .observers import Observers
from .point_lists import POINT_LIST, read_points, write_points
from .transient_nodes import (
    add_transient_node,
    get_active_markups,
    remove_node,
    set_active_markups,
)


def _get_interaction_node() -> Any:
    return slicer.mrmlScene.GetNodeByID("vtkMRMLInteractionNodeSingleton")


class PointPicker:
    """Slicer can place only a point that has no position. The click therefore goes to a transient
    list, and the user's list keeps its position until there is a new one."""

    def __init__(self) -> None:
        self._node: Any = None
        self._observers = Observers()

    def start(
        self, label: str, display: Any, on_finished: Callable[[Position | None], None]
    ) -> None:
        """Call `on_finished` with the next click's world position, or with None if cancelled.

        The preview point has `label`, and the appearance of the markups display node `display`.
        """
        self.stop()
        interaction = _get_interaction_node()
        interaction.SwitchToViewTransformMode()
        node = self._node = add_transient_node(POINT_LIST, "placement")
        if display is not None:
            node.GetDisplayNode().CopyContent(display)
        node.SetDisplayVisibility(True)
        write_points(node, [Landmark(label, None, State.NOT_PLACED, reviewed=False)])
        previous_markups = get_active_markups()
        set_active_markups(POINT_LIST, node.GetID())
        interaction.SetSaveWithScene(False)  # or a saved scene would open in place mode
        interaction.SwitchToSinglePlaceMode()

        def finish() -> None:
            if interaction.GetCurrentInteractionMode() == interaction.Place:
                return
            self._observers.clear()
            interaction.SetSaveWithScene(True)
            if slicer.mrmlScene.IsClosing():
                return
            if get_active_markups()[1] == node.GetID():
                set_active_markups(*previous_markups)
            node.SetDisplayVisibility(False)  # Slicer is still using it, so `stop` removes it
            on_finished(next((point.position for point in read_points(node)), None))

        self._observers.add(interaction, interaction.InteractionModeChangedEvent, finish)

    def stop(self) -> None:
        if self._node is None:
            return
        if self._observers:
            _get_interaction_node().SwitchToViewTransformMode()
        node, self._node = self._node, None
        remove_node(node)
