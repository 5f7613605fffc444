"""The decision forest of O'Neil et al. (2018). A feature is computed when a tree asks for it.

A feature is seven small integers: its kind, an offset in voxels and a box size.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numba
import numpy as np

from .cores import in_parallel
from .geometry import Array, affine, scale_of
from .intensity import HounsfieldScan
from .predictors import sample_grid
from .regions import Heat, Regions

HU, ATLAS, HOG = 0, 1, 4
"""Kinds of feature. An axis is added to `ATLAS`, and an orientation to `HOG`."""
ORIENTATIONS = 12
REACH_MM = 50.0
FEWEST_TREES = 5
CLEAR = 0.9
"""Once the fewest trees have voted, a voxel that is background with this share needs no more."""

compiled = numba.njit(nogil=True, cache=True)


class Trees(NamedTuple):
    """All trees' nodes in one set of arrays. A child always comes after its parent."""

    roots: Array
    features: Array
    thresholds: Array
    children: Array
    """(nodes, 2): where to go at or under the threshold, and over it. Leaves have 0."""
    starts: Array
    """Node n's votes are `starts[n]` up to `starts[n + 1]`. The background's are left out."""
    landmarks: Array
    shares: Array

    def check(self, landmarks: int, reach: int) -> None:
        """Compiled code checks no index, so a damaged file must not get that far."""
        count, inner = len(self.features), self.children[:, 0] > 0
        kinds, low, size = (
            self.features[:, 0],
            self.features[:, 1:4].astype(int),
            self.features[:, 4:],
        )
        if not (
            all(
                a.dtype.kind == "i"
                for a in (self.roots, self.features, self.children, self.starts, self.landmarks)
            )
            and (self.features.shape, self.children.shape) == ((count, 7), (count, 2))
            and (self.thresholds.shape, self.starts.shape) == ((count,), (count + 1,))
            and self.landmarks.shape == self.shares.shape == (self.starts.max(),)
            and self.roots.min() >= 0 <= self.starts.min()
            and max(self.roots.max(), self.children.max()) < count
            and (self.children[inner] > np.flatnonzero(inner)[:, None]).all()
            and ((self.landmarks >= 0) & (self.landmarks < landmarks)).all()
            and ((kinds >= 0) & (kinds < HOG + ORIENTATIONS)).all()
            and ((low >= -reach) & (size > 0) & (low + size <= reach + 1)).all()
        ):
            raise ValueError("its trees don't hold together")


class Image(NamedTuple):
    """A grid with a margin of the features' reach."""

    hu: Array
    sums: Array
    """How many gradients of each orientation lie below each corner; empty without HOG."""
    to_atlas: Array


def reach_of(voxel_mm: float) -> int:
    return int(REACH_MM / voxel_mm + 1e-6)


@compiled
def _orientation_sums(hu: Array) -> Array:
    """Signed, and not weighted by size. The orientations are the corners of an icosahedron."""
    nx, ny, nz = hu.shape
    # Sixteen bits wrap round, but any box's count fits them and so comes out right.
    sums = np.zeros((nx + 1, ny + 1, nz + 1, ORIENTATIONS), np.uint16)
    line = np.zeros(ORIENTATIONS, np.uint16)
    for x in range(nx):
        for y in range(ny):
            line[:] = 0
            for z in range(nz):
                a = float(hu[min(x + 1, nx - 1), y, z]) - hu[max(x - 1, 0), y, z]
                b = float(hu[x, min(y + 1, ny - 1), z]) - hu[x, max(y - 1, 0), z]
                c = float(hu[x, y, min(z + 1, nz - 1)]) - hu[x, y, max(z - 1, 0)]
                best, orientation = 0.0, -1
                for n, (u, v) in enumerate(((a, b), (b, c), (c, a))):
                    if abs(u) + 1.618 * abs(v) > best:
                        best, orientation = abs(u) + 1.618 * abs(v), 4 * n + 2 * (u > 0) + (v > 0)
                if orientation >= 0:
                    line[orientation] += 1
                for n in range(ORIENTATIONS):
                    beside = sums[x, y + 1, z + 1, n] + sums[x + 1, y, z + 1, n]
                    sums[x + 1, y + 1, z + 1, n] = line[n] + beside - sums[x, y, z + 1, n]
    return sums


def grown(ct: HounsfieldScan, regions: Regions) -> Array:
    """HU on the regions' grid and its margin."""
    reach = reach_of(scale_of(regions.grids[0]))
    shape = tuple(n + 2 * reach for n in regions.shape)
    return sample_grid(ct, regions.grids[0] @ affine(np.eye(3), -reach), shape)[0].astype(np.int16)


def image_of(hu: Array, regions: Regions, hog: bool) -> Image:
    reach = reach_of(scale_of(regions.grids[0]))
    to_atlas = np.zeros((4, 4)) if regions.atlas_grids is None else regions.atlas_grids[0]
    sums = _orientation_sums(hu) if hog else np.zeros((0, 0, 0, 0), np.uint16)
    return Image(hu, sums, to_atlas @ affine(np.eye(3), -reach))


@numba.njit(inline="always")
def _value(image: Image, features: Array, n: int, x: int, y: int, z: int) -> np.float32:
    kind = features[n, 0]
    x, y, z = x + features[n, 1], y + features[n, 2], z + features[n, 3]
    if kind == HU:
        return np.float32(image.hu[x, y, z])
    if kind < HOG:
        to, axis = image.to_atlas, kind - ATLAS
        return np.float32(to[axis, 0] * x + to[axis, 1] * y + to[axis, 2] * z + to[axis, 3])
    s, k = image.sums, kind - HOG
    u, v, w = x + features[n, 4], y + features[n, 5], z + features[n, 6]
    plus = np.int64(s[u, v, w, k]) + s[u, y, z, k] + s[x, v, z, k] + s[x, y, w, k]
    minus = np.int64(s[x, y, z, k]) + s[x, v, w, k] + s[u, y, w, k] + s[u, v, z, k]
    return np.float32((plus - minus) & 0xFFFF)


@compiled
def tabulate(image: Image, features: Array, voxels: Array, table: Array) -> None:
    """For training: fill `table`, (features, voxels)."""
    for n in range(len(features)):
        for m in range(len(voxels)):
            table[n, m] = _value(image, features, n, voxels[m, 0], voxels[m, 1], voxels[m, 2])


@compiled
def _vote(image: Image, trees: Trees, voxels: Array, landmarks: int) -> Array:
    votes = np.zeros((len(voxels), landmarks), np.float32)
    for m in range(len(voxels)):
        x, y, z, asked, total = voxels[m, 0], voxels[m, 1], voxels[m, 2], 0, 0.0
        for node in trees.roots:
            while trees.children[node, 0] > 0:
                over = _value(image, trees.features, node, x, y, z) > trees.thresholds[node]
                node = trees.children[node, int(over)]
            for n in range(trees.starts[node], trees.starts[node + 1]):
                votes[m, trees.landmarks[n]] += trees.shares[n]
                total += trees.shares[n]
            asked += 1
            if asked >= FEWEST_TREES and total < (1 - CLEAR) * asked:
                break
        votes[m] /= asked
    return votes


@dataclass(frozen=True)
class ForestPredictor:
    forests: Mapping[str, Trees]
    landmarks: int

    def __call__(self, ct: HounsfieldScan, regions: Regions) -> Heat:
        """Scans every second voxel, and then all that lie near a maximum."""
        trees, reach = self.forests[regions.stage], reach_of(scale_of(regions.grids[0]))
        image = image_of(grown(ct, regions), regions, bool((trees.features[:, 0] >= HOG).any()))
        heat = np.zeros((self.landmarks, *regions.shape), np.float32)

        def scan(voxels: Array) -> Array:
            parts = in_parallel(
                lambda part: _vote(image, trees, part + reach, self.landmarks),
                np.array_split(np.ascontiguousarray(voxels), 16),
            )
            heat[:, *voxels.T] = votes = np.concatenate(parts).T
            return votes

        needed = regions.needed()
        sparse = 2 * np.argwhere(needed[::2, ::2, ::2])
        votes = scan(sparse)
        peaks = sparse[(votes > 0.6 * votes.max(1, keepdims=True, initial=0)).any(0)]
        near = np.zeros(regions.shape, bool)
        for step in np.ndindex(3, 3, 3):
            near[*(peaks + step - 1).clip(0, np.array(regions.shape) - 1).T] = True
        near[::2, ::2, ::2] = False
        scan(np.argwhere(near & needed))
        return Heat(heat, np.repeat(regions.grids, self.landmarks, 0), reach=0)
