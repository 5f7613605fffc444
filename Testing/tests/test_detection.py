import json
import shutil
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import SimpleITK
import torch

from head_landmarks import (
    HeadLandmarksError,
    Landmarks,
    NoHeadFound,
    Scan,
    State,
    backends,
    detect,
    load_model,
    read_landmarks,
)
from head_landmarks.atlas import fit_atlas
from head_landmarks.detection import analyse
from head_landmarks.geometry import affine
from head_landmarks.intensity import check_intensities
from head_landmarks.regions import Detections, lattice
from head_landmarks.settling import pulled
from head_landmarks.verdicts import judge
from head_landmarks_training.reslicing import any_rotation
from head_landmarks_training.scoring import score_scan, summarise
from support import DEMO, distances, run


def with_voxels(scan, voxels):
    return Scan(voxels, scan.geometry)


def test_demo_scan(found, labels):
    assert found.names == labels.names
    assert distances(found, labels).mean() < 1.2
    assert all(k.certainty > 0.5 and 0 < k.radius < 8 for k in found)
    assert found["porion_L"].position[0] < 0 < found["porion_R"].position[0]


def test_path_image_and_scan_agree_and_reuse_the_model(found, image):
    loads = backends.load_predictor.cache_info().misses
    assert detect(DEMO, device="cpu") == detect(str(DEMO), device="cpu") == found
    assert detect(image, device="cpu") == found
    assert backends.load_predictor.cache_info().misses == loads


@pytest.mark.parametrize("order", ["RAS", "SLA", "PIR"])
def test_any_axis_order(found, image, order):
    assert distances(detect(SimpleITK.DICOMOrient(image, order)), found).max() < 0.3


@pytest.mark.parametrize("seed", range(6))
def test_any_pose_and_left_stays_left(head, found, seed):
    moved = affine(any_rotation(np.random.default_rng(seed)), [300, -200, 1000])
    turned = detect(Scan.from_array(head.voxels, moved @ head.geometry.matrix))
    assert distances(turned, found, moved).mean() < 0.3


@pytest.mark.parametrize("air", [-2000, -3024, np.nan])
def test_padding_counts_as_air(head, found, air):
    padded = np.where(head.voxels <= -1000, air, head.voxels)
    assert distances(detect(with_voxels(head, padded)), found).max() < 0.01


@pytest.mark.parametrize(
    ("change", "within_mm"),
    [
        (lambda hu: (hu + 1024).astype(np.uint16), 0.001),
        (lambda hu: np.where(np.arange(hu.shape[2]) < 4, -2000, hu + 1024), 0.1),
        (lambda hu: np.clip(hu, -1000, 1000), 0.2),
        (lambda hu: np.clip(hu, -450, 1050), 1.5),
        (lambda hu: np.clip(hu, -20, 100), 1.5),
        (lambda hu: np.clip(hu, 0, 80).astype(np.uint8), 1.8),
        (lambda hu: (hu + 1000) * 1.15 - 1000, 1.0),
    ],
    ids=[
        "HU + 1024",
        "padded HU + 1024",
        "bone clipped",
        "bone window",
        "brain window",
        "narrow window",
        "cone beam",
    ],
)
def test_other_intensity_scales(head, found, change, within_mm):
    assert np.median(distances(detect(with_voxels(head, change(head.voxels))), found)) < within_mm


@pytest.mark.parametrize(
    "change",
    [
        lambda hu: (np.clip(hu, 0, 80) * 3.1875).astype(np.uint8),
        lambda hu: (hu > 200).astype(np.uint8),
        lambda hu: np.interp(hu, [-1000, -100, 20, 40, 300], [0, 900, 200, 500, 40]),
    ],
    ids=["bytes", "label map", "MRI-like"],
)
def test_other_values_are_refused_by_name(head, change):
    with pytest.raises(HeadLandmarksError, match="not Hounsfield units"):
        detect(with_voxels(head, change(head.voxels)))


def test_no_head(head):
    rng, shape = np.random.default_rng(0), head.voxels.shape
    radius = np.linalg.norm(lattice(shape)[:, 1:] - 70, axis=1).reshape(shape)
    tube = np.select([radius < 50, radius < 55], [30, 900], -1000)
    for voxels in (
        np.zeros(shape),
        rng.normal(0, 400, shape),
        np.where(radius < 55, 0, -1000),
        tube,
    ):
        with pytest.raises(NoHeadFound, match="no head found"):
            detect(with_voxels(head, voxels))
    with pytest.raises(NoHeadFound):
        detect(with_voxels(head, head.voxels[:25]))  # the neck and chin


def test_a_slab_keeps_every_slot(head, labels):
    matrix = head.geometry.matrix @ affine(np.eye(3), [62, 0, 0])
    slab = Scan.from_array(head.voxels[62:108], matrix)
    result = detect(slab)
    assert result.names == labels.names
    inside = [k for k in labels if slab.contains(np.array([k.position]))[0]]
    assert distances(result, inside).mean() < 1.5
    assert {k.name for k in result if k.state is State.OUTSIDE} == {
        "acanthion",
        "opisthion",
        "basion",
        "dens_tip",
    }
    assert result["basion"].position is None


@pytest.mark.parametrize("last", range(92, 104, 2))
def test_a_point_where_the_scan_ends_is_never_shown_as_found(head, labels, last):
    cut = Scan(head.voxels[:last], head.geometry)
    depths = cut.depth(np.array([k.position for k in labels]))
    assert depths.min() < 2
    for detected, depth in zip(detect(cut), depths, strict=True):
        assert depth > 0 or detected.state is not State.FOUND


@pytest.mark.parametrize(
    ("depth", "coarse", "placed"),
    [(-0.3, 1.0, True), (-1.5, 1.0, False), (0.4, 0.1, False), (1.8, 0.1, True)],
)
def test_the_less_sure_a_point_the_deeper_in_the_scan_it_must_lie(head, depth, coarse, placed):
    model = load_model()
    trace, n = analyse(head, model, "cpu").trace, model.landmark_set.names.index("eye_top_L")
    trace.coarse.found.certainty[n] = coarse
    beyond_last = head.geometry.to_index(trace.positions)[n, 0] + depth / head.spacing[0] + 0.5
    matrix = head.geometry.matrix @ affine(np.eye(3), [beyond_last % 1, 0, 0])
    cut = Scan.from_array(head.voxels[: int(beyond_last)], matrix)
    verdict = judge(trace, check_intensities(cut), model, "")[n]
    assert verdict.state is (State.DOUBTFUL if placed else State.OUTSIDE)
    assert not placed or cut.contains(np.array([verdict.position]))[0]


def test_only_a_near_guess_draws_a_point_that_was_seen():
    guess = np.outer([2, 20, 20], [1.0, 0, 0])
    found = Detections(np.zeros((3, 3)), np.array([0.7, 0.7, 0.1]), np.ones(3))
    near, far, unseen = pulled(load_model(), found, guess)[:, 0]
    assert near > 0.4 and far < 0.1 and unseen == 20


def test_a_model_folder_of_version_1_opens_whole(tmp_path, head, labels):
    stored = Path(__file__).with_name("stored") / "model-1.json"
    folder = shutil.copytree(load_model().folder, tmp_path / "model")
    shutil.copyfile(stored, folder / "model.json")
    model, manifest = load_model(folder), json.loads(stored.read_bytes())
    assert all(model.shares[:, :-1, axis].tolist() == manifest["shares"] for axis in range(3))
    assert not model.shares[:, -1].any()
    assert model.calibration.coefficients == manifest["calibration"]["coefficients"]
    assert distances(detect(head, model=model), labels).mean() < 1.2


def test_a_model_folder_of_version_2_opens_whole(model_copy, head, labels):
    stored = Path(__file__).with_name("stored") / "model-2.json"
    shutil.copyfile(stored, model_copy / "model.json")
    model = load_model(model_copy)
    assert distances(detect(head, model=model), labels).mean() < 1.2
    model.write_manifest()
    added = {"format_version": 3, "thin_odds": 1.0}
    written = json.loads((model_copy / "model.json").read_bytes())
    assert written == json.loads(stored.read_bytes()) | added


@pytest.mark.parametrize(("every", "favoured"), [(1, True), (3, False)])
def test_the_last_look_counts_more_on_thin_slices(head, every, favoured):
    scan = Scan.from_array(head.voxels[::every], head.geometry.matrix @ np.diag([every, 1, 1, 1]))
    plain, keen = (
        np.linalg.norm(trace.positions - trace.looks[-1].positions, axis=1).mean()
        for odds in (1, 4)
        for trace in [analyse(scan, replace(load_model(), thin_odds=odds), "cpu").trace]
    )
    assert keen < 0.6 * plain if favoured else keen == plain


def test_a_head_on_a_long_body(head, found):
    body = np.concatenate([np.repeat(head.voxels[15:16], 900, 0), head.voxels])
    scan = Scan.from_array(body, head.geometry.matrix @ affine(np.eye(3), [-900, 0, 0]))
    assert np.shares_memory(scan.voxels, body)
    assert distances(detect(scan), found).mean() < 0.2


def test_anchors_come_back_unmoved(head, found):
    nasion = tuple(np.add(found["nasion"].position, 3).tolist())
    assert detect(head, anchors={"nasion": nasion})["nasion"].position == nasion
    corrected = replace(found["nasion"], position=nasion, state=State.CORRECTED, reviewed=True)
    assert detect(head, anchors=Landmarks([corrected]))["nasion"] == corrected
    with pytest.raises(HeadLandmarksError, match="nose"):
        detect(head, anchors={"nose": nasion})


def test_anchors_pull_the_atlas_fit(head, found):
    model, face = load_model(), ("nasion", "glabella", "acanthion")
    anchors = {name: np.add(found[name].position, [0, 5, 0]) for name in face}
    free, held = (analyse(head, model, "cpu", a).trace.fine.fit.expected for a in (None, anchors))
    assert (held - free)[model.landmark_set.names.index("nasion"), 1] > 1


def test_a_correction_moves_its_doubtful_neighbours_and_no_sure_point(head, found):
    model = load_model()
    unsure = replace(model, calibration=replace(model.calibration, doubtful_mm=0))
    anchors = {"eye_centre_L": np.add(found["eye_centre_L"].position, [0, 0, 4])}
    sure, doubtful = (detect(head, model=m, anchors=anchors) for m in (model, unsure))
    for name in ("eye_top_L", "eye_centre_R"):
        assert abs(sure[name].position[2] - found[name].position[2]) < 0.5
        assert doubtful[name].position[2] > found[name].position[2] + 0.8


def test_a_few_wild_points_do_not_spoil_the_atlas_fit():
    atlas = load_model().atlas
    points = atlas + np.isin(np.arange(22), [8, 10, 11])[:, None] * np.array([0, 0, -270])
    assert fit_atlas(atlas, points, np.ones(22), 12).expected == pytest.approx(atlas, abs=0.01)


@pytest.mark.parametrize("device", ["torch-cpu", "cuda", "mps"])
def test_torch_and_onnxruntime_agree(head, found, device):
    if not {"cuda": torch.cuda.is_available(), "mps": torch.backends.mps.is_available()}.get(
        device, True
    ):
        pytest.skip(f"this machine has no {device} device")
    apart = distances(detect(head, device=device), found)
    assert apart.mean() < 0.05
    assert apart.max() < 0.2  # the CPU's networks compute in 8 bits


def test_detection_needs_no_torch():
    code = "import sys; sys.modules['torch'] = None; "
    code += "import head_landmarks as h; print(h.detect(sys.argv[1]))"
    assert "22 found" in run("-c", code, DEMO, program=[sys.executable]).stdout


def test_the_cpu_finishes_when_the_gpu_fails(head, found, monkeypatch):
    def out_of_memory(*_, **__):
        raise torch.OutOfMemoryError("out of memory")

    monkeypatch.setattr(torch.nn.Conv3d, "forward", out_of_memory)
    analysis = analyse(head, load_model(), "torch-cpu", cpu_may_finish=True)
    assert analysis.landmarks == found
    assert "out of memory" in analysis.note
    with pytest.raises(HeadLandmarksError, match="out of memory"):
        detect(head, device="torch-cpu")


@pytest.fixture
def model_copy(tmp_path):
    return shutil.copytree(load_model().folder, tmp_path / "model")


def test_a_model_folder_never_unpickles(head, model_copy):
    stored = dict(np.load(model_copy / "weights.npz"))
    np.savez(model_copy / "weights.npz", **{name: np.array([print], object) for name in stored})
    with pytest.raises(HeadLandmarksError, match="allow_pickle"):
        detect(head, model=model_copy, device="torch-cpu")


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("model.json", json.dumps({"format_version": 99}), "newer"),
        ("model.json", "{", "damaged"),
        ("fine.onnx", "junk", "damaged"),
        ("coarse.onnx", None, "not a model folder"),
    ],
)
def test_bad_model_folders(head, model_copy, name, content, cause):
    (model_copy / name).unlink()
    if content:
        (model_copy / name).write_text(content)
    with pytest.raises(HeadLandmarksError, match=cause):
        detect(head, model=model_copy, device="cpu")


def test_clinical_accuracy(shared):
    scores = []
    for name in ("cq500_181", "cq500_295", "cq500_412", "dcmqa_ge", "dicom2stl"):
        detections = detect(shared / f"corpus/validation/{name}.nii.gz")
        labels = read_landmarks(shared / f"corpus/validation/{name}.mrk.json")
        # The corpus also labels landmarks that the bundled model doesn't have.
        scores.append(score_scan(detections, Landmarks(k for k in labels if k.name in detections)))
    figures = summarise(scores)
    assert figures["scans"] == 5
    assert figures["mean_mm"] <= 1.5
    assert figures["percent_over_4_mm"] <= 4


def test_real_mri_is_refused(shared):
    for scan in (shared / "samples/mri").glob("*.nii.gz"):
        with pytest.raises(HeadLandmarksError, match="MRI"):
            detect(scan)
