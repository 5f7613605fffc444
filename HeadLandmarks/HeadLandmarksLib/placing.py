"""Moving a scan and its points by a transform node. The voxels are never touched."""

from __future__ import annotations

from typing import Any

import numpy as np
import slicer
from slicer.i18n import tr as _

from head_landmarks.errors import HeadLandmarksError
from head_landmarks.geometry import Array

_OURS = "HeadLandmarks.Placement"


def _topmost(node: Any) -> Any:
    """The last of the node and its parent transforms that is not ours."""
    while (parent := node.GetParentTransformNode()) and not parent.GetAttribute(_OURS):
        node = parent
    return node


def placement_of(volume: Any) -> Any:
    return _topmost(volume).GetParentTransformNode()


def place(volume: Any, points: Any, move: Array, name: str, *, still: Any = None) -> Any:
    """Move both in the world by `move`, on top of any transforms, and return our transform node.

    `still` is a point list that must not move along.
    """
    tops = [_topmost(node) for node in (volume, points)]
    node = placement_of(volume)
    if node and (
        node.GetParentTransformNode() or tops[1].GetParentTransformNode() not in (None, node)
    ):
        raise HeadLandmarksError(_("other transforms now lie on top of ours; harden them first"))
    if still and (_topmost(still) in tops or (node and placement_of(still) is node)):
        raise HeadLandmarksError(_("both point lists hang under one transform, and move together"))
    if node is None:
        node = slicer.mrmlScene.AddNewNodeByClass("vtkMRMLLinearTransformNode")
        node.SetAttribute(_OURS, "1")
    before = slicer.util.arrayFromTransformMatrix(node)
    if tops[1].GetParentTransformNode() is None and placement_of(volume):
        # The list was made in the world after the volume had moved.
        points.ApplyTransformMatrix(slicer.util.vtkMatrixFromArray(np.linalg.inv(before)))
    node.SetName(f"{volume.GetName()}_{name}")
    slicer.util.updateTransformMatrixFromArray(node, move @ before)
    for top in tops:
        top.SetAndObserveTransformNodeID(node.GetID())
    return node
