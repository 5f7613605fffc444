"""Training views of scans that end early, were defaced, or have lost slices."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from head_landmarks.geometry import Array
from head_landmarks.intensity import HounsfieldScan
from head_landmarks.scan import Scan

SLICED_SHARE = 0.6
"""Of the cuts, those between two slices. A network can tell any other from a scan's real end."""
REACH_MM = 5.0
"""A label this far beyond the scan's end is still a target. A network that only knew those inside
would take every cut end for a tip."""


def slice_direction(rng: np.random.Generator, upright: Array) -> Array:
    """Scans mostly end across the body's long axis."""
    direction = rng.normal(size=3)
    if rng.random() < 0.7:
        direction = 0.2 * direction + upright * rng.choice([-1, 1], p=[0.3, 0.7])
    return direction / np.linalg.norm(direction)


def _behind_the_face(rng: np.random.Generator, axes: Array) -> Array:
    direction = axes @ [rng.normal(0, 0.1), -1, rng.uniform(-0.2, 1.2)]
    return direction / np.linalg.norm(direction)


@dataclass(frozen=True)
class Cut:
    """Keeps what lies between two heights along a normal."""

    normal: Array
    low: float
    high: float
    blanked: bool = False
    """Whether the rest is air inside the scan, as resampling and defacing leave it."""
    step: Array | None = None
    """From one slice to the next, if whole slices are kept."""

    @classmethod
    def drawn(
        cls, scan: Scan, axes: Array, centre: Array, field_mm: float, rng: np.random.Generator
    ) -> Cut:
        """Through a view. The columns of `axes` are the head's right, forward and upward."""
        defaced = rng.random() < 0.16
        normal = _behind_the_face(rng, axes) if defaced else slice_direction(rng, axes[:, 2])
        place = centre + normal * field_mm * rng.uniform(-0.35, 0.15 + min(0.25, 12 / field_mm))
        length = rng.uniform(45, 120) if rng.random() < 0.4 and not defaced else 1e4
        if not defaced and rng.random() < SLICED_SHARE:
            return cls.between_slices(scan, normal, place, length)
        low = float(normal @ place)
        return cls(normal, low, low + length, defaced or rng.random() < 0.7)

    @classmethod
    def between_slices(cls, scan: Scan, normal: Array, place: Array, length: float) -> Cut:
        """Of the slices, rows or columns that lie most nearly across `normal`."""
        across = np.linalg.inv(scan.voxel_steps).T
        gaps = 1 / np.linalg.norm(across, axis=1)
        along = across @ normal * gaps
        axis = np.abs(along).argmax()
        sign, gap = np.sign(along[axis]), gaps[axis]
        normal = sign * gap * across[axis]
        low = normal @ scan.corners[0] + gap * np.round(normal @ (place - scan.corners[0]) / gap)
        high = low + gap * np.ceil(length / gap)
        return cls(normal, low, high, step=sign * scan.voxel_steps[axis])

    def beyond(self, points: Array) -> Array:
        """How many mm each point lies inside what was taken away."""
        height = points @ self.normal.astype(points.dtype)
        return np.fmax(self.low - height, height - self.high)

    def within_slices(self, points: Array) -> Array:
        """The outer half of a last slice knows nothing of the next one, so it repeats itself."""
        if self.step is None:
            return points
        gap, height = float(self.normal @ self.step), points @ self.normal.astype(np.float32)
        short = height.clip(self.low + gap / 2, self.high - gap / 2) - height
        return points + np.outer(self.step / gap, short).astype(np.float32).T


def across_gaps(ct: HounsfieldScan, points: Array, rng: np.random.Generator) -> tuple[Array, Array]:
    """`ct.sample`, had the series lost slices at uneven intervals."""
    scan, index = ct.scan, ct.scan.geometry.to_index(points)[:, 0]
    last, gaps = len(scan.voxels) - 1, rng.uniform(3, rng.uniform(8, 17), len(scan.voxels))
    kept = np.unique(np.r_[0, (np.cumsum(gaps) / scan.spacing[0]).round(), last].clip(max=last))
    place = np.interp(index, kept, np.arange(len(kept)))
    lower, index = np.minimum(place.astype(int), len(kept) - 2), index.clip(0, last)
    (below, inside), (above, _) = (
        ct.sample(points + np.outer(scan.voxel_steps[0], kept[n] - index).astype(np.float32).T)
        for n in (lower, lower + 1)
    )
    return below + (place - lower).astype(np.float32) * (above - below), inside
