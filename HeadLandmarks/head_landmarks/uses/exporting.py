"""Landmarks as cephalometric and morphometric tools want them."""

from __future__ import annotations

import os
import re
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from ..errors import HeadLandmarksError
from ..files import write_text
from ..formats.tables import for_spreadsheet, render_rows
from ..landmarks import Landmarks, Position
from .definitions import DefinitionsLike, load_definitions

_KEYWORDS = "individuals|landmarks|dimensions|names|rawpoints|label|groups|polygon|wireframe"
"""Readers of Morphologika files look for these in every line, a specimen's name included."""


def with_short_names(landmarks: Landmarks, *, definitions: DefinitionsLike = None) -> Landmarks:
    """A landmark keeps its name unless a usual short one has the same definition."""
    short_names, slots = load_definitions(definitions).short_names, landmarks.slots()
    renamed = {n: short_names[key] for key, n in slots.items() if key in short_names}
    if taken := set(renamed.values()) & {
        k.name for n, k in enumerate(landmarks) if n not in renamed
    }:
        raise HeadLandmarksError(f"another point is called '{min(taken)}' already; rename it first")
    return Landmarks(replace(k, name=renamed.get(n, k.name)) for n, k in enumerate(landmarks))


def _shapes(cases: Mapping[str, Landmarks]) -> tuple[list[str], list[list[Position | None]]]:
    keyed = [
        {key: case[n].position for key, n in sorted(case.slots().items(), key=lambda slot: slot[1])}
        for case in cases.values()
    ]
    names = list(dict.fromkeys(name for case in keyed for name in case))
    return names, [[case.get(name) for name in names] for case in keyed]


def shapes_as_csv(cases: Mapping[str, Landmarks]) -> str:
    """A row per case, and x, y and z (RAS) for one landmark after another."""
    names, shapes = _shapes(cases)
    rows: list[list[object]] = [
        ["case", *(for_spreadsheet(f"{n}_{a}") for n in names for a in "xyz")]
    ]
    for case, shape in zip(cases, shapes, strict=True):
        cells = [cell for p in shape for cell in ([round(n, 4) for n in p] if p else ["NA"] * 3)]
        rows.append([for_spreadsheet(case), *cells])
    return render_rows(rows)


def shapes_as_morphologika(cases: Mapping[str, Landmarks]) -> str:
    names, shapes = _shapes(cases)
    specimens = [
        re.sub(f"(?i)(?=(?:{_KEYWORDS}))(.)", r"\1-", re.sub(r"[^\w.-]", "_", case))
        for case in cases
    ]
    if len(set(specimens)) < len(specimens):
        specimens = [f"{n}_{specimen}" for n, specimen in enumerate(specimens, 1)]
    lines = ["[individuals]", str(len(cases)), "[landmarks]", str(len(names)), "[dimensions]", "3"]
    lines += ["[names]", *specimens, "[rawpoints]"]
    for specimen, shape in zip(specimens, shapes, strict=True):
        lines.append(f"'{specimen}")
        lines += ["{:.4f} {:.4f} {:.4f}".format(*p) if p else "NaN NaN NaN" for p in shape]
    return "\n".join(lines) + "\n"


def save_shapes(
    cases: Mapping[str, Landmarks], path: str | os.PathLike[str], *, overwrite: bool = False
) -> None:
    """One table of many cases: Morphologika's layout for `.txt`, and a row per case for `.csv`."""
    path = Path(path)
    render = {".csv": shapes_as_csv, ".txt": shapes_as_morphologika}.get(path.suffix.lower())
    if render is None:
        raise HeadLandmarksError(f"{path}: the table's name ends in .txt (Morphologika) or .csv")
    if not cases:
        raise HeadLandmarksError("there are no landmarks to put in a table")
    write_text(path, render(cases), overwrite=overwrite)
