"""Windows cannot delete a file that is memory-mapped. This enforces that rule on Linux."""

import contextlib
import errno
import os

import psutil


def list_mapped_files():
    """Return the paths that this process or one of its descendants has mapped into memory."""
    paths = set()
    for process in (psutil.Process(), *psutil.Process().children(recursive=True)):
        with contextlib.suppress(psutil.NoSuchProcess):
            paths.update(region.path for region in process.memory_maps())
    return paths


def forbid_deleting_mapped_files(monkeypatch):
    unlink = os.unlink

    def unlink_unless_mapped(path, *, dir_fd=None):
        directory = "" if dir_fd is None else os.readlink(f"/proc/self/fd/{dir_fd}")
        absolute = os.path.realpath(os.path.join(directory, path))
        if absolute.endswith(".npy") and absolute in list_mapped_files():
            raise PermissionError(errno.EACCES, "The file is used by another process", absolute)
        unlink(path, dir_fd=dir_fd)

    monkeypatch.setattr(os, "unlink", unlink_unless_mapped)
