"""The command's arguments. Nothing heavy is imported, so that help and mistakes answer at once."""

from __future__ import annotations

import argparse
import math
from collections.abc import Callable
from pathlib import Path
from typing import Any

Add = Callable[..., argparse.Action]
SCAN = "NIfTI, NRRD, MetaImage, DICOM, a zip or a folder"
PRESET_NAMES = ["fast", "paper", "forest", "forest-hog"]
ABLATION_NAMES = ["pass-0", "no-correction", "no-atlas-channels", "single-2mm"]


def _above_zero(kind: Callable[[str], float]) -> Callable[[str], float]:
    def number(text: str) -> float:
        if not 0 < (value := kind(text)) < math.inf:
            raise argparse.ArgumentTypeError(f"{text} is not above zero")
        return value

    return number


def _share(text: str) -> float:
    if not 0 <= (value := float(text)) < 1:
        raise argparse.ArgumentTypeError(f"{text} is not a share from 0 up to 1")
    return value


def _seed(text: str) -> int:
    if not text.isdecimal():
        raise argparse.ArgumentTypeError(f"{text} is not a whole number from 0 up")
    return int(text)


_SHARED: dict[str, dict[str, Any]] = {
    "--model": {
        "type": Path,
        "metavar": "DIR",
        "help": "a model folder (default: the shipped one)",
    },
    "--device": {"default": "auto", "help": "auto, cpu, cuda, cuda:N or mps; a GPU needs torch"},
    "--coordinates": {
        "type": str.upper,
        "choices": ["RAS", "LPS"],
        "help": "for a landmark file that doesn't settle it",
    },
    "--definitions": {
        "type": Path,
        "metavar": "FILE",
        "help": "your own frame, measures and names",
    },
    "--kind": {
        "choices": ["rigid", "similarity", "affine"],
        "default": "rigid",
        "help": "of registration (default: rigid)",
    },
    "--short-names": {"action": "store_true", "help": "write the usual cephalometric short names"},
    "--json": {"action": "store_true", "help": "print the figures as JSON"},
    "--overwrite": {"action": "store_true", "help": "replace what exists, corrections included"},
}


def _shared(add: Add, names: str) -> None:
    for name in names.split():
        add(f"--{name}", **_SHARED[f"--{name}"])


def _path(add: Add, name: str, metavar: str, text: str) -> None:
    if name == "-o":
        add("-o", "--output", type=Path, metavar=metavar, help=text, required=True)
    else:
        add(name, type=Path, metavar=metavar, help=text)


def _detect(add: Add) -> None:
    """find the landmarks in one scan or in many"""
    add("inputs", nargs="+", type=Path, metavar="INPUT", help=SCAN)
    output = "a .mrk.json, .fcsv or .csv file, or a folder"
    add("-o", "--output", required=True, metavar="OUT", help=output)
    _shared(add, "model device overwrite")
    jobs = "cases at once (default: what the machine holds)"
    add("--jobs", type=_above_zero(int), metavar="N", help=jobs)
    add("--scheduler", metavar="ADDRESS", help="run the cases on this Dask cluster")
    add("--align", action="store_true", help="also straighten each scan")
    _path(add, "--register-to", "FIXED", "also register each to this scan or landmark file")
    add("--shapes", action="store_true", help="also write one table for geomorph and SlicerMorph")
    _shared(add, "kind short-names definitions")


def _align(add: Add) -> None:
    """straighten a head: Frankfort plane level, mid-sagittal plane upright, facing forward"""
    _path(add, "scan", "SCAN", SCAN)
    _path(add, "-o", "OUT", "the straightened scan: .nii.gz, .nii, .nrrd or .mha")
    _path(add, "--transform", "FILE.tfm", "also write the ITK transform, aligned to original")
    _path(add, "--landmarks", "FILE", "use these points of the scan rather than detect them")
    add("--spacing", type=_above_zero(float), metavar="MM", help="the result's voxel size")
    _shared(add, "definitions coordinates model device overwrite")


def _register(add: Add) -> None:
    """lay one scan onto another by their landmarks"""
    _path(add, "fixed", "FIXED", "a scan or a landmark file")
    _path(add, "moving", "MOVING", "likewise")
    _path(add, "-o", "FILE.tfm", "the ITK transform, fixed to moving")
    _shared(add, "kind json definitions coordinates model device overwrite")


def _measure(add: Add) -> None:
    """print distances and angles, with their errors"""
    _path(add, "input", "INPUT", "a scan or a landmark file")
    _shared(add, "json definitions coordinates model device")


def _shapes(add: Add) -> None:
    """gather landmark files into one table for geomorph and SlicerMorph"""
    add("inputs", nargs="+", type=Path, metavar="INPUT", help="landmark files or folders of them")
    _path(add, "-o", "OUT", "a .txt (Morphologika) or .csv file")
    _shared(add, "coordinates overwrite")


def _convert(add: Add) -> None:
    """write a landmark file in another format"""
    _path(add, "input", "IN", "a .mrk.json, .fcsv, .csv or .acsv file")
    _path(add, "output", "OUT", "a .mrk.json, .fcsv or .csv file")
    _path(add, "--scan", "SCAN", "the points' scan, against which RAS or LPS can be settled")
    _shared(add, "coordinates short-names definitions overwrite")


def _train(add: Add) -> None:
    """train a model on labelled scans; run it again to carry on"""
    _path(add, "data", "DATA", "scans, each with a landmark file of the same name")
    add("-o", "--output", type=Path, metavar="MODEL", help="the model folder to write")
    _path(add, "--labels", "DIR", "the landmark files, if they are not under DATA")
    _path(add, "--validation", "DIR", "scans that choose checkpoints and calibrate")
    holdout = "of DATA, used for that otherwise (default: 0.15)"
    add("--holdout", type=_share, default=0.15, metavar="SHARE", help=holdout)
    add("--check", action="store_true", help="only check the data, and list what is wrong")
    add("--minutes", type=_above_zero(float), metavar="N", help="the time to take (default: 30)")
    steps = "steps or trees for each pass; repeatable on a CPU"
    add("--steps", type=_above_zero(int), metavar="N", help=steps)
    add("--seed", type=_seed, default=0, metavar="N")
    add("--preset", choices=PRESET_NAMES, default="fast", help="the method (default: fast)")
    add("--ablation", choices=ABLATION_NAMES, help="leave a part of the method out")
    add("--from-scratch", action="store_true", help="don't start from the shipped weights")
    _path(add, "--start-from", "DIR", "a model folder to carry further")
    add(
        "--mirror-pair",
        dest="mirror_pairs",
        nargs=2,
        action="append",
        metavar=("LEFT", "RIGHT"),
        help="give every pair, in place of those found",
    )
    add("--no-mirror", dest="mirror_pairs", action="store_const", const=[], help="never mirror")
    _path(add, "--terms", "FILE", "the data's sources and terms, for the model card")
    add("--device", default="auto", choices=["auto", "cpu", "cuda", "mps"])
    _shared(add, "coordinates overwrite")


def _evaluate(add: Add) -> None:
    """score detections against labels"""
    _path(add, "detected", "DETECTED", "a landmark file or a folder of them")
    _path(add, "truth", "TRUTH", "likewise, paired by name")
    _path(add, "--second-observer", "DIR", "another reading of the same scans")
    _path(add, "--against", "OTHER_DETECTED", "compare with these, by a paired t-test")
    _path(add, "--report", "FILE.html", "also write a page with pictures")
    _shared(add, "json model coordinates overwrite")


def parser() -> argparse.ArgumentParser:
    top = argparse.ArgumentParser(
        prog="head-landmarks",
        description="Anatomical landmarks in head CT. For research, not diagnosis.",
    )
    top.add_argument("--version", action="store_true", help="print the version and the model's")
    commands = top.add_subparsers(dest="command", metavar="COMMAND")
    for fill in (_detect, _align, _register, _measure, _shapes, _convert, _train, _evaluate):
        name, summary = fill.__name__.lstrip("_"), fill.__doc__
        fill(commands.add_parser(name, help=summary, description=summary).add_argument)
    return top
