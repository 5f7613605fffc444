"""The command's entry and its exit codes. It imports the libraries only once they are needed."""

from __future__ import annotations

import io
import logging
import os
import sys
from collections.abc import Sequence

from .arguments import parser


def main(arguments: Sequence[str] | None = None) -> int:
    """0: done. 1: something failed, and a line says why. 2: wrong arguments. 130: interrupted."""
    top = parser()
    options = top.parse_args(arguments)
    if not options.command and not options.version:
        top.error("choose a command")
    if options.command == "train" and not (options.output or options.check):
        top.error("train needs -o MODEL, or --check")
    if isinstance(sys.stdout, io.TextIOWrapper):  # a Windows pipe can't encode every file name
        sys.stdout.reconfigure(errors="backslashreplace")
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # its idle threads would spin beside ours

    from head_landmarks.errors import HeadLandmarksError, describe

    from . import commands

    log, handler = logging.getLogger("head_landmarks"), logging.StreamHandler(sys.stderr)
    log.setLevel(logging.INFO)
    log.propagate = False
    log.handlers = [handler]
    try:
        return int(getattr(commands, options.command or "version")(options))
    except (HeadLandmarksError, OSError, MemoryError) as error:
        print(f"head-landmarks: {describe(error)}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        print("head-landmarks: interrupted; the same command carries on", file=sys.stderr)
        return 130
