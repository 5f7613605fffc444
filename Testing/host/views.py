"""Slicer's real slice and 3D views, rendered off screen into labels that forward input events."""

from __future__ import annotations

from typing import Any

import numpy as np
import slicer
import vtk
from PySide6 import QtCore, QtGui, QtWidgets
from vtk.util.numpy_support import vtk_to_numpy

_BUTTONS = {
    QtCore.Qt.MouseButton.LeftButton: "Left",
    QtCore.Qt.MouseButton.MiddleButton: "Middle",
    QtCore.Qt.MouseButton.RightButton: "Right",
}


class View(QtWidgets.QLabel):
    node: Any

    def __init__(self, logic: Any, factory: Any, managers: list[str]) -> None:
        super().__init__()
        self.setMouseTracking(True)
        self.setFocusPolicy(QtCore.Qt.FocusPolicy.ClickFocus)
        self.setSizePolicy(
            QtWidgets.QSizePolicy.Policy.Ignored, QtWidgets.QSizePolicy.Policy.Ignored
        )
        self.renderer, self._window = vtk.vtkRenderer(), vtk.vtkRenderWindow()
        self._window.SetOffScreenRendering(True)
        self._window.SetMultiSamples(0)
        self._window.AddRenderer(self.renderer)
        self._interactor = vtk.vtkGenericRenderWindowInteractor()
        self._interactor.SetRenderWindow(self._window)
        self._interactor.SetInteractorStyle(vtk.vtkInteractorStyleUser())
        self._interactor.Initialize()
        factory.SetMRMLApplicationLogic(logic)
        for name in managers:
            if not factory.IsDisplayableManagerRegistered(name):
                factory.RegisterDisplayableManager(name)
        self._managers = factory.InstantiateDisplayableManagers(self.renderer)
        self._timer = QtCore.QTimer(self, singleShot=True, interval=15)
        self._timer.timeout.connect(self.render_now)
        self._managers.AddObserver(vtk.vtkCommand.UpdateEvent, self._render_soon)

    def _attach(self, node: Any, style: Any) -> None:
        self.node, self._style = node, style
        self._managers.SetMRMLDisplayableNode(node)
        style.SetDisplayableManagers(self._managers)
        style.SetInteractor(self._interactor)

    def _render_soon(self, *_: Any) -> None:
        if not self._timer.isActive():
            self._timer.start()

    def render_now(self) -> None:
        self._window.Render()
        width, height = self._window.GetSize()
        pixels = vtk.vtkUnsignedCharArray()
        self._window.GetPixelData(0, 0, width - 1, height - 1, 1, pixels, 0)
        rows = np.ascontiguousarray(vtk_to_numpy(pixels).reshape(height, width, 3)[::-1])
        image = QtGui.QImage(rows.data, width, height, 3 * width, QtGui.QImage.Format.Format_RGB888)
        self.setPixmap(QtGui.QPixmap.fromImage(image))
        self._timer.stop()

    def resizeEvent(self, event: Any) -> None:
        self._window.SetSize(self.width(), self.height())
        self._interactor.UpdateSize(self.width(), self.height())
        self._render_soon()

    def _send(self, event: Any, name: str) -> None:
        self._interactor.SetEventInformationFlipY(
            int(event.position().x()), int(event.position().y())
        )
        self._interactor.InvokeEvent(name)
        self._render_soon()

    def mouseMoveEvent(self, event: Any) -> None:
        self._send(event, "MouseMoveEvent")

    def mousePressEvent(self, event: Any) -> None:
        self.render_now()  # picking needs a current frame, and a move to the place
        self._send(event, "MouseMoveEvent")
        self._send(event, f"{_BUTTONS.get(event.button())}ButtonPressEvent")

    def mouseReleaseEvent(self, event: Any) -> None:
        self._send(event, f"{_BUTTONS.get(event.button())}ButtonReleaseEvent")

    def wheelEvent(self, event: Any) -> None:
        self._send(
            event, f"MouseWheel{'Forward' if event.angleDelta().y() > 0 else 'Backward'}Event"
        )

    def keyPressEvent(self, event: Any) -> None:
        """Forward a letter key. A key that a shortcut matches never arrives here."""
        if not ord("A") <= event.key() <= ord("Z"):
            return
        shift = bool(event.modifiers() & QtCore.Qt.KeyboardModifier.ShiftModifier)
        control = bool(event.modifiers() & QtCore.Qt.KeyboardModifier.ControlModifier)
        letter = chr(event.key()) if shift else chr(event.key()).lower()
        self._interactor.SetKeyEventInformation(control, shift, letter, 1, letter)
        self._interactor.InvokeEvent("KeyPressEvent")

    def leaveEvent(self, event: Any) -> None:
        self._interactor.InvokeEvent("LeaveEvent")


class SliceView(View):
    def __init__(self, logic: Any, name: str, orientation: str) -> None:
        factory = slicer.vtkMRMLSliceViewDisplayableManagerFactory.GetInstance()
        managers = ["vtkMRMLCrosshairDisplayableManager", "vtkMRMLMarkupsDisplayableManager"]
        super().__init__(logic, factory, managers)
        self.logic = slicer.vtkMRMLSliceLogic()
        self.logic.SetMRMLApplicationLogic(logic)
        self.logic.SetMRMLScene(slicer.mrmlScene)
        logic.GetSliceLogics().AddItem(self.logic)
        node = self.logic.AddSliceNode(name)
        node.SetDefaultOrientation(orientation)
        node.SetOrientation(orientation)
        self._mapper, self._actor = vtk.vtkImageMapper(), vtk.vtkActor2D()
        self._mapper.SetColorWindow(255)
        self._mapper.SetColorLevel(127.5)
        self._actor.SetMapper(self._mapper)
        self._actor.GetProperty().SetDisplayLocationToBackground()
        self.renderer.AddViewProp(self._actor)
        self.logic.AddObserver(vtk.vtkCommand.ModifiedEvent, self._render_soon)
        style = slicer.vtkMRMLSliceViewInteractorStyle()
        style.SetSliceLogic(self.logic)
        self._attach(node, style)

    def render_now(self) -> None:
        connection = self.logic.GetImageDataConnection()
        self._mapper.SetInputConnection(connection)
        self._actor.SetVisibility(connection is not None)
        super().render_now()

    def resizeEvent(self, event: Any) -> None:
        super().resizeEvent(event)
        self.logic.ResizeSliceNode(self.width(), self.height())

    def pixel_of(self, ras: Any) -> QtCore.QPoint:
        to_pixels = vtk.vtkMatrix4x4()
        vtk.vtkMatrix4x4.Invert(self.node.GetXYToRAS(), to_pixels)
        x, y, *_ = to_pixels.MultiplyPoint([*ras, 1])
        return QtCore.QPoint(round(x), self.height() - 1 - round(y))


class ThreeDView(View):
    def __init__(self, logic: Any) -> None:
        factory = slicer.vtkMRMLThreeDViewDisplayableManagerFactory.GetInstance()
        kinds = ("Camera", "View", "Model", "Markups")
        super().__init__(logic, factory, [f"vtkMRML{kind}DisplayableManager" for kind in kinds])
        self.logic = slicer.vtkMRMLViewLogic()
        self.logic.SetMRMLApplicationLogic(logic)
        self.logic.SetMRMLScene(slicer.mrmlScene)
        logic.GetViewLogics().AddItem(self.logic)
        self._attach(self.logic.AddViewNode("1"), slicer.vtkMRMLThreeDViewInteractorStyle())
        self.node.SetBoxVisible(False)
        self.node.SetAxisLabelsVisible(False)
