// The try-it form: one row to POST /predict, the answer, and the same call for a terminal.

import { json, url } from "./api.js";
import { all, clearErrors, columnOf, element, one, showError } from "./dom.js";

const MOST_BARS = 12;

export function startTrying(form) {
  let latest;
  async function predict() {
    const request = (latest = requestOf(form));
    one("#curl").textContent = curlCommand(request);
    try {
      const reply = await json("POST", "/predict", { body: JSON.stringify(request) });
      if (request !== latest) return;
      clearErrors(document);
      showAnswer(reply, request.interval);
    } catch (error) {
      if (request !== latest) return;
      clearErrors(document);
      clearAnswer();
      const field = all("[data-column]", form).find((holder) => columnOf(holder) === error.column);
      showError(field ?? one("#answer"), error.message, field && one("input, select", field));
    }
  }
  form.addEventListener("submit", async (event) => {
    event.preventDefault();
    await predict();
    if (!one(".error", form)) one("#answer").scrollIntoView({ block: "nearest" });
  });
  form.addEventListener("change", () => (form.checkValidity() ? predict() : clearAnswer()));
  one("#copy").addEventListener("click", copyCommand);
  predict();
}

function requestOf(form) {
  const row = Object.fromEntries(all("[data-column]", form).map((field) => [columnOf(field), valueOf(field)]));
  const { model, interval } = form.dataset;
  return { model, instances: [row], ...(interval && { interval: Number(interval) }), explain: true };
}

function valueOf(field) {
  const control = one("input, select", field);
  if (control.tagName === "SELECT") return JSON.parse(control.value);
  if (control.value === "") return null;
  return control.type === "number" ? control.valueAsNumber : control.value;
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

function figure(value, digits = 4) {
  const size = Math.abs(value);
  const isWhole = size >= 10 ** digits && size < 1e15;
  const rounding = isWhole ? { maximumFractionDigits: 0 } : { maximumSignificantDigits: digits };
  const notation = size >= 1e15 || (size > 0 && size < 1e-4) ? "scientific" : "standard";
  return value.toLocaleString("en", { ...rounding, notation }).replaceAll("-", "−").toLowerCase();
}

const percent = (share) => (share < 0.001 ? "< 0.1%" : share > 0.999 ? "> 99.9%" : `${(100 * share).toFixed(1)}%`);

function clearAnswer() {
  one("#prediction").textContent = "–";
  one("#interval").textContent = "";
  one("#probabilities").hidden = one("#contributions").hidden = true;
}

function showAnswer(reply, level) {
  const [prediction] = reply.predictions;
  const interval = reply.intervals?.[0].map((end) => figure(end, 5)).join(" to ");
  one("#prediction").textContent = reply.classes ? String(prediction) : figure(prediction, 6);
  one("#interval").textContent = interval ? `${100 * level}% prediction interval: ${interval}` : "";
  if (reply.classes) {
    const shares = reply.classes.map((label, index) => [String(label), reply.probabilities[0][index]]);
    const rows = shares.sort((a, b) => b[1] - a[1]).map(([label, share]) => bar(label, percent(share), 0, share));
    fill(one("#probabilities"), rows);
  }
  showContributions(reply, prediction);
}

/** With more than two classes, each figure has an entry per class, and the predicted one's is shown. */
function showContributions({ classes, baseline, contributions }, prediction) {
  const own = (effect) => (Array.isArray(effect) ? effect[classes.indexOf(prediction)] : effect);
  const effects = Object.entries(contributions[0]).map(([name, effect]) => [name, own(effect)]);
  effects.sort((a, b) => Math.abs(b[1]) - Math.abs(a[1]));
  if (effects.length > MOST_BARS) {
    const rest = effects.splice(MOST_BARS - 1);
    effects.push([`${rest.length} other inputs`, rest.reduce((sum, [, effect]) => sum + effect, 0)]);
  }
  // Near the average row every effect is tiny, and should look it beside the model's own error.
  const scale = Math.max(Number(one("#try").dataset.noise), ...effects.map(([, effect]) => Math.abs(effect))) || 1;
  const step = 10 ** (Math.floor(Math.log10(scale)) - 3);
  const signed = (effect) => (effect >= step / 2 ? "+" : "") + figure(Math.round(effect / step) * step + 0);
  const bars = effects.map(([name, effect]) => bar(name, signed(effect), 0.5, effect / scale / 2));
  fill(one("#contributions"), bars);
  let score = "prediction";
  if (classes) score = classes.length > 2 ? `score of “${prediction}”` : `log-odds of “${classes[1]}”`;
  const average = figure(own(baseline), 6);
  one("#contributions p").textContent = `How far each input moves the ${score} from the average, ${average}.`;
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
  const heading = Object.assign(element("th", "name", name), { title: name });
  return element("tr", "", heading, element("td", "", track), element("td", "number", text));
}
