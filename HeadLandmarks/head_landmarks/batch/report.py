"""The table of all points and the offline report, rebuilt from the folder's landmark files."""

from __future__ import annotations

from collections.abc import Sequence
from html import escape
from pathlib import Path
from urllib.parse import quote

import numpy as np

from .. import __version__
from ..errors import HeadLandmarksError
from ..formats.landmark_files import read_landmarks
from ..formats.tables import CSV_COLUMNS, csv_cells, for_spreadsheet, render_rows
from ..geometry import apply
from ..landmarks import STATE_COLOURS, Landmark, Landmarks, State
from ..model import Model
from ..uses.definitions import Definitions
from ..uses.measuring import measure
from ..words import counted
from .outcomes import Outcome, Status
from .pictures import SIDE, VIEWS
from .store import Record, Store

TABLE = "head-landmarks-points.csv"
PAGE = "head-landmarks-report.html"

STYLE = """
body{font:15px/1.4 system-ui,sans-serif;
  margin:2em auto;max-width:1000px;padding:0 1em;color:#1c2127}
h3{margin:0;overflow-wrap:anywhere}p{margin:.3em 0}summary{cursor:pointer}
section{border-top:1px solid #ccd;padding:1em 0;
  content-visibility:auto;contain-intrinsic-size:auto 430px}
figure{position:relative;margin:.5em 0;aspect-ratio:3;background:#000}
img,svg{position:absolute;width:100%;height:100%}circle{stroke:#000;stroke-width:.2}
text{fill:#aab;font-size:3.5px}table{border-collapse:collapse}
td,th{padding:.15em 1.2em .15em 0;text-align:left;vertical-align:top;overflow-wrap:anywhere}
td:first-child{white-space:nowrap}.problem{color:#b3261e;font-weight:600}
"""


def least_sure_first(store: Store) -> tuple[list[tuple[Record, Landmarks]], list[Outcome]]:
    """The folder's cases as they are now, and the results that can't be read."""
    cases, unreadable = [], []
    for record in store.records():
        try:
            cases.append((record, read_landmarks(store.result_path(record.name))))
        except HeadLandmarksError as error:
            unreadable.append(Outcome(record.name, Status.FAILED, str(error)))
    return sorted(cases, key=lambda case: case[1].doubt, reverse=True), unreadable


def write_reports(
    store: Store,
    cases: list[tuple[Record, Landmarks]],
    outcomes: Sequence[Outcome],
    definitions: Definitions,
    model: Model,
) -> Path:
    problems = {outcome.name: outcome for outcome in outcomes if outcome.needs_action}
    shown = [(name, formula.unit) for name, formula in definitions.measures.items()]
    columns = [
        for_spreadsheet(f"{n}{part}")
        for n, unit in shown
        for part in (f" ({unit})", " error", " note")
    ]
    rows: list[Sequence[object]] = [("case", *CSV_COLUMNS, "model", "version", "problem", *columns)]
    for record, landmarks in sorted(cases, key=lambda case: case[0].name):
        problem = problems[record.name].status if record.name in problems else ""
        measures = measure(landmarks, definitions=definitions, model=model)
        measured = [cell for name, _ in shown for cell in measures[name].cells()]
        for k in landmarks:
            # The prefix keeps a spreadsheet from reading a fingerprint such as 12e34 as a number.
            made_by = f"model-{k.detection.model}" if k.detection else ""
            case = for_spreadsheet(record.name)
            rows.append([case, *csv_cells(k), made_by, record.software, problem, *measured])
    store.replace_own(TABLE, "\N{BYTE ORDER MARK}" + render_rows(rows))
    return store.replace_own(PAGE, _page(store, cases, outcomes, problems))


def _page(
    store: Store,
    cases: list[tuple[Record, Landmarks]],
    outcomes: Sequence[Outcome],
    problems: dict[str, Outcome],
) -> str:
    def listed(chosen: list[Outcome]) -> str:
        rows = (f"<tr><td>{o.status}<td>{escape(o.name)}<td>{escape(o.detail)}" for o in chosen)
        return f"<table>{''.join(rows)}</table>"

    doubtful = sum(landmarks.doubt[0] > 0 for _, landmarks in cases)
    passed = [outcome for outcome in outcomes if outcome.status is Status.PASSED_OVER]
    legend = " ".join(
        f'<span style="color:{STATE_COLOURS[s]}">●</span>&nbsp;{s}'
        for s in (State.FOUND, State.DOUBTFUL, State.CORRECTED, State.CONFIRMED)
    )
    parts = [
        '<!doctype html><html lang="en"><meta charset="utf-8"><title>HeadLandmarks report</title>',
        '<meta name="viewport" content="width=device-width">',
        f'<link rel="icon" href="data:,"><style>{STYLE}</style>',
        "<h1>HeadLandmarks report</h1>"
        f"<p>{counted(len(cases), 'case')}, {doubtful} with doubtful points. "
        f"Version {__version__}. For research, not for diagnosis.</p>",
    ]
    if problems:
        parts.append(f'<h2 class="problem">Failed or stale: {len(problems)}</h2>')
        parts.append(listed([outcome for outcome in outcomes if outcome.needs_action]))
    if passed:
        parts.append(
            f"<details><summary>Passed over: {len(passed)}</summary>{listed(passed)}</details>"
        )
    parts.append(f"<h2>Cases, least sure first</h2><p>{legend}</p>")
    parts += [_section(store, record, k, problems.get(record.name)) for record, k in cases]
    return "\n".join(parts) + "\n</html>\n"


def _row(landmark: Landmark) -> str:
    radius = "" if landmark.radius is None or landmark.reviewed else f"±{landmark.radius:.1f}"
    position = "{:.1f}, {:.1f}, {:.1f}".format(*landmark.position) if landmark.position else ""
    return f"<tr><td>{escape(landmark.name)}<td>{landmark.state}<td>{radius}<td>{position}"


def _section(store: Store, record: Record, landmarks: Landmarks, problem: Outcome | None) -> str:
    placed = sorted((k for k in landmarks if k.position), key=lambda k: k.doubt)
    pixels = (
        apply(np.array(record.frame), np.array([k.position for k in placed]).reshape(-1, 3)) + 0.5
    )
    marks = [
        f'<text x="{n * SIDE + 2}" y="5">{sides[0]}</text>'
        f'<text x="{(n + 1) * SIDE - 5}" y="5">{sides[1]}</text>'
        for n, sides in enumerate(("RL", "AP", "RL"))
    ]
    for landmark, pixel in zip(placed, pixels, strict=True):
        size = 1.3 if landmark.state is State.DOUBTFUL else 0.8
        dots = "".join(
            f'<circle cx="{n * SIDE + pixel[across]:.1f}" cy="{pixel[down]:.1f}" r="{size}"/>'
            for n, (across, down) in enumerate(VIEWS)
        )
        marks.append(
            f'<g fill="{STATE_COLOURS[landmark.state]}">'
            f"<title>{escape(landmark.name)}</title>{dots}</g>"
        )
    doubtful = ", ".join(escape(k.name) for k in reversed(placed) if k.state is State.DOUBTFUL)
    picture = quote(store.picture_path(record.name).relative_to(store.folder).as_posix())
    return (
        f"<section><h3>{escape(record.name)}</h3>"
        + (f'<p class="problem">{problem.status}: {escape(problem.detail)}</p>' if problem else "")
        + f"<p>{landmarks.summary()}{doubtful and '. Check: ' + doubtful}</p>"
        f'<figure><img loading="lazy" src="{picture}" '
        'alt="The head from the front, the left and below">'
        f'<svg viewBox="0 0 {3 * SIDE} {SIDE}">{"".join(marks)}</svg></figure>'
        "<details><summary>Points</summary><table>"
        "<tr><th>Landmark<th>State<th>Radius (mm)<th>RAS (mm)"
        f"{''.join(map(_row, landmarks))}</table></details></section>"
    )
