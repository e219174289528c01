// Training jobs: following one to its end, and the list of them all.

import { POLL_TIMEOUT_MS, fault, json, pause, poll, url } from "./api.js";
import { element, onClick, one } from "./dom.js";

const FOLLOW_MS = 250;
const RETRY_MS = 1000;
const BUSY_LIST_MS = 1000;
const IDLE_LIST_MS = 5000;
const ENDED_LISTED = 5;
const TONES = { running: "fair", succeeded: "good", failed: "bad" };
// The job may outlive these, as when the network drops or a replica restarts.
const PASSING = ["unreachable", "supervisor_unavailable", "store_unavailable", "shutting_down"];

const isUnfinished = ({ status }) => status === "queued" || status === "running";

export function stageOf({ status, progress }) {
  if (status === "queued") return "Waiting for the jobs before it";
  const stage = progress?.stage ?? "starting";
  return stage[0].toUpperCase() + stage.slice(1) + (progress?.detail ? `: ${progress.detail}` : "");
}

export const tooLate = ({ version, live }) =>
  `Cancel came too late: version ${version} was stored` +
  (live ? ", and is live. To undo that, roll back under Versions." : ", but is not live.");

/** The job after asking for it to stop. One that has ended is returned as it ended. */
async function cancel({ id }) {
  try {
    return await json("DELETE", `/jobs/${id}`, { need: "admin" });
  } catch (error) {
    if (error.code !== "job_ended") throw error;
    return json("GET", `/jobs/${id}`);
  }
}

/** The job's card, or its error. Once `signal` is aborted, the job is asked to stop. */
export async function follow(job, signal, onProgress) {
  while (isUnfinished(job)) {
    onProgress(job);
    await pause(FOLLOW_MS);
    try {
      job = await (signal.aborted ? cancel(job) : json("GET", `/jobs/${job.id}`, { timeout: POLL_TIMEOUT_MS }));
    } catch (error) {
      if (!PASSING.includes(error.code)) throw error;
      await pause(RETRY_MS);
    }
  }
  if (job.status !== "succeeded") throw fault(job.error ?? { error: "Cancelled. Nothing was stored." });
  return job.model;
}

export async function startListingJobs() {
  const list = one("#jobs ul");
  let items = new Map();
  for (; ; await pause(one("button:not([hidden])", list) ? BUSY_LIST_MS : IDLE_LIST_MS)) {
    const jobs = !document.hidden && (await poll(`/jobs?ended=${ENDED_LISTED}`))?.jobs;
    if (!jobs) continue;
    // An item is kept from poll to poll, so that its button keeps the focus and a click is not lost.
    items = new Map(jobs.map((job) => [job.id, updated(items.get(job.id) ?? itemFor(job), job)]));
    const wanted = [...items.values()];
    if (wanted.length !== list.children.length || wanted.some((item, index) => list.children[index] !== item)) {
      list.replaceChildren(...wanted);
    }
    one("#jobs").hidden = !jobs.length;
  }
}

function itemFor(job) {
  const button = Object.assign(element("button", "", "Cancel"), { type: "button" });
  button.ariaLabel = `Cancel the job for ${job.name ?? "a model"}`;
  const item = element("li", "", element("div", ""), button);
  onClick(button, async () => {
    const now = await cancel(job);
    if (now.model) throw new Error(tooLate(now.model));
    updated(item, now);
  });
  return item;
}

function updated(item, job) {
  const detail = isUnfinished(job) ? stageOf(job) : (job.error?.error ?? "");
  if (item.dataset.shown === job.status + detail) return item;
  item.dataset.shown = job.status + detail;
  const name = element(job.version ? "a" : "b", "strong name", job.name ?? "A model");
  if (job.version) {
    name.append(`, version ${job.version}`);
    name.href = url(`/console/models/${job.name}@${job.version}`);
  }
  const [status, tone] = job.live === false ? ["was held back", "fair"] : [job.status, TONES[job.status] ?? ""];
  const sent = new Date(job.created).toLocaleString(undefined, { dateStyle: "medium", timeStyle: "short" });
  const parts = [name, element("span", `badge ${tone}`, status), " ", element("time", "quiet small", sent)];
  one("div", item).replaceChildren(...parts, element("p", "quiet small", detail));
  one("button", item).hidden = !isUnfinished(job);
  return item;
}
