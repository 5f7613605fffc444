"""What became of each thing that a batch was given."""

from __future__ import annotations

import enum
from dataclasses import dataclass
from pathlib import Path


class Status(enum.StrEnum):
    DETECTED = "detected"
    KEPT = "kept"
    STALE = "stale"
    FAILED = "failed"
    PASSED_OVER = "passed over"


@dataclass(frozen=True)
class Outcome:
    name: str
    status: Status
    detail: str

    @property
    def needs_action(self) -> bool:
        return self.status in (Status.STALE, Status.FAILED)

    def __str__(self) -> str:
        advice = "; it was left as it is (--overwrite replaces it)" * (self.status is Status.STALE)
        return f"{self.status}: {self.name}: {self.detail}{advice}"


@dataclass(frozen=True)
class Summary:
    outcomes: list[Outcome]
    report: Path | None

    @property
    def succeeded(self) -> bool:
        return not any(outcome.needs_action for outcome in self.outcomes)

    def __str__(self) -> str:
        statuses = [outcome.status for outcome in self.outcomes]
        return ", ".join(f"{statuses.count(s)} {s}" for s in Status if s in statuses)
