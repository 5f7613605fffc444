"""Training the published systems: the fine pass learns from the fits that the coarse pass gives."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import Protocol

from head_landmarks.atlas import AtlasFit
from head_landmarks.model import Model
from head_landmarks.predictors import Predictor

from .atlas_building import fit_by_labels
from .cases import Case
from .paper_lessons import PaperTeacher
from .sweeping import Sweep, sweep
from .workspace import Workspace


class Teacher(Protocol):
    def teach(self, stage: str, examples: Sequence[tuple[Case, AtlasFit]]) -> None: ...

    def predictor(self) -> Predictor: ...

    def write(self, folder: Path) -> None: ...


def teach(work: Workspace, model: Model) -> Sweep:
    teacher: Teacher = PaperTeacher(work)
    if model.settings.predictor == "forest":
        from .forest_growing import ForestTeacher

        teacher = ForestTeacher(work)
    by_labels = [(case, fit_by_labels(case, model.atlas)) for case in work.data.training]
    teacher.teach("coarse", by_labels)
    swept = sweep(work, model, teacher.predictor())
    if model.settings.fine_mm:
        work.remarks.append(
            f"The fine pass learned from the coarse pass's own fits to {len(swept.fits)} scans."
            if swept.fits
            else "The coarse pass fitted no scan, so the fine pass learned from the labels' fits."
        )
        teacher.teach("fine", swept.fits or by_labels)
    teacher.write(model.folder)
    return swept
