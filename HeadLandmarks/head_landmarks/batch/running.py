"""Running a batch. Children read and detect; only the parent writes."""

from __future__ import annotations

import contextlib
import math
from collections.abc import Generator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from .. import __version__
from ..backends import choose_device, load_predictor
from ..detection import analyse
from ..errors import HeadLandmarksError, describe
from ..files import whole_file
from ..formats.landmark_files import read_landmarks
from ..formats.sources import Source
from ..geometry import Array
from ..intensity import check_intensities
from ..landmarks import Landmarks
from ..model import Model, load_model
from ..uses.definitions import load_definitions
from ..uses.inputs import landmarks_of
from .derived import Extras, derive
from .executors import Call, Results, default_jobs, run_here, run_on_cluster
from .outcomes import Outcome, Status, Summary
from .pictures import projections
from .planning import Case, plan
from .report import least_sure_first, write_reports
from .store import Record, Store, series_key, stamp_of


@dataclass(frozen=True)
class Batch:
    inputs: Sequence[Path]
    output: Path
    model: Path | None = None
    device: str = "auto"
    overwrite: bool = False
    jobs: int | None = None
    scheduler: str | None = None
    definitions: Path | None = None
    extras: Extras = field(default_factory=Extras)


@dataclass(frozen=True)
class _Finding:
    landmarks: Landmarks
    scan: str
    stamp: str
    picture: bytes
    frame: Array
    note: str


def _examine(source: Source, model_folder: Path, device: str) -> _Finding:
    stamp, scan = stamp_of(source), source.read()
    model = load_model(model_folder)
    analysis = analyse(scan, model, device)
    ct = check_intensities(scan, model.settings.hounsfield)
    picture, frame = projections(ct, analysis.from_atlas)
    return _Finding(analysis.landmarks, scan.identity, stamp, picture, frame, analysis.note)


def _check_device(model_folder: Path, device: str) -> None:
    model = load_model(model_folder)
    load_predictor(model, "cpu" if device == "auto" else choose_device(model, device))


def run_batch(batch: Batch) -> Generator[tuple[Outcome, int], None, Summary]:
    """Yields each outcome with the number of outcomes to expect, and returns them all."""
    model, store = load_model(batch.model), Store(batch.output)
    if batch.output.exists() and not batch.output.is_dir():
        raise HeadLandmarksError(f"{batch.output} is a file, and several results need a folder")
    if not batch.scheduler:
        _check_device(model.folder, batch.device)  # one message now, rather than one per case
    definitions, register_to = load_definitions(batch.definitions), batch.extras.register_to
    reference = landmarks_of(register_to, model, batch.device) if register_to else None
    cases, found = plan(batch.inputs)
    outcomes = [Outcome(what, Status.PASSED_OVER, why) for what, why in found.passed_over]
    outcomes += [Outcome(what, Status.FAILED, why) for what, why in found.failed]
    total = len(outcomes) + len(cases)

    waiting = []
    for case in cases:
        record = None if batch.overwrite else store.record(case.name)
        if record and store.result_path(case.name).exists() and _unchanged(record, case.source):
            outcomes.append(_existing(store, case.name, record.scan, model))
        else:
            waiting.append(case)
    yield from ((outcome, total) for outcome in outcomes)

    def execute(calls: Sequence[Call]) -> Results:
        if batch.scheduler:
            return run_on_cluster(calls, batch.scheduler)
        largest = max((_bytes(case.source) for case in cases), default=0)
        return run_here(calls, batch.jobs or default_jobs(largest * (1 + 2 * batch.extras.align)))

    calls = [(_examine, case.source, model.folder, batch.device) for case in waiting]
    with contextlib.closing(execute(calls)) as results:
        for number, result in results:
            outcomes.append(_keep(store, waiting[number], result, model, batch.overwrite))
            yield outcomes[-1], total
    if not cases:
        return Summary(outcomes, None)
    stored, unreadable = least_sure_first(store)
    stale = {outcome.name for outcome in outcomes if outcome.status is Status.STALE}
    current = [(record, landmarks) for record, landmarks in stored if record.name not in stale]
    for failure in derive(store, current, batch.extras, reference, definitions, model, execute):
        outcomes.append(failure)
        yield failure, len(outcomes)
    known = {outcome.name for outcome in outcomes}
    listed = outcomes + [outcome for outcome in unreadable if outcome.name not in known]
    return Summary(outcomes, write_reports(store, stored, listed, definitions, model))


def _unchanged(record: Record, source: Source) -> bool:
    try:
        return bool(record.stamp) and record.stamp == stamp_of(source)
    except OSError:
        return False


def _bytes(source: Source) -> int:
    """A guess at the voxels' size in memory; CT compresses about three times."""
    if source.stack:
        return 2 * len(source.stack.slices) * math.prod(source.stack.layout.shape)
    return 3 * source.path.stat().st_size if source.path.exists() else 0


def _existing(store: Store, name: str, scan: str, model: Model) -> Outcome:
    """A person may have corrected it, so it stays whatever it holds."""
    try:
        detections = [k.detection for k in read_landmarks(store.result_path(name)) if k.detection]
    except HeadLandmarksError as error:
        return Outcome(name, Status.STALE, f"the file in its place can't be read: {error}")
    if not detections:
        return Outcome(name, Status.STALE, "the file in its place is not a result of this program")
    if all(detection.scan != scan for detection in detections):
        return Outcome(name, Status.STALE, "the existing result is of another scan")
    if all(detection.model != model.identity for detection in detections):
        return Outcome(name, Status.STALE, "the existing result is from another model")
    return Outcome(name, Status.KEPT, "the result exists")


def _keep(
    store: Store, case: Case, found: _Finding | Exception, model: Model, overwrite: bool
) -> Outcome:
    if isinstance(found, Exception):
        return Outcome(case.name, Status.FAILED, describe(found))
    path = store.result_path(case.name)
    try:
        outcome = Outcome(
            case.name,
            Status.DETECTED,
            "; ".join(filter(None, [found.landmarks.summary(), found.note])),
        )
        if path.exists() and not overwrite:
            outcome = _existing(store, case.name, found.scan, model)
        if outcome.status is not Status.STALE:
            with whole_file(store.picture_path(case.name)) as draft:
                draft.write_bytes(found.picture)
            # The result comes before its record: after a kill between them, the scan is read again.
            if outcome.status is Status.DETECTED:
                found.landmarks.save(path, overwrite=overwrite)
            paths, key = store.paths_of(case.source), series_key(case.source)
            frame = found.frame[:3].round(5).tolist()
            store.write_record(
                Record(case.name, *paths, key, found.stamp, found.scan, __version__, frame)
            )
    except OSError as error:
        return Outcome(case.name, Status.FAILED, describe(error))
    return outcome
