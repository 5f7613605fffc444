"""What a user can choose about a training run."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

DEFAULT_MINUTES = 30.0


@dataclass(frozen=True)
class Options:
    data: Path
    output: Path
    labels: Path | None = None
    """The landmark files of `data`, if they are in a parallel folder."""
    coordinates: str | None = None
    """RAS or LPS, for landmark files that neither they nor their scans settle."""
    validation: Path | None = None
    holdout: float = 0.15
    """The share of `data` that is set aside when there is no `validation` folder."""
    mirror_pairs: Sequence[Sequence[str]] | None = None
    """(left, right) names in place of those found; none at all turns mirroring off."""
    preset: str = "fast"
    ablation: str | None = None
    minutes: float | None = None
    steps: int | None = None
    """For each pass."""
    seed: int = 0
    from_scratch: bool = False
    start_from: Path | None = None
    """A model to carry further. Otherwise head CT starts from the shipped one."""
    device: str = "auto"
    terms: Path | None = None
    """Markdown on the data's sources and terms, for the model card."""
    overwrite: bool = False

    @property
    def workspace(self) -> Path:
        output = self.output.resolve()
        return output.with_name(output.name + ".training")
