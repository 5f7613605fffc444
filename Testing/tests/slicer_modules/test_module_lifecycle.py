"""Reload, the self tests and keyboard shortcuts."""

import pytest

from head_landmarks import State

# From Slicer's user guide (user_interface.md), its main window and its Markups toolbar.
SLICER_SHORTCUTS = {
    *"BFGRTV[]{}+-",
    *(f"Ctrl+{key}" for key in "BCFGHOQSVWX012345`"),
    *(f"Ctrl+Shift+{key}" for key in ("A", "T", "Space")),
    *(
        modifier + key
        for modifier in ("", "Shift+")
        for key in ("Left", "Right", "Up", "Down", "Home", "End", "PgDown", "Ins")
    ),
}


def list_shortcut_keys(panel):
    shortcuts = panel.review_section.shortcuts + panel.queue_section.shortcuts
    return [shortcut.key.toString() for shortcut in shortcuts]


def test_shortcuts_differ_from_slicers(user):
    keys = list_shortcut_keys(user.panel)
    assert len(set(keys)) == len(keys) == 11
    assert not SLICER_SHORTCUTS & set(keys)


def test_slice_view_keeps_its_keys_and_ignores_ours(detected):
    view = detected.app.views["Red"]

    def press_changes_view(keys):
        nodes = view.node, view.logic.GetSliceCompositeNode()
        before = [node.GetMTime() for node in nodes]
        detected.qtest.keySequence(view, keys)
        return [node.GetMTime() for node in nodes] != before

    assert press_changes_view("B") and press_changes_view("F")
    detected.widget.exit()  # disables our shortcuts, so their keys reach the view
    assert not any(map(press_changes_view, list_shortcut_keys(detected.panel)))


def test_reload_keeps_the_review_working(detected):
    user, corrected = detected, detected.correct("nasion")
    user.slicer.util.reloadScriptedModule("HeadLandmarks")
    user.panel = user.app.panel.panel
    user.review = user.panel.review_section
    user.wait()
    assert user.review.table.rowCount == 22 and user.points["nasion"] == corrected
    user.choose("basion")
    user.press("C")
    assert user.points["basion"].state is State.CONFIRMED
    user.detect()
    assert user.status.startswith("20 found")


def test_reload_fills_the_training_selectors(detected):
    detected.app.open_module("HeadLandmarksTraining")
    detected.slicer.util.reloadScriptedModule("HeadLandmarksTraining")
    assert detected.app.panel.panel.data.points.node is detected.panel.state.points


@pytest.mark.parametrize("module", ["HeadLandmarks", "HeadLandmarksTraining"])
def test_self_test_passes_and_leaves_the_scene_unchanged(detected, module, capsys):
    def list_node_ids():
        return sorted(node.GetID() for node in detected.scene.GetNodes())

    detected.app.open_module(module)
    expected, volume = list_node_ids(), detected.panel.state.volume
    detected.slicer.selfTests[module]()
    assert "Test passed" in capsys.readouterr().out
    assert list_node_ids() == expected
    assert detected.app.views["Red"].logic.GetBackgroundLayer().GetVolumeNode() is volume
