// One session: its timeline as it unfolds, what it waits for, and its artifacts.

import { follow, post, request, sessionLink, sessionPath } from "./api.js";
import { cards } from "./card.js";
import { composer } from "./composer.js";
import { badge, clock, code, form, h, keyed, prose, view, visible } from "./dom.js";

/** @import { Artifact, Call, Identity, Media, Session, SessionEvent, Turn } from "./api.js" */
/** @import { Child } from "./dom.js" */
/** @typedef {{id: string, text?: string, open?: boolean}} Step a model's message, or else the call with this key */
/** @typedef {{id: string, turn?: Turn, call?: Call, text?: string, open?: boolean, end?: Turn}} Row */

const RASTER = /^image\/(png|jpeg|gif|webp|avif)$/;

/** @param {Identity} me @param {AbortSignal} signal @param {string} id @returns {Promise<Child>} */
export async function session(me, signal, id) {
  /** @type {Session} */
  let current = await request(sessionPath(id));
  /** @type {Map<string, Step[]>} */
  const steps = new Map();
  const writes = me.rights.includes("use");

  let wanted = false;
  let loading = false;
  async function reload() {
    wanted = true;
    if (loading) return;
    for (loading = true; wanted && !signal.aborted; ) {
      wanted = false;
      await request(sessionPath(id)).then((fresh) => (current = fresh), (error) => (wanted ||= error.status !== 404));
      draw();
      await new Promise((resume) => setTimeout(resume, 200));
    }
    loading = false;
  }

  const head = view(h("div", { class: "stack tight" }), (/** @type {Partial<Session>} */ s) => [
    h("div", { class: "row" }, h("h1", {}, id), badge(s.closed ? "closed" : s.status ?? "")),
    h("div", { class: "row spread" },
      h("span", { class: "quiet" }, `A session of ${current.agent}`, /^https?:/.test(current.ui_url) && [" · ", h("a", { href: current.ui_url, target: "_blank", rel: "noreferrer" }, "Open in Temporal")]),
      writes && (s.status === "running" || s.status === "waiting") && form(() => post(`${sessionPath(id)}/cancel`), h("button", {}, "Cancel the turn"))),
    s.paused && prose(s.paused, "warning"),
    s.retry && prose(`The model call failed, and will be tried again: ${s.retry.cause}`, "warning"),
  ]);
  const timeline = h("ol", { class: "stack tight timeline", "aria-label": "Timeline" });
  const showRows = keyed(timeline, (/** @type {Row} */ row) => row.id, () => view(h("li"), drawRow));
  const pending = cards(me, reload);
  const kept = view(h("section", { class: "stack tight" }), (/** @type {[Artifact[], string]} */ [artifacts, state]) => [
    artifacts.length > 0 && h("h2", {}, "Artifacts"),
    ...artifacts.map((a) => artifact(id, a)),
    state.startsWith('{"') && h("details", { class: "call" }, h("summary", {}, "State"), code(state)),
  ]);
  const write = composer(`${sessionPath(id)}/messages`, () => ({}), reload);

  function draw() {
    head.update({ status: current.status, closed: current.closed, paused: current.paused, retry: current.retry });
    showRows(rows(current, steps));
    pending.update(current.pending);
    kept.update([current.artifacts, current.state]);
    write.hidden = !writes || Boolean(current.closing) || !me.agents.includes(current.agent);
  }

  let frame = 0;
  follow(`${sessionPath(id)}/events`, signal, (/** @type {SessionEvent} */ event) => {
    const turn = event.turn ?? "";
    steps.set(turn, take(steps.get(turn) ?? [], event));
    if (event.kind !== "text" && event.kind !== "reasoning" && event.seq > current.cursor.after) reload();
    cancelAnimationFrame(frame);
    frame = requestAnimationFrame(draw);
  });
  document.title = `${id} · Onceward`;
  draw();
  return [head.element, timeline, pending.element, kept.element, write];
}

/** @param {Step[]} steps a turn's so far @param {SessionEvent} event @returns {Step[]} */
function take(steps, event) {
  const open = steps.find((step) => step.open);
  if (event.kind === "retract") return steps.filter((step) => step !== open);
  if (event.kind === "text" && open) open.text += event.text ?? "";
  else if (event.kind === "text") steps.push({ id: `text ${event.seq}`, text: event.text, open: true });
  else if (event.kind === "message" && open) open.open = false;
  else if (event.kind === "call" && !steps.some((step) => step.id === event.key)) steps.push({ id: event.key ?? "" });
  return steps;
}

/** @param {Session} s @param {Map<string, Step[]>} steps @returns {Row[]} */
function rows(s, steps) {
  const calls = new Map(s.calls.map((call) => [call.key, call]));
  return s.turns.flatMap((turn) => [
    { id: `turn ${turn.id}`, turn },
    ...(steps.get(turn.id) ?? []).map((step) => ({ ...step, call: calls.get(step.id) })).filter((row) => row.text || row.call),
    ...(turn.status === "failed" || turn.status === "cancelled" ? [{ id: `end ${turn.id}`, end: turn }] : []),
  ]);
}

/** @param {Row} row @returns {Child} */
function drawRow({ turn, call, text, open, end }) {
  if (call) return drawCall(call);
  if (end) return prose(end.status === "failed" ? `The turn failed: ${end.error}` : "The turn was cancelled.", "warning");
  if (!turn) return h("div", { class: "said", "aria-busy": String(Boolean(open)) }, h("small", {}, "Agent"), prose(text ?? ""));
  return h("div", { class: "said own" },
    h("small", {}, turn.started_at ? [turn.requester || "Not verified", ", ", clock(turn.started_at)] : turn.status),
    prose(turn.message || (turn.files ? "" : "Undo")), turn.files?.map(media));
}

/** @param {Call} call @returns {Child} */
function drawCall(call) {
  /** @param {string} title @param {string} [json] */
  const part = (title, json) => json && [h("small", {}, title), code(json)];
  return [
    h("details", { class: "call" },
      h("summary", {}, h("code", {}, visible(call.tool)), " ", call.effect && badge(call.effect), " ", badge(call.status), call.proposed && [" ", badge("edited")]),
      part("Arguments", call.arguments), part("As the model proposed them", call.proposed), part("Output", call.output),
      call.parts?.map((p) => p.text && prose(p.text)),
      call.child && h("a", { href: sessionLink(call.child) }, "The sub-agent's session")),
    call.note && prose(call.note, "quiet note"),
    ...(call.parts ?? []).map((p) => p.media && media(p.media)),
  ];
}

/** Shows an image that came as data. A URL is never fetched. @param {Media} m */
const media = (m) => m.data && RASTER.test(m.type)
  ? h("img", { src: `data:${m.type};base64,${m.data}`, alt: m.name ?? "An image" })
  : h("p", { class: "quiet" }, visible(`${m.name ?? m.url ?? "A file"} (${m.type})`));

/** @param {string} id @param {Artifact} a */
function artifact(id, a) {
  const href = `${sessionPath(id)}/artifacts/${encodeURIComponent(a.name)}?version=${a.version}`;
  return h("div", {},
    h("a", { href, download: true }, visible(a.name)), h("span", { class: "quiet" }, visible(` ${a.type}, ${a.size.toLocaleString()} bytes, version ${a.version}`)),
    RASTER.test(a.type) && h("img", { src: href, alt: a.name }));
}
