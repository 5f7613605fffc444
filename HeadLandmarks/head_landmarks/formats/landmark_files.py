"""Reading and writing landmark files of any format, chosen by the name's ending."""

from __future__ import annotations

import os
from pathlib import Path

import numpy as np

from ..errors import LandmarkFileError, UnsettledCoordinates
from ..files import write_text
from ..landmarks import Landmarks
from ..scan import Scan
from . import markups_json, tables
from .sources import OWN_FOLDERS, OWN_PREFIX

LARGEST_FILE = 32 * 2**20
READABLE = (".mrk.json", ".json", ".fcsv", ".csv", ".tsv", ".acsv")
_WRITERS = {".json": markups_json.render, ".fcsv": tables.render_fcsv, ".csv": tables.render_csv}


def landmark_stem(path: Path) -> str | None:
    """The name without its landmark-file ending, or None if it has none."""
    return next((path.name[: -len(e)] for e in READABLE if path.name.lower().endswith(e)), None)


def visible_paths(folder: Path) -> list[Path]:
    """All below a folder but what is hidden, and what our own runs leave there."""
    if not folder.is_dir():
        raise LandmarkFileError(f"{folder}: there is no such folder")
    return [
        path
        for path in sorted(folder.rglob("*"))
        if not path.name.startswith(OWN_PREFIX)
        and not any(
            part.startswith(".") or part.endswith(".training") or part in OWN_FOLDERS
            for part in path.relative_to(folder).parts
        )
    ]


def landmark_files(folder: Path) -> dict[str, Path]:
    """By relative name without ending. Of several formats of one name, the richest counts."""
    found: dict[str, Path] = {}
    files = [path for path in visible_paths(folder) if landmark_stem(path) and path.is_file()]
    for ending in READABLE:
        for path in (path for path in files if path.name.lower().endswith(ending)):
            # A converter's .json beside a scan is not ours.
            if ending != ".json" or b'"markups"' in path.read_bytes():
                name = path.relative_to(folder).with_name(landmark_stem(path) or "_")
                found.setdefault(name.as_posix(), path)
    return dict(sorted(found.items()))


def is_writable(path: Path) -> bool:
    return path.suffix.lower() in _WRITERS


def read_landmarks(
    path: str | os.PathLike[str], *, coordinates: str | None = None, scan: Scan | None = None
) -> Landmarks:
    """Read `.mrk.json`, `.fcsv`, CSV or `.acsv`.

    Where the file doesn't settle its coordinate system, `coordinates` ("RAS" or "LPS") does, or
    else the `scan` that the points belong to; failing both, `UnsettledCoordinates` is raised.
    """
    path = Path(path)
    try:
        if landmark_stem(path) is None:
            raise LandmarkFileError(f"its name ends in none of {', '.join(READABLE)}")
        if path.stat().st_size > LARGEST_FILE:
            raise LandmarkFileError(f"it is over the limit of {LARGEST_FILE // 2**20} MB")
        text, ending = path.read_bytes().decode("utf-8-sig"), path.suffix.lower()
        if ending == ".json":
            return markups_json.parse(text)
        if ending == ".acsv":
            points = tables.parse_acsv(text, path.stem)
        else:
            points = tables.parse_fcsv(text) if ending == ".fcsv" else tables.parse_csv(text)
        return points.read_as(points.system or _settle(points, coordinates, scan))
    except OSError as error:
        raise LandmarkFileError(f"{path}: {error.strerror}") from None
    except UnicodeDecodeError:
        raise LandmarkFileError(f"{path}: it is not UTF-8 text; save it again as UTF-8") from None
    except LandmarkFileError as error:
        raise type(error)(f"{path}: {error}") from None


def _settle(points: tables.Points, coordinates: str | None, scan: Scan | None) -> str:
    if coordinates is not None:
        if coordinates.upper() not in ("RAS", "LPS"):
            raise LandmarkFileError(f"coordinates must be RAS or LPS, not '{coordinates}'")
        return coordinates.upper()
    doubt = points.doubt
    numbers = np.array([row[1] for row in points.rows if row[1]]).reshape(-1, 3)
    if not len(numbers):
        return "RAS"
    if scan is not None:
        ras, lps = (scan.contains(numbers * signs).mean() for signs in ([1, 1, 1], [-1, -1, 1]))
        if max(ras, lps) >= 0.9 and min(ras, lps) <= 0.7:
            return "RAS" if ras > lps else "LPS"
        doubt += ", and the scan fits neither reading better than the other"
    raise UnsettledCoordinates(
        f"the numbers may be RAS or LPS ({doubt}); say which with --coordinates"
    )


def write_landmarks(
    landmarks: Landmarks, path: str | os.PathLike[str], *, overwrite: bool = False
) -> None:
    path = Path(path)
    if not is_writable(path):
        raise LandmarkFileError(f"{path}: the name must end in .mrk.json, .fcsv or .csv")
    write_text(path, _WRITERS[path.suffix.lower()](landmarks), overwrite=overwrite)
