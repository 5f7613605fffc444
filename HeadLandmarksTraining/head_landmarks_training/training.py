"""From a folder of labelled scans to a model folder."""

from __future__ import annotations

import shutil
import time

from head_landmarks.files import is_absent_or_empty_directory
from head_landmarks.model import CARD, GUIDE, MANIFEST, Model, load_model
from head_landmarks.settings import STAGES

from .cases import TrainingError
from .curriculum import Curriculum
from .dataset import BadData, load_dataset
from .finishing import finish_model
from .options import Options
from .progress import Progress, Report, silently
from .published import teach
from .workspace import Workspace, run_in_directory


def train(options: Options, report: Report = silently) -> Model:
    started = time.monotonic()
    _check_output(options)
    terms = options.terms.read_text("utf-8-sig", "replace") if options.terms else ""
    run_in_directory(options, lambda: _write_model(options, terms, started, report))
    return load_model(options.output)


def _write_model(options: Options, terms: str, started: float, report: Report) -> None:
    try:
        data = load_dataset(options, options.workspace / "scans", report)
    except BadData as error:
        report(Progress("checking labels", 1, findings=error.findings))
        raise
    report(Progress("checking labels", 1, findings=data.findings))

    work, draft = Workspace(options, data, started, report), options.workspace / "model"
    model = Model(draft, data.landmark_set, data.atlas, data.settings)
    sweep = Curriculum(work, data).teach(model) if data.settings.upright else teach(work, model)
    finish_model(work, model, sweep, terms)
    _check_output(options)
    options.output.mkdir(parents=True, exist_ok=True)
    for stage in STAGES:  # of a replaced model, which may have had others
        (options.output / f"{stage}.onnx").unlink(missing_ok=True)
    if (options.output / GUIDE).exists():
        shutil.rmtree(options.output / GUIDE)
    if (draft / GUIDE).exists():
        shutil.move(draft / GUIDE, options.output / GUIDE)
    for name in (*model.weight_files, CARD, MANIFEST):
        shutil.move(draft / name, options.output / name)


def _check_output(options: Options) -> None:
    output = options.output
    if is_absent_or_empty_directory(output):
        return
    if not (output / MANIFEST).is_file():
        raise TrainingError(f"{output} exists and is not a model folder; choose another")
    if not options.overwrite:
        raise TrainingError(f"{output} holds a model; choose another folder, or --overwrite")
