"""What a worker does for the training panel. Naming these imports no torch in the panel itself."""

from __future__ import annotations

import tempfile
from dataclasses import replace
from pathlib import Path

from head_landmarks import Landmarks, detect, load_model
from head_landmarks.errors import ScanError

from .evaluating import Comparison, evaluate, in_words
from .options import Options
from .pairing import find_pairs
from .progress import Report, each


def train_model(options: Options, report: Report) -> Path:
    from .training import train

    return train(options, report).folder


def draw_preview(options: Options, report: Report) -> tuple[bytes, list[str]]:
    from .preview import preview

    return preview(options, report)


def evaluate_results(comparison: Comparison, report: Report) -> str:
    return in_words(evaluate(comparison))


def evaluate_model(comparison: Comparison, report: Report) -> str:
    """Detect the scans beside the truth first. A scan that is refused counts as all missed."""
    model = load_model(comparison.model)
    with tempfile.TemporaryDirectory() as folder:
        for pair in each("detecting", find_pairs(comparison.truth)[0], report):
            scan = pair.read()
            try:
                found = detect(scan, model=model)
            except ScanError:
                found = Landmarks([])
            found.save(Path(folder, f"{pair.name}.mrk.json"))
        return evaluate_results(replace(comparison, detected=Path(folder)), report)
