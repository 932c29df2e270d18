"""Making other people's text safe to show, and fit to compare."""


def visible(text: str, *, keep: str = "") -> str:
    """Spell out each character that would not print as itself, such as ESC or a bidi override."""
    if text.isprintable():
        return text
    return "".join(c if c.isprintable() or c in keep else ascii(c)[1:-1] for c in text)


def shorten(text: str, limit: int) -> str:
    """One line of at most `limit` characters."""
    line = " ".join(text.split())
    return line if len(line) <= limit else line[: limit - 1] + "…"


def squeezed(text: str) -> str:
    """Removes white space and box borders, so that text compares equal however it is wrapped."""
    return "".join(text.split()).replace("│", "")
