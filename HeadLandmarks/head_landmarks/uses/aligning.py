"""The frame in which a head is straight: one plane level, and the mid-sagittal plane upright."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from ..atlas import neighbours_guess
from ..errors import HeadLandmarksError
from ..geometry import Array, affine, apply, nearest_rotation, rotation
from ..landmarks import Landmarks
from ..model import Model, ModelLike, load_model
from .definitions import DefinitionsLike, Frame, load_definitions
from .points import RADIUS_IN_SIGMAS, Point, lacks, placed_points
from .transforms import Transform

ATLAS_SIGMA_MM = 6.0
"""How much the atlas's guess at a landmark is trusted: little, beside the landmark itself."""
ASYMMETRY_MM = 1.0
"""How far a real head's landmarks lie from where the frame would have them, along each axis."""


@dataclass(frozen=True, eq=False)
class Alignment(Transform):
    """Its `matrix` takes the scan's RAS to the straightened head's."""

    estimated: tuple[str, ...]
    """The level and origin landmarks that are absent, for which the atlas stood in."""

    def __str__(self) -> str:
        return f"turned by {self.degrees:.1f}°" + (
            f"; the atlas stood in for {', '.join(self.estimated)}" if self.estimated else ""
        )


def _atlas_guesses(points: dict[str, Point], model: Model) -> tuple[dict[str, Array], Array] | None:
    """Each landmark by the others alone, and the rotation that makes the head roughly upright."""
    names = model.landmark_set.names
    positions = np.array([points[n].position if n in points else np.zeros(3) for n in names])
    weights = np.array([(0.5 if points[n].doubtful else 1) if n in points else 0.0 for n in names])
    fit = model.fit(positions, weights)
    if fit is None:
        return None
    guesses = neighbours_guess(model.atlas, fit, positions, weights * fit.kept)
    return dict(zip(names, guesses, strict=True)), nearest_rotation(fit.from_atlas).T


def _conditions(frame: Frame, points: dict[str, Point]) -> list[tuple[Array, int, int, float]]:
    """Vectors, the straight axis along which each is known, how, and how surely in mm.

    A position (1) lies in the plane across that axis; a difference (0) has no part along it.
    """
    rows = []
    for names, axis in ((frame.midline, 0), (frame.level, 2)):
        rows += [(points[n].position, axis, 1, points[n].sigma) for n in names if n in points]
    for pair in frame.pairs:
        if all(name in points for name in pair):
            left, right = (points[name] for name in pair)
            sigma, across = np.hypot(left.sigma, right.sigma), right.position - left.position
            rows.append(((left.position + right.position) / 2, 0, 1, sigma / 2))
            rows += [(across, axis, 0, 2 * sigma) for axis in (1, 2)]
    return rows


def _solve(rows: list[tuple[Array, int, int, float]], turn: Array, zoom: float) -> Array | None:
    """Reweighted Gauss-Newton: first as a median would, then deaf to whatever is still far off."""
    vectors, axes, is_position, sigmas = map(np.array, zip(*rows, strict=True))
    sigmas, along = np.hypot(sigmas, ASYMMETRY_MM / zoom), np.eye(3)[axes]
    centre = vectors[is_position == 1].mean(0)
    vectors, shift = vectors - np.outer(is_position, centre), np.zeros(3)
    for step in range(14):
        turned = vectors @ turn.T
        misses = ((turned + np.outer(is_position, shift)) * along).sum(1)
        slopes = np.column_stack([np.cross(turned, along), along[:, ::2] * is_position[:, None]])
        trust = (1 + (misses / sigmas / 2.5) ** 2) ** (-0.25 if step < 8 else -0.75) / sigmas
        change, _, rank, _ = np.linalg.lstsq(slopes * trust[:, None], -misses * trust, rcond=1e-5)
        if rank < 5:
            return None
        turn = rotation(change[:3]) @ turn
        shift[::2] += change[3:]
    return affine(turn, shift - turn @ centre)


def align(
    landmarks: Landmarks, *, definitions: DefinitionsLike = None, model: ModelLike = None
) -> Alignment:
    """Straighten a head by all the landmarks that bear on it; the atlas stands in for absent ones.

    Raises `LacksLandmarks`, naming them, if too few are placed.
    """
    known, loaded = load_definitions(definitions), load_model(model)
    frame, points, zoom = known.frame, placed_points(landmarks, known), loaded.settings.zoom
    wanted = [*frame.level, *frame.origin, *frame.midline, *(n for p in frame.pairs for n in p)]
    absent = [name for name in wanted if name not in points]
    fitted = _atlas_guesses(points, loaded)
    if fitted is None:
        if absent:
            raise lacks("straightening", absent)
        raise HeadLandmarksError(
            "the landmarks don't fit the model's atlas: are the sides swapped?"
        )
    guesses, turn = fitted
    radius = RADIUS_IN_SIGMAS * ATLAS_SIGMA_MM / zoom
    guessed = {name: Point(position, radius, True) for name, position in guesses.items()}
    needed = dict.fromkeys(name for name in (*frame.level, *frame.origin) if name in absent)
    if unknown := [name for name in needed if name not in guessed]:
        raise lacks("straightening", unknown)

    matrix = _solve(_conditions(frame, points) + _conditions(frame, guessed), turn, zoom)
    if matrix is None:
        raise HeadLandmarksError("the frame's landmarks are too few, or in line, to fix its planes")
    origin = apply(matrix, np.array([_vetted(n, points, guessed, loaded) for n in frame.origin]))
    matrix[1:3, 3] -= origin.mean(0)[1:]
    return Alignment(matrix, tuple(needed))


def _vetted(name: str, points: dict[str, Point], guessed: dict[str, Point], model: Model) -> Array:
    """Its own position, unless that is absent or wildly off."""
    own, guess = (guessed | points)[name].position, (points | guessed)[name].position
    wild = np.linalg.norm(own - guess) * model.settings.zoom > model.settings.d_atlas
    return guess if wild else own
