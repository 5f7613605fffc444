"""Take the manual's pictures in the test host, on the public-domain Visible Human.

python Testing/tools/take_screenshots.py ../shared/corpus/train
"""

from __future__ import annotations

import contextlib
import shutil
import sys
import tempfile
from pathlib import Path

sys.path += [
    str(Path(__file__).resolve().parents[1] / name) for name in (".", "tests", "benchmarks")
]

from own_landmarks import MIDPOINTS, mixed

from host.application import Application
from support import CHECKOUT, DEMO, DEMO_LABELS
from users import User

PICTURES = CHECKOUT / "Resources/Screenshots"
TAUGHT = MIDPOINTS | {f"cheek_{s}": (f"porion_{s}", f"orbitale_{s}") for s in "LR"}


def main(corpus: Path, folder: Path) -> None:
    application = Application(window=True)
    user = User(application)
    detection = user.panel
    user.load(corpus / "vh_female.nii.gz")
    user.detect()
    user.click(detection.show_section.skull)
    user.choose("porion_R")
    application.screenshot(PICTURES / "panel.png")
    detection.uses_section.box.collapsed = False
    user.click(detection.uses_section.buttons["straighten"])
    detection.uses_section.box._native.grab().save(str(PICTURES / "uses.png"))

    (data := folder / "labelled").mkdir()
    for scan in (corpus / "vh_female.nii.gz", corpus / "vh_male.nii.gz", DEMO):
        labels = mixed(Path(str(scan).replace(".nii.gz", ".mrk.json")), TAUGHT)
        labels.save(data / scan.name.replace(".nii.gz", ".fcsv"))
        shutil.copy(scan, data)
    shutil.copy(DEMO_LABELS, data / "stray.mrk.json")
    panel = user.panel = application.open_module("HeadLandmarksTraining").panel
    panel.data.folder.currentPath = "labelled"
    user.click(panel.data.check_button)
    user.click(panel.data.preview_button)
    panel.training.output.currentPath, panel.training.minutes.value = "my-model", 1
    user.click(panel.training.train_button, wait=False)
    while panel.runner.busy and max(panel.training.plot.curves["fine"], default=0) < 85:
        user.qtest.qWait(20)
    application.panel.parent._native.grab().save(str(PICTURES / "training.png"))
    user.wait()
    (data / "stray.mrk.json").unlink()
    panel.evaluation.box.collapsed = False
    panel.evaluation.truth.currentPath = "labelled"
    user.click(panel.evaluation.run_button)
    panel.evaluation.box._native.grab().save(str(PICTURES / "evaluation.png"))
    application.quit(0)


if __name__ == "__main__":
    corpus = Path(sys.argv[1]).resolve()
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        main(corpus, Path(folder))
