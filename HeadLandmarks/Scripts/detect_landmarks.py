"""Detect landmarks without Slicer's window. The arguments are those of `head-landmarks detect`.

Slicer --no-splash --no-main-window --python-script detect_landmarks.py -- INPUT... -o OUT
"""

import sys
import traceback
from pathlib import Path

import slicer


def run() -> int:
    try:
        sys.path.insert(0, str(Path(sys.argv[0]).resolve().parents[1]))
        from head_landmarks_cli.main import main

        return main(["detect", *sys.argv[1:]])
    except SystemExit as stop:  # from the argument parser
        return stop.code if isinstance(stop.code, int) else 1
    except BaseException:  # Slicer would stay open for ever
        traceback.print_exc()
        return 1


if __name__ == "__main__":
    slicer.util.exit(run())
