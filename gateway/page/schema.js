// Forms from JSON Schemas. The gateway has the last word on whether an answer fits.

import { field, h, visible } from "./dom.js";
import { checked, members, object } from "./json.js";

/** @typedef {{element: HTMLElement, value: () => string | undefined}} Input its value is JSON, or undefined if left empty */

const NUMBER = { integer: "-?(0|[1-9]\\d*)", number: "-?(0|[1-9]\\d*)(\\.\\d+)?([eE][+\\-]?\\d+)?" };

/** @param {string | undefined} json @returns {string | undefined} the string that it holds, if it holds one */
const text = (json) => (json?.startsWith('"') ? JSON.parse(json) : undefined);

/**
 * Makes the input for a value. What has no plainer control is typed as JSON.
 * @param {string} name @param {string | undefined} json the schema @param {boolean} required @returns {Input}
 */
export function input(name, json, required) {
  const schema = members(json);
  const label = text(schema.get("title")) ?? name;
  const hint = text(schema.get("description"));
  const type = text(schema.get("type")) ?? [...members(schema.get("type")).values()].map(text).find((type) => type !== "null");
  /** @param {HTMLInputElement | HTMLSelectElement | HTMLTextAreaElement} control @param {(typed: string) => string} encode */
  const labelled = (control, encode, fallbackHint = "") => ({
    element: field(required ? label : `${label} (optional)`, control, hint ?? fallbackHint),
    value: () => (control.value === "" ? undefined : encode(control.value)),
  });

  if (schema.has("enum") || type === "boolean") {
    const choices = schema.has("enum") ? [...members(schema.get("enum")).values()].map((value) => [value, text(value) ?? value]) : [["true", "Yes"], ["false", "No"]];
    const options = choices.map(([value, shown]) => h("option", { value }, visible(shown)));
    return labelled(h("select", { required }, h("option", { value: "" }, "Choose…"), options), String);
  }
  if (type === "string") return labelled(h("input", { required }), JSON.stringify);
  if (type === "integer" || type === "number") {
    return labelled(h("input", { required, pattern: NUMBER[type], title: type === "integer" ? "A whole number" : "A number" }), String);
  }
  if (type !== "object" || !schema.has("properties")) {
    return labelled(h("textarea", { required, class: "json", rows: 3, spellcheck: "false" }), checked, 'JSON. Text needs its quotes, as in "blue".');
  }

  const needed = [...members(schema.get("required")).values()].map(text);
  const parts = [...members(schema.get("properties"))].map(([key, part]) => ({ key, ...input(key, part, required && needed.includes(key)) }));
  return {
    element: h("fieldset", {}, h("legend", {}, visible(label)), parts.map((part) => part.element)),
    value() {
      const filled = object(parts.map((part) => [part.key, part.value()]));
      return filled === "{}" && !required ? undefined : filled;
    },
  };
}
