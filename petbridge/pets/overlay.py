"""The pet on the desktop. It plays what the hub sends, and decides nothing."""

import contextlib
import json
import os
import signal
import sys
import threading
import time
from pathlib import Path
from typing import Any
from urllib.parse import quote

from PySide6.QtCore import QObject, QPoint, QRect, Qt, QTimer, Signal
from PySide6.QtGui import QContextMenuEvent, QImage, QMouseEvent, QPainter, QPaintEvent, QRegion
from PySide6.QtWidgets import QApplication, QMenu, QWidget

from ding.errors import UserError
from ding.files import write_atomically
from petbridge import client
from petbridge.pets import bubble

RETRY_SECONDS = 2.0
PLACE_FILE = "pet-place.json"
_LOST = {"title": "petbridge", "text": "The hub is not answering."}
_SCREEN_MARGIN = 24

Scene = dict[str, Any]


class Feed(QObject):
    """Follows the hub's stream in a thread. Qt delivers the signals to the window's thread."""

    played = Signal(object, QImage)
    lost = Signal()

    def follow(self) -> None:
        revision, sheet = "", QImage()
        while True:
            with contextlib.suppress(UserError):
                for _, scene, _ in client.stream("/pet/stream"):
                    if scene["pet"]["revision"] != revision:
                        with client.request("GET", "/pet/sheet") as response:
                            sheet = QImage.fromData(response.read())
                        revision = scene["pet"]["revision"]
                    self.played.emit(scene, sheet)
            self.lost.emit()
            time.sleep(RETRY_SECONDS)


class Overlay(QWidget):
    def __init__(self, place_file: Path, size: int) -> None:
        kind = Qt.WindowType
        super().__init__(
            None,
            kind.Tool
            | kind.FramelessWindowHint
            | kind.WindowStaysOnTopHint
            | kind.WindowDoesNotAcceptFocus
            | kind.NoDropShadowWindowHint,
        )
        self.setAttribute(Qt.WidgetAttribute.WA_TranslucentBackground)
        self.setAttribute(Qt.WidgetAttribute.WA_ShowWithoutActivating)
        self.setAttribute(Qt.WidgetAttribute.WA_MacAlwaysShowToolWindow)
        self.setWindowTitle("petbridge pet")
        width, height = max(size, bubble.WIDTH), size * 208 // 192
        self.setFixedSize(width, bubble.HEIGHT + height)
        self._body = QRect((width - size) // 2, bubble.HEIGHT, size, height)
        self._place_file = place_file
        self._scene: Scene = {}
        self._sheet = QImage()
        self._connected = False
        self._step = 0
        self._pressed_at: QPoint | None = None
        self._grip = QPoint()
        self._pressed_on: str | None = None
        self._dragged = False
        self._timer = QTimer(self, singleShot=True)
        self._timer.timeout.connect(self._advance)
        self.move(self._place())

    def play(self, scene: Scene, sheet: QImage) -> None:
        restart = not self._connected or scene["track"] != self._scene["track"]
        self._scene, self._connected = scene, True
        self._sheet = sheet.convertToFormat(QImage.Format.Format_ARGB32_Premultiplied)
        if restart:
            self._show_step(0)
        self._reshape()
        self.show()

    def lose_hub(self) -> None:
        if self._connected:
            self._connected = False
            self._timer.stop()
            self._scene |= {"state": "idle", "bubble": _LOST, "notification": None, "more": 0}
            self._reshape()

    def paintEvent(self, event: QPaintEvent) -> None:
        grid = self._scene["pet"]["grid"]
        row, column = divmod(self._scene["track"]["frames"][self._step][0], grid["columns"])
        width, height = self._sheet.width() // grid["columns"], self._sheet.height() // grid["rows"]
        cell = self._sheet.copy(column * width, row * height, width, height)
        ratio = self.devicePixelRatio()
        cell = cell.scaled(
            self._body.size() * ratio,
            Qt.AspectRatioMode.KeepAspectRatio,
            Qt.TransformationMode.SmoothTransformation,
        )
        cell.setDevicePixelRatio(ratio)
        with QPainter(self) as painter:
            if self._scene["bubble"]:
                bubble.paint(painter, self._scene, self.width())
            painter.setOpacity(1 if self._connected else 0.45)
            painter.drawImage(self._body.topLeft(), cell)

    def mousePressEvent(self, event: QMouseEvent) -> None:
        if event.button() == Qt.MouseButton.LeftButton:
            self._pressed_at, self._dragged = event.globalPosition().toPoint(), False
            self._grip = self._pressed_at - self.pos()
            self._pressed_on = self._scene["notification"]

    def mouseMoveEvent(self, event: QMouseEvent) -> None:
        if self._pressed_at is not None:
            pointer = event.globalPosition().toPoint()
            travelled = (pointer - self._pressed_at).manhattanLength()
            self._dragged |= travelled >= QApplication.startDragDistance()
            if self._dragged:
                self.move(pointer - self._grip)

    def mouseReleaseEvent(self, event: QMouseEvent) -> None:
        if self._pressed_at is None:
            return
        self._pressed_at = None
        if self._dragged:
            place = {"version": 1, "x": self.x(), "y": self.y()}
            write_atomically(self._place_file, json.dumps(place).encode())
        elif self._pressed_on:
            with contextlib.suppress(UserError):
                client.call("POST", f"/notifications/{quote(self._pressed_on, '')}/ack", timeout=2)

    def contextMenuEvent(self, event: QContextMenuEvent) -> None:
        menu = QMenu(self)
        menu.addAction("Close the pet", QApplication.quit)
        menu.exec(event.globalPos())

    def _advance(self) -> None:
        track = self._scene["track"]
        self._show_step(self._step + 1 if self._step + 1 < len(track["frames"]) else track["loop"])

    def _show_step(self, step: int) -> None:
        self._step = step
        self._timer.start(self._scene["track"]["frames"][step][1])
        self.update(self._body)

    def _reshape(self) -> None:
        """Mask the window, so that clicks outside the pet and its bubble reach what is below."""
        shape = QRegion(self._body)
        if self._scene["bubble"]:
            shape += bubble.bounds(self._scene, self.width())
        self.setMask(shape)
        self.update()

    def _place(self) -> QPoint:
        """Returns the saved position, or the bottom right corner if that is not on any screen."""
        with contextlib.suppress(OSError, ValueError, LookupError, TypeError, OverflowError):
            saved = json.loads(self._place_file.read_bytes())
            place = QPoint(saved["x"], saved["y"])
            if QApplication.screenAt(place + self._body.center()):
                return place
        corner = QApplication.primaryScreen().availableGeometry().bottomRight()
        return corner - QPoint(self.width() + _SCREEN_MARGIN, self.height() + _SCREEN_MARGIN)


def run_overlay(home: Path, size: int) -> None:
    # If there is no hub, fail here with a clear message, before a window opens.
    client.call("GET", "/pet/scene")
    if sys.platform == "linux":
        _choose_platform()
    # Qt's loop never returns to Python to raise KeyboardInterrupt.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    application = QApplication(["petbridge"])
    overlay, feed = Overlay(home / PLACE_FILE, size), Feed()
    feed.played.connect(overlay.play)
    feed.lost.connect(overlay.lose_hub)
    threading.Thread(target=feed.follow, daemon=True).start()
    application.exec()


def _choose_platform() -> None:
    if os.environ.get("DISPLAY"):
        # On Wayland a window cannot place itself or stay on top, so prefer XWayland.
        os.environ.setdefault("QT_QPA_PLATFORM", "xcb;wayland")
    elif not (os.environ.get("WAYLAND_DISPLAY") or os.environ.get("QT_QPA_PLATFORM")):
        raise UserError("There is no desktop here: DISPLAY is not set. Try the hub's page /pet.")
