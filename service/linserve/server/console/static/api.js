// Calls to the server. The token stays in this origin's storage, and leaves it only as an Authorization header.

import { clearErrors, one, showError } from "./dom.js";

const KEY = "linserve-token";
const PROBE_MS = 1000;
const TOKEN_CODES = ["unauthorized", "admin_required"];
export const ADMIN = { need: "admin" };
// A small request that takes this long is on a connection that has died without a word.
export const POLL_TIMEOUT_MS = 15_000;

export const url = (path) => document.body.dataset.root + path;
export const heldToken = () => sessionStorage.getItem(KEY) ?? localStorage.getItem(KEY);

export function forgetToken() {
  sessionStorage.removeItem(KEY);
  localStorage.removeItem(KEY);
}

/** The API's error body as an exception, with `code`, `option`, `column` and `line` where it has them. */
export const fault = (body) => Object.assign(new Error(body.error), body);

export const pause = (milliseconds) => new Promise((resolve) => setTimeout(resolve, milliseconds));

/** One request. Unlike fetch, XMLHttpRequest reports an upload's progress, and parses a page without running it. */
export function send(method, address, options = {}) {
  const { body, asFile, headers = {}, token = heldToken(), timeout = 0, onUpload, signal } = options;
  return new Promise((resolve, reject) => {
    const request = new XMLHttpRequest();
    request.open(method, address);
    request.timeout = timeout;
    request.onreadystatechange = () => {
      const isPage = request.getResponseHeader("Content-Type")?.startsWith("text/html");
      if (request.readyState !== request.HEADERS_RECEIVED) return;
      if (asFile && request.status < 300) request.responseType = "blob";
      else if (isPage) request.responseType = "document";
    };
    if (token) request.setRequestHeader("Authorization", `Bearer ${token}`);
    for (const [name, value] of Object.entries(headers)) request.setRequestHeader(name, value);
    if (onUpload) request.upload.onprogress = (event) => onUpload(event.loaded / event.total);
    request.onload = () => resolve(request);
    request.onabort = () => reject(fault({ error: "Cancelled.", code: "cancelled" }));
    request.onerror = request.ontimeout = () => {
      checkConnection();
      const file = body instanceof FormData ? " If the file has changed since you chose it, choose it again." : "";
      reject(fault({ error: `No answer came from the server.${file}`, code: "unreachable" }));
    };
    signal?.addEventListener("abort", () => request.abort());
    request.send(body);
  });
}

let isChecking = false;

/** Show the banner for as long as the server does not answer. */
export async function checkConnection() {
  if (isChecking) return;
  isChecking = true;
  const probe = () => send("GET", url("/healthz"), { timeout: POLL_TIMEOUT_MS });
  while (!(await probe().then(({ status }) => status < 500, () => false))) {
    one("#offline").hidden = false;
    await pause(PROBE_MS);
  }
  one("#offline").hidden = true;
  isChecking = false;
}

/** The JSON at `path`, or null if it cannot be had now. It is for the background, so it asks for no token. */
export async function poll(path) {
  const request = await send("GET", url(path), { timeout: POLL_TIMEOUT_MS }).catch(() => null);
  if (request?.status >= 500) checkConnection();
  return request?.status === 200 ? JSON.parse(request.response) : null;
}

/** A call that asks for a token when the server wants one, and throws the server's error. */
export async function call(method, address, options = {}) {
  const request = await send(method, address, options);
  if (request.status < 300) return request;
  const error = faultOf(request);
  if (!TOKEN_CODES.includes(error.code)) throw error;
  const { need = "read" } = options;
  if (await askForToken(need)) return call(method, address, options);
  throw fault({ error: `This needs the ${need} token.`, code: error.code });
}

export const json = async (method, path, options) => JSON.parse((await call(method, url(path), options)).response);

function faultOf(request) {
  if (request.getResponseHeader("Content-Type")?.startsWith("application/json")) {
    return fault(JSON.parse(request.response));
  }
  checkConnection();
  return fault({ error: `The server, or a proxy before it, answered ${request.status}.`, code: "unreachable" });
}

/** Resolves to whether the user gave a token that allows `need`, which is "read" or "admin". */
export function askForToken(need) {
  const dialog = one("#token-dialog");
  const input = one("#token");
  one("[data-need]", dialog).textContent = need === "read" ? "read or admin" : need;
  one("[data-variable]", dialog).textContent = `LINSERVE_${need.toUpperCase()}_TOKEN`;
  one("[data-close]", dialog).onclick = () => dialog.close();
  one("form", dialog).onsubmit = async (event) => {
    event.preventDefault();
    try {
      await keepIfValid(input.value.trim(), need);
      dialog.close("given");
    } catch (error) {
      showError(input.parentElement, error.message, input);
    }
  };
  clearErrors(dialog);
  dialog.returnValue = "";
  dialog.showModal();
  return new Promise((resolve) => {
    dialog.onclose = () => {
      input.value = "";
      resolve(dialog.returnValue === "given");
    };
  });
}

async function keepIfValid(token, need) {
  // No token has other characters, and a header cannot carry them all.
  const request = /^[!-~]+$/.test(token) && (await send("GET", url(`/console/access/${need}`), { token }));
  if (!request || request.status === 401) throw new Error("That token is wrong.");
  if (request.status === 403) throw new Error("That token does not allow this.");
  if (request.status !== 204) throw faultOf(request);
  forgetToken();
  (one("#remember").checked ? localStorage : sessionStorage).setItem(KEY, token);
}
