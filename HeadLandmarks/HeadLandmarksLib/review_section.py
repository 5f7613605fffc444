"""The table of landmarks, and what can be done to the chosen one."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import qt
from slicer.i18n import tr as _

from head_landmarks.landmark_set import Definition
from head_landmarks.landmarks import STATE_COLOURS, Landmark, Landmarks, State

from . import controls, point_lists
from .review import Review
from .runner import Runner
from .state import PanelState
from .viewing import WindowLevelOverride, centre_on, show_volume


def _cells(landmark: Landmark) -> list[str]:
    words = {
        State.FOUND: _("found"),
        State.DOUBTFUL: _("doubtful"),
        State.OUTSIDE: _("outside"),
        State.CANT_SEE: _("can't see"),
        State.CORRECTED: _("corrected"),
        State.CONFIRMED: _("confirmed"),
        State.PLACED: _("placed"),
        State.NOT_PLACED: _("not placed"),
    }
    state, sure = words[landmark.state], ""
    if landmark.state is State.CORRECTED and landmark.moved is not None:
        state = _("corrected by {mm:.1f} mm").format(mm=landmark.moved)
    elif landmark.position and landmark.detection and landmark.state is not State.CORRECTED:
        radius, certainty = landmark.radius, landmark.detection.certainty
        sure = (
            f"± {radius:.1f} mm"
            if radius is not None
            else _("{share:.0%} certain").format(share=certainty)
        )
    return [landmark.name, state, sure]


def export_landmarks(landmarks: Landmarks, name: str, runner: Runner) -> None:
    kinds = _("Slicer markups (*.mrk.json);;Slicer fiducials (*.fcsv);;Table (*.csv)")
    endings = (".mrk.json", ".json", ".fcsv", ".csv")
    if chosen := controls.file_to_save(_("Export landmarks"), name, kinds, endings):
        landmarks.save(chosen[0], overwrite=chosen[1])
        runner.say(_("Saved {path}.").format(path=chosen[0]))


class ReviewSection:
    def __init__(self, parent: Any, state: PanelState, runner: Runner) -> None:
        self._state, self._runner = state, runner
        self.window = WindowLevelOverride()
        self._drawn: list[Landmark] = []
        self._redrawing = False
        state.on_review = self._watch
        layout = parent.layout()
        self.table = self._make_table()
        self.definition = controls.label()
        self.definition.minimumHeight = 52
        self.definition.alignment = qt.Qt.AlignTop
        layout.addWidget(self.table, 1)
        layout.addWidget(self.definition)

        self.buttons: dict[str, Any] = {}
        self.shortcuts: list[Any] = []
        lines: list[list[tuple[str, str, str, str, Callable[[Review, Any], None]]]] = [
            [
                (
                    "next",
                    _("Next to check"),
                    "N",
                    _("Go to the least sure point that is left"),
                    self._next,
                ),
                (
                    "confirm",
                    _("Confirm"),
                    "C",
                    _("Accept this point and go to the next"),
                    self._confirm,
                ),
                (
                    "confirm_all",
                    _("Confirm all"),
                    "Shift+C",
                    _("Accept every detection"),
                    lambda r, n: r.confirm(*range(len(r.landmarks))),
                ),
                (
                    "reset",
                    _("Reset"),
                    "D",
                    _("Put the point back where it was detected"),
                    self._reset,
                ),
            ],
            [
                ("place", _("Place"), "P", _("Put the point where you click next"), self._place),
                (
                    "outside",
                    _("Outside"),
                    "O",
                    _("It lies outside the scan"),
                    lambda r, n: self._mark(r, n, State.OUTSIDE),
                ),
                (
                    "cant_see",
                    _("Can't see"),
                    "U",
                    _("It is in the scan, but can't be seen"),
                    lambda r, n: self._mark(r, n, State.CANT_SEE),
                ),
                (
                    "undo",
                    _("Undo"),
                    "Ctrl+Z",
                    _("Take back the last change"),
                    lambda r, n: r.step(-1),
                ),
                (
                    "redo",
                    _("Redo"),
                    "Ctrl+Shift+Z",
                    _("Make that change again"),
                    lambda r, n: r.step(1),
                ),
            ],
        ]
        for line in lines:
            for name, text, keys, tip, action in line:
                self.buttons[name] = controls.button(
                    text, f"{tip} ({keys})", runner.guarded(self._act, action)
                )
                self.shortcuts.append(controls.shortcut(parent, keys, self.buttons[name]))
            layout.addLayout(controls.row(*(self.buttons[entry[0]] for entry in line)))

        self.new_name = qt.QLineEdit()
        self.new_name.placeholderText = _("Your own point, such as sella")
        self.new_name.toolTip = _("The name of a point to add to this list")
        self.new_name.connect("returnPressed()", add := runner.guarded(self._act, self._add))
        self.buttons["add"] = controls.button(_("Add"), _("Add this point and place it"), add)
        self.buttons["export"] = controls.button(
            _("Export…"),
            _("Save as .mrk.json, .fcsv or CSV"),
            runner.guarded(self._act, self._export),
        )
        layout.addLayout(controls.row(self.new_name, self.buttons["add"], self.buttons["export"]))

    def _make_table(self) -> Any:
        table = controls.table(
            [_("Landmark"), _("State"), _("Likely error")],
            _("Nine in ten true points lie within the likely error. Choose a row to look."),
        )
        table.connect("itemSelectionChanged()", self._runner.guarded(self._row_clicked))
        return table

    def _watch(self, review: Review) -> None:
        def grabbed(row: int) -> None:  # the views must hold still under the mouse
            if review is self._state.review:
                self._state.row = row
                self._state.notify()

        def end_placement(placed: bool) -> None:
            self._runner.say("")
            if placed and self._state.by_hand:  # after Slicer has finished with the click
                qt.QTimer.singleShot(0, self._runner.guarded(self.walk_on))

        review.on_grab, review.on_placement_ended = grabbed, end_placement

    def redraw(self) -> None:
        review, chosen = self._state.review, self._state.chosen
        rows = review.rows if review else []
        self._redrawing = True
        self.table.rowCount = len(rows)
        for n, landmark in enumerate(rows):
            if self._drawn[n : n + 1] != [landmark]:
                for column, text in enumerate(_cells(landmark)):
                    item = qt.QTableWidgetItem(text)
                    if column == 1:
                        item.setBackground(qt.QBrush(qt.QColor(STATE_COLOURS[landmark.state])))
                        item.setForeground(qt.QBrush(qt.QColor("black")))
                    self.table.setItem(n, column, item)
        self._drawn = rows
        if chosen is None:
            self.table.clearSelection()
            self.window.restore()
        else:
            self.table.setCurrentCell(self._state.row, 0)
        self._redrawing = False

        self.definition.text = ""
        if chosen:
            words = self._definition(chosen).definition or chosen.note or _("Your own point.")
            self.definition.text = f"{chosen.name} ({_cells(chosen)[1]}): {words}"
        for name, widget in self.buttons.items():
            needs_row = name in ("confirm", "reset", "place", "outside", "cant_see")
            widget.enabled = (chosen if needs_row else review) is not None
        self.buttons["reset"].enabled = bool(chosen and chosen.detection and chosen.reviewed)
        self.buttons["undo"].enabled = bool(review and review.can_undo)
        self.buttons["redo"].enabled = bool(review and review.can_redo)

    def _definition(self, landmark: Landmark) -> Definition:
        known = self._state.review.landmark_set.landmarks if self._state.review else ()
        return next(
            (entry for entry in known if entry.name == landmark.key), Definition(landmark.name)
        )

    def _row_clicked(self) -> None:
        if not self._redrawing:
            self.choose(self.table.currentRow() if self.table.selectedItems() else None)

    def choose(self, row: int | None) -> None:
        state = self._state
        if state.review:
            state.review.stop_placing()
        state.row = row
        if chosen := state.chosen:
            if state.volume is not None:
                show_volume(state.volume)
                self.window.apply(state.volume, self._definition(chosen).window)
            if position := point_lists.to_world(state.points, chosen).position:
                centre_on(position)
        state.notify()

    def walk_on(self) -> None:
        self._act(self._next)

    def _act(self, action: Callable[[Review, Any], None]) -> None:
        if self._state.review:
            action(self._state.review, self._state.row)

    def _next(self, review: Review, row: int | None) -> None:
        following = review.next_to_check(row)
        self.choose(following)
        if following is None:
            self._runner.say(_("Every point is reviewed."))
        elif self._state.by_hand:
            self._place(review, following)

    def _confirm(self, review: Review, row: int) -> None:
        following = review.next_to_check(row)
        waiting = not review.rows[row].reviewed
        review.confirm(row)
        if waiting and following not in (None, row) and not self._state.by_hand:
            self.choose(following)
        else:
            self._next(review, row)

    def _reset(self, review: Review, row: int) -> None:
        review.reset(row)
        self.choose(row)

    def _mark(self, review: Review, row: int, state: State) -> None:
        review.mark(row, state)
        if self._state.by_hand:
            self._next(review, row)

    def _place(self, review: Review, row: int) -> None:
        review.place(row)
        self._runner.say(_("Click in a view to place {name}.").format(name=review.rows[row].name))

    def _add(self, review: Review, row: int | None) -> None:
        added = review.add(self.new_name.text)
        self.new_name.text = ""
        self.table.setFocus()  # or the shortcuts would be typed into the field
        self.choose(added)
        self._place(review, added)

    def _export(self, review: Review, row: int | None) -> None:
        export_landmarks(point_lists.world_points(review.node), review.node.GetName(), self._runner)
