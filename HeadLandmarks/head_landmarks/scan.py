"""A scan: voxels in their stored type, and where they lie."""

from __future__ import annotations

import hashlib
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from .errors import ScanError
from .geometry import AffineGeometry, Array, Geometry, ZoomedGeometry, affine, box_corners
from .sampling import within

LARGEST_FIELD_MM = 3000.0
LARGEST_FIELD_LITRES = 2500.0


@dataclass(frozen=True, eq=False)
class Scan:
    voxels: Array
    geometry: Geometry

    def __post_init__(self) -> None:
        if self.voxels.ndim != 3 or min(self.voxels.shape) < 2:
            size = " x ".join(map(str, self.voxels.shape[::-1]))
            raise ScanError(f"the image is not a 3D volume (its size is {size})")
        if self.voxels.dtype.kind not in "iuf":
            raise ScanError(f"the voxels are {self.voxels.dtype}, not CT values")
        object.__setattr__(self, "voxels", np.ascontiguousarray(self.voxels))
        steps = self.voxel_steps
        if not np.isfinite(steps).all() or abs(np.linalg.det(steps)) < 1e-12:
            raise ScanError("the scan's spacing or direction is zero or not a number")
        field = np.linalg.norm(steps, axis=1) * self.voxels.shape
        if field.max() > LARGEST_FIELD_MM or field.prod() > LARGEST_FIELD_LITRES * 1e6:
            size = " x ".join(f"{mm:.0f}" for mm in field[::-1])
            raise ScanError(f"the scan spans {size} mm, more than a body: is its spacing in mm?")

    @classmethod
    def from_array(cls, voxels: Array, index_to_ras: Array) -> Scan:
        """`index_to_ras` is a 4 x 4 affine that takes `voxels[a, b, c]` to RAS millimetres."""
        matrix = np.asarray(index_to_ras, float)
        if voxels.ndim == 3 and voxels.flags.f_contiguous:  # as nibabel gives: spare the copy
            voxels, matrix = voxels.T, matrix[:, [2, 1, 0, 3]]
        return cls(voxels, AffineGeometry(matrix))

    @cached_property
    def corners(self) -> Array:
        return self.geometry.to_world(box_corners(self.voxels.shape))

    @cached_property
    def voxel_steps(self) -> Array:
        """Row n is the mean move in RAS for one step along axis n."""
        return (self.corners[[4, 2, 1]] - self.corners[0]) / np.array(self.voxels.shape)[:, None]

    @property
    def spacing(self) -> Array:
        return np.linalg.norm(self.voxel_steps, axis=1)

    @cached_property
    def overview(self) -> Array:
        """About 40 evenly spread voxels along each axis: enough for statistics, at any size."""
        every = [max(1, n // 40) for n in self.voxels.shape]
        return self.voxels[tuple(slice(n // 2, None, n) for n in every)].astype(np.float32)

    @cached_property
    def identity(self) -> str:
        """A short fingerprint of the voxels and their place, which holds nothing personal."""
        digest = hashlib.sha256(self.overview.tobytes())
        # Whole millimetres, cut at an odd fraction, on which no reader's rounding falls.
        place = np.floor(self.corners + 0.1372).astype(int).tolist()
        digest.update(repr((self.voxels.shape, place)).encode())
        return digest.hexdigest()[:12]

    def zoomed(self, zoom: float) -> Scan:
        if zoom == 1:
            return self
        if isinstance(self.geometry, AffineGeometry):
            return Scan.from_array(self.voxels, affine(zoom * np.eye(3)) @ self.geometry.matrix)
        return Scan(self.voxels, ZoomedGeometry(self.geometry, zoom))

    def contains(self, points: Array) -> Array:
        return within(self.geometry.to_index(points), self.voxels.shape)

    def nearest_inside(self, points: Array) -> Array:
        """A point beyond the scan's end is moved just into its last voxel."""
        indices = self.geometry.to_index(points).clip(-0.45, np.array(self.voxels.shape) - 0.55)
        return np.where(self.contains(points)[:, None], points, self.geometry.to_world(indices))

    def depth(self, points: Array) -> Array:
        """How many mm each point lies from the scan's nearest end; negative beyond it."""
        half = np.array(self.voxels.shape) / 2
        return ((half - np.abs(self.geometry.to_index(points) + 0.5 - half)) * self.spacing).min(1)
