"""The landmark atlas, and the robust fit of detections to it."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from .geometry import Array, affine, apply

FEWEST_LANDMARKS = 4
NARROWEST_MM = 6.0
"""Landmarks whose root-mean-square spread across their long axis is less lie on a line."""

# How hard the affine is drawn toward a similarity, in mm². Along a direction in which the points'
# weighted squared spread is well above this the fit is free; across a slab it is a similarity.
STIFFNESS = 2000.0
NEIGHBOURHOOD_MM = 18.0
WILD_MM = 60.0
DETECTION_MM2 = 0.3
"""The variance of a certain detection along one axis."""


def _centred(points: Array, weights: Array) -> tuple[Array, Array]:
    centre = weights @ points / weights.sum()
    return points - centre, centre


def fit_similarity(source: Array, target: Array, weights: Array) -> Array:
    """The weighted least-squares rotation, scale and shift. It never mirrors."""
    (p, p_centre), (q, q_centre) = _centred(source, weights), _centred(target, weights)
    u, singular, vt = np.linalg.svd((q.T * weights) @ p)
    signs = np.array([1.0, 1.0, np.sign(np.linalg.det(u @ vt))])
    scale = singular @ signs / max(weights @ (p**2).sum(1), 1e-9)
    linear = scale * (u * signs) @ vt
    return affine(linear, q_centre - linear @ p_centre)


def gives_pose(atlas: Array) -> bool:
    """Whether the landmarks can tell how a body is turned. If not, the scan's header must."""
    if len(atlas) <= FEWEST_LANDMARKS:
        return False
    across = np.linalg.svd(atlas - atlas.mean(0), compute_uv=False)[1] / np.sqrt(len(atlas))
    return bool(across > NARROWEST_MM)


def fit_affine(
    source: Array, target: Array, weights: Array, turn: bool = True, stiffness: float = STIFFNESS
) -> Array:
    """The weighted least-squares affine, drawn toward a similarity where the points say little.

    Without `turn` it is drawn toward a plain shift, for which one point is enough.
    """
    similarity = fit_similarity(source, target, weights)[:3, :3] if turn else np.eye(3)
    (p, p_centre), (q, q_centre) = _centred(source, weights), _centred(target, weights)
    spread = (p.T * weights) @ p + stiffness * np.eye(3)
    linear = np.linalg.solve(spread, (p.T * weights) @ q + stiffness * similarity.T).T
    return affine(linear, q_centre - linear @ p_centre)


@dataclass(frozen=True)
class AtlasFit:
    from_atlas: Array
    """Atlas millimetres to the scan's RAS."""
    expected: Array
    """The atlas's points, mapped into the scan."""
    kept: Array
    support: float
    """The summed weight of the kept landmarks."""


def neighbours_mean(atlas: Array, moves: Array, weights: Array) -> Array:
    """For each landmark, how those near it have moved; toward none where none is near."""
    squared = ((atlas[:, None] - atlas) ** 2).sum(2)
    say = np.exp(-squared / (2 * NEIGHBOURHOOD_MM**2)) * weights * (1 - np.eye(len(atlas)))
    return say @ moves / (say.sum(1, keepdims=True) + 0.4)


def neighbours_guess(atlas: Array, fit: AtlasFit, points: Array, weights: Array) -> Array:
    """Each mapped atlas point, moved the way that the landmarks near it have moved off theirs."""
    return fit.expected + neighbours_mean(atlas, points - fit.expected, weights)


def shape_steps(atlas: Array, variation: Array, points: Array, certainty: Array) -> Array:
    """From each point in atlas space to where the others put it, given how labels vary together.

    Each axis is a Gaussian conditional that is blind to any affine. A step is shortened as far as
    the landmarks that say most about it are unsure or missing.
    """
    free = np.column_stack([np.full(len(atlas), 10.0), 0.1 * atlas])
    prior = variation + free @ free.T

    def left_out(noise: Array) -> tuple[Array, Array]:
        precision = np.linalg.inv(prior + np.diag(noise))
        variance = 1 / np.einsum("all->la", precision)
        steps = -np.einsum("alk,ka->la", precision, points - atlas) * variance
        return steps, variance - noise[:, None]

    steps, variance = left_out(DETECTION_MM2 / (certainty**4 + 1e-4))
    return steps * np.minimum(left_out(np.full(len(atlas), DETECTION_MM2))[1] / variance, 1)


def fit_atlas(atlas: Array, points: Array, weights: Array, d_atlas: float) -> AtlasFit | None:
    """Fit, dropping the worst landmark while any lands farther than `d_atlas` from its atlas point.

    A landmark of weight 0 takes no part. None means that too few are left.
    """
    kept, turn = weights > 0, gives_pose(atlas)
    wild = turn
    while kept.sum() >= (FEWEST_LANDMARKS if turn else 1):
        source, target = points[kept], atlas[kept]
        if wild:  # an affine would bend to a few points that are very far off
            rough = fit_similarity(target, source, weights[kept])
            distance = np.linalg.norm(apply(rough, target) - source, axis=1)
            if wild := distance.max() > WILD_MM:
                kept[np.flatnonzero(kept)[distance.argmax()]] = False
                continue
        to_atlas = fit_affine(source, target, weights[kept], turn)
        distance = np.linalg.norm(apply(to_atlas, source) - target, axis=1)
        if distance.max() <= d_atlas:
            # No head is under half or over 1.5 times the atlas's size, nor mirrored.
            stretch = np.linalg.svd(to_atlas[:3, :3], compute_uv=False)
            if np.linalg.det(to_atlas) <= 0 or stretch.max() > 2 or stretch.min() < 1 / 1.5:
                return None
            from_atlas = np.linalg.inv(to_atlas)
            return AtlasFit(from_atlas, apply(from_atlas, atlas), kept, float(weights[kept].sum()))
        kept[np.flatnonzero(kept)[distance.argmax()]] = False
    return None
