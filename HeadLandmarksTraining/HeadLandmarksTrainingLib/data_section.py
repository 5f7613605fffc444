"""The labelled scans: choosing, adding, checking and previewing them, and their mirror pairs."""

from __future__ import annotations

import os
import tempfile
from pathlib import Path
from typing import Any

import qt
from slicer.i18n import tr as _

from head_landmarks import HeadLandmarksError
from head_landmarks_training import handover
from head_landmarks_training.cases import Findings
from head_landmarks_training.dataset import check_data
from head_landmarks_training.options import Options
from HeadLandmarksLib import controls, point_lists
from HeadLandmarksLib.detect_section import VOLUME, find_default_volume
from HeadLandmarksLib.node_selector import NodeSelector
from HeadLandmarksLib.packages import Packages
from HeadLandmarksLib.runner import Runner
from HeadLandmarksLib.tasks import Task

from .jobs import in_child

COORDINATES = (None, "RAS", "LPS")
BETWEEN = " / "


class DataSection:
    def __init__(self, layout: Any, logic: Any, runner: Runner, packages: Packages) -> None:
        self._logic, self._runner, self._packages = logic, runner, packages
        self.box, form = controls.section(layout, _("Data"))
        self.box.collapsed = False
        self.folder = controls.folder_field(
            _("Scans with landmark files of the same names, or a reviewed batch's results")
        )
        self.folder.connect("currentPathChanged(QString)", self._other_data)
        self.volume = NodeSelector(VOLUME, _("Scan"), _("A scan in the scene"), self._volume_chosen)
        self.points = NodeSelector(
            point_lists.POINT_LIST, _("Point list"), _("That scan's landmarks")
        )
        self.add_button = controls.button(
            _("Add"), _("Save this scan and its points into the folder"), runner.guarded(self._add)
        )
        self.check_button = controls.button(
            _("Check data"),
            _("List what is wrong, and find the mirror pairs"),
            runner.guarded(self._check),
        )
        self.preview_button = controls.button(
            _("Preview patches"), _("Show what the network will see"), runner.guarded(self._preview)
        )
        self.findings = controls.text_box(_("Each problem, with its file"), 80)
        self.own_pairs = controls.check_box(
            _("Edit"), _("Use the pairs as typed here, in place of those found"), self.redraw
        )
        self.pairs = controls.text_box(
            _("One pair on each line, as left / right. With none, nothing is mirrored."), 50
        )
        self.picture, self.caption = qt.QLabel(), controls.label()
        self.picture.toolTip = _("Augmented patches, with their targets in red")
        self.picture.visible = self.caption.visible = False
        form.addRow(_("Labelled scans:"), self.folder)
        form.addRow(
            _("From the scene:"),
            controls.row(self.volume.widget, self.points.widget, self.add_button),
        )
        form.addRow(controls.row(self.check_button, self.preview_button))
        form.addRow(self.findings)
        form.addRow(_("Mirror pairs:"), controls.row(self.pairs, self.own_pairs))
        form.addRow(self.picture)
        form.addRow(self.caption)

        self.labels = controls.folder_field(_("If the landmark files are not beside the scans"))
        self.validation = controls.folder_field(_("Otherwise 15% of the scans are set aside"))
        self.coordinates = qt.QComboBox()
        self.coordinates.addItems([_("As each file says"), "RAS", "LPS"])
        self.coordinates.toolTip = _("For a landmark file that doesn't say which it is")

    def add_advanced(self, form: Any) -> None:
        form.addRow(_("Landmark files:"), self.labels)
        form.addRow(_("Validation scans:"), self.validation)
        form.addRow(_("Coordinates:"), self.coordinates)

    def enter(self) -> None:
        if self.volume.node is None:
            self.volume.set_node(find_default_volume(prefer_ct=False))
            self.points.set_node(None)
        if self.points.node is None:
            self._volume_chosen()

    def redraw(self) -> None:
        for button in (self.add_button, self.check_button, self.preview_button):
            button.enabled = not self._runner.busy
        self.pairs.readOnly = not self.own_pairs.checked

    def _other_data(self) -> None:
        self.findings.clear()
        self.picture.visible = self.caption.visible = False
        if not self.own_pairs.checked:
            self.pairs.clear()

    def _volume_chosen(self) -> None:
        if volume := self.volume.node:
            own = [
                node for node in point_lists.all_lists() if point_lists.volume_of(node) is volume
            ]
            self.points.set_node(own[-1] if own else None)

    def _folder(self) -> Path:
        return controls.chosen_folder(self.folder, _("choose the folder of labelled scans"))

    def options(self) -> Options:
        pairs = None
        if self.own_pairs.checked:
            lines = [line for line in self.pairs.plainText.splitlines() if line.strip()]
            pairs = [
                [name.strip() for name in line.split(BETWEEN if BETWEEN in line else "/")]
                for line in lines
            ]
            if any(len(pair) != 2 for pair in pairs):
                raise HeadLandmarksError(_("write each mirror pair on a line, as left / right"))
        return Options(
            self._folder(),
            Path(),
            labels=controls.optional_path(self.labels),
            coordinates=COORDINATES[self.coordinates.currentIndex],
            validation=controls.optional_path(self.validation),
            mirror_pairs=pairs,
        )

    def _add(self) -> None:
        nodes = self.volume.node, self.points.node
        saved = self._logic.addToData(*nodes, str(self._folder()))
        self._runner.say(_("Saved {file} and its scan.").format(file=saved))

    def _check(self) -> None:
        self._packages.need("onnxruntime")
        self._runner.start(self._checking(self.options()))

    def _checking(self, options: Options) -> Task[None]:
        self.show_findings((yield from in_child(check_data, options)))

    def show_findings(self, findings: Findings) -> None:
        inside = f"{self.folder.currentPath}{os.sep}"
        lines = [str(problem).removeprefix(inside) for problem in findings.problems]
        self.findings.plainText = "\n".join(lines) or _("No problem found.")
        if not self.own_pairs.checked:
            self.pairs.plainText = "\n".join(map(BETWEEN.join, findings.mirror_pairs))
        self._runner.say(f"{findings.summary}.", problem=not findings.usable)

    def _preview(self) -> None:
        self._packages.need("onnxruntime")
        self._packages.need_torch()
        self._runner.start(self._previewing(self.options()))

    def _previewing(self, options: Options) -> Task[None]:
        png, names = yield from in_child(handover.draw_preview, options)
        with tempfile.TemporaryDirectory() as folder:
            Path(folder, "patches.png").write_bytes(png)
            self.picture.setPixmap(
                qt.QPixmap.fromImage(qt.QImage(str(Path(folder, "patches.png"))))
            )
        self.caption.text = ", ".join(names)
        self.picture.visible = self.caption.visible = True
        self._runner.say("")
