"""From DICOM headers to stacks of slices, and from a stack to a scan.

SimpleITK only decodes: its series reader would drop gantry tilt and uneven gaps.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from ..cores import in_parallel
from ..errors import ScanError
from ..geometry import AffineGeometry, Array, Geometry, StackGeometry, affine, apply
from ..scan import Scan
from .dicom_headers import Layout, Slice
from .itk_paths import provide_readable_path
from .volumes import LPS_TO_RAS, check_size, pixels_of

FEWEST_SLICES = 5
SAME_PLACE_MM = 0.01


@dataclass(frozen=True)
class Stack:
    """Parallel slices in order, one per place."""

    layout: Layout
    slices: tuple[Slice, ...]

    @property
    def gaps(self) -> Array:
        return np.diff(_heights(self.layout, self.slices))


def _heights(layout: Layout, slices: Iterable[Slice]) -> Array:
    normal = np.cross(layout.orientation[:3], layout.orientation[3:])
    return np.array([s.position for s in slices]) @ normal


def _same(a: Layout, b: Layout) -> bool:
    numbers = zip(a.pixel_mm + a.orientation, b.pixel_mm + b.orientation, strict=True)
    return a.shape == b.shape and all(abs(x - y) < 5e-4 for x, y in numbers)


def _one_per_place(layout: Layout, slices: list[Slice]) -> Stack:
    slices = sorted(slices, key=lambda s: (s.acquisition, s.instance, s.file, s.frame))
    heights = _heights(layout, slices)
    order = np.argsort(heights)
    places = np.split(order, np.flatnonzero(np.diff(heights[order]) > SAME_PLACE_MM) + 1)
    return Stack(layout, tuple(slices[place.min()] for place in places))


def stacks(slices: Iterable[tuple[Layout, Slice]]) -> Iterator[Stack]:
    """A series may hold several volumes: other orientations, or the same place scanned again."""
    groups: dict[Layout, list[Slice]] = defaultdict(list)
    for layout, one in slices:
        groups[next((known for known in groups if _same(known, layout)), layout)].append(one)
    for layout, group in groups.items():
        whole = _one_per_place(layout, group)
        rounds = defaultdict(list)
        for one in group:
            rounds[one.acquisition].append(one)
        parts = [_one_per_place(layout, rounds[number]) for number in sorted(rounds)]
        overlap = sum(part.gaps.sum() for part in parts) > 1.5 * whole.gaps.sum()
        yield from parts if overlap else [whole]


def stack_geometry(stack: Stack) -> Geometry:
    layout = stack.layout
    origins = apply(LPS_TO_RAS, np.array([s.position for s in stack.slices]))
    along_row, along_column = apply(LPS_TO_RAS, np.reshape(layout.orientation, (2, 3)))
    row_step, column_step = along_column * layout.pixel_mm[0], along_row * layout.pixel_mm[1]
    if np.linalg.norm(np.cross(row_step, column_step)) < 1e-9:
        raise ScanError("the slices' pixel spacing or orientation is zero")
    even = np.linspace(origins[0], origins[-1], len(origins))
    if np.abs(origins - even).max() > SAME_PLACE_MM:
        return StackGeometry(origins, row_step, column_step)
    return AffineGeometry(
        affine(np.column_stack([even[1] - even[0], row_step, column_step]), even[0])
    )


def read_stack(stack: Stack, locate: Callable[[str], Path]) -> Scan:
    """`locate` gives a path at which a slice's file can be read."""
    import SimpleITK

    shape = (len(stack.slices), *stack.layout.shape)
    check_size(shape[::-1])
    geometry = stack_geometry(stack)
    voxels = np.empty(shape, np.int16)
    by_file = defaultdict(list)
    for n, one in enumerate(stack.slices):
        by_file[one.file].append((n, one))

    def decode(path: Path, entries: list[tuple[int, Slice]]) -> None:
        try:
            with provide_readable_path(path) as readable_path:
                image = SimpleITK.ReadImage(str(readable_path), imageIO="GDCMImageIO")
            frames = pixels_of(image).reshape(-1, *stack.layout.shape)
        except (RuntimeError, ValueError):
            raise ScanError(f"the pixels of {path.name} are cut short or damaged") from None
        for n, one in entries:
            hu = frames[one.frame]
            if hu.dtype.kind == "f" or one.rescale != (1, 0):  # whole HU are exact enough
                hu = np.rint(hu * np.float32(one.rescale[0]) + one.rescale[1])
            np.clip(hu, -32768, 32767, out=voxels[n], casting="unsafe")

    first, *rest = [(locate(file), entries) for file, entries in by_file.items()]
    decode(*first)  # ITK sets its readers up on first use, which two threads must not do at once
    in_parallel(lambda job: decode(*job), rest)
    return Scan(voxels, geometry)
