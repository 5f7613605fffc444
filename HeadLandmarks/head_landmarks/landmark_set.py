"""Which landmarks a model knows: names, definitions and mirror pairs."""

from __future__ import annotations

from dataclasses import asdict, dataclass
from functools import cached_property
from typing import Any

import numpy as np

from .geometry import Array


@dataclass(frozen=True)
class Definition:
    name: str
    definition: str = ""
    window: str = ""
    """The display window that shows it best: bone, brain, soft tissue or skin."""


@dataclass(frozen=True)
class LandmarkSet:
    landmarks: tuple[Definition, ...]
    mirror_pairs: tuple[tuple[str, str], ...] = ()
    """Pairs of (left, right) names. In a model that mirrors, the rest lie on the midline."""

    @classmethod
    def from_json(cls, data: dict[str, Any]) -> LandmarkSet:
        return cls(
            tuple(Definition(**entry) for entry in data["landmarks"]),
            tuple((left, right) for left, right in data.get("mirror_pairs", ())),
        )

    def to_json(self) -> dict[str, Any]:
        return asdict(self)

    def __len__(self) -> int:
        return len(self.landmarks)

    @cached_property
    def names(self) -> list[str]:
        return [landmark.name for landmark in self.landmarks]

    @cached_property
    def partner(self) -> Array:
        """The index that each landmark has in a mirrored scan."""
        other = dict(self.mirror_pairs) | {right: left for left, right in self.mirror_pairs}
        return np.array([self.names.index(other.get(name, name)) for name in self.names])

    @cached_property
    def is_left(self) -> Array:
        return np.isin(self.names, [left for left, _ in self.mirror_pairs])

    @cached_property
    def is_midline(self) -> Array:
        return self.partner == np.arange(len(self))
