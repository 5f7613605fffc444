"""Runs in both suites, so on the project's Python version and on Slicer's."""

import importlib.metadata
import sys
from pathlib import Path

import pytest

from head_landmarks import read_landmarks
from support import CHECKOUT, DEMO, ENVIRONMENT_WITHOUT_CHECKOUT, distances, run

UV = [sys.executable, "-m", "uv", "--system-certs"]


def test_suite_runs_on_its_python_version(pytestconfig):
    version = "{}.{}".format(*sys.version_info)
    if pytestconfig.getoption("suite") == "core":
        assert version == (CHECKOUT / ".python-version").read_text().strip()
        return
    assert version == "3.12"
    bundled = {"numpy": "2.4", "scipy": "1.17", "SimpleITK": "2.5", "vtk": "9.6", "pydicom": "3.0"}
    for name, expected in bundled.items():
        assert importlib.metadata.version(name).startswith(f"{expected}."), name


def test_detection_matches_demo_labels(found, labels):
    errors_mm = distances(found, labels)
    assert len(errors_mm) == 22
    assert errors_mm.mean() < 1.5 and errors_mm.max() < 4


@pytest.mark.parametrize("source", ["wheel", "git URL"])
def test_installed_command_detects(source, tmp_path, found):
    def run_isolated(program, *arguments):
        result = run(*arguments, program=program, cwd=tmp_path, env=ENVIRONMENT_WITHOUT_CHECKOUT)
        assert result.returncode == 0, result.stderr
        return result.stdout

    if source == "wheel":
        run_isolated(UV, "build", "--wheel", CHECKOUT, "--python", sys.executable, "-o", tmp_path)
        (requirement,) = tmp_path.glob("*.whl")
    elif (CHECKOUT / ".git").exists():
        requirement = f"git+{CHECKOUT.as_uri()}"
    else:
        pytest.skip("the checkout is not a git repository")
    python = tmp_path / "environment/bin/python"
    run_isolated(UV, "venv", "--python", sys.executable, "environment")
    run_isolated(UV, "pip", "install", "--python", python, requirement)

    run_isolated([python.with_name("head-landmarks")], "detect", DEMO, "-o", "result.mrk.json")
    assert distances(read_landmarks(tmp_path / "result.mrk.json"), found).max() < 0.01
    code = "import head_landmarks; print(head_landmarks.load_model().folder)"
    assert Path(run_isolated([python], "-c", code).strip()).is_relative_to(tmp_path)
    assert "torch" not in run_isolated(UV, "pip", "list", "--python", python)
