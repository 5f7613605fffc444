"""Running a batch."""

from __future__ import annotations

import contextlib
from collections.abc import Callable
from pathlib import Path
from typing import Any

import slicer
from slicer.i18n import tr as _

from head_landmarks.batch.derived import Extras
from head_landmarks.batch.outcomes import Outcome
from head_landmarks.batch.running import Batch, run_batch
from head_landmarks.worker import Worker

from . import controls
from .packages import Packages
from .runner import Runner
from .state import PanelState
from .tasks import Step, Task, in_worker


class BatchSection:
    def __init__(self, layout: Any, state: PanelState, runner: Runner, packages: Packages) -> None:
        self._state, self._runner, self._packages = state, runner, packages
        self.on_finished: Callable[[Path], None] = lambda folder: None
        self._report: Path | None = None
        self.box, form = controls.section(layout, _("Batch"))
        self.input = controls.folder_field(
            _("A folder of scans: NIfTI, NRRD, MetaImage, DICOM or zips")
        )
        self.output = controls.folder_field(
            _("Where the landmark files, the table and the report go")
        )
        self.overwrite = controls.check_box(
            _("Replace existing results"),
            _("Otherwise they stay, since a person may have corrected them"),
        )
        self.run_button = controls.button(
            _("Run batch"),
            _("Detect every scan; after a stop it carries on"),
            runner.guarded(self._run),
        )
        self.report_button = controls.button(
            _("Open report"), _("Show the report in a browser"), self._open_report
        )
        self.log = controls.text_box(_("What became of each scan"), 90)
        form.addRow(_("Scans:"), self.input)
        form.addRow(_("Results:"), self.output)
        self.align = controls.check_box(_("Straighten"), _("Also write each scan straightened"))
        self.short_names = controls.check_box(
            _("Short names"), _("Also write N, Ba, ANS and the like")
        )
        self.shapes = controls.check_box(
            _("Shape table"), _("Also write one for geomorph and SlicerMorph")
        )
        self.register_to = controls.file_field(
            _("Optional: a landmark file or scan, for a rigid fit")
        )
        form.addRow(_("Also:"), controls.row(self.align, self.short_names, self.shapes))
        form.addRow(_("Register to:"), self.register_to)
        form.addRow(controls.row(self.overwrite, self.run_button, self.report_button))
        form.addRow(self.log)

    def redraw(self) -> None:
        self.run_button.enabled = not self._runner.busy
        self.report_button.enabled = self._report is not None

    def _run(self) -> None:
        state = self._state
        batch = Batch(
            [controls.chosen_folder(self.input, _("choose the folder of scans"))],
            controls.chosen_folder(self.output, _("choose a folder for the results")),
            state.model.folder,
            state.device,
            self.overwrite.checked,
            definitions=state.definitions,
            extras=Extras(
                self.align.checked,
                controls.optional_path(self.register_to),
                short_names=self.short_names.checked,
                shapes=self.shapes.checked,
            ),
        )
        self._packages.need_for(state.model)
        question = _("Existing results will be replaced, with any corrections in them. Go on?")
        if not batch.overwrite or slicer.util.confirmOkCancelDisplay(question):
            self.log.clear()
            self._runner.start(self._running(batch))

    def _running(self, batch: Batch) -> Task[None]:
        count = 0

        def progress(news: tuple[Outcome, int]) -> Step:
            nonlocal count
            (outcome, total), count = news, count + 1
            self.log.appendPlainText(str(outcome))
            return Step(
                _("Batch: {count} of {total}").format(count=count, total=total), count / total
            )

        yield Step(_("Looking for scans…"))
        with contextlib.closing(Worker()) as worker:
            summary = yield from in_worker(worker, run_batch, batch, progress=progress)
        self._report = summary.report
        self._runner.say(
            _("Batch finished: {summary}.").format(summary=summary), problem=not summary.succeeded
        )
        self.on_finished(batch.output)

    def _open_report(self) -> None:
        assert self._report
        controls.open_in_browser(self._report)
