"""Runs under MicroPython: the console of a UIFlow2 board, as far as mpremote uses it."""

import os
import sys

BANNER = b"raw REPL; CTRL-B to exit\r\n>"
PASTE_WINDOW = b"R\x01\xff\x7f"
say = sys.stdout.buffer.write
scope, code = {}, bytearray()
while byte := sys.stdin.buffer.read(1):
    if byte == b"\x01":
        say(PASTE_WINDOW if code == b"\x05A" else BANNER)
        code = bytearray()
    elif byte == b"\x04" and not code:
        # After a soft reset, a fresh board runs its start menu and never offers the raw REPL.
        say(b"OK\r\nMPY: soft reboot\r\n" + (BANNER if "nvs" in os.listdir() else b""))
    elif byte == b"\x04":
        say(b"\x04")
        try:
            exec(bytes(code).decode(), scope)
            say(b"\x04\x04>")
        except Exception as error:
            say(b"\x04")
            sys.print_exception(error, sys.stdout)
            say(b"\x04>")
        code = bytearray()
    else:
        code.extend(byte)
