"""Make the demo scan: the mean of many heads, each warped so that its labels meet the atlas.

python Testing/tools/make_demo.py ../shared/corpus/train
"""

from __future__ import annotations

import sys
from pathlib import Path

import numpy as np
import SimpleITK

from head_landmarks import Landmark, Landmarks, State, load_model, read_landmarks
from head_landmarks.geometry import affine, apply
from head_landmarks.intensity import AIR, check_intensities
from head_landmarks.landmarks import as_position
from head_landmarks.regions import lattice
from head_landmarks_training.atlas_building import build_atlas, label_fit
from head_landmarks_training.cases import Case, targets
from head_landmarks_training.pairing import find_pairs

OUTPUT = Path(__file__).resolve().parents[2] / "Resources/Demo"
SOURCES = ("kbp_", "vh_")  # full-range scans whose terms allow any use
MM, SHAPE = 1.5, (152, 156, 137)
CORNER = np.array([MM * (SHAPE[2] - 1) / 2, 90.0, -115.0])  # right, front, bottom


def spline_basis(points: np.ndarray, knots: np.ndarray) -> np.ndarray:
    """A thin-plate spline in three dimensions: the distance to each knot, and an affine."""
    columns = [np.linalg.norm(points - knot, axis=1) for knot in knots.astype(points.dtype)]
    return np.column_stack([*columns, points, np.ones(len(points), points.dtype)])


def main(corpus: Path) -> None:
    pairs = [pair for pair in find_pairs(corpus)[0] if pair.name.startswith(SOURCES)]
    landmark_set = load_model().landmark_set
    cases = [
        Case(
            p.name,
            check_intensities(p.read()),
            *targets(read_landmarks(p.label_file), landmark_set.names),
        )
        for p in pairs
    ]
    atlas = build_atlas(cases, landmark_set)
    grid = affine(np.diag([-MM, -MM, MM])[:, ::-1], CORNER)
    basis = spline_basis(apply(grid, lattice(SHAPE)), atlas)
    at_knots = spline_basis(atlas, atlas)
    system = np.vstack([at_knots, np.hstack([at_knots[:, -4:].T, np.zeros((4, 4))])])

    total, count = np.zeros((2, len(basis)))
    for case in cases:
        knots = np.where(case.placed[:, None], case.points, apply(label_fit(case, atlas), atlas))
        weights = np.linalg.solve(system, np.vstack([knots, np.zeros((4, 3))]))
        hu, inside = case.ct.sample((weights.T.astype(np.float32) @ basis.T).T)
        total += hu * inside
        count += inside
    total, count = (a.reshape(SHAPE) + a.reshape(SHAPE)[..., ::-1] for a in (total, count))
    mean = np.where(count > 0, total / np.maximum(count, 1), AIR)
    mean[mean < -950] = AIR
    step = np.where(np.abs(mean) < 120, 1, 10)  # rounding halves the file

    image = SimpleITK.GetImageFromArray((np.round(mean / step) * step).astype(np.int16))
    image.SetSpacing([MM] * 3)
    image.SetOrigin(CORNER * [-1, -1, 1])
    SimpleITK.WriteImage(image, str(OUTPUT / "mean_head.nii.gz"))
    labels = zip(landmark_set.names, atlas.round(2), strict=True)
    points = Landmarks(Landmark(name, as_position(point), State.PLACED) for name, point in labels)
    points.save(OUTPUT / "mean_head.mrk.json", overwrite=True)
    print(f"the mean of {len(cases)} heads is in {OUTPUT}")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
