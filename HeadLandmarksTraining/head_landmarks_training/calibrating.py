"""Fitting the error radius to the errors on scans that were not trained on."""

from __future__ import annotations

import contextlib
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch

from head_landmarks.detection import Analysis, analyse
from head_landmarks.errors import ScanError
from head_landmarks.geometry import Array, nearest_rotation
from head_landmarks.model import Calibration, Model
from head_landmarks.settling import move
from head_landmarks.verdicts import evidence

from .cases import Case
from .degrading import KINDS, Degrader, applies, labels_after

COVERAGE = 0.9
FLAGGED = 0.12
"""The share of points, on clean and degraded scans together, whose radius makes them doubtful."""
FEWEST_POINTS = 200
FEWEST_SCANS = 2
_KINDS = (
    "header turned",
    "60 mm slab",
    "half a head",
    "1.5 mm slices",  # of a thick scan: a header can promise more than the voxels hold
    "7 mm slices",
    "noise of 60 HU",
    "CBCT-like values",
    "scaled to 70%",
    "metal streaks",
    "face blanked",
)


@dataclass(frozen=True)
class Observation:
    """A row for each point that was both detected and labelled."""

    signs: dict[str, Array]
    misses: Array
    """From the detection to the label, along the atlas's axes like the steps."""
    steps: Array
    landmarks: Array
    favours: Array

    @classmethod
    def of(cls, analysis: Analysis, case: Case) -> Observation:
        both = case.placed & [k.position is not None for k in analysis.landmarks]
        trace = analysis.trace
        signs = {name: values[both] for name, values in evidence(trace, case.ct.scan).items()}
        misses = (case.points - trace.positions) @ nearest_rotation(trace.fine.fit.from_atlas)
        favours = np.tile(trace.favour, (int(both.sum()), 1))
        return cls(signs, misses[both], trace.steps[both], np.flatnonzero(both), favours)

    @classmethod
    def joined(cls, parts: Sequence[Observation]) -> Observation:
        signs = {name: np.concatenate([p.signs[name] for p in parts]) for name in parts[0].signs}
        rest = zip(*((p.misses, p.steps, p.landmarks, p.favours) for p in parts), strict=True)
        return cls(signs, *map(np.concatenate, rest))

    def after(self, shares: Array) -> Observation:
        moved = move(shares[self.landmarks], self.steps, self.favours)
        return replace(self, misses=self.misses - moved)


def observe(model: Model, case: Case, clean: Analysis) -> Observation:
    """On one scan and, for a predictor that is fast enough, on its degraded copies."""
    degrader, seen = Degrader(case, model.atlas), [Observation.of(clean, case)]
    for kind in _KINDS if model.settings.upright else ():
        if applies(kind, case) and (kind != "header turned" or model.settings.poses > 1):
            degraded = KINDS[kind](degrader)
            truth = replace(labels_after(case, degraded), ct=replace(case.ct, scan=degraded.scan))
            with contextlib.suppress(ScanError):
                seen.append(Observation.of(analyse(degraded.scan, model, "cpu"), truth))
    return Observation.joined(seen)


def calibrate(observations: Sequence[Observation]) -> Calibration | None:
    """Quantile regression of the log error, from an observation per scan.

    More evidence of error never shrinks the radius.
    """
    counts = np.array([len(scan.misses) for scan in observations])
    if counts.sum() < FEWEST_POINTS or len(counts) < FEWEST_SCANS:
        return None
    whole = Observation.joined(observations)
    by_name, errors = whole.signs, np.linalg.norm(whole.misses, axis=1)
    names = [name for name in by_name if name != "constant"]
    signs, log_errors = np.column_stack([by_name[name] for name in names]), np.log(errors + 1e-3)

    x, y = torch.from_numpy(signs - signs.mean(0)), torch.from_numpy(log_errors)
    weights = torch.zeros(len(names), dtype=torch.float64, requires_grad=True)
    level = y.quantile(COVERAGE).requires_grad_()
    optimiser = torch.optim.Adam([weights, level], 0.01)
    for _ in range(1500):
        over = y - x @ weights - level
        optimiser.zero_grad()
        torch.maximum(COVERAGE * over, (COVERAGE - 1) * over).mean().backward()
        optimiser.step()
        weights.data.clamp_(min=0)

    slopes = weights.detach().numpy().round(4)
    over_radius = log_errors - signs @ slopes
    # Points of one scan err together, so few scans fix the level loosely: err on the wide side.
    held = np.split(over_radius <= np.quantile(over_radius, COVERAGE), np.cumsum(counts)[:-1])
    doubt = np.std([scan.mean() for scan in held if len(scan)]) / np.sqrt(len(counts) - 1)
    constant = float(np.quantile(over_radius, COVERAGE + min(doubt, 0.03)))
    doubtful_mm = float(np.exp(np.quantile(signs @ slopes + constant, 1 - FLAGGED)))
    coefficients = {
        "constant": round(constant, 4),
        **dict(zip(names, slopes.tolist(), strict=True)),
    }
    floors = {"constant": 1.0, **dict(zip(names, signs.min(0).round(4).tolist(), strict=True))}
    return Calibration(coefficients, floors, round(doubtful_mm, 2))
