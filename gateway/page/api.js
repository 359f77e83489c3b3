// Requests to the gateway. Paths are relative, so the page works wherever it is mounted.

import { parse } from "./json.js";

/**
 * openapi.json describes these in full. Fields that json.js keeps verbatim are strings here.
 * @typedef {{name: string, tenant: string, rights: string[], agents: string[]}} Identity
 * @typedef {{type: string, name?: string, data?: string, url?: string}} Media
 * @typedef {{worker: string, started_at: string, ended_at?: string, outcome?: string, error?: string}} Attempt
 * @typedef {{
 *   id: string, kind: "approval" | "question" | "unknown_outcome", session: string, agent: string, key: string,
 *   tool: string, effect: string, arguments: string, preview?: string, requester?: string, note?: string,
 *   created_at: string, expires_at: string | null, votes?: string[], attempts?: Attempt[],
 *   needs?: {approvers: string[] | null, quorum: number, why?: string}[], holds?: {arguments: string, status: string}[],
 *   question?: {prompt: string, schema?: string}, output_schema?: string
 * }} Interrupt
 * @typedef {{
 *   key: string, turn: string, tool: string, effect?: string, status: string, arguments: string, proposed?: string,
 *   output?: string, parts?: {text?: string, media?: Media}[], note?: string, child?: string
 * }} Call
 * @typedef {{id: string, status: string, message: string, requester?: string, error?: string, files?: Media[], started_at?: string}} Turn
 * @typedef {{name: string, version: number, type: string, size: number}} Artifact
 * @typedef {{session: string, agent: string, status: string, created_at: string, ui_url: string, closing?: boolean, closed?: boolean}} Summary
 * @typedef {Summary & {pending: Interrupt[], calls: Call[], turns: Turn[], artifacts: Artifact[], state: string, cursor: {after: number}, paused?: string, retry?: {cause: string}}} Session
 * @typedef {{seq: number, kind: string, turn?: string, key?: string, text?: string}} SessionEvent
 */

/** The gateway's refusal of a request. */
export class Problem extends Error {
  /** @param {number} status @param {string} detail */
  constructor(status, detail) {
    super(detail.charAt(0).toUpperCase() + detail.slice(1) + (detail.endsWith(".") ? "" : "."));
    this.status = status;
  }
}

/** Tells the page that its cookie no longer counts. */
const signedOut = () => dispatchEvent(new Event("signedout"));

/** @param {string} path @param {RequestInit} [init] @returns {Promise<any>} */
export async function request(path, init) {
  const response = await fetch(path, init).catch(() => {
    throw new Error("The gateway did not answer. It is safe to try again.");
  });
  const body = response.headers.get("Content-Type")?.includes("json") ? parse(await response.text()) : null;
  if (response.status === 401 && path.startsWith("v1/") && path !== "v1/me") signedOut();
  if (!response.ok) throw new Problem(response.status, body?.detail ?? `the gateway answered ${response.status}`);
  return body;
}

/** @param {string} path @param {string} [body] JSON @param {Record<string, string>} [headers] */
export const post = (path, body, headers) => request(path, { method: "POST", body, headers: { "Content-Type": "application/json", ...headers } });

/** @param {string} id */
export const sessionPath = (id) => `v1/sessions/${encodeURIComponent(id)}`;

/** @param {string} id */
export const sessionLink = (id) => `#/sessions/${encodeURIComponent(id)}`;

/**
 * Follows a stream until the signal ends, and resumes it after any break. A hidden tab lets
 * go of its connection, because a browser allows a site only six.
 * @param {string} path @param {AbortSignal} signal @param {(data: any) => void} receive
 */
export function follow(path, signal, receive) {
  const status = /** @type {HTMLElement} */ (document.getElementById("connection"));
  /** @type {EventSource | undefined} */
  let source;
  let after = "";
  let timer = 0;
  const connect = () => {
    clearTimeout(timer);
    source?.close();
    status.textContent = signal.aborted ? "" : status.textContent;
    if (signal.aborted || document.hidden) return;
    source = new EventSource(after ? `${path}?after=${after}` : path);
    source.onopen = () => (status.textContent = "");
    source.onmessage = (event) => {
      after = event.lastEventId;
      receive(parse(event.data));
    };
    source.onerror = () => {
      source?.close();
      status.textContent = "Reconnecting. What you see may be out of date.";
      timer = setTimeout(connect, 1000 + Math.random() * 1000);
      request("v1/me").catch((error) => error.status === 401 && signedOut());
    };
  };
  document.addEventListener("visibilitychange", connect, { signal });
  signal.addEventListener("abort", connect);
  connect();
}
