// Loaded only into an OpenCode that works on a task for petbridge. The rules that petbridge adds
// last, such as `"bash*": "ask"`, outrank all of the user's. This puts the user's denials back on
// top of them.
const ASKED = ["bash", "edit", "webfetch"];

function matches(wildcard, tool) {
  const escaped = wildcard.replace(/[.+^${}()|[\]\\]/g, "\\$&");
  return new RegExp(`^${escaped.replaceAll("*", ".*").replaceAll("?", ".")}$`).test(tool);
}

// The user's rules for a tool, with each "allow" turned into "ask". The last matching rule wins.
function rulesFor(tool, permission) {
  const rules = new Map([["*", "ask"]]);
  for (const [key, value] of Object.entries(permission)) {
    if (key === `${tool}*` || !matches(key, tool)) continue;
    const patterns = typeof value === "string" ? { "*": value } : value;
    for (const [pattern, action] of Object.entries(patterns)) {
      rules.delete(pattern);
      rules.set(pattern, action === "deny" ? "deny" : "ask");
    }
  }
  return Object.fromEntries(rules);
}

export const KeepDenials = async () => ({
  async config({ permission }) {
    for (const tool of ASKED) permission[`${tool}*`] = rulesFor(tool, permission);
  },
});
