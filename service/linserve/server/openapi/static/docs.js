"use strict";

const [form, field, problem] = ["sign-in", "token", "problem"].map((id) => document.getElementById(id));

// The page fetches the schema itself, so that it can send a token and an address cannot name another schema.
async function show(token) {
  const reply = await fetch("openapi.json", { headers: token ? { Authorization: `Bearer ${token}` } : {} });
  const body = await reply.json();
  form.hidden = reply.status !== 401;
  problem.textContent = reply.ok ? "" : form.hidden ? body.error : token ? "That token is wrong." : "";
  if (!reply.ok) return;
  const viewer = SwaggerUIBundle({
    // Relative to this page, which holds behind a proxy that adds a prefix.
    spec: { ...body, servers: [{ url: new URL(".", location.href).href.replace(/\/$/, "") }] },
    dom_id: "#viewer",
    deepLinking: true,
    tryItOutEnabled: true,
    validatorUrl: null,
    onComplete: () => token && viewer.preauthorizeApiKey("token", token),
  });
}

function choose(list, example) {
  if (![...list.options].some((option) => option.value === example)) return;
  list.value = example;
  list.dispatchEvent(new Event("change", { bubbles: true }));
}

// Left alone, the viewer fills the body with the word "string" when the media type changes, and it offers an example's
// parameters in lists of their own. So a media type chooses its first example, and an example chooses its parameters.
document.getElementById("viewer").addEventListener("change", ({ target }) => {
  const body = target.closest(".opblock-section-request-body");
  if (!body) return;
  // After the viewer has drawn the change.
  setTimeout(() => {
    const examples = body.querySelector(".examples-select select");
    if (examples && target.matches("select.content-type")) {
      choose(examples, examples.querySelector("option:not([value=__MODIFIED__VALUE__])").value);
    } else if (target === examples) {
      const lists = body.closest(".opblock").querySelectorAll(".parameters .examples-select select");
      for (const list of lists) choose(list, examples.value);
    }
  });
});

function start(token) {
  show(token).catch((error) => (problem.textContent = `The schema did not load: ${error.message}`));
}

form.addEventListener("submit", (event) => {
  event.preventDefault();
  start(field.value.trim());
});
start();
