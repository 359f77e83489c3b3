// The box in which a person writes to a session.

import { post } from "./api.js";
import { field, form, h } from "./dom.js";

/** @import { Child } from "./dom.js" */

// crypto.randomUUID is missing on a page that is served without TLS.
const randomKey = () => crypto.getRandomValues(new Uint32Array(3)).join("-");

/**
 * Makes a form that sends a message once, however often it has to be tried.
 * @param {string} path @param {() => object} more the body's other fields
 * @param {(session: string) => void} sent @param {...Child} controls
 */
export function composer(path, more, sent, ...controls) {
  let key = randomKey();
  const text = h("textarea", {
    rows: 2,
    required: true,
    dir: "auto",
    onkeydown(/** @type {KeyboardEvent} */ event) {
      if (event.key === "Enter" && (event.ctrlKey || event.metaKey)) element.requestSubmit();
    },
  });
  const element = form(async () => {
    const cursor = await post(path, JSON.stringify({ text: text.value, ...more() }), { "Idempotency-Key": key });
    text.value = "";
    key = randomKey();
    sent(cursor.session);
  }, ...controls, field("Message", text), h("div", { class: "row actions" }, h("button", { class: "primary" }, "Send")));
  element.addEventListener("input", () => (key = randomKey()));
  element.className = "card";
  return element;
}
