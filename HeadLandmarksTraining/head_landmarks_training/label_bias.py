"""Where labels from coarse or windowed scans systematically differ from labels on thin slices.

Coarse voxels and saturated bone hide some landmarks, such as a suture, so their labels lean one
way. A network that has never seen a thin scan repeats that lean on them, which measures it.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np
import torch
from torch import nn

from head_landmarks.geometry import Array

from .atlas_building import label_fit
from .cases import Case
from .fast_lessons import FineLesson

FEWEST_THIN_SCANS = 2
_BATCHES = 20


@torch.no_grad()
def measure_bias(
    network: nn.Module, thin: Sequence[Case], exam_on: Callable[[list[Case]], FineLesson]
) -> Array:
    """(L, 3) in atlas mm, shrunk to zero wherever the thin scans don't agree on it."""
    device, per_scan = next(network.parameters()).device, []
    for name in sorted({case.name for case in thin}):
        exam = exam_on([case for case in thin if case.name == name])
        total, count = np.zeros(exam.atlas.shape), np.zeros((len(exam.atlas), 1))
        for seed in range(_BATCHES):
            arrays = exam.batch(np.random.default_rng(seed))
            batch = {key: torch.from_numpy(a).to(device) for key, a in arrays.items()}
            wanted = arrays["wanted"][arrays["present"][:, 0]]
            np.add.at(total, wanted, exam.misses(network, batch).cpu().numpy())
            np.add.at(count, wanted, 1)
        per_scan.append(total / np.maximum(count, 1))

    mean = np.mean(per_scan, 0)
    # The squared size that chance alone gives the mean, typical over the landmarks or its own.
    chance = np.var(per_scan, 0, ddof=1).sum(1) / len(per_scan)
    chance = np.maximum(chance, np.median(chance[chance > 0]))
    bias = mean * np.clip(1 - 2 * chance / ((mean**2).sum(1) + 1e-9), 0, 1)[:, None]
    if exam.settings.mirror:  # left landmarks were seen as their partners
        left = exam.landmark_set.is_left
        bias[left] = bias[exam.landmark_set.partner[left]] * [-1, 1, 1]
    return bias


def without_bias(case: Case, bias: Array, atlas: Array) -> Case:
    """A windowed scan keeps its labels: a network can tell that kind apart, and follows them."""
    if case.from_thin or case.ct.windowed or not bias.any():
        return case
    return replace(case, points=case.points - bias @ label_fit(case, atlas)[:3, :3].T)
