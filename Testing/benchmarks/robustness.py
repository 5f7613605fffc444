"""Accuracy, robustness and honesty on labelled scans and their degraded copies, as Markdown.

python Testing/benchmarks/robustness.py ../shared/corpus/validation --mri ../shared/samples/mri
"""

from __future__ import annotations

import argparse
import contextlib
import io
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from scipy.ndimage import uniform_filter
from tables import is_clinical, table, with_interval
from tqdm import tqdm

from head_landmarks import HeadLandmarksError, Landmarks, Scan, State, detect, load_model, read_scan
from head_landmarks.geometry import affine, apply
from head_landmarks.model import CARD
from head_landmarks.regions import lattice
from head_landmarks_training.cases import Case
from head_landmarks_training.degrading import KINDS, Degrader, applies, labels_after
from head_landmarks_training.reslicing import reslice
from head_landmarks_training.scoring import GROSS_MM, ScanScore, score_scan, summarise
from support import labelled_cases

TESTED = "## Errors on the test scans\n"
LOCAL = ("metal streaks", "head frame", "bone flap missing", "face blanked")


@dataclass
class Trial:
    """One scan under one degradation. Arrays have one entry per landmark, NaN where it has none."""

    group: str
    score: ScanScore
    shift: np.ndarray
    untouched: np.ndarray
    """Whether the scan is as it was for 10 mm around the label, along every axis."""
    error: np.ndarray
    radius: np.ndarray
    doubtful: np.ndarray
    invented: int
    invented_as_found: int
    refused: bool
    anchored: np.ndarray
    """The error once every other doubtful point is corrected, for the doubtful points left."""


def positions(result: Landmarks, count: int) -> np.ndarray:
    return np.array([k.position or (np.nan,) * 3 for k in result] or np.full((count, 3), np.nan))


def untouched(case: Case, changed: Scan) -> np.ndarray:
    around = np.nan_to_num(case.points)[:, None] + 2.0 * (lattice((11,) * 3) - 5)
    before, after = (
        ct.sample(around.reshape(-1, 3))[0] for ct in (case.ct, replace(case.ct, scan=changed))
    )
    return (np.abs(after - before) < 1).reshape(len(around), -1).all(1)


def trials(case: Case, model) -> Iterator[tuple[str, Trial]]:
    group = next((g for g in ("kbp", "phe") if case.name.startswith(g)), "clinical")
    degrader, names = Degrader(case, model.atlas), model.landmark_set.names
    for kind, degrade in KINDS.items():
        if not applies(kind, case):
            continue
        degraded = degrade(degrader)
        truth = labels_after(case, degraded)
        try:
            result = detect(degraded.scan, model=model, device="cpu")
        except HeadLandmarksError:
            result = Landmarks([])
        found = positions(result, len(names))
        if kind == "clean":
            clean = found
        doubtful = np.array(
            [name in result and result[name].state is State.DOUBTFUL for name in names]
        )
        invented = truth.absent & ~case.absent & ~np.isnan(found[:, 0])
        anchored, unsure = np.full(len(names), np.nan), np.flatnonzero(doubtful & truth.placed)
        if len(unsure) > 1:
            anchors = {names[n]: truth.points[n] for n in unsure[::2]}
            again = positions(detect(degraded.scan, model=model, device="cpu", anchors=anchors), 0)
            anchored[unsure[1::2]] = np.linalg.norm(again - truth.points, axis=1)[unsure[1::2]]
        shift = np.linalg.norm(apply(np.linalg.inv(degraded.moved), found) - clean, axis=1)
        yield (
            kind,
            Trial(
                group,
                score_scan(result, truth.labels(names)),
                np.where(truth.placed, shift, np.nan),
                untouched(case, degraded.scan),
                np.linalg.norm(found - truth.points, axis=1),
                np.array([(name in result and result[name].radius) or np.nan for name in names]),
                doubtful,
                int(invented.sum()),
                int((invented & ~doubtful).sum()),
                not len(result),
                anchored,
            ),
        )


def not_heads(cases: list[Case], model, mri: Path | None) -> Iterator[tuple[str, Scan]]:
    for case in (case for case in cases if case.name.startswith("kbp")):
        degrader = Degrader(case, model.atlas)
        yield "a neck below C3", degrader.cut(2, -900, -105).scan
        yield "shoulders and upper chest", degrader.cut(2, -900, -165).scan
    shape, grid = (80, 120, 120), affine(2 * np.eye(3)[::-1])
    across = np.linalg.norm(lattice(shape)[:, 1:] - 60, axis=1).reshape(shape)
    for seed in range(5):
        noise = np.random.default_rng(seed).normal(size=shape)
        yield "noise", Scan.from_array(noise * 200 * (seed + 1), grid)
        yield (
            "a water cylinder",
            Scan.from_array(np.where(across < 35 + 4 * seed, 0, -1000) + 8 * noise, grid),
        )
    for value in (0, -1000):
        yield "an empty volume", Scan.from_array(np.full(shape, value), grid)
    for path in sorted(mri.glob("*.nii.gz")) if mri else ():
        yield "an MRI", read_scan(path)


def share(hits: np.ndarray) -> str:
    return f"{hits.sum()} of {hits.size} ({hits.mean():.1%})" if hits.size else "0 of 0"


def joined(some: list[Trial], field: str) -> np.ndarray:
    return np.concatenate([getattr(trial, field) for trial in some])


def accuracy_tables(clean: list[Trial], names: list[str]) -> None:
    groups = {g: [t.score for t in clean if t.group == g] for g in sorted({t.group for t in clean})}
    figures = {g: summarise(s) for g, s in (groups | {"all": [t.score for t in clean]}).items()}
    table(
        "Scans | Points | Mean, mm (95% interval) | Median | Over 4 mm | Missed | Invented",
        (
            [
                f"{f['scans']} {group}",
                f["landmarks"],
                with_interval(f),
                f["median_mm"],
                f"{f['over_4_mm']} ({f['percent_over_4_mm']:.1f}%)",
                f["missed"],
                f["invented"],
            ]
            for group, f in figures.items()
        ),
    )
    cells = [[f["per_landmark"].get(name) for f in figures.values()] for name in names]
    table(
        "Mean in mm (count) | " + " | ".join(figures),
        (
            [name, *(f"{c['mean_mm']:.2f} ({c['count']})" if c else "" for c in row)]
            for name, row in zip(names, cells, strict=True)
        ),
    )


def nasion_on_coarse_pixels(cases: list[Case], model) -> None:
    """The clinical scans at the voxel size of `kbp`, against labels read on sharp ones."""
    errors = []
    for case in (case for case in cases if is_clinical(case.name)):
        scan = reslice(case.ct, np.eye(3), 1.5, 3, 3).scan
        means = uniform_filter(scan.voxels, (1, 3, 3))[:, ::3, ::3]
        coarse = Scan.from_array(means, scan.geometry.matrix @ np.diag([1, 3, 3, 1]))
        result = detect(coarse, model=model, device="cpu")
        errors.append(score_scan(result, case.labels(model.landmark_set.names)).errors["nasion"])
    print(f"\nNasion on the clinical scans at 4.5 mm pixels: {np.round(errors, 2).tolist()} mm.")


def honesty(by_kind: dict[str, list[Trial]], names: list[str], plot: Path | None) -> None:
    everything = [trial for some in by_kind.values() for trial in some]
    sets = {
        "clean": by_kind["clean"],
        "clean clinical": [t for t in by_kind["clean"] if t.group == "clinical"],
        "clean and degraded": everything,
        "the same, but for nasion in `kbp`": [
            replace(t, error=np.where(nasion & (t.group == "kbp"), np.nan, t.error))
            for nasion in [np.array(names) == "nasion"]
            for t in everything
        ],
    }
    rows, curves = [], {}
    for name, some in sets.items():
        both = ~np.isnan(joined(some, "error"))
        error, radius, doubtful = (joined(some, f)[both] for f in ("error", "radius", "doubtful"))
        rows.append(
            [name, share(error <= radius), share(doubtful), share(doubtful[error > GROSS_MM])]
        )
        curves[name] = (radius, error)
    table("Scans | Within the radius | Doubtful | Errors over 4 mm that are doubtful", rows)
    after = joined(everything, "anchored")
    before = joined(everything, "error")[left := ~np.isnan(after)]
    print(
        f"\nWith every other doubtful point corrected, detecting again takes the {left.sum()} left "
        f"from {before.mean():.2f} to {after[left].mean():.2f} mm."
    )
    if plot:
        from matplotlib import pyplot

        figure, axes = pyplot.subplots(figsize=(5.5, 4), layout="constrained")
        axes.axline((1, 1), slope=1, color="grey", linestyle=":", label="ideal")
        for name, bins in (("clean", 4), ("clean and degraded", 12)):
            radius, error = curves[name]
            parts = np.array_split(np.argsort(radius), bins)
            points = [(np.median(radius[p]), np.quantile(error[p], 0.9)) for p in parts]
            axes.plot(*zip(*points, strict=True), "o-", label=f"{name} ({len(error):,} points)")
        axes.set(
            xlabel="stated radius, median of an equal-sized group (mm)",
            ylabel="90th percentile of the true error (mm)",
        )
        axes.legend()
        figure.savefig(plot, dpi=110)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--model", type=Path)
    parser.add_argument("--mri", type=Path, help="a folder of MRI volumes, which must be refused")
    parser.add_argument("--plot", type=Path, help="where to save the reliability plot")
    parser.add_argument("--card", action="store_true", help="put the clean figures in its card")
    options = parser.parse_args()
    model = load_model(options.model)
    cases = labelled_cases(options.data, model.landmark_set.names)
    by_kind = defaultdict(list)
    for case in tqdm(cases, disable=None):
        for kind, trial in trials(case, model):
            by_kind[kind].append(trial)

    print(f"Model {model.identity}")
    with contextlib.redirect_stdout(io.StringIO()) as clean:
        accuracy_tables(by_kind["clean"], model.landmark_set.names)
    print(clean.getvalue())
    if options.card:
        card = model.folder / CARD
        before = card.read_text("utf-8").partition(TESTED)[0].rstrip()
        card.write_text(f"{before}\n\n{TESTED}{clean.getvalue()}", "utf-8")
    table(
        "Copy | Scans | Refused | Mean error, mm | Mean shift from clean, mm | Median shift"
        " | Mean shift of found points | Missed | Invented (shown as found)",
        (
            [
                kind,
                len(some),
                sum(t.refused for t in some),
                (figures := summarise([t.score for t in some]))["mean_mm"],
                float(np.nanmean(joined(some, "shift"))),
                float(np.nanmedian(joined(some, "shift"))),
                float(np.nanmean(joined(some, "shift")[~joined(some, "doubtful")])),
                figures["missed"],
                f"{sum(t.invented for t in some)} ({sum(t.invented_as_found for t in some)})",
            ]
            for kind, some in by_kind.items()
        ),
    )
    table(
        "Copy | Points with no change within 10 mm | Their mean shift, mm | Largest",
        (
            [kind, len(far), float(far.mean()), float(far.max())]
            for kind in LOCAL
            for shift in [joined(by_kind[kind], "shift")]
            for far in [shift[joined(by_kind[kind], "untouched") & ~np.isnan(shift)]]
        ),
    )
    tried, refused = Counter(), Counter()
    for kind, scan in not_heads(cases, model, options.mri):
        tried[kind] += 1
        try:
            detect(scan, model=model, device="cpu")
        except HeadLandmarksError:
            refused[kind] += 1
    table(
        "Not a head CT | Refused", ([kind, f"{refused[kind]} of {n}"] for kind, n in tried.items())
    )
    if model.calibration:
        honesty(by_kind, model.landmark_set.names, options.plot)
    nasion_on_coarse_pixels(cases, model)


if __name__ == "__main__":
    main()
