"""Draw each landmark on the public-domain Visible Human, for docs/landmarks.md.

python Testing/tools/draw_landmarks.py ../shared/corpus/train/vh_male.nii.gz
"""

from __future__ import annotations

import sys
from pathlib import Path

import numpy as np
from matplotlib import pyplot

from head_landmarks import align, load_model, read_landmarks, read_scan
from head_landmarks.geometry import apply
from head_landmarks.intensity import check_intensities

OUTPUT = Path(__file__).resolve().parents[2] / "docs/landmarks.jpg"
WINDOWS = {
    "bone": (-400, 1500),
    "brain": (-20, 90),
    "soft tissue": (-160, 240),
    "skin": (-1000, 400),
}
PLANES = {"sagittal": (1, 2), "coronal": (0, 2), "axial": (0, 1)}
STEPS = np.linspace(30, -30, 150)


def main(path: Path) -> None:
    ct = check_intensities(read_scan(path))
    labels = read_landmarks(str(path).replace(".nii.gz", ".mrk.json"))
    straight, landmarks = align(labels), load_model().landmark_set
    shown = [d for d, left in zip(landmarks.landmarks, landmarks.is_left, strict=True) if not left]
    figure = pyplot.figure(figsize=(11, 7.6), layout="constrained")
    for definition, panel in zip(shown, figure.subfigures(5, 3).flat, strict=True):
        panel.suptitle(definition.name, fontsize=10)
        centre = straight.move(labels)[definition.name].position
        for (across, down), axes in zip(PLANES.values(), panel.subplots(1, 3), strict=True):
            points = np.zeros((len(STEPS), len(STEPS), 3))
            points[..., across], points[..., down] = STEPS, STEPS[:, None]
            hu, _ = ct.sample(apply(np.linalg.inv(straight.matrix), points.reshape(-1, 3) + centre))
            low, high = WINDOWS[definition.window]
            axes.imshow(hu.reshape(points.shape[:2]), "gray", vmin=low, vmax=high)
            axes.plot(*[(len(STEPS) - 1) / 2] * 2, "+", color="#ff9500", markersize=9)
            axes.axis("off")
    figure.savefig(OUTPUT, dpi=100, pil_kwargs={"quality": 82})


if __name__ == "__main__":
    main(Path(sys.argv[1]))
