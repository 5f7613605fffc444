"""A batch's output folder: the landmark files, and a record of where each came from."""

from __future__ import annotations

import hashlib
import itertools
import json
import os
from dataclasses import asdict, dataclass
from pathlib import Path

from ..errors import HeadLandmarksError, ScanError
from ..files import write_text
from ..formats.sources import OWN_PREFIX, Source, survey
from ..scan import Scan

RECORD_VERSION = 1
ENDING = ".mrk.json"


@dataclass(frozen=True)
class Record:
    name: str
    scan_path: str
    """The volume, the zip, or the series' folder."""
    relative_path: str
    """The same from the output folder, which still holds when both were moved together."""
    series_key: str
    """Picks the series out of those at that path."""
    stamp: str
    """Of the files' sizes and dates: while it holds, they need not be read again."""
    scan: str
    software: str
    frame: list[list[float]]
    """The affine from RAS to the pixels of the picture's cube."""
    format_version: int = RECORD_VERSION


def stamp_of(source: Source) -> str:
    files = source.files
    if source.path.suffix.lower() in (".mhd", ".nhdr"):  # their voxels lie in another file
        return ""
    facts = [(str(file), stat.st_size, stat.st_mtime_ns) for file in files if (stat := file.stat())]
    return hashlib.sha256(repr(facts).encode("utf-8", "replace")).hexdigest()[:16]


def series_key(source: Source) -> str:
    if source.stack is None:
        return ""
    inside = source.place.relative_to(source.path) if source.place and source.path.is_file() else ""
    first = source.stack.slices[0]
    facts = (Path(inside).as_posix(), Path(first.file).name, first.frame, len(source.stack.slices))
    return hashlib.sha256(repr(facts).encode("utf-8", "replace")).hexdigest()[:12]


def _digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()


class Store:
    def __init__(self, folder: Path) -> None:
        self.folder = Path(os.path.abspath(folder))
        self.files = self.folder / f"{OWN_PREFIX}files"

    def result_path(self, name: str) -> Path:
        return self.folder / f"{name}{ENDING}"

    def _stem(self, name: str) -> Path:
        return self.files / hashlib.sha256(os.fsencode(name)).hexdigest()[:20]

    def picture_path(self, name: str) -> Path:
        return self._stem(name).with_suffix(".png")

    def record(self, name: str) -> Record | None:
        path = self._stem(name).with_suffix(".case")
        return self._read(path) if path.exists() else None

    def records(self) -> list[Record]:
        """Those whose landmark file exists, by name."""
        records = filter(None, map(self._read, self.files.glob("*.case")))
        return sorted(
            (r for r in records if self.result_path(r.name).exists()), key=lambda r: r.name
        )

    def _read(self, path: Path) -> Record | None:
        """A damaged record is as good as none: the next run writes it again."""
        try:
            data = json.loads(path.read_bytes())
            if data["format_version"] > RECORD_VERSION:
                raise HeadLandmarksError(f"{self.folder} was written by a newer HeadLandmarks")
            record = Record(**data)
        except (ValueError, TypeError, KeyError):
            return None
        return (
            record
            if Path(os.path.abspath(self.result_path(record.name))).is_relative_to(self.folder)
            else None
        )

    def write_record(self, record: Record) -> None:
        write_text(self._stem(record.name).with_suffix(".case"), json.dumps(asdict(record)))

    def _ledger(self, name: str, number: int) -> Path:
        """Holds the fingerprints of what a batch wrote there."""
        return self._stem(f"{name}#{number}").with_suffix(".written")

    def claim(self, name: str, *contents: bytes, number: int = 1) -> None:
        write_text(self._ledger(name, number), "\n".join(map(_digest, contents)))

    def is_own(self, name: str, content: bytes, number: int = 1) -> bool:
        ledger = self._ledger(name, number)
        return ledger.exists() and _digest(content) in ledger.read_text()

    def replace_own(self, name: str, text: str) -> Path:
        """A file that a person has edited stays, and the new one gets a number."""
        new, ending = (
            text.encode("utf-8", "replace"),
            ENDING if name.endswith(ENDING) else name[name.rindex(".") :],
        )
        for number in itertools.count(1):
            path = self.folder / (
                f"{name.removesuffix(ending)}-{number}{ending}" if number > 1 else name
            )
            old = path.read_bytes() if path.exists() else None
            if old is None or self.is_own(name, old, number):
                break
        if new != old:
            self.claim(name, old or new, new, number=number)
            write_text(path, text)
        return path

    def paths_of(self, source: Source) -> tuple[str, str]:
        path = source.place if source.place and source.path.is_dir() else source.path
        return str(path), os.path.relpath(
            path, self.folder
        ) if path.anchor == self.folder.anchor else ""

    def source(self, record: Record) -> Source:
        """Find a case's scan again."""
        for path in (
            self.folder / (record.relative_path or record.scan_path),
            Path(record.scan_path),
        ):
            for source in survey(Path(os.path.normpath(path))).sources:
                if series_key(source) == record.series_key:
                    return source
        raise ScanError(f"the scan of {record.name} is no longer at {record.scan_path}")

    def read_scan(self, record: Record) -> Scan:
        scan = self.source(record).read()
        if scan.identity != record.scan:
            raise ScanError(
                f"the scan of {record.name} has changed since its landmarks were detected"
            )
        return scan
