"""Labelled scans made worse in known ways, for calibration and for the robustness report."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from head_landmarks.geometry import AffineGeometry, Array, affine, apply
from head_landmarks.intensity import AIR, DENSEST
from head_landmarks.regions import lattice
from head_landmarks.scan import Scan

from .atlas_building import label_fit
from .cases import Case
from .reslicing import any_rotation, reslice, sharpen


@dataclass(frozen=True)
class Degraded:
    scan: Scan
    moved: Array
    """From the clean scan's RAS to this one's."""
    damage: Callable[[Array], Array] | None = None
    """For points in the clean scan, how many mm they lie inside what was destroyed."""


class Degrader:
    """Directions are the atlas's: x to the right, y forward and z up, in mm from its centre."""

    def __init__(self, case: Case, atlas: Array, seed: int = 0) -> None:
        assert isinstance(case.ct.scan.geometry, AffineGeometry)
        self._ct, self._matrix = case.ct, case.ct.scan.geometry.matrix
        self._hu = np.clip(case.ct.to_hu(case.ct.scan.voxels), *case.ct.limits)
        self._from_atlas = label_fit(case, atlas)
        self._rng = np.random.default_rng(seed)

    def _with(self, hu: Array, damage: Callable[[Array], Array] | None = None) -> Degraded:
        voxels = np.clip(hu, *self._ct.limits).round().astype(np.int16)
        return Degraded(Scan.from_array(voxels, self._matrix), np.eye(4), damage)

    def _moved(self, moved: Array) -> Degraded:
        return Degraded(Scan.from_array(self._ct.scan.voxels, moved @ self._matrix), moved)

    @cached_property
    def _coordinates(self) -> Array:
        to_atlas = (np.linalg.inv(self._from_atlas) @ self._matrix).astype(np.float32)
        i, j, k = np.ix_(*[np.arange(n, dtype=np.float32) for n in self._hu.shape])
        return np.stack([a * i + b * j + d + c * k for a, b, c, d in to_atlas[:3]])

    def _noise(self, hu: float) -> Array:
        return self._rng.standard_normal(self._hu.shape, np.float32) * hu

    def clean(self) -> Degraded:
        return self._moved(np.eye(4))

    def header_turned(self) -> Degraded:
        return self._moved(affine(any_rotation(self._rng)))

    def upside_down(self) -> Degraded:
        return self._moved(affine(np.diag([-1.0, 1, -1])))

    def prone(self) -> Degraded:
        return self._moved(affine(np.diag([-1.0, -1, 1])))

    def voxels_turned(self) -> Degraded:
        turn, mm = any_rotation(self._rng), max(1.2, self._ct.scan.spacing.min() / 2)
        scan = reslice(self._ct, turn, mm, mm, 0).scan
        assert isinstance(scan.geometry, AffineGeometry)
        moved = affine(turn.T)
        return Degraded(Scan.from_array(scan.voxels, moved @ scan.geometry.matrix), moved)

    def scaled(self, factor: float) -> Degraded:
        return self._moved(affine(np.eye(3) * factor))

    def cut(self, axis: int, low: float, high: float) -> Degraded:
        """Keep whole slices, rows or columns: those that best match this span of an atlas axis."""
        to_index = np.linalg.inv(self._matrix) @ self._from_atlas
        along = int(np.abs(to_index[:3, axis] * self._ct.scan.spacing).argmax())
        ends = apply(to_index, np.outer([low, high], np.eye(3)[axis]))[:, along]
        size = self._hu.shape[along]
        first = int(np.clip(round(ends.min()), 0, size - 2))
        kept = np.arange(first, np.clip(round(ends.max()), first + 2, size))
        matrix = self._matrix @ affine(np.eye(3), np.eye(3)[along] * first)
        return Degraded(Scan.from_array(self._ct.scan.voxels.take(kept, along), matrix), np.eye(4))

    def slices(self, mm: float) -> Degraded:
        u, _, vt = np.linalg.svd(self._matrix[:3, 2::-1] / self._ct.scan.spacing[::-1])
        pixel = max(self._ct.scan.spacing.min(), 1.0)
        return Degraded(reslice(self._ct, u @ vt, pixel, mm, mm).scan, np.eye(4))

    def noisy(self) -> Degraded:
        saturated = np.isin(self._hu, self._ct.limits) & self._ct.windowed
        return self._with(self._hu + self._noise(60) * ~saturated)

    def kernel(self, amount: float) -> Degraded:
        return self._with(sharpen(self._hu + self._noise(5 * max(amount, 0)), amount))

    def contrast(self) -> Degraded:
        """Dense soft tissue, such as vessels and glands, lights up."""
        return self._with(self._hu + np.interp(self._hu, [0, 45, 70, 400], [0, 8, 130, 0]))

    def cone_beam(self) -> Degraded:
        x, y, _ = self._coordinates
        tissue = np.clip(self._hu / -AIR + 1, 0, 1)
        cupping = np.minimum(x**2 + (y + 30) ** 2, 1e4) * 0.012
        return self._with(self._hu * 0.9 + tissue * (60 + cupping) + self._noise(35))

    def metal(self) -> Degraded:
        """Streaks from fillings, and from a clip beside the sella."""
        x, y, z = self._coordinates
        hu = self._hu.copy()
        for a, b, c in ((22, 25, -58), (-18, 35, -58), (14, -8, 12)):
            near = np.abs(z - c) < 4
            radius, angle = np.hypot(x[near] - a, y[near] - b), np.arctan2(y[near] - b, x[near] - a)
            streaks = np.sin(14 * angle) * np.sin(5 * angle + a) * 6000 / (radius + 4)
            hu[near] = np.where(radius < 3, DENSEST, hu[near] + streaks)
        return self._with(hu)

    def frame(self) -> Degraded:
        """A ring below the nose with four posts."""
        x, y, z = self._coordinates
        ring = (np.abs(np.hypot(x, y + 30) - 112) < 7) & (np.abs(z + 45) < 8)
        posts = (np.hypot(np.abs(x) - 72, np.abs(y + 30) - 82) < 7) & (np.abs(z) < 50)
        return self._with(np.where(ring | posts, 2200, self._hu))

    def bone_flap(self) -> Degraded:
        x, y, z = self._coordinates
        flap = ((x - 65) ** 2 + (y + 25) ** 2 + (z - 60) ** 2 < 48**2) & (self._hu > 90)
        return self._with(np.where(flap, 35, self._hu))

    def defaced(self) -> Degraded:
        def depth(y: Array, z: Array) -> Array:
            return (y - 0.6 * z - 22) / np.hypot(1, 0.6)

        _, y, z = self._coordinates
        to_atlas = np.linalg.inv(self._from_atlas)
        blanked = np.where(depth(y, z) > 0, AIR, self._hu)
        return self._with(blanked, lambda points: depth(*apply(to_atlas, points).T[1:]))


KINDS: dict[str, Callable[[Degrader], Degraded]] = {
    "clean": Degrader.clean,
    "header turned": Degrader.header_turned,
    "voxels turned": Degrader.voxels_turned,
    "upside down": Degrader.upside_down,
    "prone": Degrader.prone,
    "60 mm slab": lambda d: d.cut(2, -25, 35),
    "half a head": lambda d: d.cut(0, -8, 200),
    "face alone": lambda d: d.cut(1, -5, 200),
    "0.5 mm slices": lambda d: d.slices(0.5),
    "1.5 mm slices": lambda d: d.slices(1.5),
    "3 mm slices": lambda d: d.slices(3),
    "5 mm slices": lambda d: d.slices(5),
    "7 mm slices": lambda d: d.slices(7),
    "noise of 60 HU": Degrader.noisy,
    "bone kernel": lambda d: d.kernel(3),
    "soft kernel": lambda d: d.kernel(-1),
    "contrast": Degrader.contrast,
    "CBCT-like values": Degrader.cone_beam,
    "scaled to 70%": lambda d: d.scaled(0.7),
    "scaled to 115%": lambda d: d.scaled(1.15),
    "metal streaks": Degrader.metal,
    "head frame": Degrader.frame,
    "bone flap missing": Degrader.bone_flap,
    "face blanked": Degrader.defaced,
}


def applies(kind: str, case: Case) -> bool:
    """Some changes make no sense without true HU, or after an export through a window."""
    if kind in ("contrast", "CBCT-like values", "bone kernel"):
        return not case.ct.windowed and not case.ct.gain
    return not (case.ct.gain and kind == "metal streaks")


def labels_after(case: Case, degraded: Degraded) -> Case:
    """The labels carried along. Those just beyond a new edge are neither targets nor absent."""
    points = apply(degraded.moved, case.points)
    known = np.nan_to_num(points)
    lost = ~degraded.scan.contains(known)
    around = 5.0 * (lattice((3, 3, 3)) - 1)
    gone = np.array([not degraded.scan.contains(point + around).any() for point in known])
    if degraded.damage:
        depth = degraded.damage(np.nan_to_num(case.points))
        lost, gone = lost | (depth > 0), gone | (depth > 5)
    points[lost] = np.nan
    return replace(case, points=points, absent=case.absent | (gone & case.placed))
