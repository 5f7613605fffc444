"""What a DICOM file says about its slices. Nothing that identifies a patient is read."""

from __future__ import annotations

import warnings
from dataclasses import dataclass
from typing import IO, Any

from ..errors import ScanError

_TAGS = (
    *("SOPClassUID", "StudyInstanceUID", "SeriesInstanceUID", "Modality", "ImageType"),
    *("SeriesNumber", "AcquisitionNumber", "InstanceNumber", "RescaleSlope", "RescaleIntercept"),
    *("Rows", "Columns", "SamplesPerPixel", "NumberOfFrames", "BitsAllocated"),
    *("ImagePositionPatient", "ImageOrientationPatient", "PixelSpacing"),
    *("SharedFunctionalGroupsSequence", "PerFrameFunctionalGroupsSequence"),
)

_CT_CLASS = "1.2.840.10008.5.1.4.1.1.2"
_DIRECTORY_CLASS = "1.2.840.10008.1.3.10"


@dataclass(frozen=True, slots=True)
class Slice:
    file: str
    frame: int
    position: tuple[float, ...]
    """Of the first pixel, in LPS."""
    rescale: tuple[float, float]
    """From the values that the decoder gives to HU: a factor and an offset."""
    acquisition: int
    instance: int


@dataclass(frozen=True, slots=True)
class Layout:
    """What the slices of one volume share."""

    shape: tuple[int, int]
    pixel_mm: tuple[float, ...]
    orientation: tuple[float, ...]


@dataclass(frozen=True)
class Header:
    study: str
    series: str
    number: int
    unusable: str
    """Why it is no CT slice, if it isn't."""
    slices: list[tuple[Layout, Slice]]


def looks_like_dicom(start: bytes) -> bool:
    """By its first 132 bytes. Old exports have no preamble, and start with group 2 or 8."""
    return start[128:132] == b"DICM" or (
        start[:2] in (b"\x02\0", b"\x08\0") and start[3:4] == b"\0"
    )


def read_header(stream: IO[bytes], file: str) -> Header | None:
    """None for a DICOMDIR, which only lists the files around it."""
    import pydicom

    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # of values that break the standard in harmless ways
            data = pydicom.dcmread(
                stream, stop_before_pixels=True, force=True, specific_tags=list(_TAGS)
            )
            if data.file_meta.get("MediaStorageSOPClassUID") == _DIRECTORY_CLASS:
                return None
            unusable = _unusable(data)
            frames = range(0 if unusable else int(data.get("NumberOfFrames") or 1))
            return Header(
                str(data.get("StudyInstanceUID", "")),
                str(data.get("SeriesInstanceUID", "")),
                int(data.get("SeriesNumber") or 0),
                unusable,
                [_slice(data, file, frame) for frame in frames],
            )
    except Exception:  # pydicom raises whatever damaged bytes lead to; its message may quote them
        raise ScanError("its DICOM header is damaged or cut short") from None


def _unusable(data: Any) -> str:
    modality = data.Modality
    if modality != "CT":
        names = {"MR": "an MRI", "PT": "PET", "SR": "a report", "RTDOSE": "a dose map"}
        return f"it is {names.get(modality, 'not CT')} (modality {str(modality)[:8]})"
    if "LOCALIZER" in (data.get("ImageType") or ()):
        return "it is a scout view"
    if (
        str(data.get("SOPClassUID", _CT_CLASS)).startswith(_CT_CLASS)
        and "BitsAllocated" not in data
    ):
        raise ValueError("a CT image without pixels")
    if data.get("SamplesPerPixel", 1) != 1:
        return "it is a colour picture"
    if "PerFrameFunctionalGroupsSequence" not in data:
        if not all(
            data.get(n) for n in ("ImagePositionPatient", "ImageOrientationPatient", "PixelSpacing")
        ):
            return "its images have no position, like a dose report or a screen capture"
        if int(data.get("NumberOfFrames") or 1) > 1:
            return "its frames have no positions of their own"
    return ""


def _slice(data: Any, file: str, frame: int) -> tuple[Layout, Slice]:
    def group(name: str, frame: int = frame) -> Any:
        """Enhanced CT keeps a value per frame or for all frames; classic CT keeps it at the top."""
        own = data.get("PerFrameFunctionalGroupsSequence")
        for holder in [
            *([own[frame]] if own else []),
            *data.get("SharedFunctionalGroupsSequence", ()),
        ]:
            if holder.get(name):
                return holder.get(name)[0]
        return data

    def numbers(values: Any, count: int) -> tuple[float, ...]:
        result = tuple(map(float, values))
        if len(result) != count or not all(abs(n) < 1e6 for n in result):
            raise ValueError(values)
        return result

    def rescale(frame: int) -> tuple[float, float]:
        values = group("PixelValueTransformationSequence", frame)
        return float(values.get("RescaleSlope") or 1), float(values.get("RescaleIntercept") or 0)

    # The decoder applies the first frame's rescale to the whole file.
    (slope, intercept), (first_slope, first_intercept) = rescale(frame), rescale(0)
    factor = slope / first_slope
    layout = Layout(
        (int(data.Rows), int(data.Columns)),
        numbers(group("PixelMeasuresSequence").PixelSpacing, 2),
        numbers(group("PlaneOrientationSequence").ImageOrientationPatient, 6),
    )
    return layout, Slice(
        file,
        frame,
        numbers(group("PlanePositionSequence").ImagePositionPatient, 3),
        (factor, intercept - factor * first_intercept),
        int(data.get("AcquisitionNumber") or 0),
        int(data.get("InstanceNumber") or 0),
    )
