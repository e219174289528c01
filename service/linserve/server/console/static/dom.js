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
