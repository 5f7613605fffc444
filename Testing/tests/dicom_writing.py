"""DICOM series cut from a scan, with any tilt, gaps and orientation."""

import numpy as np
import pydicom
from pydicom.uid import CTImageStorage, EnhancedCTImageStorage, ExplicitVRLittleEndian, generate_uid

from head_landmarks.intensity import HounsfieldScan
from head_landmarks.regions import lattice

AXIAL = (1, 0, 0, 0, 1, 0)
STUDY = generate_uid()


def slices(
    scan,
    heights=range(-70, 100, 4),
    *,
    orientation=AXIAL,
    table=None,
    size=120,
    mm=(2.0, 1.9),
    **tags,
):
    """One dataset per height along `table`, which is the slices' normal unless there is a tilt."""
    along_row, along_column = np.reshape(orientation, (2, 3)).astype(float)
    table = np.cross(along_row, along_column) if table is None else np.array(table)
    steps = np.array([[0, 0, 0], along_column * mm[0], along_row * mm[1]])
    offsets, series, result = lattice((1, size, size)) @ steps, generate_uid(), []
    for number, height in enumerate(heights, 1):
        origin = np.array([0, 25.0, 0]) + height * table - offsets.mean(0)
        hu = HounsfieldScan(scan).sample((origin + offsets) * [-1, -1, 1])[0].reshape(size, size)
        data = pydicom.Dataset()
        data.file_meta = pydicom.dataset.FileMetaDataset()
        data.file_meta.TransferSyntaxUID = ExplicitVRLittleEndian
        data.SOPClassUID, data.Modality = CTImageStorage, "CT"
        data.PatientName, data.PatientID, data.SeriesDescription = (
            "Secret^Name",
            "SECRET-ID",
            "Secret",
        )
        data.StudyInstanceUID, data.SeriesInstanceUID = STUDY, series
        data.SeriesNumber, data.InstanceNumber = 2, number
        data.ImageType = ["ORIGINAL", "PRIMARY", "AXIAL"]
        data.ImagePositionPatient = [f"{n:.4f}" for n in origin]
        data.ImageOrientationPatient = [f"{n:.6f}" for n in orientation]
        data.PixelSpacing = list(mm)
        data.RescaleSlope, data.RescaleIntercept = 1, -1024
        data.set_pixel_data((hu + 1024).round().astype(np.uint16), "MONOCHROME2", 16)
        data.update(tags)
        result.append(data)
    return result


def rescaled(data, slope, intercept):
    hu = data.pixel_array * float(data.RescaleSlope) + float(data.RescaleIntercept)
    data.set_pixel_data(((hu - intercept) / slope).round().astype(np.uint16), "MONOCHROME2", 16)
    data.RescaleSlope, data.RescaleIntercept = slope, intercept
    return data


def enhanced(frames):
    """One multi-frame dataset, with a position and a rescale per frame."""

    def item(**tags):
        data = pydicom.Dataset()
        data.update(tags)
        return [data]

    def group(source, **sequences):
        return item(
            **{s: item(**{t: source.get(t) for t in tags.split()}) for s, tags in sequences.items()}
        )

    data, pixels = frames[0], np.stack([frame.pixel_array for frame in frames])
    data.PerFrameFunctionalGroupsSequence = [
        group(
            frame,
            PlanePositionSequence="ImagePositionPatient",
            PixelValueTransformationSequence="RescaleSlope RescaleIntercept",
        )[0]
        for frame in frames
    ]
    data.SharedFunctionalGroupsSequence = group(
        data,
        PlaneOrientationSequence="ImageOrientationPatient",
        PixelMeasuresSequence="PixelSpacing",
    )
    for tag in (
        "ImagePositionPatient",
        "ImageOrientationPatient",
        "PixelSpacing",
        "RescaleSlope",
        "RescaleIntercept",
    ):
        delattr(data, tag)
    data.SOPClassUID = EnhancedCTImageStorage
    data.set_pixel_data(pixels, "MONOCHROME2", 16)
    return [data]


def write(folder, datasets, prefix="IM"):
    """Shuffled and without endings, as archives export them."""
    folder.mkdir(parents=True, exist_ok=True)
    for name, data in zip(
        np.random.default_rng(0).permutation(len(datasets)), datasets, strict=True
    ):
        data.save_as(folder / f"{prefix}{name:04}", enforce_file_format=True)
    return folder
