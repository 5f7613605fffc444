"""Which landmarks mirror each other, from their names and their mean shape."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from head_landmarks.geometry import Array
from head_landmarks.landmark_set import LandmarkSet

from .cases import TrainingError

Pairs = tuple[tuple[str, str], ...]

FEWEST_UNNAMED_PAIRS = 3
"""Fewer could be chance, like the two condyles of one knee."""
_SIDES = [
    (r"(?<![a-zA-Z])L(?![a-z])", "R"),
    (r"(?<![a-zA-Z])l(?![a-z])", "r"),
    (r"(?<=[a-z])L$", "R"),
    ("Left", "Right"),
    ("left", "right"),
    ("LEFT", "RIGHT"),
]


def pairs_by_name(names: Sequence[str]) -> Pairs:
    known = set(names)
    pairs = {
        name: right
        for name in names
        for left, other in _SIDES
        if (right := re.sub(left, other, name)) != name and right in known
    }
    once = {right: left for left, right in pairs.items() if right not in pairs}
    return tuple((left, right) for right, left in once.items())


def _mirrored(shape: Array, landmarks: LandmarkSet) -> Array:
    """About the plane between the pairs; without any, about the scans' own sagittal plane."""
    left, partner = landmarks.is_left, landmarks.partner
    if not left.any():
        return shape - np.outer(2 * (shape - shape.mean(0))[:, 0], [1, 0, 0])
    normal = (shape[partner[left]] - shape[left]).sum(0)
    normal /= np.linalg.norm(normal) + 1e-9
    middle = (shape[partner[left]] + shape[left]).mean(0) / 2
    return shape - np.outer(2 * (shape - middle) @ normal, normal)


def _is_symmetric(shape: Array, landmarks: LandmarkSet) -> bool:
    across = shape[landmarks.partner] - shape
    misses = np.linalg.norm(_mirrored(shape, landmarks) - shape[landmarks.partner], axis=1)
    sideways = across[landmarks.is_left].sum(0)
    misses /= 6 + 0.15 * np.linalg.norm(across, axis=1)
    return bool(
        np.mean(misses < 1) > 0.85  # no real body is quite symmetric
        and misses.max() < 2
        and abs(sideways[0]) > 0.8 * np.linalg.norm(sideways)
    )


def find_mirror_pairs(landmarks: LandmarkSet, shape: Array) -> Pairs:
    """None unless the whole set is symmetric: pairs across a sagittal plane, and the rest on it."""
    from scipy.optimize import linear_sum_assignment

    names = landmarks.names
    pairs = named = pairs_by_name(names)
    unnamed = replace(landmarks, mirror_pairs=named).is_midline
    if named and _is_symmetric(shape, replace(landmarks, mirror_pairs=named)):
        return named
    for _ in range(3):
        mirrored = _mirrored(shape, replace(landmarks, mirror_pairs=pairs))
        # All at once: where points crowd, the nearest is often not the partner.
        nearest = linear_sum_assignment(((mirrored[:, None] - shape) ** 2).sum(2))[1]
        pairs = named + tuple(
            (names[a], names[b])
            for a, b in enumerate(nearest)
            if nearest[b] == a and unnamed[a] and unnamed[b] and shape[a, 0] < shape[b, 0]
        )
    enough = named or len(pairs) >= FEWEST_UNNAMED_PAIRS
    return pairs if enough and _is_symmetric(shape, replace(landmarks, mirror_pairs=pairs)) else ()


def given_pairs(landmarks: LandmarkSet, shape: Array, given: Sequence[Sequence[str]]) -> Pairs:
    pairs = tuple((left, right) for left, right in given)
    used = [name for pair in pairs for name in pair]
    for name in used:
        if name not in landmarks.names:
            raise TrainingError(f"the mirror pairs name '{name}', which no training file places")
        if used.count(name) > 1:
            raise TrainingError(f"the mirror pairs name '{name}' twice")
    if pairs and not _is_symmetric(shape, replace(landmarks, mirror_pairs=pairs)):
        raise TrainingError(
            "the landmarks are not symmetric under these mirror pairs: each pair must lie across "
            "the midline, and every other landmark on it"
        )
    return pairs
