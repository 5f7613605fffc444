"""Running, stopping and resuming a training run, and handing its model on."""

from __future__ import annotations

import math
import os
from dataclasses import replace
from pathlib import Path
from typing import Any

import qt
import slicer
from slicer.i18n import tr as _

from head_landmarks import load_model
from head_landmarks.model import CARD, MANIFEST
from head_landmarks.settings import ABLATIONS, PRESETS
from head_landmarks_training import handover
from head_landmarks_training.options import Options
from head_landmarks_training.progress import Progress
from HeadLandmarksLib import controls
from HeadLandmarksLib.packages import Packages
from HeadLandmarksLib.runner import Runner
from HeadLandmarksLib.tasks import Step, Task

from .data_section import DataSection
from .jobs import in_child, stage_step
from .plot import Plot


class TrainSection:
    def __init__(
        self, layout: Any, logic: Any, data: DataSection, runner: Runner, packages: Packages
    ) -> None:
        self._logic, self._data, self._runner, self._packages = logic, data, runner, packages
        self._training = False
        self.box, form = controls.section(layout, _("Training"))
        self.box.collapsed = False
        self.output = controls.folder_field(_("A new folder, which will hold the model"))
        self.minutes = qt.QDoubleSpinBox()
        self.minutes.setRange(0.1, 10000)
        self.minutes.decimals, self.minutes.value, self.minutes.suffix = 1, 10, _(" min")
        self.minutes.toolTip = _("How long to train. Longer is more accurate.")
        self.train_button = controls.button(
            _("Train"),
            _("Check the data and train, or carry on from a stop"),
            runner.guarded(self._train),
        )
        self.train_button.styleSheet = "font-weight: bold; padding: 7px"
        self.stop_button = controls.button(
            _("Stop"), _("Resuming loses at most the last few seconds"), runner.cancel
        )
        self.use_button = controls.button(
            _("Use this model"), _("Open the detection module with it"), runner.guarded(self._use)
        )
        self.plot = Plot()
        form.addRow(_("Model folder:"), self.output)
        form.addRow(_("Time budget:"), self.minutes)
        form.addRow(controls.row(self.train_button, self.stop_button, self.use_button))
        form.addRow(self.plot.widget)
        self.output.connect("currentPathChanged(QString)", self.redraw)

        self.preset = qt.QComboBox()
        self.preset.addItems(list(PRESETS))
        self.preset.toolTip = _("All but fast are the published systems, which are far slower")
        self.ablation = qt.QComboBox()
        self.ablation.addItems([_("Whole method"), *ABLATIONS])
        self.ablation.toolTip = _("For experiments: leave a part of the method out")
        self.start_from = controls.folder_field(
            _("A model to carry further. If empty, head CT starts from the shipped one.")
        )
        self.from_scratch = controls.check_box(
            _("From scratch"), _("Use no other model's weights, and inherit none of its terms")
        )

    def add_advanced(self, form: Any) -> None:
        form.addRow(_("Preset:"), controls.row(self.preset, self.ablation))
        form.addRow(_("Start from:"), controls.row(self.start_from, self.from_scratch))

    @property
    def model_folder(self) -> Path | None:
        folder = controls.optional_path(self.output)
        return folder if folder and os.path.isfile(folder / MANIFEST) else None

    def redraw(self) -> None:
        output, busy = controls.optional_path(self.output), self._runner.busy
        stopped = (
            output and output.resolve().name and os.path.isdir(Options(Path(), output).workspace)
        )
        self.train_button.text = _("Resume") if stopped and not busy else _("Train")
        self.train_button.enabled = not busy
        self.stop_button.enabled = busy and self._training
        self.use_button.enabled = not busy and self.model_folder is not None

    def _train(self) -> None:
        options = replace(
            self._data.options(),
            output=controls.chosen_folder(self.output, _("choose a folder for the model")),
            preset=self.preset.currentText,
            ablation=[None, *ABLATIONS][self.ablation.currentIndex],
            minutes=self.minutes.value,
            start_from=controls.optional_path(self.start_from),
            from_scratch=self.from_scratch.checked,
            overwrite=self.model_folder is not None,
        )
        self._packages.need_torch()
        forest = PRESETS[options.preset].predictor == "forest"
        for name in ("numba", "sklearn") if forest else ("onnxruntime", "onnx"):
            self._packages.need(name)
        question = _("That folder holds a model. Replace it when the new one is ready?")
        if not options.overwrite or slicer.util.confirmOkCancelDisplay(question):
            self._runner.start(self._running(options))

    def _running(self, options: Options) -> Task[None]:
        if not options.workspace.exists():
            self.plot.clear()
        self._training = True
        try:
            self.redraw()
            yield Step(_("Starting…"))
            folder = yield from in_child(handover.train_model, options, progress=self._step)
        finally:
            self._training = False
        self._runner.say(
            _("The model is ready. {card} gives its errors.").format(card=folder / CARD)
        )

    def _step(self, progress: Progress) -> Step:
        if progress.findings:
            self._data.show_findings(progress.findings)
        if not math.isfinite(progress.seconds_left):
            return stage_step(progress)
        self.plot.add(progress)
        left = max(round(progress.seconds_left), 0)
        text = _("Training ({stage}): {minutes}:{seconds:02} left")
        return Step(
            text.format(stage=progress.stage, minutes=left // 60, seconds=left % 60),
            max(0, 1 - left / (60 * self.minutes.value)),
        )

    def _use(self) -> None:
        self._logic.useModel(str(load_model(self.model_folder).folder))
        slicer.util.selectModule("HeadLandmarks")
