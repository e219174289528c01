// Promoting and rolling back. Each request says which version the page took to be live, so a stale one is refused.

import { askForToken, json, poll, url } from "./api.js";
import { startChallenging } from "./challenger.js";
import { all, leaveFor, onClick, one } from "./dom.js";

const shown = () => one("#model").dataset;

export function startGoingLive() {
  for (const button of all("[data-promote]")) onClick(button, promote);
  onClick(one("[data-rollback]"), ({ dataset }) => change("POST", "rollback", { to_version: Number(dataset.rollback) }));
  if (one("#challenger")) startChallenging();
  addEventListener("focus", checkLive);
}

/** Say so if another version has gone live since the page opened. */
export async function checkLive() {
  const live = await poll(`/console/models/${shown().name}/live`);
  if (!live) return;
  one("#outdated").hidden = (live.version ?? 0) === Number(shown().live);
  one("#outdated span").textContent = `Version ${live.version} is live now.`;
}

async function promote({ dataset }) {
  if (dataset.reason && !(await isWantedDespite(dataset.reason))) return;
  await change("PUT", "aliases/live", { version: Number(dataset.promote) });
}

function isWantedDespite(reason) {
  const dialog = one("#promote-dialog");
  one("[data-reason]", dialog).textContent = reason;
  // The second half of a double click on Promote may land on the dialog.
  dialog.onclick = (event) => {
    if (event.detail > 1) event.preventDefault();
  };
  dialog.returnValue = "";
  dialog.showModal();
  return new Promise((resolve) => (dialog.onclose = () => resolve(dialog.returnValue === "promote")));
}

async function change(method, route, fields) {
  const { admin, hasAdminToken } = document.body.dataset;
  if (admin === undefined && hasAdminToken !== undefined && !(await askForToken("admin"))) return;
  const { name, live, arrivalNotes } = shown();
  const body = JSON.stringify({ ...fields, from_version: Number(live) });
  const card = await json(method, `/models/${name}/${route}`, { body, need: "admin" }).catch((error) => {
    checkLive();
    if (error.code === "version_mismatch") error.message += " Reload the page to see the versions as they are.";
    if (error.code === "unreachable") error.message += " Reload the page to see whether the change was made.";
    throw error;
  });
  const notes = card.notes.filter((note) => arrivalNotes.split(" ").includes(note.code));
  const sentences = [`Version ${card.version} is live now.`, ...notes.map((note) => note.message)];
  await leaveFor(url(`/console/models/${name}${one("#versions") ? "/versions" : ""}`), sentences);
}
