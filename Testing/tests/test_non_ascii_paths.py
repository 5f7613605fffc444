"""SimpleITK fails on a non-ASCII path on Windows, and aborts on one that is not UTF-8 on Linux."""

import os
import shutil
import sys

import numpy as np
import pytest
import SimpleITK

from dicom_writing import slices, write
from head_landmarks import HeadLandmarksError, align, read_landmarks, read_scan, save_scan
from head_landmarks.formats.png import as_png
from head_landmarks.formats.volumes import from_image
from support import DEMO, DEMO_LABELS, run

LATIN_1_NAME = "M\udcfcller"
needs_byte_names = pytest.mark.skipif(sys.platform != "linux", reason="needs non-UTF-8 file names")


@pytest.fixture(params=["Müller 頭", pytest.param(LATIN_1_NAME, marks=needs_byte_names)], ids=ascii)
def name(request):
    return request.param


@pytest.fixture(params=["symlinks", "no symlinks"])
def directory(request, name, tmp_path, monkeypatch):
    """A non-ASCII directory that is also the temporary one, as in a Windows user's profile."""

    def require_ascii(owner, function_name):
        function = getattr(owner, function_name)

        def call(*arguments, **keywords):
            if not all(str(a).isascii() for a in arguments if isinstance(a, str | os.PathLike)):
                raise RuntimeError("the file does not exist")
            return function(*arguments, **keywords)

        monkeypatch.setattr(owner, function_name, call)

    def refuse_symlink(*arguments, **keywords):
        raise OSError(22, "A required privilege is not held by the client")

    require_ascii(SimpleITK.ImageFileReader, "SetFileName")
    for function_name in ("ReadImage", "WriteImage", "WriteTransform"):
        require_ascii(SimpleITK, function_name)
    if request.param == "no symlinks":
        monkeypatch.setattr(os, "symlink", refuse_symlink)
    (tmp_path / name).mkdir()
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path / name))
    return tmp_path / name


@pytest.fixture(scope="module")
def small_image(image):
    return image[::4, ::4, ::4]


@pytest.mark.parametrize("suffix", [".nii", ".nii.gz", ".nrrd", ".mha"])
def test_volume_round_trip(small_image, directory, name, suffix):
    scan, path = from_image(small_image), directory / f"{name}{suffix}"
    save_scan(scan, path)
    assert read_scan(path).identity == scan.identity
    assert list(directory.iterdir()) == [path]


@pytest.mark.parametrize("layout", ["one file", "list", "pattern"])
@pytest.mark.parametrize("suffix", [".mhd", ".nhdr"])
def test_detached_header(small_image, directory, name, tmp_path, suffix, layout):
    expected = from_image(small_image)
    SimpleITK.WriteImage(small_image, tmp_path / f"a{suffix}")
    if layout == "one file":
        value = f"{name}.raw"
        shutil.copy(tmp_path / "a.raw", directory / value)
    else:
        pattern = f"{name.replace(' ', '')}%03d.raw"
        for index, plane in enumerate(expected.voxels, 1):
            (directory / (pattern % index)).write_bytes(plane.tobytes())
        count = len(expected.voxels)
        listed = "\n".join(["LIST", *(pattern % index for index in range(1, count + 1))])
        value = listed if layout == "list" else f"{pattern} 1 {count} 1"
    header = (tmp_path / f"a{suffix}").read_bytes().replace(b"a.raw", os.fsencode(value))
    (path := directory / f"{name}{suffix}").write_bytes(header)
    assert np.array_equal(read_scan(path).voxels, expected.voxels)


def test_missing_data_file_is_named(small_image, directory, tmp_path):
    SimpleITK.WriteImage(small_image, tmp_path / "a.mhd")
    with pytest.raises(HeadLandmarksError, match=r"a\.raw"):
        read_scan(shutil.copy(tmp_path / "a.mhd", directory))


def test_dicom_directory_and_zip(head, directory, name, tmp_path):
    write(tmp_path / "series", slices(head, np.arange(6) * 5.0))
    expected = read_scan(tmp_path / "series").voxels
    archive = shutil.make_archive(directory / name, "zip", tmp_path / "series")
    assert np.array_equal(read_scan(archive).voxels, expected)
    (directory / "series").mkdir()
    for path in (tmp_path / "series").iterdir():
        path.rename(directory / "series" / f"{name}{path.name}")
    assert np.array_equal(read_scan(directory / "series").voxels, expected)


def test_transform_and_png(labels, directory, name, tmp_path):
    for path in (directory / f"{name}.tfm", tmp_path / "ascii.tfm"):
        align(labels).save(path)
    assert (directory / f"{name}.tfm").read_text() == (tmp_path / "ascii.tfm").read_text()
    assert as_png(np.eye(4)).startswith(b"\x89PNG")


@needs_byte_names
def test_commands_accept_a_latin_1_name(tmp_path):
    (scans := tmp_path / LATIN_1_NAME).mkdir()
    scan, output = shutil.copy(DEMO, scans / f"{LATIN_1_NAME}.nii.gz"), scans.with_suffix(".out")
    shutil.copy(DEMO_LABELS, scans / f"{LATIN_1_NAME}.mrk.json")
    for arguments in (
        ["detect", scan, "-o", scans.with_suffix(".csv")],
        ["train", scans, "--check"],
        ["detect", scans, "-o", output, "--align", "--shapes"],
        ["measure", scan],
        ["evaluate", output, scans, "--report", output / "evaluation.html"],
    ):
        result = run(*arguments)
        assert result.returncode == 0, result.stderr
    assert len(read_landmarks(output / f"{LATIN_1_NAME}.mrk.json")) == 22
    assert read_scan(output / f"head-landmarks-aligned/{LATIN_1_NAME}.nii.gz").voxels.any()
