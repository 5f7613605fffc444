"""A run's work in progress: `MODEL.training` beside the model, from which a rerun resumes."""

from __future__ import annotations

import logging
import math
import shutil
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
from torch import nn

from head_landmarks.backends import likely_gpu, torch_device
from head_landmarks.errors import HeadLandmarksError, describe
from head_landmarks.files import is_absent_or_empty_directory, write_text
from head_landmarks.intensity import HounsfieldScan
from head_landmarks.scan import Scan
from head_landmarks.settings import STAGES

from .cases import Case, TrainingError
from .dataset import Dataset
from .fitting import Budget, Exam, Lesson, fit
from .label_bias import without_bias
from .options import DEFAULT_MINUTES, Options
from .progress import Progress, Report, each
from .scan_cache import cached_scan, run_and_unmap

log = logging.getLogger("head_landmarks")

CHECKPOINT_VERSION = 1
SHARES = {
    "restoring": 0.025,
    "coarse": 0.2,
    "scouting": 0.07,
    "sweeping": 0.01,
    "guiding": 0.03,
    "calibrating": 0.05,
    "blending": 0.01,
}
"""Of the time budget. The last pass gets what these, and reading the data, leave."""
PUBLISHED_SHARES = {"coarse": 0.35, "sweeping": 0.12, "calibrating": 0.05}
_MARKER = "run.txt"


def _list_checkpoints(directory: Path) -> list[Path]:
    return [*directory.glob("*.pt"), *directory.glob("*.npz")]


def _delete_run_directory(directory: Path, outcome: str) -> None:
    """Delete the checkpoints first and the marker last, so that a later run can use what remains.

    `outcome` begins the error message if that fails.
    """
    try:
        for path in _list_checkpoints(directory):
            path.unlink()
        for path in sorted(directory.iterdir(), key=lambda path: path.name == _MARKER):
            (shutil.rmtree if path.is_dir() else Path.unlink)(path)
        directory.rmdir()
    except OSError as error:
        raise TrainingError(
            f"{outcome}; but {directory}, which holds copies of the scans, could not be deleted "
            f"({describe(error)})"
        ) from None


def run_in_directory(options: Options, run: Callable[[], None]) -> None:
    """Create or reuse `options.workspace` for `run`.

    It is deleted when `run` returns, or is refused before there is a checkpoint to resume from.
    """
    directory = options.workspace
    if not (directory / _MARKER).is_file():
        if not is_absent_or_empty_directory(directory):
            raise TrainingError(
                f"{directory} is in the way; move it or choose another output folder"
            )
        write_text(directory / _MARKER, "")
    try:
        run_and_unmap(run)
    except HeadLandmarksError as error:
        if not _list_checkpoints(directory):
            _delete_run_directory(directory, str(error))
        raise
    _delete_run_directory(directory, f"the model is ready in {options.output}")


class Workspace:
    def __init__(self, options: Options, data: Dataset, started: float, report: Report) -> None:
        self.options, self.folder, self.data, self._report = (
            options,
            options.workspace,
            data,
            report,
        )
        # A run that carries a model further must not show it the same views again.
        self.seed = options.seed + (int(data.parent.identity, 16) if data.parent else 0)
        self.remarks: list[str] = []
        """For the model card."""
        self.bias = np.zeros(data.atlas.shape)
        """How the labels of thick scans lean, once that is measured."""
        self.runs: dict[str, Progress] = {}
        minutes = options.minutes or (math.inf if options.steps else DEFAULT_MINUTES)
        self.budget = Budget(60 * minutes, options.steps or math.inf)
        self._started = started
        self._shares = SHARES if data.settings.upright else PUBLISHED_SHARES
        gpu = likely_gpu() == "cuda" and torch.cuda.is_available()
        automatic = "cuda" if gpu else "mps" if torch.backends.mps.is_available() else "cpu"
        self.device = torch_device(automatic if options.device == "auto" else options.device)

        marker, parent = self.folder / _MARKER, data.parent.identity if data.parent else None
        resuming = bool(_list_checkpoints(self.folder))
        stored = marker.read_text() if resuming else ""
        seed = stored.split()[1:2]
        if parent and not options.start_from and seed and seed[0].isdecimal():
            # An update may have replaced the shipped model. The seed tells which one began the run.
            self.seed = int(seed[0])
            parent = f"{self.seed - options.seed:012x}"
        key = f"{CHECKPOINT_VERSION} {self.seed} {data.fingerprint(parent)}\n"
        if not resuming:
            if (self.folder / "copies").exists():
                shutil.rmtree(self.folder / "copies")
            write_text(marker, key)
        elif stored == key:
            log.warning("carrying on from %s", self.folder)
        else:
            raise TrainingError(
                f"{self.folder} holds an unfinished run with other data or options; "
                "remove it or choose another output folder"
            )

    @property
    def length(self) -> float:
        """The budget in steps of the fine pass, roughly."""
        pace = 4 if self.device.type == "cpu" else 30
        return min(self.budget.seconds * pace, self.budget.steps)

    @property
    def haste(self) -> float:
        """From 1 for a run of under a minute on a CPU to 0 for one of an hour."""
        return float(np.interp(np.log(self.length), np.log([200, 15000]), [1, 0]))

    @property
    def _rate(self) -> float:
        """A short run would not win back what the full learning rate makes a model forget."""
        if self.data.refines:
            return float(np.clip(self.length / 15000, 0.12, 1))
        return 1.0 if self.data.parent else 1 + self.haste + 1.3 * self.haste**4

    def each[T](self, stage: str, items: Sequence[T]) -> Iterator[T]:
        return each(stage, items, self._report)

    def copy_of(self, case: Case, name: str, make: Callable[[], Scan]) -> Case:
        """The case's labels on a scan in HU that is made from its own."""
        return replace(case, ct=HounsfieldScan(cached_scan(self.folder / "copies" / name, make)))

    def unbiased(self, case: Case) -> Case:
        return without_bias(case, self.bias, self.data.atlas)

    def as_time_allows[T](self, stage: str, items: Sequence[T]) -> Iterator[T]:
        """As many as the stage's share allows, but at least one. A budget of steps counts them."""
        start, seconds = time.monotonic(), self._shares[stage] * self.budget.seconds
        most = min(len(items), max(1, self.budget.steps / 10))
        for count, item in enumerate(items, 1):
            yield item
            done = min(1, max(count / most, (time.monotonic() - start) / seconds))
            self._report(Progress(stage, done))
            if done == 1:
                return

    def run(self, stage: str, job: Callable[[Budget, Report], Progress]) -> None:
        """Give a stage its share of the budget."""
        total, settings, start = self.budget.seconds, self.data.settings, time.monotonic()
        left = max(total - (start - self._started), 0.3 * total)
        seconds = total * self._shares.get(stage, 1)
        if stage == settings.stages[-1] and math.isfinite(total):
            still_to_come = {
                "sweeping": settings.upright or stage == "coarse",
                "guiding": self.data.guided,
                "calibrating": True,
                "blending": settings.upright,
            }
            seconds = left - total * sum(self._shares[s] for s, due in still_to_come.items() if due)

        def report(progress: Progress) -> None:
            error = progress.error / (settings.zoom if progress.unit else 1)
            self._report(replace(progress, error=error, seconds_left=left - progress.seconds))

        self.runs[stage] = job(replace(self.budget, seconds=seconds), report)
        # A stage counts by its own clock, which leaves pauses out and takes earlier runs in.
        self._started += time.monotonic() - start - self.runs[stage].seconds

    def fit(
        self,
        stage: str,
        network: nn.Module,
        lesson: Lesson,
        exam: Exam | None = None,
        *,
        epoch: int | None = None,
        epochs: float = math.inf,
    ) -> None:
        def job(budget: Budget, report: Report) -> Progress:
            return fit(
                network,
                lesson,
                exam,
                checkpoint=self.folder / f"{stage}.pt",
                budget=replace(budget, steps=min(budget.steps, (epoch or 1) * epochs)),
                rate=self._rate if stage in STAGES else 1.0,
                epoch=epoch,
                seed=self.seed,
                device=self.device,
                report=report,
            )

        self.run(stage, job)
