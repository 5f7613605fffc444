"""Distances, angles and asymmetries, each with the error that its points' radii imply."""

from __future__ import annotations

import functools
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from ..errors import HeadLandmarksError
from ..geometry import Array
from ..landmarks import Landmarks
from ..model import ModelLike
from .aligning import align
from .definitions import DefinitionsLike, Formula, load_definitions
from .points import Point, placed_points

_NINE_IN_TEN = 1.645
"""Standard deviations to each side."""
_NUDGE_MM = 1e-4


@dataclass(frozen=True)
class Measure:
    unit: str
    value: float | None = None
    error: float | None = None
    """The true value lies within this nine times in ten, if the points err independently."""
    note: str = ""
    """Which landmarks it lacks, or which doubtful ones it rests on."""

    def cells(self) -> list[object]:
        """For a table: value, error and note. A note never starts with a user's text."""
        return [*(n and round(n, 2) for n in (self.value, self.error)), self.note]

    def __str__(self) -> str:
        if self.value is None:
            return ""
        error = "" if self.error is None else f" ± {self.error:.1f}"
        return f"{self.value:.1f}{error}{'°' if self.unit == 'degrees' else ' mm'}"


def _value(kind: str, points: Array, straight: Callable[[], Array]) -> Array:
    """For many sets of points at once: (sets, points, 3)."""
    if kind == "angle":  # at the middle of three points, or between two lines
        a, b = points[:, 0] - points[:, 1], points[:, 2] - points[:, 1]
        if points.shape[1] == 4:
            b = points[:, 2] - points[:, 3]
        return np.degrees(np.arctan2(np.linalg.norm(np.cross(a, b), axis=1), (a * b).sum(1)))
    if kind == "asymmetry":  # from one point's mirror image to the other
        points = points @ straight()[:3, :3].T + straight()[:3, 3]
        points[:, 0, 0] *= -1
    return np.linalg.norm(points[:, 0] - points[:, 1], axis=1)


def _measure(formula: Formula, placed: dict[str, Point], straight: Callable[[], Array]) -> Measure:
    unit = formula.unit
    names = list(dict.fromkeys(name for point in formula.points for name in point))
    if absent := [name for name in names if name not in placed]:
        return Measure(unit, note=f"lacks {', '.join(absent)}")
    points = [placed[name] for name in names]
    means = np.array(
        [[point.count(name) / len(point) for name in names] for point in formula.points]
    )
    nudges = _NUDGE_MM * np.eye(3 * len(names) + 1, 3 * len(names), -1).reshape(-1, len(names), 3)
    try:
        value, *nudged = _value(
            formula.kind, means @ ([p.position for p in points] + nudges), straight
        )
    except HeadLandmarksError as error:
        return Measure(unit, note=str(error))
    slopes = (np.reshape(nudged, (-1, 3)) - value) / _NUDGE_MM
    spread = _NINE_IN_TEN * float(np.linalg.norm(slopes.T * [p.sigma for p in points]))
    doubtful = ", ".join(name for name in names if placed[name].doubtful)
    known = all(point.radius is not None for point in points)
    return Measure(
        unit, float(value), spread if known else None, doubtful and f"doubtful: {doubtful}"
    )


def measure(
    landmarks: Landmarks, *, definitions: DefinitionsLike = None, model: ModelLike = None
) -> dict[str, Measure]:
    """Every defined measure by name. One that can't be taken has no value, and a note on why."""
    known = load_definitions(definitions)
    placed = placed_points(landmarks, known)
    straight = functools.cache(lambda: align(landmarks, definitions=known, model=model).matrix)
    return {name: _measure(formula, placed, straight) for name, formula in known.measures.items()}
