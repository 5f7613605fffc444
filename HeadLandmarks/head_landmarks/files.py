"""Files that appear whole or not at all, and the files that ship."""

from __future__ import annotations

import contextlib
import errno
import filecmp
import os
import tempfile
from collections.abc import Iterator
from pathlib import Path


def _would_lose(old: Path, new: Path) -> bool:
    return old.stat().st_size > 0 and not filecmp.cmp(old, new, shallow=False)


@contextlib.contextmanager
def whole_file(path: Path, *, overwrite: bool = True, ending: str = "") -> Iterator[Path]:
    """Yield a hidden path beside `path` to write to, which takes its place on success.

    `ending` is for writers that choose their format by it.
    """
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{os.urandom(4).hex()}.part{ending}")
    try:
        yield draft
        with draft.open("r+b") as file:
            os.fsync(file.fileno())
        if not overwrite and path.exists() and _would_lose(path, draft):
            raise FileExistsError(errno.EEXIST, "The file exists and was left as it is", str(path))
        draft.replace(path)
    except OSError as error:
        error.filename = str(path)
        raise
    finally:
        draft.unlink(missing_ok=True)


def write_text(path: Path, text: str, *, overwrite: bool = True) -> None:
    with whole_file(path, overwrite=overwrite) as draft:
        draft.write_bytes(text.encode("utf-8", "replace"))


def is_absent_or_empty_directory(path: Path) -> bool:
    return not path.exists() or (path.is_dir() and not any(path.iterdir()))


def create_ascii_temporary_directory() -> tempfile.TemporaryDirectory[str]:
    """Create a private directory that SimpleITK can use, whatever the user's name is."""
    # Windows' default is under the user's profile, and PUBLIC is the profile that all users share.
    default = tempfile.gettempdir()
    parent = default if default.isascii() else os.environ.get("PUBLIC", "/tmp")
    return tempfile.TemporaryDirectory(prefix="HeadLandmarks-", dir=parent)


def resource(name: str) -> Path:
    """A path under `Resources/`: in a wheel, in an installed extension or in a checkout."""
    places = [folder / "Resources" / name for folder in Path(__file__).resolve().parents[:3]]
    return next((place for place in places if place.exists()), places[-1])
