"""Pictures for reports and panels."""

from __future__ import annotations

from pathlib import Path

import numpy as np

from ..files import create_ascii_temporary_directory
from ..geometry import Array


def as_png(picture: Array) -> bytes:
    """From rows of values in [0, 1], grey or with a last axis of red, green and blue."""
    import SimpleITK

    pixels = (255 * picture.clip(0, 1)).astype(np.uint8)
    with create_ascii_temporary_directory() as folder:
        path = Path(folder, "picture.png")
        SimpleITK.WriteImage(SimpleITK.GetImageFromArray(pixels, picture.ndim == 3), str(path))
        return path.read_bytes()
