"""What the fast networks are taught, and in what order."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import torch
from torch import nn

from head_landmarks.backends import load_predictor, load_torch_network
from head_landmarks.model import Model, load_model
from head_landmarks.networks import build_network
from head_landmarks.predictors import Inputs

from .cases import Case
from .dataset import Dataset
from .drawn_ears import drawn_ear, shows_ears
from .export import write_networks
from .fast_lessons import CoarseLesson, FineLesson
from .label_bias import FEWEST_THIN_SCANS, measure_bias
from .preparing import COPIES, thick_copy
from .sweeping import Sweep, sweep
from .unclipping import USABLE_LOSS, Unclipper, UnclippingLesson, unclip, usual_body
from .workspace import Workspace

SHORTEST_UNCLIPPING = 6000
"""In a shorter run the unclipping network would not get good enough to use."""
DRAWN_EARS = 800
STEPS_PER_EAR = 20
FEWEST_EARS = 100
"""Fewer would be learned by heart."""


def _rehearsing(cases: list[Case]) -> list[Case]:
    """A landmark that nobody has reviewed is held to the parent's answer, so it isn't forgotten."""
    reviewed = np.any([case.placed for case in cases], 0)[:, None]
    return [replace(case, points=np.where(reviewed, case.points, case.outline)) for case in cases]


@dataclass(frozen=True)
class Curriculum:
    work: Workspace
    data: Dataset

    def teach(self, model: Model) -> Sweep:
        """Fit both passes, and write their weights into the model's folder."""
        data, training = self.data, _rehearsing(self.data.training)
        networks = {stage: self._network(stage, data.parent) for stage in data.settings.stages}
        typical: dict[str, Inputs] = {}

        def fit[L: (CoarseLesson, FineLesson)](stage: str, network: nn.Module, lesson: L) -> None:
            kind = type(lesson)
            exam = self._lesson(kind, data.validation, held_out=True) if data.validation else None
            self.work.fit(stage, network, lesson, exam)
            if stage in networks:
                typical[stage] = lesson.typical_inputs()

        copies = self._thick_copies(training)
        unclipped = self._unclipped(training, copies)
        fit("coarse", networks["coarse"], self._lesson(CoarseLesson, training + unclipped + copies))
        thin = [case for case in training + copies if case.from_thin]
        if (
            unclipped
            and "fine" in networks
            and len({case.name for case in thin}) >= FEWEST_THIN_SCANS
        ):
            # Labels on scans that look like users' must mean the same as the thin ones'.
            # A parent may have seen the thin scans, and the scout must not have.
            scout = self._network("fine", None) if data.parent else networks["fine"]
            thick = [case for case in training + unclipped if not case.from_thin]
            fit("scouting", scout, self._lesson(FineLesson, thick))
            self.work.bias = measure_bias(
                scout, thin, partial(self._lesson, FineLesson, held_out=True)
            )
            self.work.remarks.append(
                "It learned the labels of thick scans without their lean from those of thin ones, "
                f"which is at most {np.linalg.norm(self.work.bias, axis=1).max():.1f} mm."
            )
        if "fine" in networks:
            lesson = self._lesson(FineLesson, training + unclipped + copies)
            lesson.add_drawn(self._drawn_ears(training + unclipped))
            fit("fine", networks["fine"], lesson)
        write_networks(networks, typical, model.folder)
        return sweep(self.work, model, load_predictor(model, "cpu"))

    def _lesson[L: (CoarseLesson, FineLesson)](
        self, kind: type[L], cases: Sequence[Case], held_out: bool = False
    ) -> L:
        data = self.data
        return kind(
            [self.work.unbiased(case) for case in cases],
            data.atlas,
            data.landmark_set,
            data.settings,
            held_out,
            self.work.haste,
            not data.parent,
        )

    def _network(self, stage: str, parent: Model | None) -> nn.Module:
        """With a parent, its weights; its per-landmark rows go to landmarks of the same name."""
        torch.manual_seed(self.work.options.seed)
        network = build_network(self.data.settings, stage, len(self.data.atlas))
        if parent:
            known, names = parent.landmark_set.names, self.data.landmark_set.names
            rows = {n: known.index(name) for n, name in enumerate(names) if name in known}
            theirs = load_torch_network(parent, stage).state_dict()
            for name, tensor in network.state_dict().items():
                if name.startswith(("head.", "identity.")):
                    tensor[list(rows)] = theirs[name][list(rows.values())]
                else:
                    tensor.copy_(theirs[name])
        return network

    def _thick_copies(self, cases: list[Case]) -> list[Case]:
        work = self.work
        thin = [case for case in cases if case.from_thin and not (case.ct.windowed or case.ct.gain)]
        each = min(COPIES // max(len(thin), 1), 32, max(1, int(work.length / 80)))
        jobs = [(case, n, m) for n, case in enumerate(thin) for m in range(each)]
        return [
            work.copy_of(
                case,
                f"thick-{n}-{m}",
                partial(thick_copy, case, self.data.atlas, m, (work.seed, n)),
            )
            for case, n, m in work.each("reslicing thin scans", jobs)
        ]

    def _drawn_ears(self, cases: list[Case]) -> list[Case]:
        work, shipped = self.work, load_model()
        count = min(DRAWN_EARS, int(work.length / STEPS_PER_EAR))
        ours = self.data.landmark_set == shipped.landmark_set and self.data.settings.hounsfield
        if not ours or count < FEWEST_EARS:
            return []
        heads = [case for case in cases if shows_ears(case, shipped)]
        heads += [case for case in heads if case.from_thin] * (len(heads) // 5)
        if not heads:
            return []
        work.remarks.append(f"The fine pass also learned from {count} ears drawn on those scans.")
        return [
            drawn_ear(heads[n % len(heads)], shipped, (work.seed, n))
            for n in work.each("drawing ears", range(count))
        ]

    def _unclipped(self, cases: list[Case], copies: list[Case]) -> list[Case]:
        work, atlas = self.work, self.data.atlas
        teachers = [copy for copy in copies if copy.ct.scan.spacing[0] > 2]
        windowed = [n for n, case in enumerate(cases) if case.ct.windowed]
        if not teachers or not windowed or work.length < SHORTEST_UNCLIPPING:
            return []
        torch.manual_seed(work.options.seed)
        network, usual = Unclipper(), usual_body([c for c in cases if not c.ct.windowed], atlas)
        work.fit("restoring", network, UnclippingLesson(teachers, atlas, usual))
        if work.runs["restoring"].loss > USABLE_LOSS:
            return []
        return [
            work.copy_of(
                cases[n], f"unclipped-{n}", partial(unclip, cases[n], atlas, usual, network)
            )
            for n in work.each("unclipping windowed scans", windowed)
        ]
