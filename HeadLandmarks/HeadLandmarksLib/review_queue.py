"""Stepping through a batch's cases. Every edit is written to the case's file at once."""

from __future__ import annotations

import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import slicer
from slicer.i18n import tr as _

from head_landmarks import handover
from head_landmarks.batch.store import Record, Store
from head_landmarks.errors import HeadLandmarksError, describe
from head_landmarks.formats.landmark_files import read_landmarks
from head_landmarks.landmarks import Landmarks
from head_landmarks.worker import Worker

from . import point_lists
from .tasks import Step, Task, in_worker
from .transient_nodes import remove_node
from .volume_nodes import fill_volume


class ReviewQueue:
    def __init__(self, folder: Path) -> None:
        self.store = Store(folder)
        self.records: list[Record] = []
        self.unreadable: list[str] = []
        self.worker = Worker()
        self.position = -1
        self.volume: Any = None
        self.points: Any = None
        self._path = Path()
        self._on_disk = self._saved = Landmarks([])
        self._rescue: Path | None = None

    def open(self) -> Task[None]:
        yield Step(_("Reading the folder…"))
        folder = self.store.folder
        self.records, self.unreadable = yield from in_worker(self.worker, handover.queue_of, folder)
        if not self.records:
            self.worker.close()
            text = _("{folder} is not the output folder of a batch")
            raise HeadLandmarksError(text.format(folder=folder))

    def go_to(self, position: int, scratch: Path) -> Task[None]:
        """A case that can't be loaded still takes its turn, so that the queue can get past it."""
        self.leave_case()
        self.position, record = position, self.records[position]
        yield Step(_("Loading {name}…").format(name=record.name))
        path, voxels = self.store.result_path(record.name), scratch / "case.npy"
        try:
            matrix = yield from in_worker(
                self.worker, handover.share_case, self.store.folder, record, voxels
            )
            landmarks = read_landmarks(path)
            name = record.name.encode("utf-8", "replace").decode().replace("/", "_")
            volume = slicer.mrmlScene.AddNewNodeByClass("vtkMRMLScalarVolumeNode", name)
            fill_volume(volume, np.load(voxels, mmap_mode="r"), matrix)
        finally:
            voxels.unlink(missing_ok=True)
        points = point_lists.new_list(volume, f"{name}_landmarks")
        point_lists.write_points(points, landmarks)
        self.volume, self.points, self._path = volume, points, path
        self._on_disk, self._saved = landmarks, point_lists.read_points(points)

    def save(self) -> None:
        """Never over another person's changes. If it fails, the points go to a spare file."""
        if (
            self.points is None
            or (landmarks := point_lists.read_points(self.points)) == self._saved
        ):
            return
        try:
            if self._path.exists() and read_landmarks(self._path) != self._on_disk:
                raise HeadLandmarksError(_("it was changed by someone else meanwhile"))
            landmarks.save(self._path, overwrite=True)
            self._on_disk, self._saved = read_landmarks(self._path), landmarks
        except (HeadLandmarksError, OSError) as error:
            self._rescue = self._rescue or Path(tempfile.mkdtemp(prefix="HeadLandmarks-unsaved-"))
            spare = self._rescue / self._path.relative_to(self.store.folder)
            landmarks.save(spare, overwrite=True)
            text = _(
                "{path} was not saved: {cause}. Your points stay in the scene, and are in {spare}"
            )
            raise HeadLandmarksError(
                text.format(path=self._path, cause=describe(error), spare=spare)
            ) from None

    def leave_case(self, *, keep_nodes: bool = False) -> None:
        """If saving fails the error is raised once, and the case's nodes stay in the scene."""
        try:
            self.save()
        finally:
            nodes, self.volume, self.points = (self.points, self.volume), None, None
        for node in () if keep_nodes else nodes:
            remove_node(node)
