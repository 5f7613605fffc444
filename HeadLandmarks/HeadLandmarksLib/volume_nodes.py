"""Volume nodes as scans, and back."""

from __future__ import annotations

from typing import Any

import numpy as np
import slicer
import vtk
from slicer.i18n import tr as _
from vtk.util.numpy_support import numpy_to_vtk, vtk_to_numpy

from head_landmarks.errors import ScanError
from head_landmarks.geometry import AffineGeometry, Array, apply
from head_landmarks.scan import Scan
from head_landmarks.warped_geometry import geometry_from_lattice, lattice_indices

_KJI = [2, 1, 0, 3]  # numpy's axes are Slicer's in reverse


def scan_of(volume: Any, *, in_world: bool = True) -> Scan:
    """The node's own voxels, not a copy, placed in world coordinates through all its parents."""
    if (
        volume is None
        or volume.GetImageData() is None
        or not volume.GetImageData().GetNumberOfPoints()
    ):
        raise ScanError(_("choose a volume that holds a scan"))
    if volume.IsA("vtkMRMLLabelMapVolumeNode"):
        raise ScanError(_("this volume is a label map, and the model is for CT"))
    image = volume.GetImageData()
    if image.GetNumberOfScalarComponents() != 1:
        raise ScanError(_("this volume is a colour picture or has several values per voxel"))
    voxels = vtk_to_numpy(image.GetPointData().GetScalars()).reshape(image.GetDimensions()[::-1])

    matrix = vtk.vtkMatrix4x4()
    volume.GetIJKToRASMatrix(matrix)
    to_local = slicer.util.arrayFromVTKMatrix(matrix)[:, _KJI]
    local = Scan(voxels, AffineGeometry(to_local))
    parent = volume.GetParentTransformNode()
    if parent is None or not in_world:
        return local
    if parent.IsTransformToWorldLinear():
        parent.GetMatrixTransformToWorld(matrix)
        return Scan(voxels, AffineGeometry(slicer.util.arrayFromVTKMatrix(matrix) @ to_local))

    transform, nodes, world = vtk.vtkGeneralTransform(), vtk.vtkPoints(), vtk.vtkPoints()
    parent.GetTransformToWorld(transform)
    nodes.SetData(
        numpy_to_vtk(np.ascontiguousarray(apply(to_local, lattice_indices(voxels.shape))), True)
    )
    world.SetDataTypeToDouble()
    transform.TransformPoints(nodes, world)
    return Scan(voxels, geometry_from_lattice(voxels.shape, vtk_to_numpy(world.GetData())))


def fill_volume(volume: Any, voxels: Array, index_to_ras: Array) -> None:
    volume.SetIJKToRASMatrix(slicer.util.vtkMatrixFromArray(index_to_ras[:, _KJI]))
    slicer.util.updateVolumeFromArray(volume, voxels)
    volume.CreateDefaultDisplayNodes()


def in_scene(node: Any) -> bool:
    return node is not None and bool(slicer.mrmlScene.IsNodePresent(node))
