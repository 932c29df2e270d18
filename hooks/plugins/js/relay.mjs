// Written by `petbridge agent add`. Hands events to petbridge's hook script, and never waits.
import { spawn } from "node:child_process";

const SCRIPT = "@SCRIPT@";
// One shell takes them a line each, so they stay in order and the last outlives the agent.
const LOOP = `while read -r source name payload; do
  [ ! -r "$0" ] || printf %s "$payload" | /bin/sh "$0" "$source" "$name"
done`;
const MAX_BACKLOG = 65536;

let shell;

function start() {
  const options = { cwd: "/", detached: true, stdio: ["pipe", "ignore", "ignore"] };
  const child = spawn("/bin/sh", ["-c", LOOP, SCRIPT], options);
  const forget = () => {
    if (shell === child) shell = undefined;
  };
  child.on("error", forget).on("exit", forget).unref();
  child.stdin.on("error", forget).unref?.();
  return child;
}

export function relay(source, name, payload) {
  try {
    shell ??= start();
    if (shell.stdin.writableLength < MAX_BACKLOG) {
      shell.stdin.write(`${source} ${name} ${JSON.stringify(payload)}\n`);
    }
  } catch {
    // A lost event is better than a broken agent.
  }
}
