"""The tasks that feed the model with keys and hub updates, draw it, and carry out its actions."""

import math
import os
import signal
import time
from collections.abc import Callable
from contextlib import ExitStack, suppress
from typing import Any, TypeVar

import trio

from ding.errors import UserError
from petbridge import client
from petbridge.cli import listing
from petbridge.cli.top import actions, hub, view
from petbridge.cli.top.actions import HubAction, Leave, Quit
from petbridge.cli.top.keys import Key, Keyboard
from petbridge.cli.top.model import Top
from petbridge.cli.top.terminal import STDIN, Terminal
from petbridge.client.calls import STREAM_TIMEOUT
from petbridge.flow.signals import Signal

T = TypeVar("T")

# Seconds: between frames when nothing happens, and between tries to reach a lost hub.
TICK = 1.0
# The shortest pause between two reads of the hub.
BREATHER = 0.1
# Transcripts and screens change with no event, so they are polled this often while agents work.
WORK_REFRESH = 2.0
# How long to wait after Esc for the rest of an escape sequence.
ESCAPE_SECONDS = 0.05
# A hub that takes longer to open its stream counts as lost.
OPENING_SECONDS = 5
MAX_PROMPTS_WAITING = 100


class Loop:
    def __init__(self, top: Top, terminal: Terminal) -> None:
        self._top, self._terminal = top, terminal
        self._changed, self._preview_due = Signal(), Signal()
        self._leaving: Leave | None = None
        self._watching = trio.CancelScope()
        self._prompts, self._queued = trio.open_memory_channel[HubAction](MAX_PROMPTS_WAITING)

    async def run(self) -> Leave:
        """Run until the person leaves. Actions that they have already sent are still finished."""
        async with trio.open_nursery() as self._errands:
            self._errands.start_soon(self._send_prompts)
            with self._prompts, self._watching:
                async with trio.open_nursery() as nursery:
                    tasks = (self._draw, self._keys, self._signals, self._news, self._previews)
                    for task in tasks:
                        nursery.start_soon(task)
        return self._leaving or Quit()

    def _leave(self, how: Leave) -> None:
        self._leaving = self._leaving or how
        self._watching.cancel()

    async def _draw(self) -> None:
        top, terminal = self._top, self._terminal
        while True:
            changed, now = self._changed.next(), time.time()
            try:
                terminal.show(view.draw(top, *terminal.size(), now))
                if top.bell.rings(now):
                    terminal.ring()
            except OSError:  # The terminal has hung up.
                self._leave(Quit(signal.SIGHUP))
            until_ready = top.guard.ready_at - now
            with trio.move_on_after(until_ready if 0 < until_ready < TICK else TICK):
                await changed.wait()

    async def _signals(self) -> None:
        with trio.open_signal_receiver(signal.SIGWINCH, signal.SIGTERM, signal.SIGHUP) as signals:
            async for number in signals:
                if number != signal.SIGWINCH:
                    self._leave(Quit(number))
                self._terminal.forget()
                self._changed.fire()

    async def _keys(self) -> None:
        keyboard = Keyboard()
        while True:
            with trio.move_on_after(ESCAPE_SECONDS if keyboard.is_midway else math.inf) as pause:
                await trio.lowlevel.wait_readable(STDIN)
            if pause.cancelled_caught:
                keys = keyboard.flush()
            elif data := _read(STDIN):
                keys = keyboard.feed(data)
            else:
                return self._leave(Quit())
            for key in keys:
                if self._leaving is None:
                    await self._press(key)
            self._changed.fire()

    async def _press(self, key: Key) -> None:
        top, before = self._top, self._previewed()
        if key.name == "ctrl+l":
            self._terminal.forget()
        action = top.press(key, time.time())
        if isinstance(action, Leave):
            self._leave(action)
        elif isinstance(action, actions.Prompt):
            await self._prompts.send(action)
        elif action:
            self._errands.start_soon(self._carry_out, action)
        if self._previewed() != before:
            self._preview_due.fire()

    def _previewed(self) -> tuple[str | None, bool]:
        agent = self._top.choice.agent
        return agent["key"] if agent else None, self._top.preview.prefers_screen

    async def _send_prompts(self) -> None:
        """Send prompts one at a time, so that they keep their order."""
        async for prompt in self._queued:
            await self._carry_out(prompt)

    async def _carry_out(self, errand: HubAction) -> None:
        top = self._top
        if isinstance(errand, actions.Start | actions.Resume | actions.Stop):
            top.say("One moment…", time.time())
            self._changed.fire()
        try:
            if isinstance(errand, actions.ListResumable):
                top.hear_resumable(await trio.to_thread.run_sync(hub.read_resumable))
            else:
                top.say(await trio.to_thread.run_sync(hub.carry_out, errand), time.time())
        except (UserError, OSError) as error:
            top.fail(errand, str(error), time.time())
        self._changed.fire()

    async def _news(self) -> None:
        while True:
            why = "`petbridge run` starts one."
            try:
                with suppress(client.HubDown):
                    await self._follow_hub()
            except client.HubRefused as refusal:
                why = str(refusal)
            self._top.lose_hub(why)
            self._changed.fire()
            await trio.sleep(TICK)

    async def _follow_hub(self) -> None:
        """Reread the hub as `ls` does whenever its stream has data. The data itself is ignored."""
        with ExitStack() as stack:
            opening = client.request("GET", "/stream?approver=top", timeout=OPENING_SECONDS)
            stream = (await trio.to_thread.run_sync(stack.enter_context, opening)).fileno()
            heard = time.monotonic()
            while time.monotonic() - heard < STREAM_TIMEOUT:
                news = await _ask(hub.read_news)
                self._top.hear(news, time.time())
                self._changed.fire()
                self._preview_due.fire()
                await trio.sleep(BREATHER)
                is_working = any(agent["state"] == "working" for agent in news.agents)
                is_fresh = time.monotonic() - heard < WORK_REFRESH
                with trio.move_on_after(WORK_REFRESH if is_working or is_fresh else STREAM_TIMEOUT):
                    await trio.lowlevel.wait_readable(stream)
                    if not _read(stream):
                        break
                    heard = time.monotonic()

    async def _previews(self) -> None:
        top = self._top
        while True:
            due, is_live = self._preview_due.next(), False
            if agent := top.choice.agent:
                name = listing.route_name(agent, top.choice.news.agents)
                content = await _ask(hub.read_preview, agent, name, top.preview.prefers_screen)
                top.preview.hear(content)
                is_live = content.screen is not None
                self._changed.fire()
            with trio.move_on_after(TICK if is_live else math.inf):
                await due.wait()


async def _ask(question: Callable[..., T], *arguments: Any) -> T:
    """Run a read-only hub call in a thread. It has no effects, so cancelling can abandon it."""
    return await trio.to_thread.run_sync(question, *arguments, abandon_on_cancel=True)


def _read(descriptor: int) -> bytes:
    try:
        return os.read(descriptor, 1 << 20)
    except OSError:
        return b""
