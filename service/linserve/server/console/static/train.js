// The training page: preview a file, send it to POST /train, follow the job, and open the report.

import { call, fault, json, url } from "./api.js";
import { choices, hideColumns, rowOf, showColumns } from "./columns.js";
import { all, clearErrors, one, showError } from "./dom.js";

const POLL_MS = 250;
const PATIENCE = 20;
const MOST_PARTS = 60;

let form, chosenFile, before, reading, previewed, running;

export function startTraining(found) {
  form = found;
  before = JSON.parse(form.dataset.before);
  const picker = form.elements.data;
  picker.addEventListener("change", () => {
    if (picker.files.length) choose(picker.files[0]);
    // Otherwise choosing the same file again, once it is mended, would not count as a change.
    picker.value = "";
  });
  acceptDrops();
  form.addEventListener("change", showWhatApplies);
  one("[data-group=reading]").addEventListener("change", () => chosenFile && (previewed = preview()));
  form.addEventListener("submit", async (event) => {
    event.preventDefault();
    // A reading option that was just typed may still be changing the columns.
    await previewed;
    if (!running) train();
  });
  one("#cancel").addEventListener("click", () => running?.abort());
  showWhatApplies();
}

function acceptDrops() {
  const mark = (over) => one(".drop").classList.toggle("over", over);
  const isOurs = (event) => event.dataTransfer.types.includes("Files") && event.target !== form.elements.test_data;
  document.addEventListener("dragleave", () => mark(false));
  document.addEventListener("dragover", (event) => {
    if (isOurs(event)) event.preventDefault();
    mark(isOurs(event));
  });
  document.addEventListener("drop", (event) => {
    mark(false);
    if (!isOurs(event)) return;
    event.preventDefault();
    if (!running) choose(event.dataTransfer.files[0]);
  });
}

function choose(file) {
  const { name } = form.elements;
  // A name that came from the last file follows the new one; a typed name stays.
  if (!name.value || name.value === name.dataset.suggested) name.value = name.dataset.suggested = nameFor(file);
  chosenFile = file;
  one("#file-name").textContent = file.name;
  one(".drop").classList.add("filled");
  previewed = preview();
}

function nameFor(file) {
  const stem = file.name.toLowerCase().replace(/(\.\w+)?(\.gz)?$/, "");
  return stem.replace(/[^a-z0-9_]+/g, "-").replace(/^-|-$/g, "").slice(0, 64);
}

/** A disabled control is not sent. An append takes the live version's options, so most are hidden then. */
function showWhatApplies() {
  const { algorithm, solver, append } = form.elements;
  const setting = `${algorithm.value || "auto"}/${solver.value || "exact"}`;
  for (const field of all("[data-applies]")) {
    const control = one("[name]", field);
    const perTable = field.closest("[data-group=reading], [data-group=storing]") || control.name.startsWith("test_");
    control.disabled = field.hidden = append.value ? !perTable : !field.dataset.applies.split(" ").includes(setting);
  }
  for (const group of all("[data-group]")) group.hidden = !one(".field:not([hidden])", group);
  const set = optionsIn(one("#options")).map(([name, value]) => `${name} ${value.name ?? value}`);
  one("#options-set").textContent = set.join(" · ");
}

function optionsIn(holder) {
  const set = all("[name]:enabled", holder).filter((control) => control.value.trim());
  return set.map((control) => [control.name, control.files?.[0] ?? control.value.trim()]);
}

function upload(fields) {
  const { limit } = form.dataset;
  if (chosenFile.size > limit) {
    const message = `The file is larger than max_train_bytes (${Number(limit).toLocaleString("en")} bytes).`;
    throw fault({ error: `${message} Raise that setting, or use the command line.`, code: "body_too_large" });
  }
  const body = new FormData();
  for (const [name, value] of [...fields, ["data", chosenFile]]) body.append(name, value);
  return body;
}

async function preview() {
  const say = (text) => (one("#file-state").textContent = text);
  reading?.abort();
  const { signal } = (reading = new AbortController());
  before = choices() ?? before;
  clearErrors(form);
  say("Reading…");
  try {
    const body = upload(optionsIn(one("[data-group=reading]")));
    const onUpload = (done) => say(done < 1 ? `Uploading, ${Math.floor(100 * done)}%` : "Reading…");
    const request = await call("POST", url("/console/columns"), { body, need: "admin", onUpload, signal });
    showColumns(request.response.body.childNodes, before);
    say(`${one("#table-size").textContent}. Drop another file to replace it.`);
  } catch (error) {
    if (signal.aborted) return;
    hideColumns();
    say("Mend the file or set the reading options, or drop another.");
    explain(error, one("#file-field"));
  }
}

function trainingFields() {
  const fields = [["name", form.elements.name.value.trim()], ...optionsIn(one("#options"))];
  if (form.elements.append.value) return fields;
  const { target, excluded, added, categorical } = choices();
  const hasFeatures = fields.some(([name]) => name === "features");
  const lists = { exclude: excluded, categorical, features: added.length && !hasFeatures ? [".", ...added] : [] };
  // A form may have only so many parts. The server splits a long list by the table's own names.
  const parts = (values) => (values.length > MOST_PARTS ? [values.join(",")] : values);
  const listed = Object.entries(lists).flatMap(([name, values]) => parts(values).map((value) => [name, value]));
  return [...fields, ["target", target], ...listed];
}

async function train() {
  if (!chosenFile) return showError(one("#file-field"), "Choose a file first.", form.elements.data);
  if (!choices()) return one(".error", form)?.scrollIntoView({ block: "nearest" });
  clearErrors(form);
  if (!choices().target && !form.elements.append.value) {
    return showError(one("#columns"), "Pick the column to predict.", one("#columns [type=radio]"));
  }
  const { signal } = (running = new AbortController());
  try {
    const card = await outcome(await submit(signal), signal);
    showProgress("Drawing the report");
    location.assign(url(`/console/models/${card.name}@${card.version}`));
  } catch (error) {
    one("#progress").hidden = true;
    explain(error, one("#start"));
  }
  running = null;
}

/** Once the whole file has gone, hanging up would not stop the job, so cancelling waits for the job's id. */
function submit(signal) {
  const uploading = new AbortController();
  let sent = 0;
  signal.addEventListener("abort", () => sent < 1 && uploading.abort());
  const onUpload = (done) => showProgress("Uploading", (sent = done));
  onUpload(0);
  one("#progress").scrollIntoView({ block: "nearest" });
  const [body, headers] = [upload(trainingFields()), { Prefer: "respond-async" }];
  return json("POST", "/train", { body, headers, need: "admin", onUpload, signal: uploading.signal });
}

/** The card, once the job has one. A few polls may fail, as when a replica restarts. */
async function outcome(job, signal) {
  for (let failures = 0; job.status === "queued" || job.status === "running"; ) {
    const stage = job.progress?.stage ?? "waiting to start";
    showProgress(stage[0].toUpperCase() + stage.slice(1), job.progress?.fraction, job.progress?.detail);
    await new Promise((resolve) => setTimeout(resolve, POLL_MS * (1 + failures)));
    try {
      job = await json(signal.aborted && !failures ? "DELETE" : "GET", `/jobs/${job.id}`, { need: "admin" });
      failures = 0;
    } catch (error) {
      if (error.code === "unauthorized" || ++failures > PATIENCE) throw error;
    }
  }
  if (job.status === "failed" || job.status === "cancelled") throw fault(job.error ?? { error: "Cancelled." });
  return job.status ? job.model : job;
}

function showProgress(stage, fraction, detail) {
  const bar = one("#progress progress");
  one("#progress").hidden = false;
  one("#stage").textContent = detail ? `${stage}: ${detail}` : `${stage}…`;
  if (typeof fraction === "number") bar.value = fraction;
  else bar.removeAttribute("value");
}

/** Show a fault beside its column or option. One that names only a line belongs to the file. */
function explain(error, otherwise) {
  const row = error.column && rowOf(error.column);
  const option = optionNamedBy(error);
  if (option) return showError(option.closest(".field"), error.message, option);
  if (row) {
    row.hidden = false;
    return showError(one("th", row), error.message, one("input:checked:enabled", row));
  }
  showError(error.line ? one("#file-field") : otherwise, error.message);
}

/** A message about an option starts with its name, or, for a column that an option names, has it in brackets. */
function optionNamedBy({ message, code }) {
  const named = (name) => all(".field [name]:enabled:not([name=data])", form).find((control) => control.name === name);
  if (code === "bad_term" || message.includes("(in the feature ")) return named("features");
  if (code === "unknown_column") return named(/ \((\w+)\)\. /.exec(message)?.[1]);
  return named(/^\w+(?= )/.exec(message)?.[0]) ?? (code === "diverged" && named("learning_rate"));
}
