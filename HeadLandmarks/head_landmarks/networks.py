"""The torch networks. Detection on a CPU runs their ONNX exports and never imports this file."""

from __future__ import annotations

import itertools
from collections.abc import Sequence

import torch
from torch import Tensor, nn

from .settings import Settings

IMAGE_CHANNELS = 3 * 8
"""Three for each voxel of a cell."""


def _layer(inputs: int, outputs: int, kernel: int = 3) -> nn.Sequential:
    """A kernel of 2 halves the resolution."""
    stride, padding = 2 if kernel == 2 else 1, kernel // 3
    return nn.Sequential(
        nn.Conv3d(inputs, outputs, kernel, stride, padding, bias=False),
        nn.BatchNorm3d(outputs),
        nn.ReLU(inplace=True),
    )


class _UNet(nn.Module):
    """Features for each cell of 2³ voxels, from two more levels below."""

    def __init__(self, widths: Sequence[int]) -> None:
        super().__init__()
        top, middle, bottom = widths
        self.stem = _layer(IMAGE_CHANNELS, top, 1)
        self.top = _layer(top, top)
        self.to_middle = _layer(top, middle, 2)
        self.middle = nn.Sequential(_layer(middle, middle), _layer(middle, middle))
        self.to_bottom = _layer(middle, bottom, 2)
        self.bottom = nn.Sequential(_layer(bottom, bottom), _layer(bottom, bottom))
        self.from_bottom = nn.Conv3d(bottom, middle, 1)
        for parameter in self.from_bottom.parameters():
            nn.init.zeros_(parameter)  # so that the level does no harm when it joins late
        self.middle_out = _layer(middle, middle)
        self.from_middle = nn.Conv3d(middle, top, 1)
        self.top_out = _layer(top, top)
        self.doubled = nn.Upsample(scale_factor=2.0)

    def forward(self, image: Tensor, context: Sequence[Tensor] = ()) -> Tensor:
        """`context`, if given, is added on entering each level."""

        def enter(level: int, features: Tensor) -> Tensor:
            return features + context[level] if context else features

        top = self.top(enter(0, self.stem(image)))
        middle = self.middle(enter(1, self.to_middle(top)))
        # The small patches that start a run have no use for the lowest level, and on its 2³ cells
        # oneDNN's bfloat16 gradients are wrong.
        if not (self.training and image.shape[-1] < 12):
            bottom = self.bottom(enter(2, self.to_bottom(middle)))
            middle = middle + self.doubled(self.from_bottom(bottom))
        return self.top_out(top + self.doubled(self.from_middle(self.middle_out(middle))))


# Logits start so low that "absent" is about as likely as all the cells together.
FIRST_LOGIT = -7.0


class CoarseNetwork(nn.Module):
    """One map of logits per landmark."""

    def __init__(self, landmarks: int, widths: Sequence[int]) -> None:
        super().__init__()
        self.body = _UNet(widths)
        self.head = nn.Conv3d(widths[0], landmarks, 1, bias=False)

    def forward(self, image: Tensor) -> Tensor:
        features = self.body(image)
        # bfloat16 logits are too coarse for sub-voxel positions.
        with torch.autocast(image.device.type, enabled=False):
            return self.head(features.float()) + FIRST_LOGIT


class FineNetwork(nn.Module):
    """The logits of the wanted landmark alone, so that its cost per region is fixed."""

    def __init__(self, landmarks: int, widths: Sequence[int]) -> None:
        super().__init__()
        self.body = _UNet(widths)
        self.atlas = nn.Conv3d(4, widths[0], 1, bias=False)
        self.identity = nn.ModuleList(nn.Embedding(landmarks, width) for width in widths)
        self.head = nn.Embedding(landmarks, widths[0])
        for table in self.modules():
            if isinstance(table, nn.Embedding):
                nn.init.normal_(table.weight, std=0.2)

    def forward(self, image: Tensor, atlas: Tensor, wanted: Tensor) -> Tensor:
        place = self.atlas(atlas)
        everywhere = (..., None, None, None)
        context = [table(wanted).to(place.dtype)[everywhere] for table in self.identity]
        features = self.body(image, [place + context[0], *context[1:]])
        weighted = features.float() * self.head(wanted)[everywhere]
        return weighted.sum(1, keepdim=True) + FIRST_LOGIT


class PaperNetwork(nn.Module):
    """The six unpadded convolutions of O'Neil et al. (2018), with a linear output per landmark."""

    def __init__(self, landmarks: int, widths: Sequence[int], channels: int) -> None:
        super().__init__()
        self.channels = channels
        layers: list[nn.Module] = []
        for inputs, outputs in itertools.pairwise([channels, *widths]):
            convolution = nn.Conv3d(inputs, outputs, 3)
            nn.init.kaiming_normal_(convolution.weight, nonlinearity="relu")
            layers += [convolution, nn.ReLU(inplace=True)]
        head = nn.Conv3d(widths[-1], landmarks, 1)
        nn.init.kaiming_normal_(head.weight, nonlinearity="linear")
        self.layers = nn.Sequential(*layers, head)

    def forward(self, image: Tensor) -> Tensor:
        return self.layers(image).float()


def build_network(settings: Settings, stage: str, landmarks: int) -> nn.Module:
    coarse = stage == "coarse"
    widths = settings.coarse_widths if coarse else settings.fine_widths
    if settings.predictor == "paper":
        return PaperNetwork(landmarks, widths, 1 if coarse else 4)
    if coarse:
        return CoarseNetwork(landmarks, widths)
    network = FineNetwork(landmarks, widths)
    if not settings.atlas_channels:
        nn.init.zeros_(network.atlas.weight).requires_grad_(False)
    return network
