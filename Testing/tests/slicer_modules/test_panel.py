"""The module's unchanged files in the test host, driven by mouse and keyboard events."""

import math
import shutil
import subprocess

import numpy as np
import pytest

from head_landmarks import HeadLandmarksError, State, read_landmarks
from head_landmarks.backends import likely_gpu
from head_landmarks.geometry import affine, apply
from head_landmarks_training.dataset import load_dataset
from head_landmarks_training.options import Options
from support import DEMO, HOST, distances, run


def test_the_host_is_as_strict_as_pythonqt(user):
    import qt

    button = qt.QPushButton("a")
    for mistake in (
        lambda: button.text(),
        lambda: qt.QPushButton(text="a"),
        lambda: setattr(button, "mine", 1),
        lambda: button.clicked.connect(print),
        lambda: button.connect("clicked(int)", print),
        lambda: user.slicer.getNode,
    ):
        with pytest.raises((TypeError, AttributeError, ValueError)):
            mistake()
    assert (button.text, qt.Qt.Checked) == ("a", 2)


def test_start_up_imports_nothing_heavy(tmp_path):
    script = tmp_path / "check.py"
    script.write_text(
        "import sys, slicer\n"
        "wrong = 'head_landmarks' in sys.modules or 'HeadLandmarks' not in sys.modules\n"
        "slicer.util.exit(int(wrong))"
    )
    assert run("--python-script", script, program=HOST).returncode == 0


def test_one_click_detects(detected, found):
    assert distances(detected.points, found).max() < 0.01
    assert detected.review.table.rowCount == 22
    assert detected.status.startswith("22 found")


def test_a_row_centres_the_views_and_borrows_the_window(detected):
    display = detected.panel.state.volume.GetDisplayNode()
    display.SetAutoWindowLevel(False)
    display.SetWindowLevel(555, 55)
    for name, window in (("nasion", 1800), ("pineal_gland", 80)):
        detected.choose(name)
        assert detected.get_shown_window()[0] == window
        for view in ("Red", "Green", "Yellow"):
            centre = detected.app.views[view].node.GetSliceToRAS().MultiplyPoint([0, 0, 0, 1])[:3]
            assert math.dist(centre, detected.points[name].position) < 0.01
    assert "third ventricle" in detected.review.definition.text
    detected.widget.exit()
    assert detected.get_shown_window() == (555, 55)
    assert detected.panel.state.volume.GetDisplayNode() is display
    detected.widget.enter()


def test_drag_undo_redo_and_detect_again(detected):
    user, before = detected, detected.points
    user.choose("nasion")
    user.click_at(before["pituitary_base"].position)
    assert user.panel.state.chosen.name == "pituitary_base"
    assert user.points == before

    corrected = user.correct("nasion")
    assert corrected.moved == pytest.approx(6, abs=1)
    assert user.state_of("nasion") == f"corrected by {corrected.moved:.1f} mm"
    user.press("Ctrl+Z")
    assert user.points == before
    user.press("Ctrl+Shift+Z")
    user.choose("basion")
    user.press("C")
    user.choose("opisthion")
    user.press("O")
    user.detect()
    assert user.points["nasion"] == corrected
    assert (user.points["basion"].position, user.state_of("basion")) == (
        before["basion"].position,
        "confirmed",
    )
    assert user.state_of("opisthion") == "outside"
    user.choose("nasion")
    user.press("D")
    assert user.points["nasion"] == before["nasion"]


@pytest.mark.skipif(
    not shutil.which("xdotool") or not shutil.which("Xvfb"), reason="needs xdotool and Xvfb"
)
def test_a_drag_through_the_x_server(detected):
    detected.choose("nasion")
    view, start = detected.app.views["Yellow"], np.array(detected.points["nasion"].position)
    first, last = (
        view.mapToGlobal(view.pixel_of(p)).toTuple() for p in (start, start + np.array([0, 0, 8]))
    )
    for words in (
        ["mousemove", *first],
        ["mousedown", 1],
        ["mousemove", *last],
        ["mouseup", 1],
        ["mousemove", 1590, 1090],
    ):
        subprocess.run(["xdotool", *map(str, words)], check=True)
        detected.qtest.qWait(150)
    assert detected.points["nasion"].moved == pytest.approx(8, abs=1)


def test_walking_from_the_least_sure(detected):
    doubts = []
    detected.press("N")
    for _ in range(22):
        doubts.append(detected.panel.state.chosen.doubt)
        detected.press("C")
    assert doubts == sorted(doubts, reverse=True)
    assert detected.points.summary() == "22 confirmed"
    assert detected.status == "Every point is reviewed."


def test_placing_and_giving_up(detected):
    user, before = detected, detected.points
    user.choose("basion")
    user.press("U")
    assert user.state_of("basion") == "can't see"
    user.choose("nasion")
    user.press("P")
    user.choose("dens_tip")
    assert user.points["nasion"] == before["nasion"]
    user.choose("basion")
    user.press("P")
    user.click_at((0, -20, -20))
    assert user.points["basion"].state is State.CORRECTED
    assert math.dist(user.points["basion"].position, (0, -20, -20)) < 1.5

    user.qtest.keyClicks(user.review.new_name._native, "<b>sella")
    user.click(user.review.buttons["add"])
    user.click_at((0, -15, 8))
    user.press("Shift+C")
    user.detect()
    assert user.points.summary() == "1 corrected, 21 confirmed, 1 placed"
    assert math.dist(user.points["<b>sella"].position, (0, -15, 8)) < 1.5


def test_a_blind_reading(detected):
    user, detections = detected, detected.panel.state.points
    user.click(user.panel.detect_section.by_hand_button)
    assert not user.list_shown_displays(detections)
    assert "globe" in user.review.definition.text
    user.click_at((0, 30, 6))
    user.press("O")
    user.click_at((0, 0, 30))
    assert [k.state for k in user.points][:4] == [
        State.PLACED,
        State.OUTSIDE,
        State.PLACED,
        State.NOT_PLACED,
    ]
    by_hand = user.panel.state.points
    user.detect()
    assert user.panel.state.points is detections and user.list_shown_displays(detections)
    assert user.lists.read_points(by_hand).summary() == "1 outside, 2 placed, 19 not placed"


def test_edits_in_the_markups_module(detected):
    user, node, before = detected, detected.panel.state.points, detected.points
    node.SetNthControlPointLabel(user.row("nasion"), "N")
    node.SetNthControlPointPosition(user.row("basion"), 0, -39, -30)
    node.SwapControlPoints(user.row("N"), 0)
    node.RemoveNthControlPoint(user.row("porion_L"))
    assert (user.state_of("porion_L"), user.state_of("N")) == ("not placed", "found")
    user.choose("N")
    assert "frontonasal" in user.review.definition.text
    user.detect()
    assert (len(user.points), user.points[0].name) == (22, "N")
    assert math.dist(user.points["N"].position, before["nasion"].position) < 0.5
    assert user.points["basion"].position == (0, -39, -30)
    assert user.state_of("porion_L") == "found"


def assert_same(after, before):
    assert [(k.name, k.state, k.detection) for k in after] == [
        (k.name, k.state, k.detection) for k in before
    ]
    assert distances(after, before).max() < 1e-3


def test_a_scene_with_two_scans_reopens(detected, tmp_path):
    user = detected
    user.correct("nasion")
    user.choose("basion")
    user.press("O")
    first = user.points
    second = user.load(shutil.copy(DEMO, tmp_path / "second.nii.gz"))
    user.select_node(user.panel.detect_section.volume_selector, second)
    assert user.review.table.rowCount == 0
    user.detect()
    assert user.scene.WriteToMRB(str(tmp_path / "scene.mrb"))
    user.scene.Clear()
    assert user.review.table.rowCount == 0
    assert user.scene.ReadFromMRB(str(tmp_path / "scene.mrb"))
    user.wait()
    assert (user.panel.state.volume.GetName(), user.points.summary()) == ("second", "22 found")
    user.select_node(
        user.panel.detect_section.volume_selector, user.slicer.util.getNode("mean_head")
    )
    assert_same(user.points, first)


@pytest.mark.parametrize("ending", [".mrk.json", ".fcsv"])
def test_files_pass_between_slicer_and_us(detected, tmp_path, ending, monkeypatch):
    user = detected
    user.correct("nasion")
    user.choose("basion")
    user.press("O")
    before = user.points
    kind = "Json" if ending == ".mrk.json" else "Fiducial"
    storage = user.scene.AddNewNodeByClass(f"vtkMRMLMarkups{kind}StorageNode")
    storage.SetFileName(str(tmp_path / f"slicer{ending}"))
    assert storage.WriteData(user.panel.state.points)
    assert_same(read_landmarks(tmp_path / f"slicer{ending}"), before)

    ours = tmp_path / f"ours{ending}"
    monkeypatch.setattr("PySide6.QtWidgets.QFileDialog.getSaveFileName", lambda *_: (str(ours), ""))
    user.click(user.review.buttons["export"])
    user.scene.Clear()
    user.load()
    user.slicer.modules.markups.logic().LoadMarkups(str(ours))
    user.wait()
    assert_same(user.points, before)


def test_linear_parents_and_a_shear(user, found):
    util = user.slicer.util
    volume, parent = user.load(), user.scene.AddNewNodeByClass("vtkMRMLTransformNode")
    moved = affine([[0, -1, 0], [1, 0, 0], [0, 0, 1]], [40, -500, 7])
    parent.SetMatrixTransformToParent(util.vtkMatrixFromArray(moved))
    volume.SetAndObserveTransformNodeID(parent.GetID())
    user.detect()
    assert distances(user.points, found, moved).mean() < 0.2

    own = user.scene.AddNewNodeByClass("vtkMRMLMarkupsFiducialNode")
    own.SetAndObserveTransformNodeID(parent.GetID())
    assert user.logic.detect(volume, own) is own
    assert distances(user.lists.read_points(own), found).mean() < 0.2

    volume.SetAndObserveTransformNodeID(None)
    voxels = util.arrayFromVolume(volume)
    sheared = np.full(
        (len(voxels), voxels.shape[1] + len(voxels), voxels.shape[2]), -1000, np.int16
    )
    for k, plane in enumerate(voxels):
        sheared[k, k : k + len(plane)] = plane
    matrix = util.vtkMatrixFromArray(np.eye(4))
    volume.GetIJKToRASMatrix(matrix)
    matrix = util.arrayFromVTKMatrix(matrix) @ affine([[1, 0, 0], [0, 1, -1], [0, 0, 1]])
    volume.SetIJKToRASMatrix(util.vtkMatrixFromArray(matrix))
    util.updateVolumeFromArray(volume, sheared)
    user.detect()
    assert distances(user.points, found).mean() < 0.3


@pytest.mark.parametrize("direction", ["ToParent", "FromParent"])
def test_a_grid_transform(user, found, direction):
    import vtk
    from vtk.util.numpy_support import numpy_to_vtk

    from head_landmarks.regions import lattice

    nodes = apply(affine(20 * np.eye(3)[::-1], -200), lattice((21, 21, 21))).astype(float)
    shifts = 3 * np.sin(nodes[:, [2, 0, 1]] / 60) + [15, 0, -10]
    grid, transform = vtk.vtkImageData(), user.slicer.vtkOrientedGridTransform()
    grid.SetDimensions(21, 21, 21)
    grid.SetOrigin(-200, -200, -200)
    grid.SetSpacing(20, 20, 20)
    grid.GetPointData().SetScalars(numpy_to_vtk(np.ascontiguousarray(shifts), True))
    transform.SetDisplacementGridData(grid)
    parent = user.scene.AddNewNodeByClass("vtkMRMLGridTransformNode")
    getattr(parent, f"SetAndObserveTransform{direction}")(transform)
    user.load().SetAndObserveTransformNodeID(parent.GetID())
    user.detect()
    expected = [k.mapped(parent.GetTransformToParent().TransformPoint) for k in found]
    assert distances(user.points, expected).mean() < 0.7


@pytest.mark.parametrize("event", ["cancel", "close the scene", "remove the volume"])
def test_an_interrupted_run_is_harmless(user, event):
    volume = user.load()
    user.detect(wait=False)
    for _ in range(3):
        user.panel.runner._advance()
    assert user.panel.runner.busy
    if event == "cancel":
        user.click(user.panel.runner.cancel_button)
    else:
        user.scene.Clear() if event == "close the scene" else user.scene.RemoveNode(volume)
    user.wait()
    assert user.lists.all_lists() == []
    user.load()
    user.detect()
    assert len(user.points) == 22


def test_other_images_are_refused_in_words(user):
    volume = user.load()
    user.slicer.util.updateVolumeFromArray(
        volume, np.abs(user.slicer.util.arrayFromVolume(volume) + 1000) // 7
    )
    user.detect()
    assert "MRI" in user.status
    label_map = user.scene.AddNewNodeByClass("vtkMRMLLabelMapVolumeNode")
    label_map.SetAndObserveImageData(volume.GetImageData())
    with pytest.raises(HeadLandmarksError, match="label map"):
        user.logic.detect(label_map)
    assert user.lists.all_lists() == []


def test_the_cpu_finishes_without_a_gpu(user):
    if likely_gpu():
        pytest.skip("this machine has a GPU")
    user.load()
    user.panel.device.currentIndex = 2
    user.detect()
    assert "22 found" in user.status and "The CPU finished" in user.status


def test_overlays_come_and_go(detected):
    show, find = detected.panel.show_section, detected.scene.GetFirstNodeByName
    detected.choose("nasion")
    for box in (show.skull, show.heatmap, show.atlas):
        detected.click(box)
    assert find("HeadLandmarks skull").GetPolyData().GetNumberOfPoints() > 10_000
    bounds = [0.0] * 6
    find("HeadLandmarks heatmap").GetRASBounds(bounds)
    assert math.dist(np.reshape(bounds, (3, 2)).mean(1), detected.points["nasion"].position) < 4
    expected = detected.slicer.util.arrayFromMarkupsControlPoints(find("HeadLandmarks atlas"))
    assert np.abs(expected - [k.position for k in detected.points]).max() < 5
    for box in (show.skull, show.heatmap, show.atlas):
        detected.click(box)
    assert [find(f"HeadLandmarks {role}") for role in ("skull", "heatmap", "atlas")] == [None] * 3


def test_a_batch_is_reviewed_and_becomes_training_data(user, tmp_path, head):
    from dicom_writing import slices, write

    scans, out = tmp_path / "scans", tmp_path / "out"
    write(scans / "thick", slices(head, np.cumsum([3, 7] * 15) - 70))
    shutil.copy(DEMO, scans / "a.nii.gz")
    batch, queue = user.panel.batch_section, user.panel.queue_section
    batch.input.currentPath, batch.output.currentPath = str(scans), str(out)
    batch.box.collapsed = False
    user.wait()
    user.click(batch.run_button)
    assert user.status == "Batch finished: 2 detected."
    user.click(queue.open_button)
    first, second = (out / f"{record.name}.mrk.json" for record in queue.queue.records)
    assert read_landmarks(first).doubt >= read_landmarks(second).doubt

    corrected = user.correct("nasion")
    assert read_landmarks(first)["nasion"].position == pytest.approx(corrected.position)
    user.press("Shift+N")
    assert "Case 2 of 2" in queue.place.text and len(user.lists.all_lists()) == 1
    user.press("Shift+C")
    user.press("Shift+B")
    assert user.state_of("nasion").startswith("corrected")
    data = load_dataset(Options(out, out, holdout=0), tmp_path / "cache", lambda progress: None)
    assert sorted(case.placed.sum() for case in data.training) == [1, 22]

    theirs = first.read_text().replace("basion", "Ba")
    first.write_text(theirs)
    user.correct("glabella")
    assert first.read_text() == theirs
    spare = user.status.rpartition(" are in ")[2].removesuffix(".")
    assert read_landmarks(spare)["glabella"].state is State.CORRECTED


def test_the_host_takes_a_screenshot(application, tmp_path):
    result = run(DEMO, "--screenshot", tmp_path / "panel.png", program=HOST)
    assert (result.returncode, "22 found" in result.stdout) == (0, True)
    assert (tmp_path / "panel.png").stat().st_size > 50_000
