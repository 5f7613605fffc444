"""The cascade: coarse pass, atlas fit, atlas correction, fine pass. Any predictor runs in it."""

from __future__ import annotations

import itertools
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from .atlas import AtlasFit, fit_atlas, neighbours_guess
from .errors import NoHeadFound
from .geometry import Array, apply, nearest_rotation, scale_of
from .intensity import HounsfieldScan
from .model import Model
from .predictors import Predictor
from .regions import MIRROR, Detections, Heat, Regions, centred_grid
from .settings import Settings
from .settling import favours, move, nudges, pulled, shaped, steps_toward

ANCHOR_WEIGHT = 3.0
"""An anchor's say over its neighbours. In the affine it counts as one certain detection: any more,
and one unusual ear tilts the whole head."""

SURE = 0.95
"""A landmark seen with this certainty gains nothing from a wider look."""

NO_HEAD = "no head found: too few landmarks fit the atlas"


def _starting_poses() -> list[Array]:
    """A tetrahedron's 12 turns: as the header says, then prone and upside down, then the rest."""
    halves = [np.diag(d) for d in ([1.0, 1, 1], [-1.0, -1, 1], [1.0, -1, -1], [-1.0, 1, -1])]
    return [np.roll(half, shift, 0) for shift, half in itertools.product(range(3), halves)]


@dataclass(frozen=True)
class Pass:
    """What a pass leaves: atlas-corrected detections, and the fit that they give."""

    found: Detections
    fit: AtlasFit
    heat: Heat
    """Of its last look."""


@dataclass(frozen=True)
class Trace:
    coarse: Pass
    fine: Pass
    looks: list[Detections]
    positions: Array
    """The answer: the fine pass's, drawn toward the atlas where that is unsure, plus its steps."""
    steps: Array
    """(L, K, 3) along the atlas's axes, toward each other estimate: the coarse pass's, each look's,
    the neighbours', the guide's and the shape's. One with no feature of its own gains most."""
    favour: Array
    """(K,): how much more than its share each step counts on this scan."""
    nudges: Array
    """(L, 3): what the anchors' corrections suggest for a landmark that is doubtful."""


@dataclass(frozen=True)
class Cascade:
    model: Model
    predictor: Predictor
    ct: HounsfieldScan
    anchors: Array
    """(L, 3): positions that a person vouches for; NaN elsewhere."""
    guided: Array | None = None
    """(L, 3): where the model's guide, which has found the head, expects the landmarks."""

    def run(self) -> Trace:
        coarse = current = self.coarse_pass()
        settings, everyone = self.model.settings, np.arange(len(self.anchors))
        looks: list[Detections] = []
        for look, voxel_mm in enumerate(settings.fine_mm):
            if settings.upright:
                seen = (current.found.weights(settings.seen) > 0)[:, None]
                centres = np.where(seen, current.found.positions, current.fit.expected)
                heat, found = self._fine_look(
                    current.fit, everyone, centres, voxel_mm, settings.fine_size, look
                )
            else:
                heat, found = self._shared_look(current.fit)
            looks.append(self._widen(current.fit, found) if look == 0 else found)
            found = _merge(looks)
            fit = self._fit(found)
            if fit is None:
                if self.guided is None:
                    raise NoHeadFound(NO_HEAD)
                fit = replace(current.fit, kept=np.zeros(len(everyone), bool))  # all are doubtful
            current = Pass(found, fit, heat)
        # A chance fit puts landmarks all over the scan, and the fine pass confirms few of them.
        confirmed = current.fit.kept & (current.found.certainty > settings.seen)
        if self.guided is None and confirmed.sum() < self._needed(current.fit, 0.4):
            raise NoHeadFound(NO_HEAD)
        return self._settled(coarse, current, looks)

    def _settled(self, coarse: Pass, last: Pass, looks: list[Detections]) -> Trace:
        model, fit = self.model, last.fit
        points, weights = self._with_anchors(last.found, ANCHOR_WEIGHT)
        guess = neighbours_guess(model.atlas, fit, points, weights * fit.kept)
        positions = pulled(model, last.found, guess)
        # An anchor must not move a sure point, so the shape is that of the detections alone.
        fitting = np.linalg.norm(positions - fit.expected, axis=1) < model.settings.d_atlas
        trusted = fit.kept & (fitting | np.isnan(self.anchors[:, 0]))
        certainty = last.found.weights(model.settings.seen) * self.ct.scan.contains(positions)
        guided = positions if self.guided is None else self.guided
        guesses = [guess, guided, shaped(model, fit, positions, certainty * trusted)]
        steps = steps_toward(model, fit, positions, [coarse.found, *looks], guesses)
        thickness = self.ct.scan.spacing.max() / scale_of(fit.from_atlas)
        favour = favours(model, thickness, 1 + len(looks), len(guesses))
        if model.shares is not None and looks:
            positions += move(model.shares, steps, favour) @ nearest_rotation(fit.from_atlas).T
        suggested = nudges(model, fit, positions, self.anchors)
        return Trace(coarse, last, looks or [coarse.found], positions, steps, favour, suggested)

    def coarse_pass(self) -> Pass:
        """Look at the whole scan, then again upright. A poor fit starts over from another pose."""
        atlas, d_atlas = self.model.atlas, self.model.settings.d_atlas
        if self.guided is not None and (
            fit := fit_atlas(atlas, self.guided, np.ones(len(atlas)), d_atlas)
        ):
            heat = self.predictor(self.ct, self._upright(fit))
            return Pass(self._corrected(heat, fit.expected), fit, heat)
        best: Pass | None = None
        for regions in self._starts():
            result = self._coarse_look(regions)
            for _ in range(3 if self.model.settings.upright else 0):
                if result is None:
                    break
                before = result.fit.expected
                result = self._coarse_look(self._upright(result.fit))
                if result and np.linalg.norm(result.fit.expected - before, axis=1).mean() < 8:
                    break
            if result and (best is None or result.fit.support > best.fit.support):
                best = result
            if best and best.fit.support >= max(
                self._needed(best.fit, 0.7), 0.3 * len(self.anchors)
            ):
                break
        if best is None:
            raise NoHeadFound(NO_HEAD)
        return best

    def first_look(self) -> Detections:
        """The coarse predictor's own answer on the scan as it lies, before any atlas."""
        whole = Regions.around(self.ct.body_corners(), self.model.settings.coarse_mm)
        return self.predictor(self.ct, whole).decode()

    def _needed(self, fit: AtlasFit, share: float) -> float:
        """A share of the landmarks that should be in view, but at least the model's fewest."""
        in_view = self.ct.scan.contains(fit.expected).sum()
        return float(max(self.model.settings.fewest_landmarks, share * in_view))

    def _coarse_look(self, regions: Regions) -> Pass | None:
        heat = self.predictor(self.ct, regions)
        fit = self._fit(heat.decode())
        if fit is None:
            return None
        found = self._corrected(heat, fit.expected)
        return Pass(found, (self.model.settings.upright and self._fit(found)) or fit, heat)

    def _corrected(self, heat: Heat, expected: Array) -> Detections:
        settings = self.model.settings
        return heat.decode(expected if settings.correction else None, settings.d_volume)

    def _with_anchors(self, found: Detections, weight: float = 1.0) -> tuple[Array, Array]:
        anchored = ~np.isnan(self.anchors[:, 0])
        return (
            np.where(anchored[:, None], self.anchors, found.positions),
            np.where(anchored, weight, found.weights(self.model.settings.seen)),
        )

    def _fit(self, found: Detections) -> AtlasFit | None:
        return fit_atlas(self.model.atlas, *self._with_anchors(found), self.model.settings.d_atlas)

    def _starts(self) -> Iterator[Regions]:
        settings, corners = self.model.settings, self.ct.body_corners()
        end_mm, heights = 1.4 * settings.coarse_size * settings.coarse_mm, corners[:, 2]
        if np.ptp(heights) > 1.5 * end_mm:  # a whole body, whose head is most likely at the top
            top = np.column_stack([corners[:, :2], np.maximum(heights, heights.max() - end_mm)])
            yield Regions.around(top, settings.coarse_mm)
        for pose in _starting_poses()[: settings.poses]:
            yield Regions.around(corners, settings.coarse_mm, pose)

    def _upright(self, fit: AtlasFit) -> Regions:
        settings = self.model.settings
        shape = (settings.coarse_size,) * 3
        grid = centred_grid(np.eye(3) * settings.coarse_mm, self.model.atlas.mean(0), shape)
        return Regions((fit.from_atlas @ grid)[None], shape)

    def _fine_look(
        self, fit: AtlasFit, which: Array, centres: Array, voxel_mm: float, size: int, look: int
    ) -> tuple[Heat, Detections]:
        """Seek each of the landmarks `which` around its centre, in the atlas's orientation."""
        settings, landmarks = self.model.settings, self.model.landmark_set
        # Midline landmarks are mirrored in every other look, which cancels a bias to one side.
        sides = landmarks.is_left | (landmarks.is_midline & bool(look % 2))
        flipped = settings.mirror & sides[which]
        mirrors = np.where(flipped[:, None, None], MIRROR, np.eye(4))
        in_atlas = apply(np.linalg.inv(fit.from_atlas), centres)
        in_atlas[flipped, 0] *= -1
        shape = (size,) * 3
        grids = np.stack([centred_grid(np.eye(3) * voxel_mm, c, shape) for c in in_atlas])
        wanted = np.where(flipped, landmarks.partner[which], which)
        heat = self.predictor(
            self.ct, Regions(fit.from_atlas @ mirrors @ grids, shape, wanted, grids)
        )
        return heat, self._corrected(heat, fit.expected[which])

    def _shared_look(self, fit: AtlasFit) -> tuple[Heat, Detections]:
        settings = self.model.settings
        heat = self.predictor(self.ct, shared_region(self.ct, fit, settings))
        if settings.correction:
            heat = heat.around(fit.expected, settings.fine_size)
        found = self._corrected(heat, fit.expected)
        return heat.around(found.positions, settings.fine_size), found

    def _widen(self, fit: AtlasFit, found: Detections) -> Detections:
        """A narrow region can miss its landmark, or show too little to tell it from a likeness."""
        settings = self.model.settings
        in_view = np.flatnonzero(self.ct.scan.contains(fit.expected))
        in_view = in_view[found.certainty[in_view] < SURE]
        unsure = in_view[np.argsort(found.certainty[in_view])][: settings.wide_looks]
        if not len(unsure):
            return found
        _, wide = self._fine_look(
            fit, unsure, fit.expected[unsure], settings.wide_mm, settings.wide_size, 0
        )
        result = Detections(found.positions.copy(), found.certainty.copy(), found.spread.copy())
        result.positions[unsure], result.certainty[unsure] = wide.positions, wide.certainty
        result.spread[unsure] = wide.spread
        return result


def strays(model: Model, predictor: Predictor, ct: HounsfieldScan) -> tuple[Array, Array] | None:
    """A model's fit from its atlas, and how far off that atlas it finds each landmark."""
    try:
        trace = Cascade(model, predictor, ct, np.full(model.atlas.shape, np.nan)).run()
    except NoHeadFound:
        return None
    from_atlas = trace.fine.fit.from_atlas
    return from_atlas, apply(np.linalg.inv(from_atlas), trace.positions) - model.atlas


def shared_region(ct: HounsfieldScan, fit: AtlasFit, settings: Settings) -> Regions:
    """The published fine pass's one grid: the spheres of `d_volume`, or else the whole scan."""
    radius = settings.d_volume
    ends = np.vstack([fit.expected - radius, fit.expected + radius])
    regions = Regions.around(
        ends if settings.correction else ct.body_corners(), settings.fine_mm[0]
    )
    return replace(
        regions,
        atlas_grids=np.linalg.inv(fit.from_atlas) @ regions.grids * settings.atlas_channels,
        spheres=(fit.expected, radius) if settings.correction else None,
    )


def _merge(looks: list[Detections]) -> Detections:
    """Average the looks; a narrow and certain peak counts for more."""
    weights = np.array([look.certainty**2 / np.maximum(look.spread, 0.5) ** 2 for look in looks])
    weights /= weights.sum(0)
    return replace(
        looks[-1],
        positions=np.einsum("kl,klx->lx", weights, [look.positions for look in looks]),
        certainty=np.mean([look.certainty for look in looks], 0),
    )
