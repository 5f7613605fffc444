"""What follows from the points: measures, straightening, registration and exports."""

from __future__ import annotations

from typing import Any

import numpy as np
import qt
import slicer
from slicer.i18n import tr as _

import head_landmarks
from head_landmarks import HeadLandmarksError
from head_landmarks.landmarks import as_position
from head_landmarks.uses.registering import FEWEST

from . import controls, placing, point_lists
from .node_selector import NodeSelector
from .review_section import export_landmarks
from .runner import Runner
from .state import PanelState
from .viewing import centre_on


class UsesSection:
    def __init__(self, layout: Any, state: PanelState, runner: Runner) -> None:
        self._state, self._runner = state, runner
        self.box, form = controls.section(layout, _("Measure, straighten, register"))
        self.box.connect("contentsCollapsed(bool)", runner.guarded(self.redraw))
        self.measures = controls.table(
            [_("Measure"), _("Value"), _("Note")],
            _("Nine in ten true values lie within the error. For research, not for diagnosis."),
        )
        self.measures.horizontalHeader().setSectionResizeMode(0, qt.QHeaderView.ResizeToContents)
        self.fixed = NodeSelector(
            point_lists.POINT_LIST,
            _("Fixed scan's points"),
            _("The points to lay these onto"),
        )
        self.kind = qt.QComboBox()
        self.kind.addItems([_("Rigid"), _("Similarity"), _("Affine")])
        self.kind.toolTip = _("Rigid keeps the size, similarity the shape, and affine neither")
        self.residuals = controls.text_box(_("What is left between each pair of points"), 90)
        self.residuals.visible = False
        self.buttons = {
            name: controls.button(text, tip, runner.guarded(action))
            for name, text, tip, action in [
                (
                    "straighten",
                    _("Straighten"),
                    _("Level the head by a transform; the voxels stay as they are"),
                    self._straighten,
                ),
                (
                    "put_back",
                    _("Put back"),
                    _("Undo straightening and registering"),
                    self._put_back,
                ),
                (
                    "register",
                    _("Register"),
                    _("Move this scan onto the fixed one, by a transform"),
                    self._register,
                ),
                (
                    "short_names",
                    _("Export with short names…"),
                    _("N, Ba, ANS, RPo, LPo, ROr and LOr"),
                    self._export_short,
                ),
                (
                    "shapes",
                    _("Export all lists as a table…"),
                    _("One file for geomorph and SlicerMorph"),
                    self._export_shapes,
                ),
            ]
        }
        buttons = self.buttons
        form.addRow(self.measures)
        form.addRow(controls.row(buttons["straighten"], buttons["put_back"]))
        form.addRow(controls.row(self.fixed.widget, self.kind, buttons["register"]))
        form.addRow(self.residuals)
        form.addRow(controls.row(buttons["short_names"], buttons["shapes"]))

    def redraw(self) -> None:
        state = self._state
        for name, button in self.buttons.items():
            moves = name in ("straighten", "register", "put_back")
            button.enabled = bool(
                state.points and (not moves or (state.volume and not self._runner.busy))
            )
        self.measures.rowCount = 0
        if state.points and not self.box.collapsed:
            measures = head_landmarks.measure(
                self._landmarks(), definitions=state.definitions, model=state.model
            )
            self.measures.rowCount = len(measures)
            for row, (name, measure) in enumerate(measures.items()):
                for column, text in enumerate((name, str(measure), measure.note)):
                    self.measures.setItem(row, column, qt.QTableWidgetItem(text))

    def _landmarks(self) -> head_landmarks.Landmarks:
        return point_lists.world_points(self._state.points)

    def _move(self, matrix: Any, name: str, still: Any = None) -> None:
        placing.place(self._state.volume, self._state.points, matrix, name, still=still)
        if placed := [k.position for k in self._landmarks() if k.position]:
            centre_on(as_position(np.mean(placed, 0)))
        self._state.on_moved()

    def _straighten(self) -> None:
        state = self._state
        alignment = head_landmarks.align(
            self._landmarks(), definitions=state.definitions, model=state.model
        )
        self._move(alignment.matrix, "straightened")
        self._runner.say(_("Straightened: {how}.").format(how=alignment))

    def _put_back(self) -> None:
        if node := placing.placement_of(self._state.volume):
            self._move(np.linalg.inv(slicer.util.arrayFromTransformMatrix(node)), "as_scanned")
            self._runner.say(_("The scan lies as it did."))

    def _register(self) -> None:
        fixed, kind = self.fixed.node, list(FEWEST)[self.kind.currentIndex]
        if fixed in (None, self._state.points):
            raise HeadLandmarksError(_("choose the point list of the scan that stays in place"))
        fit = head_landmarks.register(
            point_lists.world_points(fixed),
            self._landmarks(),
            kind,
            definitions=self._state.definitions,
        )
        self._move(fit.matrix, "registered", fixed)
        self.residuals.plainText, self.residuals.visible = fit.table(), True
        self._runner.say(_("Registered: {how}.").format(how=fit))

    def _export_short(self) -> None:
        short = head_landmarks.with_short_names(
            self._landmarks(), definitions=self._state.definitions
        )
        export_landmarks(short, f"{self._state.points.GetName()}_short", self._runner)

    def _export_shapes(self) -> None:
        cases = {}
        for node in point_lists.all_lists():
            name = (
                node.GetName()
                if node.GetName() not in cases
                else f"{node.GetName()}_{node.GetID()}"
            )
            cases[name] = point_lists.world_points(node)
        kinds = _("Morphologika (*.txt);;Table (*.csv)")
        if chosen := controls.file_to_save(_("Export table"), "shapes", kinds, (".txt", ".csv")):
            head_landmarks.save_shapes(cases, chosen[0], overwrite=chosen[1])
            self._runner.say(_("Saved {path}.").format(path=chosen[0]))
