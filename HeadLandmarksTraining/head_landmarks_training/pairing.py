"""Which landmark file belongs to which scan."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial
from pathlib import Path, PurePosixPath

from head_landmarks.batch.store import Store
from head_landmarks.formats.landmark_files import landmark_files, landmark_stem, visible_paths
from head_landmarks.formats.scan_files import read_scan
from head_landmarks.formats.volumes import volume_stem
from head_landmarks.scan import Scan

from .cases import Problem


@dataclass(frozen=True)
class Pair:
    name: str
    scan_path: Path
    read: Callable[[], Scan]
    label_file: Path


def _scans(folder: Path, names: Iterable[str]) -> dict[str, tuple[Path, Callable[[], Scan]]]:
    """Volumes, a batch's cases, and any DICOM folder or zip that has one of `names`."""
    paths, wanted = {}, {_base(name) for name in names}
    visible = visible_paths(folder)
    holds_files = {path.parent for path in visible if volume_stem(path) or landmark_stem(path)}
    for path in visible:
        stem = volume_stem(path) or (path.suffix.lower() == ".zip" and path.stem)
        if path.is_dir():
            stem = path.name.casefold() in wanted and path not in holds_files and path.name
        if stem:
            paths[path.relative_to(folder).with_name(stem).as_posix()] = path
    scans = {name: (path, partial(read_scan, path)) for name, path in paths.items()}
    store = Store(folder)
    for record in store.records():
        scans.setdefault(record.name, (Path(record.scan_path), partial(store.read_scan, record)))
    return dict(scans)


def _base(name: str) -> str:
    return PurePosixPath(name).name.casefold()


def _folder(name: str) -> PurePosixPath:
    return PurePosixPath(name).parent


def _stems(name: str) -> list[str]:
    """`a_1_landmarks` may belong to `a_1` or to `a`."""
    base = _base(name)
    return [base[: cut.start()] for cut in reversed(list(re.finditer(r"[\W_]", base)))]


def match_names(files: Iterable[str], scans: Iterable[str], *, by_folder: bool) -> dict[str, str]:
    """Each file's scan, by ever looser rules. A rule counts only where its answer is unique.

    `by_folder` also pairs the only scan and the only file of a folder, whatever their names.
    """
    files, scans = list(files), list(scans)
    in_folder = Counter(map(_folder, files + scans))
    bases = Counter(map(_base, files))
    rules: list[tuple[Callable[[str], object], Callable[[str], list[object]]]] = [
        (str, lambda file: [file]),
        (str.casefold, lambda file: [file.casefold()]),
        (_base, lambda file: [_base(file)] * (bases[_base(file)] == 1)),
        (lambda s: (_folder(s), _base(s)), lambda f: [(_folder(f), s) for s in _stems(f)]),
        (_base, lambda file: [*_stems(file)] * (bases[_base(file)] == 1)),
        (_folder, lambda file: [_folder(file)] * (by_folder and in_folder[_folder(file)] == 2)),
    ]
    matched: dict[str, str] = {}
    for key_of, keys_for in rules:
        index: dict[object, list[str]] = {}
        for scan in scans:
            index.setdefault(key_of(scan), []).append(scan)
        claims = {}
        for file in (file for file in files if file not in matched):
            found = next((index[key] for key in keys_for(file) if key in index), [])
            if len(found) == 1:
                claims[file] = found[0]
        taken = Counter([*matched.values(), *claims.values()])
        matched |= {file: scan for file, scan in claims.items() if taken[scan] == 1}
    return matched


def find_pairs(folder: Path, labels: Path | None = None) -> tuple[list[Pair], list[Problem]]:
    """Scans with their landmark files, and each file that has no partner."""
    files = landmark_files(labels or folder)
    scans = _scans(folder, files)
    matched = match_names(files, scans, by_folder=not labels)
    taken = set(matched.values())
    problems = [
        Problem(path, "no scan is clearly its partner, so it is left out")
        for name, path in files.items()
        if name not in matched
    ] + [
        Problem(path, "no landmark file is clearly its partner, so it is left out")
        for name, (path, _) in scans.items()
        if name not in taken
    ]
    pairs = [Pair(n, *scans[matched[n]], path) for n, path in files.items() if n in matched]
    return pairs, problems
