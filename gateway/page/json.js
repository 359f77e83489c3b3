// JSON from models and tools stays text from end to end, so that no number is rounded.

const TOKEN = /"[^"\\]*(?:\\.[^"\\]*)*"|[{}[\],:]|[^\s"{}[\],:]+/g;
const VERBATIM = new Set(["arguments", "proposed", "output", "state", "schema", "output_schema", "payload"]);

/** @param {string} json @returns {string[]} */
const tokenize = (json) => json.match(TOKEN) ?? [];

/** @param {string} token @returns {number} how it changes the depth */
const nesting = (token) => (token === "{" || token === "[" ? 1 : token === "}" || token === "]" ? -1 : 0);

/**
 * Returns the index just past the value that begins at a token.
 * @param {string[]} tokens @param {number} at @returns {number}
 */
function skip(tokens, at) {
  let depth = 0;
  do depth += nesting(tokens[at++]);
  while (depth > 0 && at < tokens.length);
  return at;
}

/**
 * Parses a response. Fields that hold a model's or a tool's JSON become their source text.
 * @param {string} json @returns {any}
 */
export function parse(json) {
  const tokens = tokenize(json);
  let out = "";
  for (let at = 0; at < tokens.length; ) {
    const verbatim = tokens[at - 1] === ":" && VERBATIM.has(tokens[at - 2].slice(1, -1));
    const end = verbatim ? skip(tokens, at) : at + 1;
    out += verbatim ? JSON.stringify(tokens.slice(at, end).join("")) : tokens[at];
    at = end;
  }
  return JSON.parse(out);
}

/**
 * Splits an object into its keys and their values' text, or an array into its items' text.
 * @param {string | undefined} json @returns {Map<string, string>}
 */
export function members(json) {
  const tokens = tokenize(json ?? "");
  const found = new Map();
  for (let at = 1; at < tokens.length - 1; ) {
    const named = tokens[0] === "{";
    const start = named ? at + 2 : at;
    const end = skip(tokens, start);
    found.set(named ? JSON.parse(tokens[at]) : String(found.size), tokens.slice(start, end).join(""));
    at = end + 1;
  }
  return found;
}

/**
 * Writes an object from its keys and their values' text. An undefined value is left out.
 * @param {[string, string | undefined][]} entries @returns {string}
 */
export function object(entries) {
  return `{${entries.filter(([, value]) => value !== undefined).map(([key, value]) => `${JSON.stringify(key)}:${value}`).join(",")}}`;
}

/** @param {string} json @returns {string} the same tokens, indented */
export function indent(json) {
  let depth = 0;
  return tokenize(json).map((token, at, tokens) => {
    const before = tokens[at - 1] ?? "";
    if (nesting(token) < 0) depth--;
    const breaks = before === "," || nesting(before) > 0 !== nesting(token) < 0;
    const space = breaks ? "\n" + "  ".repeat(depth) : before === ":" ? " " : "";
    if (nesting(token) > 0) depth++;
    return space + token;
  }).join("");
}

/** @param {string} typed @returns {string} the text as typed, if it is one JSON value */
export function checked(typed) {
  try {
    JSON.parse(typed);
  } catch (error) {
    throw new Error(`That is not valid JSON: ${/** @type {Error} */ (error).message}`);
  }
  return typed;
}
