"""Choosing a volume, and the button that does the job."""

from __future__ import annotations

import contextlib
import time
from typing import Any

import qt
import slicer
from slicer.i18n import tr as _

from head_landmarks.errors import ModelError, ScanError
from head_landmarks.intensity import check_intensities
from head_landmarks.landmarks import Landmark, State

from . import controls, point_lists
from .detector import shared_detector
from .node_selector import NodeSelector
from .packages import Packages
from .runner import Runner
from .state import PanelState
from .tasks import Task
from .viewing import is_background, show_volume
from .volume_nodes import scan_of

VOLUME = "vtkMRMLScalarVolumeNode"


def _is_ct(volume: Any) -> bool:
    try:
        check_intensities(scan_of(volume, in_world=False))
    except ScanError:
        return False
    return True


def find_default_volume(*, prefer_ct: bool, current: Any = None) -> Any:
    """Prefer a CT if asked to, then `current`, then the one in the slice views, then the newest."""
    volumes = [
        node
        for node in reversed(slicer.util.getNodesByClass(VOLUME))
        if not node.GetHideFromEditors() and not node.IsA("vtkMRMLLabelMapVolumeNode")
    ]
    volumes.sort(key=lambda node: (node is not current, not is_background(node)))
    first_ct = next(filter(_is_ct, volumes), None) if prefer_ct else None
    return first_ct or next(iter(volumes), None)


class DetectSection:
    def __init__(self, layout: Any, state: PanelState, runner: Runner, packages: Packages) -> None:
        self._state, self._runner, self._packages = state, runner, packages
        self._selected_volume: Any = None
        """The volume that the user chose, which no default replaces."""
        self.on_by_hand = lambda: None
        self.volume_selector = NodeSelector(
            VOLUME,
            _("Load a head CT"),
            _("The CT to find landmarks in"),
            runner.guarded(self._volume_chosen),
        )
        self.list_selector = NodeSelector(
            point_lists.POINT_LIST,
            _("The volume's own"),
            _("The point list to review. Each volume keeps its own."),
            runner.guarded(self._list_chosen),
        )
        self.detect_button = controls.button(
            _("Detect landmarks"),
            _("Find the landmarks. Corrected and confirmed points stay where they are."),
            runner.guarded(self._detect),
        )
        self.detect_button.styleSheet = "font-weight: bold; padding: 7px"
        self.by_hand_button = controls.button(
            _("Place by hand"),
            _("Place every landmark yourself, in a list of its own, with the detections hidden"),
            runner.guarded(self._by_hand),
        )
        form = qt.QFormLayout()
        form.addRow(_("Volume:"), self.volume_selector.widget)
        form.addRow(_("Point list:"), self.list_selector.widget)
        layout.addLayout(form)
        buttons = controls.row(self.detect_button, self.by_hand_button)
        buttons.setStretch(0, 2)
        layout.addLayout(buttons)

    def redraw(self) -> None:
        if self._selected_volume is not self._state.volume:
            self._selected_volume = None
        self.volume_selector.set_node(self._state.volume)
        self.list_selector.set_node(self._state.points)
        ready = self._state.volume is not None and not self._runner.busy
        self.detect_button.enabled = self.by_hand_button.enabled = ready

    def select_default_nodes(self) -> None:
        """Select a scan that has just been loaded, and its saved points when they follow."""
        state, volume = self._state, self._state.volume
        if volume is None or not (state.points or volume is self._selected_volume):
            prefer_ct = True
            with contextlib.suppress(ModelError):  # reported when the user detects
                prefer_ct = state.model.settings.hounsfield
            volume = find_default_volume(prefer_ct=prefer_ct, current=volume)
        state.show(volume, state.points or state.own_list(volume))

    def _volume_chosen(self) -> None:
        volume = self._selected_volume = self.volume_selector.node
        if volume is not self._state.volume:
            self._state.show(volume, self._state.own_list(volume))
            if volume is not None and not volume.IsA("vtkMRMLLabelMapVolumeNode"):
                show_volume(volume)

    def _list_chosen(self) -> None:
        points = self.list_selector.node
        if points is not self._state.points:
            self._state.show(
                (points and point_lists.volume_of(points)) or self._state.volume, points
            )

    def _detect(self) -> None:
        self._packages.need_for(self._state.model)
        if self._state.device not in ("auto", "cpu"):
            self._packages.offer_torch()
        self._runner.start(self._detecting())

    def _detecting(self) -> Task[None]:
        state, started = self._state, time.perf_counter()
        volume, points = state.volume, None if state.by_hand else state.points
        detected = yield from shared_detector().detect(
            volume, points, state.model_folder, state.device
        )
        analysis = detected.analysis
        state.heat[detected.points.GetID()] = (
            state.model.landmark_set.names,
            analysis.heat("fine"),
        )
        if state.volume is volume:
            state.show(volume, detected.points)
            if not is_background(volume):  # the points would be drawn on another scan
                show_volume(volume)
        summary = point_lists.read_points(detected.points).summary()
        text = _("{summary}, in {seconds:.1f} s.").format(
            summary=summary, seconds=time.perf_counter() - started
        )
        self._runner.say(f"{text} {analysis.note}".strip())

    def _by_hand(self) -> None:
        state = self._state
        scan_of(state.volume, in_world=False)  # refuses what is no scan
        points = state.own_list(state.volume, by_hand=True)
        if points is None:
            points = point_lists.new_list(state.volume, f"{state.volume.GetName()}_by_hand")
            points.SetAttribute(point_lists.BY_HAND, "1")
            names = state.model.landmark_set.names
            point_lists.write_points(
                points, [Landmark(n, None, State.NOT_PLACED, reviewed=False) for n in names]
            )
        state.show(state.volume, points)
        self.on_by_hand()
