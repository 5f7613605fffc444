"""The training panel. Its jobs work on files, so they go on whatever happens to the scene."""

from __future__ import annotations

from typing import Any

import qt
from slicer.i18n import tr as _

from HeadLandmarksLib import controls
from HeadLandmarksLib.packages import Packages
from HeadLandmarksLib.runner import Runner

from .data_section import DataSection
from .evaluate_section import EvaluateSection
from .train_section import TrainSection


class Panel:
    def __init__(self, parent: Any, logic: Any) -> None:
        layout, above, status = parent.layout(), qt.QVBoxLayout(), qt.QVBoxLayout()
        layout.addLayout(above)
        layout.addLayout(status)
        self.runner = runner = Runner(status, self.redraw)
        self.status, self._packages = runner.status, Packages()
        self.data = DataSection(above, logic, runner, self._packages)
        self.training = TrainSection(above, logic, self.data, runner, self._packages)
        self.evaluation = EvaluateSection(layout, self.data, self.training, runner, self._packages)
        self.advanced, form = controls.section(layout, _("Advanced"))
        self.data.add_advanced(form)
        self.training.add_advanced(form)
        layout.addStretch(1)
        self.redraw()

    def redraw(self) -> None:
        for section in (self.data, self.training, self.evaluation):
            section.redraw()

    def enter(self) -> None:
        self._packages.offer_again()
        self.data.enter()
        self.redraw()

    def cleanup(self) -> None:
        self.runner.cancel()
