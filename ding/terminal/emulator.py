"""The terminal that a session's program talks to."""

from typing import NamedTuple

from ding.terminal import queries
from ding.terminal.facts import Display
from ding.terminal.modes import PLAIN_PEN, Modes
from ding.terminal.output import Kind, OutputReader
from ding.terminal.reports import Reports
from ding.terminal.screen import Screen
from ding.text import visible

_BANNER_STYLE = b"\x1b[0;1;30;103m"
# These kinds draw no text, so they skip the screen. Long links make pyghostty crawl, or crash, when
# a small screen rewraps them.
_CLIENTS_ONLY = (Kind.LONG, Kind.LINK)


class FeedResult(NamedTuple):
    shown: bytes  # for clients
    replies: bytes  # for the program
    reports: list[bytes]


class Emulator:
    def __init__(self, display: Display) -> None:
        self.screen = Screen(display.cols, display.rows)
        self.modes = Modes()
        self.reports = Reports()
        self._reader = OutputReader()
        self.adopt(display)

    def adopt(self, display: Display) -> None:
        """Take a client's size, colours and keyboard support."""
        self.display = display
        self.screen.resize(display.cols, display.rows)
        queries.teach_colours(self.screen, display)

    def feed(self, data: bytes) -> FeedResult:
        shown, replies, reports = [], [], []
        for kind, piece in self._reader.feed(data):
            if kind is Kind.QUERY:
                replies.append(queries.answer(piece, self.screen, self.display))
            elif kind is Kind.REPORT:
                reports.append(piece)
            elif kind in _CLIENTS_ONLY:
                shown.append(piece)
            else:
                shown.append(self.modes.follow(piece) if kind is Kind.MODE else piece)
                self.screen.feed(shown[-1])
        return FeedResult(b"".join(shown), b"".join(replies), reports)

    def replay(self, rows: int) -> bytes:
        """Bring a terminal of `rows` rows, with default modes, to this one's state.

        What that terminal showed before scrolls up into its own scrollback.
        """
        screen, alternate = self.screen, self.modes.alternate
        if alternate is None:
            parts = [_paint_main(screen, rows), self.modes.repeat_keyboard(alternate=False)]
        else:
            with screen.main_screen(alternate) as main:
                parts = [_paint_main(main, rows), main.paint_cursor()]
            parts += [
                self.modes.repeat_keyboard(alternate=False),
                b"\x1b[?%dh%s\x1b[H\x1b[2J" % (alternate, PLAIN_PEN),
                screen.paint(),
                self.modes.repeat_keyboard(alternate=True),
            ]
        if title := screen.title:
            parts.append(b"\x1b]2;%s\x07" % title)
        return b"".join([*parts, self.modes.repeat(), screen.paint_cursor(margins=True)])

    def cover(self, text: str) -> bytes:
        """Draw `text` over a client's last row, leaving its cursor and pen as they were."""
        width = self.screen.cols - 1
        line = f" {visible(text)}"[:width].ljust(width).encode()
        parts = (b"\x1b[%dH" % self.screen.rows, PLAIN_PEN, b"\x1b[2K", _BANNER_STYLE, line)
        return b"".join([*parts, self.screen.paint_cursor()])

    def uncover(self) -> bytes:
        row = self.screen.paint_row(self.screen.rows - 1)
        return PLAIN_PEN + row + self.screen.paint_cursor()


def _paint_main(screen: Screen, rows: int) -> bytes:
    history = screen.paint_history()
    scroll_away = b"\r\n" * (rows if history else rows - 1)
    return b"\r%s%s%s\x1b[H\x1b[J%s" % (PLAIN_PEN, history, scroll_away, screen.paint())
