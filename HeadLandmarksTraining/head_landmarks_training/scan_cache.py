"""Scans as memory-mapped arrays on disk. Windows can't delete a file while it is mapped."""

from __future__ import annotations

import gc
import json
import tempfile
import traceback
from collections.abc import Callable
from pathlib import Path

import numpy as np

from head_landmarks.errors import HeadLandmarksError
from head_landmarks.files import write_text
from head_landmarks.resampling import on_regular_grid
from head_landmarks.scan import Scan


def cached_scan(stem: Path, make: Callable[[], Scan]) -> Scan:
    """Made once and then memory-mapped, so that the data can outgrow memory."""
    voxels, matrix = Path(f"{stem}.npy"), Path(f"{stem}.json")
    if not matrix.exists():
        regular, index_to_ras = on_regular_grid(make())
        stem.parent.mkdir(parents=True, exist_ok=True)
        np.save(voxels, regular)
        write_text(matrix, json.dumps(index_to_ras.tolist()))
    return Scan.from_array(np.load(voxels, mmap_mode="r"), json.loads(matrix.read_bytes()))


def run_and_unmap[T](function: Callable[[], T]) -> T:
    """Call `function`, whose result must not refer to a cached scan, and release its memory maps.

    numpy closes a map only when its last array is freed, and tracebacks and cycles delay that.
    """
    try:
        return function()
    except HeadLandmarksError as error:  # its message names the cause
        error.__traceback__ = error.__context__ = error.__cause__ = None
        raise
    except BaseException as error:
        traceback.clear_frames(error.__traceback__)
        raise
    finally:
        gc.collect()


def run_with_temporary_cache[T](function: Callable[[Path], T]) -> T:
    """Call `function` with a cache directory, as `run_and_unmap` does, and delete the directory."""
    with tempfile.TemporaryDirectory() as directory:
        return run_and_unmap(lambda: function(Path(directory)))
