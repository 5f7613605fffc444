"""More from few scans: a guide's landmarks, and the best mix of the cascade's estimates."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

import numpy as np
import torch

from head_landmarks.backends import load_predictor
from head_landmarks.cascade import strays
from head_landmarks.geometry import Array, apply
from head_landmarks.model import Guide, Model
from head_landmarks.settling import move

from .calibrating import Observation
from .cases import Case

RIDGE_MM2 = 20.0
"""A label's variance over a slope's: with few scans the slopes stay near 0, which is the atlas."""


def fit_guide(model: Model, cases: Iterable[Case], atlas: Array) -> Guide | None:
    """Ridge regression of each landmark on how the model's own stray from its atlas."""
    predictor, inputs, outputs = load_predictor(model, "cpu"), [], []
    for case in cases:
        if seen := strays(model, predictor, case.ct):
            inputs.append(seen[1])
            outputs.append(apply(np.linalg.inv(seen[0]), case.outline))
    if not inputs:
        return None
    # A landmark that none of these scans has gets a home so far off that no step goes there.
    homes, slopes = np.full(atlas.shape, 1e4), np.zeros((len(atlas), len(model.atlas)))
    for n, places in enumerate(np.swapaxes(outputs, 0, 1)):
        if (known := ~np.isnan(places[:, 0])).any():
            x, y = np.array(inputs)[known], places[known]
            rows = np.swapaxes(x - x.mean(0), 1, 2).reshape(-1, len(model.atlas))
            gram = rows.T @ rows + RIDGE_MM2 * np.eye(len(model.atlas))
            slopes[n] = np.linalg.solve(gram, rows.T @ (y - y.mean(0)).ravel())
            homes[n] = y.mean(0) - slopes[n] @ x.mean(0)
    return Guide(model, homes, slopes)


def fit_shares(scans: Sequence[Observation], alike: Array) -> Array:
    """(L, K, 3): the shares of its steps that bring each point nearest its label.

    Landmarks with one number in `alike` get the same. Each keeps near the shares of all, and each
    axis near its landmark's, unless enough scans say otherwise. Every scan has the same say.
    """
    whole = Observation.joined(scans)
    says = np.concatenate([np.full(len(scan.misses), 1 / len(scan.misses)) for scan in scans])
    x, y, say = (torch.from_numpy(a) for a in (whole.steps, whole.misses, says / len(scans)))
    count, choices = len(alike), x.shape[1] + 1  # the first is for staying
    pooled, own, along = (
        torch.zeros(shape, dtype=torch.float64, requires_grad=True)
        for shape in ((choices, 1), (count, choices, 1), (count, choices, 3))
    )
    optimiser = torch.optim.Adam([pooled, own, along], 0.08)
    for _ in range(200):
        shares = (pooled + own + along).softmax(1)[alike, 1:]
        left = y - move(shares[whole.landmarks], x, torch.from_numpy(whole.favours))
        straying = (own.square() + 2 * along.square())[alike].sum(1).mean()
        optimiser.zero_grad()
        (say @ (left.square().sum(1) + 0.01).sqrt() + 0.3 / len(scans) * straying).backward()
        optimiser.step()
    return shares.detach().numpy()
