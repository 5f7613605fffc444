"""Installing the packages that Slicer lacks. pip and light-the-torch are replaced by a recorder."""

import os
import subprocess
from pathlib import Path
from types import SimpleNamespace
from urllib.parse import urlsplit
from urllib.request import url2pathname

import numpy as np
import pytest

from head_landmarks import HeadLandmarksError
from support import CHECKOUT


@pytest.fixture
def pip(user, monkeypatch):
    pip = SimpleNamespace(missing=set(), questions=[], commands=[], agrees=True, offline=False)

    def confirm(text):
        pip.questions.append(text)
        return pip.agrees

    def execute(module, arguments):
        pip.commands.append([module, *arguments[:2]])
        if "-c" in arguments:
            path = arguments[arguments.index("-c") + 1]
        else:
            path = url2pathname(urlsplit(os.environ["PIP_CONSTRAINT"].split()[-1]).path)
        pip.constraints = Path(path).read_text().split()
        if pip.offline:
            raise subprocess.CalledProcessError(1, module)
        pip.missing.discard(arguments[1].partition(">")[0])

    monkeypatch.syspath_prepend(CHECKOUT / "Testing/host/extensions")
    monkeypatch.setattr(
        "HeadLandmarksLib.packages.is_installed", lambda name: name not in pip.missing
    )
    monkeypatch.setattr(user.slicer.util, "confirmOkCancelDisplay", confirm)
    monkeypatch.setattr(user.slicer.util, "executePythonModule", execute)
    return pip


def click_train(user, directory):
    user.panel = user.app.open_module("HeadLandmarksTraining").panel
    user.panel.data.folder.currentPath = str(directory)
    user.panel.training.output.currentPath = str(directory / "model")
    user.click(user.panel.training.train_button, wait=False)
    started = user.panel.runner.busy
    if started:
        user.panel.runner.cancel()
    return started


def test_detect_installs_onnxruntime_without_changing_other_packages(user, pip):
    pip.missing.add("onnxruntime")
    user.load()
    user.detect()
    assert pip.commands == [["pip", "install", "onnxruntime>=1.23"]]
    assert f"numpy=={np.__version__}" in pip.constraints
    assert user.status.startswith("22 found")


@pytest.mark.parametrize("agrees", [False, True], ids=["refusal", "firewall"])
def test_a_missing_package_is_offered_once(user, pip, agrees):
    pip.missing, pip.agrees, pip.offline = {"onnxruntime"}, agrees, True
    user.load()
    user.detect()
    user.detect()
    assert len(pip.questions) == 1 and "MB" in pip.questions[0]
    assert "offline" in user.status


def test_train_installs_torch_without_changing_other_packages(user, pip, tmp_path):
    pip.missing.add("torch")
    environment = dict(os.environ)
    assert click_train(user, tmp_path)
    assert pip.commands == [["light_the_torch", "install", "torch>=2.13"]]
    assert f"numpy=={np.__version__}" in pip.constraints
    assert dict(os.environ) == environment


@pytest.mark.parametrize(
    ("missing", "expected"),
    [({"torch"}, "could not be installed"), ({"torch", "PyTorchUtils"}, "Extensions Manager")],
)
def test_train_names_the_cause_of_missing_torch(user, pip, tmp_path, missing, expected):
    pip.missing, pip.offline = missing, True
    assert not click_train(user, tmp_path)
    assert expected in user.status


@pytest.mark.parametrize("missing", [{"torch"}, set()], ids=["no torch", "torch 2.2"])
def test_slicer_for_macos_never_installs_torch(user, pip, tmp_path, monkeypatch, missing):
    pip.missing = missing
    monkeypatch.setattr("platform.system", lambda: "Darwin")
    monkeypatch.setattr("platform.machine", lambda: "x86_64")
    user.load()
    user.panel.device.currentIndex = 2
    user.detect()
    assert user.status.startswith("22 found")
    assert not click_train(user, tmp_path)
    assert "macOS" in user.status and "head-landmarks train" in user.status
    assert pip.questions == pip.commands == []


@pytest.mark.parametrize("module", ["HeadLandmarks", "HeadLandmarksTraining"])
def test_self_test_offers_onnxruntime(user, pip, module):
    pip.missing, pip.agrees = {"onnxruntime"}, False
    with pytest.raises(HeadLandmarksError, match="onnxruntime is not installed"):
        user.slicer.selfTests[module]()
    assert len(pip.questions) == 1
