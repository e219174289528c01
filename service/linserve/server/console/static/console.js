// Every page starts here.

import { askForToken, checkConnection, forgetToken, heldToken, send } from "./api.js";
import { all, element, onClick, one, showError, showNotice } from "./dom.js";
import { startFeedback } from "./feedback.js";
import { startDownloads } from "./downloads.js";
import { startListingJobs } from "./jobs.js";
import { startGoingLive } from "./live.js";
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
  showNotice();
  onClick(one("#forget"), () => {
    forgetToken();
    location.reload();
  });
  for (const button of all("[data-unlock]")) {
    onClick(button, async ({ dataset }) => (await askForToken(dataset.unlock)) && location.reload());
  }
  if (one("#export")) startDownloads();
  one("#versions")?.addEventListener("submit", compare);
  one("#locked button")?.click();
  if (one("#model")) startGoingLive();
  if (one("#jobs")) startListingJobs();
  if (one("#recording")) startFeedback();
  if (one("#train")) startTraining(one("#train"));
  if (one("#try")) startTrying(one("#try"));
  document.body.dataset.ready = "";
}

// A page that the Back button restores may show a version, or rights, that no longer hold.
addEventListener("pageshow", (event) => event.persisted && location.reload());
addEventListener("offline", checkConnection);
start();
