"""The landmarks that a set of files teaches, and labels that are spelled in two ways."""

from __future__ import annotations

import difflib
import json
import re
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from head_landmarks.files import resource
from head_landmarks.landmark_set import Definition, LandmarkSet
from head_landmarks.landmarks import Landmarks

from .cases import Problem
from .symmetry import pairs_by_name


def _bare(name: str) -> str:
    return re.sub(r"[\s_.-]", "", name.casefold())


def one_spelling(files: Mapping[Path, Landmarks]) -> tuple[dict[Path, Landmarks], list[Problem]]:
    """Two names that share a file are two landmarks, however alike they look.

    Otherwise one that differs from a commoner name only in case or separators becomes that name,
    and a rare one that merely resembles it is left out.
    """
    homes = defaultdict(set)
    for path, labels in files.items():
        for name in labels.names:
            homes[name].add(path)
    sides = {frozenset(pair) for pair in pairs_by_name(list(homes))}
    same: dict[str, str] = {}
    alike: dict[str, str] = {}
    usual: list[str] = []
    for name in sorted(homes, key=lambda name: -len(homes[name])):
        others = {_bare(other): other for other in usual if homes[other].isdisjoint(homes[name])}
        close = [
            others[bare]
            for bare in difflib.get_close_matches(_bare(name), others, cutoff=0.8)
            if 3 * len(homes[name]) <= len(homes[others[bare]])
            and {name, others[bare]} not in sides
            and re.findall(r"\d+", name) == re.findall(r"\d+", bare)
        ]
        if _bare(name) in others:
            same[name] = others[_bare(name)]
            homes[same[name]] |= homes[name]
        elif close:
            alike[name] = close[0]
        else:
            usual.append(name)

    problems = [
        Problem(path, f"'{name}' is spelled '{spelled[name]}' elsewhere, {outcome}")
        for spelled, outcome in (
            (same, "and is taken as that"),
            (alike, "it seems; it is left out"),
        )
        for name in spelled
        for path in sorted(homes[name])
    ]
    return {
        path: Landmarks(
            replace(k, name=same.get(k.name, k.name)) for k in labels if k.name not in alike
        )
        for path, labels in files.items()
    }, problems


def shipped_set() -> LandmarkSet:
    return LandmarkSet.from_json(json.loads(resource("landmark_set.json").read_bytes()))


def landmark_set_of(files: Sequence[Landmarks], parent: LandmarkSet | None) -> LandmarkSet:
    """Every name that a person has placed, and the parent's of which the files hold detections.

    A landmark of the parent or of the shipped set brings its definition; any other, its usual note.
    """
    known = {d.name: d for d in (*shipped_set().landmarks, *(parent.landmarks if parent else ()))}
    kept = set(parent.names if parent else ())
    taught = {
        k.name
        for labels in files
        for k in labels
        if (k.reviewed and k.position) or (k.detection and k.name in kept)
    }
    notes: dict[str, Counter[str]] = defaultdict(Counter)
    for labels in files:
        for label in labels:
            notes[label.name][label.note] += 1
    return LandmarkSet(
        tuple(
            known.get(name) or Definition(name, said.most_common(1)[0][0])
            for name, said in notes.items()
            if name in taught
        )
    )
