// The try-it form: one row to POST /predict, the answer, and the same call for a terminal.

import { json, url } from "./api.js";
import { all, clearErrors, columnOf, element, one, showError } from "./dom.js";
import { answerFigures, figure } from "./figures.js";
import { checkLive } from "./live.js";
import { localMark, readNumber } from "./numbers.js";

const MOST_BARS = 12;

// The request whose answer is shown or awaited, as text. Any edit ends it.
let asked = null;

const fields = () => all("#try [data-column]");
const controlsOf = (field) => all("select, input", field);

export function startTrying(form) {
  for (const input of all("[data-type=number] input")) input.value = input.value.replace(".", localMark);
  restore(new Map(history.state?.inputs));
  form.addEventListener("input", () => {
    asked = null;
    showOtherLevels();
    clearAnswer();
    showCommand(requestOf(form).request);
  });
  form.addEventListener("change", () => predict(form));
  form.addEventListener("submit", async (event) => {
    event.preventDefault();
    await predict(form);
    if (one(".error", form)) one("[aria-invalid]", form).focus();
    else one("#answer").scrollIntoView({ block: "nearest" });
  });
  one("#copy").addEventListener("click", copyCommand);
  predict(form);
}

/** The page keeps its own history, since a browser restores a form only after the script has read it. */
function remember() {
  const inputs = fields().map((field) => [columnOf(field), controlsOf(field).map((control) => control.value)]);
  history.replaceState({ inputs }, "");
}

/** The live version may have changed meanwhile, so a column may be new, or lack its level. */
function restore(inputs) {
  for (const field of fields()) {
    const [controls, values] = [controlsOf(field), inputs.get(columnOf(field))];
    if (values?.length !== controls.length) continue;
    controls.forEach((control, index) => (control.value = values[index]));
    if (controls[0].selectedIndex < 0) [controls[0].value, controls[1].value] = ["", JSON.parse(values[0]) ?? ""];
  }
  showOtherLevels();
}

function showOtherLevels() {
  for (const select of all("#try select")) select.nextElementSibling.hidden = select.value !== "";
}

async function predict(form) {
  const { request, faults } = requestOf(form);
  const body = request && JSON.stringify(request);
  if (body && body === asked) return;
  asked = body;
  remember();
  clearErrors(document);
  clearAnswer();
  showCommand(request);
  for (const [field, message] of faults) showFault(field, message);
  if (!request) return;
  try {
    const reply = await json("POST", "/predict", { body });
    if (asked === body) showAnswer(reply, request);
  } catch (error) {
    if (asked !== body) return;
    asked = null;
    const field = fields().find((holder) => columnOf(holder) === error.column);
    // The API says which row is at fault, and here there is only one.
    if (field) showFault(field, error.message.replace(`Row ${error.row}: `, ""));
    else showError(one("#answer"), error.message);
  }
  checkLive();
}

/** The focus stays where it is, since the user may be on the way to another field. */
function showFault(field, message) {
  showError(field, message);
  controlsOf(field).findLast((control) => !control.hidden).ariaInvalid = "true";
}

/** The `request`, or else the `faults`: each field that cannot be sent, with the reason. */
function requestOf(form) {
  const [row, faults] = [[], []];
  for (const field of fields()) {
    try {
      row.push([columnOf(field), valueOf(field)]);
    } catch (error) {
      faults.push([field, error.message]);
    }
  }
  const { model, interval } = form.dataset;
  const options = {
    ...(interval && { interval: Number(interval) }),
    ...(all("select", form).some((select) => !select.value) && { unknown: "average" }),
  };
  const request = { model, instances: [Object.fromEntries(row)], ...options, explain: true };
  return { request: faults.length ? null : request, faults };
}

/** Text that is no plain number, such as 25% or 09:30, goes as it is: the server reads it as it would in a file. */
function valueOf(field) {
  const level = one("select", field)?.value;
  if (level) return JSON.parse(level);
  const text = one("input", field).value.trim();
  if (text) return field.dataset.type === "number" ? (readNumber(text) ?? text) : text;
  if ("imputed" in field.dataset) return null;
  throw new RangeError("This model needs a value here.");
}

function showCommand(request) {
  one("#curl").textContent = request ? curlCommand(request) : "";
  one("#curl").hidden = one("#copy").disabled = !request;
}

/** Within single quotes a shell reads nothing specially, so only the quote itself needs care. */
function curlCommand(request) {
  const quoted = (text) => `'${text.replaceAll("'", "'\\''")}'`;
  const escaped = (character) => `\\u${character.charCodeAt(0).toString(16).padStart(4, "0")}`;
  // What would drive a terminal, or reorder the line on screen, goes as a JSON escape.
  const body = spaced(request).replace(/[\u007f-\u009f\u2028-\u202e\u2066-\u2069]/g, escaped);
  const token = "hasReadToken" in document.body.dataset ? ['-H "Authorization: Bearer $LINSERVE_READ_TOKEN"'] : [];
  const lines = [`curl ${quoted(location.origin + url("/predict"))}`, "-H 'Content-Type: application/json'", ...token];
  return [...lines, `-d ${quoted(body)}`].join(" \\\n  ");
}

/** JSON on one line, with a space after each comma and colon so that it can wrap. */
const spaced = (value) => JSON.stringify(value, null, 1).replace(/(,?)\n */g, (_, comma) => comma && ", ");

async function copyCommand({ target }) {
  getSelection().selectAllChildren(one("#curl"));
  try {
    await navigator.clipboard.writeText(one("#curl").textContent);
    target.textContent = "Copied";
  } catch {
    // Browsers keep the clipboard from a page that is not served over HTTPS or from this machine.
    target.textContent = "Selected";
  }
  setTimeout(() => (target.textContent = "Copy"), 1500);
}

const percent = (share) => (share < 0.001 ? "< 0.1%" : share > 0.999 ? "> 99.9%" : `${(100 * share).toFixed(1)}%`);

function clearAnswer() {
  one("#prediction").textContent = "–";
  one("#interval").textContent = "";
  one("#warnings").hidden = one("#probabilities").hidden = one("#contributions").hidden = true;
}

function showAnswer(reply, { interval: level, instances: [row] }) {
  const { classes, warnings = [] } = reply;
  const [[prediction], interval] = [reply.predictions, reply.intervals?.[0]];
  const usualError = Number(one("#try").dataset.noise);
  const { baseline, names, contributions } = explanationOf(reply);
  // The contributions add up to the score, which is the prediction itself unless the model has a link function.
  const gap = contributions.reduce((left, part) => left - part, prediction - baseline);
  const isScore = !classes && Math.abs(gap) <= 1e-9 * Math.max(...[baseline, ...contributions].map(Math.abs));
  const isLog = one("#try").dataset.link === "log";
  const noise = isScore ? usualError : (isLog && Math.min(usualError / prediction, 1)) || 1;
  const score = answerFigures({ baseline, contributions, noise, interval: isScore ? interval : undefined });
  const answer = isScore || classes ? score : answerFigures({ baseline: prediction, interval, noise: usualError });

  one("#prediction").textContent = classes ? String(prediction) : answer.total;
  one("#interval").textContent = interval ? `${100 * level}% prediction interval: ${answer.interval}` : "";
  one("#warnings").replaceChildren(...warnings.map((note) => element("li", "", warningOf(note))));
  one("#warnings").hidden = !warnings.length;
  if (classes) {
    const shares = classes.map((label, index) => [String(label), reply.probabilities[0][index]]);
    const rows = shares.sort((a, b) => b[1] - a[1]).map(([label, share]) => bar(label, percent(share), 0, share));
    fill(one("#probabilities"), rows);
  }

  // Near the average row every effect is tiny, and should look it beside the model's own error.
  const scale = Math.max(noise, ...contributions.map(Math.abs)) || 1;
  const bars = names.map((name, index) => bar(name, score.contributions[index], 0.5, contributions[index] / scale / 2));
  for (const [index, name] of names.entries()) {
    if (Object.hasOwn(row, name)) one("th", bars[index]).dataset.value = row[name] ?? "missing";
  }
  fill(one("#contributions"), bars);
  one("#baseline").textContent = score.baseline;
  one("#total").textContent = score.total;
  let moved = isScore ? "prediction" : "score";
  if (isLog) moved = "logarithm of the prediction";
  if (classes) moved = classes.length > 2 ? `score of “${prediction}”` : `log-odds of “${classes[1]}”`;
  one("#contributions p").textContent = `How far each input moves the ${moved} from its average in training.`;
}

/** The API's note on an unseen level counts rows, and here there is one. */
const warningOf = ({ code, column, message }) =>
  code === "unknown_category"
    ? `The model has not seen this level of ${column}, so it gets the average effect.`
    : message;

/**
 * The largest effects first. With more than two classes, each has an entry per class. The predicted one's is taken, less
 * the mean over the classes, as in the API's `reasons`.
 */
function explanationOf({ classes, predictions, baseline, contributions }) {
  const mean = (parts) => parts.reduce((sum, part) => sum + part) / parts.length;
  const own = (effect) => (Array.isArray(effect) ? effect[classes.indexOf(predictions[0])] - mean(effect) : effect);
  const effects = Object.entries(contributions[0]).map(([name, effect]) => [name, own(effect)]);
  effects.sort((a, b) => Math.abs(b[1]) - Math.abs(a[1]));
  if (effects.length > MOST_BARS) {
    const rest = effects.splice(MOST_BARS - 1);
    effects.push([`${rest.length} other inputs`, rest.reduce((sum, [, effect]) => sum + effect, 0)]);
  }
  return { baseline: own(baseline), names: effects.map(([name]) => name), contributions: effects.map(([, x]) => x) };
}

function fill(holder, rows) {
  one("tbody", holder).replaceChildren(...rows);
  holder.hidden = false;
}

/** `start` and `length` are shares of the track, and a negative length runs to the left. */
function bar(name, text, start, length) {
  const drawn = element("span", length < 0 ? "down" : "up");
  drawn.style.marginLeft = `${100 * Math.min(start, start + length)}%`;
  drawn.style.width = `${100 * Math.abs(length)}%`;
  const track = element("div", start ? "track centred" : "track", drawn);
  // A browser would not wrap a name such as bill_length_mm between its words.
  const heading = element("th", "name", ...name.split(/(?<=[_.:/])/).flatMap((word) => [word, element("wbr", "")]));
  return element("tr", "", heading, element("td", "", track), element("td", "number", text));
}
