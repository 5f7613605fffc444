"""Affines, and the mappings from RAS millimetres to voxel indices.

Points are (N, 3) arrays. Indices are in the order of the voxel array's axes.
"""

from __future__ import annotations

import itertools
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Protocol

import numpy as np
from numpy.typing import ArrayLike, NDArray

Array = NDArray[Any]
Shape = tuple[int, ...]


def affine(linear: ArrayLike, offset: ArrayLike = 0.0) -> Array:
    matrix = np.eye(4)
    matrix[:3, :3] = linear
    matrix[:3, 3] = offset
    return matrix


def apply(matrix: Array, points: Array) -> Array:
    """Map points. float32 stays float32, and each column of the result is contiguous."""
    if points.dtype == np.float32:
        matrix = matrix.astype(np.float32)
    mapped = matrix[:3, :3] @ points.T
    mapped += matrix[:3, 3:]
    return mapped.T


def scale_of(matrix: Array) -> float:
    """The mean factor by which an affine stretches lengths."""
    (a, b, c), (d, e, f), (g, h, i) = matrix[:3, :3].tolist()  # numpy's own is ten times slower
    return abs(a * (e * i - f * h) - b * (d * i - f * g) + c * (d * h - e * g)) ** (1 / 3)


def rotation(vector: Array) -> Array:
    """The rotation about `vector` by its length in radians."""
    angle = float(np.linalg.norm(vector))
    x, y, z = vector / max(angle, 1e-12)
    cross = np.array([[0, -z, y], [z, 0, -x], [-y, x, 0]])
    return np.eye(3) + np.sin(angle) * cross + (1 - np.cos(angle)) * cross @ cross


def nearest_rotation(matrix: Array) -> Array:
    u, _, vt = np.linalg.svd(matrix[:3, :3])
    return u * [1, 1, np.linalg.det(u @ vt)] @ vt


def box_corners(shape: Shape) -> Array:
    return np.array(list(itertools.product(*[(-0.5, n - 0.5) for n in shape])))


class Geometry(Protocol):
    """Where a scan's voxels lie."""

    def to_index(self, points: Array) -> Array: ...

    def to_world(self, indices: Array) -> Array: ...


@dataclass(frozen=True, eq=False)
class AffineGeometry:
    """Any spacing, axis order, direction and shear."""

    matrix: Array
    """Index to RAS."""

    @cached_property
    def _inverse(self) -> Array:
        return np.linalg.inv(self.matrix)

    def to_index(self, points: Array) -> Array:
        return apply(self._inverse, points)

    def to_world(self, indices: Array) -> Array:
        return apply(self.matrix, indices)


@dataclass(frozen=True, eq=False)
class ZoomedGeometry:
    """Another geometry, magnified about the origin."""

    inner: Geometry
    zoom: float

    def to_index(self, points: Array) -> Array:
        return self.inner.to_index(points / self.zoom)

    def to_world(self, indices: Array) -> Array:
        return self.inner.to_world(indices) * self.zoom


class StackGeometry:
    """Parallel slices along axis 0, each at its own origin: gantry tilt and uneven gaps."""

    def __init__(self, origins: Array, row_step: Array, column_step: Array) -> None:
        """`row_step` and `column_step` are the moves in RAS for one step along axes 1 and 2."""
        normal = np.cross(row_step, column_step)
        normal *= np.sign(normal @ (origins[-1] - origins[0])) / np.linalg.norm(normal)
        self._from_frame = affine(np.column_stack([normal, row_step, column_step]))
        self._to_frame = np.linalg.inv(self._from_frame)
        # One more slice at each end carries the first and last gap on outside the scan.
        far = 1e4
        knots = apply(self._to_frame, origins)
        self._knots = np.vstack(
            [
                knots[0] + far * (knots[0] - knots[1]),
                knots,
                knots[-1] + far * (knots[-1] - knots[-2]),
            ]
        )
        self._slices = np.r_[-far, np.arange(len(origins)), len(origins) - 1 + far]

    def to_index(self, points: Array) -> Array:
        index = apply(self._to_frame, points)
        height = index[:, 0].copy()
        index[:, 0] = np.interp(height, self._knots[:, 0], self._slices)
        for axis in (1, 2):
            index[:, axis] -= np.interp(height, self._knots[:, 0], self._knots[:, axis])
        return index

    def to_world(self, indices: Array) -> Array:
        frame = np.column_stack([np.interp(indices[:, 0], self._slices, k) for k in self._knots.T])
        frame[:, 1:] += indices[:, 1:]
        return apply(self._from_frame, frame)
