"""One run of a program: its output goes to the screen and the clients, their keys go to it."""

import math
import os
import re
import select
from collections.abc import Callable, Mapping
from pathlib import Path

import trio

from ding.errors import UserError
from ding.session import gate, wire
from ding.session.announcer import Announcer
from ding.session.child import Child
from ding.session.clients import Client, Clients
from ding.session.digest import ScreenDigest
from ding.session.info import Exit, SessionInfo, SessionSpec, TypedPrompt
from ding.session.suspension import Resumer
from ding.session.typist import Typist
from ding.session.wire import IGNORED_AFTER
from ding.terminal.emulator import Emulator
from ding.terminal.facts import Display
from ding.terminal.modes import SYNCHRONIZED, set_mode
from ding.terminal.styled import styled_rows

# The screen is read this long after it changes, so that a burst of output is read only once.
LOOK_DELAY = 0.04
# A key that repeats, or a second tap, must not answer the dialog that the first brings up.
SWALLOW_SECONDS = 0.5
# An unfinished synchronized frame is read as it stands after this long, as terminals show it then.
FRAME_SECONDS = 2.0
_UP_OR_DOWN = re.compile(rb"(?:\x1b[\[O][AB])+")
# With this much input unread, a program gets no more replies to its terminal queries.
MAX_UNREAD_INPUT = 2 << 20
_REPLAY_FRAME = 64 << 10
_LAST_READS = 64
_CURSOR_SHOWN = 25
_ECHO_SECONDS = 0.001


class Session:
    def __init__(
        self,
        home: Path,
        spec: SessionSpec,
        env: Mapping[str, str],
        display: Display,
        clients: Clients,
        mode_changed: Callable[[str], None],
    ) -> None:
        self.spec, self._clients, self._mode_changed = spec, clients, mode_changed
        self.emulator = Emulator(display)
        self.child = Child(home, spec, env, display)
        self.announcer = Announcer(
            home, spec, clients, self._may_type, self._type_notice, self.wake
        )
        self.typist = Typist(spec, self.child, self.emulator, trio.current_time(), self._turn_began)
        self.exit: Exit | None = None
        self.restored_at: float | None = None
        self._digest = ScreenDigest(self.emulator)
        self._resumer = Resumer(self.child)
        self._banner: str | None = None
        self._swallow_until = self._counted_at = -math.inf
        self._typing = 0
        # The count of inputs that could answer a dialog, and when the last key counts as ignored.
        self._inputs, self._draws_by = 0, -math.inf
        # With two keys under way, the next output may be the response to the first alone.
        self._typed_ahead_until = -math.inf
        self._prompt, self._prompt_was_last = TypedPrompt(), False
        self._changed = trio.Event()
        self._output = trio.lowlevel.ParkingLot()
        self._published: SessionInfo | None = None

    async def run(self) -> None:
        async with trio.open_nursery() as nursery:
            nursery.start_soon(self.child.input.run)
            nursery.start_soon(self._tend)
            nursery.start_soon(self._resumer.run)
            nursery.start_soon(self.announcer.run)
            while True:
                await trio.lowlevel.wait_readable(self.child.descriptor)
                if not self._relay() and self.child.hung_up:
                    await trio.sleep(0.1)  # the program may still reopen /dev/tty
                await self._clients.keep_pace()

    def finish(self, ending: Exit) -> SessionInfo:
        """Relay the program's last output, and publish its exit to the watchers."""
        self._catch_up()
        for client in self._clients:
            client.banner = None
        self.update_banner()
        self.exit = ending
        info = self.publish()
        self.child.close()
        return info

    def publish(self) -> SessionInfo:
        """Rebuild the session's info, and send it to the watchers if it has changed."""
        hold = self._look()
        facts, spec, reports = self.typist.facts, self.spec, self.emulator.reports
        info = SessionInfo(
            name=spec.name,
            command=spec.command,
            cwd=spec.cwd,
            inbox=spec.inbox,
            root=spec.root,
            pid=self.child.pid,
            started=self.child.started,
            host_pid=os.getpid(),
            profile=facts.profile.name if facts.profile else None,
            exit=self.exit,
            report=reports.main,
            subreports=reports.others,
            view=facts.view,
            view_at=self.typist.view_since,
            mode=" ".join(self.typist.modes.values()),
            held=hold.reason if hold else self.announcer.fault,
            supervised=any(client.offer for client in self._clients),
            notices=self.announcer.ledger_changes,
            prompt=self._prompt,
            typing=self._typing,
            lapses=self._digest.lapses,
            banner=facts.banner,
            clients=len(self._clients.attached),
            restored_at=self.restored_at,
            channel=spec.channel,
            has_companion=bool(spec.launch and spec.launch.companion),
            brings_tools=bool(spec.launch and spec.launch.brings_tools),
        )
        if self._published and info.mode != self._published.mode:
            self._mode_changed(info.mode)
        if info != self._published:
            self._published = info
            self._clients.publish(info)
        return info

    async def digest(self) -> str:
        """The screen's digest as of the return, after reading all of the program's output."""
        self._catch_up()
        await self._end_of_frame()
        return self._digest.current(self.publish().view)

    async def snapshot(self) -> wire.Snapshot:
        digest, screen = await self.digest(), self.emulator.screen
        cursor = screen.cursor if screen.mode(_CURSOR_SHOWN) else None
        view = self.typist.facts.view
        occasion = (self.child.started, self.typist.view_since, self._digest.blocks(), self._inputs)
        drawn = trio.current_time() >= max(self._draws_by, self._typed_ahead_until)
        rows = styled_rows(screen)
        return wire.Snapshot(rows, screen.cols, cursor, view, digest, repr(occasion), drawn)

    def type(self, keys: bytes) -> None:
        """A person's keys."""
        if not keys:
            return
        self.child.input.write(keys)
        self._digest.lapse()
        now = trio.current_time()
        self._inputs += not _UP_OR_DOWN.fullmatch(keys)
        if now < self._draws_by:
            self._typed_ahead_until = now + IGNORED_AFTER
        self._draws_by = now + IGNORED_AFTER
        self.typist.saw_keys(keys, now)
        self._resumer.saw_keys(keys)
        if now - self._counted_at >= 1:
            self._typing, self._counted_at = self._typing + 1, now
        self._changed.set()

    async def next_output(self) -> None:
        await self._output.park()

    def type_prompt(self, id: str, text: str) -> None:
        """Types a prompt. If the gate is shut, raises UserError and types nothing."""
        facts = self.typist.facts
        if not self._may_type():
            hold = self._look()
            raise UserError(hold.reason if hold else "the screen has just changed")
        if "\n" in text and not facts.pastes:
            raise UserError("the program would take each line for a prompt of its own")
        # A last word such as @file leaves a list of completions open, which takes the submit key.
        ending = " " if text.strip() and text.split()[-1][0] in "@$/" else ""
        self._type_notice(text + ending)
        # With no input box there is no sign of a turn to wait for.
        has_box = facts.profile is not None and facts.profile.box is not None
        self._prompt, self._prompt_was_last = TypedPrompt(id, taken=not has_box), True
        self.publish()
        self._changed.set()

    def catch_echo(self) -> None:
        """Relays an immediate echo without a pass through Trio's scheduler, an echo's main cost."""
        if select.select([self.child.descriptor], [], [], _ECHO_SECONDS)[0]:
            self._relay()

    def swallows_key(self) -> bool:
        """Whether to drop a key. Under a banner a key opens the dialog, and must not answer it."""
        now = trio.current_time()
        if self._banner is None and now >= self._swallow_until:
            return False
        self._swallow_until, self.typist.facts.typed_at = now + SWALLOW_SECONDS, now
        if self._banner is not None:
            self._typing += 1
            for client in self._clients:
                client.banner = None
            self.update_banner()
            self.publish()
        return True

    def update_banner(self) -> None:
        if (text := self._clients.banner()) != self._banner and not self.exit:
            self._banner = text
            self._clients.show(self.emulator.cover(text) if text else self.emulator.uncover())
            self._changed.set()

    def follow_leader(self) -> None:
        display = self._clients.leading_display()
        if display and display != self.emulator.display and not self.exit:
            if self._banner:
                self._clients.show(self.emulator.uncover())
            self.emulator.adopt(display)
            self.child.resize(display)
            if self._banner:
                self._clients.show(self.emulator.cover(self._banner))
        self._changed.set()

    def repaint(self, client: Client) -> None:
        assert client.attachment
        picture = self.emulator.replay(client.attachment.display.rows)
        if self._banner:
            picture += self.emulator.cover(self._banner)
        client.skipped = False
        client.send(wire.Repaint())
        for start in range(0, len(picture), _REPLAY_FRAME):
            client.send(picture[start : start + _REPLAY_FRAME])

    def offered(self, offer: wire.MailOffer) -> None:
        self.typist.heard_of_turn(offer.turn)
        self.announcer.consider()
        self.wake()

    def wake(self) -> None:
        self._changed.set()

    async def _end_of_frame(self) -> None:
        """Waits for a synchronized frame to end, so that a half-drawn dialog is not seen as new."""
        screen = self.emulator.screen
        with trio.move_on_after(FRAME_SECONDS):
            while screen.mode(SYNCHRONIZED) and not self.exit:
                await self.next_output()
                self._catch_up()
            return
        self._catch_up()
        screen.feed(set_mode(SYNCHRONIZED, False))

    def _catch_up(self) -> None:
        for _ in range(_LAST_READS):
            if self.exit or not self._relay():
                break

    def _relay(self) -> bool:
        """Passes the program's output to the screen and clients. False if there was none."""
        if not (data := self.child.read()):
            return False
        # The banner comes off while the program draws, so it never scrolls away with the text.
        before = self.emulator.uncover() if self._banner else b""
        shown, replies, reports = self.emulator.feed(data)
        after = self.emulator.cover(self._banner) if self._banner else b""
        self._clients.show(before + shown + after)
        if replies and self.child.input.backlog < MAX_UNREAD_INPUT:
            self.child.input.write(replies)
        self._output.unpark_all()
        self._draws_by = -math.inf
        self.typist.saw_output(trio.current_time())
        for report in reports:
            if self.typist.saw_report(report):
                self.publish()
        self._changed.set()
        return True

    def _look(self) -> gate.Hold | None:
        if self.exit:
            return gate.Hold("the session has ended")
        now, facts = trio.current_time(), self.typist.facts
        self.typist.look(now)
        self._digest.follow(facts.view)
        facts.banner = self._banner is not None
        facts.veto = next((p.offer.veto for p in self._clients if p.offer and p.offer.veto), None)
        return gate.hold(facts, now)

    def _may_type(self) -> bool:
        """Whether it is safe to type now.

        Not while output is unread, since it may be a dialog. Relaying it triggers another attempt.
        """
        if self.child.killed or self.child.poll():
            return False
        return self._look() is None and not self._relay() and not self.child.input.backlog

    def _type_notice(self, text: str) -> None:
        self._digest.lapse()
        self.typist.type_notice(text, trio.current_time())
        self._prompt_was_last = False

    def _turn_began(self) -> None:
        if self._prompt_was_last:
            self._prompt = TypedPrompt(self._prompt.id, taken=True)
        else:
            self.announcer.notice_taken()

    async def _tend(self) -> None:
        """Rechecks the session at each change, or when a hold expires. Sets no timer when idle."""
        while True:
            await self._end_of_frame()
            self._changed = trio.Event()
            began = trio.current_time()
            self._resumer.look()
            self.announcer.consider()
            submit_at = self.typist.submit(began)
            self.publish()
            # Use the earlier time, so that a hold which expired during the attempt causes a retry.
            hold = gate.hold(self.typist.facts, began)
            with trio.move_on_at(min(submit_at, hold.until if hold else math.inf)):
                await self._changed.wait()
                await trio.sleep(LOOK_DELAY)
