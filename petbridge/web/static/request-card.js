// One request: who asks, what, and the means to answer.

import { choicesForm, verdictForm } from "./answers.js";
import { post } from "./api.js";
import { h, prose, redraw, setText } from "./dom.js";
import { typed } from "./draft.js";
import { markdown } from "./markdown.js";
import { project } from "./model.js";
import { go } from "./place.js";
import { age } from "./time.js";
import { toastError } from "./toast.js";

// The hub replies once the agent has the answer.
const CARRY_MS = 60_000;
const ASKS = {
  permission: "asks for permission",
  question: "has a question",
  plan: "has a plan",
  menu: "shows a menu",
};

export class RequestCard {
  closed = false;
  #outcome = "";
  #sending = false;
  #body = h("fieldset");
  #ending = h("b", { role: "status" });

  constructor(id, { dismissed, answered }) {
    this.id = id;
    this.answered = answered;
    this.element = h(
      "article.card.request",
      { "data-id": id, tabindex: "-1" },
      this.#body,
      // It covers the card, which so keeps its size.
      h("div.ending", {}, this.#ending, h("button.quiet", { click: dismissed }, "Dismiss")),
    );
  }

  show(request, { agents, operator, link }) {
    const agent = agents.get(request.agent);
    this.request = request;
    // It is back: its answer did not reach the agent, or the hub has restarted.
    if (this.closed) this.#outcome = "";
    this.#setClosed(false);
    this.#body.disabled = link !== "live";
    const { kind, tool, cwd, detail, questions, answerable, where } = request;
    redraw(this.#body, [operator, kind, tool, cwd, detail, questions, answerable, where], () => [
      heading(request, agent),
      detail && (kind === "plan" ? h("div.plan", {}, markdown(detail)) : asked(detail)),
      kind === "permission" && cwd && h("p.folder", {}, "in ", h("code", {}, cwd)),
      operator && answerable ? this.#form(request) : elsewhere(request, agent, operator),
    ]);
  }

  close() {
    this.#setClosed(true);
  }

  #setClosed(closed) {
    this.closed = this.#body.inert = closed;
    this.element.classList.toggle("closed", closed);
    const outcome = this.#outcome || (this.#sending ? "Sending…" : endingOf(this.request));
    setText(this.#ending, closed ? outcome : "");
  }

  #form(request) {
    const form = request.questions?.length ? choicesForm : verdictForm;
    return form(request, (answer, outcome) => this.#send(answer, outcome));
  }

  async #send(answer, outcome) {
    if (this.#sending) return;
    this.#sending = true;
    this.element.ariaBusy = "true";
    try {
      await post(`requests/${this.id}`, { ...answer, surface: "dashboard" }, CARRY_MS);
      this.#outcome = outcome;
      for (const key of typed.keys()) if (key.startsWith(`answer.${this.id}`)) typed.forget(key);
      this.answered();
    } catch (error) {
      toastError(error);
    }
    this.#sending = false;
    this.#setClosed(this.closed);
    this.element.ariaBusy = "false";
  }
}

function endingOf({ name, verdict, surface }) {
  const how = { allow: "allowed", deny: "denied" }[verdict] ?? "answered";
  return `No longer waiting: ${name} ${verdict ? `was ${how} from ${surface}` : "has moved on"}`;
}

/** All of it is shown, as the hub wrote it. Only the colours tell a command from its description. */
function asked(detail) {
  const part = (text) => {
    const kind = { old_string: "removed", new_string: "added", description: "described" }[/^(\w+): /.exec(text)?.[1]];
    return kind ? h(`span.${kind}`, {}, text) : text;
  };
  return h("pre", {}, ...detail.split(/^(?=(?:old_string|new_string|replace_all|description|timeout): )/m).map(part));
}

function heading({ kind, name, source, tool, time }, agent) {
  const asks = kind === "permission" && tool ? ["asks to use ", h("b", {}, tool)] : [ASKS[kind]];
  const origin = [project(agent?.project || agent?.workspace || ""), source].filter((part) => part && part !== name);
  if (agent?.key.startsWith("fleet:")) origin.push(agent.host);
  const click = () => agent && go({ agent: agent.key });
  return h(
    "header",
    { click },
    h("span.glyph", { "data-state": "waiting" }),
    h("h2", {}, h("bdi", {}, name ?? "An agent"), h("span", {}, " ", ...asks)),
    h("span.origin", {}, origin.join(" · ")),
    age(time),
  );
}

/** Where to go with a request that cannot be answered on its card. */
function elsewhere({ questions = [], where }, agent, operator) {
  const words = operator
    ? where || "Answer it in the agent's own terminal."
    : "To see what it asks and to answer, sign in with `petbridge open`.";
  const click = () => go({ agent: agent.key, tab: "screen" });
  return h(
    "div.answer",
    {},
    ...questions.map(({ text }) => h("p.asked", {}, text)),
    h(
      "div.actions",
      {},
      h("span.note", {}, ...prose(words)),
      operator && agent?.session && h("button", { click }, "Screen"),
    ),
  );
}
