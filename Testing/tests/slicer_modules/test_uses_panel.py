"""Measuring, straightening and registering in the test host."""

import numpy as np
import pytest

from head_landmarks import Scan, State, align, read_landmarks, save_scan
from head_landmarks.geometry import affine, rotation
from support import distances


@pytest.fixture
def uses(user):
    user.panel.uses_section.box.collapsed = False
    yield user.panel.uses_section
    user.panel.uses_section.box.collapsed = True


@pytest.fixture
def turned(head, tmp_path):
    turn = affine(rotation(np.array([0.3, 0.2, -0.4])), (20, 0, 50))
    save_scan(Scan.from_array(head.voxels, turn @ head.geometry.matrix), tmp_path / "turned.nrrd")
    return tmp_path / "turned.nrrd"


def test_a_measure_follows_the_drag(user, uses):
    def value():
        rows = range(uses.measures.rowCount)
        row = next(n for n in rows if uses.measures.item(n, 0).text() == "nasion-basion")
        return float(uses.measures.item(row, 1).text().split()[0])

    user.load()
    user.detect()
    user.choose("nasion")
    before, view, start = (
        value(),
        user.app.views["Yellow"],
        np.array(user.points["nasion"].position),
    )
    user.qtest.mousePress(view, user.Qt.MouseButton.LeftButton, pos=view.pixel_of(start))
    for mm in (4, 8):
        user.qtest.mouseMove(view, view.pixel_of(np.add(start, (0, mm, 0))))
    during = value()
    user.qtest.mouseRelease(view, user.Qt.MouseButton.LeftButton)
    assert during > before + 5


def test_straightening_is_a_transform_that_can_be_taken_back(user, uses, turned):
    volume = user.load(turned)
    parent = user.scene.AddNewNodeByClass("vtkMRMLLinearTransformNode")
    user.slicer.util.updateTransformMatrixFromArray(parent, affine(np.eye(3), (9, 0, 0)))
    volume.SetAndObserveTransformNodeID(parent.GetID())
    user.detect()
    before, stamp = user.points, volume.GetImageData().GetMTime()
    for _ in range(2):
        user.click(uses.buttons["straighten"])
    assert align(user.points).matrix == pytest.approx(np.eye(4), abs=0.01)
    assert volume.GetImageData().GetMTime() == stamp and volume.GetParentTransformNode() is parent
    assert not any(k.reviewed for k in user.points)
    straight = user.points
    user.detect()
    assert np.median(distances(user.points, straight)) < 0.3
    user.click(uses.buttons["put_back"])
    assert np.median(distances(user.points, before)) < 0.3


def test_registering_moves_only_the_chosen_scan(user, uses, turned, tmp_path, monkeypatch):
    user.load()
    user.detect()
    fixed, there = user.panel.state.points, user.points
    user.select_node(user.panel.detect_section.volume_selector, user.load(turned))
    user.detect()
    user.click(uses.buttons["register"])
    assert "stays in place" in user.status
    user.select_node(uses.fixed, fixed)
    user.click(uses.buttons["register"])
    assert np.median(distances(user.points, there)) < 0.4 and "nasion" in uses.residuals.plainText
    assert user.lists.world_points(fixed) == there

    from PySide6.QtWidgets import QFileDialog

    monkeypatch.setattr(QFileDialog, "getSaveFileName", lambda *_: (str(tmp_path / "out"), ""))
    user.click(uses.buttons["short_names"])
    user.click(uses.buttons["shapes"])
    assert read_landmarks(tmp_path / "out.mrk.json")["Ba"].state is State.FOUND
    assert (tmp_path / "out.txt").read_text().startswith("[individuals]\n2\n")
