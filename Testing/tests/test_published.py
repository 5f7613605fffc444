"""The paper's network and forests, and the ablations."""

import shutil
from dataclasses import replace

import numpy as np
import pytest
import torch

from head_landmarks import HeadLandmarksError, detect, forest, load_model, save_scan
from head_landmarks.backends import load_predictor
from head_landmarks.geometry import affine, apply
from head_landmarks.intensity import AIR, check_intensities
from head_landmarks.networks import build_network
from head_landmarks.predictors import PaperPredictor, paper_channels, sample_grid
from head_landmarks.regions import Heat, Regions, lattice
from head_landmarks.settings import ABLATIONS, PRESETS
from head_landmarks_cli import arguments
from head_landmarks_training.atlas_building import fit_by_labels
from head_landmarks_training.dataset import load_dataset
from head_landmarks_training.forest_growing import draw_features
from head_landmarks_training.options import Options
from head_landmarks_training.paper_lessons import PaperLesson
from head_landmarks_training.progress import silently
from head_landmarks_training.training import train
from support import DEMO, distances


@pytest.fixture(scope="module")
def data(tmp_path_factory, head, labels):
    folder = tmp_path_factory.mktemp("data")
    for n in range(3):
        save_scan(replace(head, voxels=head.voxels + n), folder / f"{n}.nii")
        labels.save(folder / f"{n}.mrk.json")
    return folder


def test_the_command_offers_every_preset_and_ablation():
    assert (list(PRESETS), list(ABLATIONS)) == (arguments.PRESET_NAMES, arguments.ABLATION_NAMES)


def test_paper_network_size():
    networks = [build_network(PRESETS["paper"], stage, 22) for stage in ("coarse", "fine")]
    assert [sum(p.numel() for p in n.parameters()) for n in networks] == [2_661_166, 2_662_138]


def test_tiles_equal_the_whole_volume_and_keep_to_the_spheres(head):
    torch.manual_seed(0)
    network = build_network(replace(PRESETS["paper"], coarse_widths=(3,) * 6), "coarse", 2)
    torch.nn.init.uniform_(network.layers[-1].weight, 0, 1e3)

    def forward(makers):
        return network(torch.from_numpy(makers[0]()["image"][None])).detach().numpy()

    ct, grid = check_intensities(head), affine(4 * np.eye(3), -80)
    predictor, regions = PaperPredictor({"coarse": forward}, 2), Regions(grid[None], (40, 35, 31))
    hu, _ = sample_grid(ct, grid @ affine(np.eye(3), -6), (52, 47, 43))
    whole = forward([lambda: {"image": paper_channels(hu, None)}])[0].clip(min=0) / 1e3
    assert whole.max() > 0
    np.testing.assert_allclose(predictor(ct, regions).maps, whole, atol=1e-4)
    regions = replace(regions, spheres=(np.array([[30.0, 30, 0]]), 28))
    part, needed = predictor(ct, regions).maps, regions.needed()
    np.testing.assert_allclose(part[:, needed], whole[:, needed], atol=1e-4)
    assert needed.sum() == pytest.approx(4.19 * 7**3, rel=0.05) and not part[:, :15].any()


@pytest.mark.parametrize(("ablation", "worst"), [(None, 2), ("pass-0", 3.5), ("no-correction", 70)])
def test_the_atlas_correction_lays_ghosts(head, labels, monkeypatch, ablation, worst):
    """With a predictor that knows the answer, but sees two landmarks more clearly elsewhere."""
    truth = np.array([k.position for k in labels], np.float32)

    def oracle(ct, regions):
        points, maps = apply(regions.grids[0], lattice(regions.shape)), []
        for n, point in enumerate(truth):
            heat = 0.9 * np.exp(-((points - point) ** 2).sum(1) / 32)
            if n < 2:
                heat += np.exp(-((points - point - [0, -60, 0]) ** 2).sum(1) / 200)
            maps.append(heat.reshape(regions.shape))
        return Heat(np.array(maps), np.repeat(regions.grids, 22, 0), reach=0)

    monkeypatch.setattr("head_landmarks.detection.load_predictor", lambda *_: oracle)
    settings = replace(PRESETS["paper"], **ABLATIONS.get(ablation, {}))
    errors = distances(
        detect(head, model=replace(load_model(), settings=settings, shares=None)), labels
    )
    assert 0.5 * worst < errors.max() < worst


def test_the_paper_s_patches(data, tmp_path):
    dataset = load_dataset(Options(data, tmp_path, preset="paper"), tmp_path, silently)
    examples = [(case, fit_by_labels(case, dataset.atlas)) for case in dataset.training]
    rng, eyes = np.random.default_rng(0), []
    lesson = PaperLesson("fine", examples, dataset)
    batches = [lesson.batch(rng) for _ in range(30)]
    images, heats = (np.concatenate([b[key] for b in batches]) for key in ("image", "heat"))
    assert (images.shape, heats.shape) == ((960, 4, 15, 15, 15), (960, 22, 3, 3, 3))
    assert 0.9e6 < heats.max() <= 1e6 and images[:, 0].min() == pytest.approx(0.003 * AIR)
    assert np.mean(heats.max((1, 2, 3, 4)) > 0.6e6) == pytest.approx(1 / 6, abs=0.03)
    for image, heat in zip(images, heats, strict=True):  # mirrored or not, left is left
        eyes += [(side, np.sign(image[1, 7, 7, 7])) for side in (0, 1) if heat[side].max() > 0.6e6]
    assert set(eyes) == {(0, -1), (1, 1)}


def test_the_paper_preset_gives_a_model_folder(data, tmp_path, head, monkeypatch):
    """Narrowed, since the real one takes many seconds a scan."""
    narrow = replace(PRESETS["paper"], coarse_widths=(4,) * 6, fine_widths=(4,) * 6)
    monkeypatch.setitem(PRESETS, "paper", narrow)
    model = train(Options(data, tmp_path / "m", preset="paper", steps=15, holdout=0, device="cpu"))
    grids = affine(2 * np.eye(3), -30)[None]
    by_onnx, by_torch = (
        load_predictor(model, device)(
            check_intensities(head), Regions(grids, (35,) * 3, None, grids)
        ).maps
        for device in ("cpu", "torch-cpu")
    )
    assert by_onnx.shape == (22, 35, 35, 35) and by_onnx.max() > 0
    np.testing.assert_allclose(by_onnx, by_torch, atol=1e-3)


def test_box_features_count_signed_orientations():
    hu = np.zeros((60, 60, 60), np.int16)
    hu[30:], hu[40:] = 5, -900  # a faint edge up and a strong one down
    image = forest.image_of(hu, Regions(affine(2 * np.eye(3))[None], (10,) * 3), hog=True)
    features = np.array([[forest.HOG + n, 0, 0, 0, 20, 3, 4] for n in range(12)], np.int8)
    table = np.empty((12, 1), np.float32)
    forest.tabulate(image, features, np.array([[25, 30, 30]]), table)
    assert sorted(table[table > 0]) == [24, 24]
    drawn = draw_features(2.0, True, True, np.random.default_rng(0))
    assert np.bincount(drawn[:, 0].clip(0, 4)).tolist() == [1250, 1, 1, 1, 1250]
    assert drawn[:, 4:].max() == 24


@pytest.mark.parametrize("preset", ["forest", "forest-hog"])
def test_a_forest_learns_and_is_plain_arrays(data, tmp_path, labels, preset):
    model = train(Options(data, tmp_path / "m", preset=preset, steps=20, holdout=0))
    assert sorted(p.name for p in model.folder.iterdir()) == [
        "README.md",
        "model.json",
        "weights.npz",
    ]
    assert distances(detect(DEMO, model=model.folder), labels).mean() < 3
    assert "coarse pass's own fits" in (model.folder / "README.md").read_text()

    damaged = shutil.copytree(model.folder, tmp_path / "damaged")
    arrays = dict(np.load(damaged / "weights.npz", allow_pickle=False))
    arrays["fine.children"][0] = 10**9
    np.savez(damaged / "weights.npz", **arrays)
    with pytest.raises(HeadLandmarksError, match="damaged"):
        detect(DEMO, model=damaged)


@pytest.mark.parametrize("ablation", ["pass-0", "no-atlas-channels"])
def test_ablations_of_the_fast_network_train(data, tmp_path, ablation):
    model = train(Options(data, tmp_path / "m", ablation=ablation, steps=2, device="cpu"))
    weights = np.load(model.folder / "weights.npz")
    if ablation == "pass-0":
        assert model.weight_files == ["weights.npz", "coarse.onnx"]
    else:
        assert not weights["fine.atlas.weight"].any()
