"""Heatmap predictors: regions in, heat out. The cascade doesn't care which one it runs."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache, partial
from typing import Protocol

import numpy as np

from .cores import in_parallel
from .geometry import Array, Shape, affine, apply, scale_of
from .intensity import AIR, HounsfieldScan
from .regions import Heat, Regions, lattice
from .settings import PAPER_HEIGHTS, Settings

Inputs = dict[str, Array]
Network = Callable[[Sequence[Callable[[], Inputs]]], Array]
"""Takes a maker of inputs for each region, so that one can be sampled while another is run."""

_CHUNK = 16384  # points sampled at once: their eight corners stay in the processor's cache


class Predictor(Protocol):
    def __call__(self, ct: HounsfieldScan, regions: Regions) -> Heat: ...


def _sample(ct: HounsfieldScan, grid: Array, indices: Array, shape: Shape) -> tuple[Array, Array]:
    hu, inside = np.empty(len(indices), np.float32), np.empty(len(indices), bool)

    def fill(start: int) -> None:
        part = slice(start, start + _CHUNK)
        hu[part], inside[part] = ct.sample(apply(grid, indices[part]))

    in_parallel(fill, range(0, len(indices), _CHUNK))
    return hu.reshape(shape), inside.reshape(shape)


def sample_grid(ct: HounsfieldScan, grid: Array, shape: Shape) -> tuple[Array, Array]:
    return _sample(ct, grid, lattice(shape), shape)


def by_cell(volume: Array) -> Array:
    """As the fast networks take it: the eight voxels of each output cell lie along axis 0."""
    x, y, z = (n // 2 for n in volume.shape)
    return volume.reshape(x, 2, y, 2, z, 2).transpose(1, 3, 5, 0, 2, 4).reshape(8, x, y, z)


@lru_cache(maxsize=8)
def _lattice_by_cell(shape: Shape) -> Array:
    return np.stack([by_cell(along).ravel() for along in np.indices(shape, np.float32)]).T


def fast_channels(ct: HounsfieldScan, hu: Array, inside: Array) -> Array:
    """A wide window, a brain window and the scan's extent, of volumes that are laid out `by_cell`.

    All are 0 outside, like the padding.
    """
    low, high = ct.soft_window
    channels = np.empty((3, *hu.shape), np.float32)
    ((hu - AIR) * (0 if ct.windowed else 1e-3)).clip(0, 2.5, out=channels[0])
    ((hu - low) * (2 / (high - low))).clip(0, 2, out=channels[1])
    channels[2] = inside
    return channels.reshape(-1, *hu.shape[1:])


CELLS = affine(2 * np.eye(3), 0.5)
"""From the fast networks' output cells to their input voxels."""


def atlas_channels(atlas_grid: Array, shape: Shape, origin: Array) -> Array:
    """Each output cell's atlas coordinates, from the wanted landmark's, and the voxel size."""
    cells = tuple(n // 2 for n in shape)
    channels = np.empty((4, *cells), np.float32)
    from_home = affine(np.eye(3), -origin) @ atlas_grid @ CELLS / 20
    channels[:3] = apply(from_home, lattice(cells)).T.reshape(3, *cells)
    channels[3] = 3 * np.log(scale_of(atlas_grid) / 1.5)
    return channels


def fast_heat(logits: Array, grids: Array) -> Heat:
    """A softmax over each map's cells and one more outcome, "absent", whose logit is 0."""
    maps = logits.reshape(-1, *logits.shape[2:])
    top = np.maximum(maps.max((1, 2, 3), keepdims=True), 0)
    heat = np.exp(np.maximum(maps - top, -60))  # denormal numbers are slow
    heat /= heat.sum((1, 2, 3), keepdims=True) + np.exp(-top)
    return Heat(heat, np.repeat(grids @ CELLS, logits.shape[1], 0), reach=2)


@dataclass(frozen=True)
class FastPredictor:
    networks: Mapping[str, Network]
    atlas: Array

    def __call__(self, ct: HounsfieldScan, regions: Regions) -> Heat:
        indices, shape = _lattice_by_cell(regions.shape), (8, *(n // 2 for n in regions.shape))

        def inputs(n: int) -> Inputs:
            made = {"image": fast_channels(ct, *_sample(ct, regions.grids[n], indices, shape))}
            if regions.wanted is not None and regions.atlas_grids is not None:
                home = self.atlas[regions.wanted[n]]
                made["atlas"] = atlas_channels(regions.atlas_grids[n], regions.shape, home)
                made["wanted"] = np.array(regions.wanted[n], np.int64)
            return made

        network = self.networks[regions.stage]
        logits = network([partial(inputs, n) for n in range(len(regions.grids))])
        return fast_heat(logits, regions.grids)


PAPER_MARGIN = 6
PAPER_TILE = 30


def paper_channels(hu: Array, atlas_grid: Array | None) -> Array:
    """HU x 0.003 within ±3 and, in the fine pass, atlas coordinates in units of 100 mm."""
    image = np.clip(hu * 0.003, -3, 3)[None]
    if atlas_grid is None:
        return image
    return np.concatenate(
        [image, apply(atlas_grid, lattice(hu.shape)).T.reshape(3, *hu.shape) / 100]
    )


@dataclass(frozen=True)
class PaperPredictor:
    networks: Mapping[str, Network]
    landmarks: int

    def __call__(self, ct: HounsfieldScan, regions: Regions) -> Heat:
        """Tile by tile, each cut down to the voxels of it that are needed."""
        grow, both = affine(np.eye(3), -PAPER_MARGIN), 2 * PAPER_MARGIN
        hu, _ = sample_grid(ct, regions.grids[0] @ grow, tuple(n + both for n in regions.shape))
        image = paper_channels(
            hu, None if regions.atlas_grids is None else regions.atlas_grids[0] @ grow
        )
        needed, heat = regions.needed(), np.zeros((self.landmarks, *regions.shape), np.float32)
        for corner in itertools.product(*[range(0, n, PAPER_TILE) for n in regions.shape]):
            voxels = corner + np.argwhere(needed[tuple(slice(n, n + PAPER_TILE) for n in corner)])
            if len(voxels):
                low, high = voxels.min(0), voxels.max(0) + 1
                tile = np.ascontiguousarray(image[:, *map(slice, low, high + both)])
                (result,) = self.networks[regions.stage]([partial(dict, image=tile)])
                heat[:, *map(slice, low, high)] = result / PAPER_HEIGHTS[regions.stage]
        return Heat(heat.clip(min=0), np.repeat(regions.grids, self.landmarks, 0), reach=0)


def network_predictor(
    networks: Mapping[str, Network], atlas: Array, settings: Settings
) -> Predictor:
    if settings.predictor == "paper":
        return PaperPredictor(networks, len(atlas))
    return FastPredictor(networks, atlas)
