"""The ctk and Slicer widgets that our modules use, with only the members that they use."""

from __future__ import annotations

import sys
from typing import Any

import slicer
import vtk
from PySide6 import QtCore, QtWidgets

from .pythonqt import wrap


def _stored(name: str, kind: Any, default: Any, changed: str = "") -> Any:
    def get(self: Any) -> Any:
        return self.__dict__.get(f"_{name}", default)

    def put(self: Any, value: Any) -> None:
        self.__dict__[f"_{name}"] = value
        if changed:
            getattr(self, changed)()

    return QtCore.Property(kind, get, put)


class ctkCollapsibleButton(QtWidgets.QWidget):
    _BAR = 26
    contentsCollapsed = QtCore.Signal(bool)
    text = _stored("text", str, "", "_refresh")
    collapsed = _stored("collapsed", bool, False, "_refresh")

    def __init__(self) -> None:
        super().__init__()
        self._bar = QtWidgets.QPushButton(self)
        self._bar.setStyleSheet("text-align: left; padding-left: 6px")
        self._bar.clicked.connect(lambda: self.setProperty("collapsed", not self.collapsed))
        self.setContentsMargins(0, self._BAR, 0, 0)

    def _refresh(self) -> None:
        self._bar.setText(("▸ " if self.collapsed else "▾ ") + self.text)
        self.setMaximumHeight(self._BAR if self.collapsed else 16777215)
        self.contentsCollapsed.emit(self.collapsed)

    def resizeEvent(self, event: Any) -> None:
        self._bar.setGeometry(0, 0, self.width(), self._BAR)


class ctkPathLineEdit(QtWidgets.QLineEdit):
    Dirs, Files = 1, 2
    filters = _stored("filters", int, 3)
    currentPath = QtCore.Property(
        str, lambda self: self.text(), lambda self, path: self.setText(path)
    )
    currentPathChanged = QtCore.Signal(str)

    def __init__(self) -> None:
        super().__init__()
        self.textChanged.connect(self.currentPathChanged)


class qMRMLNodeComboBox(QtWidgets.QComboBox):
    """As in Slicer, removing the current node selects its neighbour, and `nodeActivated` is emitted
    for a user's choice but also when `setCurrentNode` changes to another node."""

    SIGNATURES = ("currentNodeChanged(vtkMRMLNode*)", "nodeActivated(vtkMRMLNode*)")
    currentNodeChanged = QtCore.Signal(object)
    nodeActivated = QtCore.Signal(object)
    nodeTypes = _stored("nodeTypes", "QStringList", [])
    noneEnabled = _stored("noneEnabled", bool, False)
    noneDisplay = _stored("noneDisplay", str, "None")
    addEnabled = _stored("addEnabled", bool, True)
    removeEnabled = _stored("removeEnabled", bool, True)

    def __init__(self) -> None:
        super().__init__()
        self.currentIndexChanged.connect(lambda: self.currentNodeChanged.emit(self.currentNode()))
        self.activated.connect(lambda: self.nodeActivated.emit(self.currentNode()))

    def setMRMLScene(self, scene: Any) -> None:
        self._scene = scene
        if self.noneEnabled:
            self.addItem(self.noneDisplay, "")
        for node in scene.GetNodes():
            self._add_node(node)
        for event, handler in [
            (scene.NodeAddedEvent, self._add_node),
            (scene.NodeAboutToBeRemovedEvent, self._remove_node),
        ]:
            callback = vtk.calldata_type(vtk.VTK_OBJECT)(
                lambda scene, event, node, handler=handler: handler(node)
            )
            scene.AddObserver(event, callback, 10.0)

    def _add_node(self, node: Any) -> None:
        listed = any(map(node.IsA, self.nodeTypes)) and not node.GetHideFromEditors()
        if listed and self.findData(node.GetID()) < 0:
            self.addItem(node.GetName(), node.GetID())

    def _remove_node(self, node: Any) -> None:
        self.removeItem(self.findData(node.GetID()))

    def currentNode(self) -> Any:
        return self._scene.GetNodeByID(self.currentData()) if self.currentData() else None

    def setCurrentNode(self, node: Any) -> None:
        index = self.findData(node.GetID()) if node else -1
        if index < 0:
            self.setCurrentIndex(0 if self.noneEnabled else -1)
        elif index != self.currentIndex():
            self.setCurrentIndex(index)
            self.activated.emit(index)


class qSlicerScriptedLoadableModuleWidget(QtWidgets.QWidget):
    """The parent of a module's Python widget, which is `instance`."""

    isEntered = _stored("isEntered", bool, False)

    def __init__(self, module_name: str) -> None:
        super().__init__()
        self._module_name = module_name
        QtWidgets.QVBoxLayout(self)
        self.reload()

    def reload(self) -> None:
        """Create the Python widget and call `setup`. As in Slicer, `enter` is not called."""
        class_name = f"{self._module_name}Widget"
        self.instance = getattr(sys.modules[self._module_name], class_name)(wrap(self))
        setattr(slicer.modules, class_name, self.instance)
        self.instance.setup()

    def enter(self) -> None:
        self.setProperty("isEntered", True)
        self.instance.enter()

    def exit(self) -> None:
        self.setProperty("isEntered", False)
        self.instance.exit()
