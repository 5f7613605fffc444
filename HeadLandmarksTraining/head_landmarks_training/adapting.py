"""Suiting a run to its data: which model it starts from, its modality, its size and its pose."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from head_landmarks import State, detect
from head_landmarks.atlas import FEWEST_LANDMARKS, gives_pose
from head_landmarks.errors import ScanError
from head_landmarks.geometry import Array
from head_landmarks.intensity import check_intensities
from head_landmarks.landmark_set import LandmarkSet
from head_landmarks.model import Model, load_model
from head_landmarks.scan import Scan
from head_landmarks.settings import ABLATIONS, PRESETS, Settings

from .cases import TrainingError
from .naming import shipped_set
from .options import Options
from .reading import Labelled

WIDER_MM = 2.8
WIDEST_MM = 200.0
"""Landmarks that span more would not fit the coarse pass's view."""
SMALLEST_FIELD_MM = 110.0
"""A scan whose longest side is less would be only a few cells across in the coarse pass."""


def _share_taken(use: Callable[[Scan], object], data: Sequence[Labelled]) -> float:
    taken = 0
    for one in data:
        try:
            use(one.scan)
            taken += 1
        except ScanError:
            continue
    return taken / len(data)


def choose_parent(options: Options, data: Sequence[Labelled]) -> Model | None:
    if options.start_from:
        parent = load_model(options.start_from)
        whole = parent.settings.predictor == options.preset == "fast" and parent.settings.fine_mm
        if options.from_scratch or options.ablation or not whole:
            raise TrainingError("only a whole fast model can be carried further, and only as one")
        return parent
    if options.from_scratch or options.preset != "fast" or options.ablation:
        return None
    sample = data[:: max(1, len(data) // 5)]
    is_head_ct = _share_taken(lambda scan: detect(scan, device="cpu"), sample) >= 0.5
    return load_model() if is_head_ct else None


def settings_for(options: Options, data: Sequence[Labelled], parent: Model | None) -> Settings:
    """A few scans without HU among many with them are strays, and don't change the modality."""
    preset = replace(PRESETS[options.preset], **ABLATIONS.get(options.ablation or "", {}))
    if parent:
        known = parent.settings
        return replace(preset, hounsfield=known.hounsfield, zoom=known.zoom)
    spans = [np.ptp([k.position for k in one.labels if k.position], axis=0).max() for one in data]
    span = np.quantile(spans, 0.75)
    field = np.median([(one.scan.spacing * one.scan.voxels.shape).max() for one in data])
    zoom = 200 / field if field < SMALLEST_FIELD_MM else min(1, WIDEST_MM / max(span, 1))
    hounsfield = _share_taken(check_intensities, data) >= 0.8
    return replace(preset, hounsfield=hounsfield, zoom=float(f"{zoom:.2g}"))


def with_atlas(
    settings: Settings, atlas: Array, landmarks: LandmarkSet, validated: bool, options: Options
) -> Settings:
    all_midline = len(atlas) > FEWEST_LANDMARKS and np.ptp(atlas[:, 0]) < 0.06 * np.ptp(atlas)
    mirror = bool(landmarks.mirror_pairs) or (all_midline and options.mirror_pairs is None)
    settings = replace(settings, mirror=bool(mirror))
    own = set(landmarks.names) - set(shipped_set().names)
    if own and validated and settings.upright and settings.fine_mm:
        # Far from any edge only a wider look can place a landmark. Validation finds out which.
        settings = replace(settings, fine_mm=(WIDER_MM, *settings.fine_mm))
    if gives_pose(atlas):
        return settings
    return replace(settings, poses=1, fewest_landmarks=min(2, (len(atlas) + 1) // 2))


def guides(one: Labelled, names: list[str], parent: Model | None) -> Array | None:
    """For a file that is only partly reviewed: what the parent itself finds of the rest."""
    unreviewed = {k.name for k in one.labels if k.detection and not k.reviewed}
    if parent is None or not unreviewed:
        return None
    try:
        found = detect(one.scan, model=parent, device="cpu")
    except ScanError:
        return None
    sure = {k.name: k.position for k in found if k.state is State.FOUND and k.name in unreviewed}
    return parent.settings.zoom * np.array([sure.get(name, (np.nan,) * 3) for name in names])
