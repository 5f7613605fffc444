"""The one API behind the panel, the batch script and the command."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np

from .backends import choose_device, load_predictor
from .cascade import Cascade, Trace, strays
from .errors import DeviceError, HeadLandmarksError
from .formats.scan_files import with_best_scan
from .formats.volumes import from_image
from .geometry import Array, affine, apply
from .intensity import check_intensities
from .landmarks import Landmark, Landmarks, State, as_position
from .model import Model, ModelLike, load_model
from .regions import Heat
from .scan import Scan
from .verdicts import judge

if TYPE_CHECKING:
    import SimpleITK

Anchors = Landmarks | Mapping[str, Sequence[float]] | None


@dataclass(frozen=True)
class Analysis:
    landmarks: Landmarks
    trace: Trace
    """In the magnified space of a model with a zoom; the methods below undo that."""
    zoom: float
    note: str = ""
    """Says so if the CPU had to finish the job."""

    def _unzoomed(self, matrices: Array) -> Array:
        return affine(np.eye(3) / self.zoom) @ matrices

    @property
    def from_atlas(self) -> Array:
        return self._unzoomed(self.trace.fine.fit.from_atlas)

    def heat(self, stage: str) -> Heat:
        heat = (self.trace.coarse if stage == "coarse" else self.trace.fine).heat
        return replace(heat, grids=self._unzoomed(heat.grids))


def detect(
    scan: str | os.PathLike[str] | SimpleITK.Image | Scan,
    *,
    model: ModelLike = None,
    device: str = "auto",
    anchors: Anchors = None,
) -> Landmarks:
    """Find a model's landmarks in a scan. Positions are RAS millimetres.

    `anchors` are landmarks that a person vouches for: names with RAS positions, or an earlier
    result, of which the reviewed points count. They come back unmoved and steady the atlas fit.

    Raises `NoHeadFound`, or another `HeadLandmarksError` that names the cause.
    """
    loaded = load_model(model)

    def run(scan: Scan) -> Landmarks:
        return analyse(scan, loaded, device, anchors).landmarks

    if isinstance(scan, str | os.PathLike):
        with ThreadPoolExecutor(1) as pool:  # the networks load while the file is read
            loading = pool.submit(load_predictor, loaded, choose_device(loaded, device))

            def run_when_loaded(scan: Scan) -> Landmarks:
                wait([loading])  # if that failed, `analyse` meets the same error and deals with it
                return run(scan)

            return with_best_scan(scan, run_when_loaded)
    if isinstance(scan, Scan):
        return run(scan)
    if not hasattr(scan, "GetDirection"):
        raise TypeError("scan must be a path, a SimpleITK image or a Scan (see Scan.from_array)")
    return run(from_image(scan))


def analyse(
    scan: Scan, model: Model, device: str, anchors: Anchors = None, *, cpu_may_finish: bool = False
) -> Analysis:
    """`detect`, with the heatmaps and atlas fits behind the answer."""
    names = model.landmark_set.names
    kept = _reviewed(anchors, names)
    points = np.array([(name in kept and kept[name].position) or (np.nan,) * 3 for name in names])
    zoom = model.settings.zoom
    ct, points = check_intensities(scan.zoomed(zoom), model.settings.hounsfield), zoom * points
    chosen, note = choose_device(model, device), ""

    def run(device: str) -> Trace:
        guide, guided = model.guide, None
        if guide and (seen := strays(guide.model, load_predictor(guide.model, device), ct)):
            guided = apply(seen[0], guide.homes + guide.slopes @ seen[1])
        return Cascade(model, load_predictor(model, device), ct, points, guided).run()

    try:
        trace = run(chosen)
    except DeviceError as error:
        if chosen == "cpu" or not (cpu_may_finish or device == "auto"):
            raise
        trace = run("cpu")
        note = f"The CPU finished the job, because {error}"
    detections = zip(names, judge(trace, ct, model, scan.identity), strict=True)
    return Analysis(
        Landmarks(kept.get(n) or Landmark.detected(n, d) for n, d in detections), trace, zoom, note
    )


def _reviewed(anchors: Anchors, names: list[str]) -> dict[str, Landmark]:
    if isinstance(anchors, Landmarks):
        return {key: anchors[n] for key, n in anchors.slots().items() if anchors[n].reviewed}
    kept = {}
    for name, position in (anchors or {}).items():
        if name not in names:
            raise HeadLandmarksError(f"the anchor '{name}' is not one of the model's landmarks")
        if np.shape(position) != (3,) or not np.isfinite(position).all():
            raise HeadLandmarksError(f"the anchor '{name}' is not three numbers")
        kept[name] = Landmark(name, as_position(position), State.CONFIRMED)
    return kept
