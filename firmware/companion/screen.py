"""A 160x120 canvas of 16 colours, of which only the changes go to the glass, at twice the size."""

import framebuf

from .colours import CLEAR, INK, PALETTE

WIDTH, HEIGHT, SCALE = 160, 120, 2
# Changes are looked for in tiles, in bands of rows. A byte holds two pixels.
_ROW_BYTES, _TILE_BYTES, _BAND_ROWS = WIDTH // 2, 8, 8


def _rgb565(colour):
    value = (colour >> 8 & 0xF800) | (colour >> 5 & 0x07E0) | (colour >> 3 & 0x001F)
    return bytes((value >> 8, value & 0xFF))


def _image(pixels, width, height):
    return framebuf.FrameBuffer(pixels, width, height, framebuf.GS4_HMSB)


class Screen:
    def __init__(self, art, push):
        self._push = push
        self._art = {
            name: [(_image(*frame), frame[1]) for frame in frames] for name, frames in art.items()
        }
        self._pixels = bytearray(_ROW_BYTES * HEIGHT)
        self._canvas = _image(self._pixels, WIDTH, HEIGHT)
        self._shown = None
        # Glyphs are drawn in INK, which these palettes turn into each other colour.
        self._inks = [_image(bytearray([CLEAR << 4 | ink]), INK + 1, 1) for ink in range(16)]
        wide = [_rgb565(colour) * SCALE for colour in PALETTE]
        self._pairs = [left + right for left in wide for right in wide]

    def sprite(self, name, frame, x, y):
        self._canvas.blit(self._art[name][frame][0], x, y, CLEAR)

    def box(self, x, y, width, height, colour):
        self._canvas.fill_rect(x, y, width, height, colour)

    def card(self, x, y, width, height, colour):
        """A box with round corners."""
        for inset in range(3):
            self.box(x + 2 - inset, y + inset, width - 4 + 2 * inset, height - 2 * inset, colour)

    def text(self, text, x, y, colour, font="small"):
        """Returns the x at which it ended."""
        for glyph, width in self._glyphs(text, font):
            self._canvas.blit(glyph, x, y, CLEAR, self._inks[colour])
            x += width + 1
        return x

    def measure(self, text, font="small"):
        return sum(width + 1 for _, width in self._glyphs(text, font)) - 1

    def wrap(self, text, width):
        """Lines of small text, broken anywhere, since names have no spaces."""
        lines, used = [""], 0
        for character in text:
            advance = self.measure(character) + 1
            if used + advance > width + 1:
                lines.append("")
                used = 0
            lines[-1] += character
            used += advance
        return lines

    def flush(self):
        pixels = bytes(self._pixels)
        for top in range(0, HEIGHT, _BAND_ROWS):
            rows = range(top * _ROW_BYTES, (top + _BAND_ROWS) * _ROW_BYTES, _ROW_BYTES)
            left, right = self._changed(pixels, rows)
            if left < right:
                band = []
                for row in rows:
                    line = b"".join([self._pairs[b] for b in pixels[row + left : row + right]])
                    band += [line] * SCALE
                x, width = left * 2 * SCALE, (right - left) * 2 * SCALE
                self._push(b"".join(band), x, top * SCALE, width, _BAND_ROWS * SCALE)
        self._shown = pixels

    def _changed(self, pixels, rows):
        """The columns, in bytes, between which these rows differ from the glass."""
        shown = self._shown
        if shown is None:
            return 0, _ROW_BYTES
        left, right = _ROW_BYTES, 0
        for row in rows:
            if pixels[row : row + _ROW_BYTES] != shown[row : row + _ROW_BYTES]:
                for x in range(0, _ROW_BYTES, _TILE_BYTES):
                    at, end = row + x, row + x + _TILE_BYTES
                    if not left <= x < right and pixels[at:end] != shown[at:end]:
                        left, right = min(left, x), max(right, x + _TILE_BYTES)
        return left, right

    def _glyphs(self, text, font):
        glyphs = self._art[font]
        return [glyphs[ord(c) - 32] if " " <= c <= "~" else glyphs[-1] for c in text]
