"""A linear transform, as a file and applied to landmarks and scans."""

from __future__ import annotations

import os
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from ..errors import HeadLandmarksError
from ..formats.volumes import LPS_TO_RAS, MOST_VOXELS, from_image, to_image, written_by_itk
from ..geometry import Array, apply, nearest_rotation
from ..landmarks import Landmarks
from ..resampling import on_regular_grid
from ..scan import Scan

if TYPE_CHECKING:
    import SimpleITK

TRANSFORM_ENDINGS = (".tfm", ".txt", ".h5", ".mat")


@dataclass(frozen=True, eq=False)
class Transform:
    matrix: Array
    """4 x 4, from the original RAS to the new one, as a Slicer transform node holds it."""

    @property
    def degrees(self) -> float:
        cosine = (np.trace(nearest_rotation(self.matrix)) - 1) / 2
        return float(np.degrees(np.arccos(np.clip(cosine, -1, 1))))

    def _for_itk(self) -> SimpleITK.AffineTransform:
        import SimpleITK

        back = LPS_TO_RAS @ np.linalg.inv(self.matrix) @ LPS_TO_RAS
        return SimpleITK.AffineTransform(back[:3, :3].ravel().tolist(), back[:3, 3].tolist())

    def save(self, path: str | os.PathLike[str], *, overwrite: bool = False) -> None:
        """As ITK and Slicer keep transforms: for resampling, so from new to original, in LPS."""
        import SimpleITK

        path = check_transform_name(Path(path))
        with written_by_itk(path, path.suffix.lower(), overwrite) as draft:
            SimpleITK.WriteTransform(self._for_itk(), draft)

    def move(self, landmarks: Landmarks) -> Landmarks:
        return Landmarks(
            k.mapped(lambda p: apply(self.matrix, np.array([p]))[0]) for k in landmarks
        )

    def resample(self, scan: Scan, spacing: float | None = None) -> Scan:
        """The whole scan on the new axes, in its own values. Thick slices are cut finer."""
        import SimpleITK

        nearest = np.abs(self.matrix[:3, :3] @ (scan.voxel_steps.T / scan.spacing)).argmax(1)
        finest = scan.spacing.min()
        mm = np.minimum(scan.spacing[nearest], max(finest, min(2.5 * finest, 1.0)))
        mm = np.full(3, spacing) if spacing else mm
        corners = apply(LPS_TO_RAS @ self.matrix, scan.corners)
        size = np.maximum(np.ceil(np.ptp(corners, axis=0) / mm), 2)
        if size.prod() > MOST_VOXELS:
            raise HeadLandmarksError("the result would be too large; choose a wider spacing")
        background = float(np.nanmin(scan.overview))
        image = SimpleITK.Resample(
            to_image(*on_regular_grid(scan)),
            size.astype(int).tolist(),
            self._for_itk(),
            outputOrigin=(corners.mean(0) - (size - 1) / 2 * mm).tolist(),
            outputSpacing=mm.tolist(),
            defaultPixelValue=max(background, -1024),  # not the scanner's padding
        )
        return from_image(image)


def check_transform_name(path: Path) -> Path:
    if path.suffix.lower() not in TRANSFORM_ENDINGS:
        raise HeadLandmarksError(
            f"{path}: a transform's name ends in {', '.join(TRANSFORM_ENDINGS)}"
        )
    return path
