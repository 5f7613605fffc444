"""Small makers of the plain widgets that the panel uses. Every control gets a tooltip."""

from __future__ import annotations

from collections.abc import Callable
from pathlib import Path
from typing import Any

import ctk
import qt
import slicer

from head_landmarks.errors import HeadLandmarksError


def button(text: str, tip: str, action: Callable[[], None]) -> Any:
    widget = qt.QPushButton(text)
    widget.toolTip = tip
    widget.connect("clicked()", action)
    return widget


def check_box(text: str, tip: str, action: Callable[[], None] | None = None) -> Any:
    widget = qt.QCheckBox(text)
    widget.toolTip = tip
    if action:
        widget.connect("clicked()", action)
    return widget


def label() -> Any:
    """Plain text only, since it shows names that users chose."""
    widget = qt.QLabel()
    widget.textFormat = qt.Qt.PlainText
    widget.wordWrap = True
    widget.textInteractionFlags = qt.Qt.TextSelectableByMouse
    widget.setSizePolicy(
        qt.QSizePolicy.Ignored, qt.QSizePolicy.Preferred
    )  # a long path can't widen it
    return widget


def row(*widgets: Any) -> Any:
    layout = qt.QHBoxLayout()
    for widget in widgets:
        layout.addWidget(widget)
    return layout


def section(parent_layout: Any, title: str) -> tuple[Any, Any]:
    """A collapsed section and its form."""
    widget = ctk.ctkCollapsibleButton()
    widget.text = title
    parent_layout.addWidget(widget)
    form = qt.QFormLayout(widget)
    widget.collapsed = True
    return widget, form


def folder_field(tip: str) -> Any:
    widget = file_field(tip)
    widget.filters = ctk.ctkPathLineEdit.Dirs
    return widget


def file_field(tip: str) -> Any:
    widget = ctk.ctkPathLineEdit()
    widget.filters = ctk.ctkPathLineEdit.Files
    widget.toolTip = tip
    return widget


def optional_path(field: Any) -> Path | None:
    return Path(field.currentPath) if field.currentPath.strip() else None


def text_box(tip: str, height: int) -> Any:
    widget = qt.QPlainTextEdit()
    widget.readOnly = True
    widget.maximumHeight = height
    widget.toolTip = tip
    return widget


def table(columns: list[str], tip: str) -> Any:
    widget = qt.QTableWidget(0, len(columns))
    widget.setHorizontalHeaderLabels(columns)
    widget.toolTip = tip
    widget.selectionBehavior = qt.QAbstractItemView.SelectRows
    widget.selectionMode = qt.QAbstractItemView.SingleSelection
    widget.editTriggers = qt.QAbstractItemView.NoEditTriggers
    widget.minimumHeight = 220
    widget.horizontalHeader().setSectionResizeMode(qt.QHeaderView.Stretch)
    widget.verticalHeader().visible = False
    widget.verticalHeader().minimumSectionSize = 16
    widget.verticalHeader().defaultSectionSize = widget.fontMetrics().height() + 5
    return widget


def file_to_save(
    title: str, name: str, kinds: str, endings: tuple[str, ...]
) -> tuple[Path, bool] | None:
    """A path with one of `endings`, and whether the user has agreed to replace it."""
    window = slicer.util.mainWindow()
    chosen = qt.QFileDialog.getSaveFileName(window, title, name + endings[0], kinds)
    # The dialog has asked about replacing the name that it returns, and no other.
    whole = chosen.lower().endswith(endings)
    return (Path(chosen if whole else chosen + endings[0]), whole) if chosen else None


def open_in_browser(path: Path) -> None:
    qt.QDesktopServices.openUrl(qt.QUrl.fromLocalFile(str(path)))


def chosen_folder(field: Any, if_empty: str) -> Path:
    if (folder := optional_path(field)) is None:
        raise HeadLandmarksError(if_empty)
    return folder


def shortcut(parent: Any, keys: str, target: Any) -> Any:
    """Clicks `target`, wherever the focus is in Slicer's window."""
    widget = qt.QShortcut(qt.QKeySequence(keys), parent)
    widget.context = qt.Qt.ApplicationShortcut  # the module panel can be undocked
    widget.connect("activated()", lambda: target.click())
    return widget
