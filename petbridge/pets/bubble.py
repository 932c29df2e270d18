"""Drawing the overlay's speech bubble. Its text is painted, so it is never taken for markup."""

from typing import Any

from PySide6.QtCore import QPoint, QRect, QRectF, Qt
from PySide6.QtGui import QColor, QFont, QFontMetrics, QPainter, QPainterPath, QPolygonF

WIDTH = 260
HEIGHT = 104

_PADDING = 10
_TAIL = 7
_LINES = 3
_WRAPPED = Qt.TextFlag.TextWordWrap
_PAPER, _INK = QColor("#fffdf9"), QColor("#26211c")
_COLOURS = {"waiting": "#a85d00", "error": "#c2352b", "done": "#1f7a4a", "working": "#2563c9"}
_PLAIN = "#6f675e"


def bounds(scene: dict[str, Any], window_width: int) -> QRect:
    """The bubble's rectangle: just large enough for its text, and directly above the pet."""
    room = QRect(0, 0, WIDTH - 2 * _PADDING, HEIGHT)
    metrics = QFontMetrics(_font())
    text = metrics.boundingRect(room, _WRAPPED, scene["bubble"]["text"])
    title = QFontMetrics(_font(bold=True)).horizontalAdvance(_title(scene))
    width = min(max(text.width(), title) + 2, room.width()) + 2 * _PADDING
    height = metrics.height() + min(text.height(), _LINES * metrics.height())
    height = min(height + 2 * _PADDING + _TAIL, HEIGHT)
    return QRect((window_width - width) // 2, HEIGHT - height, width, height)


def paint(painter: QPainter, scene: dict[str, Any], window_width: int) -> None:
    colour = QColor(_COLOURS.get(scene["state"], _PLAIN))
    box = bounds(scene, window_width).adjusted(0, 0, 0, -_TAIL)
    base = QPoint(window_width // 2, box.bottom() - 1)
    outline, tail = QPainterPath(), QPainterPath()
    outline.addRoundedRect(QRectF(box).adjusted(0.5, 0.5, -0.5, -0.5), 10, 10)
    corners = (QPoint(-_TAIL, 0), QPoint(0, _TAIL + 1), QPoint(_TAIL, 0))
    tail.addPolygon(QPolygonF([(base + corner).toPointF() for corner in corners]))
    painter.setRenderHint(QPainter.RenderHint.Antialiasing)
    painter.setPen(colour)
    painter.setBrush(_PAPER)
    painter.drawPath(outline.united(tail))

    inside = box.adjusted(_PADDING, _PADDING, -_PADDING, -_PADDING)
    painter.setFont(_font(bold=True))
    metrics = painter.fontMetrics()
    title = metrics.elidedText(_title(scene), Qt.TextElideMode.ElideMiddle, inside.width())
    painter.drawText(inside, 0, title)
    painter.setFont(_font())
    painter.setPen(_INK)
    painter.drawText(inside.adjusted(0, metrics.height(), 0, 0), _WRAPPED, scene["bubble"]["text"])


def _title(scene: dict[str, Any]) -> str:
    more = f"  +{scene['more']}" if scene["more"] else ""
    return f"{scene['bubble']['title']}{more}"


def _font(*, bold: bool = False) -> QFont:
    font = QFont()
    font.setPixelSize(13)
    font.setBold(bold)
    return font
