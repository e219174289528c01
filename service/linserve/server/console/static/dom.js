// Text reaches the page only as text nodes. The Content-Security-Policy refuses innerHTML and its kin.

export const one = (selector, within = document) => within.querySelector(selector);
export const all = (selector, within = document) => [...within.querySelectorAll(selector)];

export function element(tag, className, ...children) {
  const made = document.createElement(tag);
  made.className = className;
  made.append(...children);
  return made;
}

// Column names travel as JSON, since HTML would change some of their characters.
export const columnOf = (holder) => JSON.parse(holder.dataset.column);

export function clearErrors(within) {
  for (const error of all(".error[data-shown]", within)) error.remove();
  for (const control of all("[aria-invalid]", within)) control.removeAttribute("aria-invalid");
}

/** Put a message at the end of `holder`, and take the user to the `control` at fault, if there is one. */
export function showError(holder, message, control) {
  for (const earlier of all(":scope > .error", holder)) earlier.remove();
  const error = element("p", "error", message);
  error.dataset.shown = "";
  error.setAttribute("role", "alert");
  holder.append(error);
  holder.closest("details")?.setAttribute("open", "");
  control?.setAttribute("aria-invalid", "true");
  control?.focus();
  error.scrollIntoView({ block: "nearest" });
}

/** Run `action` on a click, and show its fault in the nearest card or heading. */
export function onClick(button, action) {
  button?.addEventListener("click", async (event) => {
    event.preventDefault();
    // The second half of a double click may land on the next page, whose button means something else.
    if (button.ariaBusy || event.detail > 1) return;
    clearErrors(document);
    button.ariaBusy = "true";
    try {
      await action(button);
    } catch (error) {
      showError(button.closest("li, .heading, .card") ?? one("#main"), error.message);
    }
    button.ariaBusy = null;
  });
}

/**
 * Run `actions[name]` with its form's fields when a button with that `data-action` is clicked.
 * An action returns the sentences for the reloaded page, or nothing if the page is to stay.
 */
export function onActions(actions) {
  for (const button of all("[data-action]")) {
    onClick(button, async ({ form, dataset }) => {
      if (dataset.action !== "stop" && !form.reportValidity()) return;
      const sentences = await actions[dataset.action](new FormData(form));
      if (sentences) await leaveFor(location.pathname, sentences);
    });
  }
}

const NOTICE = "linserve-notice";

/** Open another page, with these sentences at its top. It never resolves, so the control that called stays busy. */
export function leaveFor(address, sentences = []) {
  sessionStorage.setItem(NOTICE, JSON.stringify(sentences));
  location.assign(address);
  return new Promise(() => {});
}

/** Show what the last page left to be said. */
export function showNotice() {
  const sentences = JSON.parse(sessionStorage.getItem(NOTICE)) ?? [];
  sessionStorage.removeItem(NOTICE);
  if (!sentences.length) return;
  const notice = element("div", "notice plain", ...sentences.map((sentence) => element("p", "", sentence)));
  one("#main").prepend(Object.assign(notice, { id: "outcome", role: "status" }));
}
