"""Made-up content for the dashboard's pictures, as the routes would give it."""

import time

import msgspec

from ding.terminal.screen import Screen
from ding.terminal.styled import styled_rows
from petbridge.core.times import iso

PLAN = """# Move the docs to the new theme
1. Replace `theme.css`, and keep the old colours as variables.
2. Rebuild the search index.
3. Check **every** link."""

_PATCH = """diff --git a/src/checkout/total.ts b/src/checkout/total.ts
@@ -12,7 +12,8 @@ export function total(cart)
   const net = sum(cart.lines);
-  return net * (1 + TAX);
+  const rate = taxRate(cart.country);
+  return round(net * (1 + rate));
 }
diff --git a/db/014_tax_rates.sql b/db/014_tax_rates.sql
@@ -0,0 +1,4 @@
+CREATE TABLE tax_rates (
+  country text PRIMARY KEY,
+  rate numeric NOT NULL
+);
"""
_SCREEN = f"""\x1b[48;5;236m{"> Run the migration on staging":100}\x1b[0m

\x1b[32m●\x1b[0m \x1b[1mRead\x1b[0m(db/014_tax_rates.sql)
  \x1b[2m⎿  Read 4 lines\x1b[0m

\x1b[34m{"─" * 100}
 \x1b[1mBash command\x1b[0m

   npm run migrate -- --env staging
   \x1b[2mApply the new migration to the staging database\x1b[0m

 Do you want to proceed?
 \x1b[34m❯ 1. Yes\x1b[0m
   2. Yes, and don't ask again for \x1b[1mnpm run migrate\x1b[0m commands in this project
   3. No"""


def _screen() -> dict[str, object]:
    screen = Screen(100, 30)
    screen.feed(_SCREEN.replace("\n", "\r\n").encode())
    return {"rows": msgspec.to_builtins(styled_rows(screen)), "view": "dialog", "digest": "sample"}


def _action(line: str) -> dict[str, str]:
    tool, _, detail = line.partition(" ")
    return {"tool": tool, "detail": detail}


def _activity(title: str, action: str) -> dict[str, object]:
    return {"title": title, "action": _action(action)}


_TURNS = [
    {
        "id": "1",
        "prompt": "Charge tax by the buyer's country",
        "actions": list(map(_action, ["Edit src/checkout/total.ts", "Bash npm test"])),
        "reply": "Tax now comes from `tax_rates`.\n- Totals are rounded **once**\n- All tests pass",
        "outcome": "done",
        "updated": iso(time.time() - 300),
    },
    {"id": "2", "prompt": "Run the migration on staging", "actions": [], "outcome": "unfinished"},
]
_STOPPED = {"name": "onboarding", "source": "codex", "cwd": "~/code/app", "title": "Fix sign-up"}

# By the end of the route.
_DIFF = {"before": "1", "after": "2", "ignored": [], "notes": []}
REPLIES = {
    "turns?*": {"turns": _TURNS},
    "prompts": {"prompts": []},
    "screen": _screen(),
    "diff?*": {"diff": _DIFF | {"patch": _PATCH, "files": [{}, {}]}},
    "changes": {"turns": [{"number": 1, "changes": {"files": 2, "added": 9, "removed": 2}}]},
    "comments": {"comments": []},
    "worktrees": {"names": ["checkout"]},
    "vendors": {"vendors": [{"name": "claude-code", "title": "Claude Code", "installed": True}]},
    "resumable": {"agents": [_STOPPED | {"endedAt": iso(time.time() - 7200)}]},
    "activity": {
        "activity": {
            "hook:checkout": _activity("Tax by country", "Bash npm run migrate"),
            "hook:search-index": _activity("Rebuild the index", "Bash make reindex"),
            "hook:mobile-app": _activity("Offline mode", "Edit src/sync/queue.ts"),
        }
    },
}
