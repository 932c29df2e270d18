"""Screenshots of the dashboard, with made-up agents.

python -m scripts.dashboard_pictures           redraws the pictures in docs/images
python -m scripts.dashboard_pictures FOLDER    every view: light and dark, on a phone and a desktop
"""

import contextlib
import itertools
import random
import shutil
import sys
import tempfile
from pathlib import Path

from PIL import Image
from playwright.sync_api import expect

from petbridge.core.agents import Mail, Usage
from petbridge.core.requests import Kind, Question
from scripts.dashboard_samples import PLAN, REPLIES
from tests.support.browser import PHONE, chromium
from tests.support.staged_hub import StagedHub

IMAGES = Path(__file__).parent.parent / "docs/images"
DESKTOP = {"viewport": {"width": 1280, "height": 800}}
# The fragment that leads to each view.
VIEWS = {
    "list": "",
    **{tab: f"agent=hook:checkout&tab={tab}" for tab in ("chat", "screen", "changes", "details")},
    "start": "start",
}
QUESTIONS = (
    Question("Which store?", ("Postgres", "SQLite"), descriptions=("As in production", "One file")),
    Question("Which checks should run?", ("Unit tests", "Types", "End to end"), multiple=True),
)
# Name, program, state, minutes in it, what it says, and what else is known of it.
CAST = [
    ("checkout", "claude-code", "waiting", 0.4, "asks to use Bash",
     {"usage": Usage(46, 31), "session": "checkout", "workspace": "~/code/storefront"}),
    ("search-index", "codex", "error", 7, "hit a usage limit",
     {"usage": Usage(58, 100), "tool": "Bash"}),
    ("docs-site", "gemini", "done", 3, "finished", {}),
    ("mobile-app", "claude-code", "working", 12, "Edit", {"usage": Usage(72, 31)}),
    ("billing", "codex", "working", 26, "Bash",
     {"usage": Usage(23, 64), "host": "buildbox", "key": "fleet:ssh:buildbox:hook:billing"}),
    ("reviewer", "opencode", "idle", 48, "",
     {"session": "reviewer", "workspace": "~/code/storefront", "mail": Mail("rev", "busy", 2)}),
]  # fmt: skip
HEALTH = {
    "sinks": [{"name": "ntfy", "depth": 0}, {"name": "desktop", "depth": 0}],
    "devices": [{"port": "/dev/ttyACM0", "connected": True}],
    "fleet": {"connected": True, "hosts": [{"host": "buildbox", "online": True}]},
}


def populate(hub, *, every_request):
    dice = random.Random(7)
    for name, source, state, minutes, message, known in CAST:
        known = {"source": source, "workspace": f"~/code/{name}"} | known
        earlier = dice.uniform(130, 230)
        while earlier > minutes:
            pause = dice.choice(["done", "done", "idle", "waiting"])
            for was, lasts in (("working", dice.uniform(15, 45)), (pause, dice.uniform(2, 18))):
                if earlier > minutes + 2:
                    hub.observe(name, was, minutes_ago=earlier, quiet=True, **known)
                earlier -= lasts / 5 if was == "waiting" else lasts
        before = "idle" if state == "working" else "working"
        hub.observe(name, before, minutes_ago=minutes + 1, quiet=True, **known)
        agent = hub.observe(name, state, minutes_ago=minutes, message=message, **known)
        if name == "checkout":
            command = "npm run migrate -- --env staging"
            hub.ask(agent, "Bash", command, cwd="~/code/storefront/db")
        if name == "docs-site" and every_request:
            hub.ask(agent, "", kind=Kind.QUESTION, questions=QUESTIONS)
            hub.ask(agent, "", PLAN, Kind.PLAN)
    hub.context.health.reporters.append(lambda: HEALTH)


def photograph(browser, hub, look, views, folder):
    """Gives the files. What only a real agent could say comes from the samples."""
    files = []
    with browser.new_context(reduced_motion="reduce", **look) as context:
        page = context.new_page()
        for route, reply in REPLIES.items():
            page.route(f"**/{route}", lambda found, _, reply=reply: found.fulfill(json=reply))
        page.goto(hub.sign_in_link())
        page.locator("#mascot[data-pet]").wait_for()
        for view in views:
            page.goto(f"{hub.url}/#{VIEWS[view]}")
            # For the view to load, and the waiting agent's notification to be raised.
            page.wait_for_timeout(1500)
            expect(page.locator('[aria-disabled="true"]')).to_have_count(0)
            size = "phone" if look.get("is_mobile") else "desktop"
            files.append(folder / f"{size}-{look['color_scheme']}-{view}.png")
            page.screenshot(path=files[-1], full_page=view == "list")
    return files


def side_by_side(files, height, gap=32):
    shots = [Image.open(file) for file in files]
    width = shots[0].width
    strip = Image.new("RGBA", ((width + gap) * len(shots) - gap, height))
    for place, shot in enumerate(shots):
        strip.paste(shot, ((width + gap) * place, 0))
    return strip


def main(browser, scratch):
    with contextlib.closing(StagedHub(scratch / "state", '[bridge]\nname = "laptop"')) as hub:
        populate(hub, every_request=bool(sys.argv[1:]))
        if sys.argv[1:]:
            for size, scheme in itertools.product((PHONE, DESKTOP), ("light", "dark")):
                photograph(browser, hub, size | {"color_scheme": scheme}, VIEWS, Path(sys.argv[1]))
            return
        sharp = {"device_scale_factor": 1.5}
        look = DESKTOP | sharp | {"color_scheme": "light"}
        (file,) = photograph(browser, hub, look, ["list"], scratch)
        shutil.copy(file, IMAGES / "dashboard.png")
        look = PHONE | sharp | {"color_scheme": "dark"}
        files = photograph(browser, hub, look, ["list", "chat", "screen", "changes"], scratch)
        height = int(PHONE["viewport"]["height"] * 1.5)
        side_by_side(files, height).save(IMAGES / "dashboard-phone.png", optimize=True)


if __name__ == "__main__":
    with chromium() as browser, tempfile.TemporaryDirectory() as scratch:
        main(browser, Path(scratch))
