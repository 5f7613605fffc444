"""One training view of a case: warped, cut, damaged and noisy, with its labels carried along."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import lru_cache

import numpy as np

from head_landmarks.geometry import Array, Shape, apply, scale_of
from head_landmarks.intensity import AIR, BRAIN_WINDOW, DENSEST, HounsfieldScan
from head_landmarks.regions import lattice

from .cases import Case
from .cuts import REACH_MM, Cut, across_gaps, slice_direction

_WAVES = 16
_FREQUENCY = np.random.default_rng(0).normal(0, 4.0, (3, _WAVES))
_PHASE = np.linspace(0, 2 * np.pi, _WAVES, endpoint=False)
GAP_SHARE = 0.12
"""Of the views of thick slices, those that have lost some."""
_EDGE_MM = 2.5  # a label this far behind a cut is neither a target nor absent


@dataclass(frozen=True)
class View:
    ct: HounsfieldScan
    hu: Array
    inside: Array
    cells: Array
    """(L, 3): the labels in the view's own indices; NaN where there is no target."""
    absent: Array


@dataclass(frozen=True)
class Graft:
    """Another body that shows through in patches, so that none can be learned by heart."""

    ct: HounsfieldScan
    into: Array
    """From the view's scan to this one. It takes the wanted label onto its own."""


def _waves(indices: Array, shape: Shape) -> Array:
    """Smooth functions over a grid, each with about one period across it."""
    return (np.sin(indices / shape @ _FREQUENCY + _PHASE) * np.sqrt(2 / _WAVES)).astype(np.float32)


@lru_cache(maxsize=4)
def _lattice_waves(shape: Shape) -> Array:
    return np.ascontiguousarray(_waves(lattice(shape), shape).T)


@lru_cache(maxsize=8)
def _drawn_once(count: int) -> Array:
    return np.random.default_rng(0).standard_normal(count + 2**18, np.float32)


def _noise(count: int, rng: np.random.Generator) -> Array:
    """A random stretch of ready-made Gaussian noise: drawing it anew took a tenth of the time."""
    return _drawn_once(count)[rng.integers(2**18) :][:count]


def plain_view(case: Case, grid: Array, shape: Shape) -> View:
    hu, inside = case.ct.sample(apply(grid, lattice(shape)))
    cells = apply(np.linalg.inv(grid), case.points)
    return View(case.ct, hu.reshape(shape), inside.reshape(shape), cells, case.absent)


def augmented_view(
    case: Case,
    grid: Array,
    shape: Shape,
    axes: Array,
    rng: np.random.Generator,
    *,
    warp_mm: float,
    cut_share: float,
    graft: Graft | None = None,
) -> View:
    """The columns of `axes` are the head's right, forward and upward directions in the scan."""
    ct, upright = case.ct, axes[:, 2]
    if not ct.windowed and not ct.gain and rng.random() < 0.12:
        ct = replace(ct, limits=BRAIN_WINDOW if rng.random() < 0.7 else (0.0, 80.0))

    voxel_mm = scale_of(grid)
    warp = rng.standard_normal((3, _WAVES), np.float32) * (warp_mm * rng.uniform(0, 2) / voxel_mm)
    indices = (lattice(shape).T + warp @ _lattice_waves(shape)).T
    points = apply(grid, indices)
    centre, field_mm = apply(grid, (np.array([shape]) - 1) / 2)[0], voxel_mm * shape[0]
    cut = Cut.drawn(ct.scan, axes, centre, field_mm, rng) if rng.random() < cut_share else None
    sampled = cut.within_slices(points) if cut else points
    gaps = ct.scan.spacing[0] > 2 and rng.random() < GAP_SHARE
    hu, inside = across_gaps(ct, sampled, rng) if gaps else ct.sample(sampled)
    if graft:
        theirs, shown = graft.ct.sample(apply(graft.into, sampled))
        field = rng.standard_normal(_WAVES, np.float32) @ _lattice_waves(shape)
        hu += (theirs - hu) * (0.4 + field).clip(0, 1) * shown
    cells = unwarped = apply(np.linalg.inv(grid), case.points)
    for _ in range(6):
        cells = unwarped - _waves(cells, shape) @ warp.T
    solved = np.linalg.norm(cells + _waves(cells, shape) @ warp.T - unwarped, axis=1) < 0.1

    if not ct.windowed and not ct.gain and rng.random() < 0.35:
        _add_head_holder(hu, points - centre.astype(np.float32), upright, field_mm, rng)
    if not ct.gain and rng.random() < 0.13:
        _add_streaks(hu, points - centre.astype(np.float32), upright, field_mm, rng)
    if not ct.windowed and rng.random() < 0.12:
        hu += _blotches(shape, voxel_mm, rng) * np.float32(rng.uniform(8, 55))
    if ct.gain:
        _change_contrast(hu, rng.standard_normal(_WAVES, np.float32) @ _lattice_waves(shape), rng)
    else:
        _change_intensities(hu, ct, rng)
    depth = np.full(len(cells), -np.inf)  # how far each label lies inside what was taken away
    if rng.random() < 0.12:  # metal, a missing bone flap, a blanked face
        place, radius = centre + rng.normal(0, field_mm / 4, 3), field_mm * rng.uniform(0.05, 0.3)
        fill = rng.choice([AIR, 30.0, DENSEST], p=[0.6, 0.3, 0.1])
        hu[((points - place.astype(np.float32)) ** 2).sum(1) < radius**2] = fill
        depth = radius - np.linalg.norm(case.points - place, axis=1)
    if cut:
        gone = cut.beyond(points) > 0
        hu[gone] = AIR
        inside &= ~gone | cut.blanked
        depth = np.fmax(depth, cut.beyond(case.points) - (0 if cut.blanked else REACH_MM))
    hu[~inside] = AIR
    np.clip(hu, *ct.limits, out=hu)

    cells[(depth > 0) | ~solved] = np.nan
    absent = case.absent | (depth > _EDGE_MM)
    return View(ct, hu.reshape(shape), inside.reshape(shape), cells, absent)


def _add_head_holder(
    hu: Array, offsets: Array, upright: Array, field_mm: float, rng: np.random.Generator
) -> None:
    """Cloth, foam and plastic in the air beside the head, which many training scans have lost."""
    air = hu < -700
    if air.mean() < 0.15:
        return
    away = offsets[air].mean(0) - offsets.mean(0)
    normal = away / (np.linalg.norm(away) + 1e-6) + rng.normal(0, 0.4, 3)
    normal -= 0.7 * upright * (normal @ upright)
    height = offsets @ (normal / np.linalg.norm(normal)).astype(np.float32)
    start = rng.uniform(0, 0.45) * field_mm
    sheet = np.clip(rng.uniform(0.6, 2.5) - np.abs(height - start) / 1.5, 0, 1)
    clutter = AIR + sheet * rng.uniform(150, 1300) + (height < start) * rng.uniform(0, 150)
    if rng.random() < 0.4:  # hair and folds
        waves = np.sin(
            offsets @ rng.normal(0, 0.22, (3, 5)).astype(np.float32)
            + rng.uniform(0, 6, 5).astype(np.float32)
        )
        clutter += np.clip(waves.sum(1) - rng.uniform(1.5, 3), 0, 1.5) * rng.uniform(100, 600)
    np.maximum(hu, clutter, out=hu, where=hu < -400, casting="same_kind")


def _add_streaks(
    hu: Array, offsets: Array, upright: Array, field_mm: float, rng: np.random.Generator
) -> None:
    """Rays in a few slices, from metal that is mostly out of view."""
    across = np.linalg.svd(slice_direction(rng, upright)[None])[2].astype(np.float32)
    height, x, y = across @ offsets.T
    near = np.abs(height - rng.uniform(-0.4, 0.4) * field_mm) < rng.uniform(1.5, 7)
    x, y = x[near] - rng.normal(0, 35), y[near] - rng.normal(0, 35)
    angle = np.arctan2(y, x)
    rays = sum(np.sin(rng.integers(4, 40) * angle + rng.uniform(0, 6)) for _ in range(3))
    hu[near] += rays * rng.uniform(300, 4000) / (np.hypot(x, y) + 4)


def _blotches(shape: Shape, voxel_mm: float, rng: np.random.Generator) -> Array:
    """Noise as a scan with larger voxels shows it: smooth over a few millimetres."""
    spans = np.maximum(rng.uniform(1.5, 5.5, 3) / voxel_mm, 1)
    noise = rng.standard_normal((shape / spans).astype(int) + 2, np.float32)
    for size, span in zip(shape, spans, strict=True):
        hats = np.maximum(1 - np.abs(np.arange(size) / span - np.arange(len(noise))[:, None]), 0)
        noise = np.tensordot(noise, hats.astype(np.float32), (0, 0))
    return noise.ravel()


def _change_contrast(hu: Array, field: Array, rng: np.random.Generator) -> None:
    """MRI's values depend on the sequence and drift across the scan."""
    knots = np.linspace(0, 4, 17)
    curve = np.r_[0, np.cumsum(np.exp(rng.normal(0, 0.35, 16)))]
    curve *= np.exp(rng.normal(0, 0.1)) / curve[4]
    relative = np.interp(1 - hu / AIR, knots, curve) * np.exp(0.06 * field)
    hu[:] = AIR * (1 - relative) + _noise(len(hu), rng) * rng.uniform(0, 40)


def _change_intensities(hu: Array, ct: HounsfieldScan, rng: np.random.Generator) -> None:
    if ct.windowed:
        hu += _noise(len(hu), rng) * rng.uniform(0, 4) + rng.normal(0, 2)
        return
    # Bone's density differs between people and tube voltages; cone-beam values drift and are noisy.
    hu += np.maximum(hu - 100, 0) * np.float32(np.expm1(rng.normal(0, 0.15)))
    rough = rng.random() < 0.1
    noise = rng.uniform(10, 70) if rough else np.exp(rng.uniform(0, 2.5))
    hu *= np.float32(np.exp(rng.normal(0, 0.08)))
    hu += _noise(len(hu), rng) * np.float32(noise)
    hu += np.float32(rng.normal(0, 40 if rough else 5))
