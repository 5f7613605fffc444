"""Pairing, checking and adapting to users' own data."""

import shutil
from dataclasses import replace

import numpy as np
import pytest
import SimpleITK

import dicom_writing
from head_landmarks import HeadLandmarksError, Landmark, Landmarks, Scan, State, detect, load_model
from head_landmarks.atlas import fit_atlas
from head_landmarks.formats.volumes import write_volume
from head_landmarks.geometry import affine
from head_landmarks.intensity import check_intensities
from head_landmarks.landmark_set import Definition, LandmarkSet
from head_landmarks_training.dataset import check_data, load_dataset
from head_landmarks_training.options import Options
from head_landmarks_training.pairing import find_pairs
from head_landmarks_training.progress import silently
from head_landmarks_training.symmetry import find_mirror_pairs, pairs_by_name
from head_landmarks_training.training import train
from support import DEMO, distances, run


@pytest.fixture
def make(tmp_path, head, labels):
    """Writes a small copy of the demo head, which lies around the origin, with changed labels."""
    matrix = head.geometry.matrix @ affine(2 * np.eye(3))

    def make(name, change=lambda k: k, values=lambda hu: hu, scale=1, folder="data"):
        make.count += 1
        voxels = values(head.voxels[::2, ::2, ::2] + make.count)
        place = affine(scale * np.eye(3)) @ matrix
        write_volume(tmp_path / folder / f"{name}.nrrd", voxels, place, overwrite=False)
        changed = (change(k.mapped(lambda p: scale * np.array(p))) for k in labels)
        Landmarks(filter(None, changed)).save(tmp_path / folder / f"{name}.mrk.json")

    make.count = 0
    make.options = Options(tmp_path / "data", tmp_path / "model", from_scratch=True, device="cpu")
    make.load = lambda **more: load_dataset(
        replace(make.options, **more), tmp_path / "cache", silently
    )
    return make


def moved(name, by):
    return lambda k: k.mapped(lambda p: np.add(p, by)) if k.name == name else k


def renamed(**names):
    return lambda k: replace(k, name=names.get(k.name, k.name))


def test_each_problem_is_named_with_its_file_and_kept_out(make, tmp_path):
    for n in range(5):
        make(f"good{n}")
    make("case", renamed(nasion="Nasion"))
    make("typo", renamed(opisthion="opistion"))
    make("outside", moved("basion", (0, 0, -500)))
    make("far", moved("nasion", (0, -40, 0)))
    make("lps", lambda k: k.mapped(lambda p: np.multiply(p, (-1, -1, 1))))
    make("swapped", renamed(porion_L="porion_R", porion_R="porion_L"))
    make("mri", values=lambda hu: np.abs(hu + 1000) // 8)
    make("lonely")
    (tmp_path / "data/lonely.mrk.json").unlink()
    make("own", folder="validation")
    for ending in (".nrrd", ".mrk.json"):
        shutil.copy(tmp_path / f"data/good0{ending}", tmp_path / f"validation/twice{ending}")

    data = make.load(validation=tmp_path / "validation")
    said = {problem.file.name.partition(".")[0]: problem.text for problem in data.problems}
    expected = {
        "case": "'Nasion' is spelled 'nasion'",
        "typo": "'opistion' is spelled 'opisthion'",
        "outside": "outside the scan, and left out: 'basion'",
        "far": "from where the others put it",
        "lps": "LPS",
        "swapped": "left and right are swapped",
        "mri": "not Hounsfield units",
        "lonely": "partner",
        "twice": "in the training data too",
    }
    assert said.keys() == expected.keys()
    assert [name for name in said if expected[name] not in said[name]] == []
    lost = {case.name: 22 - case.placed.sum() for case in data.training if "good" not in case.name}
    assert lost == {"case": 0, "typo": 1, "outside": 1, "far": 1, "swapped": 2}
    assert (len(data.landmark_set), len(data.validation)) == (22, 1)


def test_every_unreadable_or_unsettled_file_stops_the_run(make, tmp_path, labels):
    for name in "abc":
        make(name)
    (tmp_path / "data/a.nrrd").write_text("junk")
    (tmp_path / "data/b.mrk.json").unlink()
    (tmp_path / "data/b.csv").write_text("label,x,y,z\nnasion,1,2,3\n")
    findings = check_data(make.options)
    assert not findings.usable
    assert [(p.file.name, p.stops) for p in findings.problems] == [
        ("a.nrrd", True),
        ("b.csv", True),
    ]
    result = run("train", tmp_path / "data", "--check")
    assert result.returncode == 1 and "a.nrrd" in result.stdout and "b.csv" in result.stdout
    (tmp_path / "data/a.nrrd").unlink()
    assert check_data(replace(make.options, coordinates="RAS")).usable


@pytest.mark.parametrize(
    "layout",
    [
        {"images/A.nii.gz": "labels/a.fcsv", "images/b.nii.gz": "labels/b.csv"},
        {"p_1.nii.gz": "p_1_landmarks.mrk.json", "p_1_2.nii.gz": "p_1_2-F.mrk.json"},
        {"one/ct.nii.gz": "one/F.mrk.json", "two/ct.nii.gz": "two/F.mrk.json"},
    ],
)
def test_usual_layouts_pair_up(tmp_path, layout):
    for name in (*layout, *layout.values()):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).touch()
    pairs, problems = find_pairs(tmp_path)
    assert {(p.scan_path, p.label_file) for p in pairs} == {
        (tmp_path / scan, tmp_path / file) for scan, file in layout.items()
    }
    assert not problems


def test_a_file_that_could_belong_to_two_scans_belongs_to_neither(tmp_path):
    for name in ("a/ct.nrrd", "b/ct.nrrd", "labels/ct.mrk.json"):
        (tmp_path / name).parent.mkdir()
        (tmp_path / name).touch()
    pairs, problems = find_pairs(tmp_path)
    assert (len(pairs), len(problems)) == (0, 3)


def test_a_dicom_folder_with_labels_in_a_parallel_folder(tmp_path, head, labels):
    slices = dicom_writing.slices(head, np.linspace(-70, 90, 33))
    dicom_writing.write(tmp_path / "scans/patient", slices)
    labels.save(tmp_path / "points/patient.fcsv")
    findings = check_data(Options(tmp_path / "scans", tmp_path, labels=tmp_path / "points"))
    assert (findings.usable, findings.problems, len(findings.mirror_pairs)) == (True, [], 7)
    assert f"from the model {load_model().identity}" in findings.summary


def test_mirror_pairs_come_from_names_and_from_geometry():
    names = ["LPo", "RPo", "Left eye", "Right eye", "ear_l", "ear_r", "Lambda", "Rambda", "L5"]
    assert pairs_by_name(names) == (("LPo", "RPo"), ("Left eye", "Right eye"), ("ear_l", "ear_r"))

    model = load_model()
    shape = model.atlas + np.random.default_rng(0).normal(0, 1, (22, 3)) + 50
    numbered = LandmarkSet(tuple(Definition(str(n)) for n in range(22)))
    found = replace(numbered, mirror_pairs=find_mirror_pairs(numbered, shape))
    assert found.partner.tolist() == model.landmark_set.partner.tolist()
    assert found.is_left.tolist() == model.landmark_set.is_left.tolist()
    heart = LandmarkSet(tuple(map(Definition, ["L_ostium", "R_ostium", "apex"])))
    assert not find_mirror_pairs(heart, np.array([[-12.0, 0, 0], [12, 0, 0], [-60, 40, -70]]))


def test_mirror_pairs_can_be_given(make):
    make("a")
    assert not make.load(mirror_pairs=[]).settings.mirror
    with pytest.raises(HeadLandmarksError, match="not symmetric"):
        make.load(mirror_pairs=[("porion_L", "porion_R")])
    with pytest.raises(HeadLandmarksError, match="'nose'"):
        make.load(mirror_pairs=[("nose", "porion_R")])


def test_two_readings_of_a_scan_stay_in_one_split(make, tmp_path):
    for name in "abcd":
        make(name)
        for ending in (".nrrd", ".mrk.json"):
            shutil.copy(tmp_path / f"data/{name}{ending}", tmp_path / f"data/{name}2{ending}")
    first, second = (case.name for case in make.load(holdout=0.1).validation)
    assert second == f"{first}2"


def test_relative_values_read_the_same_whatever_the_scale(head):
    mri = np.abs(head.voxels + 1000).astype(np.float32)
    points = np.random.default_rng(0).normal(0, 40, (500, 3))
    a, b = (check_intensities(Scan(v, head.geometry), False) for v in (mri, mri * 0.003 + 7))
    assert a.sample(points)[0] == pytest.approx(b.sample(points)[0], abs=1)


def test_few_landmarks_fit_by_the_header_s_pose():
    atlas = np.array([[0.0, 0, 0], [0, 40, 0]])
    fit = fit_atlas(atlas, np.array([[5.0, 6, 7], [0, 0, 0]]), np.array([1.0, 0]), 12)
    assert fit.expected == pytest.approx(atlas + np.array([5, 6, 7]))


def test_one_landmark_in_a_tiny_scan_without_hounsfield_units_trains(make, tmp_path, labels):
    def eye(k):
        return k if k.name == "eye_centre_L" else None

    for name in "ab":
        make(name, eye, lambda hu: np.abs(hu + 1000) / np.float32(3), scale=0.1)
    model = train(replace(make.options, steps=70, holdout=0))
    assert not model.settings.hounsfield and 5 < model.settings.zoom < 12
    found = detect(tmp_path / "data/a.nrrd", model=model)
    truth = Landmarks([labels["eye_centre_L"]])
    assert found.names == truth.names
    assert distances(found, truth, affine(0.1 * np.eye(3))).max() < 0.4


def test_a_reviewed_folder_fine_tunes_without_forgetting(tmp_path, found, image):
    (folder := tmp_path / "data").mkdir()
    SimpleITK.WriteImage(image, str(folder / "a.nrrd"))
    wanted = np.add(found["nasion"].position, (0, 0, 3))
    corrected = replace(
        found["nasion"], position=tuple(wanted), state=State.CORRECTED, reviewed=True
    )
    own = Landmark(
        "sella", tuple(np.add(found["pituitary_base"].position, (0, 0, 5))), State.PLACED
    )
    Landmarks([*(corrected if k.name == "nasion" else k for k in found)]).save(
        folder / "a.mrk.json"
    )
    model = train(Options(folder, tmp_path / "m", steps=50, device="cpu"))
    after = detect(DEMO, model=model)
    assert after.names == found.names
    assert np.median(distances(after, found)) < 0.6
    assert after["nasion"].position[2] > found["nasion"].position[2] + 0.5

    Landmarks([*found, own]).save(folder / "a.mrk.json", overwrite=True)
    data = load_dataset(Options(folder, tmp_path / "n"), tmp_path / "cache", silently)
    assert data.landmark_set.names == [*found.names, "sella"]
    assert data.training[0].placed.sum() == 1
