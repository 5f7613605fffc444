"""What the coarse pass gives on the training scans, and the `d_atlas` that suits it."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from head_landmarks.atlas import AtlasFit, fit_atlas
from head_landmarks.cascade import Cascade
from head_landmarks.files import whole_file
from head_landmarks.model import Model
from head_landmarks.predictors import Predictor
from head_landmarks.regions import Detections

from .atlas_building import sweep_d_atlas
from .cases import Case
from .workspace import Workspace


@dataclass(frozen=True)
class Sweep:
    d_atlas: float
    errors: dict[float, float]
    fits: list[tuple[Case, AtlasFit]]
    """Of the scans that there was time for, those in which the atlas could be fitted."""


def sweep(work: Workspace, model: Model, predictor: Predictor) -> Sweep:
    training, settings, saved = work.data.training, model.settings, work.folder / "first-looks.npz"
    cases = [training[n] for n in np.random.default_rng(work.seed).permutation(len(training))]
    if not saved.exists():
        free = np.full(model.atlas.shape, np.nan)
        looks = [
            Cascade(model, predictor, case.ct, free).first_look()
            for case in work.as_time_allows("sweeping", cases)
        ]
        with whole_file(saved, ending=".npz") as draft:
            np.savez(
                draft, *zip(*((k.positions, k.certainty, k.spread) for k in looks), strict=True)
            )
    with np.load(saved) as stored:
        found = [Detections(*arrays) for arrays in zip(*stored.values(), strict=True)]

    errors = sweep_d_atlas(cases[: len(found)], found, model.atlas, settings.seen)
    # Of the choices within 2% of the best, which is chance, take the one nearest the usual.
    good = [d for d, error in errors.items() if error <= 1.02 * min(errors.values())]
    d_atlas = min(good, key=lambda d: abs(d - settings.d_atlas))
    fits = (fit_atlas(model.atlas, k.positions, k.weights(settings.seen), d_atlas) for k in found)
    return Sweep(
        d_atlas, errors, [(case, fit) for case, fit in zip(cases, fits, strict=False) if fit]
    )
