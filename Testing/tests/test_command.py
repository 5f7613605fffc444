import gzip
import json

import numpy as np
import pytest
import SimpleITK

from head_landmarks import Landmark, Landmarks, State
from support import DEMO, DEMO_LABELS, check_single_output, run


def test_one_scan_to_one_file(tmp_path, found):
    check_single_output(lambda *arguments: run("detect", *arguments), tmp_path, found)


@pytest.fixture(scope="module")
def bad(tmp_path_factory, image):
    folder = tmp_path_factory.mktemp("bad")
    for ending in (".nii", ".nii.gz", ".nrrd", ".mha"):
        path = folder / f"cut{ending}"
        SimpleITK.WriteImage(image, str(path))
        path.write_bytes(path.read_bytes()[: path.stat().st_size * 9 // 10])
    flipped = bytearray(DEMO.read_bytes())
    flipped[len(flipped) // 2] ^= 0x10
    (folder / "flipped.nii.gz").write_bytes(flipped)
    (folder / "short.nii.gz").write_bytes(
        gzip.compress(gzip.decompress(DEMO.read_bytes())[:-999], 1)
    )
    (folder / "empty.nii").touch()
    (folder / "text.nii").write_text("hello")
    (folder / "notes.txt").write_text("hello")
    (folder / "junk.zip").write_text("hello")
    (folder / "nothing").mkdir()
    SimpleITK.WriteImage(image[:, :, 70], str(folder / "flat.nrrd"))
    SimpleITK.WriteImage(image[:, :, 70:71], str(folder / "one slice.nii"))
    SimpleITK.WriteImage(SimpleITK.JoinSeries([image[::4, ::4, ::4]] * 2), str(folder / "time.nii"))
    SimpleITK.WriteImage(
        SimpleITK.Image([9, 9], SimpleITK.sitkVectorUInt8, 3), str(folder / "photo.png")
    )
    block = SimpleITK.GetImageFromArray(
        np.pad(np.zeros((40, 40, 40), np.int16), 9, constant_values=-1000)
    )
    block.SetSpacing([4.0] * 3)
    SimpleITK.WriteImage(block, str(folder / "water.nii"))
    block.SetSpacing([4000.0] * 3)
    SimpleITK.WriteImage(block, str(folder / "microns.nii"))
    return folder


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("absent.nii", "no such file"),
        *[(f"cut{ending}", "cut short") for ending in (".nii", ".nii.gz", ".nrrd", ".mha")],
        ("short.nii.gz", "cut short"),
        ("flipped.nii.gz", "damaged"),
        ("empty.nii", "is empty"),
        ("text.nii", "damaged"),
        ("notes.txt", "not NIfTI"),
        ("junk.zip", "zip is damaged"),
        ("nothing", "no CT scan"),
        ("flat.nrrd", "2D"),
        ("one slice.nii", "2D"),
        ("time.nii", "4D"),
        ("photo.png", "colour picture"),
        ("water.nii", "no head found"),
        ("microns.nii", "spacing in mm"),
    ],
)
def test_bad_input_gets_one_line(bad, tmp_path, name, cause):
    result = run("detect", bad / name, "-o", tmp_path / "out.mrk.json")
    (line,) = (result.stdout + result.stderr).splitlines()
    assert name in line and cause in line
    assert result.returncode == 1
    assert list(tmp_path.iterdir()) == []


def test_a_missing_device_is_named(tmp_path):
    result = run("detect", DEMO, "-o", tmp_path / "a.csv", "--device", "cuda:99")
    assert (result.returncode, "cuda:99" in result.stderr) == (1, True)


def test_evaluate_counts_missed_and_invented(tmp_path):
    def save(path, **points):
        Landmarks(
            Landmark(name, None, p) if isinstance(p, State) else Landmark(name, p, State.PLACED)
            for name, p in points.items()
        ).save(tmp_path / path)

    origin = (0, 0, 0)
    save("truth/x.mrk.json", a=origin, b=origin, c=origin, d=State.OUTSIDE, e=State.CANT_SEE)
    save("truth/sub/y.csv", a=origin)
    save("found/x.fcsv", a=(3, 4, 0), b=(0, 0, 3), c=State.OUTSIDE, d=origin, e=(50, 0, 0))
    figures = json.loads(run("evaluate", tmp_path / "found", tmp_path / "truth", "--json").stdout)
    assert figures["per_scan_mean_mm"] == {"x": 6, "sub/y": 10}
    assert [figures[key] for key in ("mean_mm", "median_mm", "max_mm", "percent_over_4_mm")] == [
        8,
        7.5,
        10,
        75,
    ]
    assert (figures["missed"], figures["invented"], figures["scans_without_result"]) == (
        2,
        1,
        ["sub/y"],
    )
    assert "mean error     0.00 mm" in run("evaluate", DEMO_LABELS, DEMO_LABELS).stdout
