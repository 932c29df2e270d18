"""The desktop pet as a real window, on a virtual X screen."""

import importlib.util
import os
import re
import signal
import subprocess

import pytest
from PIL import ImageGrab

from tests.support.pets import MAGENTA, pet_folder
from tests.support.programs import missing, need
from tests.support.waiting import PATIENCE, wait_until


@pytest.fixture
def display(machine):
    if importlib.util.find_spec("PySide6") is None:
        missing("PySide6 is not installed.")
    read, write = os.pipe()
    screen = ("-screen", "0", "800x600x24", "-nolisten", "tcp", "-noreset")
    server = machine.spawn(need("Xvfb"), "-displayfd", write, *screen, pass_fds=[write])
    os.close(write)
    with open(read) as announced:
        machine.env["DISPLAY"] = f":{announced.readline().strip()}"
    yield machine.env["DISPLAY"]
    # Killed, it would leave its socket and its lock behind.
    server.terminate()
    server.wait(PATIENCE)


def test_show_says_what_is_missing(machine, display):
    assert "No hub is running" in machine.run("pet", "show", check=False).stderr
    machine.start_hub()
    assert "no desktop" in machine.run("pet", "show", check=False, env={"DISPLAY": ""}).stderr


@pytest.mark.slow
def test_the_window_follows_the_hub_and_the_mouse(machine, hub, display):
    def run(program, *arguments):
        command = [need(program), *map(str, arguments)]
        return subprocess.run(command, env=machine.env, capture_output=True, text=True).stdout

    def show():
        process = machine.spawn("petbridge", "pet", "show")
        search = ("search", "--onlyvisible", "--name", "petbridge pet")
        return process, wait_until(lambda: run("xdotool", *search).strip(), "the window")

    def place():
        found = re.search(r"Position: (\d+),(\d+)", run("xdotool", "getwindowgeometry", window))
        return int(found[1]), int(found[2])

    def pixel(dx, dy):
        x, y = place()
        return ImageGrab.grab(xdisplay=display).getpixel((x + dx, y + dy))

    body, bubble, black = (130, 190), (130, 92), (0, 0, 0)
    overlay, window = show()
    properties = run("xprop", "-id", window)
    assert "_NET_WM_STATE_ABOVE" in properties
    assert re.search(r"_MOTIF_WM_HINTS.* = \w+, \w+, 0x0,", properties), "it has decorations"
    assert "Depth: 32" in run("xwininfo", "-id", window), "it has no alpha channel"
    wait_until(lambda: pixel(*body) != black, "the pet")
    assert pixel(*bubble) == black

    machine.run("pet", "use", pet_folder(machine.project / "moth"))
    wait_until(lambda: pixel(*body) == MAGENTA, "the other pet")

    hub.post("/events", {"source": "codex", "status": "completed", "message": "Tests pass"})
    wait_until(lambda: pixel(*bubble) != black, "the bubble")
    x, y = place()
    grip = (x + body[0], y + body[1])
    run("xdotool", "mousemove", *grip, "mousedown", 1)
    run("xdotool", "mousemove", grip[0] - 300, grip[1] - 200, "mouseup", 1)
    wait_until(lambda: place() == (x - 300, y - 200), "the drag")
    wait_until((machine.state / "pet-place.json").exists)
    assert len(hub.unread()) == 1

    run("xdotool", "click", 1)
    wait_until(lambda: not hub.unread() and pixel(*bubble) == black, "the acknowledgement")

    hub.stop()
    wait_until(lambda: pixel(*bubble) != black, "word of the lost hub")
    machine.start_hub()
    wait_until(lambda: pixel(*bubble) == black and pixel(*body) == MAGENTA, "the hub's return")

    overlay.send_signal(signal.SIGINT)
    overlay.wait(PATIENCE)
    _, window = show()
    assert place() == (x - 300, y - 200)
