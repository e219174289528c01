// The forms of the Versions page that try a challenger: comparing, the canary, and retraining from feedback.

import { ADMIN, json } from "./api.js";
import { element, onActions, one } from "./dom.js";
import { figure } from "./figures.js";
import { follow } from "./jobs.js";

export function startChallenging() {
  const { name, live } = one("#model").dataset;
  const canary = `/models/${name}/canary`;

  onActions({
    async compare(body) {
      for (const side of ["a", "b"]) body.set(side, `${name}@${body.get(side)}`);
      one("#verdict").replaceChildren();
      showComparison(await json("POST", "/compare", { ...ADMIN, body }));
    },
    async start(fields) {
      const asked = { version: Number(fields.get("version")), share: fields.get("share") / 100 };
      const body = JSON.stringify({ ...asked, from_version: Number(live) });
      const { version, share } = await json("PUT", canary, { ...ADMIN, body });
      return [version ? `Version ${version} answers ${figure(100 * share)}% of the traffic.` : "There is no canary."];
    },
    async stop() {
      await json("DELETE", canary, ADMIN);
      return ["The canary has ended."];
    },
    async retrain(body) {
      body.set("from_feedback", "true");
      const job = await json("POST", "/train", { ...ADMIN, body, headers: { Prefer: "respond-async" } });
      const card = await follow(job, new AbortController().signal, () => {});
      const outcome = card.live ? "is live now" : "is not live";
      return [`Version ${card.version} was trained on ${card.rows.used.toLocaleString("en")} rows, and ${outcome}.`];
    },
  });
}

function showComparison(result) {
  const names = { a: result.a_version, b: result.b_version };
  const text = (value) => figure(value);
  const line = (tag, first, ...cells) =>
    element("tr", "", element("th", "", first), ...cells.map((cell) => element(tag, "number", cell)));
  const head = line("th", "Metric", names.a, names.b, "Difference", "95% interval", "Better");
  const lines = result.metrics.map(({ metric, a, b, difference, low, high, better }) =>
    line("td", metric, ...[a, b, difference].map(text), `${text(low)} to ${text(high)}`, names[better] ?? "–"),
  );
  const verdict = result.better ? `${names[result.better]} is better` : "Neither is clearly better";
  one("#verdict").replaceChildren(
    element("p", "strong", `${verdict}, by ${result.metric} on ${result.rows.toLocaleString("en")} rows.`),
    element("div", "scroll", element("table", "", element("thead", "", head), element("tbody", "", ...lines))),
    ...result.notes.map((note) => element("p", "quiet small", note.message)),
  );
}
