// The ceilings editor: finding a limit, resetting one, and counting what is not saved yet.
(() => {
  const form = document.getElementById("ceilings");
  if (!form) return;
  const [find, onlySet, tally] = ["find", "only-set", "tally"].map((id) => document.getElementById(id));
  const rows = [...form.querySelectorAll(".limit[id]")];
  const atRest = tally.textContent;
  const plain = (text) => text.toLowerCase().replaceAll("_", " ");

  function filter() {
    const words = plain(find.value).split(/\s+/);
    for (const row of rows) {
      const parts = [row.parentElement.querySelector("h2"), ...row.querySelectorAll(".about, .ask")];
      const text = plain(parts.map((part) => part.textContent).join(" "));
      row.hidden = !words.every((word) => text.includes(word)) || (onlySet.checked && !row.querySelector("input").value);
    }
    for (const group of form.querySelectorAll(".group")) group.hidden = !group.querySelector(".limit[id]:not([hidden])");
    document.getElementById("none-found").hidden = rows.some((row) => !row.hidden);
  }

  function count() {
    for (const row of rows) row.querySelector("input").ariaInvalid = Boolean(row.querySelector(".errorlist"));
    const [changed, faulty] = [".changed", ".errorlist"].map((mark) => form.querySelectorAll(mark).length);
    const parts = [changed && `${changed} unsaved change${changed > 1 ? "s" : ""}`, faulty && `${faulty} to correct`];
    tally.textContent = parts.filter(Boolean).join(", ") || atRest;
  }

  function focusTarget() {
    const row = rows.find((each) => `#${each.id}` === location.hash) ?? form.querySelector(".limit:has(.errorlist)");
    if (!row) return;
    find.value = "";
    onlySet.checked = false;
    filter();
    row.scrollIntoView({ block: "center" });
    row.querySelector("input").focus({ preventScroll: true });
  }

  find.addEventListener("input", filter);
  onlySet.addEventListener("change", filter);
  form.addEventListener("htmx:afterRequest", count);
  form.addEventListener("click", (event) => {
    const input = event.target.closest("[data-reset]")?.previousElementSibling;
    if (!input) return;
    input.value = "";
    input.focus();
    input.dispatchEvent(new Event("input", { bubbles: true }));
  });
  addEventListener("hashchange", () => rows.some((row) => row.matches(":target")) && focusTarget());
  addEventListener("load", focusTarget);
  count();
})();
