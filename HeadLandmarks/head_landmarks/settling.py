"""From the cascade's several estimates of each landmark to one position."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from .atlas import AtlasFit, neighbours_mean, shape_steps
from .geometry import Array, apply, nearest_rotation
from .model import Model
from .regions import MIRROR, Detections

THIN_MM = (1.5, 3.0)
"""A voxel's longest side up to which a scan counts as thin, and from which as thick."""


def pulled(model: Model, found: Detections, guess: Array) -> Array:
    """Where nothing was seen, the neighbours' guess is better than the hottest noise.

    A point that was seen far from the guess is either right or wrong, and halfway is always wrong.
    """
    settings, steps = model.settings, guess - found.positions
    seen = found.weights(settings.seen)
    far = np.linalg.norm(steps, axis=1) / settings.d_atlas * (seen / settings.seen).clip(max=1) ** 2
    pull = np.where(seen > 0, settings.atlas_pull * (1 - seen) * np.exp(-2 * far**2), 1)
    return found.positions + pull[:, None] * steps


def shaped(model: Model, fit: AtlasFit, points: Array, certainty: Array) -> Array:
    """Where all the other points put each one. Without a known variation, where it is."""
    if model.variation is None:
        return points
    in_atlas = apply(np.linalg.inv(fit.from_atlas), points)
    steps = shape_steps(model.atlas, model.variation, in_atlas, certainty)
    return apply(fit.from_atlas, in_atlas + steps)


def favours(model: Model, thickness_mm: float, looks: int, guesses: int) -> Array:
    """(K,): by how much of itself each share grows. Thin slices show what others must guess."""
    grown = np.zeros(looks + guesses)
    grown[looks - 1] = np.interp(thickness_mm, THIN_MM, [model.thin_odds - 1, 0])
    return grown


def move(shares: Any, steps: Any, favour: Any) -> Any:
    """(N, 3) from (N, K, 3) shares and steps and (N, K) or (K,) favours, as arrays or tensors."""
    extra = shares * favour[..., None]
    return ((shares + extra) * steps).sum(1) / (1 + extra.sum(1))


def steps_toward(
    model: Model,
    fit: AtlasFit,
    positions: Array,
    looks: Sequence[Detections],
    guesses: Sequence[Array],
) -> Array:
    """Along the atlas's axes: an estimate can know the midline well, and the height poorly.

    The `guesses` are the neighbours', the guide's and the shape's. An estimate beyond `d_atlas`
    is of another place, and is left out. The guide's stays: it helps most where a look strayed.
    """
    settings = model.settings
    seen = [(k.positions - positions) * (k.certainty > settings.seen)[:, None] for k in looks]
    steps = np.stack([*seen, *(guess - positions for guess in guesses)], 1)
    limits = [settings.d_atlas] * (len(looks) + 1) + [settings.d_volume, settings.d_atlas]
    steps[np.linalg.norm(steps, axis=2) >= limits] = 0
    return steps @ nearest_rotation(fit.from_atlas)


def nudges(model: Model, fit: AtlasFit, positions: Array, anchors: Array) -> Array:
    """Neighbours err alike, and so do the two sides; a pair is also nearly symmetric."""
    corrections, partner = anchors - positions, model.landmark_set.partner
    anchored = np.linalg.norm(corrections, axis=1) < model.settings.d_volume
    corrections[~anchored] = 0
    moves = 0.8 * neighbours_mean(model.atlas, corrections, anchored)
    across = anchored[partner] & ~model.landmark_set.is_midline & model.settings.mirror
    mirror = fit.from_atlas @ MIRROR @ np.linalg.inv(fit.from_atlas)
    toward = apply(mirror, anchors[partner[across]]) - positions[across]
    moves[across] += 0.2 * corrections[partner[across]] @ mirror[:3, :3].T + 0.15 * toward
    return moves
