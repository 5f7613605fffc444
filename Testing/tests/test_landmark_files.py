import csv
import io
import json
from dataclasses import replace

import jsonschema
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from head_landmarks import HeadLandmarksError, Landmark, Landmarks, Scan, State, read_landmarks
from head_landmarks.errors import UnsettledCoordinates
from head_landmarks.geometry import affine
from head_landmarks.landmarks import Detection
from support import CHECKOUT, run

ENDINGS = [".mrk.json", ".fcsv", ".csv"]
SEEN = Detection(
    State.DOUBTFUL, (1.5, -2.25, 30.0), 0.62, 4.1, "0a1b2c3d4e5f", "6a7b8c9d0e1f", "nasion"
)
UNSEEN = replace(SEEN, state=State.OUTSIDE, position=None, radius=None, landmark="basion")
EVERY_STATE = Landmarks(
    [
        Landmark.detected("nasion", SEEN),
        Landmark.detected("basion", UNSEEN),
        Landmark("N", (4.0, 5.0, 6.0), State.CORRECTED, SEEN, note='my "note", é; too'),
        Landmark("confirmed", SEEN.position, State.CONFIRMED, SEEN),
        Landmark("hidden", None, State.CANT_SEE, SEEN),
        Landmark("cut off", None, State.OUTSIDE),
        Landmark("=sella()", (-1.0, 2.0, -3.5), State.PLACED),
        Landmark("gonion", None, State.NOT_PLACED, reviewed=False),
    ]
)


@pytest.fixture(scope="module")
def scratch(tmp_path_factory):
    return tmp_path_factory.mktemp("files")


@pytest.mark.parametrize("ending", ENDINGS)
def test_every_state_survives_and_nothing_is_overwritten(tmp_path, ending):
    path = tmp_path / f"points{ending}"
    EVERY_STATE.save(path)
    with pytest.raises(FileExistsError):
        Landmarks([]).save(path)
    assert read_landmarks(path) == EVERY_STATE
    assert list(tmp_path.iterdir()) == [path]


@pytest.mark.parametrize("ending", ENDINGS)
def test_files_of_format_1_still_open(ending):
    assert read_landmarks(CHECKOUT / f"Testing/tests/stored/format-1{ending}") == EVERY_STATE


words = st.text(st.characters(exclude_categories=["C", "Z"]), min_size=1, max_size=12)
numbers = st.integers(-(10**7), 10**7).map(lambda n: n / 1000)


@given(
    st.lists(st.tuples(words, st.tuples(numbers, numbers, numbers), words)),
    st.sampled_from(ENDINGS),
)
def test_any_text_round_trips(scratch, points, ending):
    landmarks = Landmarks(Landmark(name, p, State.PLACED, note=note) for name, p, note in points)
    landmarks.save(scratch / f"a{ending}", overwrite=True)
    assert read_landmarks(scratch / f"a{ending}") == landmarks


@given(
    st.sampled_from(ENDINGS),
    st.lists(
        st.tuples(st.floats(0, 1), st.integers(0, 9), st.text(',;"\n#[]{}-e9. \0', max_size=4)),
        max_size=4,
    ),
)
def test_damaged_files_are_read_or_refused(scratch, ending, edits):
    text = (CHECKOUT / f"Testing/tests/stored/format-1{ending}").read_text("utf-8")
    for place, length, junk in edits:
        text = text[: int(place * len(text))] + junk + text[int(place * len(text)) + length :]
    (scratch / f"b{ending}").write_text(text, "utf-8")
    try:
        assert np.isfinite(
            [k.position for k in read_landmarks(scratch / f"b{ending}") if k.position]
        ).all()
    except HeadLandmarksError as error:
        assert f"b{ending}" in str(error)


@pytest.mark.parametrize("ending", [".fcsv", ".csv"])
@pytest.mark.parametrize("separator", [",", ";", "\t"])
def test_saved_again_by_a_spreadsheet(tmp_path, ending, separator):
    EVERY_STATE.save(tmp_path / f"a{ending}")
    rows = [
        ["Landmarks of case 7"],
        [],
        *csv.reader(io.StringIO((tmp_path / f"a{ending}").read_text("utf-8"))),
        [],
    ]
    if separator == ";":
        rows = [
            [c.replace(".", ",") if c.lstrip("-")[:1].isdigit() else c for c in row] for row in rows
        ]
    width = max(map(len, rows))
    with (tmp_path / f"B{ending.upper()}").open("w", encoding="utf-8-sig", newline="") as file:
        csv.writer(file, delimiter=separator).writerows(
            row + [""] * (width - len(row)) for row in rows
        )
    assert read_landmarks(tmp_path / f"B{ending.upper()}") == EVERY_STATE


@pytest.mark.parametrize(
    "text",
    [
        "label,l,p,s\nN,-1,-2,3",
        "Name; X_RAS; Y_RAS; Z_RAS\nN; 1,0; 2,0; 3,0",
        "S (mm),A (mm),R (mm),Label\n3,2,1,N",
    ],
)
def test_columns_name_the_coordinate_system(tmp_path, text):
    (tmp_path / "a.csv").write_text(text)
    assert read_landmarks(tmp_path / "a.csv")["N"].position == (1, 2, 3)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("label,r,a,s\nN,1,5,2,5,3,5", "line 2 has 7 fields"),
        ("label,r,a,s\nN,1,two,3", "line 2.*not three numbers"),
        ("label;r;a;s\nN;1.234;2,5;3", "mixes decimal"),
        ("N,1,2,3", "no row names the columns"),
        ("case,label,r,a,s\na,N,1,2,3\nb,N,1,2,3", "several cases"),
    ],
)
def test_bad_tables_say_why(tmp_path, text, cause):
    (tmp_path / "a.csv").write_text(text)
    with pytest.raises(HeadLandmarksError, match=cause):
        read_landmarks(tmp_path / "a.csv")


def test_unsettled_coordinates_are_never_guessed(tmp_path, head):
    path = tmp_path / "a.csv"
    path.write_text("label,x,y,z\nN,-10,-20,5\n")
    for scan in (None, head):  # the head lies around the origin, so both readings fit it
        with pytest.raises(UnsettledCoordinates):
            read_landmarks(path, scan=scan)
    box = Scan.from_array(np.zeros((30, 30, 30)), np.eye(4))
    assert read_landmarks(path, scan=box)["N"].position == (10, 20, 5)

    refused = run("convert", path, tmp_path / "b.fcsv")
    assert (refused.returncode, "--coordinates" in refused.stderr) == (1, True)
    assert run("convert", path, tmp_path / "b.fcsv", "--coordinates", "ras").returncode == 0
    assert run("convert", path, tmp_path / "b.fcsv", "--coordinates", "lps").returncode == 1
    assert read_landmarks(tmp_path / "b.fcsv")["N"].position == (-10, -20, 5)


def moved_by_another_tool(path, landmarks, change):
    landmarks.save(path)
    data = json.loads(path.read_text())
    for n, point in enumerate(data["markups"][0]["controlPoints"]):
        point["position"] = list(change(n, np.array(point["position"])))
    path.write_text(json.dumps(data))
    return read_landmarks(path)


def test_a_point_moved_elsewhere_is_a_correction(tmp_path, found):
    result = moved_by_another_tool(tmp_path / "a.mrk.json", found, lambda n, p: p + 2.0 * (n == 3))
    assert [k.name for k in result if k.reviewed] == [found[3].name]
    assert (result[3].state, round(result[3].moved, 2)) == (State.CORRECTED, 3.46)


def test_a_hardened_transform_corrects_nothing(tmp_path, found):
    turn = affine([[0, 1.1, 0], [-1, 0, 0], [0, 0.1, 1]])[:3, :3]
    result = moved_by_another_tool(tmp_path / "a.mrk.json", found, lambda n, p: turn @ p + 9)
    assert [k.state for k in result] == [k.state for k in found]
    assert max(k.moved for k in result) < 0.001


def test_markups_pass_slicers_schema(shared, tmp_path, found):
    EVERY_STATE.save(tmp_path / "a.mrk.json")
    schema = json.loads((shared / "samples/markups/markups-schema-v1.0.3.json").read_bytes())
    # Slicer reads and writes the status "missing", but its schema doesn't list it.
    text = (tmp_path / "a.mrk.json").read_text("utf-8").replace('"missing"', '"undefined"')
    found.save(tmp_path / "b.mrk.json")
    for written in (text, (tmp_path / "b.mrk.json").read_text()):
        assert list(jsonschema.Draft7Validator(schema).iter_errors(json.loads(written))) == []


def test_files_that_others_wrote(shared):
    folder = shared / "samples/markups"
    for name, expected in json.loads((folder / "expected.json").read_bytes()).items():
        if "says_lps" in name:
            with pytest.raises(UnsettledCoordinates):
                read_landmarks(folder / name)
        landmarks = read_landmarks(folder / name, coordinates="RAS")
        assert len(landmarks) == expected["points"], name
        assert sum(k.position is None for k in landmarks) == expected["unplaced"], name
        for point, wanted in ((landmarks[0], expected["first"]), (landmarks[-1], expected["last"])):
            assert (point.name, point.position) == (
                wanted["label"],
                pytest.approx(tuple(wanted["ras"])),
            ), name
