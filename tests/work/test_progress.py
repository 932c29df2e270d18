"""A program's output, for whoever follows it."""

from petbridge.work.progress import Progress


def test_a_follower_gets_each_line_once_however_the_bytes_were_split():
    progress, seen = Progress(), []
    for byte in "\x1b[31mone\x1b[0m\ntwö\r\nthree".encode():
        progress.write(bytes([byte]))
        seen += progress.since(len(seen))
    progress.write(b"")
    assert seen + progress.since(len(seen)) == ["one", "twö", "three"]
