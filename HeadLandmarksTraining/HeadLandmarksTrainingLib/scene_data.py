"""Saving the scan and point list of a scene as training data."""

from __future__ import annotations

import itertools
import re
from pathlib import Path
from typing import Any

import numpy as np
from slicer.i18n import tr as _

from head_landmarks import HeadLandmarksError, Landmarks, save_scan
from HeadLandmarksLib.point_lists import world_points
from HeadLandmarksLib.volume_nodes import scan_of


def add_to_folder(volume: Any, points: Any, folder: Path) -> Path:
    """The voxels are saved as they are, and the points follow them out of any transform."""
    if points is None:
        raise HeadLandmarksError(_("choose the scan's point list"))
    world, local = scan_of(volume), scan_of(volume, in_world=False)
    labels = Landmarks(
        k.mapped(lambda p: local.geometry.to_world(world.geometry.to_index(np.array([p])))[0])
        for k in world_points(points)
    )
    if not any(k.reviewed and k.position for k in labels):
        raise HeadLandmarksError(_("place, correct or confirm some points first"))
    stem = re.sub(r"[^\w-]+", "_", volume.GetName())[:80].strip("_") or "scan"
    taken = {path.name.partition(".")[0].casefold() for path in folder.glob("*")}
    names = (f"{stem}-{n}" if n > 1 else stem for n in itertools.count(1))
    name = next(name for name in names if name.casefold() not in taken)
    save_scan(local, folder / f"{name}.nrrd")
    labels.save(folder / f"{name}.mrk.json")
    return folder / f"{name}.mrk.json"
