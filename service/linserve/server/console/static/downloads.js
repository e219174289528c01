// Files to save. A link cannot carry the token, so each is fetched first.

import { call } from "./api.js";
import { all, element, onClick, one } from "./dom.js";

async function save(address, name) {
  const file = (await call("GET", address, { asFile: true })).response;
  const saver = Object.assign(element("a", ""), { href: URL.createObjectURL(file), download: name });
  saver.click();
  setTimeout(() => URL.revokeObjectURL(saver.href), 60_000);
}

export function startDownloads() {
  const dialog = one("#export-dialog");
  const form = one("form", dialog);
  const { format } = form.elements;
  const showFields = () => {
    for (const field of all("[data-sql]", form)) field.hidden = one("[name]", field).disabled = format.value !== "sql";
  };
  format.addEventListener("change", showFields);
  onClick(one("#download"), (link) => save(link.href, link.download));
  onClick(one("#export"), () => {
    showFields();
    dialog.showModal();
  });
  onClick(one("[data-close]", form), () => dialog.close());
  onClick(one(".primary", form), async () => {
    const { address, file } = form.dataset;
    await save(`${address}?${new URLSearchParams(new FormData(form))}`, `${file}.${format.value}`);
    dialog.close();
  });
}
