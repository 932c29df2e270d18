"""A session beside tmux, each with one client attached: bulk output, key echo and memory."""

import statistics
import subprocess
import time
from pathlib import Path

import psutil

from tests.support.machine import PETBRIDGE, Machine
from tests.support.terminal import Terminal

COLS, ROWS = 120, 40
MEGABYTES = 20
KEYS = 500
ROUNDS = 3
PLAIN = b"the quick brown fox jumps over the lazy dog, " * 2 + b"\n"
STYLED = b"".join(b"\x1b[1;38;5;%dmword%03d\x1b[0m " % (n * 19, n) for n in range(12)) + b"\n"
# The last word comes from printf, so that it is not in the command line that tmux may show.
PROGRAM = """
printf 'RE%s\n' ADY
while read file && [ "$file" ]; do cat "$file"; printf '\nEND%s\n' "${file##*/}"; done
stty raw -echo; printf 'RA%s' W; exec cat
"""


def bulk(terminal, folder, line, label):
    """Megabytes a second, until the client has drawn the last line."""
    rates = []
    for number in range(ROUNDS):
        file = folder / f"{label}{number}"
        size = file.write_bytes(line * (MEGABYTES * 10**6 // len(line)))
        terminal.received.clear()
        began = time.perf_counter()
        terminal.type(f"{file}\r".encode())
        terminal.wait_for(f"END{file.name}".encode())
        rates.append(size / 10**6 / (time.perf_counter() - began))
        file.unlink()
    return statistics.median(rates)


def echo(terminal):
    """Milliseconds from a key to its echo: the median and the 99th percentile."""
    terminal.type(b"\r")
    terminal.wait_for(b"RAW")
    times = []
    for _ in range(KEYS):
        while terminal.read(0.01):
            pass
        began = time.perf_counter()
        terminal.type(b"z")
        while b"z" not in terminal.read(5):
            pass
        times.append((time.perf_counter() - began) * 1000)
    return statistics.median(times), statistics.quantiles(times, n=100)[98]


def peak_megabytes(pid):
    """Linux keeps the peak; elsewhere this is the size now."""
    status = Path(f"/proc/{pid}/status")
    if not status.exists():
        return psutil.Process(pid).memory_info().rss / 10**6
    return int(status.read_text().partition("VmHWM:")[2].split()[0]) * 1024 / 10**6


def measure(name):
    machine = Machine()
    tmux = ["tmux", "-u", "-f", "/dev/null", "-S", str(machine.root / "tmux")]
    petbridge = [PETBRIDGE, "pty", "run", "--name", "bench", "--profile", "codex", "--"]
    command = petbridge if name == "petbridge" else [*tmux, "new-session"]
    try:
        terminal = Terminal(machine, *command, "sh", "-c", PROGRAM, cols=COLS, rows=ROWS)
        terminal.wait_for(b"READY")
        plain = bulk(terminal, machine.root, PLAIN, "plain")
        styled = bulk(terminal, machine.root, STYLED, "styled")
        median, slowest = echo(terminal)
        if name == "petbridge":
            pid = machine.json("pty", "ls")[0]["hostPid"]
        else:
            pid = int(subprocess.check_output([*tmux, "display", "-p", "#{pid}"], env=machine.env))
        memory = peak_megabytes(pid)
        print(
            f"| {name} | {plain:.0f} | {styled:.0f} | {median:.2f} | {slowest:.2f} | {memory:.1f} |"
        )
    finally:
        machine.close()


if __name__ == "__main__":
    print("| | Plain MB/s | Styled MB/s | Echo, median ms | Echo, p99 ms | Host's peak MB |")
    print("| --- | --- | --- | --- | --- | --- |")
    measure("petbridge")
    measure("tmux")
