"""One self-contained page on an evaluation, with the three kinds of picture of O'Neil et al."""

from __future__ import annotations

import base64
from collections.abc import Iterable, Mapping, Sequence
from html import escape
from typing import Any

import numpy as np

from head_landmarks.batch.pictures import VIEWS
from head_landmarks.batch.report import STYLE
from head_landmarks.detection import Analysis, analyse
from head_landmarks.errors import HeadLandmarksError
from head_landmarks.files import write_text
from head_landmarks.formats.png import as_png
from head_landmarks.geometry import Array, apply
from head_landmarks.intensity import HounsfieldScan, check_intensities
from head_landmarks.landmarks import Landmarks
from head_landmarks.model import Model, load_model
from head_landmarks.scan import Scan
from head_landmarks.settings import STAGES

from . import pictures
from .evaluating import HEADINGS, Comparison, Readings, remarks
from .pairing import Pair, find_pairs
from .scoring import ScanScore, rows_of

MOST_PICTURED = 20
_TRUTH, _DETECTED = "#3ddc84", "#ffa41b"
_MORE_STYLE = """
section{content-visibility:visible}td,th{overflow-wrap:normal}td:first-child{white-space:normal}
.pair{display:flex;gap:1em}.pair>div{flex:1}.bar{background:#ffa41b;height:.9em;display:inline-block}
"""


def _table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    """Every cell is escaped."""
    lines = ["<tr>" + "".join(f"<th>{escape(cell)}" for cell in header)]
    for row in rows:
        cells = (f"{cell:.2f}" if isinstance(cell, float) else str(cell) for cell in row)
        lines.append("<tr>" + "".join(f"<td>{escape(cell)}" for cell in cells))
    return f"<table>{''.join(lines)}</table>"


def _figures(figures: dict[str, Any]) -> str:
    columns = {"Against the truth": figures}
    columns |= {heading: figures[key] for key, heading in HEADINGS.items() if key in figures}
    cells = [rows_of(column) for column in columns.values()]
    per_landmark = figures["per_landmark"]
    most = max(1, *(row["over_4_mm"] for row in per_landmark.values()))
    bars = "".join(
        f'<tr><td>{escape(name)}<td><span class="bar" style="width:{400 * row["over_4_mm"] // most}'
        f'px"></span> {row["over_4_mm"]} of {row["count"]}'
        for name, row in per_landmark.items()
    )
    header = [
        "Landmark",
        "Count",
        "Mean, mm",
        "Median",
        "Maximum",
        "Over 4 mm",
        "Missed",
        "Invented",
    ]
    return (
        _table(["", *columns], ([name, *(c[name] for c in cells)] for name in cells[0]))
        + "<p>Mean, median and maximum are per scan, then averaged. Brackets hold 95% intervals "
        "over scans.</p>"
        + "".join(f"<p>{escape(remark)}</p>" for remark in remarks(figures))
        + f"<h2>Errors over 4 mm</h2><table>{bars}</table><h2>Errors per landmark</h2>"
        + _table(header, ([name, *row.values()] for name, row in per_landmark.items()))
    )


def _figure(picture: Array, grid: Array, joined: Mapping[str, Array]) -> str:
    """Three views, on which each truth is joined to its detection."""
    side, marks = len(picture), []
    for name, ends in joined.items():
        pixels = (apply(np.linalg.inv(grid), ends) + 0.5).clip(0, side)
        marks.append(f"<g><title>{escape(name)}</title>")
        for n, axes in enumerate(VIEWS):
            (x, y), (u, v) = (pixels[:, axes] + [n * side, 0]).round(1)
            marks.append(
                f'<path d="M{x} {y}L{u} {v}" stroke="#e11" stroke-width=".5"/>'
                f'<circle cx="{x}" cy="{y}" r="1.2" fill="{_TRUTH}"/>'
                f'<circle cx="{u}" cy="{v}" r=".9" fill="{_DETECTED}"/>'
            )
        marks.append("</g>")
    data = base64.b64encode(as_png(picture)).decode()
    return (
        f'<figure><img alt="Front, side and axial view" src="data:image/png;base64,{data}">'
        f'<svg viewBox="0 0 {3 * side} {side}">{"".join(marks)}</svg></figure>'
    )


def _rerun(scan: Scan, model: Model, result: Landmarks) -> Analysis | None:
    """Heatmaps are not stored, and only the model that detected can draw them again."""
    made_by = {k.detection.model for k in result if k.detection}
    return analyse(scan, model, "cpu") if model.identity in made_by else None


def _close_ups(
    ct: HounsfieldScan, analysis: Analysis | None, name: str, ends: Array, width_mm: float
) -> str:
    grid = pictures.cube(ends[0], width_mm, pictures.CLOSE_UP_SIDE)
    if analysis is None or name not in analysis.landmarks:
        shown = {
            "No heatmap: another model or a person placed it": pictures.close_up(ct, grid, None, 0)
        }
    else:
        n = analysis.landmarks.names.index(name)
        shown = {
            f"The {stage} pass's heatmap": pictures.close_up(ct, grid, analysis.heat(stage), n)
            for stage in STAGES
        }
    parts = (
        f"<div>{_figure(p, grid, {name: ends})}<p>{text}</p></div>" for text, p in shown.items()
    )
    return f'<div class="pair">{"".join(parts)}</div>'


def _pictures(
    pair: Pair, model: Model, result: Landmarks, truth: Landmarks, score: ScanScore
) -> str:
    scan = pair.read()
    try:
        ct = check_intensities(scan)
    except HeadLandmarksError:
        ct = check_intensities(scan, hounsfield=False)
    placed = [name for name in score.errors if name not in score.missed]
    joined = {name: np.array([truth[name].position, result[name].position]) for name in placed}
    points = np.array([truth[name].position for name in score.errors])
    field = (scan.spacing * scan.voxels.shape).max()
    width = max(1.4 * np.ptp(points, axis=0).max(), min(field, 230))
    grid = pictures.cube((points.min(0) + points.max(0)) / 2, width, pictures.PROJECTION_SIDE)
    page = _figure(pictures.maximum_projections(ct, grid), grid, joined)
    if placed:
        worst = max(placed, key=score.errors.__getitem__)
        page += f"<p>The worst, {escape(worst)}, is {score.errors[worst]:.1f} mm off:</p>"
        page += _close_ups(ct, _rerun(scan, model, result), worst, joined[worst], width / 4)
    return page


def _scans_of(comparison: Comparison) -> dict[str, Pair]:
    """Beside the truth, or where the batch that detected them found them."""
    truth, detected = comparison.truth, comparison.detected
    if truth.is_file():
        beside = find_pairs(truth.parent)[0]
        return dict(
            zip(["scan"], (p for p in beside if p.label_file.samefile(truth)), strict=False)
        )
    return {
        pair.name: pair for folder in (detected, truth) for pair in find_pairs(folder, truth)[0]
    }


def write_report(
    comparison: Comparison,
    figures: dict[str, Any],
    results: Readings,
    truth: Readings,
    scores: Mapping[str, ScanScore],
) -> None:
    assert comparison.report
    model, scans, means = (
        load_model(comparison.model),
        _scans_of(comparison),
        figures["per_scan_mean_mm"],
    )
    parts = [
        '<!doctype html><html lang="en"><meta charset="utf-8">',
        "<title>HeadLandmarks evaluation</title>",
        f'<link rel="icon" href="data:,"><style>{STYLE}{_MORE_STYLE}</style>',
        f"<h1>HeadLandmarks evaluation</h1>{_figures(figures)}<h2>Scans, worst first</h2>",
        f'<p><span style="color:{_TRUTH}">●</span> truth <span style="color:{_DETECTED}">●</span> '
        f"detected. The worst {MOST_PICTURED} have pictures.</p>",
    ]
    for rank, name in enumerate(sorted(means, key=means.get, reverse=True)):
        score, shown = scores[name], ""
        if rank < MOST_PICTURED:
            try:
                result = results.get(name, Landmarks([]))
                shown = "<p>No pictures: its scan is not beside the truth.</p>"
                if name in scans:
                    shown = _pictures(scans[name], model, result, truth[name], score)
            except HeadLandmarksError as error:
                shown = f"<p>No pictures: {escape(str(error))}</p>"
        lists = {"Missed": score.missed, "Invented": score.invented}
        faults = "".join(f" {what}: {escape(', '.join(k))}." for what, k in lists.items() if k)
        parts.append(
            f"<section><h3>{escape(name)}</h3><p>Mean {means[name]:.2f} mm.{faults}</p>"
            f"{shown}</section>"
        )
    write_text(comparison.report, "\n".join(parts) + "\n</html>\n", overwrite=comparison.overwrite)
