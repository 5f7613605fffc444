"""What Slicer's "Reload and Test" runs. It leaves the user's scene as it was."""

from __future__ import annotations

import contextlib
import math
from collections.abc import Iterator
from typing import Any

import slicer

from head_landmarks import State, read_landmarks
from head_landmarks.files import resource

from .packages import Packages
from .point_lists import all_lists, new_list, read_points, volume_of
from .transient_nodes import remove_node


@contextlib.contextmanager
def load_demo_volume() -> Iterator[Any]:
    """Yield the demo scan's volume node, then remove it and its point lists."""
    volume = slicer.util.loadVolume(str(resource("Demo/mean_head.nii.gz")), {"show": False})
    try:
        yield volume
    finally:
        for points in all_lists():
            if volume_of(points) is volume:
                remove_node(points)
        remove_node(volume)


def run_self_test(test: Any, logic: Any) -> None:
    Packages().need("onnxruntime")
    test.delayDisplay("Detecting landmarks on the demo scan")
    with load_demo_volume() as volume:
        # An explicit list: a list that the user has loaded for the same scan must stay unchanged.
        points = logic.detect(volume, new_list(volume, "demo_landmarks"))
        found = read_points(points)
        for label in read_landmarks(resource("Demo/mean_head.mrk.json")):
            position = found[label.name].position
            test.assertLess(
                math.dist(position or (math.inf,) * 3, label.position or ()), 4.0, label.name
            )

        test.delayDisplay("A corrected point must survive detecting again")
        moved = [value + 3.0 for value in points.GetNthControlPointPosition(0)]
        points.SetNthControlPointPosition(0, *moved)
        test.assertIs(logic.detect(volume), points)
        test.assertEqual(read_points(points)[0].position, tuple(moved))
        test.assertIs(read_points(points)[0].state, State.CORRECTED)
    test.delayDisplay("Test passed")
