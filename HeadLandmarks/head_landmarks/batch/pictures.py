"""Three projections of the head, upright, for the report."""

from __future__ import annotations

import numpy as np

from ..formats.png import as_png
from ..geometry import Array, affine, apply
from ..intensity import HounsfieldScan
from ..regions import centred_grid, lattice
from ..sampling import within

SIDE = 68
_PIXEL_MM = 3.4
_SLAB = 4  # planes sampled at once, which stay in the processor's cache

VIEWS = ((0, 2), (1, 2), (0, 1))
"""The cube's axes that run across and down each view: from the front, the left and below."""


def _density(ct: HounsfieldScan, points: Array) -> Array:
    """Of the nearest voxels: bone, over a faint body."""
    voxels, indices = ct.scan.voxels, ct.scan.geometry.to_index(points)
    i, j, k = (indices.T + 0.5).astype(np.intp)
    hu = ct.to_hu(voxels.take((i * voxels.shape[1] + j) * voxels.shape[2] + k, mode="clip"))
    top = min(ct.limits[1], 1200)
    bone = np.fmin(np.fmax(hu - top / 2 * ct.windowed, 0) / top, 1)
    bone += np.float32(0.04) * (hu > max(ct.limits[0], -500))
    return bone * within(indices, voxels.shape)


def projections(ct: HounsfieldScan, from_atlas: Array) -> tuple[bytes, Array]:
    """A PNG of the three views side by side, and the affine from RAS to the cube's pixels."""
    shape = (SIDE,) * 3
    grid = from_atlas @ centred_grid(-_PIXEL_MM * np.eye(3), np.array([0.0, -28.0, 20.0]), shape)
    slab = lattice((_SLAB, SIDE, SIDE))
    parts = [
        _density(ct, apply(grid @ affine(np.eye(3), [n, 0, 0]), slab))
        for n in range(0, SIDE, _SLAB)
    ]
    cube = np.concatenate(parts).reshape(shape)
    # Summed like a radiograph: a maximum would show little but the vault.
    views = [cube.sum(3 - across - down).T for across, down in VIEWS]
    picture = np.hstack([np.minimum(v / max(np.quantile(v, 0.995), 1e-6), 1) ** 0.8 for v in views])
    return as_png(picture), np.linalg.inv(grid)
