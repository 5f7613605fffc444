"""The training module. Slicer imports this file at start-up, so the rest is imported on use."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Any

import qt
from slicer.i18n import tr as _
from slicer.i18n import translate
from slicer.ScriptedLoadableModule import (
    ScriptedLoadableModule,
    ScriptedLoadableModuleLogic,
    ScriptedLoadableModuleTest,
    ScriptedLoadableModuleWidget,
)

if TYPE_CHECKING:
    from HeadLandmarksTrainingLib.panel import Panel


class HeadLandmarksTraining(ScriptedLoadableModule):
    def __init__(self, parent: Any) -> None:
        super().__init__(parent)
        parent.title = _("Head Landmarks Training")
        parent.categories = [translate("qSlicerAbstractCoreModule", "Quantification")]
        parent.dependencies = ["HeadLandmarks"]
        parent.contributors = ["The HeadLandmarks developers"]
        parent.helpText = _(
            "Trains a detector for your own landmarks, in CT, cone-beam CT or MRI, and measures "
            "how good it is. Choose a folder of labelled scans and a time budget, and click Train. "
            "For research, not for diagnosis."
        )
        parent.acknowledgementText = _(
            "The method follows O'Neil et al. (2018). A model that starts from the shipped weights "
            "is, like them, for non-commercial research."
        )
        icons = [f / "Resources/Icons/HeadLandmarks.png" for f in Path(__file__).parents[:2]]
        parent.icon = qt.QIcon(str(max(icons, key=Path.exists)))  # installed, or in a checkout


class HeadLandmarksTrainingWidget(ScriptedLoadableModuleWidget):
    panel: Panel

    def setup(self) -> None:
        from HeadLandmarksTrainingLib.panel import Panel

        super().setup()
        self.panel = Panel(self.parent, HeadLandmarksTrainingLogic())
        if self.parent.isEntered:  # Reload calls setup() without enter()
            self.enter()

    def enter(self) -> None:
        self.panel.enter()

    def exit(self) -> None:
        """Training goes on while another module is open."""

    def cleanup(self) -> None:
        self.panel.cleanup()


class HeadLandmarksTrainingLogic(ScriptedLoadableModuleLogic):
    def addToData(self, volumeNode: Any, markupsNode: Any, folder: str) -> Path:
        """Save a scan and its point list into a training folder, and return the landmark file."""
        from HeadLandmarksTrainingLib.scene_data import add_to_folder

        return add_to_folder(volumeNode, markupsNode, Path(folder))

    def useModel(self, folder: str) -> None:
        """Make it the model of the detection panel."""
        from HeadLandmarks import HeadLandmarksLogic

        HeadLandmarksLogic().getParameterNode().SetParameter("Model", folder)


class HeadLandmarksTrainingTest(ScriptedLoadableModuleTest):
    def runTest(self) -> None:
        from HeadLandmarksTrainingLib.self_test import run_self_test

        run_self_test(self, HeadLandmarksTrainingLogic())
