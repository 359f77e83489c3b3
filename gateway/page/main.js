// Signs the person in, and shows the view that the address names.

import { post, request } from "./api.js";
import { field, fill, form, h, prose } from "./dom.js";
import { inbox, sessions } from "./lists.js";
import { session } from "./session.js";

/** @import { Identity } from "./api.js" */
/** @import { Child } from "./dom.js" */

const header = /** @type {HTMLElement} */ (document.querySelector("header"));
const main = /** @type {HTMLElement} */ (document.querySelector("main"));
const brand = h("a", { class: "brand", href: "#/" }, h("img", { src: "page/icon.svg", alt: "" }), h("span", {}, "Onceward"));
/** Ends the streams of the view that is on show. */
let leaving = new AbortController();

/** Drops a secret or a code from the address bar and the history. */
const forgetAddress = () => history.replaceState(null, "", location.pathname);

async function show() {
  leaving.abort();
  const { signal } = (leaving = new AbortController());
  /** @type {Identity | undefined} */
  let me;
  /** @type {Child} */
  let content;
  try {
    const link = location.hash.match(/^#sign-in=(.+)/)?.[1];
    me = link ? undefined : await identify();
    content = me ? await viewFor(me, signal) : await signIn(link);
  } catch (error) {
    content = [prose(/** @type {Error} */ (error).message, "error"), h("a", { href: "./" }, "Go to the inbox")];
  }
  if (signal.aborted) return;
  fill(header, brand, me && navigation(me));
  fill(main, content);
  main.focus({ preventScroll: true });
  scrollTo(0, 0);
}

/** Completes a sign-in at the provider, if one is under way. @returns {Promise<Identity | undefined>} */
async function identify() {
  const { code, state, error } = Object.fromEntries(new URLSearchParams(location.search));
  if (state) {
    forgetAddress();
    if (error || !code) throw new Error("The provider did not sign you in.");
    await post("auth/oidc/finish", JSON.stringify({ code, state }));
  }
  return request("v1/me").catch((error) => (error.status === 401 ? undefined : Promise.reject(error)));
}

/** @param {Identity} me @param {AbortSignal} signal @returns {Child | Promise<Child>} */
function viewFor(me, signal) {
  const [, section, id] = location.hash.split("/");
  if (section !== "sessions") return inbox(me, signal);
  return id ? session(me, signal, decodeURIComponent(id)) : sessions(me);
}

/** @param {Identity} me */
function navigation(me) {
  const inSessions = location.hash.startsWith("#/sessions");
  return [
    h("nav", {}, h("a", { href: "#/", "aria-current": !inSessions && "page" }, "Inbox"), h("a", { href: "#/sessions", "aria-current": inSessions && "page" }, "Sessions")),
    h("span", { class: "quiet who" }, me.tenant === "default" ? me.name : `${me.name} in ${me.tenant}`),
    form(() => post("auth/sign-out").then(show), h("button", { class: "plain" }, "Sign out")),
  ];
}

/** @param {string | undefined} link the secret of a sign-in link @returns {Promise<Child>} */
async function signIn(link) {
  document.title = "Sign in · Onceward";
  /** @param {string} token */
  const redeem = async (token) => {
    await post("auth/sign-in", JSON.stringify({ token }));
    if (link) forgetAddress();
    await show();
  };
  const token = h("input", { type: "password", required: true, autocomplete: "off" });
  const { oidc } = await request("auth/methods");
  const ways = link
    ? [form(() => redeem(link), h("p", {}, "This link signs one browser in, once."), h("button", { class: "primary" }, "Sign in")),
      h("a", { href: "#/" }, "Sign in another way")]
    : [oidc && form(async () => location.assign((await post("auth/oidc/start")).url), h("button", { class: "primary" }, "Sign in with single sign-on")),
      form(() => redeem(token.value), field("API token", token, "Whoever runs the worker makes one with: starter tokens new --approve"),
        h("button", { class: oidc ? "" : "primary" }, "Sign in"))];
  return h("section", { class: "card narrow" }, h("h1", {}, "Sign in"), ways);
}

addEventListener("hashchange", show);
addEventListener("signedout", show);
show();
