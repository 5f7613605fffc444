"""From folders to all that a run learns from: checked cases, their atlas, and settings to suit."""

from __future__ import annotations

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from head_landmarks.errors import HeadLandmarksError, ScanError
from head_landmarks.geometry import Array
from head_landmarks.intensity import check_intensities
from head_landmarks.landmark_set import LandmarkSet
from head_landmarks.model import Model
from head_landmarks.settings import Settings
from head_landmarks.words import counted

from . import checking
from .adapting import choose_parent, guides, settings_for, with_atlas
from .atlas_building import build_atlas
from .cases import THIN_MM, Case, Findings, Problem, TrainingError, targets
from .naming import landmark_set_of, one_spelling
from .options import Options
from .pairing import find_pairs
from .preparing import set_aside
from .progress import Report, each, silently
from .reading import Labelled, read_labelled
from .scan_cache import run_with_temporary_cache
from .symmetry import find_mirror_pairs, given_pairs, pairs_by_name


class BadData(TrainingError):
    """Carries every problem found, of which at least one stops the run."""

    def __init__(self, cause: str, problems: list[Problem]) -> None:
        super().__init__(cause, problems)
        self.cause, self.problems = cause, problems

    def __str__(self) -> str:
        return self.cause

    @property
    def findings(self) -> Findings:
        return Findings(f"Training can't start: {self}", self.problems)


@dataclass(frozen=True)
class Dataset:
    """Cases and atlas are magnified by the settings' zoom."""

    training: list[Case]
    validation: list[Case]
    landmark_set: LandmarkSet
    atlas: Array
    settings: Settings
    parent: Model | None
    problems: list[Problem]

    @property
    def refines(self) -> bool:
        """Whether the parent knows every landmark already."""
        known = self.parent.landmark_set.names if self.parent else []
        return set(self.landmark_set.names) <= set(known)

    @property
    def guided(self) -> bool:
        """Whether the parent, or its guide, knew other landmarks and goes along as a guide."""
        return bool(self.parent and self.validation and (self.parent.guide or not self.refines))

    def fingerprint(self, parent_identity: str | None) -> str:
        """Of what must be unchanged for a run to carry on."""
        cases = [
            [(case.ct.scan.identity, case.points.tolist(), case.absent.tolist()) for case in split]
            for split in (self.training, self.validation)
        ]
        facts = (cases, self.landmark_set, self.settings, parent_identity)
        return hashlib.sha256(ascii(facts).encode()).hexdigest()

    @property
    def findings(self) -> Findings:
        kind = "CT" if self.settings.hounsfield else "scans with relative values"
        start = f"from the model {self.parent.identity}" if self.parent else "from scratch"
        summary = (
            f"{counted(len(self.landmark_set), 'landmark')} in {kind}, {start}: "
            f"{counted(len(self.training), 'scan')} to train on "
            f"and {len(self.validation)} to validate"
        )
        return Findings(summary, self.problems, True, self.landmark_set.mirror_pairs)


def load_dataset(options: Options, cache: Path, report: Report) -> Dataset:
    """Raises `BadData` if a file is unreadable or unsettled, or if nothing usable is left."""
    problems: list[Problem] = []
    try:
        return _load(options, cache, report, problems)
    except HeadLandmarksError as error:
        raise BadData(str(error), problems) from None


def check_data(options: Options, report: Report = silently) -> Findings:
    """All that a run would say about its data, without the run."""
    try:
        return run_with_temporary_cache(lambda cache: load_dataset(options, cache, report).findings)
    except BadData as error:
        return error.findings


def _read(
    options: Options, cache: Path, report: Report, problems: list[Problem]
) -> tuple[list[Labelled], list[Labelled]]:
    splits: list[list[Labelled]] = []
    for folder, labels in ((options.data, options.labels), (options.validation, None)):
        pairs, unpaired = find_pairs(folder, labels) if folder else ([], [])
        labelled, unread = read_labelled(pairs, cache, options.coordinates, report)
        problems += unpaired + unread
        if folder and not labelled and not any(problem.stops for problem in unread):
            raise TrainingError(f"{folder}: no scan has a file with placed or reviewed points")
        splits.append(labelled)
    if stopping := [problem for problem in problems if problem.stops]:
        more = f" (and {len(stopping) - 1} more such files)" * (len(stopping) > 1)
        raise TrainingError(f"{stopping[0]}{more}")

    known = {one.scan.identity: one.pair.scan_path for one in splits[0]}
    for one in [one for one in splits[1] if one.scan.identity in known]:
        splits[1].remove(one)
        text = (
            f"it is in the training data too, as {known[one.scan.identity]}, so it can't validate"
        )
        problems.append(Problem(one.pair.scan_path, text))
    spelled, misspelled = one_spelling({k.pair.label_file: k.labels for k in splits[0] + splits[1]})
    problems += misspelled
    training, validation = (
        [replace(k, labels=spelled[k.pair.label_file]) for k in s] for s in splits
    )
    return training, validation


def _load(options: Options, cache: Path, report: Report, problems: list[Problem]) -> Dataset:
    own, held_out = _read(options, cache, report, problems)
    parent = choose_parent(options, own)
    settings = settings_for(options, own, parent)
    landmarks = landmark_set_of(
        [one.labels for one in own], parent.landmark_set if parent else None
    )
    names = landmarks.names

    cases, files = [], {}
    for one in each("checking labels", own + held_out, report):
        try:
            ct = check_intensities(one.scan.zoomed(settings.zoom), settings.hounsfield)
        except ScanError as error:
            problems.append(Problem(one.pair.scan_path, f"{error}; it is left out"))
            continue
        points, absent = targets(one.labels, names)
        name = one.pair.name if one in own else f"validation/{one.pair.name}"
        thin = bool(ct.scan.spacing.max() <= THIN_MM)
        files[name] = one.pair.label_file
        if not np.isnan(points).all():
            guide = guides(one, names, parent)
            cases.append(Case(name, ct, points * settings.zoom, absent, thin, guide))

    def note(case: Case, text: str) -> None:
        problems.append(Problem(files[case.name], text))

    def split(cases: Sequence[Case]) -> tuple[list[Case], list[Case]]:
        own_names = {one.pair.name for one in own}
        training = [case for case in cases if case.name in own_names and case.placed.any()]
        validation = [case for case in cases if case.name not in own_names and case.placed.any()]
        if not training:
            raise TrainingError(f"{options.data}: no usable scan is left")
        return training, validation

    cases = checking.facing_alike(checking.inside_their_scans(cases, names, note), note)
    named = replace(landmarks, mirror_pairs=pairs_by_name(names))
    cases = checking.sides_alike(cases, named, note)
    shape = build_atlas(split(cases)[0], landmarks, parent)
    cases = checking.near_the_others(cases, shape, names, settings.d_volume, settings.zoom, note)

    training, validation = split(cases)
    shape = build_atlas(training, landmarks, parent)
    if options.mirror_pairs is None:
        pairs = find_mirror_pairs(landmarks, shape)
        if named.mirror_pairs and not pairs:
            text = "the landmarks are not symmetric from left to right, so nothing is mirrored"
            problems.append(Problem(options.data, text))
    else:
        pairs = given_pairs(landmarks, shape, options.mirror_pairs)
    landmarks = replace(landmarks, mirror_pairs=pairs)
    if not validation:
        training, validation = set_aside(training, options.holdout, options.seed)
    atlas = build_atlas(training, landmarks, parent)
    settings = with_atlas(settings, atlas, landmarks, bool(validation), options)
    return Dataset(training, validation, landmarks, atlas, settings, parent, problems)
