"""Scoring folders of results: against one or two observers, and against another system."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from head_landmarks.formats.landmark_files import landmark_files, read_landmarks
from head_landmarks.landmarks import Landmark, Landmarks, State

from .cases import TrainingError
from .pairing import match_names
from .scoring import ScanScore, as_text, paired_test, score_scan, summarise

Readings = Mapping[str, Landmarks]
"""By the name of the scan's file in the truth."""

HEADINGS = {
    "second_observer": "Against the second observer",
    "between_observers": "The second observer against the first",
    "against": "The other system",
}


@dataclass(frozen=True)
class Comparison:
    """All are landmark files, or all are folders of them."""

    detected: Path
    truth: Path
    second_observer: Path | None = None
    against: Path | None = None
    coordinates: str | None = None
    report: Path | None = None
    model: Path | None = None
    """For the report's heatmaps."""
    overwrite: bool = False


def _files(path: Path, folders: bool) -> dict[str, Path]:
    if not path.exists():
        raise TrainingError(f"{path}: there is no such file or folder")
    if path.is_dir() != folders:
        raise TrainingError("give only landmark files or only folders, not some of each")
    return landmark_files(path) if folders else {"scan": path}


def _read(path: Path, truth: Path, coordinates: str | None) -> tuple[Readings, list[str]]:
    """The files that have a partner in the truth, and the names of the rest."""
    files = _files(path, truth.is_dir())
    matched = {name: name for name in files}
    if path != truth:
        names = _files(truth, truth.is_dir())
        matched = {file: name for name, file in match_names(names, files, by_folder=False).items()}
        left = names.keys() - matched.values()
        matched |= match_names(files.keys() - matched.keys(), left, by_folder=False)
    if not matched:
        raise TrainingError(f"no landmark file in {path} has a namesake in {truth}")
    readings = {
        n: read_landmarks(files[file], coordinates=coordinates) for file, n in matched.items()
    }
    return readings, sorted(files.keys() - matched.keys())


def agreed(reading: Landmarks, other: Landmarks) -> Landmarks:
    """A landmark counts only if both observers placed it, or both put it outside the scan."""

    def verdict(k: Landmark) -> tuple[bool, bool, bool]:
        return k.reviewed, k.position is not None, k.state is State.OUTSIDE

    theirs = {k.name: verdict(k) for k in other}
    return Landmarks(
        k if theirs.get(k.name) == verdict(k) else replace(k, position=None, state=State.CANT_SEE)
        for k in reading
    )


def score_all(results: Readings, truth: Readings) -> dict[str, ScanScore]:
    """A scan with no result counts as all missed."""
    scores = {}
    for name, labels in truth.items():
        try:
            scores[name] = score_scan(results.get(name, Landmarks([])), labels)
        except TrainingError as error:
            raise TrainingError(f"{name}: {error}") from None
    return scores


def evaluate(comparison: Comparison) -> dict[str, Any]:
    c = comparison
    if c.report and c.report.exists() and not c.overwrite:
        raise TrainingError(f"{c.report} exists; choose another name, or --overwrite")
    truth, _ = _read(c.truth, c.truth, c.coordinates)
    results, strays = _read(c.detected, c.truth, c.coordinates)
    more: dict[str, Any] = {}
    if c.second_observer:
        second, _ = _read(c.second_observer, c.truth, c.coordinates)
        both = {n: agreed(second[n], truth[n]) for n in truth if n in second}
        truth = {n: agreed(k, second[n]) if n in second else k for n, k in truth.items()}
        more["second_observer"] = summarise(list(score_all(results, both).values()))
        between = score_all(both, {name: truth[name] for name in both})
        more["between_observers"] = summarise(list(between.values()))
    scores = score_all(results, truth)
    figures = summarise(list(scores.values())) | more
    if c.against:
        theirs = list(score_all(_read(c.against, c.truth, c.coordinates)[0], truth).values())
        figures["against"] = summarise(theirs)
        figures["t_test"] = paired_test(list(scores.values()), theirs)
    figures |= {
        "per_scan_mean_mm": {
            name: float(np.mean(list(s.errors.values()))) for name, s in scores.items() if s.errors
        },
        "scans_without_result": sorted(truth.keys() - results.keys()),
        "results_without_truth": strays,
    }
    if c.report:
        from .evaluation_report import write_report

        write_report(c, figures, results, truth, scores)
    return figures


def remarks(figures: dict[str, Any]) -> list[str]:
    lines = [
        f"{key.replace('_', ' ').capitalize()}: {', '.join(figures[key])}"
        for key in ("scans_without_result", "results_without_truth")
        if figures[key]
    ]
    if test := figures.get("t_test"):
        verdict = "the differences don't vary, so there is no t-test"
        if test["t"] is not None:
            verdict = f"t = {test['t']:.2f}, one-tailed p = {test['p_one_tailed']:.2g} for smaller"
        lines.append(
            f"These errors less the other system's: {test['mean_difference_mm']:+.2f} mm over "
            f"{test['pairs']} pairs; {verdict}"
        )
    return lines


def in_words(figures: dict[str, Any]) -> str:
    parts = [as_text(figures)]
    for key, heading in HEADINGS.items():
        if key in figures:
            parts.append(f"{heading}\n{as_text(figures[key], per_landmark=False)}")
    return "\n\n".join([*parts, *remarks(figures), "Brackets hold 95% intervals over scans."])
