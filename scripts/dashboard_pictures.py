"""Screenshots of the dashboard, with made-up agents.

python -m scripts.dashboard_pictures           redraws docs/images/dashboard.png
python -m scripts.dashboard_pictures FOLDER    0, 5 and 50 agents: light, dark and on a phone
"""

import contextlib
import random
import sys
import tempfile
from pathlib import Path

from petbridge.core.agents import Mail, Usage
from tests.support.browser import chromium
from tests.support.staged_hub import StagedHub

README_PICTURE = Path(__file__).parent.parent / "docs/images/dashboard.png"
LOOKS = {
    "light": {"viewport": {"width": 1280, "height": 800}, "color_scheme": "light"},
    "dark": {"viewport": {"width": 1280, "height": 800}, "color_scheme": "dark"},
    "phone": {"viewport": {"width": 375, "height": 740}, "is_mobile": True, "has_touch": True},
}
# Name, program, state, minutes in it, what it says, and what else is known of it.
CAST = [
    ("checkout", "claude-code", "waiting", 0.4, "Needs permission for Bash",
     {"usage": Usage(46, 31), "session": "checkout", "workspace": "~/code/storefront"}),
    ("search-index", "codex", "error", 7, "Hit its usage limit", {"usage": Usage(58, 100)}),
    ("docs-site", "gemini", "done", 3, "Finished its turn", {}),
    ("mobile-app", "claude-code", "working", 12, "Edit", {"usage": Usage(72, 31)}),
    ("billing", "codex", "working", 26, "Bash",
     {"usage": Usage(23, 64), "host": "buildbox", "key": "fleet:buildbox/hook:billing"}),
    ("reviewer", "opencode", "idle", 48, "",
     {"session": "reviewer", "workspace": "~/code/storefront", "mail": Mail("rev", "busy", 2)}),
]  # fmt: skip
HEALTH = {
    "sinks": [{"name": "ntfy", "depth": 0}, {"name": "desktop", "depth": 0}],
    "devices": [{"port": "/dev/ttyACM0", "connected": True}],
    "fleet": {"connected": True, "hosts": [{"host": "buildbox", "online": True}]},
}


def extras(dice):
    for area in ("auth", "cart", "data", "feed", "geo", "mail", "pay", "sync", "video"):
        for part in ("api", "web", "jobs", "sdk", "migration-to-the-new-schema"):
            state = dice.choice(["working"] * 6 + ["idle"] * 3 + ["done", "waiting", "unreachable"])
            source = dice.choice(["codex", "claude-code", "gemini"])
            yield f"{area}-{part}", source, state, dice.uniform(1, 60), "", {}


def populate(hub, count):
    dice = random.Random(7)
    for name, source, state, minutes, message, known in [*CAST, *extras(dice)][:count]:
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
            hub.ask(agent, "Bash", "npm run migrate -- --env staging && npm test -- checkout")
    if count:
        hub.context.health.reporters.append(lambda: HEALTH)


def photograph(browser, count, pictures):
    with (
        tempfile.TemporaryDirectory() as home,
        contextlib.closing(StagedHub(Path(home), '[bridge]\nname = "laptop"')) as hub,
    ):
        populate(hub, count)
        for path, look in pictures.items():
            with browser.new_context(reduced_motion="reduce", **look) as context:
                page = context.new_page()
                page.goto(hub.sign_in_link())
                page.locator("#mascot[data-pet]").wait_for()
                # For the buttons to arm, and the waiting agent's notification to be raised.
                page.wait_for_timeout(2000)
                page.screenshot(path=path, full_page=True)
                print(path)


if __name__ == "__main__":
    with chromium() as browser:
        for count in (0, 5, 50) if sys.argv[1:] else ():
            paths = {Path(sys.argv[1], f"{count}-{name}.png"): LOOKS[name] for name in LOOKS}
            photograph(browser, count, paths)
        if not sys.argv[1:]:
            sharp = LOOKS["light"] | {"device_scale_factor": 1.5}
            photograph(browser, len(CAST), {README_PICTURE: sharp})
