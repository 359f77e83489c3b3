// The card on which a person decides one interrupt.

import { post, sessionLink } from "./api.js";
import { badge, clock, code, editable, field, fill, form, h, keyed, moment, prose, view, visible } from "./dom.js";
import { checked, object } from "./json.js";
import { input } from "./schema.js";

/** @import { Attempt, Identity, Interrupt } from "./api.js" */
/** @import { Child } from "./dom.js" */
/** @typedef {(action: string, payload?: string, reason?: string) => Promise<void>} Decide */

const TITLES = { approval: "Approval needed", question: "Question", unknown_outcome: "Outcome unknown" };
/** @type {Record<string, string>} */
const DONE = { approve: "Approved", deny: "Denied", respond: "Answered", restart: "Answered", applied: "Confirmed", not_applied: "Ruled out" };
// A card that has just slid under the pointer ignores a click that was meant for another.
const SETTLE_MS = 600;

/**
 * Makes a list of cards. Each decision is reported above it, where the focus then goes.
 * @param {Identity} me @param {() => void} [onDecided]
 */
export function cards(me, onDecided) {
  const report = h("p", { class: "report", role: "status", tabindex: -1 });
  const list = h("div", { class: "stack" });
  const show = keyed(list, (/** @type {Interrupt} */ i) => i.id, (i) => card(i, me, async (action, payload, reason) => {
    const body = object([["action", JSON.stringify(action)], ["payload", payload], ["reason", reason ? JSON.stringify(reason) : undefined]]);
    const { receipt } = await post(`v1/interrupts/${i.id}/decision`, body);
    const outcome = receipt
      ? [`${DONE[action]} `, h("code", {}, visible(i.tool)), receipt.reason ? [", and ", ...visible(receipt.reason), ". "] : ". "]
      : ["Your decision is stored, and will be judged when a worker is running. "];
    fill(report, ...outcome, location.hash !== sessionLink(i.session) && h("a", { href: sessionLink(i.session) }, "Follow the session"));
    report.focus({ preventScroll: true });
    onDecided?.();
  }));

  let settling = 0;
  let order = /** @type {string[]} */ ([]);
  list.addEventListener("submit", (event) => {
    if (!list.classList.contains("settling")) return;
    event.preventDefault();
    event.stopPropagation();
  }, { capture: true });
  return {
    element: h("section", { "aria-label": "Waiting for a person" }, report, list),
    /** @param {Interrupt[]} pending */
    update(pending) {
      if (pending.some((i, n) => (n === 0 || n < order.length) && order[n] !== i.id)) {
        list.classList.add("settling");
        clearTimeout(settling);
        settling = setTimeout(() => list.classList.remove("settling"), SETTLE_MS);
      }
      order = pending.map((i) => i.id);
      show(pending);
    },
  };
}

/** @param {Interrupt} i @param {Identity} me @param {Decide} decide */
function card(i, me, decide) {
  const facts = view(h("div", { class: "stack tight" }), describe);
  const actions = me.rights.includes("approve") ? modes(ANSWERS[i.kind](i, decide)) : h("p", { class: "quiet" }, "You can see this, but you do not have the right to approve.");
  return { element: h("article", { class: "card", "data-kind": i.kind, "aria-label": `${TITLES[i.kind]}: ${i.tool}` }, facts.element, actions), update: facts.update };
}

/** @param {Interrupt} i @returns {Child} */
function describe(i) {
  /** @param {string} name @param {...Child} value */
  const fact = (name, ...value) => h("div", {}, h("dt", {}, name), h("dd", {}, ...value));
  const needs = (i.needs ?? []).map((need) =>
    h("div", {}, `${need.quorum} of ${need.approvers?.join(", ") || "the agent's approvers"}`, need.why && [", as ", h("code", {}, visible(need.why))]));
  return [
    h("div", { class: "row spread" }, h("span", { class: "kind" }, TITLES[i.kind]), h("span", { class: "quiet" }, i.expires_at ? clock(i.expires_at, true) : "does not expire")),
    h("div", { class: "row" }, h("h2", {}, h("code", {}, visible(i.tool))), badge(i.effect)),
    i.kind === "unknown_outcome" && h("p", {}, "This call was started, and nobody knows whether it took effect. Check the other system, then say what you found."),
    i.question && prose(i.question.prompt, "lead"),
    i.preview && prose(i.preview, "lead"),
    code(i.arguments),
    i.note && h("div", { class: "warning" }, i.attempts && h("strong", {}, "What the worker saw"), prose(i.note)),
    ...(i.holds ?? []).map((hold) => h("div", { class: "warning" },
      hold.status === "unknown" ? "This may repeat an earlier call whose outcome is unknown. Resolve that first:" : "This may repeat a call that took effect before the workflow was reset:",
      code(hold.arguments))),
    h("dl", {},
      fact("Requester", i.requester || "not verified", ", ", clock(i.created_at)),
      fact("Session", h("a", { href: sessionLink(i.session) }, i.session), ` of ${i.agent}`),
      needs.length > 0 && fact("Needs", needs),
      i.kind === "approval" && fact("Approved by", i.votes?.join(", ") || "nobody yet"),
      i.attempts && [fact("Idempotency key", h("code", {}, i.key)), fact("Attempts", i.attempts.map(attempt))]),
  ];
}

/** @param {Attempt} a */
function attempt(a) {
  const end = a.ended_at ? `ended after ${Date.parse(a.ended_at) - Date.parse(a.started_at)} ms as ${a.outcome?.replaceAll("_", " ")}` : "with no end on record";
  return h("div", {}, visible(`${moment(a.started_at)} on ${a.worker}, ${end}`));
}

/** @typedef {(name: string, label: string) => HTMLElement} Switch makes a button that shows another form */
/** @typedef {Record<string, (to: Switch) => HTMLElement>} Modes the form named "first" is shown at first */

/** @param {Modes} forms */
function modes(forms) {
  const element = h("div");
  /** @type {Switch} */
  const to = (name, label) => h("button", {
    type: "button",
    onclick() {
      fill(element, forms[name](to));
      // Never a button that decides: a repeated key press must not reach it.
      /** @type {HTMLElement | null} */ (element.querySelector("textarea, input, select, [type=button]"))?.focus();
    },
  }, label);
  fill(element, forms.first(to));
  return element;
}

/** @param {string} label @param {string} kind @param {...Child} others */
const buttons = (label, kind, ...others) => h("div", { class: "row actions" }, h("button", { class: kind }, label), ...others);

/** @param {string} label @param {string} action @param {Decide} decide @param {string} [warning] */
const withReason = (label, action, decide, warning) => (/** @type {Switch} */ to) => {
  const reason = h("input", { maxlength: 2000 });
  return form(() => decide(action, undefined, reason.value), warning && h("p", {}, warning),
    field("Reason (optional)", reason, "The model reads it, and the audit record keeps it."), buttons(label, action === "applied" ? "primary" : "danger", to("first", "Back")));
};

/** @type {Record<Interrupt["kind"], (i: Interrupt, decide: Decide) => Modes>} */
const ANSWERS = {
  approval: (i, decide) => ({
    first: (to) => form(() => decide("approve"), buttons("Approve", "primary", to("edit", "Edit"), to("deny", "Deny"))),
    edit(to) {
      const text = editable(i.arguments);
      const edited = h("textarea", { class: "json", rows: Math.min(text.split("\n").length + 1, 20), spellcheck: "false", autocapitalize: "off" }, text);
      return form(async () => decide("approve", edited.value === text ? undefined : checked(edited.value)),
        field("Arguments", edited, "They are sent as you type them. An edit voids earlier approvals."), buttons("Approve as edited", "primary", to("first", "Back")));
    },
    deny: withReason("Deny the call", "deny", decide),
  }),
  question: (i, decide) => ({
    first(to) {
      const answer = input("Answer", i.question?.schema, Boolean(i.question?.schema));
      return form(async () => decide("restart", answer.value()), answer.element, buttons("Send answer", "primary", to("respond", "Supply the output"), to("deny", "Decline")));
    },
    respond(to) {
      const output = input("Output", i.output_schema, true);
      return form(async () => decide("respond", output.value()), h("p", {}, "The tool does not run again, and the model gets this as its output."),
        output.element, buttons("Send output", "primary", to("first", "Back")));
    },
    deny: withReason("Decline to answer", "deny", decide),
  }),
  unknown_outcome: (_, decide) => ({
    first: (to) => h("div", { class: "row actions" }, to("applied", "It happened"), to("not_applied", "It did not")),
    applied: withReason("Record that it happened", "applied", decide, "The call will stand as done."),
    not_applied: withReason("Record that it did not", "not_applied", decide, "The call will stand as failed. Nothing is sent again: a new attempt is a new call."),
  }),
};
