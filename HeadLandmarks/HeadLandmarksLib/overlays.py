"""The skull, a heatmap and the atlas's expected positions: helper nodes that are never saved."""

from __future__ import annotations

from typing import Any

import numpy as np
import slicer
import vtk
from slicer.i18n import tr as _
from vtk.util.numpy_support import numpy_to_vtk

from head_landmarks.atlas import AtlasFit
from head_landmarks.errors import HeadLandmarksError
from head_landmarks.geometry import Array, affine, apply
from head_landmarks.intensity import check_intensities
from head_landmarks.landmarks import Landmarks
from head_landmarks.model import Model
from head_landmarks.predictors import sample_grid
from head_landmarks.regions import Heat, centred_grid

from .point_lists import POINT_LIST
from .tasks import Step, Task
from .transient_nodes import (
    add_transient_copy,
    add_transient_node,
    hide_temporarily,
    remove_node,
    undo_temporary_hiding,
)
from .viewing import composite_nodes
from .volume_nodes import fill_volume, in_scene, scan_of

_SKULL_MM = 1.5
_SKULL_SHAPE = (160, 168, 136)


def fit_of(landmarks: Landmarks, model: Model) -> AtlasFit:
    slots = landmarks.slots()
    rows = [
        landmarks[slots[name]].position if name in slots else None
        for name in model.landmark_set.names
    ]
    points = np.array([row or (0.0, 0.0, 0.0) for row in rows])
    fit = model.fit(points, np.array([float(bool(row)) for row in rows]))
    if fit is None:
        raise HeadLandmarksError(_("too few points are placed to fit the atlas"))
    return fit


class Overlays:
    def __init__(self) -> None:
        self._nodes: dict[str, Any] = {}
        self._labelled_display: Any = None
        """The point list's display node, while a copy without labels is shown in its place."""

    def _node(self, role: str, kind: str) -> Any:
        if not in_scene(self._nodes.get(role)):
            self._nodes[role] = add_transient_node(kind, role)
        return self._nodes[role]

    def hide(self, *roles: str) -> None:
        for role in roles:
            remove_node(self._nodes.pop(role, None))

    def restore_labels(self) -> None:
        display, self._labelled_display = self._labelled_display, None
        if display is not None:
            undo_temporary_hiding(display)
        self.hide("unlabelled points")

    def hide_labels(self, points: Any) -> None:
        display = points.GetDisplayNode()
        if display and display.GetPointLabelsVisibility() and hide_temporarily(display):
            self._labelled_display = display
            copy = add_transient_copy(display, "unlabelled points")
            self._nodes["unlabelled points"] = copy
            copy.SetPointLabelsVisibility(False)
            points.AddAndObserveDisplayNodeID(copy.GetID())

    def show_heatmap(self, heat: Heat, index: int) -> None:
        is_new = not in_scene(self._nodes.get("heatmap"))
        node = self._node("heatmap", "vtkMRMLScalarVolumeNode")
        values = heat.maps[index] / max(heat.maps[index].max(), 1e-9)
        fill_volume(node, values.astype(np.float32), heat.grids[index])
        display = node.GetDisplayNode()
        display.SetAndObserveColorNodeID("vtkMRMLColorTableNodeIron")
        display.SetAutoWindowLevel(False)
        display.SetWindowLevelMinMax(0, 1)
        display.SetThreshold(0.05, 2)
        display.SetApplyThreshold(True)
        if is_new:  # on a layer of its own, since the user's foreground and its opacity are saved
            for composite in composite_nodes():
                layer = composite.Layer_Last + composite.GetNumberOfAdditionalLayers()
                composite.SetNthLayerVolumeID(layer, node.GetID())
                composite.SetNthLayerOpacity(layer, 0.5)

    def show_atlas(self, expected: Array) -> None:
        node = self._node("atlas", POINT_LIST)
        slicer.util.updateMarkupsControlPointsFromArray(node, expected)
        node.SetLocked(True)
        display = node.GetDisplayNode()
        display.SetGlyphTypeFromString("Cross2D")
        display.SetPointLabelsVisibility(False)
        display.SetSelectedColor(1.0, 0.9, 0.2)

    def show_skull(self, volume: Any, fit: AtlasFit) -> Task[None]:
        """Through the detector's sampler, so that it lies right under any transform."""
        ct = check_intensities(scan_of(volume))
        steps = np.eye(3)[:, ::-1] * _SKULL_MM
        grid = fit.from_atlas @ centred_grid(steps, np.array([0.0, -32.0, 5.0]), _SKULL_SHAPE)
        hu = np.empty(_SKULL_SHAPE, np.float32)
        for top in range(0, len(hu), 8):
            slab = hu[top : top + 8]
            slab[:] = sample_grid(ct, grid @ affine(np.eye(3), [top, 0, 0]), slab.shape)[0]
            yield Step(_("Drawing the skull…"), top / len(hu))

        image, surface = vtk.vtkImageData(), vtk.vtkFlyingEdges3D()
        image.SetDimensions(hu.shape[::-1])
        image.GetPointData().SetScalars(numpy_to_vtk(hu.reshape(-1)))
        surface.SetInputData(image)
        surface.SetValue(0, min(220.0, ct.limits[1] - 1))
        surface.ComputeScalarsOff()
        surface.Update()
        yield Step()
        placed, transform = vtk.vtkTransformPolyDataFilter(), vtk.vtkTransform()
        transform.SetMatrix(grid[:, [2, 1, 0, 3]].ravel())
        placed.SetInputData(surface.GetOutput())
        placed.SetTransform(transform)
        placed.Update()
        node = self._node("skull", "vtkMRMLModelNode")
        node.SetAndObservePolyData(placed.GetOutput())
        node.SetSelectable(False)
        node.GetDisplayNode().SetColor(0.93, 0.88, 0.78)

        centre, eye = apply(fit.from_atlas, np.array([[0.0, -20, 10], [-200, 430, 30]]))
        for camera in slicer.util.getNodesByClass("vtkMRMLCameraNode"):
            camera.SetFocalPoint(*centre)
            camera.SetPosition(*eye)
            camera.SetViewUp(*fit.from_atlas[:3, 2])
            camera.ResetClippingRange()
