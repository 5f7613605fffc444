"""A node combo box whose selection only the user or our own code can change."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import qt
import slicer

from .volume_nodes import in_scene


class NodeSelector:
    """qMRMLNodeComboBox selects a neighbour when its node is removed. This selects no node."""

    def __init__(
        self,
        class_name: str,
        none_text: str,
        tooltip: str,
        on_selected: Callable[[], None] = lambda: None,
    ) -> None:
        """`on_selected` is called after a user's choice, but not after `set_node`."""
        self._node: Any = None
        self._on_selected = on_selected
        self.widget = widget = slicer.qMRMLNodeComboBox()
        widget.nodeTypes = [class_name]
        widget.noneEnabled = True
        widget.noneDisplay = none_text
        widget.addEnabled = False
        widget.removeEnabled = False
        widget.toolTip = tooltip
        # A long node name must not widen the panel.
        widget.sizeAdjustPolicy = qt.QComboBox.AdjustToMinimumContentsLengthWithIcon
        widget.setMRMLScene(slicer.mrmlScene)
        widget.connect("nodeActivated(vtkMRMLNode*)", self._accept_selection)
        # Deferred, because for a user's choice `nodeActivated` follows `currentNodeChanged`.
        widget.connect("currentNodeChanged(vtkMRMLNode*)", self._schedule_widget_update)

    @property
    def node(self) -> Any:
        return self._node if in_scene(self._node) else None

    def set_node(self, node: Any) -> None:
        self._node = node
        self._update_widget()

    def _accept_selection(self) -> None:
        self._node = self.widget.currentNode()
        self._on_selected()

    def _schedule_widget_update(self) -> None:
        qt.QTimer.singleShot(0, self._update_widget)

    def _update_widget(self) -> None:
        self._node = self.node  # releases a removed volume's voxels
        was_blocked = self.widget.blockSignals(True)  # setCurrentNode emits nodeActivated too
        self.widget.setCurrentNode(self._node)
        self.widget.blockSignals(was_blocked)
