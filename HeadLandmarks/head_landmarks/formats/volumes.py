"""Single-file volumes (NIfTI, NRRD, MetaImage) and SimpleITK images."""

from __future__ import annotations

import contextlib
import errno
import gzip
import math
import os
import re
import struct
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from ..errors import ScanError
from ..files import whole_file
from ..geometry import Array, affine
from ..scan import Scan
from .itk_paths import provide_readable_path, provide_writable_path

if TYPE_CHECKING:
    import SimpleITK

ENDINGS = (".nii.gz", ".nii", ".nrrd", ".nhdr", ".mha", ".mhd")
WRITABLE = (".nii.gz", ".nii", ".nrrd", ".mha")
LPS_TO_RAS = np.diag([-1.0, -1.0, 1.0, 1.0])
MOST_VOXELS = 3_000_000_000


def volume_stem(path: Path) -> str | None:
    """The name without its volume ending, or None if it has none."""
    return next((path.name[: -len(e)] for e in ENDINGS if path.name.lower().endswith(e)), None)


def check_size(size: tuple[int, ...]) -> None:
    if math.prod(size) > MOST_VOXELS:
        raise ScanError(
            f"it claims {' x '.join(map(str, size))} voxels, over the limit of {MOST_VOXELS:,}"
        )


def itk_cause(error: RuntimeError) -> str:
    """ITK's message without its source file names and addresses."""
    lines = [line for line in str(error).splitlines()[1:] if line.strip()] or [str(error)]
    return re.sub(r"^.*ERROR: (\w+\(\w+\): )?", "", lines[-1]).strip()


class _Pixels:
    """Lends an image's buffer to numpy, and keeps the image alive as long as the array."""

    def __init__(self, image: SimpleITK.Image) -> None:
        import SimpleITK

        self._image, self._view = image, SimpleITK.GetArrayViewFromImage(image)
        self.__array_interface__ = self._view.__array_interface__


def pixels_of(image: SimpleITK.Image) -> Array:
    return np.asarray(_Pixels(image))


def _check_kind(image: Any) -> None:
    """For an image or, before any memory is taken, for its reader."""
    size = image.GetSize()
    reader = hasattr(image, "GetNumberOfComponents")
    if (image.GetNumberOfComponents() if reader else image.GetNumberOfComponentsPerPixel()) > 1:
        raise ScanError("it is a colour picture or has several values per voxel, so it is no CT")
    if len(size) < 3 or min(size[:3]) < 2:
        raise ScanError(f"it is a 2D image ({' x '.join(map(str, size))}), not a 3D volume")
    if math.prod(size[3:]) > 1:
        raise ScanError(f"it is a 4D series of {math.prod(size[3:])} volumes; save one of them")
    check_size(size)


def from_image(image: SimpleITK.Image, index_to_ras: Array | None = None) -> Scan:
    _check_kind(image)
    if index_to_ras is None:
        n = image.GetDimension()
        steps = (np.reshape(image.GetDirection(), (n, n)) * image.GetSpacing())[:3, :3]
        index_to_ras = LPS_TO_RAS @ affine(steps, image.GetOrigin()[:3])
    voxels = pixels_of(image).reshape(image.GetSize()[2::-1])
    return Scan.from_array(voxels, index_to_ras[:, [2, 1, 0, 3]])


def read_volume(path: Path) -> Scan:
    stem = volume_stem(path)
    suffix = path.suffix if stem is None else path.name.removeprefix(stem)
    # In lower case, since ITK refuses such a suffix as ".Nii.gz".
    with provide_readable_path(path, suffix.lower() if suffix.isascii() else "") as readable_path:
        return _read_ascii_path(readable_path)


def _read_ascii_path(path: Path) -> Scan:
    import SimpleITK

    os.environ.setdefault("ITK_NIFTI_SFORM_PERMISSIVE", "1")  # or ITK refuses a sheared sform
    reader = SimpleITK.ImageFileReader()
    reader.SetFileName(str(path))
    try:
        reader.ReadImageInformation()
    except RuntimeError:
        raise ScanError(
            "its header is damaged or cut short"
            if volume_stem(path) is not None
            else "it is not NIfTI, NRRD, MetaImage, DICOM or a zip of DICOM"
        ) from None
    _check_kind(reader)
    if volume_stem(path) is None:
        raise ScanError("it is an image format that doesn't say where its voxels lie")
    nifti = reader.HasMetaDataKey("vox_offset")
    if nifti:
        _check_length(path, reader)
    try:
        image = reader.Execute()
    except RuntimeError as error:
        raise ScanError(f"its voxels are cut short or damaged ({itk_cause(error)})") from None
    scan = from_image(image, _sheared_sform(reader) if nifti else None)
    if nifti and path.suffix.lower() == ".gz":
        _check_sum(path, reader, scan.voxels)
    return scan


def to_image(voxels: Array, index_to_ras: Array) -> SimpleITK.Image:
    import SimpleITK

    matrix = (LPS_TO_RAS @ index_to_ras)[:3, [2, 1, 0, 3]]
    spacing = np.linalg.norm(matrix[:, :3], axis=0)
    image = SimpleITK.GetImageFromArray(voxels)
    image.SetSpacing(spacing.tolist())
    image.SetDirection((matrix[:, :3] / spacing).ravel().tolist())
    image.SetOrigin(matrix[:, 3].tolist())
    return image


def check_volume_name(path: Path) -> str:
    """The ending of a name under which one file can hold a volume."""
    ending = path.name.removeprefix(volume_stem(path) or "").lower()
    if ending not in WRITABLE:
        raise ScanError(f"{path}: a volume's name ends in {', '.join(WRITABLE)}")
    return ending


def write_volume(path: Path, voxels: Array, index_to_ras: Array, *, overwrite: bool) -> None:
    """Whole or not at all. Of the formats, NIfTI alone would lose a shear."""
    import SimpleITK

    ending, image = check_volume_name(path), to_image(voxels, index_to_ras)
    with written_by_itk(path, ending, overwrite) as draft:
        SimpleITK.WriteImage(image, draft, True, 1)


@contextlib.contextmanager
def written_by_itk(path: Path, ending: str, overwrite: bool) -> Iterator[str]:
    with whole_file(path, overwrite=overwrite, ending=ending) as draft:
        try:
            with provide_writable_path(draft, ending) as writable_path:
                yield writable_path
        except RuntimeError as error:
            raise OSError(errno.EIO, f"It can't be written ({itk_cause(error)})") from None


# ITK reads a NIfTI file that is cut short or corrupt without complaint, and makes up the rest.


def _header_bytes(reader: Any) -> int:
    return int(float(reader.GetMetaData("vox_offset")))


def _file_bytes(reader: Any) -> int:
    voxel_bytes = int(reader.GetMetaData("bitpix")) // 8
    return _header_bytes(reader) + math.prod(reader.GetSize()) * voxel_bytes


def _gzip_trailer(path: Path) -> tuple[int, ...]:
    """The checksum and length of the stream, if it is whole and in one piece."""
    with path.open("rb") as file:
        file.seek(-8, os.SEEK_END)
        return struct.unpack("<II", file.read())


def _inflated_length(path: Path, reader: Any) -> int:
    """Reaching the end is what makes gzip check its sum; far past the voxels it doesn't matter."""
    try:
        with gzip.open(path) as stream:
            return stream.seek(_file_bytes(reader) + 2**20)
    except (EOFError, OSError, zlib.error):
        raise ScanError("its compressed data is cut short or damaged") from None


def _check_length(path: Path, reader: Any) -> None:
    needed = _file_bytes(reader)
    present = path.stat().st_size
    if path.suffix.lower() == ".gz":
        present = (
            needed if _gzip_trailer(path)[1] == needed % 2**32 else _inflated_length(path, reader)
        )
    if present < needed:
        raise ScanError("the file is cut short: it holds fewer voxels than its header says")


def _check_sum(path: Path, reader: Any, voxels: Array) -> None:
    """Voxels that ITK left as stored prove the checksum without inflating them again."""
    with contextlib.suppress(EOFError, OSError, zlib.error), gzip.open(path) as stream:
        header = stream.read(_header_bytes(reader))
        if zlib.crc32(voxels.data, zlib.crc32(header)) == _gzip_trailer(path)[0]:
            return
    _inflated_length(path, reader)


def _sheared_sform(reader: Any) -> Array | None:
    """Converters store gantry tilt as a shear, which ITK drops."""
    if reader.GetMetaData("sform_code") == "0":
        return None
    rows = [reader.GetMetaData(f"srow_{axis}").split() for axis in "xyz"]
    sform = np.array([*rows, [0, 0, 0, 1]], float)
    axes = sform[:3, :3] / np.maximum(np.linalg.norm(sform[:3, :3], axis=0), 1e-9)
    return sform if np.abs(np.triu(axes.T @ axes, 1)).max() > 1e-3 else None
