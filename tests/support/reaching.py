"""Reaching a real agent through its channel, from a hub in the test's own process."""

from petbridge.core.requests import Answer
from tests.support.waiting import wait_until


class Reaching:
    """All that an `InnerHub` does, and more. `start_hub` is what `inner_hubs` gives."""

    def __init__(self, machine, agent, start_hub):
        self._machine, self._model, self._start_hub = machine, agent.model, start_hub
        self.restart()

    def __getattr__(self, name):
        return getattr(self._hub, name)

    def restart(self):
        self._hub = self._start_hub()

    def states(self):
        return {agent.name: agent.state for agent in self.do(self.context.board.ranked_agents)}

    def prompts(self):
        return self._model.prompts()

    def notices(self):
        return [prompt for prompt in self.prompts() if "[petbridge]" in prompt]

    def mail_arrives(self, name):
        """Send a message, and give its notice once the turn that it began is done."""
        before = len(self.notices())
        self._machine.run("msg", "send", name, "--from", "ana", "-m", "hello")
        [notice] = wait_until(lambda: self.notices()[before:], lambda: f"mail: {self.agent(name)}")
        self.wait_for(name, state="done")
        return notice

    def request(self):
        """The one open request, once it can be answered, and its content."""

        def listed():
            return self.do(lambda: list(self.context.board.requests.values()))

        wait_until(lambda: [each.answerable for each in listed()] == [True], lambda: str(listed()))
        [request] = listed()
        return request, self.do(self.context.requests.content, request.id)

    def answer(self, request, verdict="allow", **more):
        assert self.do(self.context.requests.answer, request.id, Answer(verdict, "api", **more))
        wait_until(lambda: request.id not in self.context.board.requests, "its end")
