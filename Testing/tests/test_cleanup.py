"""Copies of patients' voxels are deleted, also where a memory-mapped file can't be."""

import gc
import os
import shutil
from dataclasses import replace

import pytest

from head_landmarks import HeadLandmarksError, load_model
from head_landmarks.worker import Worker, tell
from head_landmarks_training.dataset import check_data
from head_landmarks_training.options import Options
from head_landmarks_training.preview import preview
from head_landmarks_training.progress import silently
from head_landmarks_training.training import train
from support import CHECKOUT, DEMO, DEMO_LABELS

pytestmark = pytest.mark.usefixtures("windows_deletion")


@pytest.fixture
def options(tmp_path):
    (data := tmp_path / "data").mkdir()
    shutil.copy(DEMO, data)
    shutil.copy(DEMO_LABELS, data)
    gc.disable()  # a lucky collection must not release the maps
    yield Options(data, tmp_path / "model", steps=1, from_scratch=True, device="cpu")
    gc.enable()


def test_finished_training_deletes_the_run_directory(options):
    model = train(options)
    assert len(model.atlas) == 22 and not options.workspace.exists()


@pytest.mark.parametrize(
    "changes", [{"mirror_pairs": [["nasion", "unknown"]]}, {"device": "cuda:99"}], ids=str
)
def test_refused_training_deletes_the_run_directory(options, changes):
    with pytest.raises(HeadLandmarksError, match=r"unknown|cuda:99"):
        train(replace(options, **changes))
    assert not options.workspace.exists()


def test_failed_deletion_is_reported_and_does_not_block_the_next_run(options, monkeypatch):
    unlink = os.unlink

    def refuse_arrays(path, **keywords):
        if str(path).endswith(".npy"):
            raise PermissionError(13, "Access is denied", path)
        unlink(path, **keywords)

    with monkeypatch.context() as patch:
        patch.setattr(os, "unlink", refuse_arrays)
        with pytest.raises(HeadLandmarksError, match=r"model\.training.*Access is denied"):
            train(options)
    first = load_model(options.output)
    assert train(replace(options, seed=1, overwrite=True)).identity != first.identity
    assert not options.workspace.exists()


@pytest.mark.parametrize("mirror_pairs", [None, [["nasion", "unknown"]]], ids=["usable", "refused"])
def test_data_check_deletes_its_cache(options, temporary_root, mirror_pairs):
    findings = check_data(replace(options, mirror_pairs=mirror_pairs))
    assert findings.usable == (mirror_pairs is None)
    assert not list(temporary_root.rglob("*.npy"))


def test_preview_deletes_its_cache(options, temporary_root):
    assert preview(options, silently)[0].startswith(b"\x89PNG")
    assert not list(temporary_root.rglob("*.npy"))


def test_cancelled_worker_leaves_no_temporary_files(options, temporary_root):
    worker = Worker(folders=[CHECKOUT / "HeadLandmarksTraining"])
    worker.submit(preview, options, tell)
    while not list(temporary_root.rglob("*.npy")):
        message = worker.poll(0.001)
        assert message is None or message.kind == "progress"
    worker.close()
    assert list(temporary_root.iterdir()) == []
