// Written by `petbridge agent add`. Hands events to petbridge's hook script, and never waits.
import { spawn } from "node:child_process";

const SCRIPT = "@SCRIPT@";
// One shell reads the events, one per line, so they stay in order and the last is sent even after
// the agent exits.
const LOOP = `while read -r source name payload; do
  [ ! -r "$0" ] || printf %s "$payload" | /bin/sh "$0" "$source" "$name"
done`;
const MAX_BACKLOG = 65536;
const PATIENCE_MS = 2000;

let shell;

function start() {
  const options = { cwd: "/", detached: true, stdio: ["pipe", "ignore", "ignore"] };
  const child = spawn("/bin/sh", ["-c", LOOP, SCRIPT], options);
  const forget = () => {
    if (shell === child) shell = undefined;
  };
  child.on("error", forget).on("exit", forget).unref();
  child.stdin.on("error", forget).on("close", forget).unref?.();
  return child;
}

export function relay(source, name, payload) {
  try {
    shell ??= start();
    const { stdin } = shell;
    if (stdin.writableLength > MAX_BACKLOG) return;
    // A write that never ends would keep the agent from exiting.
    const giveUp = setTimeout(() => stdin.destroy(), PATIENCE_MS).unref();
    stdin.write(`${source} ${name} ${JSON.stringify(payload)}\n`, () => clearTimeout(giveUp));
  } catch {
    // A lost event is better than a broken agent.
  }
}
