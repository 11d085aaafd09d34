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
    form.querySelector(".hazards")?.remove();
    if (event.target.closest("[data-apart-from-check]")) return;
    if (form.querySelector(".probing.htmx-request")) htmx.trigger(form, "htmx:abort");
    form.querySelector(".verdict")?.replaceWith(document.getElementById("outdated").content.cloneNode(true));
  });

  // The tab's draft of the form must not keep a key that the server has taken out of a field.
  form.addEventListener("htmx:afterSettle", (event) => {
    if (event.target !== form || form.querySelector(".verdict, .hazards")) return;
    for (const field of form.querySelectorAll("[type=text], textarea")) {
      if (field.value.includes("[hidden]")) field.dispatchEvent(new Event("input", { bubbles: true }));
    }
  });
})();
