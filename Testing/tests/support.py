"""Paths and small helpers that the tests and benchmarks share."""

import math
import os
import re
import subprocess
import sys
from pathlib import Path

import numpy as np

from head_landmarks import read_landmarks
from head_landmarks.geometry import apply
from head_landmarks.intensity import check_intensities
from head_landmarks_training.cases import Case, targets
from head_landmarks_training.pairing import find_pairs

CHECKOUT = Path(__file__).resolve().parents[2]
SHARED = CHECKOUT.parent / "shared"
DEMO = CHECKOUT / "Resources/Demo/mean_head.nii.gz"
DEMO_LABELS = CHECKOUT / "Resources/Demo/mean_head.mrk.json"
SLICER_PYTHON = CHECKOUT / ".venv-slicer/bin/python"
COMMAND = [sys.executable, "-m", "head_landmarks_cli"]
HOST = [sys.executable, str(CHECKOUT / "Testing/slicer_host.py")]
SCRIPT = CHECKOUT / "HeadLandmarks/Scripts/detect_landmarks.py"
ENVIRONMENT = os.environ | {
    "PYTHONPATH": os.pathsep.join(
        str(CHECKOUT / name) for name in ("HeadLandmarks", "HeadLandmarksTraining", "Testing/tests")
    )
}
ENVIRONMENT_WITHOUT_CHECKOUT = {
    name: value for name, value in ENVIRONMENT.items() if name != "PYTHONPATH"
}
MODULES = ("HeadLandmarks", "HeadLandmarksTraining")


def list_cmake_scripts(module):
    text = (CHECKOUT / module / "CMakeLists.txt").read_text()
    return re.search(r"set\(MODULE_PYTHON_SCRIPTS(.*?)\)", text, re.DOTALL)[1].split()


def run(*words, program=COMMAND, **options):
    options = {"env": ENVIRONMENT, "timeout": 600} | options
    return subprocess.run([*program, *map(str, words)], capture_output=True, text=True, **options)


def labelled_cases(folder, names):
    return [
        Case(p.name, check_intensities(p.read()), *targets(read_landmarks(p.label_file), names))
        for p in find_pairs(folder)[0]
    ]


def distances(result, reference, moved=None):
    """From each placed reference point, moved by an affine, to the result's point of that name."""
    moved = np.eye(4) if moved is None else moved
    return np.array(
        [
            math.dist(
                result[k.name].position or (math.inf,) * 3, apply(moved, np.array([k.position]))[0]
            )
            for k in reference
            if k.position
        ]
    )


def check_single_output(run_detect, directory, expected):
    """Assert that `run_detect(*arguments)` writes one file, and replaces it only on request."""
    output = directory / "résultat 1.mrk.json"
    assert run_detect(DEMO, "-o", output).returncode == 0
    assert distances(read_landmarks(output), expected).max() < 0.01

    output.write_text("corrected by hand")
    refused = run_detect(DEMO, "-o", output)
    assert (refused.returncode, output.read_text()) == (1, "corrected by hand")
    assert "--overwrite" in refused.stderr
    assert run_detect(DEMO, "-o", output, "--overwrite").returncode == 0
    assert read_landmarks(output).names == expected.names
