"""Labels that disagree with their scan or with the other scans' labels."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from itertools import compress

import numpy as np

from head_landmarks.atlas import fit_atlas, fit_similarity
from head_landmarks.geometry import Array
from head_landmarks.landmark_set import LandmarkSet
from head_landmarks.regions import lattice

from .atlas_building import fit_by_labels
from .cases import Case

Report = Callable[[Case, str], None]

FEWEST_TO_COMPARE = 3
_OTHER_SYSTEM = np.array([-1.0, -1, 1])
_MIXED_UP = "its numbers fit the scan only as LPS if they say RAS, or the reverse; it is left out"


def _listed(names: Sequence[str], which: Array) -> str:
    return ", ".join(f"'{name}'" for name in compress(names, which))


def inside_their_scans(cases: Sequence[Case], names: list[str], report: Report) -> list[Case]:
    kept = []
    for case in cases:
        scan, points = case.ct.scan, np.nan_to_num(case.points)
        # A point may lie a little beyond the last slice, where its place can still be told.
        around = [points + scan.spacing.max() / 2 * (step - 1) for step in lattice((3, 3, 3))]
        outside = case.placed & ~np.any([scan.contains(near) for near in around], 0)
        other_way = scan.contains(points[case.placed] * _OTHER_SYSTEM).mean()
        if outside.sum() > 0.3 * case.placed.sum() and other_way > 0.9:
            report(case, _MIXED_UP)
        elif outside.sum() > 0.5 * case.placed.sum():
            report(case, "most of its points lie outside the scan, so it is left out")
        else:
            if outside.any():
                report(case, f"outside the scan, and left out: {_listed(names, outside)}")
            kept.append(case.without(outside))
    return kept


def _look(case: Case, points: Array) -> Array:
    """The mean HU around each point."""
    around = np.nan_to_num(points)[:, None] + 3 * (lattice((3, 3, 3)) - 1)
    hu = case.ct.sample(around.reshape(-1, 3))[0].clip(-1000, 300).reshape(len(points), -1)
    return np.where(case.placed, hu.mean(1), np.nan)


def facing_alike(cases: Sequence[Case], report: Report) -> list[Case]:
    """In a scan around the origin, points read in the wrong system stay inside, turned round."""
    if len(cases) < FEWEST_TO_COMPARE:
        return list(cases)
    looks = np.ma.masked_invalid([_look(case, case.points) for case in cases])
    usual = np.ma.median(looks, 0)
    shapes = [case.points - np.nanmean(case.points, 0) for case in cases]
    shape = np.ma.median(np.ma.masked_invalid(shapes), 0).filled(0)
    kept = []
    for case, look, own in zip(cases, looks, shapes, strict=True):
        other = np.ma.masked_invalid(_look(case, case.points * _OTHER_SYSTEM))
        turned = (np.nansum(own * shape, 0)[:2] <= 0).all()
        if turned and np.abs(other - usual).mean() < 0.6 * np.abs(look - usual).mean():
            report(case, _MIXED_UP)
        else:
            kept.append(case)
    return kept


def sides_alike(cases: Sequence[Case], landmarks: LandmarkSet, report: Report) -> list[Case]:
    """A pair is swapped if it points against the others' once the midline points are aligned."""
    if not landmarks.mirror_pairs or len(cases) < FEWEST_TO_COMPARE:
        return list(cases)
    partner = landmarks.partner
    middles = [(case.outline + case.outline[partner]) / 2 for case in cases]
    fullest = min(middles, key=lambda middle: np.isnan(middle).sum())
    across = []
    for case, middle in zip(cases, middles, strict=True):
        both, turn = ~np.isnan(middle + fullest)[:, 0], np.eye(3)
        if both.sum() >= 3 and np.linalg.svd(np.cov(middle[both].T), compute_uv=False)[1] > 25:
            turn = fit_similarity(middle[both], fullest[both], np.ones(both.sum()))[:3, :3]
        across.append((case.outline[partner] - case.outline) @ turn.T)
    usual = np.ma.median(np.ma.masked_invalid(across), 0).filled(0)
    kept = []
    for case, own in zip(cases, across, strict=True):
        swapped = (own * usual).sum(1) < 0
        if swapped.any():
            which = _listed(landmarks.names, swapped)
            report(case, f"left and right are swapped, so these are left out: {which}")
        kept.append(case.without(swapped))
    return kept


def near_the_others(
    cases: Sequence[Case],
    atlas: Array,
    names: list[str],
    d_volume: float,
    zoom: float,
    report: Report,
) -> list[Case]:
    """An unusual point may be true. One beyond `d_volume` could never be detected, so it goes."""
    if len(cases) < FEWEST_TO_COMPARE:
        return list(cases)
    distances = []
    for case in cases:
        known = ~np.isnan(case.outline[:, 0])
        fit = fit_atlas(atlas, np.nan_to_num(case.outline), known.astype(float), 10.0)
        expected = (fit or fit_by_labels(case, atlas)).expected
        distances.append(np.linalg.norm(expected - case.points, axis=1))
    usual = np.ma.median(np.ma.masked_invalid(distances), 0).filled(0)
    kept = []
    for case, distance in zip(cases, distances, strict=True):
        far = distance > np.maximum(4 * usual, 12)
        for n in np.flatnonzero(far):
            outcome = "it is left out" if distance[n] > d_volume else "check it"
            where = f"{distance[n] / zoom:.3g} mm from where the others put it"
            report(case, f"'{names[n]}' lies {where}; {outcome}")
        kept.append(case.without(far & (distance > d_volume)))
    return kept
