"""Landmarks as rows of text: `.fcsv`, CSV and `.acsv`, also as spreadsheets save them again."""

from __future__ import annotations

import csv
import io
import math
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from ..errors import LandmarkFileError
from ..landmarks import Landmark, Landmarks, Position, State, as_position
from ..record import ControlPoint, from_control_points, position_status, to_description

Row = tuple[int, list[str]]
"""A line number and its cells."""

_FCSV_STATUS = ("undefined", "preview", "defined", "missing")
_FORMULA = re.compile(r"'*\s*[=+\-@]|'*[\t\r]")


@dataclass(frozen=True)
class Points:
    """Control points as a file has them, before their coordinate system is applied."""

    rows: list[ControlPoint]
    system: str | None
    doubt: str = ""
    """Why the system is not settled, if it is None."""

    def read_as(self, system: str) -> Landmarks:
        return from_control_points(
            (label, numbers and to_ras(numbers, system), status, description)
            for label, numbers, status, description in self.rows
        )


def to_ras(position: Position, system: str) -> Position:
    """From `system` to RAS, and equally from RAS to `system`."""
    x, y, z = position
    return position if system == "RAS" else (0.0 - x, 0.0 - y, z)


def _rows(text: str, separator: str) -> list[Row]:
    reader = csv.reader(io.StringIO(text, newline=""), delimiter=separator, skipinitialspace=True)
    try:
        return [(reader.line_num, cells) for cells in reader if any(map(str.strip, cells))]
    except csv.Error as error:
        raise LandmarkFileError(f"line {reader.line_num}: {error}") from None


def _is_comment(cells: list[str]) -> bool:
    return cells[0].lstrip().startswith("#")


def _number(cell: str) -> float | None:
    try:
        value = float(cell.replace(",", ".").replace("\N{MINUS SIGN}", "-"))
    except ValueError:
        return None
    return value if math.isfinite(value) and "_" not in cell else None


def _split(text: str) -> list[Row]:
    """Split at the separator that gives the most rows with three numbers."""

    def score(rows: list[Row]) -> tuple[int, int]:
        numeric = sum(sum(_number(cell) is not None for cell in cells) >= 3 for _, cells in rows)
        return numeric, sum(len(cells) >= 3 for _, cells in rows)

    # Commas come last: with decimal commas, they split a semicolon file into numbers too.
    return max((_rows(text, separator) for separator in ";\t|,"), key=score)


def _position(line: int, cells: Sequence[str]) -> Position:
    numbers = [n for n in map(_number, cells) if n is not None]
    if len(numbers) != 3:
        raise LandmarkFileError(f"line {line}: the position {list(cells)} is not three numbers")
    if any("," in cell for cell in cells) and any("." in cell for cell in cells):
        raise LandmarkFileError(
            f"line {line}: {list(cells)} mixes decimal points and commas; use one of them"
        )
    return as_position(numbers)


def _cell(cells: list[str], index: int | None) -> str:
    return cells[index] if index is not None and index < len(cells) else ""


def parse_fcsv(text: str) -> Points:
    rows = _split(text)
    comments = [cells for _, cells in rows if _is_comment(cells)]
    data = [row for row in rows if not _is_comment(row[1])]
    if comments:  # a short row above the header is a title
        top = next(line for line, cells in rows if _is_comment(cells))
        data = [(n, cells) for n, cells in data if n > top or sum(map(bool, cells)) > 3]
    header = {}
    for cells in comments:
        key, _, value = cells[0].lstrip("# ").partition("=")
        header[key.strip().lower()] = (value.strip().upper(), len(cells) > 1)

    if "markups fiducial file version" not in header and all(len(c) < 12 for _, c in data):
        if not comments:
            raise LandmarkFileError("it has no Slicer header; name it .csv if it is a plain table")
        if "coordinatesystem" not in header:  # Slicer 3
            return Points([(c[0], _position(n, c[1:4]), "defined", "") for n, c in data], "RAS")

    points = []
    for line, cells in data:
        if len(cells) < 12:
            raise LandmarkFileError(
                f"line {line} has {len(cells)} fields and no label: it is cut short"
            )
        code = _number(_cell(cells, 14).strip() or "2")
        if code not in range(4) or any(map(str.strip, cells[16:])):
            raise LandmarkFileError(
                f"line {line} has fields that a .fcsv doesn't: is a comma unquoted?"
            )
        status = _FCSV_STATUS[int(code or 0)]
        position = _position(line, cells[1:4]) if status == "defined" else None
        points.append((cells[11].strip(), position, status, _cell(cells, 12)))

    if "markups fiducial file version" not in header and "coordinatesystem" not in header:
        return Points(points, None, "its header is missing")
    stated, padded = header.get("coordinatesystem", ("LPS", False))
    system = {"0": "RAS", "RAS": "RAS", "1": "LPS", "LPS": "LPS"}.get(stated)
    if system is None:
        return Points(points, None, f"its header says '{stated}'")
    if system == "LPS" and padded:
        return Points(
            points, None, "a spreadsheet padded its 'LPS' line, which Slicer then reads as RAS"
        )
    return Points(points, system)


def parse_acsv(text: str, name: str) -> Points:
    rows = [row for row in _rows(text, "|") if row[1][0].strip() == "point"]
    if not rows:
        raise LandmarkFileError("it holds no point")
    return Points([(name, _position(n, cells[1:4]), "defined", "") for n, cells in rows], "RAS")


def _coordinate_columns(names: list[str]) -> tuple[list[int], str | None] | None:
    """Takes `r,a,s`, `l,p,s`, `x_ras`, `LPS x (mm)` and the like. Plain `x,y,z` settles nothing."""
    words = [set(re.findall(r"[a-z]+", name)) - {"mm", "position", "pos"} for name in names]
    for letters, suffix, system in [
        ("ras", set(), "RAS"),
        ("lps", set(), "LPS"),
        ("xyz", {"ras"}, "RAS"),
        ("xyz", {"lps"}, "LPS"),
        ("xyz", set(), None),
    ]:
        wanted = [{letter} | suffix for letter in letters]
        if all(word in words for word in wanted):
            if any(words.count(word) > 1 for word in wanted):
                raise LandmarkFileError("a coordinate column appears twice")
            return [words.index(word) for word in wanted], system
    return None


def parse_csv(text: str) -> Points:
    rows = _split(text)
    for top, (_, cells) in enumerate(rows):  # noqa: B007
        names = [cell.strip().lower() for cell in cells]
        if found := _coordinate_columns(names):
            break
    else:
        raise LandmarkFileError("no row names the columns: label, then r, a, s or l, p, s")
    columns, system = found

    def column(*choices: str) -> int | None:
        return next((names.index(name) for name in choices if name in names), None)

    data = [row for row in rows[top + 1 :] if [c.strip().lower() for c in row[1]] != names]
    if len({_cell(cells, column("case")) for _, cells in data}) > 1:
        raise LandmarkFileError("it holds the points of several cases; use one case's own file")
    points = []
    for line, cells in data:
        if _is_comment(cells) and not any(map(str.strip, cells[1:])):
            continue
        if any(map(str.strip, cells[len(names) :])) or len(cells) <= max(columns):
            raise LandmarkFileError(
                f"line {line} has {len(cells)} fields under {len(names)} column names"
            )
        numbers = [cells[n].strip() for n in columns]
        blank = all(n.lower() in ("", "na", "n/a", "nan") for n in numbers)
        status = "defined"
        if blank or _cell(cells, column("defined")).strip().lower() in ("0", "false"):
            outside = _cell(cells, column("state")).strip().lower() == State.OUTSIDE
            status = "missing" if outside else "undefined"
        label = _from_spreadsheet(
            _cell(cells, column("label", "name", "landmark", "id", "")).strip()
        )
        description = _from_spreadsheet(_cell(cells, column("description", "desc")))
        points.append(
            (label, _position(line, numbers) if status == "defined" else None, status, description)
        )
    return Points(points, system, "its columns are named x, y, z")


def for_spreadsheet(text: str) -> str:
    """A leading apostrophe keeps a spreadsheet from running the text as a formula."""
    return f"'{text}" if _FORMULA.match(text) else text


def _from_spreadsheet(text: str) -> str:
    return text[1:] if text.startswith("'") and _FORMULA.match(text) else text


def render_rows(rows: Iterable[Sequence[object]], line_end: str = "\r\n") -> str:
    text = io.StringIO()
    csv.writer(text, lineterminator=line_end).writerows(rows)
    return text.getvalue()


CSV_COLUMNS = ("label", "r", "a", "s", "state", "certainty", "radius_mm")


def csv_cells(landmark: Landmark) -> list[object]:
    position = [round(n, 6) for n in landmark.position] if landmark.position else [None] * 3
    return [
        for_spreadsheet(landmark.name),
        *position,
        landmark.state,
        landmark.certainty,
        landmark.radius,
    ]


def render_csv(landmarks: Landmarks) -> str:
    rows = [
        [*csv_cells(landmark), for_spreadsheet(to_description(landmark))] for landmark in landmarks
    ]
    return render_rows([[*CSV_COLUMNS, "description"], *rows])


def render_fcsv(landmarks: Landmarks) -> str:
    """In RAS, since that is how Slicer reads a header that a spreadsheet has padded."""
    header = (
        "# Markups fiducial file version = 5.0\n# CoordinateSystem = RAS\n"
        "# columns = id,x,y,z,ow,ox,oy,oz,vis,sel,lock,label,desc,associatedNodeID\n"
    )
    rows = []
    for number, landmark in enumerate(landmarks, 1):
        position = [round(n, 6) for n in landmark.position or (0, 0, 0)]
        # Slicer reads line by line, even inside quotes.
        texts = [" ".join(text.splitlines()) for text in (landmark.name, to_description(landmark))]
        status = _FCSV_STATUS.index(position_status(landmark))
        rows.append([number, *position, 0, 0, 0, 1, 1, 1, 0, *texts, "", status, 0])
    return header + render_rows(rows, "\n")
