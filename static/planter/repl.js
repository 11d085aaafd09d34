// The REPL panel takes one input at a time.
(() => {
  const [panel, entries, source, button] = ["repl", "entries", "source", "evaluate"].map((id) => document.getElementById(id));
  panel.addEventListener("htmx:wsAfterSend", () => {
    source.value = "";
    button.disabled = true;
  });
  for (const type of ["htmx:wsAfterMessage", "htmx:wsClose"]) {
    panel.addEventListener(type, () => {
      button.disabled = false;
      entries.scrollTop = entries.scrollHeight;
    });
  }
})();
