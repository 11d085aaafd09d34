// Typed work is never lost. The tab keeps what is typed in any form until the server has carried that form out.
(() => {
  const state = document.getElementById("page-state").dataset;
  const PREFIX = "draft:";
  const NEVER_KEPT = "[type=password], [type=file], [type=hidden], [data-no-draft], [data-no-draft] *";
  const isChoice = (field) => field.matches("[type=checkbox], [type=radio]");
  const isTyped = (field) => !isChoice(field) && !field.matches("select");
  const nameOf = (field) => (isChoice(field) ? `${field.name}=${field.value}` : field.name);
  const valueOf = (field) => (isChoice(field) ? field.checked : field.value);
  const read = (key) => JSON.parse(sessionStorage.getItem(key));
  // The hidden fields that say what the form was opened on go with a draft, so that it is still known to be stale.
  const basisFields = (form) => [...form.querySelectorAll("[data-basis]")];

  function keyOf(form) {
    const own = form.getAttribute("id") ?? form.querySelector("button[name=action]")?.value ?? "";
    return `${PREFIX}${state.user}:${form.dataset.draft ?? `${location.pathname}${location.search}#${own}`}`;
  }

  const keptFields = (form) => [...form.elements].filter((field) => field.name && !field.matches(`button, ${NEVER_KEPT}`));
  const valuesOf = (fields) => Object.fromEntries(fields.map((field) => [nameOf(field), valueOf(field)]));
  const differing = (fields, values) => fields.filter((field) => (values[nameOf(field)] ?? valueOf(field)) !== valueOf(field));

  function keep(field) {
    const form = field.form;
    if (form?.getAttribute("method") !== "post" || !keptFields(form).includes(field)) return;
    const draft = read(keyOf(form)) ?? { typed: {}, whole: {} };
    Object.assign(draft.typed, valuesOf(keptFields(form).filter((each) => each.name === field.name)));
    if (basisFields(form).length) draft.whole = valuesOf([...keptFields(form), ...basisFields(form)]);
    try {
      sessionStorage.setItem(keyOf(form), JSON.stringify(draft));
    } catch {
      sessionStorage.removeItem(keyOf(form)); // It is too large to keep, and an older draft would mislead.
    }
  }

  function restore(form) {
    const draft = read(keyOf(form));
    if (!draft || !differing(keptFields(form), draft.typed).some(isTyped)) return;
    // If someone has saved meanwhile, the whole form comes back as it was, for the server to join and warn of.
    const isStale = differing(basisFields(form), draft.whole).length > 0;
    const values = isStale ? { ...draft.whole, ...draft.typed } : draft.typed;
    const fields = differing([...keptFields(form), ...basisFields(form)], values);
    for (const field of fields) {
      field[isChoice(field) ? "checked" : "value"] = values[nameOf(field)];
      field.closest("details")?.setAttribute("open", "");
    }
    for (const field of fields) field.dispatchEvent(new Event(isTyped(field) ? "input" : "change", { bubbles: true }));
    offerToDiscard(form);
  }

  function offerToDiscard(form) {
    const note = document.getElementById("draft-note").content.firstElementChild.cloneNode(true);
    note.querySelector("button").addEventListener("click", () => {
      sessionStorage.removeItem(keyOf(form));
      location.replace(location.href.split("#")[0]);
    });
    form.prepend(note);
  }

  function forgetAll() {
    for (const key of Object.keys(sessionStorage)) if (key.startsWith(PREFIX)) sessionStorage.removeItem(key);
  }

  document.addEventListener("input", (event) => keep(event.target));
  addEventListener("submit", (event) => {
    const form = event.target;
    const token = form.elements.csrfmiddlewaretoken?.value;
    if (event.defaultPrevented || !token) return;
    if ("forgetsDrafts" in form.dataset) return forgetAll();
    sessionStorage.setItem("sent", JSON.stringify({ key: keyOf(form), token: token.slice(0, 12) }));
  });

  const sent = read("sent");
  sessionStorage.removeItem("sent");
  if (sent && document.cookie.includes(`planter_done=${sent.token}`)) sessionStorage.removeItem(sent.key);

  // After htmx has started, so that whatever follows a field sees its value change.
  addEventListener("load", () => {
    for (const form of document.querySelectorAll("form[method=post]")) {
      const isShownAsSent = "posted" in state && keyOf(form) === sent?.key;
      if (!isShownAsSent) restore(form);
    }
  });
})();
