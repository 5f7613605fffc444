"""What the application adds to slicer-core: the scene, module logics, a window, module loading."""

from __future__ import annotations

import atexit
import importlib
import importlib.metadata
import os
import shutil
import subprocess
import sys
import tempfile
import types
from pathlib import Path
from typing import Any

import slicer
import vtk
from PySide6 import QtWidgets

from . import pythonqt, scripted, widgets
from .pythonqt import wrap

CHECKOUT = Path(__file__).resolve().parents[2]


def _module(name: str, **members: Any) -> types.ModuleType:
    module = sys.modules[name] = types.ModuleType(name)
    vars(module).update(members)
    return module


def ensure_display() -> None:
    """Without a display, start a private Xvfb that ends with this process."""
    if sys.platform != "linux" or os.environ.get("DISPLAY"):
        return
    if shutil.which("Xvfb") is None:
        raise RuntimeError(
            "there is no display and no Xvfb; Testing/run-tests lists the packages to install"
        )
    command = [
        "Xvfb",
        "-displayfd",
        "1",
        "-screen",
        "0",
        "1600x1100x24",
        "-nolisten",
        "tcp",
        "-terminate",
    ]
    server = subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True)
    os.environ["DISPLAY"] = f":{server.stdout.readline().strip()}"


class Application:
    """There is one per process, as there is one Slicer."""

    def __init__(self, *, window: bool, module_paths: list[Path] | None = None) -> None:
        self.exit_code: int | None = None
        self.window: QtWidgets.QWidget | None = None
        self.views: dict[str, Any] = {}
        self.modules: dict[str, Any] = {}
        self._module_widgets: dict[str, Any] = {}
        self._current_widget: Any = None
        if window:
            ensure_display()
        self.qt = QtWidgets.QApplication(
            ["Slicer", *([] if window else ["-platform", "offscreen"])]
        )
        self._start_core()
        self._supply_python_modules()
        folders = module_paths or [CHECKOUT / "HeadLandmarks", CHECKOUT / "HeadLandmarksTraining"]
        sys.path[:0] = map(str, folders)  # before any copy that pip has installed
        if window:
            self._build_window()
        for file in (file for folder in folders for file in sorted(folder.glob("*.py"))):
            parent = types.SimpleNamespace(path=str(file))
            self.modules[file.stem] = getattr(importlib.import_module(file.stem), file.stem)(parent)
            module = types.SimpleNamespace(
                path=str(file),
                widgetRepresentation=lambda name=file.stem: wrap(self._get_module_widget(name)),
            )
            setattr(slicer.modules, file.stem.lower(), module)

    @property
    def panel(self) -> Any:
        """The Python widget of the current module."""
        return self._current_widget.instance

    def _start_core(self) -> None:
        scene = slicer.mrmlScene = slicer.vtkMRMLScene()
        self.logic = slicer.vtkSlicerApplicationLogic()
        self.logic.SetMRMLScene(scene)
        self.logic.SetSliceLogics(vtk.vtkCollection())
        self.logic.SetViewLogics(vtk.vtkCollection())
        self._cache = tempfile.TemporaryDirectory()  # where scene bundles are unpacked
        cache, io = slicer.vtkCacheManager(), slicer.vtkDataIOManager()
        cache.SetRemoteCacheDirectory(self._cache.name)
        io.SetCacheManager(cache)
        scene.SetCacheManager(cache)
        scene.SetDataIOManager(io)
        slicer.vtkMRMLSliceNode.AddDefaultSliceOrientationPresets(scene)
        scene.AddNode(slicer.vtkMRMLCrosshairNode())
        slicer.modules = types.SimpleNamespace()
        for name, kind in [
            ("Colors", slicer.vtkMRMLColorLogic),
            ("Cameras", slicer.vtkSlicerCamerasModuleLogic),
            ("Data", slicer.vtkSlicerDataModuleLogic),
            ("Volumes", slicer.vtkSlicerVolumesLogic),
            ("Markups", slicer.vtkSlicerMarkupsLogic),
        ]:
            logic = kind()
            logic.SetMRMLApplicationLogic(self.logic)
            logic.SetMRMLScene(scene)
            self.logic.SetModuleLogic(name, logic)
            if name == "Colors":
                self.logic.SetColorLogic(logic)
            setattr(
                slicer.modules, name.lower(), types.SimpleNamespace(logic=lambda logic=logic: logic)
            )

    def _supply_python_modules(self) -> None:
        # slicer-core copies util's names into `slicer`; the application doesn't.
        for name, value in vars(slicer.util).items():
            if (
                name[0] != "_"
                and name != "exit"
                and getattr(slicer, name, None) is value
                and callable(value)
            ):
                delattr(slicer, name)
        sys.modules["qt"] = pythonqt.qt_module()
        _module(
            "ctk",
            ctkCollapsibleButton=wrap(widgets.ctkCollapsibleButton),
            ctkPathLineEdit=wrap(widgets.ctkPathLineEdit),
        )
        slicer.qMRMLNodeComboBox = wrap(widgets.qMRMLNodeComboBox)
        slicer.ScriptedLoadableModule = sys.modules["slicer.ScriptedLoadableModule"] = scripted
        slicer.i18n = _module(
            "slicer.i18n", tr=lambda text: text, translate=lambda context, text: text
        )
        slicer.packaging = _module("slicer.packaging", pip_ensure=self._pip_ensure)
        slicer.selfTests = {}
        slicer.app = types.SimpleNamespace(
            applicationLogic=lambda: self.logic, processEvents=self.qt.processEvents
        )
        slicer.util.mainWindow = lambda: wrap(self.window)
        slicer.util.executePythonModule = lambda module, args: subprocess.run(
            [sys.executable, "-m", module, *args], check=True
        )
        slicer.util.exit = lambda status=0: setattr(self, "exit_code", status)
        slicer.util.confirmOkCancelDisplay = self._confirm
        slicer.util.loadVolume = self.load_volume
        slicer.util.selectModule = self.open_module

    def _confirm(self, text: str, windowTitle: str = "") -> bool:
        buttons = QtWidgets.QMessageBox.StandardButton
        return (
            QtWidgets.QMessageBox.question(
                self.window, windowTitle, text, buttons.Ok | buttons.Cancel
            )
            == buttons.Ok
        )

    def _pip_ensure(
        self,
        requirements: str,
        constraints: Path | None = None,
        prompt_install: bool = True,
        prompt_restart: bool = True,
        requester: str | None = None,
    ) -> None:
        if prompt_install and not self._confirm(f"Install {requirements}?"):
            raise RuntimeError("the installation was declined")
        options = ["-c", str(constraints)] if constraints else []
        slicer.util.executePythonModule("pip", ["install", requirements, *options])

    def _build_window(self) -> None:
        from .views import SliceView, ThreeDView

        self.window = QtWidgets.QWidget(windowTitle="HeadLandmarks test host (not desktop Slicer)")
        self._dock = QtWidgets.QScrollArea(widgetResizable=True)
        self._dock.setFixedWidth(500)
        self.views = {
            "Red": SliceView(self.logic, "Red", "Axial"),
            "3D": ThreeDView(self.logic),
            "Green": SliceView(self.logic, "Green", "Coronal"),
            "Yellow": SliceView(self.logic, "Yellow", "Sagittal"),
        }
        grid = QtWidgets.QGridLayout(self.window)
        grid.setSpacing(3)
        grid.addWidget(self._dock, 0, 0, 2, 1)
        for n, view in enumerate(self.views.values()):
            grid.addWidget(view, n // 2, 1 + n % 2)
        grid.addWidget(QtWidgets.QLabel(self.window.windowTitle()), 2, 0, 1, 3)
        for row in (0, 1):
            grid.setRowStretch(row, 1)
        self.window.resize(1440, 1000)
        self.window.show()
        self.window.activateWindow()
        self.qt.processEvents()

    def _get_module_widget(self, name: str) -> Any:
        if name not in self._module_widgets:
            self._module_widgets[name] = widgets.qSlicerScriptedLoadableModuleWidget(name)
        return self._module_widgets[name]

    def open_module(self, name: str) -> Any:
        if name not in self.modules:
            raise SystemExit(f"there is no module '{name}'; choose from {', '.join(self.modules)}")
        if self._current_widget:
            self._current_widget.exit()
            self._dock.takeWidget()
        self._current_widget = self._get_module_widget(name)
        self._dock.setWidget(self._current_widget)
        self._current_widget.enter()
        self.qt.processEvents()
        return self.panel

    def load_volume(self, path: Any, properties: dict[str, Any] | None = None) -> Any:
        name = Path(path).name.partition(".")[0]
        node = slicer.modules.volumes.logic().AddArchetypeVolume(str(path), name, 0)
        if node is None:
            raise RuntimeError(f"slicer-core can't load {path}")
        if (properties or {}).get("show", True):
            self.logic.GetSelectionNode().SetActiveVolumeID(node.GetID())
            self.logic.PropagateVolumeSelection(1)
        return node

    def screenshot(self, path: Any) -> None:
        self.qt.processEvents()
        for view in self.views.values():
            view.render_now()
        if not self.window.grab().save(str(path)):
            raise OSError(f"can't write {path}")

    def quit(self, code: int) -> None:
        """Leave without Python's teardown, whose order VTK's and Qt's objects don't survive."""
        if self._current_widget:
            self._current_widget.exit()
        for widget in self._module_widgets.values():
            widget.instance.cleanup()
        atexit._run_exitfuncs()
        sys.stdout.flush()
        sys.stderr.flush()
        os._exit(code)
