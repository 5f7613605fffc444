import json
import shutil
from dataclasses import replace

import numpy as np
import pytest
from scipy import stats

from head_landmarks import HeadLandmarksError, Landmark, Landmarks, State
from head_landmarks_training.evaluating import Comparison, evaluate
from support import DEMO, run


def write(folder, name, **offsets):
    """Each landmark lies this many mm from the origin, or has this state."""
    Landmarks(
        Landmark(label, None, value)
        if isinstance(value, State)
        else Landmark(label, (float(value), 0.0, 0.0), State.PLACED)
        for label, value in offsets.items()
    ).save(folder / f"{name}.mrk.json")
    return folder


def test_two_observers_count_only_what_both_placed(tmp_path):
    truth = write(tmp_path / "a", "scan", p=0, q=0, r=0, s=State.OUTSIDE)
    write(truth, "read once", p=0)
    second = write(tmp_path / "b", "scan", p=1, q=2, r=State.CANT_SEE, s=State.OUTSIDE)
    detected = write(tmp_path / "d", "scan", p=3, q=5, r=50, s=0)
    figures = evaluate(Comparison(detected, truth, second))
    assert figures["per_scan_mean_mm"] == {"scan": 4, "read once": 10}
    assert (figures["missed"], figures["invented"]) == (1, 1)
    assert figures["second_observer"]["mean_mm"] == 2.5
    assert figures["between_observers"]["mean_mm"] == 1.5
    assert figures["mean_mm_95_interval"] == [4, 10]


def test_the_paired_test_is_scipy_s(tmp_path):
    ours, theirs = np.random.default_rng(0).uniform(0, [[2], [3]], (2, 30)).round(3)
    for folder, errors in (("truth", np.zeros(30)), ("ours", ours), ("theirs", theirs)):
        for n, row in enumerate(errors.reshape(10, 3)):
            write(tmp_path / folder, f"scan{n}", **dict(zip("pqr", row, strict=True)))
    words = ["evaluate", tmp_path / "ours", tmp_path / "truth", "--json", "--against"]
    test = json.loads(run(*words, tmp_path / "theirs").stdout)["t_test"]
    expected = stats.ttest_rel(ours, theirs, alternative="less")
    assert (test["t"], test["p_one_tailed"]) == pytest.approx(tuple(expected))
    assert json.loads(run(*words, tmp_path / "ours").stdout)["t_test"]["p_one_tailed"] is None


def test_the_report_has_its_pictures_and_keeps_names_as_text(tmp_path, found, labels):
    def hostile(landmarks):
        return Landmarks([*landmarks, replace(landmarks[0], name="<script>x</script>")])

    hostile(found).save(tmp_path / "detected/<b>.mrk.json")
    hostile(labels).save(tmp_path / "truth/<b>.mrk.json")
    shutil.copy(DEMO, tmp_path / "truth/<b>.nii.gz")
    comparison = Comparison(tmp_path / "detected", tmp_path / "truth", report=tmp_path / "r.html")
    evaluate(comparison)
    page = comparison.report.read_text()
    assert page.count("data:image/png") == 3 and "The fine pass's heatmap" in page
    assert "<script>" not in page and "<b>" not in page
    with pytest.raises(HeadLandmarksError, match="exists"):
        evaluate(comparison)
