"""The detection panel: its sections, its settings, and its life as scenes open and close."""

from __future__ import annotations

import contextlib
import os
import platform
from collections.abc import Callable
from pathlib import Path
from typing import Any

import qt
import slicer
from slicer.i18n import tr as _

from head_landmarks.errors import ModelError

from . import controls
from .batch_section import BatchSection
from .detect_section import DetectSection
from .detector import shared_detector
from .observers import Observers
from .packages import Packages, is_installed
from .queue_section import QueueSection
from .review_section import ReviewSection
from .runner import Runner
from .show_section import ShowSection
from .state import PanelState
from .uses_section import UsesSection

DEVICES = ("auto", "cpu", "mps" if platform.system() == "Darwin" else "cuda")


class Panel:
    def __init__(self, parent: Any, parameter_node: Callable[[], Any]) -> None:
        self._parameter_node, self._restoring = parameter_node, False
        self.state, self._packages = PanelState(self.redraw), Packages()
        layout, top, below = parent.layout(), qt.QVBoxLayout(), qt.QVBoxLayout()
        layout.addLayout(top)
        layout.addLayout(below)
        self.runner = runner = Runner(below, self.redraw)
        self.status = runner.status
        self.detect_section = DetectSection(top, self.state, runner, self._packages)
        self.review_section = ReviewSection(parent, self.state, runner)
        self.show_section = ShowSection(layout, self.state, runner)
        self.uses_section = UsesSection(layout, self.state, runner)
        self.state.on_drag = runner.guarded(self.uses_section.redraw)
        self.state.on_moved = self._moved
        self.batch_section = BatchSection(layout, self.state, runner, self._packages)
        self.queue_section = QueueSection(parent, self.state, runner)
        self.detect_section.on_by_hand = self.queue_section.on_case = self.review_section.walk_on
        self.batch_section.on_finished = self._batch_finished
        self._add_advanced(layout)

        scene, self._observers = slicer.mrmlScene, Observers()
        for event, action in [
            (scene.StartCloseEvent, self._scene_closing),
            (scene.EndCloseEvent, self._restore),
            (scene.EndImportEvent, self._restore),
            (scene.NodeRemovedEvent, self._node_removed),
            (scene.NodeAddedEvent, self._node_added),
        ]:
            self._observers.add(scene, event, runner.guarded(action))
        self._soon = qt.QTimer()
        self._soon.setSingleShot(True)
        self._soon.connect("timeout()", runner.guarded(self._fill_gaps))

    def _add_advanced(self, layout: Any) -> None:
        self.advanced, form = controls.section(layout, _("Advanced"))
        self.device = qt.QComboBox()
        self.device.addItems([_("Automatic"), _("CPU"), _("GPU")])
        self.device.toolTip = _("The shipped model is done on the CPU before a GPU has started")
        self.model_folder = controls.folder_field(
            _("A model folder. Leave it empty for the shipped model.")
        )
        self.definitions = controls.file_field(_("A JSON file with your own frame and measures"))
        self.definitions.connect("currentPathChanged(QString)", self._settings_changed)
        self.device.connect("currentIndexChanged(int)", self._settings_changed)
        self.model_folder.connect("currentPathChanged(QString)", self._settings_changed)
        form.addRow(_("Device:"), self.device)
        form.addRow(_("Model:"), self.model_folder)
        form.addRow(_("Definitions:"), self.definitions)

    def _moved(self) -> None:
        """What was drawn in the world no longer lies on the scan."""
        self.state.heat.pop(self.state.points.GetID(), None)
        self.show_section.clear()
        self.redraw()

    def _settings_changed(self) -> None:
        self.state.device = DEVICES[self.device.currentIndex]
        self.state.model_folder = self.model_folder.currentPath.strip() or None
        if self.state.review:
            with contextlib.suppress(ModelError):  # half typed; detecting says what is wrong
                self.state.review.landmark_set = self.state.model.landmark_set
        self.state.definitions = controls.optional_path(self.definitions)
        if self.state.definitions is None or os.path.isfile(self.state.definitions):
            self.runner.guarded(self.uses_section.redraw)()
        self._remember()

    def _batch_finished(self, folder: Path) -> None:
        self.queue_section.folder.currentPath = str(folder)
        self.queue_section.box.collapsed = False

    def redraw(self) -> None:
        for section in (
            self.detect_section,
            self.review_section,
            self.show_section,
            self.uses_section,
            self.batch_section,
            self.queue_section,
        ):
            self.runner.guarded(section.redraw)()
        self._remember()

    # The scene

    def _remember(self) -> None:
        if self._restoring or slicer.mrmlScene.IsBatchProcessing():
            return
        node, state = self._parameter_node(), self.state
        node.SetNodeReferenceID("Volume", state.volume.GetID() if state.volume else None)
        node.SetNodeReferenceID("Points", state.points.GetID() if state.points else None)
        node.SetParameter("Device", state.device)
        node.SetParameter("Model", state.model_folder or "")
        node.SetParameter("Definitions", str(state.definitions or ""))

    def _restore(self) -> None:
        node = self._parameter_node()
        self._restoring = True
        try:
            device = node.GetParameter("Device")
            self.device.currentIndex = DEVICES.index(device) if device in DEVICES else 0
            self.model_folder.currentPath = node.GetParameter("Model")
            self.definitions.currentPath = node.GetParameter("Definitions")
            self.state.show(node.GetNodeReference("Volume"), node.GetNodeReference("Points"))
        finally:
            self._restoring = False
        self._fill_gaps()

    def _fill_gaps(self) -> None:
        if self.state.entered and not self.runner.busy and not slicer.mrmlScene.IsBatchProcessing():
            self.detect_section.select_default_nodes()

    def _node_added(self) -> None:
        self._soon.start(0)  # its data is not there yet

    def _node_removed(self) -> None:
        if not slicer.mrmlScene.IsClosing():
            self.state.drop_removed()

    def _scene_closing(self) -> None:
        self.runner.cancel()
        self.runner.say("")
        try:
            self.queue_section.leave_case(keep_nodes=True)
        finally:
            self.state.drop_removed(everything=True)
            shared_detector().forget_voxels()

    # The module

    def _enable_shortcuts(self, enabled: bool) -> None:
        for shortcut in self.review_section.shortcuts + self.queue_section.shortcuts:
            shortcut.enabled = enabled

    def enter(self) -> None:
        self.state.entered = True
        self._enable_shortcuts(True)
        self._packages.offer_again()
        self.runner.guarded(self._restore)()
        self.state.hide_others()
        self.show_section.update_labels()
        if is_installed("onnxruntime"):
            shared_detector().warm_up(self.state.model_folder)

    def exit(self) -> None:
        self.state.entered = False
        self._enable_shortcuts(False)
        self.review_section.choose(None)
        self.state.show_others_again()
        self.show_section.update_labels()

    def cleanup(self) -> None:
        self.exit()
        self._soon.stop()
        self.show_section.clear()
        self.runner.cancel()
        self.runner.guarded(lambda: self.queue_section.close(keep_nodes=True))()
        self._observers.clear()
        self._restoring = True  # what the scene remembers stays for the next panel
        self.state.drop_removed(everything=True)
        shared_detector().worker.close()
        shared_detector().forget_voxels()
