// The forms of the Live error page: recording, sending outcomes, and looking up or erasing an id.

import { ADMIN, json } from "./api.js";
import { onActions, one } from "./dom.js";

const counted = (count, noun) => `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;

export function startFeedback() {
  const { name } = one("#model").dataset;
  const recording = `/models/${name}/recording`;
  const recordsOf = (fields) => `/models/${name}/records?${new URLSearchParams({ id: fields.get("id") })}`;

  onActions({
    async record(fields) {
      const body = JSON.stringify({ share: fields.get("share") / 100, keep_days: fields.get("keep_days") });
      const { share } = await json("PUT", recording, { ...ADMIN, body });
      return [share ? "Predictions are being recorded." : "No predictions are being recorded."];
    },
    async stop() {
      await json("DELETE", recording, ADMIN);
      return ["Recording has stopped. The records stay until they expire."];
    },
    async send(body) {
      const { accepted, notes } = await json("POST", `/feedback?model=${name}`, { ...ADMIN, body });
      return [`Stored ${counted(accepted, "outcome")}.`, ...notes.map((note) => note.message)];
    },
    async find(fields) {
      const { records } = await json("GET", recordsOf(fields), ADMIN);
      const textContent = records.length ? JSON.stringify(records, null, 2) : "No record has this id.";
      Object.assign(one("#found"), { textContent, hidden: false });
    },
    async erase(fields) {
      if (!confirm(`Erase every record and outcome of ${fields.get("id")}? This cannot be undone.`)) return;
      const { records, outcomes, learned_by, held_by } = await json("DELETE", recordsOf(fields), ADMIN);
      const erased = `Erased ${counted(records, "record")} and ${counted(outcomes, "outcome")}.`;
      const learned = `These versions keep the coefficients that they learned from that row: ${learned_by.join(", ")}.`;
      const held = `These may also hold the row itself, until they are deleted: ${held_by.join(", ")}.`;
      return [erased, learned_by.length && learned, held_by.length && held].filter(Boolean);
    },
  });
}
