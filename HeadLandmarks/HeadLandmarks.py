"""The detection module. Slicer imports this file at start-up, so the rest is imported on use."""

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
    from HeadLandmarksLib.panel import Panel


class HeadLandmarks(ScriptedLoadableModule):
    def __init__(self, parent: Any) -> None:
        super().__init__(parent)
        parent.title = _("Head Landmarks")
        parent.categories = [translate("qSlicerAbstractCoreModule", "Quantification")]
        parent.contributors = ["The HeadLandmarks developers"]
        parent.helpText = _(
            "Finds 22 anatomical landmarks in a head CT. Load a scan, click Detect landmarks, drag "
            "any point that is off, and save. For research, not for diagnosis."
        )
        parent.acknowledgementText = _(
            "The method follows O'Neil et al. (2018). The shipped model was trained on "
            "model-labelled public scans, which its model card credits, and is for non-commercial "
            "research."
        )
        icons = [f / "Resources/Icons/HeadLandmarks.png" for f in Path(__file__).parents[:2]]
        parent.icon = qt.QIcon(str(max(icons, key=Path.exists)))  # installed, or in a checkout


class HeadLandmarksWidget(ScriptedLoadableModuleWidget):
    panel: Panel

    def setup(self) -> None:
        from HeadLandmarksLib.panel import Panel

        super().setup()
        self.panel = Panel(self.parent, HeadLandmarksLogic().getParameterNode)
        if self.parent.isEntered:  # Reload calls setup() without enter()
            self.enter()

    def enter(self) -> None:
        self.panel.enter()

    def exit(self) -> None:
        self.panel.exit()

    def cleanup(self) -> None:
        self.panel.cleanup()


class HeadLandmarksLogic(ScriptedLoadableModuleLogic):
    def detect(
        self,
        volumeNode: Any,
        markupsNode: Any = None,
        *,
        model: str | None = None,
        device: str = "auto",
    ) -> Any:
        """Detect, wait for the result, and return the point list.

        Without `markupsNode` it is the volume's own list, made on the first call. Corrected and
        confirmed points never move. Raises `head_landmarks.HeadLandmarksError` with the cause.
        """
        from HeadLandmarksLib.detector import shared_detector
        from HeadLandmarksLib.tasks import finish

        return finish(shared_detector().detect(volumeNode, markupsNode, model, device)).points


class HeadLandmarksTest(ScriptedLoadableModuleTest):
    def runTest(self) -> None:
        from HeadLandmarksLib.self_test import run_self_test

        run_self_test(self, HeadLandmarksLogic())
