"""As much of MicroPython's `framebuf` as the firmware uses, for CPython."""

GS4_HMSB = 2
_DIGITS = "0123456789abcdef"


class FrameBuffer:
    """Two pixels a byte, the left one high: so a row in hexadecimal has a digit for each pixel."""

    def __init__(self, buffer, width, height, format):
        assert format == GS4_HMSB
        self._buffer, self._width, self._height = buffer, width, height
        self._stride = (width + 1) // 2

    def fill_rect(self, x, y, width, height, colour):
        for row in range(max(y, 0), min(y + height, self._height)):
            self._paste(_DIGITS[colour] * width, x, row, None)

    def blit(self, source, x, y, key, palette=None):
        colours = palette._row(0) if palette else ""
        recolour = str.maketrans(_DIGITS[: len(colours)], colours)
        for row in range(max(y, 0), min(y + source._height, self._height)):
            digits = source._row(row - y)[: source._width].translate(recolour)
            self._paste(digits, x, row, _DIGITS[key])

    def _row(self, y):
        return self._buffer[y * self._stride : (y + 1) * self._stride].hex()

    def _paste(self, digits, x, y, clear):
        left, right = max(x, 0), min(x + len(digits), self._width)
        if left < right:
            row = self._row(y)
            pairs = zip(digits[left - x : right - x], row[left:right], strict=True)
            merged = "".join([under if over == clear else over for over, under in pairs])
            at = y * self._stride
            self._buffer[at : at + self._stride] = bytes.fromhex(row[:left] + merged + row[right:])
