"""Temporary state in the scene. Slicer sends no event before it saves, so such state must never be
in a node that is saved. It discards references to unsaved nodes when it loads the scene."""

from __future__ import annotations

from typing import Any

import slicer

from .volume_nodes import in_scene

_NO_VIEW_ID = " "
"""Matches no view. View IDs are saved as a space-separated list, so it loads as no restriction."""


def _get_selection_node() -> Any:
    return slicer.mrmlScene.GetNodeByID("vtkMRMLSelectionNodeSingleton")


def get_active_markups() -> tuple[str | None, str | None]:
    """Return the class name and the ID of the node to which a click in place mode adds a point."""
    selection = _get_selection_node()
    return selection.GetActivePlaceNodeClassName(), selection.GetActivePlaceNodeID()


def set_active_markups(class_name: str | None, node_id: str | None) -> None:
    selection = _get_selection_node()
    selection.SetReferenceActivePlaceNodeClassName(class_name)
    selection.SetReferenceActivePlaceNodeID(node_id)


def add_transient_node(class_name: str, role: str) -> Any:
    """Add a node, with its display node if it is displayable, that is neither listed nor saved."""
    node = slicer.mrmlScene.CreateNodeByClass(class_name)
    node.UnRegister(None)
    node.SetName(f"HeadLandmarks {role}")
    node.SetHideFromEditors(True)
    node.SetSaveWithScene(False)
    active_markups = get_active_markups()
    slicer.mrmlScene.AddNode(node)
    set_active_markups(*active_markups)  # Slicer activates every new markups node
    if node.IsA("vtkMRMLDisplayableNode"):
        node.CreateDefaultDisplayNodes()
        node.GetDisplayNode().SetSaveWithScene(False)
    return node


def add_transient_copy(display: Any, role: str) -> Any:
    copy = add_transient_node(display.GetClassName(), role)
    copy.CopyContent(display)
    return copy


def remove_node(node: Any) -> None:
    if in_scene(node) and not slicer.mrmlScene.IsClosing():
        slicer.mrmlScene.RemoveNode(node)


def list_display_nodes(node: Any) -> list[Any]:
    displays = map(node.GetNthDisplayNode, range(node.GetNumberOfDisplayNodes()))
    return [display for display in displays if display is not None]


def hide_temporarily(display: Any) -> bool:
    """Hide `display` in every view, while it is still saved as visible.

    Return False, and change nothing, if it is already restricted to certain views.
    """
    if display.GetNumberOfViewNodeIDs():
        return False
    display.AddViewNodeID(_NO_VIEW_ID)
    return True


def undo_temporary_hiding(display: Any) -> None:
    display.RemoveViewNodeID(_NO_VIEW_ID)
