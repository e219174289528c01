// Every page starts here.

import { askForToken, call, forgetToken, heldToken, json, send, url } from "./api.js";
import { all, clearErrors, element, one, showError } from "./dom.js";
import { startTraining } from "./train.js";
import { startTrying } from "./try.js";

/** A navigation carries no token, so ask for the same page with it. */
async function unlock() {
  const root = document.documentElement;
  root.classList.add("unlocking");
  try {
    const request = await send("GET", location.href, { headers: { Accept: "text/html" } });
    if (request.status === 401) forgetToken();
    if (request.response.querySelector?.("#main")) {
      document.title = request.response.title;
      document.body.replaceWith(request.response.body);
      // A document that is parsed without scripts has real elements inside these.
      for (const fallback of all("noscript")) fallback.remove();
    }
  } catch (error) {
    one("#main").prepend(element("p", "notice", error.message));
  }
  root.classList.remove("unlocking");
}

/** Run `action` on a click, and show its fault in the nearest card or heading. */
function onClick(selector, action) {
  for (const button of all(selector)) {
    button.addEventListener("click", async (event) => {
      event.preventDefault();
      if (button.ariaBusy) return;
      clearErrors(document);
      button.ariaBusy = "true";
      try {
        await action(button);
      } catch (error) {
        showError(button.closest(".heading, .card"), error.message);
      }
      button.ariaBusy = null;
    });
  }
}

async function change(method, path, fields) {
  const { admin, hasAdminToken } = document.body.dataset;
  if (admin === undefined && hasAdminToken !== undefined && !(await askForToken("admin"))) return;
  const card = await json(method, path, { body: JSON.stringify(fields), need: "admin" });
  location.assign(url(`/console/models/${card.name}${one("#versions") ? "/versions" : ""}`));
}

async function download(link) {
  const page = new Blob([(await call("GET", link.href, { asText: true })).response], { type: "text/html" });
  const saver = Object.assign(element("a", ""), { href: URL.createObjectURL(page), download: link.download });
  saver.click();
  setTimeout(() => URL.revokeObjectURL(saver.href), 60_000);
}

function compare(event) {
  event.preventDefault();
  const ticked = new FormData(event.target).getAll("compare");
  const { most } = event.target.dataset;
  if (ticked.length < 1 || ticked.length > most) return showError(event.target, `Tick from 1 to ${most} versions.`);
  const query = new URLSearchParams(location.search);
  query.delete("compare");
  for (const version of ticked) query.append("compare", version);
  location.search = query;
}

async function start() {
  if (heldToken() || "askAgain" in document.body.dataset) await unlock();
  one("#forget").hidden = !heldToken();
  onClick("#forget", () => {
    forgetToken();
    location.reload();
  });
  onClick("[data-unlock]", async ({ dataset }) => (await askForToken(dataset.unlock)) && location.reload());
  onClick("[data-promote]", ({ dataset }) =>
    change("PUT", `/models/${dataset.promote}/aliases/live`, { version: Number(dataset.version) }),
  );
  onClick("[data-rollback]", ({ dataset }) =>
    change("POST", `/models/${dataset.rollback}/rollback`, { from_version: Number(dataset.version) }),
  );
  onClick("#download", download);
  one("#versions")?.addEventListener("submit", compare);
  one("#locked button")?.click();
  if (one("#train")) startTraining(one("#train"));
  if (one("#try")) startTrying(one("#try"));
  document.body.dataset.ready = "";
}

// A page that the Back button restores may show a version, or rights, that no longer hold.
addEventListener("pageshow", (event) => event.persisted && location.reload());
start();
