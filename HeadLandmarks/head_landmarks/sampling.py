"""The one sampler: trilinear values straight from the stored voxels."""

from __future__ import annotations

import numpy as np

from .geometry import Array


def within(indices: Array, shape: tuple[int, ...]) -> Array:
    """Whether each index lies in a voxel, the outer half of the border voxels included."""
    along, ends = indices.T, np.array(shape, indices.dtype)[:, None] - 0.5
    return ((along >= -0.5) & (along <= ends)).all(0)


def trilinear(
    voxels: Array, indices: Array, limits: tuple[float, float] | None = None, shift: float = 0.0
) -> Array:
    """Interpolate a C-contiguous volume, repeating its border.

    Voxels are shifted and then held to `limits` *before* they are mixed, and NaN takes the lower
    limit. So scanner padding never bleeds into its neighbours, and HU + 1024 rounds as HU does.
    """
    _, rows, columns = voxels.shape
    last = np.array(voxels.shape, np.float32)[:, None] - 1
    # Just short of the last voxel, so that each has a next one. fmax turns NaN into 0 as well.
    fractions = np.fmax(indices.T, 0, dtype=np.float32, order="C")
    np.minimum(fractions, np.nextafter(last, 0), out=fractions)
    below = np.floor(fractions)
    fractions -= below
    first = (np.array([rows * columns, columns, 1.0]) @ below).astype(np.intp)

    flat = voxels.reshape(-1)
    stored = np.empty((8, len(indices)), voxels.dtype)
    for corner in range(8):
        offset = ((corner >> 2) * rows + (corner >> 1 & 1)) * columns + (corner & 1)
        flat[offset:].take(first, out=stored[corner], mode="wrap")  # the mode that checks least
    values = stored.astype(np.float32, copy=False)
    if shift:
        values += np.float32(shift)
    if limits is not None:
        if voxels.dtype.kind == "f":
            np.fmax(values, limits[0], out=values)
        values.clip(*limits, out=values)

    for fraction in fractions:
        values, above = values[: len(values) // 2], values[len(values) // 2 :]
        above -= values
        above *= fraction
        values += above
    return values[0]
