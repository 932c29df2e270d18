"""Copilot CLI as a worker. Over ACP it ends a failed turn like any other."""

from pathlib import Path

import trio

from petbridge.connectors import registry
from petbridge.connectors.payload import text
from petbridge.connectors.workers.acp import Acp
from petbridge.connectors.workers.driver import MAX_TEXT
from petbridge.connectors.workers.types import Failed
from petbridge.flow.backoff import Backoff

# How long to wait for Copilot's log, which it writes a moment after it has answered.
_LOG_SECONDS = 3


class CopilotAcp(Acp):
    async def turn(self, prompt: str) -> None:
        await super().turn(prompt)
        if self.last_piece.startswith("Error: ") and not await self._is_the_models_reply():
            raise Failed("worker_error", f"The worker says: {text(self.last_piece, MAX_TEXT)}")

    async def _is_the_models_reply(self) -> bool:
        """Checks Copilot's log to tell a real failure from a reply that only begins like one."""
        connector, home = registry.find("copilot"), self.worker.env.get("COPILOT_HOME")
        own = str(Path(home, "session-state", self.conversation, "events.jsonl")) if home else ""
        log, backoff = connector and connector.history(self.conversation, own), Backoff(0.02, 0.5)
        with trio.move_on_after(_LOG_SECONDS):
            while log:
                for turn in await trio.to_thread.run_sync(log.last, 1):
                    if turn.outcome == "done" and turn.reply.endswith(self.last_piece.strip()):
                        return True
                    if turn.error and turn.error in self.last_piece:
                        return False
                await trio.sleep(backoff.next())
        return False
