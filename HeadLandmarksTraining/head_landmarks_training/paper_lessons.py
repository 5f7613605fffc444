"""The paper's recipe for its network: patches, targets, squared error and epochs."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn

from head_landmarks.atlas import AtlasFit
from head_landmarks.backends import torch_runner
from head_landmarks.geometry import Array, apply
from head_landmarks.intensity import AIR
from head_landmarks.networks import build_network
from head_landmarks.predictors import (
    PAPER_MARGIN,
    Inputs,
    PaperPredictor,
    Predictor,
    paper_channels,
)
from head_landmarks.regions import MIRROR, centred_grid, lattice
from head_landmarks.settings import PAPER_HEIGHTS

from .atlas_building import fit_by_labels
from .cases import Case
from .dataset import Dataset
from .export import write_networks
from .fitting import fast_arithmetic
from .workspace import Workspace

BATCH = 32
RANDOM_PER_LANDMARK = 5
SHIFT_MM = 50.0
EPOCHS = {"coarse": 50, "fine": 200}
_OUTPUT = (3, 3, 3)
_PATCH = (15, 15, 15)


@dataclass(frozen=True)
class PaperLesson:
    stage: str
    examples: Sequence[tuple[Case, AtlasFit]]
    data: Dataset
    held_out: bool = False

    def batch(self, rng: np.random.Generator, done: float = 1.0) -> dict[str, Array]:
        first = rng.integers(RANDOM_PER_LANDMARK + 1)
        kinds = (first + np.arange(BATCH)) % (RANDOM_PER_LANDMARK + 1) == 0
        images, heats, known = zip(
            *(self._patch(rng, kind) for kind in kinds.tolist()), strict=True
        )
        return {"image": np.stack(images), "heat": np.stack(heats), "known": np.stack(known)}

    def _centre(self, case: Case, fit: AtlasFit, rng: np.random.Generator) -> Array:
        """A random place among those that this pass will be asked about."""
        settings, scan = self.data.settings, case.ct.scan
        if self.stage == "coarse" or not settings.correction:
            return scan.geometry.to_world(rng.uniform(0, scan.voxels.shape, (1, 3)) - 0.5)[0]
        direction = rng.normal(size=3)
        reach = settings.d_volume * np.cbrt(rng.random()) / np.linalg.norm(direction)
        return rng.choice(fit.expected) + reach * direction

    def _patch(self, rng: np.random.Generator, at_landmark: bool) -> tuple[Array, Array, Array]:
        case, fit = self.examples[int(rng.integers(len(self.examples)))]
        settings, fine = self.data.settings, self.stage == "fine"
        voxel_mm = settings.fine_mm[0] if fine else settings.coarse_mm
        centre = self._centre(case, fit, rng)
        if at_landmark:
            centre = rng.choice(case.points[case.placed]) + voxel_mm * rng.uniform(-1, 1, 3)
        mirror, which = np.eye(4), np.arange(len(case.points))
        if settings.mirror and not self.held_out and rng.random() < 0.5:
            mirror, which = MIRROR, self.data.landmark_set.partner
        grid = centred_grid(mirror[:3, :3] * voxel_mm, centre, _PATCH)

        # Shifting the scan within its own frame loses what crosses the frame's edge.
        shift = rng.uniform(-SHIFT_MM, SHIFT_MM, 3) * (not self.held_out)
        points = apply(grid, lattice(_PATCH))
        hu, inside = case.ct.sample(points)
        hu[~(inside & case.ct.scan.contains(points + shift))] = AIR
        left = case.placed & case.ct.scan.contains(np.nan_to_num(case.points) + shift)

        atlas_grid = mirror @ np.linalg.inv(fit.from_atlas) @ grid * settings.atlas_channels
        image = paper_channels(hu.reshape(_PATCH), atlas_grid if fine else None)
        cells = apply(np.linalg.inv(grid), np.nan_to_num(case.points))
        squared = ((lattice(_OUTPUT) + PAPER_MARGIN - cells[:, None]) ** 2).sum(2)
        heat = PAPER_HEIGHTS[self.stage] * np.exp(-np.minimum(squared, 60) / 2) * left[:, None]
        known = case.placed | case.absent
        return image, heat[which].reshape(-1, *_OUTPUT).astype(np.float32), known[which]

    def errors(self, network: nn.Module, batch: dict[str, Tensor]) -> Tensor:
        """Squared, and in units of k / 100, so that both passes show readable numbers."""
        miss = (network(batch["image"]) - batch["heat"]) * (100 / PAPER_HEIGHTS[self.stage])
        return miss.square().mean((2, 3, 4))[batch["known"]]

    def loss(self, network: nn.Module, batch: dict[str, Tensor]) -> Tensor:
        return self.errors(network, batch).mean()


@dataclass
class PaperTeacher:
    work: Workspace
    networks: dict[str, nn.Module] = field(default_factory=dict)

    def teach(self, stage: str, examples: Sequence[tuple[Case, AtlasFit]]) -> None:
        """An epoch has as many landmark patches as the training scans have landmarks."""
        data = self.work.data
        torch.manual_seed(self.work.seed)
        network = self.networks[stage] = build_network(data.settings, stage, len(data.atlas))
        held_out = [(case, fit_by_labels(case, data.atlas)) for case in data.validation]
        patches = (RANDOM_PER_LANDMARK + 1) * sum(case.placed.sum() for case in data.training)
        self.work.fit(
            stage,
            network,
            PaperLesson(stage, examples, data),
            PaperLesson(stage, held_out, data, held_out=True) if held_out else None,
            epoch=math.ceil(patches / BATCH),
            epochs=EPOCHS["fine" if data.settings.coarse_mm < 4 else stage],
        )

    def predictor(self) -> Predictor:
        runner = torch_runner(self.networks["coarse"], self.work.device)

        def run(makers: Sequence[Callable[[], Inputs]]) -> Array:
            with fast_arithmetic(self.work.device):
                return runner(makers)

        return PaperPredictor({"coarse": run}, len(self.work.data.atlas))

    def write(self, folder: Path) -> None:
        write_networks(self.networks, {}, folder)
