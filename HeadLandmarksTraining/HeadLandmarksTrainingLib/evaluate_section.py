"""Scoring a model, or a folder of results, against labels."""

from __future__ import annotations

import itertools
from collections.abc import Callable
from pathlib import Path
from typing import Any

import qt
from slicer.i18n import tr as _

from head_landmarks import HeadLandmarksError
from head_landmarks_training import handover
from head_landmarks_training.evaluating import Comparison
from HeadLandmarksLib import controls
from HeadLandmarksLib.packages import Packages
from HeadLandmarksLib.runner import Runner
from HeadLandmarksLib.tasks import Step, Task

from .data_section import COORDINATES, DataSection
from .jobs import in_child
from .train_section import TrainSection


class EvaluateSection:
    def __init__(
        self,
        layout: Any,
        data: DataSection,
        training: TrainSection,
        runner: Runner,
        packages: Packages,
    ) -> None:
        self._data, self._training, self._runner, self._packages = data, training, runner, packages
        self.report: Path | None = None
        self.box, form = controls.section(layout, _("Evaluation"))
        self.truth = controls.folder_field(_("Labelled scans that the model was not trained on"))
        self.detected = controls.folder_field(
            _("A batch's results. If empty, the model above detects the test scans now.")
        )
        self.second = controls.folder_field(
            _("Optional: another person's labels of the same scans")
        )
        self.against = controls.folder_field(_("Optional: other results, for a paired t-test"))
        self.run_button = controls.button(
            _("Evaluate"),
            _("Score the detections, and write a report"),
            runner.guarded(self._evaluate),
        )
        self.report_button = controls.button(
            _("Open report"), _("Show the report in a browser"), self._open_report
        )
        self.figures = controls.text_box(_("The figures; the report has them too"), 200)
        self.figures.font = qt.QFontDatabase.systemFont(qt.QFontDatabase.FixedFont)
        form.addRow(_("Test scans:"), self.truth)
        form.addRow(_("Detections:"), self.detected)
        form.addRow(_("Second observer:"), self.second)
        form.addRow(_("Compare with:"), self.against)
        form.addRow(controls.row(self.run_button, self.report_button))
        form.addRow(self.figures)

    def redraw(self) -> None:
        self.run_button.enabled = not self._runner.busy
        self.report_button.enabled = self.report is not None

    def _evaluate(self) -> None:
        truth = controls.chosen_folder(self.truth, _("choose the folder of test scans"))
        detected, model = controls.optional_path(self.detected), self._training.model_folder
        if not detected and not model:
            raise HeadLandmarksError(
                _("choose a folder of detections, or a trained model's folder")
            )
        home = detected or model or truth
        pages = (home / f"head-landmarks-evaluation-{n}.html" for n in itertools.count(1))
        comparison = Comparison(
            detected or truth,
            truth,
            controls.optional_path(self.second),
            controls.optional_path(self.against),
            COORDINATES[self._data.coordinates.currentIndex],
            report=next(page for page in pages if not page.exists()),
            model=model,
        )
        self._packages.need("onnxruntime")
        job = handover.evaluate_results if detected else handover.evaluate_model
        self._runner.start(self._evaluating(job, comparison))

    def _evaluating(self, job: Callable[..., str], comparison: Comparison) -> Task[None]:
        yield Step(_("Evaluating…"))
        self.figures.plainText = yield from in_child(job, comparison)
        self.report = comparison.report
        self._runner.say(_("The report is {file}.").format(file=self.report))

    def _open_report(self) -> None:
        assert self.report
        controls.open_in_browser(self.report)
