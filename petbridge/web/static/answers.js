// The forms that answer a request. Each calls `send(answer, outcome)`.

import { moving } from "./aim.js";
import { randomId } from "./api.js";
import { h } from "./dom.js";
import { kept, typed } from "./draft.js";

const VERDICTS = {
  permission: { allow: ["Allow", "Allowed"], deny: ["Deny", "Denied"] },
  plan: { allow: ["Approve", "Approved"], deny: ["Send back", "Sent back"] },
};

const aimed = (spec, click, label) => h(spec, { type: "button", "data-aim": "true", click }, label);

/** Allow or deny. A reason goes only with a denial, so Allow is off while there is one. */
export function verdictForm({ id, kind }, send) {
  const words = VERDICTS[kind] ?? VERDICTS.permission;
  const hint = kind === "plan" ? "What should change?" : "Why not, or what to do instead";
  const reason = h("textarea", { rows: "2", placeholder: hint, "aria-label": "Reason" });
  kept(reason, `answer.${id}`);
  const decide = (verdict) => () =>
    send({ answers: [verdict], reason: reason.value.trim() }, words[verdict][1]);
  const allow = aimed("button.primary", decide("allow"), words.allow[0]);
  const addReason = h("button.quiet", { click: showReason }, "Add a reason");
  reason.hidden = kind !== "plan" && !reason.value;
  allow.disabled = reason.value.trim() !== "";
  addReason.hidden = !reason.hidden;
  reason.addEventListener("input", () => (allow.disabled = reason.value.trim() !== ""));

  function showReason() {
    moving(() => ([reason.hidden, addReason.hidden] = [false, true]));
    reason.focus();
  }

  const buttons = [aimed("button", decide("deny"), words.deny[0]), allow];
  return h("div.answer", {}, reason, h("div.actions", {}, h("span", {}, addReason), ...buttons));
}

/** Questions, or a menu. Choosing sends nothing: a slip can be put right before Answer. */
export function choicesForm({ id, kind, questions }, send) {
  const fields = questions.map((question, n) => questionField(question, `answer.${id}.${n}`));
  const answers = () => fields.map(({ chosen }) => chosen());
  const button = aimed("button.primary", () => send({ answers: answers() }, "Answered"), "Answer");
  const decline = aimed("button.quiet", () => send({ decline: true }, "Declined"), "Decline");
  const input = () => (button.disabled = answers().some((chosen) => !chosen.length));
  input();
  const actions = h("div.actions", {}, h("span", {}, kind === "question" && decline), button);
  return h("div.answer", { input }, ...fields.map(({ element }) => element), actions);
}

function questionField({ text, options, descriptions, multiple, freeText }, key) {
  const [name, type] = [randomId(8), multiple ? "checkbox" : "radio"];
  const boxes = options.map(() => h("input", { type, name }));
  const placeholder = options.length ? "Something else" : "Your answer";
  const own = h("input", { type: "text", placeholder, "aria-label": placeholder });
  const earlier = typed.get(key) ?? { words: "", ticked: [] };
  own.value = earlier.words;
  boxes.forEach((box, n) => (box.checked = Boolean(earlier.ticked[n])));
  // With one answer to give, the latest way of giving it counts.
  function input({ target }) {
    if (!multiple && target === own) for (const box of boxes) box.checked = false;
    else if (!multiple) own.value = "";
    typed.set(key, { words: own.value, ticked: boxes.map(({ checked }) => checked) });
  }
  return {
    element: h(
      "fieldset.question",
      { input },
      h("legend.asked", {}, text, multiple && h("small", {}, " Choose any")),
      ...options.map((label, n) =>
        h("label.option", {}, boxes[n], h("span", {}, label, h("small", {}, descriptions[n]))),
      ),
      freeText && own,
    ),
    chosen: () => [...options.filter((_, n) => boxes[n].checked), own.value.trim()].filter(Boolean),
  };
}
