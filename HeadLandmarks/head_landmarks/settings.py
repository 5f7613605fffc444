"""What distinguishes one cascade from another. Lengths are in mm."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

STAGES = ("coarse", "fine")
PAPER_HEIGHTS = {"coarse": 1e3, "fine": 1e6}
"""k, the height of the targets of the paper's network."""


@dataclass(frozen=True)
class Settings:
    predictor: str = "fast"
    hounsfield: bool = True
    """Whether the model is for CT. If not, each scan's values are taken relative to its tissue."""
    zoom: float = 1.0
    """Anatomy far from a head's size is magnified by this, as are the atlas and these lengths."""
    upright: bool = True
    """Whether looks are taken in the atlas's orientation, each landmark in a region of its own.
    Otherwise, as published, each pass looks once along the scan's own axes."""
    correction: bool = True
    """Whether a landmark must lie within `d_volume` of its mapped atlas point."""
    atlas_channels: bool = True
    """Whether the fine pass is told the atlas coordinates."""
    hog: bool = False
    """Whether half of a forest's features are histograms of oriented gradients."""
    seen: float = 0.5
    """From this certainty on a landmark counts as seen. Under 0.3 of it, the fit ignores it."""
    coarse_widths: tuple[int, ...] = (24, 48, 64)
    coarse_mm: float = 6.0
    coarse_size: int = 40
    """Voxels along each side of the upright view of the head."""
    poses: int = 12
    """How many starting poses the coarse pass may try, of 12."""
    fine_widths: tuple[int, ...] = (32, 64, 96)
    fine_mm: tuple[float, ...] = (1.6, 1.1)
    """The voxel size of each look, in atlas space. Each is centred on the one before."""
    fine_size: int = 24
    wide_size: int = 32
    wide_looks: int = 2
    """So many of the least sure landmarks are sought again, in a region that spans `d_volume`."""
    mirror: bool = True
    """Whether the fine pass sees left landmarks flipped to the right side."""
    atlas_pull: float = 0.8
    """An unsure landmark moves toward its neighbours' guess by this share of its uncertainty."""
    fewest_landmarks: int = 4
    """With fewer seen and fitting the atlas, the answer is "no head found"."""
    d_atlas: float = 12.0
    """A landmark farther than this from its atlas point is dropped from the fit."""
    d_volume: float = 28.0
    """A landmark is sought within this distance of its mapped atlas point."""

    @property
    def stages(self) -> tuple[str, ...]:
        return STAGES if self.fine_mm else STAGES[:1]

    @property
    def wide_mm(self) -> float:
        return 2 * self.d_volume / self.wide_size


_PAPER = Settings(
    predictor="paper",
    upright=False,
    seen=0.03,  # its heat has no share for "absent", and starts from nothing
    coarse_widths=(12, 24, 48, 96, 192, 384),
    coarse_mm=4.0,
    coarse_size=60,
    poses=1,
    fine_widths=(12, 24, 48, 96, 192, 384),
    fine_mm=(2.0,),
    fine_size=30,
    wide_looks=0,
    atlas_pull=0.0,
)
_FOREST = replace(_PAPER, predictor="forest", coarse_widths=(), fine_widths=(), seen=0.2)

PRESETS = {
    "fast": Settings(),
    "paper": _PAPER,
    "forest": _FOREST,
    "forest-hog": replace(_FOREST, hog=True),
}

ABLATIONS: dict[str, dict[str, Any]] = {
    "pass-0": {"fine_mm": ()},
    "no-correction": {"correction": False},
    "no-atlas-channels": {"atlas_channels": False},
    "single-2mm": {"fine_mm": (), "coarse_mm": 2.0, "coarse_size": 120},
}
"""Changes to a preset's settings."""
