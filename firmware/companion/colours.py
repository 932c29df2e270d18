"""The sixteen colours, by their place in the palette."""

PALETTE = (
    0x2E2F62, 0x1B1630, 0x4B4688, 0x8566AB, 0xF08FA0, 0xFFF5E0, 0xEBC79E, 0xF9993F,
    0xD2622F, 0x743B3B, 0xFFD94F, 0x38BDAA, 0x1F6C7C, 0x7EDD6C, 0xEE4B58, 0x93D5FF,
)  # fmt: skip
NIGHT, INK, DUSK, MAUVE, ROSE, CREAM, SAND, ORANGE = range(8)
RUST, BROWN, YELLOW, TEAL, DEEP, GREEN, RED, BLUE = range(8, 16)
# In a sprite, the colour of the sky lets what is behind it through.
CLEAR = NIGHT
