"""The stored record: a landmark as a Slicer control point holds it.

Slicer drops keys that it doesn't know, so all beyond the position rides in the description:

    [HeadLandmarks 1: corrected; detected doubtful; at RAS 1.000 2.000 3.000; certainty 0.62;
    radius 4.1 mm; model 0a1b2c3d4e5f; scan 6a7b8c9d0e1f; landmark nasion] the user's own note
"""

from __future__ import annotations

import re
from collections.abc import Iterable
from dataclasses import replace
from urllib.parse import quote, unquote

import numpy as np

from .atlas import fit_similarity
from .errors import LandmarkFileError
from .geometry import apply
from .landmarks import Detection, Landmark, Landmarks, Position, State, as_position

ControlPoint = tuple[str, Position | None, str, str]
"""Label, position, position status and description."""

VERSION = 1
MOVED_MM = 0.02
"""A smaller difference is rounding in a file, not a correction."""

_RECORD = re.compile(r"\[HeadLandmarks (\d{1,6}): ([^\]]*)\] ?")


def position_status(landmark: Landmark) -> str:
    if landmark.position is not None:
        return "defined"
    return "missing" if landmark.state is State.OUTSIDE else "undefined"


def to_description(landmark: Landmark) -> str:
    detection = landmark.detection
    if detection is None:
        if landmark.state not in (State.CONFIRMED, State.CANT_SEE):
            return landmark.note
        fields = [str(landmark.state)]
    else:
        fields = [str(landmark.state)]
        if landmark.reviewed:
            fields.append(f"detected {detection.state}")
        if detection.position is not None:
            fields.append("at RAS {:.3f} {:.3f} {:.3f}".format(*detection.position))
        fields.append(f"certainty {detection.certainty:.2f}")
        if detection.radius is not None:
            fields.append(f"radius {detection.radius:.1f} mm")
        fields += [f"model {detection.model}", f"scan {detection.scan}"]
        fields.append(f"landmark {quote(detection.landmark, safe=' ')}")
    return f"[HeadLandmarks {VERSION}: {'; '.join(fields)}] {landmark.note}".removesuffix(" ")


def from_control_points(points: Iterable[ControlPoint]) -> Landmarks:
    """A point's position and status win over its record, since any tool may have changed them."""
    landmarks = _without_common_transform([_as_recorded(*point) for point in points])
    return Landmarks(
        replace(k, state=State.CORRECTED, reviewed=True) if _moved_since(k) else k
        for k in landmarks
    )


def _unmoved_by_record(landmark: Landmark) -> bool:
    return (
        landmark.state in (State.FOUND, State.DOUBTFUL, State.CONFIRMED)
        and landmark.moved is not None
    )


def _moved_since(landmark: Landmark) -> bool:
    return _unmoved_by_record(landmark) and (landmark.moved or 0) > MOVED_MM


def _without_common_transform(landmarks: list[Landmark]) -> list[Landmark]:
    """Hardening a linear transform moves every point, and corrects none."""
    still = [k for k in landmarks if _unmoved_by_record(k)]
    if len(still) < 3 or sum(map(_moved_since, still)) < len(still) - 1:
        return landmarks
    then = np.array([k.detection.position for k in still if k.detection])
    now = np.array([k.position for k in still])
    if not np.isfinite(then).all() or max(np.abs(then).max(), np.abs(now).max()) > 1e6:
        return landmarks
    # A free affine passes through any four points, so with few only a similarity proves anything.
    matrix = fit_similarity(then, now, np.ones(len(now)))
    if len(still) > 5:
        matrix[:3] = np.linalg.lstsq(np.column_stack([then, np.ones(len(then))]), now)[0].T
    if np.linalg.norm(apply(matrix, then) - now, axis=1).max() > MOVED_MM / 2:
        return landmarks
    moved = (k.mapped(lambda point: apply(matrix, np.array([point]))[0]) for k in landmarks)
    return [replace(k, detection=m.detection) for k, m in zip(landmarks, moved, strict=True)]


def _as_recorded(label: str, position: Position | None, status: str, description: str) -> Landmark:
    if status != "defined":
        position = None
    state = State.PLACED if position else State.OUTSIDE if status == "missing" else State.NOT_PLACED
    plain = Landmark(label, position, state, None, state is not State.NOT_PLACED, description)
    match = _RECORD.search(description)
    if match is None:
        return plain
    if int(match[1]) > VERSION:
        raise LandmarkFileError(f"'{label}' was saved by a newer HeadLandmarks: please update")
    try:
        recorded, detection, reviewed = _parse(match[2])
    except (ValueError, KeyError):  # edited by hand: it stays, as the user's own text
        return plain

    note = description[: match.start()] + description[match.end() :]
    landmark = Landmark(label, position, recorded, detection, reviewed, note)
    if position is None and state is not recorded:
        return replace(
            landmark, state=state if status == "missing" else State.CANT_SEE, reviewed=True
        )
    if position and recorded in (State.OUTSIDE, State.CANT_SEE, State.NOT_PLACED):
        return replace(
            landmark, state=State.CORRECTED if detection else State.PLACED, reviewed=True
        )
    return landmark


def _parse(text: str) -> tuple[State, Detection | None, bool]:
    first, *rest = text.split("; ")
    state = State(first)
    fields = {key: value for key, _, value in (field.partition(" ") for field in rest)}
    if not fields:
        return state, None, True
    detection = Detection(
        State(fields.get("detected", state)),
        as_position(map(float, fields["at"].split()[1:])) if "at" in fields else None,
        float(fields["certainty"]),
        float(fields["radius"].removesuffix(" mm")) if "radius" in fields else None,
        fields["model"],
        fields["scan"],
        unquote(fields["landmark"]),
    )
    return state, detection, "detected" in fields
