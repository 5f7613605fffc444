"""Run our Slicer modules and scripts, unchanged, where desktop Slicer is not installed.

python Testing/slicer_host.py SCAN [--module NAME] [--screenshot PNG]
python Testing/slicer_host.py --python-script FILE -- ARGS
"""

from __future__ import annotations

import argparse
import runpy
import sys
import time
import traceback
from pathlib import Path

from host.application import Application
from host.pythonqt import slot_errors

NEVER_QUIT = 99
"""Where Slicer would stay open for ever, the host exits with this code."""


def run_script(script: Path, arguments: list[str]) -> None:
    application = Application(window=False)
    sys.argv = [str(script), *arguments]
    sys.path.insert(0, str(script.resolve().parent))
    try:
        runpy.run_path(str(script), run_name="__main__")
    except SystemExit as stop:
        application.exit_code = stop.code if isinstance(stop.code, int) else int(bool(stop.code))
    except BaseException:
        traceback.print_exc()
    if application.exit_code is None:
        print("The script never called slicer.util.exit: Slicer would stay open.", file=sys.stderr)
    application.quit(NEVER_QUIT if application.exit_code is None else application.exit_code)


def open_panel(scan: Path | None, module: str, screenshot: Path | None) -> None:
    application = Application(window=True)
    if scan:
        try:
            application.load_volume(scan)
        except RuntimeError as error:
            print(error, file=sys.stderr)
            application.quit(1)
    panel = application.open_module(module).panel
    if screenshot is None:
        application.quit(application.qt.exec())
    if module != "HeadLandmarks":
        application.screenshot(screenshot)
        application.quit(int(bool(slot_errors)))

    def finish_work() -> None:
        while panel.runner.busy:
            application.qt.processEvents()
            time.sleep(0.002)

    panel.detect_section.detect_button.click()
    finish_work()
    print(panel.status.text)
    found = panel.state.review is not None
    if found:
        panel.show_section.skull.click()
        finish_work()
        panel.review_section.buttons["next"].click()
    application.screenshot(screenshot)
    application.quit(0 if found and not slot_errors else 1)


def main() -> None:
    words = sys.argv[1:]
    split = words.index("--") if "--" in words else len(words)
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("scan", nargs="?", type=Path)
    parser.add_argument("--module", default="HeadLandmarks")
    parser.add_argument(
        "--screenshot", type=Path, help="detect, select a row, save a picture and exit"
    )
    parser.add_argument("--python-script", type=Path)
    parser.add_argument("--no-main-window", "--no-splash", action="store_true", help="as in Slicer")
    options = parser.parse_args(words[:split])
    if options.python_script:
        run_script(options.python_script, words[split + 1 :])
    open_panel(options.scan, options.module, options.screenshot)


if __name__ == "__main__":
    main()
