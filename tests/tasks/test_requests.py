"""A worker's requests are in the hub's one list, and can be answered from there."""

import trio

from petbridge.core.requests import Answer, Content, Kind, Question
from petbridge.tasks.inputs import Brief, Caller
from tests.support.fake_worker import QUESTION
from tests.support.waiting import PATIENCE
from tests.support.worktrees import tasks_in


async def test_permissions_questions_and_plans_are_listed_with_their_folder(
    tasks, open_hub, nursery
):
    context = open_hub(tasks.fake("codex").fake("zcode").config)
    hub, project = tasks_in(context), str(tasks.machine.project)
    nursery.start_soon(hub.services["tasks"])

    async def until(condition):
        with trio.fail_after(PATIENCE):
            async for _ in hub.journal.changed:
                if found := condition():
                    return found
        return None

    async def answer(id, kind, content, *choices):
        [request] = await until(
            lambda: [r for r in context.board.requests.values() if r.answerable]
        )
        assert (request.agent, request.kind) == (f"task:{id}", kind)
        assert context.requests.content(request.id) == content
        assert context.requests.answer(request.id, Answer("allow", "test", choices=choices))

    for id, script in {"codex": "run_in /elsewhere; ask", "zcode": "plan"}.items():
        brief = Brief(task_id=id, worker=id, objective=script, workspace=project)
        await hub.actions.submit(brief, Caller())
    await answer("codex", Kind.PERMISSION, Content("ls\ncwd: /elsewhere", cwd="/elsewhere"))
    colour = Content(questions=(Question(QUESTION, ("red", "blue")),), cwd=project)
    await answer("codex", Kind.QUESTION, colour, ("blue",))
    await answer("zcode", Kind.PLAN, Content("The plan", cwd=project))
    await until(lambda: hub.queries.status("zcode").finished_at)
    assert '{"colour": {"answers": ["blue"]}}' in hub.queries.result("codex").output
    assert "approve" in hub.queries.result("zcode").output
    assert context.board.requests == {}
