// Written by petbridge. The agent (Build, Plan…) and the model that OpenCode's input box shows.
// A prompt that names no agent runs as Build, whatever the box says. No call tells what a person
// has chosen there, so it is read from the labels under the box.

function* descendants(node) {
  yield node;
  for (const child of node.getChildren?.() ?? []) yield* descendants(child);
}

function labels(api) {
  const isBox = (node) => node.traits?.owner === "opencode" && node.traits.role === "prompt";
  const box = [...descendants(api.renderer.root)].find(isBox);
  const others = box ? [...descendants(box.parent)].filter((node) => node !== box) : [];
  return others.map((node) => node.plainText?.trim()).filter((text) => text && text !== "·");
}

// Returns undefined while no input box names an agent, as in shell mode or in a subagent's view.
export async function shownChoices(api) {
  const { data: agents = [] } = await api.client.app.agents();
  const [first, ...rest] = labels(api);
  const agent = agents.find(({ name }) => name.toLowerCase() === first?.toLowerCase())?.name;
  if (!agent) return undefined;
  for (const provider of api.state.provider.filter(({ name }) => rest.includes(name))) {
    const model = Object.values(provider.models).find(({ name }) => rest.includes(name));
    if (!model) continue;
    const variant = Object.keys(model.variants ?? {}).find((name) => rest.includes(name));
    return { agent, model: { providerID: provider.id, modelID: model.id }, variant };
  }
  return { agent };
}
