"""What a batch makes from its results, anew on every run, so that corrections reach it."""

from __future__ import annotations

import contextlib
import tempfile
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from ..errors import HeadLandmarksError, describe
from ..formats.markups_json import render
from ..formats.scan_files import save_scan
from ..formats.sources import OWN_PREFIX
from ..formats.tables import for_spreadsheet, render_rows
from ..landmarks import Landmarks
from ..model import Model
from ..uses.aligning import align
from ..uses.definitions import Definitions
from ..uses.exporting import shapes_as_morphologika, with_short_names
from ..uses.registering import register
from ..uses.transforms import Transform
from .executors import Call, Results
from .outcomes import Outcome, Status
from .store import Record, Store


@dataclass(frozen=True)
class Extras:
    align: bool = False
    register_to: Path | None = None
    """A landmark file or a scan."""
    kind: str = "rigid"
    short_names: bool = False
    shapes: bool = False


def _as_file(transform: Transform) -> str:
    with tempfile.TemporaryDirectory() as folder:
        transform.save(Path(folder, "transform.tfm"))
        return Path(folder, "transform.tfm").read_text()


def _write_aligned(folder: Path, record: Record, transform: Transform, name: str) -> None:
    store = Store(folder)
    save_scan(transform.resample(store.read_scan(record)), folder / name)
    store.claim(name, (folder / name).read_bytes())


def derive(
    store: Store,
    cases: Sequence[tuple[Record, Landmarks]],
    extras: Extras,
    reference: Landmarks | None,
    definitions: Definitions,
    model: Model,
    execute: Callable[[Sequence[Call]], Results],
) -> Iterator[Outcome]:
    """Yields what failed."""
    volumes = []
    residuals: list[Sequence[object]] = [("case", "label", "residual_mm", "dropped")]

    def aligned(record: Record, landmarks: Landmarks) -> None:
        alignment = align(landmarks, definitions=definitions, model=model)
        stem, text = f"{OWN_PREFIX}aligned/{record.name}", _as_file(alignment)
        name, transform = f"{stem}.nii.gz", store.folder / f"{stem}.tfm"
        volume = store.folder / name
        if volume.exists() and not (
            transform.exists() and transform.read_text("utf-8", "replace") == text
        ):
            if not store.is_own(name, volume.read_bytes()):
                raise HeadLandmarksError(f"{volume} is out of date, but was edited and so is kept")
            volume.unlink()
        store.replace_own(f"{stem}.tfm", text)
        if not volume.exists():
            volumes.append((_write_aligned, store.folder, record, alignment, name))

    def registered(record: Record, landmarks: Landmarks) -> None:
        assert reference is not None
        fit = register(reference, landmarks, extras.kind, definitions=definitions)
        store.replace_own(f"{OWN_PREFIX}registered/{record.name}.tfm", _as_file(fit))
        for label, mm in fit.residuals.items():
            texts = map(for_spreadsheet, (record.name, label))
            residuals.append([*texts, round(mm, 2), label in fit.dropped])

    def shortened(record: Record, landmarks: Landmarks) -> None:
        text = render(with_short_names(landmarks, definitions=definitions))
        store.replace_own(f"{OWN_PREFIX}short-names/{record.name}.mrk.json", text)

    jobs = {aligned: extras.align, registered: extras.register_to, shortened: extras.short_names}
    for job in (job for job, wanted in jobs.items() if wanted):
        for record, landmarks in cases:
            try:
                job(record, landmarks)
            except (HeadLandmarksError, OSError) as error:
                yield Outcome(record.name, Status.FAILED, describe(error))
    if extras.register_to:
        table = "\N{BYTE ORDER MARK}" + render_rows(residuals)
        store.replace_own(f"{OWN_PREFIX}registered/residuals.csv", table)
    if extras.shapes and cases:
        by_name = dict(sorted((record.name, landmarks) for record, landmarks in cases))
        store.replace_own(f"{OWN_PREFIX}shapes.txt", shapes_as_morphologika(by_name))
    if volumes:
        with contextlib.closing(execute(volumes)) as results:
            for number, failure in results:
                if failure:
                    yield Outcome(volumes[number][2].name, Status.FAILED, describe(failure))
