"""The files that CMake lists, in the one directory into which Slicer installs them."""

import shutil
import sys

from head_landmarks import load_model, read_landmarks
from support import CHECKOUT, DEMO, ENVIRONMENT_WITHOUT_CHECKOUT, MODULES, list_cmake_scripts, run


def test_the_installed_layout_detects_and_trains(application, tmp_path):
    installed = tmp_path / "qt-scripted-modules"
    for module in MODULES:
        for name in list_cmake_scripts(module):
            (installed / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(CHECKOUT / module / name, installed / name)
    shutil.copytree(CHECKOUT / "Resources", installed / "Resources")
    (installed / "Resources/Model/fine.onnx").rename(tmp_path / "aside")
    host = [sys.executable, CHECKOUT / "Testing/slicer_host.py", "--python-script"]
    words = [installed / "Scripts/detect_landmarks.py", "--", DEMO, "-o", tmp_path / "out"]
    assert (
        str(installed) in run(*words, program=host, env=ENVIRONMENT_WITHOUT_CHECKOUT).stderr
    )  # it uses its own model
    (tmp_path / "aside").rename(installed / "Resources/Model/fine.onnx")
    assert run(*words, program=host, env=ENVIRONMENT_WITHOUT_CHECKOUT).returncode == 0
    assert len(read_landmarks(tmp_path / "out/mean_head.mrk.json")) == 22

    code = f"""
import sys; from pathlib import Path
from host.application import Application
application = Application(window=True, module_paths=[Path({str(installed)!r})])
panel = application.open_module("HeadLandmarksTraining").panel
panel.data.folder.currentPath = {str(installed / "Resources/Demo")!r}
panel.training.output.currentPath, panel.training.minutes.value = {str(tmp_path / "m")!r}, 0.1
panel.training.train_button.click()
while panel.runner.busy:
    application.qt.processEvents()
print(panel.status.text, sys.modules["head_landmarks_training"].__file__)
application.quit(0)
"""
    result = run(
        "-c",
        code,
        program=[sys.executable],
        cwd=CHECKOUT / "Testing",
        env=ENVIRONMENT_WITHOUT_CHECKOUT,
    )
    assert "ready" in result.stdout and str(installed) in result.stdout
    assert len(load_model(tmp_path / "m").atlas) == 22
