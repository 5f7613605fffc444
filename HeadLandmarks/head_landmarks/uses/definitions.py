"""The frame, the measures and the short names. They are data, which a user's file can change."""

from __future__ import annotations

import json
import os
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any

from ..errors import HeadLandmarksError
from ..files import resource

FORMAT_VERSION = 1
LARGEST_FILE = 2**20
POINTS_OF = {"distance": (2,), "angle": (3, 4), "asymmetry": (2,)}

Names = tuple[str, ...]


@dataclass(frozen=True)
class Frame:
    level: Names
    """These lie in one level plane."""
    midline: Names
    """These lie in the mid-sagittal plane."""
    pairs: tuple[Names, ...]
    """These mirror each other across it."""
    origin: Names
    """Their mean, moved onto that plane."""


@dataclass(frozen=True)
class Formula:
    kind: str
    points: tuple[Names, ...]
    """Each is the mean of its landmarks."""

    @property
    def unit(self) -> str:
        return "degrees" if self.kind == "angle" else "mm"


@dataclass(frozen=True, eq=False)
class Definitions:
    frame: Frame
    measures: dict[str, Formula]
    short_names: dict[str, str]
    placed_radius_mm: float
    """The error radius of a point that a person placed."""


DefinitionsLike = Definitions | str | os.PathLike[str] | None


def load_definitions(definitions: DefinitionsLike = None) -> Definitions:
    """The shipped ones, with a file's entries added or put in their place."""
    if isinstance(definitions, Definitions):
        return definitions
    if definitions is None:
        return _parse(b"{}")
    try:
        if os.path.getsize(definitions) > LARGEST_FILE:
            raise ValueError("it is over the limit of 1 MB")
        return _parse(Path(definitions).read_bytes())
    except OSError as error:
        raise HeadLandmarksError(f"{definitions}: {error.strerror}") from None
    except (ValueError, RecursionError) as error:
        raise HeadLandmarksError(f"{definitions}: {error}") from None


def _names(value: Any, what: str) -> Names:
    names = [value] if isinstance(value, str) else value
    if not isinstance(names, list) or not all(isinstance(name, str) for name in names):
        raise ValueError(f"{what} must be a list of landmark names")
    return tuple(names)


def _merged(shipped: dict[str, Any], own: Any, what: str, *, closed: bool) -> dict[str, Any]:
    if not isinstance(own, dict):
        raise ValueError(f"{what} must be a JSON object")
    if closed and (unknown := own.keys() - shipped.keys()):
        raise ValueError(f"{what} has '{min(unknown)}', which is none of {', '.join(shipped)}")
    return {key: value for key, value in (shipped | own).items() if closed or value is not None}


def _formula(name: str, entry: Any) -> Formula:
    kind, points = (
        next(iter(entry.items())) if isinstance(entry, dict) and len(entry) == 1 else ("", 0)
    )
    if (
        not isinstance(points, list)
        or len(points) not in POINTS_OF.get(kind, ())
        or not all(points)
    ):
        raise ValueError(
            f"the measure '{name}' must be a distance or an asymmetry of 2 points, "
            "or an angle of 3 or 4"
        )
    return Formula(kind, tuple(_names(point, f"a point of '{name}'") for point in points))


@lru_cache(maxsize=4)
def _parse(text: bytes) -> Definitions:
    shipped = json.loads(resource("definitions.json").read_bytes())
    data = _merged(shipped, json.loads(text), "the file", closed=True)
    if data["format_version"] != FORMAT_VERSION:
        raise ValueError("its format_version needs a newer HeadLandmarks")
    frame, measures, short_names = (
        _merged(shipped[key], data[key], f"'{key}'", closed=key == "frame")
        for key in ("frame", "measures", "short_names")
    )
    level, midline, origin = (_names(frame[k], f"'{k}'") for k in ("level", "midline", "origin"))
    pairs = frame["pairs"]
    if not isinstance(pairs, list) or any(len(_names(pair, "a pair")) != 2 for pair in pairs):
        raise ValueError("'pairs' must be a list of [left, right] names")
    if len(level) < 2 or not origin or not (midline or pairs):
        raise ValueError("the frame needs two level landmarks, an origin, and a midline or pairs")
    shorts = _names(list(short_names.values()), "the values of 'short_names'")
    if len(set(shorts)) < len(shorts):
        raise ValueError("two landmarks have the same short name")
    radius = data["placed_radius_mm"]
    if not isinstance(radius, int | float) or not 0 < radius < 1000:
        raise ValueError("'placed_radius_mm' must be a length above zero")
    return Definitions(
        Frame(level, midline, tuple(map(tuple, pairs)), origin),
        {name: _formula(name, entry) for name, entry in measures.items()},
        short_names,
        radius,
    )
