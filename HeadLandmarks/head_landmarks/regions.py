"""The grids that a predictor looks through, and the heat that it draws on them."""

from __future__ import annotations

from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from .geometry import Array, Shape, affine, apply, scale_of

IDENTITY = np.eye(3)
MIRROR = np.diag([-1.0, 1.0, 1.0, 1.0])
"""The atlas is symmetric about x = 0."""


@lru_cache(maxsize=8)
def lattice(shape: Shape) -> Array:
    """Every index of a grid in C order, as read-only points."""
    points = np.indices(shape, np.float32).reshape(3, -1).T
    points.flags.writeable = False
    return points


def centred_grid(steps: Array, centre: Array, shape: Shape) -> Array:
    """The affine of a grid around `centre` whose axes are the columns of `steps`."""
    return affine(steps, centre - steps @ ((np.array(shape) - 1) / 2))


@dataclass(frozen=True)
class Regions:
    """Grids of one shape. Each asks for its wanted landmark; without any, for all."""

    grids: Array
    """(B, 4, 4): index to RAS."""
    shape: Shape
    wanted: Array | None = None
    """(B,): the landmark sought, as it appears in the grid. A mirrored grid shows its partner."""
    atlas_grids: Array | None = None
    """(B, 4, 4): index to atlas millimetres, mirrored along with the grid."""
    spheres: tuple[Array, float] | None = None
    """Centres in RAS and a radius. If given, only the heat within them is needed."""

    @classmethod
    def around(cls, points: Array, voxel_mm: float, pose: Array = IDENTITY) -> Regions:
        """One grid along the axes of `pose` that holds all the points."""
        along = points @ pose
        low, high = along.min(0), along.max(0)
        shape = tuple(max(24, 8 * int(np.ceil(mm / voxel_mm / 8))) for mm in high - low)
        return cls(centred_grid(pose * voxel_mm, pose @ (low + high) / 2, shape)[None], shape)

    @property
    def stage(self) -> str:
        return "coarse" if self.atlas_grids is None else "fine"

    def needed(self) -> Array:
        """The voxels of the first grid that lie in a sphere."""
        if self.spheres is None:
            return np.ones(self.shape, bool)
        (centres, radius), mask = self.spheres, np.zeros(self.shape, bool)
        x, y, z = np.ogrid[tuple(map(slice, self.shape))]
        for a, b, c in apply(np.linalg.inv(self.grids[0]), centres):
            across = (radius / scale_of(self.grids[0])) ** 2 - (x - a) ** 2 - (y - b) ** 2
            mask |= (z - c) ** 2 <= across
        return mask


@dataclass(frozen=True)
class Detections:
    positions: Array
    certainty: Array
    """In [0, 1]."""
    spread: Array
    """The heat's root-mean-square distance from the position, in mm."""

    def weights(self, seen: float) -> Array:
        """Each landmark's weight in the atlas fit: its certainty, or 0 if it was hardly seen."""
        return np.where(self.certainty > 0.3 * seen, self.certainty, 0.0)


@dataclass(frozen=True)
class Heat:
    """One heatmap per landmark, scaled so that the sum around a peak is its certainty."""

    maps: Array
    """(L, x, y, z)."""
    grids: Array
    """(L, 4, 4): index to RAS."""
    reach: int
    """How many cells to each side of the hottest count as its peak."""

    def around(self, centres: Array, size: int) -> Heat:
        """Only a cube of each map."""
        sizes, maps, grids = np.minimum(size, self.maps.shape[1:]), [], []
        for values, grid, centre in zip(self.maps, self.grids, centres, strict=True):
            first = np.round(apply(np.linalg.inv(grid), centre[None])[0] - (sizes - 1) / 2)
            first = first.clip(0, values.shape - sizes).astype(int)
            maps.append(values[tuple(map(slice, first, first + sizes))])
            grids.append(grid @ affine(IDENTITY, first))
        return Heat(np.stack(maps), np.stack(grids), self.reach)

    def decode(self, centres: Array | None = None, radius: float = np.inf) -> Detections:
        """Each map's hottest peak, or its hottest within `radius` mm of its centre."""
        count, shape = len(self.maps), self.maps.shape[1:]
        flat = self.maps.reshape(count, -1)
        hottest = flat.argmax(1)
        if centres is not None:
            cells = lattice(shape)
            peaks = (
                np.einsum("lxa,la->lx", self.grids[:, :3, :3], cells[hottest])
                + self.grids[:, :3, 3]
            )
            for n in np.flatnonzero(np.linalg.norm(peaks - centres, axis=1) > radius):
                near = np.linalg.norm(apply(self.grids[n], cells) - centres[n], axis=1) <= radius
                hottest[n] = np.where(near, flat[n], -1).argmax()

        offsets = lattice((2 * self.reach + 1,) * 3).astype(int) - self.reach
        cells = np.stack(np.unravel_index(hottest, shape), 1)[:, None] + offsets
        on_grid = ((cells >= 0) & (cells < shape)).all(2)
        places = np.ravel_multi_index(tuple(np.moveaxis(cells, 2, 0)), shape, mode="clip")
        heat = (np.take_along_axis(flat, places, 1).astype(float) + 1e-30) * on_grid
        mass = heat.sum(1)
        share = heat / mass[:, None]
        points = cells @ self.grids[:, :3, :3].transpose(0, 2, 1) + self.grids[:, None, :3, 3]
        positions = np.einsum("lc,lcx->lx", share, points)
        variance = (share * ((points - positions[:, None]) ** 2).sum(2)).sum(1)
        return Detections(positions, np.minimum(mass, 1.0), np.sqrt(variance))
