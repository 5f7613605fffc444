"""One scan from one path, whatever the path holds."""

from __future__ import annotations

import logging
import os
from collections.abc import Callable
from pathlib import Path

import numpy as np

from ..errors import NoHeadFound, ScanError
from ..resampling import on_regular_grid
from ..scan import Scan
from .sources import Source, survey
from .volumes import write_volume

log = logging.getLogger("head_landmarks")

FULL_HEAD_MM = 120.0


def _best_first(sources: list[Source]) -> list[Source]:
    """Full series before partial ones, and of those the thinnest."""
    gaps = [source.stack.gaps for source in sources if source.stack]
    full = min(FULL_HEAD_MM, 0.8 * max(g.sum() for g in gaps))
    ranks = [(g.sum() < full, round(float(np.median(g)), 2), -g.sum()) for g in gaps]
    return [sources[n] for n in sorted(range(len(sources)), key=ranks.__getitem__)]


def with_best_scan[T](path: str | os.PathLike[str], use: Callable[[Scan], T]) -> T:
    """`use` the scan at `path`. In a study it is the thinnest full series that holds a head."""
    found = survey(Path(path))
    if found.failed:
        raise ScanError(": ".join(found.failed[0]))
    sources = found.sources
    if not sources:
        reasons = "; ".join(list(dict.fromkeys(reason for _, reason in found.passed_over))[:4])
        raise ScanError(f"{path}: no CT scan in it ({reasons or 'it is empty'})")
    if len(sources) > 1:
        if any(s.stack is None for s in sources) or len({s.study for s in sources}) > 1:
            raise ScanError(
                f"{path}: it holds {len(sources)} scans, not one study; write to a folder"
            )
        sources = _best_first(sources)

    passed_over = found.passed_over
    for n, source in enumerate(sources):
        try:
            result = use(source.read())
        except ScanError as error:
            if not isinstance(error, NoHeadFound) or source is sources[-1]:
                raise type(error)(f"{source}: {error}") from None
            passed_over.append((str(source), str(error)))
            continue
        passed_over += [
            (str(other), "another series is thinner or fuller") for other in sources[n + 1 :]
        ]
        break
    for what, why in passed_over:
        log.info("passed over %s: %s", what, why)
    if len(sources) > 1:
        log.warning("took the thinnest full series of %d: %s", len(sources), source)
    return result


def read_scan(path: str | os.PathLike[str]) -> Scan:
    """Read NIfTI, NRRD, MetaImage, or DICOM as a folder, one slice's path, a DICOMDIR or a zip."""
    return with_best_scan(path, lambda scan: scan)


def save_scan(scan: Scan, path: str | os.PathLike[str], *, overwrite: bool = False) -> None:
    """Write NIfTI, NRRD or MetaImage, by the path's ending."""
    write_volume(Path(path), *on_regular_grid(scan), overwrite=overwrite)
