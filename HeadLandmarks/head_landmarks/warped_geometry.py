"""A scan under a non-linear transform, known by where a lattice of its voxels lands."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from .geometry import Array, Geometry, Shape, StackGeometry
from .regions import lattice
from .sampling import trilinear

NODES_ACROSS = 17
_NEGLIGIBLE_MM = 0.05


def lattice_indices(shape: Shape) -> Array:
    """Voxel indices of a lattice that has every slice, since slice gaps change abruptly."""
    nodes = (shape[0], NODES_ACROSS, NODES_ACROSS)
    return lattice(nodes) * ((np.array(shape) - 1) / (np.array(nodes) - 1))


@dataclass(frozen=True, eq=False)
class _Warped:
    stack: StackGeometry
    shifts: Array
    """(3, slices, nodes, nodes): from where the stack puts a node to where it lies."""
    per_index: Array

    def _shift(self, indices: Array) -> Array:
        return np.stack([trilinear(along, indices * self.per_index) for along in self.shifts]).T

    def to_world(self, indices: Array) -> Array:
        return self.stack.to_world(indices) + self._shift(indices)

    def to_index(self, points: Array) -> Array:
        indices = self.stack.to_index(points)
        for _ in range(12):
            before, indices = indices, self.stack.to_index(points - self._shift(indices))
            if np.abs(indices - before).max(initial=0) < 0.05:
                break
        return indices


def geometry_from_lattice(shape: Shape, world: Array) -> Geometry:
    """`world` holds the RAS position of each of `lattice_indices(shape)`.

    DICOM's tilt and gaps, the usual cause of such a transform, come out as a plain stack.
    """
    nodes = world.reshape(shape[0], NODES_ACROSS, NODES_ACROSS, 3)
    row_step = (nodes[:, -1] - nodes[:, 0]).mean((0, 1)) / (shape[1] - 1)
    column_step = (nodes[:, :, -1] - nodes[:, :, 0]).mean((0, 1)) / (shape[2] - 1)
    to_centre = (row_step * (shape[1] - 1) + column_step * (shape[2] - 1)) / 2
    stack = StackGeometry(nodes.mean((1, 2)) - to_centre, row_step, column_step)
    shifts = world - stack.to_world(lattice_indices(shape))
    if np.abs(shifts).max() < _NEGLIGIBLE_MM:
        return stack
    per_index = (np.array(nodes.shape[:3]) - 1) / (np.array(shape) - 1)
    planes = np.ascontiguousarray(shifts.T, np.float32).reshape(3, *nodes.shape[:3])
    return _Warped(stack, planes, per_index.astype(np.float32))
