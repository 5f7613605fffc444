"""Growing the published forest with scikit-learn, one saved tree at a time."""

from __future__ import annotations

import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from threading import Lock

import numpy as np
from sklearn.tree import DecisionTreeClassifier

from head_landmarks import forest
from head_landmarks.atlas import AtlasFit
from head_landmarks.cascade import shared_region
from head_landmarks.cores import MOST_THREADS, usable_cores
from head_landmarks.files import whole_file
from head_landmarks.forest import ForestPredictor, Trees
from head_landmarks.geometry import Array, apply
from head_landmarks.model import WEIGHTS
from head_landmarks.predictors import Predictor
from head_landmarks.regions import Regions, lattice
from head_landmarks.sampling import within
from head_landmarks.scan import Scan

from .cases import Case
from .fitting import Budget
from .progress import Progress, Report
from .workspace import Workspace

TREES = 100
FEATURES = 2500
SCANS = 40
LARGEST_BOX_MM = 48.0
NEAR, SIGMA = 1.5, 0.75
"""In voxels: a landmark's samples, and the Gaussian that weights them."""
BACKGROUND_PER_LANDMARK = 16
"""Samples, of which half lie within 8 voxels of a landmark, where the trees need them most."""


def draw_features(voxel_mm: float, hog: bool, atlas: bool, rng: np.random.Generator) -> Array:
    reach, boxes = forest.reach_of(voxel_mm), FEATURES // 2 * hog
    features = np.zeros((FEATURES + 3 * atlas, 7), np.int8)
    features[:, 4:] = 1
    features[:boxes, 0] = forest.HOG + rng.integers(forest.ORIENTATIONS, size=boxes)
    features[:boxes, 4:] = rng.integers(1, int(LARGEST_BOX_MM / voxel_mm) + 1, (boxes, 3))
    features[:FEATURES, 1:4] = rng.integers(-reach, reach + 2 - features[:FEATURES, 4:])
    features[FEATURES:, 0] = forest.ATLAS + np.arange(3 * atlas)
    return features


def draw_samples(
    case: Case, fit: AtlasFit, regions: Regions, rng: np.random.Generator
) -> tuple[Array, Array, Array]:
    """Voxels, their classes and their weights. The background's class follows the landmarks'."""
    to_index, count = np.linalg.inv(regions.grids[0]), len(case.points)
    places = apply(to_index, np.where(case.placed[:, None], case.points, fit.expected))
    around = places[case.placed].round()[:, None] + lattice((5, 5, 5)) - 2
    squared = ((around - places[case.placed, None]) ** 2).sum(2)
    near = squared <= NEAR**2
    classes = np.broadcast_to(np.flatnonzero(case.placed)[:, None], near.shape)[near]

    half = BACKGROUND_PER_LANDMARK // 2 * max(count, 20)
    beside = rng.choice(places, half) + rng.uniform(-8, 8, (half, 3))
    background = np.vstack([beside, rng.uniform(0, regions.shape, (half, 3)) - 0.5]).round()
    # Where an uncertain landmark may lie is no background.
    keep_off = np.where(case.placed, NEAR, np.where(case.absent, 0, 4))
    background = background[
        (np.linalg.norm(background[:, None] - places, axis=2) > keep_off).all(1)
    ]

    voxels = np.vstack([around[near], background])
    classes = np.r_[classes, np.full(len(background), count)]
    weights = np.r_[np.exp(-squared[near] / (2 * SIGMA**2)), np.ones(len(background))]
    inside = within(voxels, regions.shape)
    return voxels[inside].astype(np.intp), classes[inside], weights[inside]


def as_arrays(fitted: DecisionTreeClassifier, features: Array, background: int) -> Trees:
    tree = fitted.tree_
    leaf = tree.children_left < 0
    shares = tree.value[:, 0] / tree.value[:, 0].sum(1, keepdims=True)
    nodes, columns = np.nonzero(shares * leaf[:, None] * (fitted.classes_ != background))
    return Trees(
        np.zeros(1, np.int32),
        features[np.maximum(tree.feature, 0)],
        tree.threshold.astype(np.float32),
        np.column_stack([tree.children_left, tree.children_right]).clip(min=0).astype(np.int32),
        np.searchsorted(nodes, np.arange(len(leaf) + 1)).astype(np.int32),
        fitted.classes_[columns].astype(np.int32),
        shares[nodes, columns].astype(np.float32),
    )


def joined(trees: Sequence[Trees]) -> Trees:
    moved: list[Trees] = []
    nodes = votes = 0
    for tree in trees:
        children = tree.children + nodes * (tree.children > 0)
        starts = tree.starts[bool(moved) :] + votes
        moved.append(
            tree._replace(
                roots=tree.roots + nodes, children=children.astype(np.int32), starts=starts
            )
        )
        nodes, votes = nodes + len(tree.features), votes + len(tree.shares)
    return Trees(*map(np.concatenate, zip(*moved, strict=True)))


@dataclass
class ForestTeacher:
    work: Workspace
    forests: dict[str, Trees] = field(default_factory=dict)
    _caching: Lock = field(default_factory=Lock)

    def _tree(self, stage: str, examples: Sequence[tuple[Case, AtlasFit]], number: int) -> Trees:
        settings, fine = self.work.data.settings, stage == "fine"
        rng = np.random.default_rng([self.work.seed, fine, number])
        voxel_mm = settings.fine_mm[0] if fine else settings.coarse_mm
        features = draw_features(voxel_mm, settings.hog, fine and settings.atlas_channels, rng)
        tables, classes, weights = [], [], []
        for n in rng.permutation(len(examples))[:SCANS].tolist():
            case, fit = examples[n]
            regions = (
                shared_region(case.ct, fit, settings)
                if fine
                else Regions.around(case.ct.body_corners(), voxel_mm)
            )
            with self._caching:
                copy = self.work.copy_of(case, f"{stage}-{n}", partial(_grown, case, regions))
            image = forest.image_of(np.array(copy.ct.scan.voxels), regions, settings.hog)
            voxels, *rest = draw_samples(case, fit, regions, rng)
            tables.append(np.empty((len(features), len(voxels)), np.float32))
            forest.tabulate(image, features, voxels + forest.reach_of(voxel_mm), tables[-1])
            classes.append(rest[0])
            weights.append(rest[1])
        learner = DecisionTreeClassifier(
            max_features="sqrt", min_samples_leaf=3, random_state=int(rng.integers(2**31))
        )
        learner.fit(np.hstack(tables).T, np.concatenate(classes), np.concatenate(weights))
        return as_arrays(learner, features, len(self.work.data.atlas))

    def _grow(
        self, stage: str, examples: Sequence[tuple[Case, AtlasFit]], budget: Budget, report: Report
    ) -> Progress:
        budget, progress = replace(budget, steps=min(budget.steps, TREES)), Progress(stage)
        trees: list[Trees] = []
        while (path := self.work.folder / f"{stage}-{len(trees)}.npz").exists():
            with np.load(path) as stored:
                trees.append(Trees(*(stored[name] for name in Trees._fields)))
                progress.seconds = float(stored["seconds"])
        threads = min(usable_cores(), MOST_THREADS)
        with ThreadPoolExecutor(threads) as pool:
            while not trees or budget.used(progress.seconds, len(trees)) < 1:
                start, before = time.monotonic(), progress.seconds
                numbers = range(len(trees), int(min(len(trees) + threads, budget.steps)))
                for tree in pool.map(partial(self._tree, stage, examples), numbers):
                    progress.seconds = before + time.monotonic() - start
                    path = self.work.folder / f"{stage}-{len(trees)}.npz"
                    with whole_file(path, ending=".npz") as draft:
                        np.savez(draft, seconds=progress.seconds, **tree._asdict())
                    trees.append(tree)
                    done = min(1, budget.used(progress.seconds, len(trees)))
                    report(replace(progress, step=len(trees), done=done))
        self.forests[stage] = joined(trees)
        return replace(progress, step=len(trees), done=1)

    def teach(self, stage: str, examples: Sequence[tuple[Case, AtlasFit]]) -> None:
        self.work.run(stage, partial(self._grow, stage, examples))

    def predictor(self) -> Predictor:
        return ForestPredictor(self.forests, len(self.work.data.atlas))

    def write(self, folder: Path) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        arrays = {
            f"{stage}.{name}": array
            for stage, trees in self.forests.items()
            for name, array in trees._asdict().items()
        }
        np.savez_compressed(folder / WEIGHTS, allow_pickle=False, **arrays)


def _grown(case: Case, regions: Regions) -> Scan:
    return Scan.from_array(forest.grown(case.ct, regions), np.eye(4))
