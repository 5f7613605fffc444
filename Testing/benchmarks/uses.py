"""How true straightening and the measures are, and what landmarks do for intensity registration.

python Testing/benchmarks/uses.py ../shared/corpus/validation
"""

from __future__ import annotations

import sys
from collections import defaultdict
from pathlib import Path

import numpy as np
import SimpleITK
from tables import is_clinical, table

from head_landmarks import Scan, align, detect, load_model, measure, register
from head_landmarks.formats.volumes import LPS_TO_RAS, to_image
from head_landmarks.geometry import affine, apply, rotation
from head_landmarks.resampling import on_regular_grid
from head_landmarks.uses.transforms import Transform
from head_landmarks_training.degrading import KINDS, Degrader
from support import labelled_cases

MODEL = load_model()
NAMES = MODEL.landmark_set.names


def degrees(a: np.ndarray, b: np.ndarray) -> float:
    return Transform(a @ np.linalg.inv(b)).degrees


def straightening(cases) -> None:
    rows = defaultdict(list)
    for case in cases:
        own, degrader = align(detect(case.ct.scan)).matrix, Degrader(case, MODEL.atlas)
        for group in ("all", "clinical")[: 1 + is_clinical(case.name)]:
            rows[f"the labels' frame, {group}"].append(
                degrees(own, align(case.labels(NAMES)).matrix)
            )
        for kind in ("header turned", "voxels turned", "upside down", "60 mm slab", "half a head"):
            copy = KINDS[kind](degrader)
            rows[kind].append(degrees(align(detect(copy.scan)).matrix @ copy.moved, own))
    table(
        "Angle to | Scans | Mean, ° | Median | Largest",
        ([name, len(a), np.mean(a), np.median(a), max(a)] for name, a in rows.items()),
    )


def measures(cases) -> None:
    rows = defaultdict(list)
    for case in cases:
        true = measure(case.labels(NAMES))
        for name, found in measure(detect(case.ct.scan)).items():
            if None not in (found.value, true[name].value):
                rows[name].append((abs(found.value - true[name].value), found.error))
    table(
        "Measure | Scans | Mean difference from the labels' | Mean stated error | Within it",
        ([name, len(r), *np.mean(r, 0), sum(a <= b for a, b in r)] for name, r in rows.items()),
    )


def by_intensity(fixed: Scan, moving: Scan, start: np.ndarray | None) -> np.ndarray:
    """SimpleITK's rigid registration by mutual information; moving to fixed, in RAS."""
    images = [
        SimpleITK.Clamp(to_image(*on_regular_grid(scan)), SimpleITK.sitkFloat32, -1000, 1500)
        for scan in (fixed, moving)
    ]
    images = [
        SimpleITK.BinShrink(i, [max(1, round(2.5 / mm)) for mm in i.GetSpacing()]) for i in images
    ]
    transform = SimpleITK.Euler3DTransform(
        SimpleITK.CenteredTransformInitializer(
            *images,
            SimpleITK.Euler3DTransform(),
            SimpleITK.CenteredTransformInitializerFilter.GEOMETRY,
        )
    )
    centre = np.array(transform.GetCenter())
    if start is not None:
        back = LPS_TO_RAS @ np.linalg.inv(start) @ LPS_TO_RAS
        transform.SetMatrix(back[:3, :3].ravel().tolist(), 1e-6)
        transform.SetTranslation((apply(back, centre[None])[0] - centre).tolist())
    method = SimpleITK.ImageRegistrationMethod()
    method.SetMetricAsMattesMutualInformation(32)
    method.SetMetricSamplingStrategy(method.RANDOM)
    method.SetMetricSamplingPercentagePerLevel([0.5, 0.1, 0.03], 1)
    method.SetShrinkFactorsPerLevel([4, 2, 1])
    method.SetSmoothingSigmasPerLevel([6, 3, 0])
    method.SetOptimizerAsRegularStepGradientDescent(2.0, 0.01, 150, 0.6, 1e-8)
    method.SetOptimizerScalesFromPhysicalShift()
    method.SetInitialTransform(transform, inPlace=True)
    try:
        method.Execute(*images)
    except RuntimeError:  # the images drifted apart
        return np.full((4, 4), np.nan)
    linear = np.reshape(transform.GetMatrix(), (3, 3))
    back = affine(linear, centre + transform.GetTranslation() - linear @ centre)
    return LPS_TO_RAS @ np.linalg.inv(back) @ LPS_TO_RAS


def registration(cases) -> None:
    """Each scan against a noisy copy of itself, cut and turned. Success is a mean within 2 mm."""
    rng, rows = np.random.default_rng(0), defaultdict(list)
    for case in cases:
        fixed, degrader = detect(case.ct.scan), Degrader(case, MODEL.atlas)
        for turn, kind in ((15, "clean"), (15, "60 mm slab"), (45, "half a head"), (120, "clean")):
            axis = rng.normal(size=3)
            move = affine(
                rotation(np.radians(turn) * axis / np.linalg.norm(axis)), rng.normal(0, 30, 3)
            )
            voxels, matrix = on_regular_grid(KINDS[kind](degrader).scan)
            noise = rng.integers(-10, 11, voxels.shape, np.int16) * (voxels > voxels.min())
            moving = Scan.from_array(voxels + noise, move @ matrix)
            ours, points = register(fixed, detect(moving)).matrix, case.points[case.placed]
            fits = [by_intensity(case.ct.scan, moving, start) for start in (None, ours)] + [ours]
            errors = [
                np.linalg.norm(apply(fit @ move, points) - points, axis=1).mean() for fit in fits
            ]
            rows[f"turned {turn}°, {kind.replace('clean', 'whole')}"].append(np.less(errors, 2))
    table(
        "Moving scan | Pairs | Intensity from the centres | Intensity from ours | Ours alone",
        ([name, len(hits), *np.sum(hits, 0)] for name, hits in rows.items()),
    )


if __name__ == "__main__":
    everything = labelled_cases(Path(sys.argv[1]), NAMES)
    straightening(everything)
    measures(everything)
    registration([case for case in everything if not case.ct.windowed])
