"""Batches and losses for the fast networks."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from head_landmarks.geometry import Array, affine, apply, rotation, scale_of
from head_landmarks.landmark_set import LandmarkSet
from head_landmarks.predictors import CELLS, atlas_channels, by_cell, fast_channels, fast_heat
from head_landmarks.regions import MIRROR, centred_grid
from head_landmarks.settings import Settings

from .atlas_building import label_fit
from .augmentation import Graft, View, augmented_view, plain_view
from .cases import Case
from .cuts import REACH_MM
from .reslicing import any_rotation
from .scoring import MISSED_MM

THIN_SHARE = 0.26
"""Scans labelled on thin slices make at least this share of the fine pass's patches."""
WIDE_SHARE = 0.2
"""Of the fine pass's batches, those that show wide regions."""
DRAWN_SHARE = 0.14
"""Of the fine pass's patches, those from drawn cases if there are any; twice that of wide ones."""
CALM_SHARE = 0.75
"""Of a long run's fine patches, those turned no more than a good fit errs. A landmark that is
defined as the highest or the foremost of something is learned only from these."""
GRAFT_SHARE = 0.4
"""Of a long run's fine patches, those in which a second scan shows through."""
INPUTS = ("image", "atlas", "wanted")


def _stack(samples: list[dict[str, Array]]) -> dict[str, Array]:
    return {key: np.stack([sample[key] for sample in samples]) for key in samples[0]}


def _targets(view: View, grid: Array, which: Array) -> dict[str, Array]:
    cells = apply(np.linalg.inv(CELLS), view.cells[which])
    beyond = (
        np.abs(cells - (np.array(view.hu.shape) / 2 - 1) / 2) - np.array(view.hu.shape) / 4
    ).max(1)
    return {
        "image": fast_channels(view.ct, by_cell(view.hu), by_cell(view.inside)),
        "cells": np.nan_to_num(cells).astype(np.float32),
        "present": beyond < -0.5,
        "absent": view.absent[which] | (beyond > 0.5),
        "cell_mm": np.array([2 * scale_of(grid)], np.float32),
    }


def _logits(network: nn.Module, batch: dict[str, Tensor]) -> Tensor:
    inputs = [batch[key] for key in INPUTS if key in batch]
    return network(*inputs).float().contiguous()


class _Lesson:
    """What both passes share. A held-out lesson shows its cases without augmentation."""

    thin_share: float

    def __init__(
        self,
        cases: Sequence[Case],
        atlas: Array,
        landmark_set: LandmarkSet,
        settings: Settings,
        held_out: bool = False,
        haste: float = 0.0,
        fresh: bool = False,
    ) -> None:
        """With `haste` near 1, for a short run, batches are smaller and rare views rarer.

        A `fresh` network in a hurry starts on smaller views, which cost a third as much.
        """
        self.haste, self._fresh = haste, fresh
        self.atlas, self.landmark_set = atlas, landmark_set
        self.settings, self.held_out = settings, held_out
        self.fits = [label_fit(case, atlas) for case in cases]
        # A landmark that is absent only just is a target whose place nobody knows.
        self.cases = [
            replace(
                case, absent=case.absent & (abs(case.ct.scan.depth(apply(fit, atlas))) > REACH_MM)
            )
            for case, fit in zip(cases, self.fits, strict=True)
        ]
        # The copies made from one scan share its name, and its chance.
        _, group, copies = np.unique(
            [c.name for c in cases], return_inverse=True, return_counts=True
        )
        chance = 1 / copies[group] / len(copies)
        thin = np.array([case.from_thin for case in cases])
        share = chance[thin].sum()
        if 0 < share < self.thin_share:
            chance *= np.where(thin, self.thin_share / share, (1 - self.thin_share) / (1 - share))
        self._cumulative = np.cumsum(chance / chance.sum())[:-1]

    def batch(self, rng: np.random.Generator, done: float = 1.0) -> dict[str, Array]:
        raise NotImplementedError

    def _target(self, offsets: Tensor) -> Tensor:
        """The heat to be drawn along one axis, from each cell's offset from the label."""
        raise NotImplementedError

    def _warming_up(self, done: float) -> bool:
        return self._fresh and done < 0.6 * self.haste + 0.15 * self.haste**4

    def typical_inputs(self) -> dict[str, Array]:
        """Enough to show the largest values that the network's layers meet."""
        batches = [
            self.batch(np.random.default_rng(seed))
            for seed in range(12 if self.settings.coarse_size < 60 else 2)
        ]
        shape = max((batch["image"].shape for batch in batches), key=lambda shape: shape[0])
        alike = [batch for batch in batches if batch["image"].shape == shape]
        return {k: np.concatenate([batch[k] for batch in alike]) for k in INPUTS if k in alike[0]}

    def _pick(self, rng: np.random.Generator) -> tuple[Case, Array]:
        n = int(np.searchsorted(self._cumulative, rng.random()))
        return self.cases[n], self.fits[n]

    def _view(
        self, case: Case, fit: Array, grid: Array, size: int, rng: np.random.Generator, **how: Any
    ) -> View:
        if self.held_out:
            return plain_view(case, grid, (size,) * 3)
        return augmented_view(case, grid, (size,) * 3, fit[:3, :3] / scale_of(fit), rng, **how)

    def _terms(self, network: nn.Module, batch: dict[str, Tensor]) -> tuple[Tensor, Tensor]:
        """Each map's cross-entropy, and the step in mm from the label to its centre of mass."""
        logits = _logits(network, batch)
        total = torch.logaddexp(logits.flatten(2).logsumexp(2), logits.new_zeros(()))
        steps = torch.arange(logits.shape[-1], device=logits.device)
        offsets = steps - batch["cells"][..., None]  # (B, L, 3, side)

        def outer(along: Tensor) -> Tensor:
            x, y, z = along.unbind(2)
            return x[..., :, None, None] * y[..., None, :, None] * z[..., None, None, :]

        entropy = total - (outer(self._target(offsets)) * logits).sum((2, 3, 4)) * batch["present"]

        far = ~outer(offsets.abs() < 3)
        heat = logits.masked_fill(far, -1e4).flatten(2).softmax(2).view_as(logits)
        marginals = torch.stack([heat.sum((3, 4)), heat.sum((2, 4)), heat.sum((2, 3))], 2)
        miss = (marginals * offsets).sum(3) * batch["cell_mm"][..., None]
        return entropy, miss

    def loss(self, network: nn.Module, batch: dict[str, Tensor]) -> Tensor:
        entropy, miss = self._terms(network, batch)
        distance = (miss.square().sum(2) + 0.01).sqrt()
        known = batch["present"] | batch["absent"]
        # The distance is robust to poor labels, and is what users see.
        per_map = entropy * known + self.distance_weight * distance * batch["present"]
        return per_map.sum() / known.sum().clamp(min=1)

    distance_weight: float

    def errors(self, network: nn.Module, batch: dict[str, Tensor]) -> Tensor:
        """Decoded as detection decodes, without a look at the label. Unseen counts as missed."""
        logits = _logits(network, batch).cpu().numpy()
        cell_mm = batch["cell_mm"].cpu().numpy()
        grids = np.stack([affine(np.eye(3) * mm) @ np.linalg.inv(CELLS) for mm in cell_mm])
        found = fast_heat(logits, grids).decode()
        labels = (batch["cells"].cpu().numpy() * cell_mm[..., None]).reshape(-1, 3)
        errors = np.minimum(np.linalg.norm(found.positions - labels, axis=1), MISSED_MM)
        errors[found.weights(self.settings.seen) == 0] = MISSED_MM
        return torch.from_numpy(errors)[batch["present"].cpu().flatten()]

    def misses(self, network: nn.Module, batch: dict[str, Tensor]) -> Tensor:
        """From each label in view to the centre of the heat around it, along the view's axes."""
        return self._terms(network, batch)[1][batch["present"]]


class CoarseLesson(_Lesson):
    """Whole heads in any pose and size, and sometimes whatever else is in the scan."""

    thin_share = 0.06
    distance_weight = 0.05

    def _target(self, offsets: Tensor) -> Tensor:
        return (-offsets.square()).clamp(min=-20).softmax(-1)  # a Gaussian of 0.7 cells

    def batch(self, rng: np.random.Generator, done: float = 1.0) -> dict[str, Array]:
        size = self.settings.coarse_size
        count = max(1, round(6 - 3 * self.haste) * 40**3 // size**3)
        size -= 8 * self._warming_up(done)
        return _stack([self._sample(rng, size) for _ in range(count)])

    def _sample(self, rng: np.random.Generator, size: int) -> dict[str, Array]:
        (case, fit), which = self._pick(rng), np.arange(len(self.atlas))
        steps = fit[:3, :3] * self.settings.coarse_mm
        centre = apply(fit, self.atlas).mean(0) + rng.normal(0, 18, 3)
        # Where the header gives the pose, no turn is wilder than a patient's own.
        pose = rng.uniform(0, 1 - 0.4 * self.haste if self.settings.poses > 1 else 0.5)
        if self.held_out or pose < 0.25:
            steps = steps @ rotation(rng.normal(0, 0.1, 3))
        else:
            turn = any_rotation(rng) if pose > 0.7 else rotation(rng.normal(0, 0.4, 3))
            size_of_head = rng.uniform(0.62, 1.22) if rng.random() < 0.35 else 1.0
            steps = steps * np.exp(rng.normal(0, 0.06, (3, 1))) @ turn / size_of_head
        if not self.held_out:
            if rng.random() < 0.08:
                anywhere = rng.uniform(0, case.ct.scan.voxels.shape, (1, 3))
                centre = case.ct.scan.geometry.to_world(anywhere)[0]
            if self.settings.mirror and rng.random() < 0.5:
                steps, which = steps @ MIRROR[:3, :3], self.landmark_set.partner
        grid = centred_grid(steps, centre, (size,) * 3)
        view = self._view(case, fit, grid, size, rng, warp_mm=2.5, cut_share=0.45)
        return _targets(view, grid, which)


class FineLesson(_Lesson):
    """One landmark per patch, seen through an atlas fit about as wrong as the coarse pass's."""

    thin_share = THIN_SHARE
    distance_weight = 0.5
    _drawn: Sequence[tuple[Case, Array]] = ()

    def add_drawn(self, cases: Sequence[Case]) -> None:
        """Made-up cases with exact labels, which then stand in for half the thick scans' own."""
        self._drawn = [(case, label_fit(case, self.atlas)) for case in cases]

    def _target(self, offsets: Tensor) -> Tensor:
        """The narrowest heat whose centre is the label. A wider one blurs the exact labels."""
        return (1 - offsets.abs()).clamp(min=0)

    @cached_property
    def _looseness(self) -> Array:
        """From 1 up: how much more than most a landmark strays from the atlas. Ears stray most."""
        pairs = zip(self.cases, self.fits, strict=True)
        squared = np.array([((apply(fit, self.atlas) - c.points) ** 2).sum(1) for c, fit in pairs])
        strays = np.sqrt(np.nansum(squared, 0) / np.maximum(np.isfinite(squared).sum(0), 1))
        scans = len({case.name for case in self.cases})  # a few can't show how bodies differ
        return np.clip(strays / max(np.median(strays), 1.0), 1 + 0.6 / scans, 2.5)

    def batch(self, rng: np.random.Generator, done: float = 1.0) -> dict[str, Array]:
        size, count = self.settings.fine_size, 32 - 16 * self.haste
        wide = not self.held_out and rng.random() < WIDE_SHARE * (1 - 0.6 * self.haste)
        if self._warming_up(done):
            size, count, wide = size - 8, (1.5 - 0.5 * self.haste**4) * count, False
        elif wide:
            size, count = self.settings.wide_size, 0.44 * count
        return _stack([self._sample(rng, size, wide) for _ in range(round(count))])

    def _sample(self, rng: np.random.Generator, size: int, wide: bool) -> dict[str, Array]:
        view, grid, atlas_grid, landmark, wanted = self.patch(rng, size, wide)
        return _targets(view, grid, np.array([landmark])) | {
            "atlas": atlas_channels(atlas_grid, view.hu.shape, self.atlas[wanted]),
            "wanted": np.array(wanted, np.int64),
        }

    def patch(
        self, rng: np.random.Generator, size: int, wide: bool
    ) -> tuple[View, Array, Array, int, int]:
        """The view, its grids in the scan and the atlas, its landmark, and which that resembles."""
        if drawn := bool(self._drawn) and rng.random() < DRAWN_SHARE * (1 + wide):
            case, fit = self._drawn[int(rng.integers(len(self._drawn)))]
        else:
            case, fit = self._pick(rng)
        # A loose landmark gets more patches and wilder ones; an absent one is easy, and gets fewer.
        chance = case.placed * self._looseness ** (4 if wide else 1) + 0.3 * case.absent
        if self._drawn and not case.from_thin:
            shown = self._drawn[0][0].placed
            chance *= np.where(shown | shown[self.landmark_set.partner], 0.5, 1)
        if case.guides is not None:  # what a person reviewed comes before what is only rehearsed
            chance *= np.where((case.points == case.guides).all(1), 0.1, 1)
        landmark = rng.choice(len(chance), p=chance / chance.sum())
        flipped = self.settings.mirror and (
            self.landmark_set.is_left[landmark]
            or (self.landmark_set.is_midline[landmark] and rng.random() < 0.5)
        )
        wanted = self.landmark_set.partner[landmark] if flipped else landmark

        jitter = 0.3 if self.held_out else self._looseness[landmark]
        calm = drawn or (self.settings.poses > 1 and rng.random() < CALM_SHARE - self.haste)
        turning, bending = (min(jitter, 0.4), min(jitter, 0.8)) if calm else (jitter, jitter)
        wobble = rotation(rng.normal(0, 0.08 * turning, 3)) @ (
            np.diag(np.exp(rng.normal(0, 0.04 * jitter) + rng.normal(0, 0.04 * bending**2, 3)))
            + rng.normal(0, 0.03 * turning, (3, 3))
        )
        home = self.atlas[landmark]
        seen = fit @ affine(wobble, home - wobble @ home + rng.normal(0, 2.0 * jitter**1.5, 3))
        if flipped:
            seen = seen @ MIRROR

        looks = self.settings.fine_mm
        voxel_mm: float = np.exp(rng.uniform(np.log(0.88 * min(looks)), np.log(1.08 * max(looks))))
        if wide:
            voxel_mm = self.settings.wide_mm * rng.uniform(0.85, 1.1)
        centre = self.atlas[wanted]
        if case.placed[landmark]:
            centre = apply(np.linalg.inv(seen), case.points[landmark, None])[0]
        # The shifts are flat and wide: a network that learns to expect its landmark in the middle
        # of the patch only repeats the coarse pass's mistakes. The widest often miss it.
        reach = size * rng.choice(
            [0.17, 0.45, 0.85], p=[0.3, 0.65, 0.05] if wide else [0.65, 0.27, 0.08]
        )
        centre = centre + voxel_mm * rng.uniform(-reach, reach, 3)
        atlas_grid = centred_grid(np.eye(3) * voxel_mm, centre, (size,) * 3)
        grid = seen @ atlas_grid
        if not self.held_out and rng.random() < 0.04:  # a false fit: other anatomy is in view
            grid = centred_grid(
                any_rotation(rng) @ grid[:3, :3], fit[:3, 3] + rng.normal(0, 45, 3), (size,) * 3
            )
        # The few thin heads are soon known by heart, unless they are bent further.
        warp_mm = 0.7 * bending + 0.7 * (case.from_thin and calm)
        grafted = not drawn and rng.random() < GRAFT_SHARE - self.haste
        graft = self._graft(case, fit, landmark, rng) if grafted else None
        view = self._view(case, fit, grid, size, rng, warp_mm=warp_mm, cut_share=0.25, graft=graft)
        return view, grid, atlas_grid, landmark, wanted

    def _graft(
        self, case: Case, fit: Array, landmark: int, rng: np.random.Generator
    ) -> Graft | None:
        """From a scan of the same range and sharpness, if one soon turns up."""
        for _ in range(12 * case.placed[landmark]):
            (other, its_fit), own = self._pick(rng), landmark
            if self.settings.mirror and rng.random() < 0.5:
                its_fit, own = its_fit @ MIRROR, self.landmark_set.partner[landmark]
            ratio = other.ct.scan.spacing.min() / case.ct.scan.spacing.min()
            alike = other.ct.windowed == case.ct.windowed and 0.5 < ratio < 2
            if alike and other.placed[own] and other.name != case.name:
                linear = (its_fit @ np.linalg.inv(fit))[:3, :3]
                return Graft(
                    other.ct, affine(linear, other.points[own] - linear @ case.points[landmark])
                )
        return None
