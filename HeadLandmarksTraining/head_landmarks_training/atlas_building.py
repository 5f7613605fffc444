"""The atlas of a set of labels, and the sweep for `d_atlas`."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from head_landmarks.atlas import (
    FEWEST_LANDMARKS,
    AtlasFit,
    fit_affine,
    fit_atlas,
    fit_similarity,
    gives_pose,
)
from head_landmarks.geometry import Array, apply, nearest_rotation, scale_of
from head_landmarks.landmark_set import LandmarkSet
from head_landmarks.model import Model
from head_landmarks.regions import MIRROR, Detections

from .cases import Case, TrainingError

D_ATLAS_CHOICES = (6.0, 8.0, 10.0, 12.0, 15.0, 20.0, 28.0)
LARGEST_STRAY_MM = 10.0


def _procrustes(shapes: Sequence[Array]) -> Array:
    """The mean shape, in the mean size and pose."""
    atlas = min(shapes, key=lambda shape: np.isnan(shape).sum())
    for _ in range(6):
        turn, fits, aligned = gives_pose(atlas[~np.isnan(atlas[:, 0])]), [], []
        for shape in shapes:
            both = ~np.isnan((shape + atlas)[:, 0])
            if turn and both.sum() >= FEWEST_LANDMARKS:
                fits.append(fit_similarity(shape[both], atlas[both], np.ones(both.sum())))
                aligned.append(apply(fits[-1], shape))
            elif both.any() and not turn:
                aligned.append(shape + (atlas - shape)[both].mean(0))
        atlas = _mean(aligned)
        if fits:
            from_mean_pose = nearest_rotation(np.mean(fits, 0))
            atlas = atlas @ from_mean_pose / np.median([scale_of(fit) for fit in fits])
        atlas -= np.nanmean(atlas, 0)
    return atlas


def _mean(shapes: Sequence[Array]) -> Array:
    return np.ma.masked_invalid(shapes).mean(0).filled(np.nan)


def build_atlas(
    cases: Sequence[Case], landmarks: LandmarkSet, parent: Model | None = None
) -> Array:
    """By generalised Procrustes alignment; with mirror pairs, symmetric about x = 0.

    A parent's networks are used to its own atlas, so that is kept as far as it goes.
    """
    theirs = dict(zip(parent.landmark_set.names, parent.atlas, strict=True)) if parent else {}
    known = np.array([theirs.get(name, (np.nan,) * 3) for name in landmarks.names])
    atlas, shared = _procrustes([case.outline for case in cases]), ~np.isnan(known[:, 0])
    both = shared & ~np.isnan(atlas[:, 0])
    if gives_pose(known[both]):
        atlas = apply(fit_similarity(atlas[both], known[both], np.ones(both.sum())), atlas)
        atlas[shared] = known[shared]
    if np.isnan(atlas).any():
        lost = landmarks.names[np.isnan(atlas[:, 0]).argmax()]
        raise TrainingError(f"'{lost}' is placed in no training scan along with other landmarks")
    for _ in range(3 if landmarks.mirror_pairs else 0):
        symmetric = (atlas + apply(MIRROR, atlas)[landmarks.partner]) / 2
        fit = (
            fit_similarity(atlas, symmetric, np.ones(len(atlas)))
            if gives_pose(atlas)
            else np.eye(4)
        )
        atlas = apply(fit, atlas)
    return symmetric if landmarks.mirror_pairs else atlas


def label_fit(case: Case, atlas: Array) -> Array:
    """The affine from the atlas into a case, by its labels."""
    known = ~np.isnan(case.outline[:, 0])
    turn = gives_pose(atlas) and int(known.sum()) >= FEWEST_LANDMARKS
    return np.linalg.inv(fit_affine(case.outline[known], atlas[known], np.ones(known.sum()), turn))


def shape_variation(cases: Sequence[Case], atlas: Array, partner: Array | None) -> Array:
    """(3, L, L) covariances of the labels' strays; with each `partner`, of their mirror images too.

    The fewer the scans, the less two landmarks are believed to move together.
    """
    strays = np.array([apply(np.linalg.inv(label_fit(c, atlas)), c.points) - atlas for c in cases])
    if partner is not None:
        strays = np.concatenate([strays, strays[:, partner] @ MIRROR[:3, :3]])
    counts = np.maximum(np.isfinite(strays[..., :1]).sum(0), 1)
    strays = np.nan_to_num(strays).clip(-LARGEST_STRAY_MM, LARGEST_STRAY_MM) / np.sqrt(counts)
    alone, belief = np.eye(len(atlas)), len(cases) / (len(cases) + len(atlas) / 2)
    return np.einsum("nla,nka->alk", strays, strays) * (belief + (1 - belief) * alone)


def sweep_d_atlas(
    cases: Sequence[Case], detections: Sequence[Detections], atlas: Array, seen: float
) -> dict[float, float]:
    """The mean distance from the mapped atlas to *all* true labels, for each choice.

    Over the kept points alone the smallest choice would always win. A failed fit costs 50 mm.
    """
    errors = {}
    for d_atlas in D_ATLAS_CHOICES:
        per_case = []
        for case, found in zip(cases, detections, strict=True):
            fit = fit_atlas(atlas, found.positions, found.weights(seen), d_atlas)
            distances = np.linalg.norm(fit.expected - case.points, axis=1) if fit else 50.0
            per_case.append(min(float(np.nanmean(distances)), 50.0))
        errors[d_atlas] = float(np.mean(per_case))
    return errors


def fit_by_labels(case: Case, atlas: Array) -> AtlasFit:
    from_atlas = label_fit(case, atlas)
    return AtlasFit(from_atlas, apply(from_atlas, atlas), case.placed, float(case.placed.sum()))
