"""The one intensity check and normaliser: from stored values to Hounsfield units (HU)."""

from __future__ import annotations

import itertools
from dataclasses import dataclass

import numpy as np

from .errors import NoHeadFound, ScanError
from .geometry import Array
from .sampling import trilinear, within
from .scan import Scan

AIR = -1000.0
DENSEST = 3000.0
SOFT_TISSUE = 35.0
BRAIN_WINDOW = (-20.0, 100.0)


@dataclass(frozen=True)
class HounsfieldScan:
    """A scan, and how to read its values as HU."""

    scan: Scan
    offset: float = 0.0
    """The HU of a stored 0."""
    limits: tuple[float, float] = (AIR, DENSEST)
    """The range of HU that the scan can show."""
    gain: float | None = None
    """Only for a scan that has no true HU: stretches it so that typical tissue reads as water."""

    def to_hu(self, stored: Array) -> Array:
        return stored * np.float32(self.gain or 1) + np.float32(self.offset)

    @property
    def soft_window(self) -> tuple[float, float]:
        """The range in which soft tissues differ."""
        low, high = (-450.0, 550.0) if self.gain else BRAIN_WINDOW
        return max(low, self.limits[0]), min(high, self.limits[1])

    @property
    def windowed(self) -> bool:
        """Whether it was exported through a display window, so that fat equals air."""
        return self.limits[0] > AIR

    def body_corners(self) -> Array:
        """The corners of the scan in RAS; for a large one, of the part that isn't air."""
        if (self.scan.spacing * self.scan.voxels.shape).max() < 350:
            return self.scan.corners
        overview, shape = self.scan.overview, np.array(self.scan.voxels.shape)
        tissue = self.to_hu(overview) > max(self.limits[0], -500)
        spans = []
        for axis, step in enumerate(shape / overview.shape):
            counts = np.moveaxis(tissue, axis, 0).sum((1, 2))
            filled = np.flatnonzero(counts >= 0.01 * counts.max())
            spans.append(np.clip(step * (filled[[0, -1]] + [-1, 2]), 0, shape[axis] - 1))
        return self.scan.geometry.to_world(np.array(list(itertools.product(*spans))))

    def sample(self, points: Array) -> tuple[Array, Array]:
        """HU at RAS points, and whether each lies in the scan. What lies outside is air."""
        gain = self.gain or 1
        low, high, shift = (hu / gain for hu in (*self.limits, self.offset))
        indices = self.scan.geometry.to_index(points)
        inside = within(indices, self.scan.voxels.shape)
        hu = trilinear(self.scan.voxels, indices, (low, high), shift) * np.float32(gain)
        hu[~inside] = self.limits[0]
        return hu, inside


def _tissue_peak(hu: Array) -> tuple[float, Array]:
    """The commonest value near water, and how far every voxel of the body lies above it."""
    body = hu[hu > -700]
    counts, edges = np.histogram(body, bins=120, range=(-300, 300))
    peak = float(edges[np.convolve(counts, np.ones(5), "same").argmax()]) + 2.5
    return peak, body - peak if body.size else np.array([np.inf])


def _shifted_by(values: Array, offset: float) -> bool:
    """CT has air, then little, then one narrow peak of soft tissue, then a tail of bone."""
    hu = values + offset
    air, below_air = np.mean(np.abs(hu - AIR) < 200), np.mean(np.abs(hu - 2 * AIR) < 300)
    if air < 0.01 or below_air > 0.01:
        return False
    _, above = _tissue_peak(hu)
    narrow = np.mean(np.abs(above) < 120)
    return bool(
        narrow > 0.35 and np.mean(above < -250) < 0.6 * narrow and np.mean(above > 200) > 0.01
    )


def _through_a_window(values: Array, low: float, high: float) -> bool:
    """Air is piled up at the lower end, and what lies between the ends is mostly soft tissue."""
    between = values[(values > low) & (values < high)]
    return bool(
        low <= 0
        and high >= 80
        and (low < 0 or high < 250)  # bytes and MRI start at 0 too
        and np.mean(values == low) > 0.005
        and between.size > 0.02 * values.size
        and max(low + 10, -100) < np.median(between) < 60
    )


def _relative(scan: Scan, values: Array) -> HounsfieldScan:
    """For MRI and cone-beam CT: the background becomes air, and the median tissue water."""
    measured = values[values > values.min()]  # the lowest value is padding, if there is any
    background = float(np.quantile(measured, 0.01))
    tissue = float(np.median(measured[measured >= min(measured.mean(), measured.max())]))
    if tissue - background < 1e-3 * (tissue - values.min()):  # a mask or a drawing
        background = float(values.min())
    gain = -AIR / (tissue - background)
    return HounsfieldScan(scan, AIR - gain * background, gain=gain)


def check_intensities(scan: Scan, hounsfield: bool = True) -> HounsfieldScan:
    """Recognise HU, shifted HU and windowed exports; refuse the rest, naming the cause.

    A model that is not for `hounsfield` values takes any.
    """
    values = np.nan_to_num(scan.overview, nan=-3024, neginf=-3024, posinf=DENSEST)
    low, high = float(values.min()), float(values.max())
    if low == high:
        raise NoHeadFound("no head found: the volume is empty")
    if not hounsfield:
        return _relative(scan, values)

    offset = next((shift for shift in (-1024.0, -32768.0) if _shifted_by(values, shift)), 0.0)
    if offset or low < -500:
        peak, above = _tissue_peak(values + offset)
        if np.mean(np.abs(above) < 150) < 0.15:
            raise NoHeadFound("no head found: the values show no soft tissue in Hounsfield units")
        # Cone-beam values drift, so soft tissue is brought back to its place. The peak of a true
        # CT is fat, muscle or brain, and is left alone.
        return HounsfieldScan(scan, offset if -130 < peak < 75 else offset + SOFT_TISSUE - peak)
    if _through_a_window(values, low, high):
        return HounsfieldScan(scan, limits=(low, high))
    raise ScanError(
        f"the values ({low:g} to {high:g}) are not Hounsfield units: this looks like an MRI, a "
        "label map, uncalibrated cone-beam CT or a rescaled window, and the model is for CT"
    )
