import shutil
from dataclasses import replace

import numpy as np
import pytest
import SimpleITK
import torch

from head_landmarks import HeadLandmarksError, Landmarks, State, detect, load_model
from head_landmarks.atlas import shape_steps
from head_landmarks.backends import load_torch_network
from head_landmarks.geometry import affine, apply, rotation
from head_landmarks.intensity import HounsfieldScan, check_intensities
from head_landmarks.networks import build_network
from head_landmarks.regions import Detections, centred_grid, lattice
from head_landmarks.scan import Scan
from head_landmarks.settling import move, steps_toward
from head_landmarks_training import drawn_ears
from head_landmarks_training.atlas_building import build_atlas, shape_variation, sweep_d_atlas
from head_landmarks_training.augmentation import augmented_view
from head_landmarks_training.blending import fit_shares
from head_landmarks_training.calibrating import Observation, calibrate
from head_landmarks_training.cases import Case, targets
from head_landmarks_training.fast_lessons import CoarseLesson, FineLesson
from head_landmarks_training.label_bias import measure_bias
from head_landmarks_training.options import Options
from head_landmarks_training.training import train
from support import DEMO, distances, run


@pytest.fixture(scope="module")
def data(tmp_path_factory, image, labels):
    folder = tmp_path_factory.mktemp("data")
    for n in range(4):
        scan = image if n == 0 else image[:, :, ::2] + n
        SimpleITK.WriteImage(
            SimpleITK.Clamp(scan, lowerBound=-20, upperBound=100) if n == 1 else scan,
            str(folder / f"{n}.nrrd"),
        )
        labels.save(folder / f"{n}{('.mrk.json', '.fcsv', '.csv')[n % 3]}")
    return folder


def test_a_stopped_run_carries_on_to_the_same_model(data, tmp_path):
    def stop(progress):
        if (progress.stage, progress.step) == ("fine", 2):
            raise KeyboardInterrupt

    options = Options(data, tmp_path / "a", steps=4, from_scratch=True, device="cpu")
    unbroken = train(replace(options, output=tmp_path / "b"))
    with pytest.MonkeyPatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr("head_landmarks_training.fitting.CHECKPOINT_SECONDS", 0)
        train(options, stop)
    with pytest.raises(HeadLandmarksError, match="unfinished run"):
        train(replace(options, seed=1))
    steps = []
    assert (
        train(options, lambda p: steps.append(p.step) if p.step else None).identity
        == unbroken.identity
    )
    assert steps == [3, 4]
    assert sorted(path.name for path in tmp_path.iterdir()) == ["a", "b"]
    assert "Not calibrated" in (unbroken.folder / "README.md").read_text()


def test_the_command_trains_a_model_that_detects(data, tmp_path, labels):
    assert run("train", data, "-o", tmp_path / "m", "--steps", "3").returncode == 0
    assert distances(detect(DEMO, model=tmp_path / "m"), labels).mean() < 2
    assert "non-commercial" in (tmp_path / "m/README.md").read_text()
    again = run("train", data, "-o", tmp_path / "m", "--steps", "3")
    assert (again.returncode, "--overwrite" in again.stderr) == (1, True)


def test_bad_data_stops_the_run(data, tmp_path):
    def fails(cause, **options):
        with pytest.raises(HeadLandmarksError, match=cause):
            train(Options(**{"data": data, "output": tmp_path / "m", "steps": 1} | options))

    fails("no such folder", data=tmp_path / "absent")
    fails("not a model folder", output=data, overwrite=True)
    broken = shutil.copytree(data, tmp_path / "broken")
    (broken / "2.nrrd").write_text("junk")
    fails(r"2\.nrrd", data=broken)


def test_only_reviewed_points_teach(found):
    reviewed = replace(found[0], state=State.CONFIRMED, reviewed=True)
    outside = replace(found[1], position=None, state=State.OUTSIDE, reviewed=True)
    points, absent = targets(Landmarks([reviewed, outside, found[2]]), found.names[:4])
    assert np.isnan(points[:, 0]).tolist() == [False, True, True, True]
    assert absent.tolist() == [False, True, False, False]


def test_atlas_and_sweep():
    model, rng = load_model(), np.random.default_rng(0)
    cases, found = [], []
    for n in range(30):
        points = apply(affine(rotation(rng.normal(0, 0.1, 3)), rng.normal(0, 200, 3)), model.atlas)
        seen = points + rng.normal(0, 1, (22, 3)) + 14 * (np.arange(22) == n % 22)[:, None]
        found.append(Detections(seen, np.ones(22), np.ones(22)))
        points[n % 22] = np.nan
        cases.append(Case(str(n), None, points, np.zeros(22, bool)))
    atlas = build_atlas(cases, model.landmark_set)
    assert np.abs(atlas - model.atlas).max() < 3
    assert atlas * [-1, 1, 1] == pytest.approx(atlas[model.landmark_set.partner])
    sweep = sweep_d_atlas(cases, found, atlas, 0.5)
    assert sweep[10.0] < 0.7 * sweep[28.0]


def test_labels_follow_the_augmentation():
    point = np.array([[31.0, 28.5, 33.2]])
    ball = 2000 * np.exp(-((lattice((64,) * 3) - point) ** 2).sum(1) / 18).reshape(64, 64, 64)
    case = Case("ball", HounsfieldScan(Scan.from_array(ball, np.eye(4))), point, np.zeros(1, bool))
    misses = []
    for seed in range(30):
        rng = np.random.default_rng(seed)
        grid = centred_grid(1.5 * rotation(rng.normal(size=3)), point[0] + 4, (24,) * 3)
        view = augmented_view(case, grid, (24,) * 3, np.eye(3), rng, warp_mm=1.5, cut_share=0)
        heat = np.maximum(view.hu - 0.6 * view.hu.max(), 0).ravel()
        misses.append(np.linalg.norm(heat @ lattice((24,) * 3) / heat.sum() - view.cells[0]))
    assert np.nanmedian(misses) < 0.15


def test_calibration_holds_nine_in_ten():
    def observation(seed):
        rng = np.random.default_rng(seed)
        spread = rng.uniform(0, 1.5, 3000)
        signs = {"constant": np.ones(3000), "spread": spread, "idle": rng.random(3000)}
        misses = np.exp(spread)[:, None] * rng.normal(size=(3000, 3))
        none = np.zeros((3000, 0, 3))
        return Observation(signs, misses, none, np.zeros(3000, int), none[..., 0])

    calibration = calibrate([observation(0), observation(2)])
    signs, errors = observation(1).signs, np.linalg.norm(observation(1).misses, axis=1)
    assert np.mean(errors < calibration.radii(signs)) == pytest.approx(0.9, abs=0.02)
    assert calibration.coefficients["spread"] == pytest.approx(1, abs=0.1)
    unheard_of = calibration.radii(signs | {"spread": np.full(3000, -5.0)})
    assert unheard_of.min() > 0.95 * calibration.radii(signs).min()


def test_each_landmark_steps_toward_its_best_estimate_along_each_axis():
    rng, landmarks = np.random.default_rng(0), np.arange(30) % 3
    best = np.array([[0, 1, 1], [1, 0, 1], [1, 0, 1]])
    good = best[:, None] == np.arange(2)[:, None]

    def scan():
        misses = rng.normal(0, 3, (30, 3))
        noise = np.where(good[landmarks], 0.5, 5) * rng.normal(size=(30, 2, 3))
        return Observation({}, misses, misses[:, None] + noise, landmarks, np.zeros((30, 2)))

    shares = fit_shares([scan() for _ in range(60)], np.array([0, 1, 1]))
    assert shares[good].min() > 0.8 and shares.sum(1).max() <= 1
    assert np.array_equal(shares[1], shares[2])


@pytest.mark.parametrize("favour", [0.0, 3.0])
def test_shares_allow_for_the_favour_of_the_scans_that_fit_them(favour):
    rng, favours = np.random.default_rng(0), np.tile([favour, 0], (200, 1))

    def scan():
        misses = rng.normal(0, 9, (200, 3))
        steps = misses[:, None] + rng.normal(size=(200, 2, 3))
        return Observation({}, misses, steps, np.zeros(200, int), favours)

    shares = fit_shares([scan() for _ in range(60)], np.zeros(1, int))
    of_the_first = move(shares, np.array([[[1.0], [0.0]]]), favours[0])
    assert of_the_first == pytest.approx(np.full((1, 3), 0.5), abs=0.06)


def test_landmarks_that_vary_together_place_each_other():
    atlas, rng = load_model().atlas, np.random.default_rng(0)
    one, other = 1, 5

    def shape():
        points = atlas + rng.normal(0, 0.3, atlas.shape)
        points[[one, other]] += rng.normal(0, 3, 3)
        return points

    cases = [Case(str(n), None, shape(), np.zeros(22, bool)) for n in range(200)]
    variation, truth = shape_variation(cases, atlas, None), atlas.copy()
    truth[[one, other]] += [3, -2, 2]
    seen, certainty = truth + 5 * (np.arange(22) == one)[:, None], np.ones(22)
    step = shape_steps(atlas, variation, seen, certainty)[one]
    assert np.linalg.norm(seen[one] + step - truth[one]) < 1
    certainty[other] = 0
    assert np.linalg.norm(shape_steps(atlas, variation, seen, certainty)[one]) < 3


@pytest.mark.parametrize("seed", range(4))
def test_a_drawn_ear_s_label_is_its_top(head, labels, seed, monkeypatch):
    monkeypatch.setattr(
        drawn_ears, "_clutter", lambda scalp, outline, rng: 0 * (drawn_ears._X + scalp)
    )
    monkeypatch.setattr(drawn_ears, "thick_copy", lambda case, *_: case.ct.scan)
    model = load_model()
    case = Case("head", check_intensities(head), *targets(labels, model.landmark_set.names))
    assert drawn_ears.shows_ears(case, model)
    ear = drawn_ears.drawn_ear(case, model, [seed])
    (top,) = ear.points[ear.placed]
    below, above = ear.ct.sample(top + np.outer([-1.2, 1.5], [0, 0, 1]))[0]
    assert below > -300 and above < -700


def test_a_run_carries_on_after_the_shipped_model_is_replaced(data, tmp_path, monkeypatch):
    def stop(progress):
        if (progress.stage, progress.step) == ("fine", 1):
            raise KeyboardInterrupt

    options, steps = Options(data, tmp_path / "m", steps=2, device="cpu"), []
    monkeypatch.setattr("head_landmarks_training.fitting.CHECKPOINT_SECONDS", 0)
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        earlier = replace(load_model(), weights_digest="0123456789abcdef")
        patch.setattr("head_landmarks_training.adapting.load_model", lambda: earlier)
        train(options, stop)
    with pytest.raises(HeadLandmarksError, match="unfinished run"):
        train(replace(options, seed=1))
    train(options, lambda p: steps.append(p.step) if p.step else None)
    assert steps == [2]


def test_a_run_with_an_unclipping_checkpoint_of_0_2_carries_on(data, tmp_path, monkeypatch):
    def stop(progress):
        if (progress.stage, progress.step) == ("coarse", 1):
            raise KeyboardInterrupt

    options, steps = Options(data, tmp_path / "m", steps=2, holdout=0, device="cpu"), []
    monkeypatch.setattr("head_landmarks_training.fitting.CHECKPOINT_SECONDS", 0)
    monkeypatch.setattr("head_landmarks_training.curriculum.SHORTEST_UNCLIPPING", 0)
    with pytest.raises(KeyboardInterrupt):
        train(options, stop)
    (options.workspace / "restoring.pt").unlink()
    torch.save(
        {"network": {"0.weight": torch.zeros(8, 3, 3, 3)}}, options.workspace / "unclipping.pt"
    )
    train(options, lambda p: steps.append((p.stage, p.step)) if p.step else None)
    assert steps[:3] == [("restoring", 1), ("restoring", 2), ("coarse", 2)]


def test_a_guide_places_a_new_landmark_at_once(data, tmp_path, labels):
    middle = tuple(np.add(labels["porion_L"].position, labels["porion_R"].position) / 2)
    folder = shutil.copytree(
        data, tmp_path / "data", ignore=shutil.ignore_patterns("*.json", "*csv")
    )
    truth = Landmarks([replace(labels[0], name="middle", position=middle)])
    for n in range(4):
        truth.save(folder / f"{n}.mrk.json")
    train(Options(folder, tmp_path / "m", steps=50, device="cpu"))
    model = load_model(shutil.move(tmp_path / "m", tmp_path / "moved"))
    assert model.guide.model.identity == load_model().identity and model.shares[0, -2].min() > 0.3
    assert distances(detect(DEMO, model=model), truth).max() < 1


def test_only_the_guide_may_draw_a_point_from_far_off():
    model = load_model()
    atlas, sure = model.atlas, np.ones(len(model.atlas))
    far = atlas + np.array([0, 0, 1.5 * model.settings.d_atlas])
    look = Detections(far, sure, sure)
    steps = steps_toward(model, model.fit(atlas, sure), atlas, [look], [far] * 3)
    assert steps[0, :, 2] == pytest.approx([0, 0, 1.5 * model.settings.d_atlas, 0], abs=0.01)


def test_a_lean_that_the_thin_scans_share_is_measured(head, labels):
    model, (points, absent) = load_model(), targets(labels, labels.names)
    eye, pineal = labels.names.index("eye_centre_L"), labels.names.index("pineal_gland")
    cases = []
    for n in range(3):
        shifted = points + np.random.default_rng(n).normal(0, 0.4, points.shape)
        shifted[[eye, eye + 1]] += [[2, 0, 0], [-2, 0, 0]]
        shifted[pineal, 2] += 3 * (n - 1)
        cases.append(Case(str(n), check_intensities(head), shifted, absent, True))
    bias = measure_bias(
        load_torch_network(model, "fine"),
        cases,
        lambda some: FineLesson(some, model.atlas, model.landmark_set, model.settings, True),
    )
    assert bias[[eye, eye + 1], 0] == pytest.approx([-2, 2], abs=0.8)
    assert not bias[pineal].any()


def test_validation_tells_a_trained_network_from_a_new_one(head, labels):
    model = load_model()
    case = Case("head", check_intensities(head), *targets(labels, labels.names))
    for stage, kind in (("coarse", CoarseLesson), ("fine", FineLesson)):
        exam = kind([case], model.atlas, model.landmark_set, model.settings, True)
        batch = {k: torch.from_numpy(a) for k, a in exam.batch(np.random.default_rng(0)).items()}
        networks = load_torch_network(model, stage), build_network(model.settings, stage, 22).eval()
        with torch.no_grad():
            trained, new = (exam.errors(network, batch).mean() for network in networks)
        assert trained < 3 and new > 9
