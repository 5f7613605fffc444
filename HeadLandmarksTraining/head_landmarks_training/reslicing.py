"""Scans made from scans: the same head as another scanner setting would have shown it."""

from __future__ import annotations

import numpy as np

from head_landmarks.geometry import Array, affine
from head_landmarks.intensity import AIR, HounsfieldScan
from head_landmarks.predictors import sample_grid
from head_landmarks.regions import centred_grid
from head_landmarks.scan import Scan


def any_rotation(rng: np.random.Generator) -> Array:
    q, r = np.linalg.qr(rng.normal(size=(3, 3)))
    q *= np.sign(np.diag(r))
    return q * np.linalg.det(q)


def reslice(
    ct: HounsfieldScan, turn: Array, pixel_mm: float, gap_mm: float, thickness_mm: float
) -> HounsfieldScan:
    """Slices across the third column of `turn`, `gap_mm` apart, each a mean over its thickness."""
    steps = turn[:, ::-1] * [gap_mm, pixel_mm, pixel_mm]
    corners = ct.scan.corners
    extent = np.ptp(corners @ turn[:, ::-1], axis=0) / [gap_mm, pixel_mm, pixel_mm]
    shape = tuple(max(2, round(n)) for n in extent)
    grid = centred_grid(steps, corners.mean(0), shape)
    layers = max(1, round(thickness_mm / max(ct.scan.spacing.min(), 1.0)))
    hu = np.zeros(shape, np.float32)
    for depth in ((np.arange(layers) + 0.5) / layers - 0.5) * thickness_mm / gap_mm:
        hu += sample_grid(ct, grid @ affine(np.eye(3), [depth, 0, 0]), shape)[0] / layers
    scan = Scan.from_array(np.maximum(hu, AIR).round().astype(np.int16), grid)
    return HounsfieldScan(scan, limits=ct.limits)


def sharpen(voxels: Array, amount: float) -> Array:
    """Another in-plane reconstruction kernel: above 0 for bone, down to -1 for the softest."""
    padded = np.pad(voxels.astype(np.float32), ((0, 0), (1, 1), (1, 1)), "edge")
    rows = (padded[:, :-2] + 2 * padded[:, 1:-1] + padded[:, 2:]) / 4
    smooth = (rows[:, :, :-2] + 2 * rows[:, :, 1:-1] + rows[:, :, 2:]) / 4
    return np.clip(voxels + amount * (voxels - smooth), -2000, 8000).round().astype(np.int16)
