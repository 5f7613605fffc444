"""What the benchmarks share: Markdown tables, and the tests' helpers on the path."""

import sys
from pathlib import Path

sys.path += [str(Path(__file__).resolve().parents[1] / name) for name in (".", "tests")]


def table(header: str, rows) -> None:
    print(f"\n| {header} |\n|" + " --- |" * (header.count("|") + 1), flush=True)
    for row in rows:
        cells = (f"{cell:.2f}" if isinstance(cell, float) else str(cell) for cell in row)
        print("| " + " | ".join(cells) + " |", flush=True)


def with_interval(figures) -> str:
    return "{:.2f} ({:.2f} to {:.2f})".format(figures["mean_mm"], *figures["mean_mm_95_interval"])


def is_clinical(name: str) -> bool:
    return not name.startswith(("kbp", "phe"))
