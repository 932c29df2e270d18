"""A screen in memory. The only file that knows pyghostty."""

import contextlib
import itertools
from collections.abc import Iterator
from typing import Any

from pyghostty import Terminal, ffi, lib
from pyghostty._ffi import check
from pyghostty.core import init_sized

# A cell takes 8 bytes, written or not, so a wide screen keeps fewer lines.
SCROLLBACK_BYTES = 2 << 20
SCROLLBACK_LINES = 10_000
# A smaller screen shows nothing useful, and pyghostty has crashed on one.
MIN_COLS, MIN_ROWS = 8, 2


class Screen:
    def __init__(self, cols: int, rows: int) -> None:
        self.cols, self.rows = max(cols, MIN_COLS), max(rows, MIN_ROWS)
        self._terminal = Terminal(self.cols, self.rows, SCROLLBACK_LINES)
        self._limit(lib.GHOSTTY_TERMINAL_OPT_SCROLLBACK_MAX_BYTES, SCROLLBACK_BYTES)
        self._limit(lib.GHOSTTY_TERMINAL_OPT_KITTY_IMAGE_STORAGE_LIMIT, 0)
        self._style = init_sized("GhosttyStyle")
        self._replies: list[bytes] = []
        self._terminal.on_reply(self._replies.append)

    @property
    def _handle(self) -> Any:
        return self._terminal._t[0]

    def _limit(self, option: int, size: int) -> None:
        check(lib.ghostty_terminal_set(self._handle, option, ffi.new("size_t*", size)), "limit")

    def feed(self, data: bytes) -> bytes:
        """Takes in a program's output, and returns the terminal's replies to any queries in it."""
        self._terminal.feed(data)
        reply = b"".join(self._replies)
        self._replies.clear()
        # A program may ask for 80 or 132 columns, which does not change the pty's size.
        if b"\x1b[?" in data and self._terminal.get("cols", "uint16_t") != self.cols:
            self._terminal.resize(self.cols, self.rows)
            self._erase_cut_characters()
        return reply

    def resize(self, cols: int, rows: int) -> None:
        before = self.cols
        self.cols, self.rows = max(cols, MIN_COLS), max(rows, MIN_ROWS)
        self._terminal.resize(self.cols, self.rows)
        self._replies.clear()
        if self.cols < before:
            self._erase_cut_characters()

    def _erase_cut_characters(self) -> None:
        """Erases the half of a wide character that a resize without rewrap leaves at the edge."""
        last, (x, y) = self.cols - 1, self.cursor
        if cut := [row for row in range(self.rows) if _is_wide(self._terminal.ref(last, row))]:
            erasures = b"".join(b"\x1b[%d;%dH\x1b[X" % (row + 1, last + 1) for row in cut)
            self.feed(erasures + b"\x1b[%d;%dH" % (y + 1, x + 1))

    @property
    def cursor(self) -> tuple[int, int]:
        """The cursor's column and row, from 0."""
        x, y = self._terminal.cursor
        return x, y

    def mode(self, number: int) -> bool:
        return bool(self._terminal.mode(number))

    def text(self, *, scrollback: bool = False) -> str:
        return str(self._terminal.contents() if scrollback else self._terminal.text())

    def lines(self) -> list[str]:
        lines = self.text().split("\n")
        return lines + [""] * (self.rows - len(lines))

    def is_dim(self, x: int, y: int) -> bool:
        """Runs for each letter of a placeholder, so it avoids the slower `Terminal.style`."""
        check(lib.ghostty_grid_ref_style(self._terminal.ref(x, y), self._style), "style")
        return bool(self._style.faint)

    def paint_history(self) -> bytes:
        """The scrollback, with long lines left whole for the terminal to wrap."""
        if not (count := self._terminal.get("scrollback_rows", "size_t")):
            return b""
        return self._format((0, 0, "screen"), (self.cols - 1, count - 1, "screen"))

    def paint(self) -> bytes:
        """The visible rows, for a blank screen with its cursor at home."""
        picture = self._format((0, 0), (self.cols - 1, self.rows - 1))
        blank_rows = (y for y, line in enumerate(self.lines()) if not line)
        return picture + b"".join(map(self._paint_background, blank_rows))

    def paint_row(self, y: int) -> bytes:
        picture = self._format((0, y), (self.cols - 1, y), unwrap=False)
        return b"\x1b[%dH\x1b[0m\x1b[2K%s" % (y + 1, picture or self._paint_background(y))

    def paint_cursor(self, *, margins: bool = False) -> bytes:
        """The bytes that restore the cursor and style; with `margins`, the scroll region too."""
        extras = ("cursor", "style", "charsets")
        corner = self._format((0, 0), (0, 0))
        whole = self._format((0, 0), (0, 0), extras=extras, margins=margins)
        return whole.removeprefix(corner)

    @contextlib.contextmanager
    def main_screen(self, alternate_mode: int) -> Iterator["Screen"]:
        """Yields a copy switched to the main screen, since only the active screen can be painted.

        The copy is blank if the library cannot make one, as when a resize has cut a wide character
        on the inactive screen.
        """
        copy = Screen(self.cols, self.rows)
        data, size = ffi.new("uint8_t**"), ffi.new("size_t*")
        decoder, decoded = ffi.new("GhosttySnapshotDecoder*"), ffi.new("GhosttyTerminal*")
        with contextlib.ExitStack() as cleanup:
            cleanup.callback(copy._terminal.close)
            if lib.ghostty_snapshot_encode_alloc(self._handle, ffi.NULL, data, size):
                yield copy
                return
            cleanup.callback(lib.ghostty_free, ffi.NULL, data[0], size[0])
            check(lib.ghostty_snapshot_decoder_new_buf(ffi.NULL, decoder, data[0], size[0]), "copy")
            cleanup.callback(lib.ghostty_snapshot_decoder_free, decoder[0])
            check(lib.ghostty_snapshot_decoder_decode(decoder[0], decoded), "copy")
            cleanup.callback(lib.ghostty_terminal_free, decoded[0])
            copy._terminal._t = decoded
            copy.feed(b"\x1b[?%dl" % alternate_mode)
            yield copy

    @property
    def title(self) -> bytes:
        text = ffi.new("GhosttyString*")
        check(
            lib.ghostty_terminal_get(self._handle, lib.GHOSTTY_TERMINAL_DATA_TITLE, text), "title"
        )
        return bytes(ffi.buffer(text.ptr, text.len)) if text.len else b""

    def _format(
        self,
        start: tuple[int | str, ...],
        end: tuple[int | str, ...],
        *,
        unwrap: bool = True,
        extras: tuple[str, ...] = (),
        margins: bool = False,
    ) -> bytes:
        selection = init_sized("GhosttySelection")
        selection.start, selection.end = self._terminal.ref(*start)[0], self._terminal.ref(*end)[0]
        options = init_sized("GhosttyFormatterTerminalOptions")
        options.emit, options.unwrap = lib.GHOSTTY_FORMATTER_FORMAT_VT, unwrap
        options.selection, options.extra.scrolling_region = selection, margins
        for extra in extras:
            setattr(options.extra.screen, extra, True)
        formatter = ffi.new("GhosttyFormatter*")
        data, size = ffi.new("uint8_t**"), ffi.new("size_t*")
        check(
            lib.ghostty_formatter_terminal_new(ffi.NULL, formatter, self._handle, options[0]),
            "paint",
        )
        try:
            check(lib.ghostty_formatter_format_alloc(formatter[0], ffi.NULL, data, size), "paint")
            return bytes(ffi.buffer(data[0], size[0])) if size[0] else b""
        finally:
            lib.ghostty_free(ffi.NULL, data[0], size[0])
            lib.ghostty_formatter_free(formatter[0])

    def _paint_background(self, y: int) -> bytes:
        """Paints a row that has colour but no text, which pyghostty's formatter skips."""
        ref = self._terminal.ref(0, y)
        runs = itertools.groupby(range(self.cols), lambda x: _background(ref, x))
        parts = []
        for colour, run in runs:
            if colour:
                columns = list(run)
                parts.append(b"\x1b[%d;%dH" % (y + 1, columns[0] + 1))
                parts.append(b"\x1b[0;48;%sm%s\x1b[0m" % (colour, b" " * len(columns)))
        return b"".join(parts)


def _is_wide(ref: Any) -> bool:
    cell, width = ffi.new("GhosttyCell*"), ffi.new("int*")
    lib.ghostty_grid_ref_cell(ref, cell)
    lib.ghostty_cell_get(cell[0], lib.GHOSTTY_CELL_DATA_WIDE, width)
    return bool(width[0] == lib.GHOSTTY_CELL_WIDE_WIDE)


def _background(ref: Any, x: int) -> bytes:
    """SGR parameters for a cell that was erased in colour."""
    ref.x = x
    cell, tag = ffi.new("GhosttyCell*"), ffi.new("int*")
    lib.ghostty_grid_ref_cell(ref, cell)
    lib.ghostty_cell_get(cell[0], lib.GHOSTTY_CELL_DATA_CONTENT_TAG, tag)
    if tag[0] == lib.GHOSTTY_CELL_CONTENT_BG_COLOR_PALETTE:
        index = ffi.new("uint8_t*")
        lib.ghostty_cell_get(cell[0], lib.GHOSTTY_CELL_DATA_COLOR_PALETTE, index)
        return b"5;%d" % index[0]
    if tag[0] == lib.GHOSTTY_CELL_CONTENT_BG_COLOR_RGB:
        rgb = ffi.new("GhosttyColorRgb*")
        lib.ghostty_cell_get(cell[0], lib.GHOSTTY_CELL_DATA_COLOR_RGB, rgb)
        return b"2;%d;%d;%d" % (rgb.r, rgb.g, rgb.b)
    return b""
