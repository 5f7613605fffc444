"""From the cascade's numbers to what users see: a state and an error radius per landmark."""

from __future__ import annotations

import numpy as np

from .cascade import Trace
from .geometry import Array, scale_of
from .intensity import HounsfieldScan
from .landmarks import Detection, State, as_position
from .model import Model
from .regions import lattice
from .scan import Scan

CLEARLY_SEEN = 0.65
EDGE_MM = 2.0
"""This near the scan's end, what was seen may only be the cut end of something that goes on."""
LEAST_DEPTH_MM = (1.25, -0.75)
"""How deep in the scan a point must lie to be placed, from an unseen one to a certain one."""
UNCALIBRATED_DOUBT = 0.8
"""In a model without calibration, a lower certainty is doubtful."""


def evidence(trace: Trace, scan: Scan) -> dict[str, Array]:
    """Signs of error per landmark. Each grows with the error to be expected."""
    found, count = trace.fine.found, len(trace.positions)
    size = scale_of(trace.fine.fit.from_atlas)

    def log_distance(a: Array, b: Array) -> Array:
        return np.log1p(np.linalg.norm(a - b, axis=1))

    return {
        "constant": np.ones(count),
        "spread": np.log(np.maximum(np.mean([k.spread for k in trace.looks], 0) / size, 0.5)),
        "uncertainty": np.sqrt(1 - found.certainty),
        "disagreement": log_distance(trace.looks[0].positions, trace.looks[-1].positions),
        "coarse_distance": log_distance(trace.coarse.found.positions, found.positions),
        "atlas_distance": log_distance(trace.fine.fit.expected, found.positions),
        "thickness": np.full(count, np.log(max(scan.spacing.max() / size, 1.0))),
        "edge": np.exp(-scan.depth(trace.positions).clip(min=0) / (2 * EDGE_MM)),
        "size": np.full(count, np.log(size)),
    }


def _share_of_air(ct: HounsfieldScan, position: Array) -> float:
    """Resampled and defaced scans hold air where nothing was scanned."""
    hu, _ = ct.sample(position + 2.5 * (lattice((3, 3, 3)) - 1))
    return 0.0 if ct.gain else float(np.mean(hu < ct.limits[0] + (1 if ct.windowed else 100)))


def judge(trace: Trace, ct: HounsfieldScan, model: Model, scan: str) -> list[Detection]:
    """In the scan's own millimetres. `scan` is its identity."""
    zoom, seen = model.settings.zoom, model.settings.seen
    positions, certainty = trace.positions, trace.fine.found.certainty
    depth, expected_in_view = ct.scan.depth(positions), ct.scan.contains(trace.fine.fit.expected)
    by_both = np.minimum(certainty, trace.coarse.found.certainty)
    doubtful = ~trace.fine.fit.kept | ~expected_in_view | (depth < EDGE_MM) | (by_both < seen)
    # Where a scan ends, whatever is nearest to a landmark beyond it draws a little heat.
    beyond = ~expected_in_view & (trace.looks[-1].certainty < CLEARLY_SEEN)
    beyond |= depth < np.interp(by_both, [0, 1], LEAST_DEPTH_MM)
    radii = None
    if model.calibration:
        radii = model.calibration.radii(evidence(trace, ct.scan))
        doubtful |= radii > model.calibration.doubtful_mm
    else:
        doubtful |= certainty < UNCALIBRATED_DOUBT

    nudged = positions + trace.nudges
    positions = np.where(
        (doubtful & ct.scan.contains(nudged))[:, None], nudged, ct.scan.nearest_inside(positions)
    )
    # A point on the skin has much air around it too, but the coarse pass sees that one.
    most_air = np.where(trace.coarse.found.certainty < seen, 0.6, 0.99)
    detections = []
    for n, position in enumerate(positions):
        outside = beyond[n] or (certainty[n] < seen and _share_of_air(ct, position) > most_air[n])
        detections.append(
            Detection(
                State.OUTSIDE if outside else State.DOUBTFUL if doubtful[n] else State.FOUND,
                None if outside else as_position((position / zoom).round(3)),
                round(float(certainty[n]), 2),
                None if outside or radii is None else max(round(float(radii[n] / zoom), 1), 0.1),
                model.identity,
                scan,
                model.landmark_set.names[n],
            )
        )
    return detections
