// All that reaches the document does so as text nodes: nothing here parses markup.

import { indent } from "./json.js";

/** @typedef {Node | string | number | false | null | undefined} Leaf */
/** @typedef {Leaf | Leaf[] | Leaf[][]} Child */

/** @param {Child[]} children @returns {(Node | string)[]} */
const nodes = (children) => children.flat(3).filter(Boolean).map((child) => (child instanceof Node ? child : String(child)));

/**
 * Makes an element. An attribute whose name begins with "on" is a listener.
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag @param {Record<string, any>} attributes @param {...Child} children
 * @returns {HTMLElementTagNameMap[Tag]}
 */
export function h(tag, attributes = {}, ...children) {
  const element = document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) element.addEventListener(name.slice(2), value);
    else if (value !== false && value !== undefined) element.setAttribute(name, value === true ? "" : value);
  }
  element.append(...nodes(children));
  return element;
}

/** @param {Element} parent @param {...Child} children */
export const fill = (parent, ...children) => parent.replaceChildren(...nodes(children));

// What a reader could miss: controls, format characters, unusual spaces and the like.
const HIDDEN = /((?![ \n])[\p{C}\p{Z}\p{Default_Ignorable_Code_Point}\u2800])/gu;
// Prose keeps the joiners and spaces that emoji and many scripts need.
const HARMLESS = /[\t\r\u200c\u200d\ufe0f\u00a0\u202f\u3000]/;

/** @param {string} character @returns {string} */
const escape = (character) => character.split("").map((unit) => "\\u" + unit.charCodeAt(0).toString(16).padStart(4, "0")).join("");

/** @param {string} text @param {RegExp} [spared] @returns {Leaf[]} the text, with hidden characters marked */
export const visible = (text, spared) =>
  text.split(HIDDEN).map((piece, n) => (n % 2 && !spared?.test(piece) ? h("mark", { title: "An invisible character" }, escape(piece)) : piece));

/** @param {string} json @returns {string} equal JSON with no hidden character, to edit */
export const editable = (json) => indent(json).replace(HIDDEN, escape);

/** @param {string} text @param {string} [kind] */
export const prose = (text, kind = "") => h("p", { class: `prose ${kind}`, dir: "auto" }, visible(text, HARMLESS));

/** Shows JSON with its characters in the order in which they are stored. @param {string} json */
export const code = (json) => h("pre", {}, visible(indent(json)));

/** @param {string} word a status or a class, such as "not_run" */
export const badge = (word) => h("span", { class: "badge", "data-word": word }, word.replaceAll("_", " "));

/** @param {string} time @returns {string} */
export const moment = (time) => new Date(time).toLocaleString(undefined, { dateStyle: "medium", timeStyle: "medium" });

/** @param {number} ms @returns {string} such as "3 hours" */
function span(ms) {
  const units = /** @type {const} */ ([["day", 864e5], ["hour", 36e5], ["minute", 6e4]]);
  const [unit, size] = units.find(([, size]) => ms >= size * 2) ?? ["second", 1e3];
  return new Intl.NumberFormat("en", { style: "unit", unit, unitDisplay: "long" }).format(Math.floor(ms / size));
}

/** @param {HTMLTimeElement} element */
function tick(element) {
  const ahead = Date.parse(element.dateTime) - Date.now();
  if (element.dataset.deadline !== undefined) element.textContent = ahead > 0 ? `${span(ahead)} left` : "expired";
  else element.textContent = ahead > -12e4 ? "just now" : `${span(-ahead)} ago`;
}

setInterval(() => document.querySelectorAll("time").forEach(tick), 1000);

/** Shows how long ago a time was, or how long until a deadline, and keeps that current. @param {string} time */
export function clock(time, deadline = false) {
  const element = h("time", { datetime: time, title: moment(time), "data-deadline": deadline });
  tick(element);
  return element;
}

/** @param {string} label @param {HTMLElement} control @param {string} [hint] */
export const field = (label, control, hint) => h("label", {}, h("span", {}, visible(label)), control, hint && h("small", {}, visible(hint)));

/**
 * Makes a form that runs one submission at a time, and shows its error.
 * @param {() => Promise<unknown>} submit @param {...Child} children
 */
export function form(submit, ...children) {
  const error = h("p", { class: "error", role: "alert" });
  const element = h("form", {
    oninput: () => fill(error),
    async onsubmit(/** @type {Event} */ event) {
      event.preventDefault();
      if (element.ariaBusy) return;
      element.ariaBusy = "true";
      fill(error);
      try {
        await submit();
      } catch (failure) {
        fill(error, visible(/** @type {Error} */ (failure).message));
      }
      element.ariaBusy = null;
    },
  }, ...children, error);
  return element;
}

/**
 * Keeps a parent's children equal to a list. An item that stays keeps its element, and with
 * it the focus and whatever has been typed.
 * @template T
 * @param {Element} parent @param {(item: T) => string} keyOf
 * @param {(item: T) => {element: Element, update: (item: T) => void}} make
 * @returns {(items: T[]) => void}
 */
export function keyed(parent, keyOf, make) {
  /** @type {Map<string, ReturnType<typeof make>>} */
  let shown = new Map();
  return (items) => {
    const next = new Map(items.map((item) => [keyOf(item), shown.get(keyOf(item)) ?? make(item)]));
    for (const [key, { element }] of shown) if (!next.has(key)) element.remove();
    shown = next;
    let place = parent.firstElementChild;
    for (const item of items) {
      const { element, update } = /** @type {ReturnType<typeof make>} */ (next.get(keyOf(item)));
      update(item);
      if (element === place) place = element.nextElementSibling;
      else parent.insertBefore(element, place);
    }
  };
}

/**
 * Makes a view that draws itself anew only when its data has changed.
 * @template T @param {Element} element @param {(data: T) => Child} draw
 */
export function view(element, draw) {
  let drawn = "";
  return {
    element,
    /** @param {T} data */
    update(data) {
      const digest = JSON.stringify(data);
      if (digest !== drawn) fill(element, draw(data));
      drawn = digest;
    },
  };
}
