"""The switches for the skull, the heatmap and the atlas."""

from __future__ import annotations

from typing import Any

from slicer.i18n import tr as _

from . import controls, point_lists
from .overlays import Overlays, fit_of
from .runner import Runner
from .state import PanelState
from .tasks import Task


class ShowSection:
    def __init__(self, layout: Any, state: PanelState, runner: Runner) -> None:
        self._state, self._runner, self._overlays = state, runner, Overlays()
        self._points: Any = None
        self.skull = controls.check_box(
            _("Skull in 3D"), _("Show the bone in the 3D view"), runner.guarded(self._toggle_skull)
        )
        self.heatmap = controls.check_box(
            _("Heatmap"),
            _("Where the network saw the chosen landmark. After reopening, detect again first."),
            runner.guarded(self.redraw),
        )
        self.atlas = controls.check_box(
            _("Atlas positions"),
            _("Crosses where the atlas, fitted to the points, expects each landmark"),
            runner.guarded(self.redraw),
        )
        layout.addLayout(controls.row(self.skull, self.heatmap, self.atlas))

    def clear(self) -> None:
        self.skull.checked = self.heatmap.checked = self.atlas.checked = False
        self._overlays.hide("skull", "heatmap", "atlas")
        self.update_labels()

    def update_labels(self) -> None:
        """Hide the labels while the skull is shown here: in 3D they would cover each other."""
        self._overlays.restore_labels()
        if self.skull.checked and self._state.entered:
            self._overlays.hide_labels(self._state.points)

    def redraw(self) -> None:
        state = self._state
        if state.points is not self._points:
            self._points = state.points
            self.clear()
            state.hide_others()  # restoring the previous list's labels has shown that list
        names, heat = (
            state.heat.get(state.points.GetID(), ([], None)) if state.points else ([], None)
        )
        self.skull.enabled = state.review is not None and state.volume is not None
        self.heatmap.enabled = heat is not None
        self.atlas.enabled = state.review is not None and not state.by_hand

        chosen = state.chosen
        if self.heatmap.checked and heat and chosen and chosen.key in names:
            self._overlays.show_heatmap(heat, names.index(chosen.key))
        else:
            self._overlays.hide("heatmap")
        wanted, self.atlas.checked = self.atlas.checked, False  # it stays off if the fit fails
        if wanted:
            self._overlays.show_atlas(
                fit_of(point_lists.world_points(state.points), state.model).expected
            )
            self.atlas.checked = True
        else:
            self._overlays.hide("atlas")

    def _toggle_skull(self) -> None:
        wanted, self.skull.checked = self.skull.checked, False  # until it is really there
        self._overlays.hide("skull")
        self.update_labels()
        if wanted:
            self._runner.start(self._drawing_skull())

    def _drawing_skull(self) -> Task[None]:
        state, points, said = self._state, self._state.points, self._runner.status.text
        yield from self._overlays.show_skull(
            state.volume, fit_of(point_lists.world_points(points), state.model)
        )
        self._runner.say(said)
        if state.points is points:
            self.skull.checked = True
            self.update_labels()
        else:
            self.clear()
