"""Finding the scans in what a user points at, and saying why the rest was passed over."""

from __future__ import annotations

import contextlib
import hashlib
import os
import tempfile
import zipfile
import zlib
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path, PureWindowsPath
from typing import IO

from ..errors import ScanError, describe
from ..scan import Scan
from .dicom_headers import Header, looks_like_dicom, read_header
from .dicom_series import FEWEST_SLICES, Stack, read_stack, stacks
from .volumes import read_volume, volume_stem

LARGEST_ZIP = 16 * 2**30
MOST_ZIP_ENTRIES = 200_000
OWN_PREFIX = "head-landmarks-"
"""Begins the names of what a batch writes besides its results, which are never input."""
OWN_FOLDERS = [OWN_PREFIX + name for name in ("files", "aligned", "registered", "short-names")]
_ZIP_ERRORS = (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, NotImplementedError)


@dataclass(frozen=True)
class Source:
    """One scan, found but not yet read."""

    path: Path
    """A volume file, or the folder or zip that holds the series."""
    stack: Stack | None = None
    place: Path | None = None
    """The series' own folder; inside a zip, it carries the zip's path on."""
    series: str = ""
    """Tells the series of one folder apart; empty if it is the only one."""
    study: str = ""

    def __str__(self) -> str:
        return f"{self.place or self.path}" + (f" ({self.series})" if self.series else "")

    @property
    def files(self) -> list[Path]:
        if self.stack is None or self.path.is_file():
            return [self.path]
        return [self.path / file for file in dict.fromkeys(s.file for s in self.stack.slices)]

    def read(self) -> Scan:
        if self.stack is None:
            return read_volume(self.path)
        if self.path.is_dir():
            return read_stack(self.stack, self.path.joinpath)
        with _opened_zip(self.path) as archive, tempfile.TemporaryDirectory() as folder:
            return read_stack(self.stack, lambda name: Path(archive.extract(name, folder)))


@dataclass
class Survey:
    sources: list[Source] = field(default_factory=list)
    passed_over: list[tuple[str, str]] = field(default_factory=list)
    """What is no usable scan, and why."""
    failed: list[tuple[str, str]] = field(default_factory=list)
    """What may be a scan or part of one, but can't be read."""


@contextlib.contextmanager
def _opened_zip(path: Path) -> Iterator[zipfile.ZipFile]:
    try:
        with zipfile.ZipFile(path) as archive:
            entries = archive.infolist()
            if len(entries) > MOST_ZIP_ENTRIES or sum(e.file_size for e in entries) > LARGEST_ZIP:
                raise ScanError(
                    f"the zip unpacks to more than the limit of {LARGEST_ZIP // 2**30} GB "
                    f"or {MOST_ZIP_ENTRIES:,} files"
                )
            for entry in entries:
                name = PureWindowsPath(entry.filename)  # which splits at both kinds of slash
                if name.anchor or ".." in name.parts:
                    raise ScanError(f"the zip's entry {entry.filename!r} points outside its folder")
            yield archive
    except _ZIP_ERRORS as error:
        raise ScanError(f"the zip is damaged, cut short or encrypted ({error})") from None


def survey(path: Path) -> Survey:
    """A volume file, a zip, a folder tree, a DICOMDIR, or one slice standing for its series."""
    found = Survey()
    with _noting(found, path):
        if path.is_dir():
            _survey_tree(path, found)
        elif not path.exists():
            raise ScanError("there is no such file or folder")
        elif not path.is_file() or path.stat().st_size == 0:
            raise ScanError("the file is empty")
        elif path.suffix.lower() == ".zip":
            _survey_zip(path, found)
        else:
            _survey_file(path, found)
    return found


@contextlib.contextmanager
def _noting(found: Survey, path: Path) -> Iterator[None]:
    try:
        yield
    except ScanError as error:
        found.failed.append((str(path), describe(error)))
    except OSError as error:
        found.failed.append((str(path), error.strerror or describe(error)))


def _survey_file(path: Path, found: Survey) -> None:
    with path.open("rb") as stream:
        if volume_stem(path) is not None or not looks_like_dicom(stream.read(132)):
            found.sources.append(Source(path))  # the volume reader names what it is instead
            return
        stream.seek(0)
        header = read_header(stream, path.name)
    if header is None:
        return _survey_tree(path.parent, found)
    if header.unusable:
        raise ScanError(header.unusable)
    around = Survey()
    names = sorted(p.name for p in path.parent.iterdir() if p.is_file())
    _survey_dicom(path.parent, names, lambda n: (path.parent / n).open("rb"), around, header.series)
    own = [s for s in around.sources if path in s.files] or around.sources  # it may be a duplicate
    if not own:
        raise ScanError("it is a 2D image: too few other slices of its series lie beside it")
    found.sources += own[:1]
    found.failed += around.failed


def _survey_tree(root: Path, found: Survey) -> None:
    def unreadable(error: OSError) -> None:
        found.failed.append((error.filename, error.strerror or "it can't be listed"))

    others, visited = [], set()
    for folder, folders, names in os.walk(root, onerror=unreadable, followlinks=True):
        visited.add(real := os.path.realpath(folder))
        folders[:] = sorted(f for f in folders if f not in OWN_FOLDERS)
        for name in [f for f in folders if os.path.islink(os.path.join(folder, f))]:
            target = os.path.realpath(os.path.join(folder, name))
            if target in visited or Path(real).is_relative_to(target):
                folders.remove(name)
                found.passed_over.append(
                    (os.path.join(folder, name), "it links to a folder already read")
                )
        for path in (Path(folder, name) for name in sorted(names)):
            if path.name.startswith("._") or (path.exists() and not path.is_file()):
                found.passed_over.append((str(path), "it is a system file"))
            elif volume_stem(path) is not None:
                found.sources.append(Source(path))
            elif path.suffix.lower() == ".zip":
                with _noting(found, path):
                    _survey_zip(path, found)
            else:
                others.append(path.relative_to(root).as_posix())
    _survey_dicom(root, others, lambda name: (root / name).open("rb"), found)


def _survey_zip(path: Path, found: Survey) -> None:
    with _opened_zip(path) as archive:
        names = sorted(entry.filename for entry in archive.infolist() if not entry.is_dir())
        _survey_dicom(path, names, archive.open, found)


def _survey_dicom(
    root: Path,
    names: list[str],
    open_file: Callable[[str], IO[bytes]],
    found: Survey,
    only_series: str | None = None,
) -> None:
    series: dict[tuple[str, str], dict[Path, list[Header]]] = defaultdict(lambda: defaultdict(list))
    strangers = defaultdict(list)
    for name in names:
        path = root / name
        with _noting(found, path), open_file(name) as stream:
            if not looks_like_dicom(stream.read(132)):
                if path.suffix.lower() == ".dcm" and not path.name.startswith("._"):
                    raise ScanError("it is not DICOM, or is cut short")
                strangers[path.parent].append(path.name)
                continue
            stream.seek(0)
            header = read_header(stream, name)
            if header and only_series in (None, header.series):
                series[header.study, header.series][path.parent].append(header)
    for folder, files in strangers.items():
        listed = ", ".join(files[:3]) + (f" and {len(files) - 3} more" if len(files) > 3 else "")
        kind = "scan" if root.is_dir() else "DICOM"
        found.passed_over.append((str(folder), f"no {kind} in {listed}"))

    by_place: dict[Path, list[tuple[Header, Stack]]] = defaultdict(list)
    for folders in series.values():
        for place, headers in _joined(folders).items():
            label = f"{place} (series {headers[0].number})"
            reasons = {header.unusable for header in headers} - {""}
            for stack in stacks(entry for header in headers for entry in header.slices):
                if len(stack.slices) >= FEWEST_SLICES:
                    by_place[place].append((headers[0], stack))
                else:
                    reasons.add(f"fewer than {FEWEST_SLICES} parallel slices are no volume")
            found.passed_over += [(label, reason) for reason in sorted(reasons)]
    for place, entries in by_place.items():
        numbers = [header.number for header, _ in entries]
        for header, stack in entries:
            name = f"series-{header.number}" if len(entries) > 1 else ""
            if numbers.count(header.number) > 1:
                key = repr((header.series, stack.layout, stack.slices[0].acquisition))
                name += f"-{hashlib.sha256(key.encode()).hexdigest()[:6]}"
            found.sources.append(Source(root, stack, place, name, header.study))


def _joined(folders: dict[Path, list[Header]]) -> dict[Path, list[Header]]:
    """A series spread over folders is one scan; if they repeat its slices, they are copies."""
    places = [{s.position for h in headers for _, s in h.slices} for headers in folders.values()]
    if sum(map(len, places)) > len(set().union(*places)):
        return folders
    return {Path(os.path.commonpath(folders)): [h for headers in folders.values() for h in headers]}
