// The form of a model or a tool server.
(() => {
  const form = document.getElementById("host-form");
  if (!form) return;
  let isSent = false;

  // The server has found nothing to mend, so the form is sent in the ordinary way, once.
  form.addEventListener("commit", (event) => {
    if (isSent) return;
    isSent = true;
    setTimeout(() => (isSent = false), 10000); // The page's loading may have been stopped.
    form.elements.accepted.value = event.detail.value;
    form.elements.accepted.disabled = false;
    form.requestSubmit(document.getElementById("commit"));
  });
  form.addEventListener("htmx:confirm", (event) => isSent && event.preventDefault());

  // A check speaks only of the settings that it was made with, and a warning of those that were about to be saved.
  form.addEventListener("input", (event) => {
    if (event.detail?.isRedraw) return;
    form.querySelector(".hazards")?.remove();
    if (event.target.closest("[data-apart-from-check]")) return;
    if (form.querySelector(".probing.htmx-request")) htmx.trigger(form, "htmx:abort");
    form.querySelector(".verdict")?.replaceWith(document.getElementById("outdated").content.cloneNode(true));
  });

  // The tab's draft follows what the server changes, such as a key taken out of a field, or another provider's address.
  const textFields = () => [...form.querySelectorAll("[type=text], textarea")];
  let before = new Map();
  form.addEventListener("htmx:beforeSwap", () => (before = new Map(textFields().map((field) => [field.name, field.value]))));
  form.addEventListener("htmx:afterSettle", () => {
    for (const field of textFields().filter((each) => each.value !== (before.get(each.name) ?? ""))) {
      field.dispatchEvent(new CustomEvent("input", { bubbles: true, detail: { isRedraw: true } }));
    }
  });
})();
