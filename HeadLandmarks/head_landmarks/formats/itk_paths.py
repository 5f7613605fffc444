"""ASCII paths for SimpleITK, which fails on other paths on Windows, and aborts the process on a
file name that is not UTF-8 on Linux."""

from __future__ import annotations

import contextlib
import locale
import os
import re
import shutil
from collections.abc import Iterator
from pathlib import Path

from ..errors import ScanError
from ..files import create_ascii_temporary_directory

_DETACHED_SUFFIXES = (".mhd", ".nhdr")
_MAX_HEADER_BYTES = 2**22
_DATA_FILE_FIELD = re.compile(rb"(?im)^(?:ElementDataFile[ \t]*=|data ?file:)[ \t]*(.*?)[ \t\r]*$")
_NUMBERED_FILES = re.compile(rb"(?P<prefix>.*)%\d*d(?P<suffix>\S*)(?P<range>.*)")


def _link_or_copy(source: Path, destination: Path) -> None:
    if not source.is_file():
        raise ScanError(f"the file {source.name} does not exist")
    try:
        os.symlink(source.absolute(), destination)
    except OSError:  # Windows requires a privilege
        shutil.copyfile(source, destination)


def _decode_name(name: bytes) -> str:
    """A header has no declared encoding: Slicer writes UTF-8, and other tools the locale's."""
    try:
        return name.decode("utf-8")
    except UnicodeDecodeError:
        return name.decode(locale.getencoding(), "surrogateescape")


def _relocate_data_files(
    header: bytes, field: re.Match[bytes], source: Path, target: Path
) -> bytes:
    """Link the files that `field` names from directory `source` into `target`, under ASCII names.

    Return `header` with those names. The field holds one name, a numbered pattern, or LIST.
    """

    def relocate(path: Path, index: int) -> bytes:
        _link_or_copy(path, target / f"data{index}")
        return b"data%d" % index

    value, rest = field[1], header[field.end(1) :]
    if value.split()[:1] == [b"LIST"]:
        paths = (source / _decode_name(line.strip()) for line in rest.splitlines() if line.strip())
        rest = b"\n" + b"".join(relocate(path, index) + b"\n" for index, path in enumerate(paths))
    elif numbered := _NUMBERED_FILES.fullmatch(value):
        template = source / _decode_name(numbered["prefix"] + b"%d" + numbered["suffix"])
        name_pattern = re.escape(template.name).replace("%d", r"(\d+)")
        for path in template.parent.iterdir():
            if match := re.fullmatch(name_pattern, path.name):
                relocate(path, int(match[1]))
        value = b"data%d" + numbered["range"]
    else:
        value = relocate(source / _decode_name(value), 0)
    return header[: field.start(1)] + value + rest


@contextlib.contextmanager
def provide_readable_path(path: Path, suffix: str = "") -> Iterator[Path]:
    """Yield an ASCII path that ends in `suffix` and has the content of `path`.

    It is `path` itself if possible, and otherwise a temporary link or copy.
    """
    header = b""
    if suffix in _DETACHED_SUFFIXES and path.stat().st_size <= _MAX_HEADER_BYTES:
        header = path.read_bytes()
    field = _DATA_FILE_FIELD.search(header)
    if field and field[1].upper() == b"LOCAL":
        field = None
    has_ascii_data_files = not field or header[field.start() :].isascii()
    if str(path).isascii() and path.name.endswith(suffix) and has_ascii_data_files:
        yield path
        return
    with create_ascii_temporary_directory() as directory:
        alias = Path(directory, f"image{suffix}")
        if field:
            alias.write_bytes(_relocate_data_files(header, field, path.parent, alias.parent))
        else:
            _link_or_copy(path, alias)
        yield alias


@contextlib.contextmanager
def provide_writable_path(path: Path, suffix: str) -> Iterator[str]:
    """Yield an ASCII path that ends in `suffix`. What is written there ends up at `path`."""
    if str(path).isascii():
        yield str(path)
        return
    with create_ascii_temporary_directory() as directory:
        alias = Path(directory, f"output{suffix}")
        yield str(alias)
        shutil.copyfile(alias, path)  # a move would keep the private directory's permissions
