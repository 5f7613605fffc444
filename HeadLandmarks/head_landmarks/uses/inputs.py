"""The landmarks that a path stands for, corrections included."""

from __future__ import annotations

import logging
from pathlib import Path

import numpy as np

from ..detection import detect
from ..errors import LandmarkFileError, ScanError
from ..formats.landmark_files import landmark_stem, read_landmarks
from ..formats.scan_files import read_scan
from ..formats.volumes import volume_stem
from ..landmarks import Landmarks
from ..model import ModelLike
from ..scan import Scan

log = logging.getLogger("head_landmarks")


def landmarks_for(scan: Scan, file: Path, coordinates: str | None = None) -> Landmarks:
    """A landmark file that is said to belong to `scan`."""
    landmarks = read_landmarks(file, coordinates=coordinates, scan=scan)
    placed = np.array([k.position for k in landmarks if k.position]).reshape(-1, 3)
    if len(placed) and scan.contains(placed).mean() < 0.5:
        raise LandmarkFileError(f"{file}: most points lie outside the scan: is it another scan's?")
    return landmarks


def detect_with_corrections(scan: Scan, path: Path, model: ModelLike, device: str) -> Landmarks:
    """The reviewed points of a `.mrk.json` that lies beside the scan, under its name, are kept."""
    beside = path.absolute().parent / f"{volume_stem(path) or path.absolute().name}.mrk.json"
    saved = landmarks_for(scan, beside) if beside.is_file() else Landmarks([])
    if reviewed := sum(k.reviewed for k in saved):
        log.warning("keeping the %d reviewed points of %s", reviewed, beside)
    try:
        found = detect(scan, model=model, device=device, anchors=saved)
    except ScanError as error:
        raise type(error)(f"{path}: {error}") from None
    return Landmarks([*found, *(k for k in saved if k.reviewed and k.key not in found.slots())])


def landmarks_of(
    path: Path, model: ModelLike, device: str, coordinates: str | None = None
) -> Landmarks:
    """From a landmark file, or detected in a scan."""
    if landmark_stem(path) is not None:
        return read_landmarks(path, coordinates=coordinates)
    return detect_with_corrections(read_scan(path), path, model, device)
