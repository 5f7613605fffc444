"""What a worker does for the panel. Voxels pass between them as memory-mapped files."""

from __future__ import annotations

from pathlib import Path

import numpy as np

from .backends import load_predictor
from .batch.report import least_sure_first
from .batch.store import Record, Store
from .detection import Analysis, Anchors, analyse
from .geometry import Array, Geometry
from .model import load_model
from .resampling import on_regular_grid
from .scan import Scan


def warm_up(model: str | None) -> None:
    load_predictor(load_model(model), "cpu")


def analyse_shared(
    voxels: Path, geometry: Geometry, model: str | None, device: str, anchors: Anchors
) -> Analysis:
    scan = Scan(np.load(voxels, mmap_mode="r"), geometry)
    return analyse(scan, load_model(model), device, anchors, cpu_may_finish=True)


def queue_of(folder: Path) -> tuple[list[Record], list[str]]:
    """A batch's cases, least sure first, and a line on each result that can't be read."""
    cases, unreadable = least_sure_first(Store(folder))
    return [record for record, _ in cases], [str(outcome) for outcome in unreadable]


def share_case(folder: Path, record: Record, voxels: Path) -> Array:
    """Read a batch case's scan into `voxels`, and return its index-to-RAS affine."""
    regular, index_to_ras = on_regular_grid(Store(folder).read_scan(record))
    np.save(voxels, regular)
    return index_to_ras
