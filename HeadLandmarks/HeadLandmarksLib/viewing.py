"""What the slice views show while a landmark is chosen."""

from __future__ import annotations

from typing import Any

import slicer
import vtk

from head_landmarks.errors import ScanError
from head_landmarks.intensity import check_intensities
from head_landmarks.landmarks import Position

from .observers import Observers
from .transient_nodes import add_transient_copy, list_display_nodes, remove_node
from .volume_nodes import scan_of

WINDOWS = {
    "bone": (1800.0, 400.0),
    "brain": (80.0, 40.0),
    "soft tissue": (400.0, 40.0),
    "skin": (1400.0, -300.0),
}
"""Width and level in HU."""


def composite_nodes() -> list[Any]:
    return slicer.util.getNodesByClass("vtkMRMLSliceCompositeNode")


def is_background(volume: Any) -> bool:
    return any(node.GetBackgroundVolumeID() == volume.GetID() for node in composite_nodes())


def show_volume(volume: Any) -> None:
    """Make `volume` the background of all slice views, and fit them to it if none showed it."""
    was_shown = is_background(volume)
    for node in composite_nodes():
        node.SetBackgroundVolumeID(volume.GetID())
    if not was_shown:
        slicer.app.applicationLogic().FitSliceToAll()


def centre_on(position: Position) -> None:
    slicer.modules.markups.logic().JumpSlicesToLocation(*position, True)


def _get_window(display: Any) -> tuple[float, float, bool]:
    return display.GetWindow(), display.GetLevel(), bool(display.GetAutoWindowLevel())


def _set_window(display: Any, width: float, level: float, automatic: bool) -> None:
    with slicer.util.NodeModify(display):
        display.SetAutoWindowLevel(automatic)
        display.SetWindowLevel(width, level)


class WindowLevelOverride:
    """Shows the window that suits a landmark, without changing the one that is saved.

    Slice views use a volume's first display node, so a transient copy is put before the user's.
    """

    def __init__(self) -> None:
        self._volume: Any = None
        self._user_display: Any = None
        self._override: Any = None
        self._preset = (0.0, 0.0, False)
        self._observers = Observers()

    def apply(self, volume: Any, window_name: str) -> None:
        try:
            ct = check_intensities(scan_of(volume, in_world=False))
        except ScanError:
            ct = None
        if ct is None or ct.windowed or window_name not in WINDOWS or not volume.GetDisplayNode():
            self.restore()
            return
        if volume is not self._volume:
            self._attach(volume)
        self._observers.clear()
        width, level = WINDOWS[window_name]
        _set_window(self._override, width, level - ct.offset, automatic=False)
        self._preset = _get_window(self._override)
        self._observers.add(self._override, vtk.vtkCommand.ModifiedEvent, self._keep_user_changes)

    def _attach(self, volume: Any) -> None:
        self.restore()
        self._volume = volume
        self._user_display = volume.GetDisplayNode()
        self._override = add_transient_copy(self._user_display, "window")
        self._override.SetAutoWindowLevel(False)  # or attaching it would compute a histogram
        with slicer.util.NodeModify(volume):
            for index, display in enumerate([self._override, *list_display_nodes(volume)]):
                volume.SetAndObserveNthDisplayNodeID(index, display.GetID())

    def _keep_user_changes(self) -> None:
        """Slicer's controls edit the override. Copy all but the preset to the saved node."""
        user_window = _get_window(self._user_display)
        with slicer.util.NodeModify(self._user_display):
            self._user_display.CopyContent(self._override)
            if _get_window(self._override) == self._preset:
                _set_window(self._user_display, *user_window)

    def restore(self) -> None:
        self._observers.clear()
        override = self._override
        self._volume = self._user_display = self._override = None
        remove_node(override)
