"""Straightening, registration, measures and exports, through the API, the command and the batch."""

import csv
import json
import math
import shutil
from dataclasses import replace

import numpy as np
import pytest
import SimpleITK

from head_landmarks import (
    HeadLandmarksError,
    LacksLandmarks,
    Landmark,
    Landmarks,
    Scan,
    State,
    align,
    detect,
    measure,
    read_landmarks,
    register,
    save_scan,
    save_shapes,
    with_short_names,
)
from head_landmarks.geometry import affine, apply, rotation
from head_landmarks.uses.transforms import Transform
from support import DEMO, DEMO_LABELS, distances, run

TURN = affine(rotation(np.array([0.5, -1.9, 0.8])), (30, -200, 70))
FRANKFORT = ["porion_L", "porion_R", "orbitale_L", "orbitale_R"]


def shifted(landmarks, **moves):
    return Landmarks(
        replace(
            k,
            position=tuple(np.add(k.position, moves[k.name])),
            state=State.CORRECTED,
            reviewed=True,
        )
        if k.name in moves
        else k
        for k in landmarks
    )


def only(landmarks, keep):
    return Landmarks(
        k if keep(k.name) else Landmark(k.name, None, State.OUTSIDE) for k in landmarks
    )


def apart(a, b):
    return Transform(a.matrix @ np.linalg.inv(b.matrix)).degrees


def definitions(tmp_path, **entries):
    (tmp_path / "own.json").write_text(json.dumps(entries), "utf-8-sig")
    return tmp_path / "own.json"


def test_the_head_is_straight_however_it_lay(labels):
    turned = Transform(TURN).move(labels)
    straight = align(turned).move(turned)
    assert distances(straight, align(labels).move(labels)).max() < 0.01
    assert max(abs(straight[name].position[2]) for name in FRANKFORT) < 0.5
    assert max(abs(straight[name].position[0]) for name in ("nasion", "basion")) < 0.5
    assert straight["nasion"].position[1] > 50 and straight["porion_R"].position[0] > 40
    assert straight["porion_R"].position[1] == pytest.approx(0, abs=0.5)


@pytest.mark.parametrize("name", [*FRANKFORT, "nasion", "opisthion"])
@pytest.mark.parametrize("mm", [8, 30])
def test_one_bad_point_does_not_tip_it(labels, name, mm):
    assert apart(align(shifted(labels, **{name: (mm, 0, mm)})), align(labels)) < 0.7


def test_corrections_that_agree_do_turn_it(labels):
    lowered = shifted(labels, orbitale_L=(0, 0, -6), orbitale_R=(0, 0, -6))
    assert 3.5 < apart(align(lowered), align(labels)) < 5.5


def test_the_atlas_stands_in_until_too_little_is_left(labels):
    cut = align(only(labels, lambda name: "orbitale" not in name))
    assert cut.estimated == ("orbitale_L", "orbitale_R") and apart(cut, align(labels)) < 1.5
    assert apart(align(with_short_names(only(labels, FRANKFORT.__contains__))), align(labels)) < 1
    with pytest.raises(LacksLandmarks, match="orbitale_L"):
        align(only(labels, lambda name: "porion" in name))


def test_the_frame_and_the_measures_are_data(labels, tmp_path):
    own = definitions(
        tmp_path,
        frame={"level": ["sella", "nasion"], "origin": ["sella"]},
        measures={
            "=S-N": {"distance": ["sella", "nasion"]},
            "between": {"distance": [["porion_L", "porion_R"], "porion_R"]},
            "lines": {"angle": ["porion_L", "porion_R", "porion_R", "porion_L"]},
            "eye asymmetry": None,
        },
    )
    with pytest.raises(LacksLandmarks, match="sella"):
        align(labels, definitions=own)
    assert measure(labels, definitions=own)["=S-N"].note == "lacks sella"
    points = Landmarks([*labels, replace(labels["pituitary_base"], name="sella")])
    straight = align(points, definitions=own).move(points)
    assert straight["sella"].position == pytest.approx((0, 0, 0), abs=0.5)
    assert straight["nasion"].position[2] == pytest.approx(0, abs=0.3)
    measures = measure(points, definitions=own)
    assert measures["between"].value == pytest.approx(measures["biporionic width"].value / 2)
    assert measures["lines"].value == pytest.approx(180)
    assert "eye asymmetry" not in measures


@pytest.mark.parametrize(
    ("entries", "cause"),
    [
        ({"measure": {}}, "'measure'"),
        ({"measures": {"m": {"angle": ["a", "b"]}}}, "the measure 'm'"),
        ({"measures": {"m": {"distance": ["a", 3]}}}, "a point of 'm'"),
        ({"frame": {"level": []}}, "two level"),
        ({"frame": {"pairs": [["a"]]}}, "left, right"),
        ({"short_names": {"glabella": "N"}}, "same short name"),
        ({"format_version": 2}, "newer"),
    ],
)
def test_bad_definitions_name_the_cause(labels, tmp_path, entries, cause):
    with pytest.raises(HeadLandmarksError, match=cause):
        measure(labels, definitions=definitions(tmp_path, **entries))


def test_a_measure_s_error_holds_nine_in_ten(found):
    truth, rng, hits = measure(found), np.random.default_rng(0), []
    for _ in range(150):
        noisy = Landmarks(
            replace(k, position=tuple(rng.normal(k.position, k.radius / 2.5))) for k in found
        )
        measures = measure(noisy)
        names = ("nasion-basion", "biporionic width", "nasion-pituitary-basion angle")
        hits += [abs(measures[n].value - truth[n].value) < truth[n].error for n in names]
    assert np.mean(hits) == pytest.approx(0.9, abs=0.04)
    assert truth["nasion-basion"].value == pytest.approx(
        math.dist(found["nasion"].position, found["basion"].position)
    )


def test_asymmetry_is_the_distance_to_the_mirror_image(labels):
    assert measure(shifted(labels, orbitale_L=(0, 9, 0)))[
        "orbitale asymmetry"
    ].value == pytest.approx(9, abs=0.7)


@pytest.mark.parametrize(
    ("kind", "stretch"),
    [("rigid", [1, 1, 1]), ("similarity", [0.8] * 3), ("affine", [0.9, 1, 1.2])],
)
def test_registration_finds_the_transform_and_drops_outliers(labels, kind, stretch):
    wild = {"nasion": (40, 0, 0), "ear_top_L": (0, 25, 0), "basion": (0, 0, -12)}
    move = TURN @ affine(np.diag(stretch))
    fit = register(labels, Transform(move).move(shifted(labels, **wild)), kind)
    assert set(fit.dropped) == wild.keys() and fit.residuals["nasion"] == pytest.approx(40, abs=0.1)
    assert fit.matrix @ move == pytest.approx(np.eye(4), abs=0.01)
    with pytest.raises(LacksLandmarks, match="nasion"):
        register(labels, only(labels, lambda name: "porion" in name), kind)


def test_exports(found, tmp_path):
    short = with_short_names(found)
    assert set(short.names) - set(found.names) == {"N", "Ba", "ANS", "RPo", "LPo", "ROr", "LOr"}
    assert short["RPo"].position == found["porion_R"].position

    cases = {"=a's landmarks": found, "b": only(short, lambda name: name != "dens_tip")}
    save_shapes({"=a": found, "b": short}, tmp_path / "t.csv")
    header, a, b = csv.reader((tmp_path / "t.csv").read_text().splitlines())
    assert len(header) == 67 and a[0] == "'=a" and a[1:] == b[1:]
    save_shapes(cases | {"b": only(found, lambda name: name != "dens_tip")}, tmp_path / "t.txt")
    lines = (tmp_path / "t.txt").read_text().splitlines()
    assert [line for line in lines if "landmarks" in line] == ["[landmarks]"]
    rows = [line.split() for line in lines[lines.index("[rawpoints]") + 1 :] if "'" not in line]
    points = np.array(rows, float).reshape(2, 22, 3)
    assert points[0, 0] == pytest.approx(found[0].position) and np.isnan(points).sum() == 3


@pytest.fixture
def turned(head, tmp_path):
    save_scan(Scan.from_array(head.voxels, TURN @ head.geometry.matrix), tmp_path / "in/t.nrrd")
    return tmp_path / "in/t.nrrd"


def test_the_align_command(turned, tmp_path, found):
    words = ["align", turned, "-o", tmp_path / "s.nii.gz", "--transform", tmp_path / "s.tfm"]
    assert run(*words).returncode == 0
    straight = detect(tmp_path / "s.nii.gz")
    assert align(straight).degrees < 0.7
    back, flip = SimpleITK.ReadTransform(str(tmp_path / "s.tfm")), np.array([-1, -1, 1])
    original = flip * back.TransformPoint((flip * straight["nasion"].position).tolist())
    assert math.dist(original, apply(TURN, np.array([found["nasion"].position]))[0]) < 1
    assert "--overwrite" in run(*words).stderr
    wrong = run(*words, "--overwrite", "--landmarks", DEMO_LABELS)
    assert wrong.returncode == 1 and "outside the scan" in wrong.stderr


def test_commands_keep_the_corrections_beside_a_scan(turned, tmp_path):
    corrected = shifted(detect(turned), nasion=(0, 0, 9))
    corrected.save(turned.with_name("t.mrk.json"))
    result = run("measure", turned, "--json")
    assert "1 reviewed" in result.stderr
    value = json.loads(result.stdout)["nasion-basion"]["value"]
    assert value == pytest.approx(measure(corrected)["nasion-basion"].value, abs=0.3)
    figures = json.loads(
        run("register", DEMO_LABELS, turned, "-o", tmp_path / "r.tfm", "--json").stdout
    )
    assert "nasion" in figures["dropped"] and figures["rms_mm"] < 1.5
    assert run("shapes", tmp_path / "in", DEMO_LABELS, "-o", tmp_path / "s.csv").returncode == 0
    assert len((tmp_path / "s.csv").read_text().splitlines()) == 3


def test_a_batch_follows_corrections_and_keeps_what_was_edited(tmp_path):
    (scans := tmp_path / "scans").mkdir()
    shutil.copy(DEMO, scans / "a.nii.gz")
    out = scans / "out"
    words = ["detect", scans, "-o", out, "--align", "--shapes", "--short-names"]
    words += ["--register-to", DEMO_LABELS]

    def row():
        text = (out / "head-landmarks-points.csv").read_text("utf-8-sig")
        return next(csv.DictReader(text.splitlines()))

    assert run(*words).returncode == 0
    volume, short = (
        out / "head-landmarks-aligned/a.nii.gz",
        out / "head-landmarks-short-names/a.mrk.json",
    )
    before, first = row(), volume.read_bytes()
    assert float(before["nasion-basion error"]) > 0
    assert (out / "head-landmarks-registered/a.tfm").exists() and "N" in read_landmarks(short)

    lowered = shifted(
        read_landmarks(out / "a.mrk.json"),
        nasion=(0, 5, 0),
        orbitale_L=(0, 0, -4),
        orbitale_R=(0, 0, -4),
    )
    lowered.save(out / "a.mrk.json", overwrite=True)
    short.write_text("mine")
    assert "1 kept" in run(*words).stdout
    assert float(row()["nasion-basion (mm)"]) > float(before["nasion-basion (mm)"]) + 3
    assert volume.read_bytes() != first and short.read_text() == "mine"

    volume.write_bytes(b"mine")
    shifted(lowered, porion_L=(0, 0, 2)).save(out / "a.mrk.json", overwrite=True)
    assert run(*words).returncode == 1 and volume.read_bytes() == b"mine"
