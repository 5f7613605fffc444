"""Placed landmarks under the names that definitions use, each with its error."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from ..errors import HeadLandmarksError
from ..geometry import Array
from ..landmarks import Landmarks, State
from .definitions import Definitions

RADIUS_IN_SIGMAS = 2.5
"""Nine in ten draws of a 3D Gaussian lie within so many of its standard deviations."""


class LacksLandmarks(HeadLandmarksError):
    """Names the landmarks without which something can't be done."""


@dataclass(frozen=True)
class Point:
    position: Array
    radius: float | None
    """None for a detection by a model that is not calibrated."""
    doubtful: bool

    @property
    def sigma(self) -> float:
        """In mm along each axis, for weighting."""
        return (self.radius or 2.5 * (1 + self.doubtful)) / RADIUS_IN_SIGMAS


def placed_points(landmarks: Landmarks, definitions: Definitions) -> dict[str, Point]:
    """A renamed point answers to both its names, and another tool's short name to our long one."""
    long_names = {short: name for name, short in definitions.short_names.items()}
    slots = {
        long_names.get(key, key): n for key, n in landmarks.slots().items()
    } | landmarks.slots()
    points = {}
    for n, k in enumerate(landmarks):
        if k.position is not None:
            by_hand = k.detection is None or k.state is State.CORRECTED
            radius = definitions.placed_radius_mm if by_hand else k.radius
            points[n] = Point(np.array(k.position), radius, k.state is State.DOUBTFUL)
    slots = {k.name: n for n, k in enumerate(landmarks)} | slots
    return {name: points[n] for name, n in slots.items() if n in points}


def lacks(what: str, names: Iterable[str]) -> LacksLandmarks:
    return LacksLandmarks(f"{what} lacks {', '.join(dict.fromkeys(names))}")
