"""Slicer sends no event before it saves, so a scene must be right to save at any moment."""

import json
import math
import shutil
import zipfile

import pytest

from head_landmarks import State
from support import DEMO, distances


@pytest.fixture
def reopen_scene(user, tmp_path):
    def reopen():
        """Save, and load while another module is current. Return the bundle's member names."""
        path = tmp_path / "scene.mrb"
        assert user.scene.WriteToMRB(str(path))
        user.app.open_module("HeadLandmarksTraining")
        user.scene.Clear()
        assert user.scene.ReadFromMRB(str(path))
        user.wait()
        with zipfile.ZipFile(path) as bundle:
            return sorted(name.rpartition("/")[2] for name in bundle.namelist() if name[-1] != "/")

    return reopen


def set_window(volume, window, level):
    volume.GetDisplayNode().SetAutoWindowLevel(False)
    volume.GetDisplayNode().SetWindowLevel(window, level)


def test_saving_during_placement_keeps_the_point(detected, reopen_scene):
    user, expected = detected, detected.points
    user.choose("nasion")
    user.press("P")
    view = user.app.views["Yellow"]
    user.qtest.mouseMove(view, view.pixel_of((0, 0, 0)))
    assert reopen_scene() == ["mean_head.nrrd", "mean_head_landmarks.mrk.json", "scene.mrml"]
    assert user.points["nasion"].state is State.FOUND and not user.points["nasion"].reviewed
    assert distances(user.points, expected).max() < 1e-3
    interaction = user.app.logic.GetInteractionNode()
    assert interaction.GetCurrentInteractionMode() == interaction.ViewTransform


def test_saving_keeps_the_users_window(detected, reopen_scene):
    set_window(detected.panel.state.volume, 555, 55)
    detected.choose("pineal_gland")
    assert detected.get_shown_window() == (80, 40)
    reopen_scene()
    assert detected.get_shown_window() == (555, 55)
    assert detected.slicer.util.getNode("mean_head").GetNumberOfDisplayNodes() == 1


def test_saving_keeps_an_automatic_window(detected, reopen_scene):
    detected.choose("pineal_gland")
    reopen_scene()
    assert detected.slicer.util.getNode("mean_head").GetDisplayNode().GetAutoWindowLevel()


def test_display_changes_during_review_are_saved(detected, reopen_scene):
    volume = detected.panel.state.volume
    detected.choose("pineal_gland")
    set_window(volume, 333, 33)
    detected.choose("nasion")
    volume.GetDisplayNode().SetInterpolate(False)
    volume.GetDisplayNode().SetAndObserveColorNodeID("vtkMRMLColorTableNodeOcean")
    assert detected.get_shown_window() == (1800, 400)
    reopen_scene()
    display = detected.slicer.util.getNode("mean_head").GetDisplayNode()
    assert detected.get_shown_window() == (333, 33)
    assert not display.GetInterpolate()
    assert display.GetColorNodeID() == "vtkMRMLColorTableNodeOcean"


def test_saving_with_overlays_keeps_labels_and_foreground(detected, reopen_scene, tmp_path):
    user, section = detected, detected.panel.show_section
    foreground = user.app.load_volume(shutil.copy(DEMO, tmp_path / "mr.nii.gz"), {"show": False})
    composite = user.app.views["Red"].logic.GetSliceCompositeNode()
    composite.SetForegroundVolumeID(foreground.GetID())
    composite.SetForegroundOpacity(0.2)
    user.choose("nasion")
    for check_box in (section.skull, section.heatmap, section.atlas):
        user.click(check_box)
    (display,) = user.list_shown_displays(user.panel.state.points)
    assert not display.GetPointLabelsVisibility()

    assert len(reopen_scene()) == 4
    (display,) = user.list_shown_displays(user.slicer.util.getNode("mean_head_landmarks"))
    assert display.GetPointLabelsVisibility()
    assert user.scene.GetNodeByID(composite.GetForegroundVolumeID()).GetName() == "mr"
    assert composite.GetForegroundOpacity() == pytest.approx(0.2)
    assert composite.GetNumberOfAdditionalLayers() == 0


def test_lists_hidden_for_review_are_saved_visible(detected, reopen_scene, tmp_path):
    user, detections = detected, detected.panel.state.points
    user.click(user.panel.detect_section.by_hand_button)
    assert not user.list_shown_displays(detections)
    storage = user.scene.AddNewNodeByClass("vtkMRMLMarkupsJsonStorageNode")
    storage.SetFileName(str(tmp_path / "points.mrk.json"))
    assert storage.WriteData(detections)
    (markups,) = json.loads((tmp_path / "points.mrk.json").read_text())["markups"]
    assert markups["display"]["visibility"]

    reopen_scene()
    (display,) = user.list_shown_displays(user.slicer.util.getNode("mean_head_landmarks"))
    assert display.GetViewNodeIDs() == ()


def test_list_with_hidden_labels_is_hidden_for_a_blind_reading(detected):
    detections = detected.panel.state.points
    detected.click(detected.panel.show_section.skull)
    detected.click(detected.panel.detect_section.by_hand_button)
    assert not detected.list_shown_displays(detections)


def test_importing_into_a_scene_with_the_same_node_ids(detected, tmp_path):
    set_window(detected.panel.state.volume, 555, 55)
    detected.choose("pineal_gland")
    assert detected.scene.WriteToMRB(str(tmp_path / "scene.mrb"))
    assert detected.scene.ReadFromMRB(str(tmp_path / "scene.mrb"), False)
    _, imported = detected.slicer.util.getNodesByClass("vtkMRMLScalarVolumeNode")
    assert imported.GetNumberOfDisplayNodes() == 1
    assert imported.GetDisplayNode().GetWindow() == 555


def test_other_modules_get_the_users_display_node(detected):
    user, points = detected, detected.panel.state.points
    user.click(user.panel.show_section.skull)
    user.choose("nasion")
    user.drag("nasion", (0, 6, 0))
    assert user.points["nasion"].state is State.CORRECTED
    user.app.open_module("HeadLandmarksTraining")
    assert user.list_shown_displays(points) == [points.GetDisplayNode()]


def test_leaving_the_module_removes_placement_and_window_nodes(detected):
    node_count = detected.scene.GetNumberOfNodes()
    detected.choose("nasion")
    detected.press("P")
    detected.click_at((0, 60, 0))
    detected.widget.exit()
    assert detected.scene.GetNumberOfNodes() == node_count
    assert detected.app.logic.GetInteractionNode().GetSaveWithScene()
    active_id = detected.app.logic.GetSelectionNode().GetActivePlaceNodeID()
    assert active_id == detected.panel.state.points.GetID()


@pytest.mark.parametrize("toggle_count", [1, 2])
def test_atlas_overlay_does_not_take_the_placement(detected, toggle_count):
    user = detected
    user.choose("nasion")
    user.press("P")
    for _ in range(toggle_count):
        user.click(user.panel.show_section.atlas)
    user.click_at((0, 60, 0))
    assert math.dist(user.points["nasion"].position, (0, 60, 0)) < 1.5
    assert user.lists.all_lists() == [user.panel.state.points]


def test_placement_beside_the_old_position_moves_the_point(detected):
    r, a, s = detected.points["nasion"].position
    detected.choose("nasion")
    detected.press("P")
    detected.click_at((r, a + 1.5, s))
    assert detected.points["nasion"].moved == pytest.approx(1.5, abs=0.8)
    assert detected.status == ""
