// The table of a file's columns, in which the user picks the target, the inputs and the categories.

import { all, columnOf, one } from "./dom.js";

// As on the server, names match whatever their case.
const fold = (name) => name.normalize().toLowerCase();
const rows = () => all("#columns tbody tr");
const controls = (row) => ({
  target: one("[type=radio]", row),
  use: one("[type=checkbox]", row),
  type: one("select", row),
});

// The server says how each row starts. What the user changed is kept by name, and outlasts tables that lack it.
const edits = { target: null, logarithm: null, use: new Map(), type: new Map() };

export const rowOf = (name) => rows().find((row) => fold(columnOf(row)) === fold(name));

/** What the table says now, as selection.py takes it; null when there is no table. */
export function choices() {
  if (!rows().length) return null;
  const columns = rows().map((row) => {
    const { use, type } = controls(row);
    const categorical = type ? Boolean(type.value) : "categorical" in row.dataset;
    return { name: columnOf(row), ticked: use.checked, categorical, left_out: "leftOut" in row.dataset };
  });
  const target = rows().find((row) => controls(row).target.checked);
  return { target: target ? columnOf(target) : null, logarithm: one("#logarithm").checked, columns };
}

export function showColumns(content) {
  const section = one("#columns");
  section.replaceChildren(...content);
  section.hidden = false;
  for (const row of rows()) keepEdits(row);
  markTarget();
  const logarithm = one("#logarithm");
  if (logarithm) {
    logarithm.checked = edits.logarithm ?? "logarithm" in section.dataset;
    logarithm.addEventListener("change", () => (edits.logarithm = logarithm.checked));
  }
  one("#find-column")?.addEventListener("input", ({ target }) => {
    for (const row of rows()) row.hidden = !fold(columnOf(row)).includes(fold(target.value));
  });
  one("#untick-faulty")?.addEventListener("click", () => {
    for (const box of all("[data-faulty] [type=checkbox]:checked:enabled", section)) box.click();
  });
}

export function hideColumns() {
  one("#columns").replaceChildren();
  one("#columns").hidden = true;
}

/** Apply the earlier edits to a row, and record new ones. */
function keepEdits(row) {
  const name = fold(columnOf(row));
  const { target, use, type } = controls(row);
  if (edits.target !== null) target.checked = edits.target === name && !target.disabled;
  use.checked = edits.use.get(name) ?? use.checked;
  if (type) type.value = edits.type.get(name) ?? type.value;
  target.addEventListener("change", () => {
    edits.target = name;
    markTarget();
  });
  use.addEventListener("change", () => edits.use.set(name, use.checked));
  type?.addEventListener("change", () => edits.type.set(name, type.value));
}

function markTarget() {
  for (const row of rows()) controls(row).use.disabled = controls(row).target.checked;
}
