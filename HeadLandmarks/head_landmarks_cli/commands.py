"""What each command does. Each returns its exit code."""

from __future__ import annotations

import contextlib
import json
from argparse import Namespace
from pathlib import Path

import head_landmarks
from head_landmarks import HeadLandmarksError, Landmarks
from head_landmarks.formats.landmark_files import is_writable, landmark_files, landmark_stem
from head_landmarks.formats.volumes import check_volume_name, volume_stem
from head_landmarks.uses.definitions import load_definitions
from head_landmarks.uses.inputs import detect_with_corrections, landmarks_for, landmarks_of
from head_landmarks.uses.transforms import check_transform_name
from head_landmarks.words import counted

from .console import Bars, quiet_libraries


def version(options: Namespace) -> int:
    print(
        f"head-landmarks {head_landmarks.__version__}, model {head_landmarks.load_model().identity}"
    )
    return 0


def _refuse_to_replace(path: Path, overwrite: bool) -> None:
    if path.exists() and not overwrite:
        raise HeadLandmarksError(f"{path} exists and may hold corrections; --overwrite replaces it")


def detect(options: Namespace) -> int:
    output = Path(options.output)
    if output.is_dir() or options.output.endswith(("/", "\\")):
        return _detect_many(options, output)
    if not is_writable(output):
        if (
            volume_stem(output)
            or landmark_stem(output)
            or output.suffix.lower() in (".txt", ".xlsx")
        ):
            raise HeadLandmarksError(
                f"{output}: OUT is a .mrk.json, .fcsv or .csv file, or a folder"
            )
        return _detect_many(options, output)
    if len(options.inputs) > 1 or options.scheduler:
        raise HeadLandmarksError("several inputs, or a cluster, need a folder as OUT, not one file")
    if options.align or options.register_to or options.shapes:
        raise HeadLandmarksError("--align, --register-to and --shapes need a folder as OUT")
    _refuse_to_replace(output, options.overwrite)

    with quiet_libraries():
        landmarks = head_landmarks.detect(
            options.inputs[0], model=options.model, device=options.device
        )
    return _save(landmarks, output, options)


def _save(landmarks: Landmarks, path: Path, options: Namespace) -> int:
    if options.short_names:
        landmarks = head_landmarks.with_short_names(landmarks, definitions=options.definitions)
    landmarks.save(path, overwrite=options.overwrite)
    print(f"{path}: {landmarks.summary()}")
    return 0


def _filled[T](kind: type[T], options: Namespace) -> T:
    """A dataclass whose fields are options of the same names."""
    return kind(**{name: getattr(options, name) for name in kind.__annotations__})


def _detect_many(options: Namespace, output: Path) -> int:
    from head_landmarks.batch.derived import Extras
    from head_landmarks.batch.running import Batch, run_batch

    batch = Batch(
        options.inputs,
        output,
        options.model,
        options.device,
        options.overwrite,
        options.jobs,
        options.scheduler,
        options.definitions,
        _filled(Extras, options),
    )
    with contextlib.closing(Bars()) as bars, contextlib.closing(run_batch(batch)) as run:
        count = 0
        while True:
            try:
                outcome, total = next(run)
            except StopIteration as stop:
                summary = stop.value
                break
            count += 1
            bars.say(str(outcome))
            bars.show("detecting", count / total, f"{count} of {total}")
    if summary.report:
        print(f"{summary}. Report: {summary.report}")
    return 0 if summary.succeeded else 1


def convert(options: Namespace) -> int:
    _refuse_to_replace(options.output, options.overwrite)
    with quiet_libraries():
        scan = head_landmarks.read_scan(options.scan) if options.scan else None
    landmarks = head_landmarks.read_landmarks(
        options.input, coordinates=options.coordinates, scan=scan
    )
    return _save(landmarks, options.output, options)


def align(options: Namespace) -> int:
    check_volume_name(options.output)
    _refuse_to_replace(options.output, options.overwrite)
    if options.transform:
        _refuse_to_replace(check_transform_name(options.transform), options.overwrite)
    definitions = load_definitions(options.definitions)
    with quiet_libraries():
        scan = head_landmarks.read_scan(options.scan)
    if options.landmarks:
        landmarks = landmarks_for(scan, options.landmarks, options.coordinates)
    else:
        landmarks = detect_with_corrections(scan, options.scan, options.model, options.device)
    alignment = head_landmarks.align(landmarks, definitions=definitions, model=options.model)
    straight = alignment.resample(scan, options.spacing)
    head_landmarks.save_scan(straight, options.output, overwrite=options.overwrite)
    if options.transform:
        alignment.save(options.transform, overwrite=options.overwrite)
    print(f"{options.output}: {alignment}")
    return 0


def _landmarks_of(path: Path, options: Namespace) -> Landmarks:
    with quiet_libraries():
        return landmarks_of(path, options.model, options.device, options.coordinates)


def register(options: Namespace) -> int:
    _refuse_to_replace(check_transform_name(options.output), options.overwrite)
    fixed, moving = (_landmarks_of(path, options) for path in (options.fixed, options.moving))
    fit = head_landmarks.register(fixed, moving, options.kind, definitions=options.definitions)
    fit.save(options.output, overwrite=options.overwrite)
    figures = {"residuals_mm": fit.residuals, "dropped": fit.dropped, "rms_mm": fit.rms}
    print(
        json.dumps(figures, indent=2) if options.json else f"{fit.table()}\n{options.output}: {fit}"
    )
    return 0


def measure(options: Namespace) -> int:
    landmarks = _landmarks_of(options.input, options)
    measures = head_landmarks.measure(
        landmarks, definitions=options.definitions, model=options.model
    )
    if options.json:
        print(json.dumps({name: vars(one) for name, one in measures.items()}, indent=2))
    else:
        width = max(map(len, measures), default=0)
        for name, one in measures.items():
            print(f"{name:{width}}  {one!s:>16}  {one.note}".rstrip())
    return 0


def shapes(options: Namespace) -> int:
    _refuse_to_replace(options.output, options.overwrite)
    cases = {}
    for given in options.inputs:
        files = landmark_files(given) if given.is_dir() else {landmark_stem(given) or "": given}
        for name, path in files.items():
            if path.resolve() != options.output.resolve():
                landmarks = head_landmarks.read_landmarks(path, coordinates=options.coordinates)
                cases[str(path) if name in cases else name] = landmarks
    head_landmarks.save_shapes(cases, options.output, overwrite=options.overwrite)
    everything = Landmarks(k for landmarks in cases.values() for k in landmarks)
    print(f"{options.output}: {counted(len(cases), 'case')}; {everything.summary()}")
    return 0


def train(options: Namespace) -> int:
    from head_landmarks_training.options import Options
    from head_landmarks_training.progress import Progress

    def report(progress: Progress) -> None:
        if progress.findings and str(progress.findings):
            bars.say(str(progress.findings))
        detail = f"step {progress.step}" if progress.step else ""
        if progress.loss > 0:
            detail += f", loss {progress.loss:.3g}"
        if progress.error > 0:
            detail += f", validation {progress.error:.3g} {progress.unit}".rstrip()
        bars.show(progress.stage, progress.done, detail, log=bool(progress.step))

    chosen = _filled(Options, options)
    with contextlib.closing(Bars()) as bars:
        if options.check:
            from head_landmarks_training.dataset import check_data

            findings = check_data(chosen, report)
            print(findings if findings.usable else f"{findings}\n{findings.summary}".lstrip())
            return 0 if findings.usable else 1
        try:
            from head_landmarks_training.training import train as run

            model = run(chosen, report)
        except ModuleNotFoundError as error:
            raise HeadLandmarksError(
                f"training needs {error.name}: install the extra [train], and for a forest [forest]"
            ) from None
    print(f"{model.folder}: model {model.identity}; its README.md gives the errors")
    return 0


def evaluate(options: Namespace) -> int:
    from head_landmarks_training.evaluating import Comparison, evaluate, in_words

    figures = evaluate(_filled(Comparison, options))
    print(json.dumps(figures, indent=2) if options.json else in_words(figures))
    return 0
