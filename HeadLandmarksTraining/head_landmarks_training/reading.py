"""Reading a folder's labelled scans into the cache. It needs no torch."""

from __future__ import annotations

import hashlib
import sys
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from head_landmarks.errors import HeadLandmarksError, UnsettledCoordinates, describe
from head_landmarks.formats.landmark_files import read_landmarks
from head_landmarks.landmarks import Landmarks
from head_landmarks.scan import Scan

from .cases import Problem
from .pairing import Pair
from .progress import Report, each
from .scan_cache import cached_scan


@dataclass(frozen=True, eq=False)
class Labelled:
    pair: Pair
    scan: Scan
    labels: Landmarks


def _allow_many_open_files() -> None:
    """Each memory map holds one, and a shell may allow as few as 256."""
    if sys.platform != "win32":
        import resource

        soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        most = 10240 if hard == resource.RLIM_INFINITY else hard  # macOS takes no more
        resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, most), hard))


def _cached(pair: Pair, cache: Path) -> Scan:
    files = [pair.scan_path, *pair.scan_path.rglob("*")] if pair.scan_path.exists() else []
    stamp = [(str(path), path.stat().st_size, path.stat().st_mtime_ns) for path in files]
    key = hashlib.sha256(ascii((pair.name, stamp)).encode()).hexdigest()[:20]
    return cached_scan(cache / key, pair.read)


def read_labelled(
    pairs: Sequence[Pair], cache: Path, coordinates: str | None, report: Report
) -> tuple[list[Labelled], list[Problem]]:
    _allow_many_open_files()
    labelled, problems = [], []
    for pair in each("reading scans", pairs, report):
        file = pair.label_file
        try:
            try:
                labels = read_landmarks(file, coordinates=coordinates)
            except UnsettledCoordinates:
                labels = None
            if labels is not None and not any(k.reviewed and k.position for k in labels):
                problems.append(
                    Problem(file, "it has no placed or reviewed point, so it is left out")
                )
                continue
            file = pair.scan_path
            scan = _cached(pair, cache)
            file = pair.label_file
            labels = labels or read_landmarks(file, scan=scan)
        except HeadLandmarksError as error:
            problems.append(Problem(file, describe(error), stops=True))
            continue
        if repeated := [name for name, count in Counter(labels.names).items() if count > 1]:
            problems.append(Problem(file, f"the label '{repeated[0]}' appears twice", stops=True))
        else:
            labelled.append(Labelled(pair, scan, labels))
    return labelled, problems
