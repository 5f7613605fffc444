"""Scoring, written once: for `evaluate`, the model card and the benchmarks."""

from __future__ import annotations

import math
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from head_landmarks.geometry import Array
from head_landmarks.landmarks import Landmarks, State
from head_landmarks.words import counted

from .cases import TrainingError

MISSED_MM = 10.0
GROSS_MM = 4.0
SUCCESS_MM = (2.0, 2.5, 3.0, 4.0)


@dataclass(frozen=True)
class ScanScore:
    errors: dict[str, float]
    """In mm, for each landmark that is in the scan."""
    missed: list[str]
    """In the scan but not placed; each is in `errors` as 10 mm."""
    invented: list[str]
    """Placed although it is outside the scan."""


def score_scan(detected: Landmarks, truth: Landmarks) -> ScanScore:
    """Uncertain labels, and detections that no person has reviewed, are not truth."""
    for landmarks in (detected, truth):
        if repeated := [name for name, count in Counter(landmarks.names).items() if count > 1]:
            raise TrainingError(
                f"the label '{repeated[0]}' appears twice, so points can't be paired"
            )
    positions = {landmark.name: landmark.position for landmark in detected}
    score = ScanScore({}, [], [])
    for label in (label for label in truth if label.reviewed):
        position = positions.get(label.name)
        if label.position is not None:
            score.errors[label.name] = (
                math.dist(position, label.position) if position else MISSED_MM
            )
            if position is None:
                score.missed.append(label.name)
        elif label.state is State.OUTSIDE and position is not None:
            score.invented.append(label.name)
    return score


def _interval(values: Array) -> list[float]:
    return np.quantile(values, [0.025, 0.975]).tolist()


def summarise(scores: Sequence[ScanScore]) -> dict[str, Any]:
    """Mean, median and maximum are taken per scan, then averaged; shares are of all landmarks.

    Each comes with a 95% interval from resampling the scans.
    """
    per_scan = [np.array(list(score.errors.values())) for score in scores if score.errors]
    if not per_scan:
        raise TrainingError("the truth has no placed or reviewed point to score against")
    counts = np.array([len(errors) for errors in per_scan])
    draws = np.random.default_rng(0).integers(len(counts), size=(2000, len(counts)))
    figures: dict[str, Any] = {"scans": len(scores), "landmarks": int(counts.sum())}
    for name in ("mean", "median", "max"):
        values = np.array([getattr(np, name)(errors) for errors in per_scan])
        figures[f"{name}_mm"] = float(values.mean())
        figures[f"{name}_mm_95_interval"] = _interval(values[draws].mean(1))

    def percent(hits: Array) -> tuple[float, list[float]]:
        resampled = 100 * hits[draws].sum(1) / counts[draws].sum(1)
        return float(100 * hits.sum() / counts.sum()), _interval(resampled)

    gross = np.array([(errors > GROSS_MM).sum() for errors in per_scan])
    within = {
        f"{mm:g}": percent(np.array([(e <= mm).sum() for e in per_scan])) for mm in SUCCESS_MM
    }
    by_name = defaultdict(list)
    for score in scores:
        for name, error in score.errors.items():
            by_name[name].append(error)
    return figures | {
        "over_4_mm": int(gross.sum()),
        "percent_over_4_mm": percent(gross)[0],
        "percent_over_4_mm_95_interval": percent(gross)[1],
        "percent_within_mm": {mm: share for mm, (share, _) in within.items()},
        "percent_within_mm_95_interval": {mm: interval for mm, (_, interval) in within.items()},
        "missed": sum(len(score.missed) for score in scores),
        "invented": sum(len(score.invented) for score in scores),
        "per_landmark": {
            name: {
                "count": len(errors),
                "mean_mm": float(np.mean(errors)),
                "median_mm": float(np.median(errors)),
                "max_mm": max(errors),
                "over_4_mm": sum(error > GROSS_MM for error in errors),
                "missed": sum(name in score.missed for score in scores),
                "invented": sum(name in score.invented for score in scores),
            }
            for name, errors in by_name.items()
        },
    }


def paired_test(ours: Sequence[ScanScore], theirs: Sequence[ScanScore]) -> dict[str, Any]:
    """The one-tailed paired t-test over landmarks, of whether our errors are the smaller."""
    from scipy.special import stdtr

    differences = np.array(
        [
            a.errors[name] - b.errors[name]
            for a, b in zip(ours, theirs, strict=True)
            for name in a.errors
            if name in b.errors
        ]
    )
    count, t = len(differences), None
    if count > 1 and differences.std() > 0:
        t = float(differences.mean() / differences.std(ddof=1) * np.sqrt(count))
    return {
        "pairs": count,
        "mean_difference_mm": float(differences.mean()),
        "t": t,
        "p_one_tailed": None if t is None else float(stdtr(count - 1, t)),
    }


def rows_of(figures: dict[str, Any]) -> dict[str, str]:
    """The main figures in words, with their intervals in brackets."""

    def cell(value: float, interval: list[float], unit: str) -> str:
        digits = 1 if unit == "%" else 2
        return f"{value:.{digits}f}{unit} ({interval[0]:.{digits}f} to {interval[1]:.{digits}f})"

    def figure(key: str, unit: str) -> str:
        return cell(figures[key], figures[f"{key}_95_interval"], unit)

    intervals = figures["percent_within_mm_95_interval"]
    return {
        "scored": ", ".join(counted(figures[f"{noun}s"], noun) for noun in ("scan", "landmark")),
        **{f"{name} error": figure(f"{name}_mm", " mm") for name in ("mean", "median", "max")},
        "over 4 mm": f"{figures['over_4_mm']}, {figure('percent_over_4_mm', '%')}",
        **{
            f"within {mm} mm": cell(share, intervals[mm], "%")
            for mm, share in figures["percent_within_mm"].items()
        },
        "missed": f"{figures['missed']} (each counted as {MISSED_MM:g} mm)",
        "invented": str(figures["invented"]),
    }


def as_text(figures: dict[str, Any], *, per_landmark: bool = True) -> str:
    lines = [f"{name:14} {text}" for name, text in rows_of(figures).items()]
    if per_landmark:
        width = max(map(len, figures["per_landmark"]))
        lines += [""] + [
            f"{name:{width}}  {row['mean_mm']:5.2f} mm  (n = {row['count']})"
            for name, row in figures["per_landmark"].items()
        ]
    return "\n".join(lines)
