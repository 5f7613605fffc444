"""The training module in the test host, by clicks: from a scene to detecting with the new model."""

import numpy as np
import pytest

from head_landmarks import load_model, read_landmarks
from head_landmarks.geometry import affine
from support import distances


@pytest.fixture
def trainer(user):
    yield user
    user.panel.runner.cancel()
    user.app.open_module("HeadLandmarks").panel.model_folder.currentPath = ""


def open_training(user):
    user.panel = user.app.open_module("HeadLandmarksTraining").panel
    return user.panel


def test_from_a_scene_to_detecting_with_the_new_model(trainer, tmp_path, labels, monkeypatch):
    user, detection = trainer, trainer.panel
    volume = user.load()
    transform = user.scene.AddNewNodeByClass("vtkMRMLLinearTransformNode")
    shift = affine(np.eye(3), (40, 0, 0))
    transform.SetMatrixTransformToParent(user.slicer.util.vtkMatrixFromArray(shift))
    volume.SetAndObserveTransformNodeID(transform.GetID())
    user.detect()

    panel = open_training(user)
    data, training = panel.data, panel.training
    data.folder.currentPath = str(tmp_path / "data")
    user.click(data.add_button)
    assert "confirm some points first" in user.status
    detection.state.review.confirm(*range(22))
    user.click(data.add_button)
    user.click(data.add_button)
    assert sorted(path.name for path in (tmp_path / "data").glob("*.nrrd")) == [
        "mean_head-2.nrrd",
        "mean_head.nrrd",
    ]
    assert distances(read_landmarks(tmp_path / "data/mean_head.mrk.json"), labels).mean() < 1.5
    (tmp_path / "data/mean_head-2.mrk.json").unlink()

    user.click(data.check_button)
    assert data.findings.plainText.startswith("mean_head-2.nrrd: no landmark file")
    assert "porion_L / porion_R" in data.pairs.plainText
    user.click(data.preview_button)
    assert data.picture.visible and len(data.caption.text.split(", ")) == 12
    user.click(data.own_pairs)
    data.pairs.clear()

    training.output.currentPath, training.minutes.value = str(tmp_path / "model"), 0.2
    user.click(training.train_button, wait=False)
    while panel.runner.busy and not training.plot.curves["fine"]:
        user.qtest.qWait(5)
    assert "left" in user.status
    user.click(training.stop_button)
    assert training.train_button.text == "Resume" and not training.use_button.enabled
    user.click(training.train_button)
    assert "ready" in user.status and training.train_button.text == "Train"
    model = load_model(tmp_path / "model")
    assert not model.landmark_set.mirror_pairs

    monkeypatch.setattr(user.slicer.util, "confirmOkCancelDisplay", lambda text: False)
    user.click(training.train_button)
    assert load_model(tmp_path / "model").identity == model.identity

    panel.evaluation.box.collapsed = False
    panel.evaluation.truth.currentPath = str(tmp_path / "data")
    user.click(panel.evaluation.run_button)
    assert "1 scan, 22 landmarks" in panel.evaluation.figures.plainText
    assert "heatmap" in panel.evaluation.report.read_text()

    user.click(training.use_button)
    user.panel = user.app.panel.panel
    assert user.panel is detection
    user.scene.RemoveNode(detection.state.points)
    user.detect()
    assert {k.detection.model for k in user.points} == {model.identity}
