"""Slicer's `.mrk.json`."""

from __future__ import annotations

import json
import math
from typing import Any

from ..errors import LandmarkFileError
from ..landmarks import Landmarks, as_position
from ..record import ControlPoint, from_control_points, position_status, to_description
from .tables import to_ras

SCHEMA = (
    "https://raw.githubusercontent.com/slicer/slicer/master/Modules/Loadable/Markups/Resources/"
    "Schema/markups-schema-v1.0.3.json#"
)


def parse(text: str) -> Landmarks:
    try:
        markups = json.loads(text)["markups"]
        return from_control_points(
            _control_point(point, markup)
            for markup in markups
            for point in markup.get("controlPoints", ())
        )
    except json.JSONDecodeError as error:
        raise LandmarkFileError(f"not valid JSON: {error}") from None
    except (KeyError, TypeError, AttributeError, OverflowError, RecursionError):
        raise LandmarkFileError("not a Slicer markups file: no list of control points") from None


def _control_point(point: dict[str, Any], markup: dict[str, Any]) -> ControlPoint:
    system = markup.get("coordinateSystem", "LPS").strip().upper()
    if system not in ("LPS", "RAS"):
        raise LandmarkFileError(f"the coordinate system '{system}' is neither LPS nor RAS")
    units = markup.get("coordinateUnits", "mm")
    units = units[0] if isinstance(units, list) and units else units  # [code, scheme, meaning]
    if units not in ("mm", "um"):
        raise LandmarkFileError(f"the coordinates are in '{units}', not in mm or um")

    label, status = str(point.get("label") or ""), point.get("positionStatus", "defined").lower()
    numbers, position = point.get("position"), None
    if status == "defined" and numbers:
        if len(numbers) != 3 or not all(
            type(n) in (int, float) and math.isfinite(n) for n in numbers
        ):
            raise LandmarkFileError(f"the position of '{label}' is not three numbers: {numbers}")
        position = to_ras(as_position(n / 1000 if units == "um" else n for n in numbers), system)
    return label, position, status, str(point.get("description") or "")


def render(landmarks: Landmarks) -> str:
    points = []
    for number, landmark in enumerate(landmarks, 1):
        point: dict[str, Any] = {"id": str(number), "label": landmark.name}
        if landmark.position is not None:  # Slicer's own "" for no position fails its schema
            point["position"] = [round(n, 6) for n in to_ras(landmark.position, "LPS")]
        point["positionStatus"] = position_status(landmark)
        point["description"] = to_description(landmark)
        points.append(point | {"locked": False})
    markup = {
        "type": "Fiducial",
        "coordinateSystem": "LPS",
        "coordinateUnits": "mm",
        "locked": False,
        "controlPoints": points,
    }
    return json.dumps({"@schema": SCHEMA, "markups": [markup]}, indent=2, ensure_ascii=False) + "\n"
