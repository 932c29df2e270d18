"""A person who lists and answers requests, through whichever hub has the machine's socket."""

import httpx

from tests.support.waiting import PATIENCE, wait_until


class Person:
    def __init__(self, machine):
        # No connection is kept, so it needs no closing, and outlasts any hub.
        limits = httpx.Limits(max_keepalive_connections=0)
        socket = httpx.HTTPTransport(
            uds=str(machine.state / "hub.sock"), verify=False, limits=limits
        )
        self._hub = httpx.Client(base_url="http://localhost", transport=socket, timeout=30)

    def listed(self, name=None):
        requests = self._hub.get("/requests").json()["requests"]
        return [request for request in requests if name in (None, request["name"])]

    def sees(self, kind, text="", name=None, timeout=PATIENCE):
        """The only request, once it is of that kind, says `text` and can be answered."""

        def found():
            match self.listed(name):
                case [request] if request["answerable"] and request["kind"] == kind:
                    return text in str([request["detail"], request["questions"]]) and request

        return wait_until(found, lambda: f"{kind} {text!r} in {self.listed()}", timeout=timeout)

    def sees_none(self):
        wait_until(lambda: not self.listed(), lambda: f"no request in {self.listed()}")

    def tries(self, request, *answers, **more):
        """The status of the reply."""
        return self._post(request, answers, more).status_code

    def answers(self, request, *answers, **more):
        reply = self._post(request, answers, more)
        assert reply.is_success, reply.text

    def _post(self, request, answers, more):
        return self._hub.post(f"/requests/{request['id']}", json={"answers": answers} | more)
