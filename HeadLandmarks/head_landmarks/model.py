"""A model is a folder of plain data. Loading one runs no code from it and never unpickles."""

from __future__ import annotations

import hashlib
import json
import os
from dataclasses import asdict, dataclass, replace
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any

import numpy as np

from .atlas import AtlasFit, fit_atlas
from .errors import ModelError
from .files import resource, write_text
from .geometry import Array, affine
from .landmark_set import LandmarkSet
from .settings import PRESETS, Settings

FORMAT_VERSION = 3
MANIFEST = "model.json"
WEIGHTS = "weights.npz"
GUIDE = "guide"
CARD = "README.md"


@dataclass(frozen=True)
class Calibration:
    """Turns the evidence about a detection into an error radius."""

    coefficients: dict[str, float]
    """The log of the radius is the sum of these times the evidence of the same name."""
    floors: dict[str, float]
    """The least evidence seen in calibration. Below it nothing is known, so no radius shrinks."""
    doubtful_mm: float
    """A larger radius makes a landmark doubtful."""

    def radii(self, evidence: dict[str, Array]) -> Array:
        terms = [c * np.maximum(evidence[n], self.floors[n]) for n, c in self.coefficients.items()]
        return np.exp(np.sum(terms, 0))


@dataclass(frozen=True, eq=False)
class Guide:
    """The model that this one started from, whose landmarks tell where its own should lie."""

    model: Model
    homes: Array
    """(L, 3): our landmarks in the guide's atlas."""
    slopes: Array
    """(L, G): how far each of ours follows when one of the guide's strays from that atlas."""


@dataclass(frozen=True, eq=False)
class Model:
    folder: Path
    landmark_set: LandmarkSet
    atlas: Array
    """(L, 3) in mm; symmetric about x = 0 if there are mirror pairs."""
    settings: Settings
    weights_digest: str = ""
    calibration: Calibration | None = None
    shares: Array | None = None
    """(L, K, 3): how much of each of the cascade's `steps` a landmark takes, along each axis."""
    guide: Guide | None = None
    variation: Array | None = None
    """(3, L, L): along each axis, the covariance of how the labels stray from the atlas."""
    thin_odds: float = 1.0
    """On thin slices, the last look counts this many times as much as `shares` say."""

    def _manifest(self) -> dict[str, Any]:
        return {
            "format_version": FORMAT_VERSION,
            "landmark_set": self.landmark_set.to_json(),
            "atlas": self.atlas.round(3).tolist(),
            "settings": asdict(self.settings),
            "weights_digest": self.weights_digest,
            "calibration": asdict(self.calibration) if self.calibration else None,
            "shares": None if self.shares is None else self.shares.round(3).tolist(),
            "thin_odds": self.thin_odds,
            "variation": None if self.variation is None else self.variation.round(3).tolist(),
            "guide": self.guide
            and {
                "homes": self.guide.homes.round(3).tolist(),
                "slopes": self.guide.slopes.round(4).tolist(),
            },
        }

    @cached_property
    def identity(self) -> str:
        """A short fingerprint of the weights, stored with every result."""
        return self.weights_digest[:12]

    @property
    def weight_files(self) -> list[str]:
        graphs = self.settings.stages if self.settings.predictor != "forest" else ()
        return [WEIGHTS, *(f"{stage}.onnx" for stage in graphs)]

    def fit(self, points: Array, weights: Array) -> AtlasFit | None:
        """The atlas fitted to points in a scan's own millimetres, whatever the zoom."""
        zoom = self.settings.zoom
        fit = fit_atlas(self.atlas, zoom * points, weights, self.settings.d_atlas)
        if fit is None:
            return None
        from_atlas = affine(np.eye(3) / zoom) @ fit.from_atlas
        return replace(fit, from_atlas=from_atlas, expected=fit.expected / zoom)

    def write_manifest(self) -> None:
        write_text(self.folder / MANIFEST, json.dumps(self._manifest(), indent=1) + "\n")


def digest_weights(folder: Path) -> str:
    return hashlib.sha256((folder / WEIGHTS).read_bytes()).hexdigest()


ModelLike = Model | str | os.PathLike[str] | None


def load_model(model: ModelLike = None) -> Model:
    """The shipped model, or the one in a folder. It is read once, and again if it changes."""
    if isinstance(model, Model):
        return model
    folder = Path(model or resource("Model")).resolve()

    def present(name: str) -> Path:
        if not (folder / name).is_file():
            raise ModelError(f"{folder} is not a model folder: it has no {name}")
        return folder / name

    parsed = _parse(folder, present(MANIFEST).read_bytes())
    for name in parsed.weight_files:
        present(name)
    return parsed


@lru_cache(maxsize=4)
def _parse(folder: Path, manifest: bytes) -> Model:
    try:
        data = json.loads(manifest)
        if data["format_version"] > FORMAT_VERSION:
            raise ModelError(f"the model in {folder} needs a newer HeadLandmarks: please update")
        settings: dict[str, Any] = {
            k: tuple(v) if isinstance(v, list) else v for k, v in data["settings"].items()
        }
        landmark_set = LandmarkSet.from_json(data["landmark_set"])
        model = Model(
            folder,
            landmark_set,
            np.array(data["atlas"], float).reshape(len(landmark_set.partner), 3),
            Settings(**settings),
            data["weights_digest"],
            Calibration(**data["calibration"]) if data["calibration"] else None,
        )
        count = len(model.atlas)
        if data.get("guide"):
            inner = load_model(folder / GUIDE)
            homes, slopes = (np.array(data["guide"][key], float) for key in ("homes", "slopes"))
            guide = Guide(inner, homes.reshape(count, 3), slopes.reshape(count, len(inner.atlas)))
            model = replace(model, guide=guide)
        if data.get("shares"):
            shares = np.array(data["shares"], float)
            if data["format_version"] == 1:  # the same along every axis, and none for the shape
                shares = np.pad(shares, ((0, 0), (0, 1))).repeat(3)
            model = replace(model, shares=shares.reshape(count, len(model.settings.fine_mm) + 4, 3))
        if data["format_version"] >= 3:
            model = replace(model, thin_odds=float(data["thin_odds"]))
        if data.get("variation"):
            variation = np.array(data["variation"], float).reshape(3, count, count)
            model = replace(model, variation=variation)
        if model.settings.predictor not in PRESETS:
            raise ValueError(f"unknown predictor '{model.settings.predictor}'")
    except (KeyError, TypeError, ValueError, AttributeError) as error:
        raise ModelError(f"{folder / MANIFEST} is damaged: {error!r}") from None
    return model
