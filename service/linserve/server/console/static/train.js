// The training page: preview the files, start a job, follow it, and open the report.

import { json, url } from "./api.js";
import { choices, hideColumns, rowOf, showColumns } from "./columns.js";
import { all, clearErrors, leaveFor, one, showError } from "./dom.js";
import { follow, stageOf, tooLate } from "./jobs.js";
import { Upload } from "./upload.js";

const MOST_PARTS = 60;

let form, upload, reading, previewed, running;

export function startTraining(found) {
  form = found;
  const picker = form.elements.data;
  picker.addEventListener("change", () => {
    choose([...picker.files]);
    // Otherwise choosing the same file again, once it is mended, would not count as a change.
    picker.value = "";
  });
  acceptDrops();
  form.addEventListener("change", ({ target }) => {
    if (target.id === "sheet-picker") form.elements.sheet.value = form.elements.sheet.dataset.picked = target.value;
    if (target.name === "shape") form.elements.curves.value = target.value;
    showWhatApplies();
    if (upload && target.closest("[data-group=reading], #sheet-picker")) previewed = preview();
  });
  // Enter commits what was typed, and no more: only the button trains.
  form.addEventListener("submit", (event) => event.preventDefault());
  one("#launch").addEventListener("click", (event) => event.detail > 1 || launch());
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
    choose([...event.dataTransfer.files]);
  });
}

function choose(files) {
  if (running || !files.length) return;
  const { name, sheet } = form.elements;
  // A name that came from the last file follows the new one; a typed name stays. A picked sheet was that file's.
  if (!name.value || name.value === name.dataset.suggested) name.value = name.dataset.suggested = nameFor(files[0]);
  if (sheet.value === sheet.dataset.picked) sheet.value = sheet.dataset.initial;
  showWhatApplies();
  upload?.forget();
  upload = new Upload(files, Number(form.dataset.limit));
  one("#file-name").textContent = files.map((file) => file.name).join(", ");
  one(".drop").classList.add("filled");
  previewed = preview();
}

function nameFor(file) {
  const stem = file.name.toLowerCase().replace(/(\.\w+)?(\.gz)?$/, "");
  return stem.replace(/[^a-z0-9_]+/g, "-").replace(/^-|-$/g, "").slice(0, 64);
}

/** A disabled control is not sent. */
function showWhatApplies() {
  const { algorithm, solver, append } = form.elements;
  const setting = append.value ? "append" : `${algorithm.value || "auto"}/${solver.value || "exact"}`;
  for (const field of all("[data-applies]")) {
    one("[name]", field).disabled = field.hidden = !field.dataset.applies.split(" ").includes(setting);
  }
  for (const group of all("[data-group]")) group.hidden = !one(".field:not([hidden])", group);
  const set = all("#options [name]:enabled").filter(valueOf);
  const texts = set.map((control) => `${control.name} ${valueOf(control).name ?? valueOf(control)}`);
  one("#options-set").textContent = texts.join(" · ");
}

const valueOf = (control) => control.files?.[0] ?? control.value.trim();

/** The fields for these controls. A retrain sends `like` and what was changed, so the rest carries over exactly. */
function fieldsOf(controls, like = form.dataset.like) {
  const changed = controls.filter((control) => valueOf(control) !== (like ? control.dataset.initial.trim() : ""));
  const fields = changed.map((control) => (valueOf(control) ? [control.name, valueOf(control)] : ["reset", control.name]));
  return like ? [["like", like], ...fields] : fields;
}

async function preview() {
  const say = (text) => (one("#file-state").textContent = text);
  reading?.abort();
  const { signal } = (reading = new AbortController());
  clearErrors(form);
  say("Reading…");
  try {
    const onUpload = (done) => say(done < 1 ? `Uploading, ${Math.floor(100 * done)}%` : "Reading…");
    const request = await upload.post("columns", fieldsOf(all("[data-group=reading] [name]")), { onUpload, signal });
    showColumns(request.response.body.childNodes);
    const size = one("#table-size")?.textContent;
    say(size ? `${size}. Drop another file to replace it.` : "Pick a sheet, or set the reading options.");
  } catch (error) {
    if (signal.aborted) return;
    hideColumns();
    say("Mend the file or set the reading options, or drop another.");
    explain(error, one("#file-field"));
  }
}

async function trainingFields() {
  const { name, append, features } = form.elements;
  const named = ["name", valueOf(name) || name.placeholder];
  const options = all("#options [name]:enabled, [name=curves]:enabled").filter((control) => control !== features);
  if (append.value) return [named, ...fieldsOf(options, null)];
  const typed = Object.fromEntries(options.map((control) => [control.name, control.value]));
  const selection = { ...choices(), features: valueOf(features), options: typed, like: form.dataset.like };
  const lists = await json("POST", "/console/selection", { body: JSON.stringify(selection), need: "admin" });
  // A form may have only so many parts. The server splits a long list by the table's own names.
  const parts = (values) => (values.length > MOST_PARTS ? [values.join(",")] : values);
  const listed = Object.entries(lists).flatMap(([option, values]) => parts(values).map((value) => [option, value]));
  return [named, ...fieldsOf(options), ...listed];
}

async function launch() {
  if (running) return;
  running = new AbortController();
  one("#launch").ariaBusy = "true";
  // A reading option that was just typed may still be changing the columns.
  await previewed;
  if (isComplete()) await train(running.signal);
  running = one("#launch").ariaBusy = null;
}

/** Whether there is enough to train on. If not, the user is shown what is lacking. */
function isComplete() {
  const absent = one("[data-absent] :checked");
  if (!upload) showError(one("#file-field"), "Choose a file first.", form.elements.data);
  else if (!choices()) one(".error", form)?.scrollIntoView({ block: "nearest" });
  else if (form.elements.append.value) return true;
  else if (absent) showError(one("#columns"), "Untick the inputs that the file lacks, or drop another file.", absent);
  else if (choices().target !== null) return true;
  else showError(one("#columns"), "Pick the column to predict.", one("#columns [type=radio]:enabled"));
  return false;
}

async function train(signal) {
  clearErrors(form);
  one("#launch").disabled = true;
  try {
    const onProgress = (job) => showProgress(signal.aborted ? "Cancelling" : stageOf(job), job.progress?.fraction);
    const card = await follow(await submit(signal), signal, onProgress);
    one("#cancel").hidden = true;
    showProgress("Drawing the report");
    await upload.forget();
    await leaveFor(url(`/console/models/${card.name}@${card.version}`), signal.aborted ? [tooLate(card)] : []);
  } catch (error) {
    one("#progress").hidden = true;
    explain(error, one("#start"));
  }
  one("#launch").disabled = false;
}

/** Once the whole request has gone, hanging up would not stop the job, so cancelling waits for the job's id. */
async function submit(signal) {
  showProgress("Sending");
  one("#progress").scrollIntoView({ block: "nearest" });
  const fields = await trainingFields();
  if (signal.aborted) return { status: "cancelled" };
  const uploading = new AbortController();
  let sent = 1;
  signal.addEventListener("abort", () => sent < 1 && uploading.abort());
  const onUpload = (done) => showProgress("Sending", (sent = done));
  const options = { headers: { Prefer: "respond-async" }, onUpload, signal: uploading.signal };
  return JSON.parse((await upload.post("train", fields, options)).response);
}

function showProgress(stage, fraction) {
  const bar = one("#progress progress");
  one("#progress").hidden = false;
  one("#stage").textContent = `${stage}…`;
  if (typeof fraction === "number") bar.value = fraction;
  else bar.removeAttribute("value");
}

/** Show a fault beside its column or option. One that names only a line belongs to the file. */
function explain(error, otherwise) {
  const row = error.column && rowOf(error.column);
  const option = all(".field [name]:enabled", form).find((control) => control.name === error.option);
  if (option) return showError(option.closest(".field"), error.message, option);
  if (row) {
    row.hidden = false;
    return showError(one("th", row), error.message, one("input:checked:enabled", row));
  }
  showError(error.line ? one("#file-field") : otherwise, error.message);
}
