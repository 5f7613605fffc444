"""A person at the test host, with mouse and keyboard."""

import sys
import time

import numpy as np

from support import DEMO


class User:
    def __init__(self, application):
        import slicer
        from PySide6 import QtCore, QtTest

        from HeadLandmarksLib import point_lists

        self.app, self.slicer, self.lists = application, slicer, point_lists
        self.qtest, self.Qt = QtTest.QTest, QtCore.Qt
        self.widget = application.open_module("HeadLandmarks")
        self.panel, self.scene = self.widget.panel, slicer.mrmlScene
        self.review = self.panel.review_section
        self.logic = sys.modules["HeadLandmarks"].HeadLandmarksLogic()

    def wait(self):
        deadline = time.monotonic() + 120
        self.qtest.qWait(5)
        while self.panel.runner.busy and time.monotonic() < deadline:
            self.qtest.qWait(5)
        assert not self.panel.runner.busy

    def load(self, path=DEMO):
        volume = self.app.load_volume(path)
        self.wait()
        return volume

    def click(self, widget, wait=True):
        self.qtest.qWait(5)
        assert widget.enabled
        native = widget._native
        place = native.rect().center()
        place.setX(8)
        self.qtest.mouseClick(native, self.Qt.MouseButton.LeftButton, pos=place)
        if wait:
            self.wait()

    def detect(self, wait=True):
        self.click(self.panel.detect_section.detect_button, wait)

    def press(self, keys):
        self.qtest.keySequence(self.review.table._native, keys)
        self.wait()

    def select_node(self, selector, node):
        """Choose `node` in a `NodeSelector` with the arrow keys."""
        combo_box = selector.widget._native
        self.qtest.keyClick(combo_box, self.Qt.Key.Key_Home)
        for _ in range(combo_box.findData(node.GetID())):
            self.qtest.keyClick(combo_box, self.Qt.Key.Key_Down)
        self.wait()
        assert combo_box.currentNode() is node

    def get_shown_window(self):
        """Return the window and level with which the red view draws its background."""
        display = self.app.views["Red"].logic.GetBackgroundLayer().GetVolumeDisplayNode()
        return display.GetWindow(), display.GetLevel()

    def list_shown_displays(self, points):
        """Return the display nodes through which the red view draws a point list."""
        view_id = self.app.views["Red"].node.GetID()
        displays = map(points.GetNthDisplayNode, range(points.GetNumberOfDisplayNodes()))
        return [display for display in displays if display.GetVisibility(view_id)]

    def row(self, name):
        table = self.review.table
        return next(n for n in range(table.rowCount) if table.item(n, 0).text() == name)

    def state_of(self, name):
        return self.review.table.item(self.row(name), 1).text()

    def choose(self, name):
        table = self.review.table._native
        item = table.item(self.row(name), 0)
        table.scrollToItem(item)
        self.qtest.mouseClick(
            table.viewport(),
            self.Qt.MouseButton.LeftButton,
            pos=table.visualItemRect(item).center(),
        )
        self.wait()

    def drag(self, name, by):
        view, start = self.app.views["Yellow"], np.array(self.points[name].position)
        self.qtest.mousePress(view, self.Qt.MouseButton.LeftButton, pos=view.pixel_of(start))
        for share in (0.5, 1):
            self.qtest.mouseMove(view, view.pixel_of(start + share * np.array(by)))
        self.qtest.mouseRelease(view, self.Qt.MouseButton.LeftButton, pos=view.pixel_of(start + by))
        self.wait()

    def click_at(self, ras):
        view = self.app.views["Yellow"]
        self.qtest.mouseClick(view, self.Qt.MouseButton.LeftButton, pos=view.pixel_of(ras))
        self.wait()

    def correct(self, name, by=(0, 6, 0)):
        self.choose(name)
        self.drag(name, by)
        return self.points[name]

    @property
    def points(self):
        return self.lists.world_points(self.panel.state.points)

    @property
    def status(self):
        return self.panel.status.text
