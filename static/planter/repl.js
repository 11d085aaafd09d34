// The REPL panel takes one input at a time.
(() => {
  const [panel, entries, source, button] = ["repl", "entries", "source", "evaluate"].map((id) => document.getElementById(id));
  panel.addEventListener("htmx:wsAfterSend", () => {
    source.value = "";
    button.disabled = true;
  });
  // The right to this REPL has ended. The page says why.
  panel.addEventListener("htmx:wsClose", (event) => event.detail.event.code === 4403 && location.reload());
  for (const type of ["htmx:wsAfterMessage", "htmx:wsClose"]) {
    panel.addEventListener(type, () => {
      button.disabled = false;
      entries.scrollTop = entries.scrollHeight;
    });
  }
})();
