"""How well training does on landmarks that the shipped model never learned, through the command.

python Testing/benchmarks/own_landmarks.py ../shared WORK [midpoints|scratch|near|curve|mri|many]...
"""

from __future__ import annotations

import argparse
import os
import subprocess
import time
from pathlib import Path

import numpy as np
from tables import is_clinical, table, with_interval

from head_landmarks import (
    HeadLandmarksError,
    Landmark,
    Landmarks,
    Scan,
    State,
    detect,
    load_model,
    read_landmarks,
    read_scan,
)
from head_landmarks.atlas import fit_affine
from head_landmarks.geometry import affine, apply, rotation
from head_landmarks.uses.transforms import Transform
from head_landmarks_training.cases import targets
from head_landmarks_training.scoring import score_scan, summarise
from support import COMMAND, ENVIRONMENT

NAMES = load_model().landmark_set.names
MIDPOINTS = {
    "between_eyes": ("eye_centre_L", "eye_centre_R"),
    "between_horns": ("frontal_horn_L", "frontal_horn_R"),
    "between_porions": ("porion_L", "porion_R"),
    "foramen_centre": ("basion", "opisthion"),
    "sella_to_pineal": ("pituitary_base", "pineal_gland"),
    "nasion_to_sella": ("nasion", "pituitary_base"),
}
NEAR_MIDPOINTS = {
    **{f"back_of_eye_{side}": (f"eye_centre_{side}", f"optic_nerve_{side}") for side in "LR"},
    "brow": ("nasion", "glabella"),
    "above_dens": ("basion", "dens_tip"),
    **{name: MIDPOINTS[name] for name in ("between_horns", "foramen_centre")},
}


def mixed(file: Path, mixes: dict[str, tuple]) -> Landmarks:
    """Each new landmark is the mean of some of ours."""
    points = dict(zip(NAMES, targets(read_landmarks(file), NAMES)[0], strict=True))
    means = {name: np.mean([points[part] for part in parts], 0) for name, parts in mixes.items()}
    return Landmarks(
        Landmark(name, None, State.CANT_SEE)
        if np.isnan(p[0])
        else Landmark(name, tuple(p.tolist()), State.PLACED)
        for name, p in means.items()
    )


def trained(folder: Path, *words) -> tuple[float, float]:
    """Seconds and peak MB of the command."""
    start = time.monotonic()
    words = [*COMMAND, "train", folder / "data", "-o", folder / "model", "--overwrite", *words]
    process = subprocess.Popen(list(map(str, words)), env=ENVIRONMENT, stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    assert status == 0
    return time.monotonic() - start, usage.ru_maxrss / 1024


def found_or_not(scan: Scan, model: Path) -> Landmarks:
    try:
        return detect(scan, model=model)
    except HeadLandmarksError:
        return Landmarks([])


def on_corpus(shared: Path, folder: Path, mixes: dict, count: int, *words) -> list:
    scans = sorted((shared / "corpus/train").glob("*.nii.gz"))
    (folder / "data").mkdir(parents=True, exist_ok=True)
    for scan in (scans[n] for n in np.random.default_rng(0).permutation(len(scans))[:count]):
        labels = scan.name.replace(".nii.gz", ".mrk.json")
        if not (folder / "data" / labels).exists():
            (folder / "data" / scan.name).symlink_to(scan.resolve())
            mixed(scan.with_name(labels), mixes).save(folder / "data" / labels)
    seconds, megabytes = trained(folder, *words)
    scores, clinical, times = [], [], []
    for path in sorted((shared / "corpus/validation").glob("*.nii.gz")):
        scan, start = read_scan(path), time.perf_counter()
        found = found_or_not(scan, folder / "model")
        times.append(time.perf_counter() - start)
        scores.append(
            score_scan(found, mixed(Path(str(path).replace(".nii.gz", ".mrk.json")), mixes))
        )
        clinical += scores[-1:] * is_clinical(path.name)
    figures = with_interval(summarise(clinical)), with_interval(summarise(scores))
    return [
        len(mixes),
        count,
        " ".join(map(str, words)),
        *figures,
        round(seconds),
        round(megabytes),
        np.median(times),
    ]


HEADER = (
    "Landmarks | Scans | Options | Clinical, mm | All 33, mm | Training, s | Peak MB | Detecting, s"
)


def midpoints(shared: Path, work: Path) -> None:
    table(HEADER, [on_corpus(shared, work / "midpoints", MIDPOINTS, 40, "--minutes", 10)])


def scratch(shared: Path, work: Path) -> None:
    words = "--minutes", 10, "--from-scratch"
    table(HEADER, [on_corpus(shared, work / "scratch", MIDPOINTS, 40, *words)])


def near(shared: Path, work: Path) -> None:
    words = "--minutes", 10, "--from-scratch"
    table(HEADER, [on_corpus(shared, work / "near", NEAR_MIDPOINTS, 40, *words)])


def curve(shared: Path, work: Path) -> None:
    rows = (
        on_corpus(shared, work / f"curve{n}", MIDPOINTS, n, "--minutes", 2) for n in (5, 10, 20, 40)
    )
    table(HEADER, rows)


def many(shared: Path, work: Path) -> None:
    """Each synthetic landmark lies among one of ours and two of its six nearest."""
    atlas, rng, mixes = load_model().atlas, np.random.default_rng(0), {}
    nearest = np.linalg.norm(atlas[:, None] - atlas, axis=2).argsort(1)[:, 1:7]
    for n in range(200):
        parts = [n % 22] * rng.integers(2, 7) + rng.choice(nearest[n % 22], 2).tolist()
        mixes[f"p{n}"] = [NAMES[part] for part in parts]
    runs = [(50, "--steps", 60), (100, "--steps", 60), (200, "--steps", 60), (200, "--minutes", 3)]
    table(
        HEADER,
        (
            on_corpus(shared, work / f"many{n}", dict(list(mixes.items())[:n]), 20, *words)
            for n, *words in runs
        ),
    )


def mri(shared: Path, work: Path) -> None:
    """The test head is moved and turned in its voxels. The atlas alone is fitted to the truth."""
    heads, rows = sorted((shared / "samples/mri").glob("*.nii.gz")), []
    for taught, tested in (heads, heads[::-1]):
        folder = work / taught.name.removesuffix(".nii.gz")
        (folder / "data").mkdir(parents=True, exist_ok=True)
        for path in taught.parent.glob(f"{folder.name}.*"):
            if not (folder / "data" / path.name).exists():
                (folder / "data" / path.name).symlink_to(path.resolve())
        trained(folder, "--minutes", 5)
        model, rng, scores, atlas_only = (
            load_model(folder / "model"),
            np.random.default_rng(0),
            [],
            [],
        )
        for _ in range(5):
            axis = rng.normal(size=3)
            move = Transform(
                affine(rotation(0.45 * axis / np.linalg.norm(axis)), rng.normal(0, 30, 3))
            )
            truth = move.move(read_landmarks(str(tested).replace(".nii.gz", ".fcsv")))
            scores.append(score_scan(found_or_not(move.resample(read_scan(tested)), model), truth))
            points = targets(truth, model.landmark_set.names)[0]
            fit = fit_affine(model.atlas, points, np.ones(len(points)))
            atlas_only.append(np.linalg.norm(apply(fit, model.atlas) - points, axis=1).mean())
        figures = summarise(scores)
        names = [path.name.removesuffix(".nii.gz") for path in (taught, tested)]
        rows.append(
            [
                *names,
                figures["mean_mm"],
                figures["median_mm"],
                figures["missed"],
                np.mean(atlas_only),
            ]
        )
    table("Trained on | Tested on | Mean, mm | Median | Missed | Atlas alone, mean", rows)


def main() -> None:
    parts = {part.__name__: part for part in (midpoints, scratch, near, curve, mri, many)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("shared", type=Path)
    parser.add_argument("work", type=Path)
    parser.add_argument("parts", nargs="*", default=list(parts))
    options = parser.parse_args()
    for name in options.parts:
        parts[name](options.shared, options.work)


if __name__ == "__main__":
    main()
