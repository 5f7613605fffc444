"""Made-up ears on real heads, whose tops are known exactly.

Thick slices hardly show an ear, so its labels are the poorest, and few scans show the pads and
cloth that press on it. Each real ear is shaved off, and one of a random shape is drawn there.
Lengths are mm from the shipped atlas's right ear top: x outward, y forward and z up.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from scipy import ndimage

from head_landmarks.geometry import Array, affine, apply
from head_landmarks.intensity import AIR, HounsfieldScan
from head_landmarks.model import Model
from head_landmarks.predictors import sample_grid
from head_landmarks.regions import MIRROR
from head_landmarks.scan import Scan

from .atlas_building import label_fit
from .cases import Case
from .preparing import thick_copy

EAR = "ear_top_R"
_FIRST, _SHAPE = (-42, -42, -50), (72, 84, 88)
_X, _Y, _Z = np.ix_(
    *(np.arange(a, a + n, dtype=np.float32) for a, n in zip(_FIRST, _SHAPE, strict=True))
)


def shows_ears(case: Case, shipped: Model) -> bool:
    """Whether it is sharp enough to draw on, and holds the scalp around both ears."""
    home = shipped.atlas[shipped.landmark_set.names.index(EAR)]
    around = np.array([[x * home[0], home[1], home[2] + z] for x in (-1, 1) for z in (-15, 15)])
    scan, fit = case.ct.scan, label_fit(case, shipped.atlas)
    sharp = np.median(scan.spacing) < 2 and not case.ct.windowed
    return bool(sharp and scan.contains(apply(fit, around)).all())


def drawn_ear(case: Case, shipped: Model, seed: Sequence[int]) -> Case:
    """A piece of a head that has the shipped landmarks, with a new ear as its only target."""
    rng, atlas = np.random.default_rng(seed), shipped.atlas
    ear = shipped.landmark_set.names.index(EAR)
    grid, side = affine(np.eye(3), atlas[ear] + _FIRST), rng.choice([np.eye(4), MIRROR])
    hu, _ = sample_grid(case.ct, label_fit(case, atlas) @ side @ grid, _SHAPE)

    scalp = _scalp(hu)
    distance, outline = _auricle(scalp, rng)
    over_air = [
        (hu - AIR) * _inside(_X - scalp),
        rng.uniform(950, 1080) * _inside(distance),
        *(_clutter(scalp, outline, rng) for _ in range(rng.choice(4, p=[0.3, 0.3, 0.2, 0.2]))),
    ]
    scan = Scan.from_array((AIR + np.max(over_air, 0)).round().astype(np.int16), grid)
    points = np.full(atlas.shape, np.nan)
    points[ear] = atlas[ear] + _highest(distance)
    drawn = Case(case.name, HounsfieldScan(scan), points, np.zeros(len(atlas), bool), guides=atlas)
    if rng.random() < 0.3:
        return drawn
    return replace(drawn, ct=HounsfieldScan(thick_copy(drawn, atlas, int(rng.integers(8)), seed)))


def _inside(distance: Array) -> Array:
    """The share of each voxel that a body fills, from the signed distance to its surface."""
    return np.clip(0.5 - distance / 1.2, 0, 1)


def _waves(mm: float, rng: np.random.Generator) -> Array:
    """A smooth random sheet over y and z, of about unit height."""
    slopes, phases = rng.normal(0, 1 / mm, (3, 2)), rng.uniform(0, 2 * np.pi, 3)
    waves = [np.sin(a * _Y + b * _Z + c) for (a, b), c in zip(slopes, phases, strict=True)]
    return np.sum(waves, 0) / np.sqrt(3)


def _scalp(hu: Array) -> Array:
    """The x of the skin at each y and z, without the ear and its canal."""
    skin = _FIRST[0] + np.cumprod((hu > -450) | (_X < -22), 0).sum(0, keepdims=True)
    bare = ndimage.grey_opening(ndimage.grey_closing(skin, (1, 9, 9)), (1, 31, 31))
    return ndimage.gaussian_filter(bare.astype(np.float32), (0, 3, 3))


def _auricle(scalp: Array, rng: np.random.Generator) -> tuple[Array, Array]:
    """The signed distance to a rim on a ridged shell, and the x that they and the scalp reach."""
    width, height, lean = rng.uniform(12, 20), rng.uniform(20, 32), rng.normal(0.25, 0.22)
    y = _Y - rng.normal(0.75 * height * np.sin(lean), 3.5)
    z = _Z - rng.normal(-height, 3.5)
    forward, up = y * np.cos(lean) + z * np.sin(lean), z * np.cos(lean) - y * np.sin(lean)
    power = rng.uniform(1.8, 2.7)
    oval = (np.abs(forward / width) ** power + np.abs(up / height) ** power) ** (1 / power)
    slope = np.maximum(np.hypot(*np.gradient(oval, axis=(1, 2))), 0.02)
    beyond_rim = (oval - 1) / slope + 0.6 * _waves(7, rng)

    # It is hinged at the front, and either pressed flat or standing out.
    behind = np.clip((width - forward) / (1.3 * width), 0, 1.5)
    standing = rng.choice([rng.uniform(1, 6), rng.uniform(4, 18)]) * (1 + 0.15 * _waves(12, rng))
    rim = 1.5 + standing * behind ** rng.uniform(0.7, 1.3) + rng.normal(0, 0.06) * _Z * behind
    within = np.maximum(-beyond_rim, 0)
    sloping = np.clip(1 - within / rng.uniform(7, 16), 0, 1) ** rng.uniform(0.4, 1)
    ridge = np.exp(-(((within - rng.uniform(6, 11)) / 2.5) ** 2)) * (1 + 0.5 * _waves(6, rng))
    shell = scalp + (rim - rng.uniform(1, 3)) * sloping + rng.uniform(1, 5) * ridge

    radius, steep = rng.uniform(1.4, 3), np.hypot(1, np.hypot(*np.gradient(shell, axis=(1, 2))))
    to_rim = np.hypot(beyond_rim, (_X - scalp - rim) / rng.uniform(1, 1.7)) - radius
    to_shell = np.maximum(np.abs(_X - shell) / steep - rng.uniform(1, 1.9), beyond_rim)
    return np.minimum(to_rim, to_shell), scalp + (beyond_rim < 3) * (rim + radius)


def _highest(distance: Array) -> Array:
    last = np.flatnonzero((distance < 0).any((0, 1))).max()
    x, y = ndimage.center_of_mass(np.exp(-5 * distance[:, :, last + 1]))
    return np.add(_FIRST, [x, y, last - distance[:, :, last].min()])


def _clutter(scalp: Array, outline: Array, rng: np.random.Generator) -> Array:
    """One thing beside the ear, in HU over air."""
    draped = ndimage.gaussian_filter(ndimage.grey_dilation(outline, (1, 13, 13)), (0, 4, 4))
    angle = rng.uniform(0, 2 * np.pi)
    past_end = _Y * np.cos(angle) + _Z * np.sin(angle) - rng.normal(12, 20)
    kind = rng.choice(["holder", "cloth", "pad", "hair"], p=[0.25, 0.3, 0.25, 0.2])
    if kind == "holder":
        wall = _Y * rng.normal(0.05, 0.15) + _Z * rng.normal(0, 0.1) - _Y**2 * rng.uniform(0, 0.006)
        wall += (outline - wall).max() + 1.5 + 14 * rng.random() ** 2
        body = _inside(np.abs(_X - wall) - rng.uniform(0.5, 2.5)) * rng.uniform(700, 1500)
    elif kind == "cloth":
        sheet = draped + rng.uniform(0, 6) + _waves(rng.uniform(3, 12), rng) * rng.uniform(0, 4)
        density = rng.uniform(100, 1000) * np.clip(1 + _waves(5, rng) * rng.random(), 0, 1.3)
        body = _inside(np.abs(_X - sheet) - rng.uniform(0.2, 1.5)) * density
    elif kind == "pad":  # a rounded cushion in a cover, often against the scalp above the ear
        half, rounding = rng.uniform(3, 14), rng.uniform(1, 2)
        middle = rng.choice([draped, scalp + rng.uniform(0, 3)]) + half + _waves(10, rng)
        distance = np.hypot(_X - middle, np.maximum(past_end + 25, 0) / rounding) - half
        cover = _inside(np.abs(distance) - rng.uniform(0.2, 1.2)) * rng.uniform(200, 1000)
        return np.maximum(cover, _inside(distance) * rng.uniform(0, 250)) * (outline < _X)
    else:
        noise = rng.standard_normal(_SHAPE, np.float32)
        locks = 16 * ndimage.gaussian_filter(noise, (1, 1.3, rng.uniform(1, 4))) - rng.random()
        body = locks.clip(0, 2) * rng.uniform(80, 350) * _inside(_X - scalp - rng.uniform(6, 20))
    return body * _inside(past_end)
