"""One scan laid onto another by the landmarks that they share."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from ..atlas import fit_affine, fit_similarity
from ..errors import HeadLandmarksError
from ..geometry import Array, affine, apply, nearest_rotation
from ..landmarks import Landmarks
from .definitions import DefinitionsLike, load_definitions
from .points import lacks, placed_points
from .transforms import Transform

FEWEST = {"rigid": 3, "similarity": 3, "affine": 4}


@dataclass(frozen=True, eq=False)
class Registration(Transform):
    """Its `matrix` takes the moving scan's RAS to the fixed one's."""

    residuals: dict[str, float]
    """The mm left between each shared landmark's two positions, dropped ones included."""
    dropped: tuple[str, ...]

    @property
    def rms(self) -> float:
        kept = [mm for name, mm in self.residuals.items() if name not in self.dropped]
        return float(np.sqrt(np.mean(np.square(kept))))

    def __str__(self) -> str:
        count = len(self.residuals) - len(self.dropped)
        return f"{count} landmarks fit to {self.rms:.2f} mm (root mean square)" + (
            f"; dropped {', '.join(self.dropped)}" if self.dropped else ""
        )

    def table(self) -> str:
        width = max(map(len, self.residuals))
        return "\n".join(
            f"{name:{width}} {mm:6.2f} mm" + "  dropped" * (name in self.dropped)
            for name, mm in self.residuals.items()
        )


def _fit(kind: str, moving: Array, fixed: Array, weights: Array) -> Array:
    weights = weights / weights.max()
    if kind == "affine":  # held only where the points lie within about a mm of one plane
        return fit_affine(moving, fixed, weights, stiffness=1.0)
    matrix = fit_similarity(moving, fixed, weights)
    if kind == "similarity":
        return matrix
    turn = nearest_rotation(matrix)
    return affine(turn, weights @ (fixed - moving @ turn.T) / weights.sum())


def register(
    fixed: Landmarks, moving: Landmarks, kind: str = "rigid", *, definitions: DefinitionsLike = None
) -> Registration:
    """`kind` is rigid, similarity or affine. Surer points count for more, and outliers for nothing.

    Raises `LacksLandmarks`, naming them, if too few are placed in both.
    """
    if kind not in FEWEST:
        raise HeadLandmarksError(f"unknown kind '{kind}': choose {', '.join(FEWEST)}")
    known = load_definitions(definitions)
    there, here = placed_points(fixed, known), placed_points(moving, known)
    names: list[str] = []
    for name in (name for name in there if name in here):
        if not any(there[name] is there[other] for other in names):  # one point, by two names
            names.append(name)
    if len(names) < FEWEST[kind]:
        absent = (k.name for k in (*fixed, *moving) if k.name not in names)
        raise lacks(f"{kind} registration needs {FEWEST[kind]} landmarks in both, and one", absent)
    target, source = (np.array([side[name].position for name in names]) for side in (there, here))
    sigmas = np.array([np.hypot(there[name].sigma, here[name].sigma) for name in names])

    def misses(matrix: Array) -> Array:
        return np.linalg.norm(apply(matrix, source) - target, axis=1)

    # Least absolute distances first, which a few wild points can't bend to themselves.
    distances = np.ones(len(names))
    for _ in range(20):
        distances = misses(_fit(kind, source, target, 1 / np.maximum(distances, 0.5 * sigmas)))
    kept = distances <= np.maximum(3 * np.median(distances), 4 * sigmas)
    kept[np.argsort(distances)[: FEWEST[kind]]] = True
    for points in (source[kept], target[kept]):
        extents = np.linalg.svd(points - points.mean(0), compute_uv=False)
        if extents[1] <= 0.05 * extents[0]:
            raise HeadLandmarksError("the shared landmarks lie in a line, which fixes no rotation")
    matrix = _fit(kind, source, target, kept / (sigmas**2 + np.median(distances) ** 2 / 3))
    if np.linalg.det(matrix) <= 0:
        raise HeadLandmarksError("the landmarks are mirror images: are the sides swapped in one?")
    dropped = tuple(name for name, stays in zip(names, kept, strict=True) if not stays)
    return Registration(matrix, dict(zip(names, misses(matrix).tolist(), strict=True)), dropped)
