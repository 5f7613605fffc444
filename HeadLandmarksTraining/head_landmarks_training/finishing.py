"""From fitted weights to a whole model: its calibration, its manifest and its card."""

from __future__ import annotations

import shutil
from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from head_landmarks.detection import Analysis, analyse
from head_landmarks.errors import NoHeadFound
from head_landmarks.files import write_text
from head_landmarks.landmarks import Landmark, Landmarks
from head_landmarks.model import CARD, GUIDE, MANIFEST, Model, digest_weights

from .atlas_building import shape_variation
from .blending import fit_guide, fit_shares
from .calibrating import Observation, calibrate, observe
from .cases import Case
from .model_card import model_card
from .scoring import score_scan, summarise
from .sweeping import Sweep
from .workspace import Workspace

MANY_SCANS = 100
"""The networks can't learn so many by heart, so their errors on them help to fit the shares."""
THIN_ODDS = 4.0
"""Shares fitted to thick scans trust the last look too little for thin ones. Where thin scans
take part in the fit, it allows for this."""


def _with_guide(work: Workspace, model: Model) -> Model:
    """A parent that knew other landmarks goes into the folder, as a guide to the new ones."""
    data, parent = work.data, work.data.parent
    if parent is None or not data.guided:
        return model
    inner = parent.guide.model if parent.guide else parent
    guide = fit_guide(inner, work.as_time_allows("guiding", data.training), data.atlas)
    if guide:
        (model.folder / GUIDE).mkdir(exist_ok=True)
        for name in (*inner.weight_files, MANIFEST):
            shutil.copyfile(inner.folder / name, model.folder / GUIDE / name)
        return replace(model, guide=guide)
    return model


def finish_model(work: Workspace, model: Model, sweep: Sweep, terms: str) -> None:
    settings, zoom = replace(model.settings, d_atlas=sweep.d_atlas), model.settings.zoom
    data, everyone = work.data, np.arange(len(model.atlas))
    partner = model.landmark_set.partner if settings.mirror else None
    if settings.upright:
        variation = shape_variation(data.training, model.atlas, partner)
        model = replace(model, variation=variation, thin_odds=THIN_ODDS)
    # The cases are magnified already.
    model = replace(_with_guide(work, model), settings=replace(settings, zoom=1.0))

    def analysed(case: Case) -> Analysis | None:
        try:
            return analyse(case.ct.scan, model, "cpu")
        except NoHeadFound:
            return None

    def unzoomed(landmarks: Iterable[Landmark]) -> Landmarks:
        return Landmarks(k.mapped(lambda point: np.divide(point, zoom)) for k in landmarks)

    tried, seen = [], []
    for case in work.as_time_allows("calibrating", data.validation):
        tried.append((case, analysed(case)))
        if analysis := tried[-1][1]:
            seen.append(observe(model, work.unbiased(case), analysis))
    seen = [scan for scan in seen if len(scan.misses)]
    if settings.upright and seen:
        many = data.training if len(data.training) >= MANY_SCANS else []
        found = ((analysed(case), case) for case in work.as_time_allows("blending", many))
        known = [Observation.of(one, work.unbiased(case)) for one, case in found if one]
        known = [scan for scan in known if len(scan.misses)]
        alike = everyone if partner is None else np.minimum(everyone, partner)
        model = replace(model, shares=fit_shares(known + seen, alike))
        if len(seen) > 1:  # the radius must fit the errors under shares that never saw the scan
            halves = [fit_shares(known + half, alike) for half in (seen[1::2], seen[::2])]
            seen = [scan.after(halves[n % 2]) for n, scan in enumerate(seen)]
        tried = [(case, analysed(case)) for case, _ in tried]
    names = model.landmark_set.names
    scores = [
        score_scan(unzoomed(analysis.landmarks if analysis else []), unzoomed(case.labels(names)))
        for case, analysis in tried
    ]
    digest = digest_weights(model.folder)
    model = replace(model, settings=settings, weights_digest=digest, calibration=calibrate(seen))
    model.write_manifest()
    card = model_card(model, work, sweep, summarise(scores) if scores else None, terms)
    write_text(model.folder / CARD, card)
