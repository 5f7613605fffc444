import gzip
import logging
import shutil
import struct
import zipfile

import numpy as np
import pytest
import SimpleITK
from hypothesis import given
from hypothesis import strategies as st
from pydicom.fileset import FileSet
from pydicom.uid import ImplicitVRLittleEndian, RLELossless

from dicom_writing import enhanced, rescaled, slices, write
from head_landmarks import HeadLandmarksError, detect, read_scan
from head_landmarks.formats import sources
from head_landmarks.intensity import HounsfieldScan
from head_landmarks.regions import lattice
from support import DEMO, distances, run

TILTED = (1, 0, 0, 0, 0.948324, -0.317305)


def assert_in_place(scan, head):
    """Every voxel holds the head's value at the place where the reader says that it lies."""
    points = scan.geometry.to_world(lattice(scan.voxels.shape).astype(float))
    expected = HounsfieldScan(head).sample(points)[0]
    assert np.quantile(np.abs(scan.voxels.ravel() - expected), 0.999) < 2


@pytest.mark.parametrize("ending", [".nii", ".nii.gz", ".nrrd", ".nhdr", ".mha", ".mhd"])
def test_volume_formats(tmp_path, image, head, ending):
    SimpleITK.WriteImage(
        SimpleITK.DICOMOrient(image[::2, ::2, ::2], "ASR"), str(tmp_path / f"tête 1{ending}")
    )
    assert_in_place(read_scan(tmp_path / f"tête 1{ending}"), head)


@pytest.mark.parametrize("ending", [".NII.GZ", ".NRRD", ".Nii.gz"])
def test_endings_in_any_case(tmp_path, image, head, ending):
    SimpleITK.WriteImage(image[::2, ::2, ::2], str(tmp_path / f"a{ending.lower()}"))
    assert_in_place(
        read_scan((tmp_path / f"a{ending.lower()}").rename(tmp_path / f"b{ending}")), head
    )


@pytest.mark.parametrize("qform", [0, 1])
def test_a_sheared_nifti_keeps_its_shear(tmp_path, qform):
    data = bytearray(gzip.decompress(DEMO.read_bytes()))
    struct.pack_into("<h", data, 252, qform)
    struct.pack_into("<f", data, 296 + 8, 0.5)  # srow_y[2]
    (tmp_path / "tilt.nii").write_bytes(data)
    assert read_scan(tmp_path / "tilt.nii").voxel_steps[0] == pytest.approx([0, 0.5, 1.5])


def test_a_gzip_of_several_members_is_whole(tmp_path, head):
    data = gzip.decompress(DEMO.read_bytes())
    (tmp_path / "a.nii.gz").write_bytes(
        gzip.compress(data[:9000], 1) + gzip.compress(data[9000:], 1)
    )
    assert np.array_equal(read_scan(tmp_path / "a.nii.gz").voxels, head.voxels)


@pytest.mark.parametrize(
    "how",
    [
        {},
        {
            "orientation": TILTED,
            "table": (0, 0, 1),
            "heights": np.cumsum([1, 1, 7, 7, 2, 5] * 7) - 70,
        },
        {"orientation": (-1, 0, 0, 0, 1, 0)},
        {"orientation": (-1, 0, 0, 0, -1, 0)},
        {"orientation": (0, 1, 0, 0, 0, -1), "heights": range(-96, 96, 4)},
        {"orientation": (1, 0, 0, 0, 0, -1), "heights": range(-96, 96, 4)},
    ],
    ids=["axial", "tilt and gaps", "feet first", "prone", "sagittal", "coronal"],
)
def test_dicom_geometry(tmp_path, head, labels, how):
    scan = read_scan(write(tmp_path, slices(head, **how)))
    assert_in_place(scan, head)
    assert np.median(distances(detect(scan), labels)) < 1.5


def test_duplicates_and_a_rescale_per_slice(tmp_path, head):
    series = [rescaled(d, 1 / (1 + n % 3), -1024 - n) for n, d in enumerate(slices(head))]
    scan = read_scan(write(tmp_path, series + series[5:30]))
    assert len(scan.voxels) == len(series)
    assert_in_place(scan, head)


def test_enhanced_multiframe(tmp_path, head):
    frames = slices(head, [0, 30, 4, 8, -20, 9, 16], orientation=TILTED, table=(0, 0, 1))
    frames = [rescaled(d, 1 / (2 + n % 3), -1024 - 50 * n) for n, d in enumerate(frames)]
    assert_in_place(read_scan(write(tmp_path, enhanced(frames)) / "IM0000"), head)


@pytest.mark.parametrize(
    "syntax", ["RLE", "JPEGLosslessProcess14_1", "JPEGLSLossless", "JPEG2000Lossless"]
)
def test_compressed_dicom(tmp_path, head, syntax):
    series = slices(head, range(0, 24, 4))
    if syntax == "RLE":
        for data in series:
            data.compress(RLELossless)
    write(tmp_path, series)
    if syntax != "RLE":
        import sys

        code = (
            "import gdcm, sys\n"
            "for path in sys.argv[2:]:\n"
            "    r = gdcm.ImageReader(); r.SetFileName(path); assert r.Read()\n"
            "    c = gdcm.ImageChangeTransferSyntax(); c.SetInput(r.GetImage())\n"
            "    T = gdcm.TransferSyntax; c.SetTransferSyntax(T(getattr(T, sys.argv[1])))\n"
            "    assert c.Change()\n"
            "    w = gdcm.ImageWriter(); w.SetFileName(path); w.SetFile(r.GetFile())\n"
            "    w.SetImage(c.GetOutput()); assert w.Write()\n"
        )
        run("-c", code, syntax, *tmp_path.iterdir(), program=[sys.executable], check=True)
    assert (tmp_path / "IM0000").stat().st_size < 2 * 120 * 120
    assert_in_place(read_scan(tmp_path), head)


def test_dicom_without_a_preamble(tmp_path, head):
    for n, data in enumerate(slices(head, range(0, 24, 4))):
        data.file_meta.TransferSyntaxUID = ImplicitVRLittleEndian
        del data.file_meta
        data.save_as(tmp_path / str(n), implicit_vr=True, little_endian=True)
    assert_in_place(read_scan(tmp_path), head)


def test_one_slice_a_zip_a_dicomdir_and_split_folders(tmp_path, head):
    tags = {"StudyDate": "20200101", "StudyTime": "1200", "StudyID": "1"}
    series = slices(head, **tags)
    folder = write(tmp_path / "plain", series)
    write(tmp_path / "split/a", series[:20])
    write(tmp_path / "split/b", series[20:])
    disc = FileSet()
    for data in series:
        disc.add(data)
    disc.write(tmp_path / "disc")
    expected = read_scan(folder).voxels
    archive = shutil.make_archive(tmp_path / "export", "zip", tmp_path / "disc")
    for path in (folder / "IM0007", archive, tmp_path / "disc/DICOMDIR", tmp_path / "split"):
        assert np.array_equal(read_scan(path).voxels, expected)


def test_a_study_gives_its_thinnest_full_series(tmp_path, head, caplog):
    write(tmp_path, slices(head, range(-70, 100, 6)), "thick")
    write(tmp_path, slices(head, range(-70, 100, 3), SeriesNumber=3), "thin")
    write(tmp_path, slices(head, range(0, 12), SeriesNumber=4), "part")
    write(
        tmp_path,
        slices(head, [0], SeriesNumber=1, ImageType=["ORIGINAL", "PRIMARY", "LOCALIZER"]),
        "scout",
    )
    write(tmp_path, slices(head, range(6), SeriesNumber=5, Modality="PT"), "pet")
    write(tmp_path, slices(head, [0], SeriesNumber=999, ImagePositionPatient=None), "dose")
    log = logging.getLogger("head_landmarks")
    log.addHandler(caplog.handler)
    with caplog.at_level(logging.INFO, log.name):
        assert read_scan(tmp_path).spacing[0] == pytest.approx(3)
    log.removeHandler(caplog.handler)
    for words in ("thinnest full series", "series-3", "scout", "PET", "dose report"):
        assert words in caplog.text


def test_two_phases_in_one_series_are_two_scans(tmp_path, head):
    first = slices(head, AcquisitionNumber=1)
    second = slices(
        head, range(-69, 100, 4), AcquisitionNumber=2, SeriesInstanceUID=first[0].SeriesInstanceUID
    )
    found = sources.survey(write(tmp_path, first + second)).sources
    assert [len(source.stack.slices) for source in found] == [len(first), len(second)]


def test_two_studies_are_not_one_scan(tmp_path, head):
    write(tmp_path / "a", slices(head, range(6)))
    write(tmp_path / "b", slices(head, range(6), StudyInstanceUID="1.2.3"))
    with pytest.raises(HeadLandmarksError, match="2 scans"):
        read_scan(tmp_path)


@pytest.mark.parametrize("keep", [0.01, 0.015, 0.02, 0.5, 0.99])
def test_a_slice_that_is_cut_short_is_named(tmp_path, head, keep):
    victim = write(tmp_path, slices(head, range(8))) / "IM0003"
    victim.write_bytes(victim.read_bytes()[: int(keep * victim.stat().st_size)])
    with pytest.raises(HeadLandmarksError, match=r"IM0003.*cut short"):
        read_scan(tmp_path)


def test_claims_past_the_limits_are_refused(tmp_path, head, monkeypatch):
    (tmp_path / "a.nrrd").write_text(
        "NRRD0004\ntype: short\ndimension: 3\nsizes: 9000 9000 9000\n"
        "endian: little\nencoding: raw\n\n00"
    )
    write(tmp_path / "b", slices(head, range(6), Rows=60000, Columns=60000))
    for name in ("a.nrrd", "b"):
        with pytest.raises(HeadLandmarksError, match="over the limit"):
            read_scan(tmp_path / name)
    with zipfile.ZipFile(tmp_path / "c.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("zeros", bytes(2**20))
    monkeypatch.setattr(sources, "LARGEST_ZIP", 2**19)
    with pytest.raises(HeadLandmarksError, match="more than the limit"):
        read_scan(tmp_path / "c.zip")


@pytest.mark.parametrize("name", ["../up", "/absolute", "a\\..\\..\\b", "C:/x"])
def test_a_zip_stays_in_its_folder(tmp_path, name):
    with zipfile.ZipFile(tmp_path / "a.zip", "w") as archive:
        archive.writestr(name, "x")
    with pytest.raises(HeadLandmarksError, match="outside its folder"):
        read_scan(tmp_path / "a.zip")


@pytest.fixture(scope="module")
def small_series(tmp_path_factory, head):
    folder = write(tmp_path_factory.mktemp("fuzz"), slices(head, range(6), size=8))
    return folder, (folder / "IM0002").read_bytes()


@given(st.lists(st.tuples(st.integers(132, 850), st.integers(0, 255)), max_size=6))
def test_damaged_headers_never_break_a_survey(small_series, edits):
    folder, original = small_series
    data = bytearray(original)
    for place, byte in edits:
        data[place] = byte
    (folder / "IM0002").write_bytes(data)
    found = sources.survey(folder)
    assert len(found.sources[0].stack.slices) == 6 or found.failed or found.passed_over


def test_real_tilted_dicom_agrees_with_its_volume(shared):
    volume = detect(shared / "corpus/validation/dcmqa_ge.nii.gz")
    assert np.median(distances(detect(shared / "samples/dicom/dcmqa_ge"), volume)) < 0.5
