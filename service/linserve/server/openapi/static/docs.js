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

function start(token) {
  show(token).catch((error) => (problem.textContent = `The schema did not load: ${error.message}`));
}

form.addEventListener("submit", (event) => {
  event.preventDefault();
  start(field.value.trim());
});
start();
