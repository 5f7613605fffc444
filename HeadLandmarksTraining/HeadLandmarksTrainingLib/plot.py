"""The live plot of a run: loss and validation error, a column per pass."""

from __future__ import annotations

import itertools
import math
from typing import Any

import qt
from slicer.i18n import tr as _

from head_landmarks.settings import STAGES
from head_landmarks_training.progress import Progress

_WIDTH, _HEIGHT = 210, 150
_LOSS, _ERROR = "#7a828c", "#1668c7"


class Plot:
    def __init__(self) -> None:
        self.widget = qt.QLabel()
        self.widget.toolTip = _("The training loss, and the mean error on the scans set aside")
        self.curves: dict[str, dict[int, Progress]] = {}
        self.clear()

    def clear(self) -> None:
        self.curves = {stage: {} for stage in STAGES}
        self._draw()

    def add(self, progress: Progress) -> None:
        """At most one point per hundredth of a pass."""
        curve, place = self.curves.get(progress.stage), round(100 * progress.done)
        if curve is not None and place not in curve:
            curve[place] = progress
            self._draw()

    def _draw(self) -> None:
        picture = qt.QPixmap(_WIDTH * len(STAGES), _HEIGHT)
        picture.fill(qt.QColor("white"))
        painter = qt.QPainter(picture)
        try:
            painter.setRenderHint(qt.QPainter.Antialiasing)
            for title, curve in zip(
                (_("Coarse pass"), _("Fine pass")), self.curves.values(), strict=True
            ):
                painter.setPen(qt.QColor("black"))
                painter.drawText(10, 16, title)
                painter.drawLine(10, _HEIGHT - 8, _WIDTH - 10, _HEIGHT - 8)
                losses = {x: p.loss for x, p in curve.items()}
                errors = {x: p.error for x, p in curve.items()}
                _curve(painter, losses, _LOSS, 10, _("loss {:.3g}"))
                unit = "".join({p.unit for p in curve.values()})
                _curve(painter, errors, _ERROR, 100, _("error {:.3g} ") + unit)
                painter.translate(_WIDTH, 0)
        finally:
            painter.end()
        self.widget.setPixmap(picture)


def _curve(painter: Any, values: dict[int, float], colour: str, left: int, legend: str) -> None:
    """From zero up to its own highest value."""
    points = sorted((x, y) for x, y in values.items() if math.isfinite(y))
    if not points:
        return
    top = max(y for _x, y in points) or 1.0
    painter.setPen(qt.QPen(qt.QBrush(qt.QColor(colour)), 2))
    painter.drawText(left, 33, legend.format(points[-1][1]))
    pixels = [
        (round(10 + x * (_WIDTH - 20) / 100), round(_HEIGHT - 8 - (_HEIGHT - 50) * y / top))
        for x, y in points
    ]
    for start, end in itertools.pairwise(pixels):
        painter.drawLine(*start, *end)
