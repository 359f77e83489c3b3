// The inbox and the list of sessions.

import { follow, request, sessionLink } from "./api.js";
import { cards } from "./card.js";
import { composer } from "./composer.js";
import { badge, clock, field, fill, form, h } from "./dom.js";

/** @import { Identity, Interrupt, Summary } from "./api.js" */
/** @import { Child } from "./dom.js" */

/** @param {Identity} me @param {AbortSignal} signal @returns {Child} */
export function inbox(me, signal) {
  const list = cards(me);
  const count = h("span", { class: "quiet", role: "status" });
  const foot = h("p", { class: "empty" }, "Loading…");
  follow("v1/inbox", signal, (/** @type {{items: Interrupt[], next?: string}} */ { items, next }) => {
    const waiting = `${items.length}${next ? "+" : ""}`;
    list.update(items);
    document.title = items.length ? `(${waiting}) Inbox · Onceward` : "Inbox · Onceward";
    fill(count, items.length > 0 && `${waiting} waiting, oldest first`);
    fill(foot, next ? "More will appear as these are decided." : items.length === 0 && "Nothing waits for a person. New requests appear here as they come.");
  });
  return [h("div", { class: "row spread" }, h("h1", {}, "Inbox"), count), list.element, foot];
}

/** @param {Identity} me @returns {Promise<Child>} */
export async function sessions(me) {
  const list = h("ul", { class: "card list" });
  const foot = h("div");
  const load = async (after = "") => {
    const { items, next } = await request(`v1/sessions?limit=50&after=${encodeURIComponent(after)}`);
    list.append(...items.map((/** @type {Summary} */ s) => h("li", {}, h("a", { class: "row spread", href: sessionLink(s.session) },
      h("span", {}, h("strong", {}, s.session), h("span", { class: "quiet" }, ` of ${s.agent}, `, clock(s.created_at))), badge(s.closed ? "closed" : s.status)))));
    fill(foot, next && form(() => load(next), h("div", { class: "row" }, h("button", {}, "Show older"))), !list.firstChild && h("p", { class: "empty" }, "There are no sessions yet."));
  };
  await load();
  document.title = "Sessions · Onceward";
  const agent = h("select", {}, me.agents.map((name) => h("option", {}, name)));
  const start = composer("v1/sessions", () => ({ agent: agent.value }), (id) => (location.hash = sessionLink(id)), field("Start a session with", agent));
  return [h("h1", {}, "Sessions"), me.rights.includes("use") && me.agents.length > 0 && start, list, foot];
}
