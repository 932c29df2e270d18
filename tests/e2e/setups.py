"""Ways in which people set an agent up that change its input box or its keys.

Starting an agent is what costs, so each set-up has several settings and goes through several
scenes. `test_setups.py` sends a message in every scene.
"""

from dataclasses import dataclass, field


@dataclass(frozen=True)
class Scene:
    name: str
    columns: int = 0  # 0 keeps the width
    keys: tuple[str, ...] = ()  # as `pty send --seq` takes them
    shows: str = ""  # on screen once the keys have had their effect
    # Why typing is held here. The message then arrives in the next scene that has no reason.
    held: str = ""


@dataclass(frozen=True)
class Setup:
    vendor: str
    scenes: tuple[Scene, ...]
    # By path in the home. A dict is merged into the file's JSON, and text is appended.
    files: dict = field(default_factory=dict)
    env: dict = field(default_factory=dict)
    arguments: tuple[str, ...] = ()


def prompt(text, key="return"):
    return (f"\x1b[200~{text}\x1b[201~", f"key:{key}")


NO_BOX = "input box is not on screen"
FOCUS = "\x1b[I"
SUBAGENT = 'TOOL: Agent {"description":"look","prompt":"HOLD","subagent_type":"general-purpose"}'
CODEX_SUBAGENT = 'TOOL: multi_agent_v1.spawn_agent {"message":"SAY: sub"}'
ENDLESS_SHELL = 'TOOL: Bash {"command":"tail -f /dev/null","run_in_background":true}'


def claude_keys(**actions):
    bindings = {key.replace("_", "+"): f"chat:{action}" for key, action in actions.items()}
    return {".claude/keybindings.json": {"bindings": [{"context": "Chat", "bindings": bindings}]}}


SETUPS = {
    "claude-code-with-suggestions-vim-and-a-status-line": Setup(
        "claude-code",
        env={"CLAUDE_CODE_ENABLE_PROMPT_SUGGESTION": "true"},
        files={
            ".claude/settings.json": {
                "editorMode": "vim",
                "theme": "light-ansi",
                "statusLine": {"type": "command", "command": "printf '❯ main\\n────\\n> 12%%'"},
            }
        },
        arguments=("--allowedTools=Bash",),
        scenes=(
            Scene("a hint under the cursor", 30, (FOCUS,), shows='Try "'),
            Scene("normal mode", 300, ("key:escape",)),
            Scene("an endless shell", 80, ("i", *prompt(ENDLESS_SHELL)), "1 shell still running"),
            Scene("a side question", 0, prompt("/btw SAY: aside"), "esc to close", held="dialog"),
            Scene("back from it", 0, ("key:escape",)),
        ),
    ),
    "claude-code-with-its-own-keys-and-no-colour": Setup(
        "claude-code",
        env={"CLAUDE_CODE_ENABLE_PROMPT_SUGGESTION": "true", "NO_COLOR": "1"},
        files=claude_keys(enter="newline", meta_enter="submit")
        | {".claude/settings.json": {"tui": "default"}},
        scenes=(
            Scene("a hint that is not dim", 80, shows='Try "'),
            Scene("a draft after the cursor", 0, ("half", "key:ctrl+a"), "half", held="draft"),
            Scene("the draft deleted", 0, ("key:ctrl+k",)),
            Scene("history search", 0, ("key:ctrl+r",), "search prompts", held=NO_BOX),
            Scene("plan mode", 0, ("key:ctrl+c", "key:shift+tab", "key:shift+tab"), "plan mode"),
        ),
    ),
    "codex-with-vim-and-its-own-keys": Setup(
        "codex",
        files={
            ".codex/config.toml": "[tui]\nvim_mode_default = true\nanimations = false\n"
            '[tui.keymap.composer]\nqueue = "ctrl-q"\n'
        },
        scenes=(
            Scene("insert mode", 30),
            Scene("a side chat", 0, prompt("/side"), "Ask a follow-up", held=NO_BOX),
            Scene("back from it", 0, ("\x1f",), "Ask Codex"),
            Scene("plan and normal mode", 300, ("key:shift+tab", "key:escape"), "NORMAL"),
        ),
    ),
    "codex-at-its-highest-effort": Setup(
        "codex",
        arguments=("-c", "model_reasoning_effort=ultra", "--no-alt-screen"),
        scenes=(
            Scene("another prompt sign", 0, prompt(CODEX_SUBAGENT), "Main [default]"),
            Scene("a subagent's box", 0, ("key:alt+right",), "• sub", held=NO_BOX),
            Scene("back from it", 0, ("key:alt+left",), "Main [default]"),
        ),
    ),
    "opencode-with-its-own-keys": Setup(
        "opencode",
        files={
            ".config/opencode/tui.json": {
                "theme": "system",
                "keybinds": {"input_submit": "ctrl+s", "input_newline": "return"},
            }
        },
        scenes=(
            Scene("the home screen", 30),
            Scene("shell mode", 0, ("!",), "Shell", held=NO_BOX),
            Scene("the plan agent and a sidebar", 300, ("key:escape", "key:tab"), "Plan"),
        ),
    ),
    "gemini-with-vim-and-its-own-keys": Setup(
        "gemini",
        files={
            ".gemini/settings.json": {"general": {"vimMode": True}},
            ".gemini/keybindings.json": '[{"command": "-input.submit", "key": "enter"}, // mine\n'
            '{"command": "input.submit", "key": "ctrl+y"}]',
        },
        scenes=(
            Scene("insert mode", 300, shows="for NORMAL"),
            Scene("shell mode", 30, ("!",), "!   Press", held=NO_BOX),
            Scene("a hint that wraps", 34, ("!", *prompt("/vim", "ctrl+y")), "Type your message"),
        ),
    ),
    "gemini-in-yolo-mode-on-the-alternate-screen": Setup(
        "gemini",
        files={".gemini/settings.json": {"ui": {"useAlternateBuffer": True}}},
        arguments=("--yolo",),
        scenes=(Scene("another prompt sign", shows="YOLO"),),
    ),
}
