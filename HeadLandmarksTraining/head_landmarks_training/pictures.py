"""Projections and close-ups of scans, as rows of values in [0, 1]."""

from __future__ import annotations

import numpy as np

from head_landmarks.batch.pictures import VIEWS
from head_landmarks.geometry import Array, apply
from head_landmarks.intensity import HounsfieldScan
from head_landmarks.predictors import sample_grid
from head_landmarks.regions import Heat, centred_grid, lattice
from head_landmarks.sampling import trilinear, within

PROJECTION_SIDE = 144
CLOSE_UP_SIDE = 80


def grey(ct: HounsfieldScan, hu: Array, window: tuple[float, float] = (-300, 900)) -> Array:
    low, high = (-1000, 900) if ct.gain else np.clip(window, *ct.limits)
    return ((hu - low) / (high - low)).clip(0, 1)


def cube(centre: Array, width_mm: float, side: int) -> Array:
    """A grid whose axes run to the patient's left, back and feet, as pictures do."""
    return centred_grid(-np.eye(3) * width_mm / side, centre, (side,) * 3)


def maximum_projections(ct: HounsfieldScan, grid: Array) -> Array:
    hu, _ = sample_grid(ct, grid, (PROJECTION_SIDE,) * 3)
    views = [hu.max(3 - across - down).T for across, down in VIEWS]
    return 0.7 * grey(ct, np.hstack(views), (-200, 2200))  # dim, so that the marks stand out


def close_up(ct: HounsfieldScan, grid: Array, heat: Heat | None, landmark: int) -> Array:
    """The cube's three middle planes, with a landmark's heatmap over them in red."""
    side, planes = CLOSE_UP_SIDE, []
    for across, down in VIEWS:
        indices = np.full((side * side, 3), (side - 1) / 2)
        indices[:, [down, across]] = lattice((side, side, 1))[:, :2]
        points = apply(grid, indices)
        colour = np.repeat(grey(ct, ct.sample(points)[0])[:, None], 3, 1)
        if heat is not None:
            cells, values = apply(np.linalg.inv(heat.grids[landmark]), points), heat.maps[landmark]
            share = trilinear(np.ascontiguousarray(values), cells) * within(cells, values.shape)
            colour += 0.6 * share[:, None] / max(values.max(), 1e-9) * ([1, 0.2, 0] - colour)
        planes.append(colour.reshape(side, side, 3))
    return np.hstack(planes)
