"""Which volume and point list the panels work on, as nodes are added and removed."""

import pytest
import SimpleITK

from head_landmarks import State
from support import DEMO

POINT_LIST = "vtkMRMLMarkupsFiducialNode"


@pytest.fixture
def mri_path(image, tmp_path):
    SimpleITK.WriteImage(SimpleITK.Abs(image + 1000) // 7, tmp_path / "MRBrainT1.nrrd")
    return tmp_path / "MRBrainT1.nrrd"


def add_unrelated_list(user):
    node = user.scene.AddNewNodeByClass(POINT_LIST, "screws")
    node.AddControlPoint([1, 2, 3], "screw")
    return node


def test_removing_the_list_does_not_select_its_neighbor(detected):
    user, unrelated = detected, add_unrelated_list(detected)
    user.scene.RemoveNode(user.panel.state.points)
    user.wait()
    assert user.panel.state.points is None
    assert user.panel.detect_section.list_selector.widget.currentNode() is None
    user.detect()
    assert unrelated.GetNumberOfControlPoints() == 1 and len(user.points) == 22


def test_next_volume_does_not_inherit_the_removed_volumes_list(detected, image, tmp_path):
    user, first_list = detected, detected.panel.state.points
    user.correct("nasion")
    expected = user.points
    user.scene.RemoveNode(user.panel.state.volume)
    SimpleITK.WriteImage(image + 3, tmp_path / "second.nrrd")
    user.load(tmp_path / "second.nrrd")
    user.detect()
    assert user.points["nasion"].state is State.FOUND
    assert user.lists.world_points(first_list) == expected
    assert not user.list_shown_displays(first_list)


def test_removing_the_fixed_list_stops_registration(detected):
    user, section = detected, detected.panel.uses_section
    fixed, _ = add_unrelated_list(user), add_unrelated_list(user)
    user.select_node(section.fixed, fixed)
    user.scene.RemoveNode(fixed)
    user.wait()
    assert section.fixed.widget.currentNode() is None
    section.buttons["register"].click()
    assert "stays in place" in user.status


def test_removing_the_list_stops_adding_training_data(detected, tmp_path):
    user, points = detected, detected.panel.state.points
    add_unrelated_list(user)
    user.panel = user.app.open_module("HeadLandmarksTraining").panel
    data = user.panel.data
    assert data.points.widget.currentNode() is points
    user.scene.RemoveNode(points)
    data.folder.currentPath = str(tmp_path)
    user.click(data.add_button)
    assert "point list" in user.status and list(tmp_path.iterdir()) == []


@pytest.mark.parametrize("order", ["CT MR open", "open CT MR", "open MR CT", "MR CT MR open"])
def test_ct_is_preselected_beside_an_mri(user, mri_path, order):
    user.app.open_module("HeadLandmarksTraining")
    for step in order.split():
        if step == "open":
            user.app.open_module("HeadLandmarks")
        else:
            user.load(DEMO if step == "CT" else mri_path)
    user.detect()
    assert user.status.startswith("22 found")
    shown = user.app.views["Red"].logic.GetBackgroundLayer().GetVolumeNode()
    assert shown is user.panel.state.volume


def test_a_selected_mri_stays_selected(user, mri_path):
    user.load()
    mri = user.load(mri_path)
    user.select_node(user.panel.detect_section.volume_selector, mri)
    user.app.open_module("HeadLandmarks")
    user.detect()
    assert user.panel.state.volume is mri and "MRI" in user.status


@pytest.mark.parametrize("module", ["HeadLandmarks", "HeadLandmarksTraining"])
def test_long_node_names_do_not_widen_the_panel(user, module):
    name = "301: HEAD ROUTINE WITHOUT CONTRAST 1.0 H60s AXIAL BONE"
    user.scene.AddNewNodeByClass("vtkMRMLScalarVolumeNode", name)
    user.scene.AddNewNodeByClass(POINT_LIST, f"{name}_landmarks")
    user.app.open_module(module)
    user.slicer.util.reloadScriptedModule(module)
    user.wait()
    assert user.app.panel.parent.sizeHint.width() <= 500
