"""Labelled scans, and their cache of plain arrays."""

from __future__ import annotations

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from head_landmarks.errors import HeadLandmarksError
from head_landmarks.geometry import Array
from head_landmarks.intensity import HounsfieldScan
from head_landmarks.landmarks import Landmark, Landmarks, State, as_position

THIN_MM = 1.6


class TrainingError(HeadLandmarksError):
    """The data or the options don't allow training or scoring."""


@dataclass(frozen=True)
class Problem:
    file: Path
    text: str
    """What is wrong, and what is done about it."""
    stops: bool = False

    def __str__(self) -> str:
        return f"{self.file}: {self.text.removeprefix(f'{self.file}: ')}"


@dataclass(frozen=True)
class Findings:
    """What the check of a run's data has to say."""

    summary: str
    problems: list[Problem]
    usable: bool = False
    mirror_pairs: tuple[tuple[str, str], ...] = ()

    def __str__(self) -> str:
        if not self.usable:  # the summary repeats the first that stops the run
            return "\n".join(str(p) for p in self.problems if str(p) not in self.summary)
        pairs = ", ".join(" / ".join(pair) for pair in self.mirror_pairs) or "none"
        return "\n".join([*map(str, self.problems), self.summary, f"Mirror pairs: {pairs}"])


@dataclass(frozen=True, eq=False)
class Case:
    name: str
    ct: HounsfieldScan
    points: Array
    """(L, 3) targets in RAS; NaN where there is none."""
    absent: Array
    """(L,) known to lie outside the scan. Neither placed nor absent means: ignore it."""
    from_thin: bool = False
    """Whether the labels were placed on thin slices, which makes them the most exact."""
    guides: Array | None = None
    """(L, 3): where the model being carried further finds each landmark; NaN where it doesn't."""

    @property
    def placed(self) -> Array:
        return ~np.isnan(self.points[:, 0])

    @property
    def outline(self) -> Array:
        """What places the atlas: the targets, and guides where there are none."""
        if self.guides is None:
            return self.points
        return np.where(self.placed[:, None], self.points, self.guides)

    def without(self, which: Array) -> Case:
        return replace(self, points=np.where(which[:, None], np.nan, self.points))

    def labels(self, names: list[str]) -> Landmarks:
        return Landmarks(
            Landmark(name, as_position(point), State.PLACED)
            if placed
            else Landmark(name, None, State.OUTSIDE if absent else State.CANT_SEE)
            for name, point, placed, absent in zip(
                names, self.points, self.placed, self.absent, strict=True
            )
        )


def targets(labels: Landmarks, names: list[str]) -> tuple[Array, Array]:
    """Points and absences in the order of `names`. Unreviewed detections teach nothing."""
    points, absent = np.full((len(names), 3), np.nan), np.zeros(len(names), bool)
    index = {name: n for n, name in enumerate(names)}
    for label in labels:
        if label.name in index and label.reviewed:
            absent[index[label.name]] = label.state is State.OUTSIDE
            if label.position is not None:
                points[index[label.name]] = label.position
    return points, absent
