"""Which scans a batch holds, and what each result is called."""

from __future__ import annotations

import os
import unicodedata
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from ..formats.sources import Source, Survey, survey
from ..formats.volumes import volume_stem


@dataclass(frozen=True)
class Case:
    name: str
    """The result's path in the output folder, without its ending."""
    source: Source


def plan(inputs: Sequence[Path]) -> tuple[list[Case], Survey]:
    """The output mirrors the tree below the inputs' common folder."""
    paths = list(dict.fromkeys(Path(os.path.abspath(path)) for path in inputs))
    found = Survey()
    sources: dict[tuple[Path, str], Source] = {}
    for path in paths:
        part = survey(path)
        sources |= {(source.place or source.path, source.series): source for source in part.sources}
        found.passed_over += part.passed_over
        found.failed += part.failed
        if not part.sources and not part.failed:
            found.failed.append((str(path), "no CT scan in it"))
    found.sources = list(sources.values())
    if not found.sources:
        return [], found

    folders = [path if path.is_dir() else path.parent for path in paths if path.exists()]
    root = Path(os.path.commonpath(folders)) if len({f.anchor for f in folders}) == 1 else None
    short = [_name(source, root, keep_ending=False) for source in found.sources]
    taken = Counter(map(_folded, short))
    cases, used = [], Counter[str]()
    for source, name in zip(found.sources, short, strict=True):
        unique = name if taken[_folded(name)] == 1 else _name(source, root, keep_ending=True)
        used[key := _folded(unique)] += 1
        cases.append(Case(unique if used[key] == 1 else f"{unique}~{used[key]}", source))
    return cases, found


def _folded(name: str) -> str:
    """Names that differ only in case or accents' encoding are one file on Windows or macOS."""
    return unicodedata.normalize("NFC", name).casefold()


def _name(source: Source, root: Path | None, keep_ending: bool) -> str:
    place = source.place or source.path
    parts = list(
        place.relative_to(root).parts if root else (place.drive.strip(":\\"), *place.parts[1:])
    )
    if source.series:
        parts.append(source.series)
    elif not parts:
        parts = [place.name or "scan"]
    elif not keep_ending:
        parts[-1] = volume_stem(place) or (
            place.stem if place.suffix.lower() == ".zip" else place.name
        )
    return "/".join(parts)
