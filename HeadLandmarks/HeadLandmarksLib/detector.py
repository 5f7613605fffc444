"""Detection on volume nodes, in a child process that stays alive between calls."""

from __future__ import annotations

import functools
import tempfile
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from slicer.i18n import tr as _

from head_landmarks import handover
from head_landmarks.detection import Analysis
from head_landmarks.errors import HeadLandmarksError
from head_landmarks.landmarks import Landmarks
from head_landmarks.scan import Scan
from head_landmarks.worker import Worker

from . import point_lists
from .tasks import Step, Task, in_worker
from .volume_nodes import in_scene, scan_of

_BYTES_PER_STEP = 24 * 2**20


@dataclass(frozen=True)
class Detected:
    points: Any
    analysis: Analysis


class Detector:
    def __init__(self) -> None:
        self.worker = Worker()
        self._folder = tempfile.TemporaryDirectory(prefix="HeadLandmarks-")
        self._shared: object = None
        self._running = False

    @property
    def scratch(self) -> Path:
        return Path(self._folder.name)

    def warm_up(self, model: str | None) -> None:
        """Load the model while the user is still reaching for the button."""
        self.worker.start_with(handover.warm_up, model)

    def detect(self, volume: Any, points: Any, model: str | None, device: str) -> Task[Detected]:
        if self._running:
            raise HeadLandmarksError(_("a detection is already running"))
        self._running = True
        try:
            return (yield from self._detect(volume, points, model, device))
        finally:
            self._running = False

    def _detect(self, volume: Any, points: Any, model: str | None, device: str) -> Task[Detected]:
        scan = scan_of(volume)
        points = points or point_lists.list_of(volume, scan.identity)
        anchors = point_lists.world_points(points) if points else None
        other = point_lists.volume_of(points) if points else None
        if anchors and other not in (None, volume) and any(k.reviewed for k in anchors):
            raise HeadLandmarksError(_("the point list holds reviewed points of another volume"))

        path = yield from self._share(volume, scan)
        yield Step(_("Detecting…"))
        analysis = yield from in_worker(
            self.worker, handover.analyse_shared, path, scan.geometry, model, device, anchors
        )
        if not in_scene(volume):
            raise HeadLandmarksError(_("the volume was removed before the detection ended"))
        if not in_scene(points):
            points = point_lists.new_list(volume, f"{volume.GetName()}_landmarks")
        point_lists.link(points, volume)
        _merge(points, analysis.landmarks)
        return Detected(points, analysis)

    def _share(self, volume: Any, scan: Scan) -> Task[Path]:
        """Write the voxels where the child can map them, a little at a time."""
        path, image = self.scratch / "voxels.npy", volume.GetImageData()
        # The fingerprint catches edits through numpy that never told the node.
        version = (image.GetMTime(), image.GetPointData().GetScalars().GetMTime(), scan.identity)
        if version != self._shared:
            self._shared = None
            with path.open("wb") as file:
                np.lib.format.write_array_header_1_0(
                    file, np.lib.format.header_data_from_array_1_0(scan.voxels)
                )
                data = scan.voxels.reshape(-1).view(np.uint8)
                for start in range(0, len(data), _BYTES_PER_STEP):
                    file.write(data[start : start + _BYTES_PER_STEP].data)
                    yield Step(_("Detecting…"))
            self._shared = version
        return path

    def forget_voxels(self) -> None:
        self._shared = None
        for path in self.scratch.iterdir():
            path.unlink()


def _merge(points: Any, found: Landmarks) -> None:
    """Against the list as it is *now*, so that a correction made meanwhile stays too."""
    current = point_lists.read_points(points)
    merged, slots = list(current), current.slots()
    for landmark in found:
        local, slot = point_lists.from_world(points, landmark), slots.get(landmark.key)
        if slot is None:
            merged.append(local)
        elif not merged[slot].reviewed and not landmark.reviewed:
            merged[slot] = replace(local, name=merged[slot].name, note=merged[slot].note)
    point_lists.write_points(points, merged)


@functools.cache
def shared_detector() -> Detector:
    return Detector()
