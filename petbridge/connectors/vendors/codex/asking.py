"""What an app-server asks a person, and the replies that it takes."""

import os
import shlex
from typing import NamedTuple

from petbridge.connectors.payload import MAX_PATH, Payload, at, items, question_of, spell_out, text
from petbridge.core.hooks import Step
from petbridge.core.requests import Answer, Content

COMMAND = "item/commandExecution/requestApproval"
FILE_CHANGE = "item/fileChange/requestApproval"
PERMISSIONS = "item/permissions/requestApproval"
ELICITATION = "mcpServer/elicitation/request"
QUESTIONS = "item/tool/requestUserInput"


class Asked(NamedTuple):
    """A parsed request. `step` and `tool` match what Codex's hook for it would report."""

    step: Step
    tool: str
    content: Content


def read(method: str, params: Payload, changes: object = None) -> Asked | None:
    """Parses a request. None if it is not for a person. `changes` come from a patch's item."""
    cwd, reason = text(params.get("cwd"), MAX_PATH), params.get("reason")

    def permission(tool: str, **asked: object) -> Asked:
        detail = spell_out({key: value for key, value in asked.items() if value})
        return Asked(Step.PERMISSION, tool, Content(detail, cwd=cwd))

    if method == COMMAND:
        return permission(
            "Bash",
            command=_unwrapped(params.get("command")),
            network=params.get("networkApprovalContext"),
            permissions=params.get("additionalPermissions"),
            description=reason,
        )
    if method == FILE_CHANGE:
        patch = "\n".join(map(_describe_change, items(changes)))
        root = params.get("grantRoot")
        return permission("apply_patch", command=patch, writable=root, description=reason)
    if method == PERMISSIONS:
        wanted = params.get("permissions")
        return permission("request_permissions", permissions=wanted, description=reason)
    if method == QUESTIONS:
        questions = tuple(map(question_of, items(params.get("questions"))))
        return Asked(Step.QUESTION, "request_user_input", Content(questions=questions))
    if method != ELICITATION:
        return None
    server, message = text(params.get("serverName")), str(params.get("message", ""))
    if tool := text(at(params, "_meta", "tool_name")):
        detail = spell_out(at(params, "_meta", "tool_params") or {})
        return Asked(Step.PERMISSION, f"mcp__{server}__{tool}", Content(detail))
    return Asked(Step.QUESTION, f"mcp__{server}", Content(message))


def reply(method: str, params: Payload, answer: Answer) -> Payload | None:
    """Builds a reply that grants no lasting rule. None if only Codex's dialog can take `answer`."""
    allowed = answer.verdict == "allow"
    if method in (COMMAND, FILE_CHANGE):
        return {"decision": "accept" if allowed else "decline"}
    if method == PERMISSIONS:
        return {"permissions": params.get("permissions") if allowed else {}, "scope": "turn"}
    if method == ELICITATION:
        if not allowed:
            return {"action": "decline"}
        # Anything else is an MCP server's own form.
        return {"action": "accept", "content": {}} if at(params, "_meta", "tool_name") else None
    ids = [at(question, "id") for question in items(params.get("questions"))]
    if not allowed:
        return {"answers": {}}
    if len(ids) != len(answer.choices):
        return None
    return {"answers": {id: {"answers": c} for id, c in zip(ids, answer.choices, strict=True)}}


def _unwrapped(command: object) -> object:
    """The command as the model wrote it, without the `sh -c` wrapper that Codex adds."""
    try:
        shell, flag, inner = shlex.split(command if isinstance(command, str) else "")
    except ValueError:
        return command
    folder, name = os.path.split(shell)
    is_shell = folder in ("/bin", "/usr/bin") and name in ("sh", "bash", "zsh")
    return inner if is_shell and flag in ("-c", "-lc") else command


def _describe_change(change: object) -> str:
    moved = f" -> {target}" if (target := at(change, "kind", "move_path")) else ""
    return f"{at(change, 'kind', 'type')} {at(change, 'path')}{moved}\n{at(change, 'diff') or ''}"
