"""A regular grid for a scan that has none, where one is needed: to show it, or to train on it."""

from __future__ import annotations

import numpy as np

from .geometry import AffineGeometry, Array, affine
from .regions import lattice
from .sampling import trilinear
from .scan import Scan


def on_regular_grid(scan: Scan) -> tuple[Array, Array]:
    """Voxels and an index-to-RAS affine. Uneven slices are interpolated; a tilt stays a shear."""
    if isinstance(scan.geometry, AffineGeometry):
        return scan.voxels, scan.geometry.matrix
    origins = scan.geometry.to_world(np.outer(np.arange(len(scan.voxels)), [1.0, 0, 0]))
    gap = max(np.linalg.norm(np.diff(origins, axis=0), axis=1).min(), 1.0)
    count = max(2, round(np.linalg.norm(origins[-1] - origins[0]) / gap) + 1)
    steps = np.vstack([(origins[-1] - origins[0]) / (count - 1), scan.voxel_steps[1:]])
    voxels = np.empty((count, *scan.voxels.shape[1:]), scan.voxels.dtype)
    pixels = lattice((1, *voxels.shape[1:]))
    for n in range(count):
        # Slices are parallel, so one shift takes a whole new slice into the old indices.
        shift = scan.geometry.to_index((origins[0] + n * steps[0])[None]).astype(np.float32)
        voxels[n] = trilinear(scan.voxels, pixels + shift).reshape(voxels.shape[1:])
    return voxels, affine(steps.T, origins[0])
