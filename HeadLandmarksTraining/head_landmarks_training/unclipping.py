"""Plausible HU for training scans that were exported through a brain window.

In such a scan bone is saturated and fat equals air. A small 2D network learns from the sharp,
full-range scans what usually lies beyond the window, so that the clipped ones can teach the
detector in the form that users' scans have. Values inside the window are kept as they are.
"""

from __future__ import annotations

import itertools
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from head_landmarks.geometry import AffineGeometry, Array, affine, apply, rotation
from head_landmarks.intensity import AIR, BRAIN_WINDOW, HounsfieldScan
from head_landmarks.predictors import sample_grid
from head_landmarks.regions import centred_grid, lattice
from head_landmarks.sampling import trilinear
from head_landmarks.scan import Scan

from .atlas_building import label_fit
from .cases import Case

USABLE_LOSS = 0.05
"""About 50 HU. After a short run the network is worse, and its guesses would only mislead."""

_WIDTHS = (12, 24, 32, 48, 64)
_CROP = 128
_BATCH = 6


def _layer(inputs: int, outputs: int, stride: int = 1) -> nn.Sequential:
    return nn.Sequential(
        nn.Conv2d(inputs, outputs, 3, stride, 1, bias=False), nn.BatchNorm2d(outputs), nn.ReLU()
    )


class Unclipper(nn.Module):
    """From three windowed slices and what is usual there to the middle one, in thousands of HU."""

    def __init__(self) -> None:
        super().__init__()
        pairs = list(itertools.pairwise(_WIDTHS))
        self.first = _layer(4, _WIDTHS[0])
        self.down = nn.ModuleList(nn.Sequential(_layer(a, b, 2), _layer(b, b)) for a, b in pairs)
        self.narrow = nn.ModuleList(nn.Conv2d(b, a, 1) for a, b in pairs)
        self.up = nn.ModuleList(_layer(a, a) for a, _ in pairs)
        self.last = nn.Conv2d(_WIDTHS[0], 1, 1)

    def forward(self, hu: Tensor) -> Tensor:
        low, high = BRAIN_WINDOW
        seen = (hu[:, :3].clamp(low, high) - low) / (high - low)
        levels = [self.first(torch.cat([seen, hu[:, 3:] / 500], 1))]
        for down in self.down:
            levels.append(down(levels[-1]))
        features = levels.pop()
        for n, skip in reversed(list(enumerate(levels))):
            wider = functional.interpolate(self.narrow[n](features), skip.shape[2:])
            features = self.up[n](skip + wider)
        return self.last(features)[:, 0].float()


def usual_body(cases: Sequence[Case], atlas: Array) -> HounsfieldScan:
    """The mean of full-range scans in the atlas's space. However coarse, they tell fat from air."""
    shape = (90,) * 3
    grid = centred_grid(3 * np.eye(3), atlas.mean(0), shape)
    total, count = np.full(shape, AIR), np.ones(shape)
    for case in cases:
        hu, inside = sample_grid(case.ct, label_fit(case, atlas) @ grid, shape)
        total += hu.clip(max=1000) * inside
        count += inside
    return HounsfieldScan(Scan.from_array((total / count).astype(np.float32), grid))


def _index_to_atlas(case: Case, atlas: Array) -> Array:
    geometry = case.ct.scan.geometry
    assert isinstance(geometry, AffineGeometry)
    return np.linalg.inv(label_fit(case, atlas)) @ geometry.matrix


class UnclippingLesson:
    def __init__(self, teachers: Sequence[Case], atlas: Array, usual: HounsfieldScan) -> None:
        self._teachers = [(case.ct.scan, _index_to_atlas(case, atlas)) for case in teachers]
        self._atlas, self._usual = atlas, usual

    def batch(self, rng: np.random.Generator, done: float = 1.0) -> dict[str, Array]:
        hu = np.stack([self._crop(rng) for _ in range(_BATCH)], dtype=np.float32)
        noise = rng.standard_normal(hu.shape, np.float32) * rng.uniform(0, 6)
        return {"image": hu + noise, "target": hu[:, 1].clip(AIR, 1600) / 1000}

    def _crop(self, rng: np.random.Generator) -> Array:
        """Near a landmark, and a little turned and stretched within its slice."""
        scan, to_atlas = self._teachers[rng.integers(len(self._teachers))]
        centre = apply(np.linalg.inv(to_atlas), rng.normal(rng.choice(self._atlas, 1), 22))[0]
        centre[0] = np.clip(round(centre[0]), 0, len(scan.voxels) - 1)
        stretch = np.exp(rng.normal(0, 0.12, 3)) * [1, 1, rng.choice([-1, 1])]
        shape = (1, _CROP, _CROP)
        grid = centred_grid(rotation(rng.normal(0, [0.15, 0, 0])) * stretch, centre, shape)
        places = apply(grid, lattice(shape))
        hu = np.stack([trilinear(scan.voxels, places + n * np.eye(3)[0]) for n in (-1, 0, 1)])
        if rng.random() < 0.4:  # a head holder, which the window makes look like skin
            x, y, _ = (apply(to_atlas, places) - rng.normal(self._atlas.mean(0), 8)).T
            wall = rng.uniform(1.5, 3) - np.abs(np.hypot(x, 0.8 * (y + 30)) - rng.uniform(88, 115))
            hu = np.where(hu < -800, hu + wall.clip(0, 1) * rng.uniform(1100, 1600), hu)
        astray = affine(np.eye(3) * np.exp(rng.normal(0, 0.04)), rng.normal(0, 2.5, 3))
        usual, _ = sample_grid(self._usual, astray @ to_atlas @ grid, shape)
        return np.concatenate([hu.reshape(3, _CROP, _CROP) + rng.normal(0, 8), usual])

    def loss(self, network: nn.Module, batch: dict[str, Tensor]) -> Tensor:
        return functional.smooth_l1_loss(network(batch["image"]), batch["target"], beta=0.05)


@torch.no_grad()
def unclip(case: Case, atlas: Array, usual: HounsfieldScan, network: nn.Module) -> Scan:
    stored, (low, high) = case.ct.scan.voxels, case.ct.limits
    device, to_atlas = next(network.parameters()).device, _index_to_atlas(case, atlas)
    voxels = np.empty(stored.shape, np.int16)
    for n in range(len(stored)):
        there = sample_grid(usual, to_atlas @ affine(np.eye(3), [n, 0, 0]), (1, *stored.shape[1:]))[
            0
        ]
        slices = stored[np.clip([n - 1, n, n + 1], 0, len(stored) - 1)]
        hu = np.concatenate([slices, there], dtype=np.float32)
        guess = 1000 * network(torch.from_numpy(hu[None]).to(device))[0].cpu().numpy()
        above = np.where(hu[1] >= high, np.maximum(guess, high), hu[1])
        voxels[n] = np.where(hu[1] <= low, np.clip(guess, AIR, low), above).round()
    return Scan(voxels, case.ct.scan.geometry)
