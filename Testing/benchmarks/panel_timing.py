"""Times the panel in the test host, for speed.py: click to points, and the event loop's stalls."""

from __future__ import annotations

import importlib
import json
import sys
import time
from pathlib import Path

sys.path.append(str(Path(__file__).resolve().parents[1]))

from host.application import Application


def main(scan: str, results: str) -> None:
    application = Application(window=True)
    figures = {}
    start = time.perf_counter()
    for name, module in application.modules.items():
        getattr(importlib.reload(sys.modules[name]), name)(module.parent)
    figures["loading both modules at Slicer's start-up"] = time.perf_counter() - start
    application.load_volume(scan)
    for view in application.views.values():  # the host draws in software, which Slicer doesn't
        view._timer.timeout.disconnect()
    start = time.perf_counter()
    panel = application.open_module("HeadLandmarks").panel
    figures["opening the panel"] = time.perf_counter() - start
    stalls = []

    def click(button=panel.detect_section.detect_button) -> float:
        first = last = time.perf_counter()
        button.click()
        while panel.runner.busy:
            stalls.append(time.perf_counter() - last)
            last = time.perf_counter()
            application.qt.processEvents()
        stalls.append(time.perf_counter() - last)
        assert len(panel.state.review.landmarks) == 22
        return time.perf_counter() - first

    figures["click to points, at once after opening the panel"] = click()
    panel.state.points.SetNthControlPointPosition(0, -30, 35, 8)
    figures["click to points again, after a correction"] = sorted(click() for _ in range(5))[2]
    figures["the longest stall of the event loop"] = max(stalls)
    panel.uses_section.box.collapsed = False
    figures["straightening, with the measures in view"] = click(
        panel.uses_section.buttons["straighten"]
    )
    panel.queue_section.folder.currentPath = results
    click(panel.queue_section.open_button)
    figures["the review queue's next case"] = sorted(
        click(panel.queue_section.next_button) for _ in range(3)
    )[1]
    start = time.perf_counter()
    application.open_module("HeadLandmarksTraining")
    figures["opening the training panel"] = time.perf_counter() - start
    print(json.dumps(figures))
    application.quit(0)


if __name__ == "__main__":
    main(*sys.argv[1:])
