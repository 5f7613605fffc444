"""The paper's comparison, on the corpus: its systems, ours, ablations and two outside peers.

python Testing/benchmarks/compare.py ../shared/corpus WORK [--figure docs/comparison.png]

Models and results stay in WORK, so a stopped run carries on, and `--only` splits the work up.
"""

from __future__ import annotations

import argparse
import json
import time
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
from peers import Elastix, UNet
from tables import is_clinical, table, with_interval

from head_landmarks import (
    HeadLandmarksError,
    Landmarks,
    detect,
    load_model,
    read_landmarks,
    read_scan,
)
from head_landmarks.settings import ABLATIONS
from head_landmarks_training.evaluating import agreed, score_all
from head_landmarks_training.options import Options
from head_landmarks_training.scoring import paired_test, summarise
from head_landmarks_training.training import train
from support import labelled_cases

THIN = "cranium"
"""The one thin-slice scan of a living person, which is kept out of training here."""
TEMPLATE = "vh_female"
SYSTEMS = [
    *(
        "shipped",
        "shipped, no-correction",
        "fast",
        "fast, no-correction",
        "fast, no-atlas-channels",
    ),
    *("paper", "forest", "forest-hog"),
    *("forest, no-correction", "forest, no-atlas-channels", "forest, single-2mm"),
    *("MONAI U-Net", "elastix"),
]
SLOW = ["paper, no-correction", "paper, no-atlas-channels", "paper, single-2mm"]
"""Run only if `--only` names them: they mean something only after hours of training."""
QUESTIONS = [
    ("paper", "forest"),
    ("forest-hog", "forest"),
    *((name.partition(",")[0], name) for name in SYSTEMS + SLOW if "," in name),
    *(("fast", other) for other in ("paper", "forest", "MONAI U-Net", "elastix")),
]


def detectors(system: str, options: argparse.Namespace) -> tuple[dict, str]:
    """A function per pass, and what training cost."""
    data, shipped = options.work / "train", load_model()
    preset, _, ablation = system.partition(", ")
    if system == "elastix":
        cases = labelled_cases(data, shipped.landmark_set.names)
        template = next(case for case in cases if case.name == TEMPLATE)
        return {"last": Elastix(template, shipped.landmark_set.names)}, "none"
    if system == "MONAI U-Net":
        peer = UNet(shipped.landmark_set)
        steps = peer.train(labelled_cases(data, shipped.landmark_set.names), options.minutes)
        return {"last": peer}, f"{options.minutes:g} min: {steps:,} steps"

    model, cost = shipped, "see its model card"
    if preset != "shipped":
        trained = None if ablation == "no-correction" else ablation or None  # that needs no run
        # Equal steps give the fast network and its ablation the very same batches.
        budget = {"minutes": options.paper_minutes if preset == "paper" else options.minutes}
        budget = {"steps": options.steps} if preset == "fast" else budget
        folder = options.work / "models" / "+".join(filter(None, [preset, trained]))
        if not folder.exists():
            how = {"preset": preset, "ablation": trained, "from_scratch": True} | budget
            train(Options(data, folder, **how))
        model = load_model(folder)
        passes = (folder / "README.md").read_text().partition("- Passes: ")[2].splitlines()[0]
        counts = " + ".join(part.split()[1] for part in passes.split(", "))
        minutes = sum(float(part.split()[-2]) for part in passes.split(", "))
        cost = f"{minutes:.1f} min: {counts} {passes.split()[2]}"
    model = replace(model, settings=replace(model.settings, **ABLATIONS.get(ablation, {})))
    passes = {"last": model}
    if model.settings.fine_mm:
        passes["first"] = replace(model, settings=replace(model.settings, fine_mm=()))
    return {name: partial(detect, model=model) for name, model in passes.items()}, cost


def run(system: str, scans: dict[str, Path], options: argparse.Namespace) -> None:
    """A system that is quick enough is run on all the validation scans too."""
    folder, seconds = options.work / "results" / system, []
    passes, cost = detectors(system, options)
    for name, path in scans.items():
        if name == THIN and system.startswith("shipped"):  # it was trained on that one
            continue
        if not is_clinical(name) and np.median(seconds) > 3:
            break
        scan = read_scan(path)
        for which, detector in passes.items():
            start = time.perf_counter()
            try:
                found = detector(scan)
            except HeadLandmarksError:
                found = Landmarks([])
            if which == "last" and is_clinical(name):
                seconds.append(time.perf_counter() - start)
            found.save(folder / which / f"{name}.mrk.json", overwrite=True)
    (folder / "cost.json").write_text(json.dumps([cost, float(np.median(seconds))]))


def read_all(folder: Path) -> dict[str, Landmarks]:
    return {
        p.name.removesuffix(".mrk.json"): read_landmarks(p)
        for p in sorted(folder.glob("*.mrk.json"))
    }


def report(options: argparse.Namespace) -> None:
    results = options.work / "results"
    systems = [system for system in SYSTEMS + SLOW if (results / system / "cost.json").exists()]
    found = {
        (s, which): read_all(results / s / which) for s in systems for which in ("first", "last")
    }
    validation = read_all(options.corpus / "validation")
    truth = {name: labels for name, labels in validation.items() if is_clinical(name)}
    thin = {THIN: read_landmarks(options.corpus / f"train/{THIN}.mrk.json")}
    a, b = (read_all(options.corpus / "readings" / reading) for reading in "ab")
    a, b = ({name: agreed(x[name], y[name]) for name in truth} for x, y in ((a, b), (b, a)))

    def scores(key, labels):
        return list(score_all(found[key], labels).values())

    def mean(key, labels):
        covered = labels.keys() <= found[key].keys()
        return summarise(scores(key, labels))["mean_mm"] if covered else ""

    def row(label, figures):
        over = f"{figures['percent_over_4_mm']:.0f}%"
        return [label, with_interval(figures), figures["median_mm"], figures["max_mm"], over]

    rows = [[*row("reading b against a", summarise(list(score_all(b, a).values()))), *[""] * 4]]
    for key in (key for key in found if found[key] and (key[1] == "last" or "," not in key[0])):
        label = key[0] + (", pass-0" if key[1] == "first" else "")
        rows.append(
            row(label, summarise(scores(key, truth)))
            + [mean(key, labels) for labels in (a, b, thin, validation)]
        )
    table(
        "System | Mean (95% interval) | Median | Max | Over 4 mm | To a | To b | Thin | All 33",
        rows,
    )
    costs = {s: json.loads((results / s / "cost.json").read_text()) for s in systems}
    table("System | Training | Seconds a scan", ([s, *cost] for s, cost in costs.items()))

    def test(ours, theirs):
        widest = (
            validation
            if all(validation.keys() <= found[k].keys() for k in (ours, theirs))
            else truth
        )
        result = paired_test(scores(ours, widest), scores(theirs, widest))
        p = "none" if result["t"] is None else f"{result['p_one_tailed']:.2g}"
        return [result["pairs"], f"{result['mean_difference_mm']:+.2f}", p]

    pairs = [(x, y) for x, y in QUESTIONS if x in systems and y in systems]
    table(
        "Is this better | than this? | Pairs | Difference, mm | One-tailed p",
        [[x, y, *test((x, "last"), (y, "last"))] for x, y in pairs]
        + [
            [s, "its pass 0", *test((s, "last"), (s, "first"))]
            for s in systems
            if found[s, "first"] and "," not in s
        ],
    )
    if options.figure:
        from matplotlib import pyplot

        figure, axes = pyplot.subplots(figsize=(7, 4.2), layout="constrained")
        for system in (system for system in systems if "," not in system):
            errors = np.sort(
                [e for s in scores((system, "last"), truth) for e in s.errors.values()]
            )
            label = f"{system} ({costs[system][0].partition(':')[0]})".replace(
                " (see its model card)", ""
            )
            axes.step(
                errors, 100 * np.arange(1, len(errors) + 1) / len(errors), where="post", label=label
            )
        axes.set(xlim=(0, 9.9), xlabel="error (mm)", ylabel="clinical landmarks within it (%)")
        axes.legend(
            title="system (training)", fontsize="small", loc="upper left", bbox_to_anchor=(1, 1)
        )
        figure.savefig(options.figure, dpi=100)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus", type=Path)
    parser.add_argument("work", type=Path)
    parser.add_argument("--minutes", type=float, default=4)
    parser.add_argument("--steps", type=int, default=1000, help="of the fast network; about 4 min")
    parser.add_argument("--paper-minutes", type=float, default=12)
    parser.add_argument("--only", nargs="*", choices=SYSTEMS + SLOW, default=SYSTEMS)
    parser.add_argument("--figure", type=Path)
    options = parser.parse_args()
    (data := options.work / "train").mkdir(parents=True, exist_ok=True)
    for path in (options.corpus / "train").iterdir():
        if not path.name.startswith(THIN) and not (data / path.name).exists():
            (data / path.name).symlink_to(path.resolve())
    paths = [
        options.corpus / f"train/{THIN}.nii.gz",
        *sorted(options.corpus.glob("validation/*.nii.gz")),
    ]
    scans = {path.name.removesuffix(".nii.gz"): path for path in paths}
    for system in options.only:
        if not (options.work / "results" / system / "cost.json").exists():
            run(system, scans, options)
    report(options)


if __name__ == "__main__":
    main()
