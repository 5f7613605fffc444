"""Markups point lists as landmarks, and back. All state lives in the node, so scenes keep it."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import slicer

from head_landmarks.landmarks import Landmark, Landmarks, Position, as_position
from head_landmarks.record import ControlPoint, from_control_points, position_status, to_description

from .placing import placement_of

POINT_LIST = "vtkMRMLMarkupsFiducialNode"
VOLUME_ROLE = "HeadLandmarksVolume"
BY_HAND = "HeadLandmarks.ByHand"


def _control_point(node: Any, n: int) -> ControlPoint:
    status = node.GetPositionStatusAsString(node.GetNthControlPointPositionStatus(n))
    position = as_position(node.GetNthControlPointPosition(n)) if status == "defined" else None
    return node.GetNthControlPointLabel(n), position, status, node.GetNthControlPointDescription(n)


def read_points(node: Any) -> Landmarks:
    """In the node's own coordinates, which differ from the world's if it has a parent transform."""
    return from_control_points(
        _control_point(node, n) for n in range(node.GetNumberOfControlPoints())
    )


def to_world(node: Any, landmark: Landmark) -> Landmark:
    return _through(node.TransformPointToWorld, landmark)


def from_world(node: Any, landmark: Landmark) -> Landmark:
    return _through(node.TransformPointFromWorld, landmark)


def _through(transform: Any, landmark: Landmark) -> Landmark:
    def move(point: Position) -> list[float]:
        moved = [0.0, 0.0, 0.0]
        transform(point, moved)
        return moved

    return landmark.mapped(move)


def world_points(node: Any) -> Landmarks:
    return Landmarks(to_world(node, landmark) for landmark in read_points(node))


def write_points(node: Any, landmarks: Sequence[Landmark] | Landmarks) -> None:
    """Make the list hold exactly these, touching only what differs."""
    fixed = node.GetFixedNumberOfControlPoints()
    with slicer.util.NodeModify(node):
        node.SetFixedNumberOfControlPoints(False)
        while node.GetNumberOfControlPoints() > len(landmarks):
            node.RemoveNthControlPoint(node.GetNumberOfControlPoints() - 1)
        for n, landmark in enumerate(landmarks):
            if n == node.GetNumberOfControlPoints():
                node.AddControlPoint([0.0, 0.0, 0.0], landmark.name)
            label, position, status, description = _control_point(node, n)
            if label != landmark.name:
                node.SetNthControlPointLabel(n, landmark.name)
            if description != to_description(landmark):
                node.SetNthControlPointDescription(n, to_description(landmark))
            if (position, status) == (landmark.position, position_status(landmark)):
                continue
            if landmark.position is not None:
                node.SetNthControlPointPosition(n, *landmark.position)
            elif position_status(landmark) == "missing":
                node.SetNthControlPointPositionMissing(n)
            else:
                node.UnsetNthControlPointPosition(n)
        node.SetFixedNumberOfControlPoints(fixed)


def volume_of(node: Any) -> Any:
    return node.GetNodeReference(VOLUME_ROLE)


def link(node: Any, volume: Any) -> None:
    node.SetNodeReferenceID(VOLUME_ROLE, volume.GetID())


def all_lists() -> list[Any]:
    return [n for n in slicer.util.getNodesByClass(POINT_LIST) if not n.GetHideFromEditors()]


def list_of(volume: Any, scan_identity: str, *, by_hand: bool = False) -> Any:
    """The volume's own list, or one loaded from a file whose points say that they are its."""
    lists = [node for node in all_lists() if bool(node.GetAttribute(BY_HAND)) == by_hand]
    for node in lists:
        if volume_of(node) is volume:
            return node
    for node in (node for node in lists if volume_of(node) is None):
        count = node.GetNumberOfControlPoints()
        if any(
            f"; scan {scan_identity};" in node.GetNthControlPointDescription(n)
            for n in range(count)
        ):
            return node
    return None


def new_list(volume: Any, name: str) -> Any:
    node = slicer.mrmlScene.AddNewNodeByClass(POINT_LIST, slicer.mrmlScene.GenerateUniqueName(name))
    node.CreateDefaultDisplayNodes()
    display = node.GetDisplayNode()
    display.SetGlyphScale(2.0)
    display.SetTextScale(2.4)
    display.SetOccludedVisibility(True)  # most landmarks lie inside the skull
    display.SetOccludedOpacity(0.45)
    display.SetSelectedColor(0.25, 0.71, 0.94)
    display.SetColor(0.25, 0.71, 0.94)
    if placement := placement_of(volume):
        node.SetAndObserveTransformNodeID(placement.GetID())
    link(node, volume)
    return node
