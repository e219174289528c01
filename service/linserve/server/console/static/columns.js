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

export const rowOf = (name) => rows().find((row) => fold(columnOf(row)) === fold(name));

/** What the table says now, in lists of column names; null when there is no table. */
export function choices() {
  if (!rows().length) return null;
  const chosen = { target: null, known: rows().map(columnOf), inputs: [], categorical: [], excluded: [], added: [] };
  for (const row of rows()) {
    const name = columnOf(row);
    const { target, use, type } = controls(row);
    const isLeftOut = "leftOut" in row.dataset;
    if (target.checked) chosen.target = name;
    else if (use.checked && isLeftOut) chosen.added.push(name);
    else if (!use.checked && !isLeftOut) chosen.excluded.push(name);
    if (use.checked) chosen.inputs.push(name);
    if (type?.value && (use.checked || target.checked)) chosen.categorical.push(name);
  }
  return chosen;
}

/** Show the server's table. `before` holds the choices made on the last table, or those of a stored model. */
export function showColumns(content, before) {
  const section = one("#columns");
  section.replaceChildren(...content);
  section.hidden = false;
  if (before?.known || (before && rowOf(before.target))) restore(before);
  section.onchange = markTarget;
  markTarget();
  one("#find-column")?.addEventListener("input", ({ target }) => {
    for (const row of rows()) row.hidden = !fold(columnOf(row)).includes(fold(target.value));
  });
  one("#find-column")?.addEventListener("keydown", (event) => event.key === "Enter" && event.preventDefault());
}

export function hideColumns() {
  one("#columns").replaceChildren();
  one("#columns").hidden = true;
}

/** A stored model keeps to its own inputs, since another one would break its callers. */
function restore(before) {
  const folded = (names) => names && new Set(names.map(fold));
  const [known, inputs, categorical] = [before.known, before.inputs, before.categorical].map(folded);
  for (const row of rows()) {
    const name = fold(columnOf(row));
    const { target, use, type } = controls(row);
    if (known && !known.has(name)) continue;
    target.checked = name === fold(before.target ?? "");
    use.checked = inputs.has(name) || target.checked;
    if (type && categorical.has(name)) type.value = "category";
  }
}

function markTarget() {
  for (const row of rows()) controls(row).use.disabled = controls(row).target.checked;
}
