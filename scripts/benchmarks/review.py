"""Checkpoints beside `git status`, their size, a long diff on the page, and what a landing adds.

scripts/bench review [checkpoints|size|landings|long_diff]...
"""

import contextlib
import statistics
import sys
import time
from pathlib import Path

import trio

from petbridge.work import pruning
from petbridge.work.checkpoints import Store
from scripts.benchmarks.worktrees import make_repository
from tests.support.browser import PHONE, chromium, strict_page
from tests.support.delegation import git
from tests.support.machine import Machine
from tests.support.shop import Shop
from tests.support.small_claude import SmallClaude
from tests.support.waiting import wait_until
from tests.support.worktrees import write

ROUNDS = 7


def show(what, figures, unit="s"):
    spread = f"{min(figures):.2f} to {max(figures):.2f}"
    print(f"| {what} | {statistics.median(figures):.2f} {unit} | {spread} |", flush=True)


@contextlib.contextmanager
def timing(figures):
    started = time.perf_counter()
    yield
    figures.append(time.perf_counter() - started)


def edit(top, count, serial):
    for number in range(count):
        with (top / f"d{number}/f{number * 100 + serial % 100}").open("a") as file:
            print(serial, file=file)


async def checkpoints(machine):
    make_repository(top := machine.project, 100_000)
    # Git reads again any file that is as new as its index.
    await trio.sleep(1)
    git(top, "status")
    store, first, ours, gits = await Store.open(machine.state, str(top), str(top)), [], [], []
    with timing(first):
        await store.take()
    for serial in range(ROUNDS):
        edit(top, 10, serial)
        with timing(ours):
            await store.take()
        with timing(gits):
            git(top, "status", "--short")
    show("100,000 files: the first checkpoint", first)
    show("100,000 files, 10 changed: a checkpoint", ours)
    show("100,000 files, 10 changed: `git status`", gits)


async def size(machine):
    make_repository(top := machine.project, 5000)
    store = await Store.open(machine.state, str(top), str(top))
    before = (await store.take()).checkpoint
    for serial in range(1000):
        edit(top, 3, serial)
        after = (await store.take()).checkpoint
        await store.adopt(before, after)
        before = after
    megabytes = pruning.size_of_all(machine.state) / 1e6
    show("1,000 turns of 3 small edits, before any packing", [megabytes], "MB")


def large_shop(machine):
    shop = Shop(machine, SmallClaude(machine))
    write(shop.top, {f"d{n // 100}/f{n}": f"file {n}\n" * 20 for n in range(5000)})
    shop.git("add", "--all")
    shop.git("commit", "--message=more")
    return shop


def landings(machine):
    shop, added, in_the_hub, warned = large_shop(machine), [], [], []
    shop.run("project", "--check", "true")
    folders = [shop.start(f"a{number}") for number in range(10)]
    for number in range(10):
        shop.turn(f"a{number}", f"echo {number} > d0/f0")
    for serial in range(ROUNDS):
        shop.turn("a0", f"echo {serial} >> d1/f100")
        with timing(warned):
            wait_until(lambda: (shop.agent("a0")["changes"] or {}).get("added") == serial + 2)  # noqa: B023
    for serial in range(ROUNDS):
        edit(folders[0], 3, serial)
        time.sleep(2)
        with timing(added):
            shop.run("land", "a0")
        edit(folders[0], 3, serial)
        time.sleep(2)
        with timing(in_the_hub):
            news = shop.hub.post("/agents/a0/land", {})
            while not news["done"]:
                news = shop.hub.get("/agents/a0/landing", after=news["count"])
        assert news["step"] == "landed", news
    show("5,000 files, 10 agents: from a turn's end to its warnings", warned)
    show("5,000 files: a landing by its route, with `true` for a check", in_the_hub)
    show("5,000 files: the whole `land` command", added)


def long_diff(machine):
    shop, seconds = Shop(machine, SmallClaude(machine)), []
    text = "".join(f"total = price({number}) + 1\n" for number in range(1000))
    write(Path(shop.start("api")), {f"f{number}.py": text for number in range(50)})
    with chromium() as browser, strict_page(browser, PHONE) as page:
        page.goto(shop.run("open").stdout.strip())
        page.locator(".agent").tap()
        for _ in range(ROUNDS):
            page.get_by_role("tab", name="Details").tap()
            page.reload()
            (tab := page.get_by_role("tab", name="Changes")).wait_for()
            with timing(seconds):
                tab.tap()
                page.locator(".patch .added").first.wait_for()
    show("A 50,000-line diff: from the tap to its first file", seconds)


if __name__ == "__main__":
    print("| What | Median | Range |\n| --- | --- | --- |")
    for measure in (checkpoints, size, landings, long_diff):
        if measure.__name__ in sys.argv[1:] or not sys.argv[1:]:
            with contextlib.closing(Machine()) as machine:
                trio.run(measure, machine) if measure in (checkpoints, size) else measure(machine)
