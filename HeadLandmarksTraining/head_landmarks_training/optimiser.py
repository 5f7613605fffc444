"""Muon (Jordan et al. 2024) for convolution kernels; torch's own takes only matrices."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor, nn

from head_landmarks.networks import PaperNetwork

PEAK_RATE = 6e-3
DECAY = 0.1


def _orthogonalised(matrix: Tensor) -> Tensor:
    """Newton-Schulz steps that bring every singular value near 1."""
    matrix = matrix / (matrix.norm() + 1e-7)
    for _ in range(5):
        gram = matrix @ matrix.T
        matrix = torch.addmm(matrix, -4.775 * gram + 2.0315 * gram @ gram, matrix, beta=3.4445)
    return matrix


class Muon(torch.optim.Optimizer):
    def __init__(self, kernels: Iterable[Tensor], dtype: torch.dtype) -> None:
        super().__init__(kernels, {"lr": PEAK_RATE, "weight_decay": DECAY})
        self._dtype = dtype

    @torch.no_grad()
    def step(self, closure: Any = None) -> Any:
        for group in self.param_groups:
            for kernel in (k for k in group["params"] if k.grad is not None):
                momentum = self.state[kernel].setdefault("momentum", torch.zeros_like(kernel))
                momentum.lerp_(kernel.grad, 0.05)
                direction = kernel.grad.lerp(momentum, 0.95).flatten(1)
                update = _orthogonalised(direction.to(self._dtype)).view(kernel.shape)
                kernel.mul_(1 - group["lr"] * group["weight_decay"])
                # Scaled to the size of an AdamW update, so that one rate serves both.
                kernel.add_(update, alpha=-group["lr"] * 0.2 * direction.shape[1] ** 0.5)


def optimisers(network: nn.Module, dtype: torch.dtype) -> list[torch.optim.Optimizer]:
    """Muon for the hidden kernels and AdamW for the rest; for the paper's network, its Adam."""
    if isinstance(network, PaperNetwork):
        return [torch.optim.Adam(network.parameters(), 1e-3)]
    kernels: list[Tensor] = []
    rest: list[Tensor] = []
    for parameter in (p for p in network.parameters() if p.requires_grad):
        hidden = parameter.ndim > 2 and parameter.shape[-1] > 1 and parameter.shape[1] > 4
        (kernels if hidden else rest).append(parameter)
    return [Muon(kernels, dtype), torch.optim.AdamW(rest, PEAK_RATE, weight_decay=0.01, fused=True)]
