"""The cases that the lessons draw on: the split, and copies that make the most of scarce scans."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import compress

import numpy as np

from head_landmarks.geometry import Array, nearest_rotation, rotation
from head_landmarks.scan import Scan

from .atlas_building import label_fit
from .cases import Case
from .reslicing import reslice, sharpen

COPIES = 96
"""How many resliced copies are made of all the thin scans together."""
TILT = 0.2
"""In radians: slices mostly rise toward the face, as those of the corpus's head protocols do."""


def set_aside(cases: Sequence[Case], share: float, seed: int) -> tuple[list[Case], list[Case]]:
    """A seeded split into training and validation.

    Rare thin scans stay in training, as does a landmark's last example. Two readings of one scan
    stay together.
    """
    order = np.random.default_rng(seed).permutation(len(cases)).tolist()
    if np.mean([case.from_thin for case in cases]) < 0.2:
        order.sort(key=lambda n: cases[n].from_thin)
    placed, scans = (
        np.array([c.placed for c in cases]),
        np.array([c.ct.scan.identity for c in cases]),
    )
    aside = np.zeros(len(cases), bool)
    for n in order:
        more = aside | (scans == scans[n])
        if aside.sum() < share * len(cases) and (placed[~more].any(0) == placed.any(0)).all():
            aside = more
    return list(compress(cases, ~aside)), list(compress(cases, aside))


def thick_copy(case: Case, atlas: Array, number: int, seed: Sequence[int]) -> Scan:
    """The scan with another kernel, slice thickness and gantry tilt."""
    rng = np.random.default_rng([*seed, number])
    gap = rng.uniform(1.0, 2.0) if number % 4 == 3 else rng.uniform(2.5, 7.0)
    tilt = rotation(rng.normal([TILT, 0, 0], [0.22, 0.07, 0.07]))
    turn = nearest_rotation(label_fit(case, atlas)) @ tilt @ np.diag([-1.0, -1.0, 1.0])
    thickness = gap * rng.uniform(0.6, 1.1)
    if number % 8 == 6:  # a sequential scan that leaves gaps
        gap, thickness = rng.uniform(7.0, 11.0), rng.uniform(3.0, 7.0)
    ct = reslice(case.ct, turn, rng.uniform(0.85, 1.1), gap, thickness)
    voxels = sharpen(ct.scan.voxels, rng.uniform(-0.5, 2.0))
    return Scan(voxels, ct.scan.geometry)
