"""The copy of a volume that the worker maps is released, so that Windows can replace it."""

import shutil

import numpy as np
import pytest

from head_landmarks.worker import Worker
from support import DEMO, run
from windows_files import list_mapped_files

pytestmark = pytest.mark.usefixtures("windows_deletion")


def list_shared_files():
    from HeadLandmarksLib.detector import shared_detector

    return list(shared_detector().scratch.iterdir())


@pytest.mark.parametrize("outcome", ["22 found", "No head found"])
def test_worker_releases_the_voxels(user, outcome):
    volume = user.load()
    if outcome != "22 found":
        water = np.pad(np.zeros((90, 90, 90), np.int16), 9, constant_values=-1000)
        user.slicer.util.updateVolumeFromArray(volume, water)
    user.detect()
    assert user.status.startswith(outcome)
    (path,) = list_shared_files()
    assert str(path) not in list_mapped_files()


def test_closing_the_scene_during_detection_deletes_the_voxels(user, monkeypatch):
    submit = Worker.submit

    def map_and_block(worker, function, path, *arguments):
        code = f"import numpy, time; voxels = numpy.load({str(path)!r}, 'r'); time.sleep(60)"
        submit(worker, exec, code, {})

    monkeypatch.setattr(Worker, "submit", map_and_block)
    user.load()
    user.detect(wait=False)
    while not any(str(path) in list_mapped_files() for path in list_shared_files()):
        assert user.panel.runner.busy
        user.panel.runner._advance()
    user.scene.Clear()
    assert list_shared_files() == []


def test_review_queue_leaves_no_copy_of_a_case(user, tmp_path):
    scan = shutil.copy(DEMO, tmp_path / "M\udcfcller.nii.gz")  # a Latin-1 name, which VTK refuses
    assert run("detect", scan, "-o", tmp_path / "out").returncode == 0
    user.panel.queue_section.folder.currentPath = str(tmp_path / "out")
    user.panel.queue_section.open_button.click()
    user.wait()
    assert len(user.points) == 22 and list_shared_files() == []
