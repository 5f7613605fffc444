"""What Slicer's "Reload and Test" runs. It leaves the user's scene as it was."""

from __future__ import annotations

import tempfile
from pathlib import Path
from typing import Any

from head_landmarks import load_model, read_landmarks
from head_landmarks.files import resource
from head_landmarks_training import handover
from head_landmarks_training.dataset import check_data
from head_landmarks_training.options import Options
from HeadLandmarksLib import point_lists
from HeadLandmarksLib.packages import Packages, is_installed, is_torch_supported
from HeadLandmarksLib.self_test import load_demo_volume
from HeadLandmarksLib.tasks import finish

from .jobs import in_child


def run_self_test(test: Any, logic: Any) -> None:
    packages = Packages()
    packages.need("onnxruntime")
    labels = read_landmarks(resource("Demo/mean_head.mrk.json"))
    with tempfile.TemporaryDirectory() as directory:
        options = Options(Path(directory, "data"), Path(directory, "model"), steps=1, device="cpu")

        test.delayDisplay("Adding the demo scan to the training data, and checking it")
        with load_demo_volume() as volume:
            points = point_lists.new_list(volume, "demo_labels")
            point_lists.write_points(points, labels)
            logic.addToData(volume, points, str(options.data))
        findings = finish(in_child(check_data, options))
        test.assertTrue(findings.usable, findings.summary)
        test.assertIn(("porion_L", "porion_R"), findings.mirror_pairs)

        if not (is_installed("torch") and is_torch_supported()):
            test.delayDisplay("Test passed, without training: PyTorch is not available")
            return
        packages.need("onnx")
        test.delayDisplay("Training for one step")
        model = load_model(finish(in_child(handover.train_model, options)))
        test.assertEqual(model.landmark_set.names, labels.names)
    test.delayDisplay("Test passed")
