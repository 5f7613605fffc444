"""A picture of what the fine pass is shown in training."""

from __future__ import annotations

import numpy as np

from head_landmarks.formats.png import as_png
from head_landmarks.geometry import Array

from .dataset import Dataset, load_dataset
from .fast_lessons import FineLesson
from .options import Options
from .pictures import grey
from .progress import Report
from .scan_cache import run_with_temporary_cache

COLUMNS, ROWS = 6, 2


def preview(options: Options, report: Report) -> tuple[bytes, list[str]]:
    """A PNG of augmented patches, cut through their targets, and the landmarks' names in order."""
    return run_with_temporary_cache(
        lambda cache: _draw_patches(load_dataset(options, cache, report))
    )


def _draw_patches(data: Dataset) -> tuple[bytes, list[str]]:
    tiles: list[Array] = []
    names, rng = [], np.random.default_rng()
    lesson = FineLesson(data.training, data.atlas, data.landmark_set, data.settings)
    while len(tiles) < COLUMNS * ROWS:
        view, _, _, landmark, _ = lesson.patch(rng, data.settings.fine_size, wide=False)
        target, size = view.cells[landmark], len(view.hu)
        if ((target > 0) & (target < size - 1)).all():
            squared = ((np.indices((size, size)).T - target[1:]) ** 2).sum(2)
            heat = 0.8 * np.exp(-squared / 3)[..., None]
            shades = grey(view.ct, view.hu[round(target[0])].T)[..., None]
            tile = (shades + heat * ([1, 0.2, 0] - shades))[::-1, ::-1]
            tiles.append(np.pad(tile, ((0, 1), (0, 1), (0, 0)), constant_values=1))
            names.append(data.landmark_set.names[landmark])
    sheet = np.vstack([np.hstack(tiles[n : n + COLUMNS]) for n in range(0, len(tiles), COLUMNS)])
    return as_png(sheet.repeat(3, 0).repeat(3, 1)), names
