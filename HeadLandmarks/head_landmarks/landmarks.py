"""Landmarks, as detection returns them and as files and scenes keep them."""

from __future__ import annotations

import enum
import math
import os
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace

Position = tuple[float, float, float]
"""RAS millimetres."""


def as_position(values: Iterable[float]) -> Position:
    r, a, s = values
    return float(r), float(a), float(s)


class State(enum.StrEnum):
    FOUND = "found"
    DOUBTFUL = "doubtful"
    OUTSIDE = "outside"
    CANT_SEE = "can't see"
    CORRECTED = "corrected"
    CONFIRMED = "confirmed"
    PLACED = "placed"
    """By a person or by another tool, with no detection behind it."""
    NOT_PLACED = "not placed"


STATE_COLOURS = {
    State.FOUND: "#8fd3f8",
    State.DOUBTFUL: "#ffa41b",
    State.OUTSIDE: "#b4b9c0",
    State.CANT_SEE: "#b4b9c0",
    State.NOT_PLACED: "#dfe2e6",
    State.CORRECTED: "#d59bf6",
    State.CONFIRMED: "#4cd08b",
    State.PLACED: "#4cd08b",
}


@dataclass(frozen=True)
class Detection:
    """What the detector said. It stays with the landmark whatever a person does to it."""

    state: State
    position: Position | None
    certainty: float
    radius: float | None = None
    """Nine in ten true points lie within this many mm. None if the model is not calibrated."""
    model: str = ""
    scan: str = ""
    landmark: str = ""
    """The model's name for it, which outlasts a renaming of the point."""


@dataclass(frozen=True)
class Landmark:
    name: str
    position: Position | None
    state: State
    detection: Detection | None = None
    reviewed: bool = True
    """Whether a person or another tool, rather than the detector, gave it its state."""
    note: str = ""
    """The user's own words in the point's description."""

    @classmethod
    def detected(cls, name: str, detection: Detection, note: str = "") -> Landmark:
        return cls(name, detection.position, detection.state, detection, False, note)

    @property
    def key(self) -> str:
        """Which of a model's landmarks it is, whatever it is called now."""
        return (self.detection and self.detection.landmark) or self.name

    def mapped(self, move: Callable[[Position], Iterable[float]]) -> Landmark:
        """The same landmark in other coordinates."""
        detection = self.detection
        if detection and detection.position:
            detection = replace(detection, position=as_position(move(detection.position)))
        position = self.position and as_position(move(self.position))
        return replace(self, position=position, detection=detection)

    @property
    def certainty(self) -> float | None:
        return self.detection.certainty if self.detection else None

    @property
    def radius(self) -> float | None:
        return self.detection.radius if self.detection else None

    @property
    def moved(self) -> float | None:
        """Millimetres from the detected position."""
        if self.position is None or self.detection is None or self.detection.position is None:
            return None
        return math.dist(self.position, self.detection.position)

    @property
    def doubt(self) -> tuple[bool, float]:
        """Sorts the landmark that most needs a look last."""
        if self.reviewed or self.detection is None or self.position is None:
            return False, 0.0
        return self.state is State.DOUBTFUL, self.radius or 1 - self.detection.certainty


class Landmarks:
    """An ordered list of landmarks that can also be indexed by name."""

    def __init__(self, landmarks: Iterable[Landmark]) -> None:
        self._landmarks = tuple(landmarks)

    def __iter__(self) -> Iterator[Landmark]:
        return iter(self._landmarks)

    def __len__(self) -> int:
        return len(self._landmarks)

    def __contains__(self, name: object) -> bool:
        return name in self.names

    def __getitem__(self, key: str | int) -> Landmark:
        if not isinstance(key, str):
            return self._landmarks[key]
        for landmark in self:
            if landmark.name == key:
                return landmark
        raise KeyError(key)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Landmarks) and self._landmarks == other._landmarks

    def __hash__(self) -> int:
        return hash(self._landmarks)

    def __repr__(self) -> str:
        return f"<Landmarks: {self.summary()}>"

    @property
    def names(self) -> list[str]:
        return [landmark.name for landmark in self]

    @property
    def doubt(self) -> tuple[int, float]:
        """Sorts the case that most needs a look last: doubtful points, then the worst one."""
        doubts = [landmark.doubt for landmark in self]
        return sum(d for d, _ in doubts), max((size for _, size in doubts), default=0.0)

    def slots(self) -> dict[str, int]:
        """Where each key stands. Of a point and its copy, the one with the model's name counts."""
        order = sorted(range(len(self)), key=lambda n: (self[n].name == self[n].key, -n))
        return {self[n].key: n for n in order}

    def summary(self) -> str:
        states = [landmark.state for landmark in self]
        return ", ".join(f"{states.count(s)} {s}" for s in State if s in states) or "no points"

    def save(self, path: str | os.PathLike[str], *, overwrite: bool = False) -> None:
        """Write `.mrk.json`, `.fcsv` or `.csv`, by the path's ending."""
        from .formats.landmark_files import write_landmarks

        write_landmarks(self, path, overwrite=overwrite)
