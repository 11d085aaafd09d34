// Small behaviours that any page can ask for with a data attribute.
(() => {
  const on = (type, selector, act) =>
    document.addEventListener(type, (event) => {
      const element = event.target.closest?.(selector);
      if (element) act(element, event);
    });

  let noticeTimer;
  function notice(text) {
    const element = document.getElementById("notice");
    element.textContent = text;
    clearTimeout(noticeTimer);
    noticeTimer = setTimeout(() => (element.textContent = ""), 5000);
  }

  function ago(moment) {
    const minutes = Math.floor((Date.now() - moment) / 60000);
    if (minutes < 1) return "just now";
    if (minutes < 60) return `${minutes} min ago`;
    return moment.toLocaleString([], { month: "short", day: "numeric", hour: "2-digit", minute: "2-digit", hourCycle: "h23" });
  }

  function refresh() {
    for (const element of document.querySelectorAll("time[datetime]")) {
      const moment = new Date(element.dateTime);
      element.textContent = ago(moment);
      element.title = moment.toLocaleString();
    }
    const killSeveral = document.getElementById("kill-several");
    if (killSeveral) killSeveral.hidden = !document.querySelector("[name=run]:checked");
  }

  document.addEventListener("notice", (event) => notice(event.detail.value));
  document.addEventListener("htmx:responseError", (event) => notice(event.detail.xhr.responseText.slice(0, 400)));
  document.addEventListener("htmx:sendError", () => notice("Planter cannot be reached."));
  document.addEventListener("htmx:afterSwap", (event) => {
    refresh();
    if (event.target.matches("dialog:not([open])")) event.target.showModal();
  });
  // A hidden tab does not poll.
  on("htmx:beforeRequest", "[data-quiet]", (element, event) => {
    if (document.hidden && event.target === element) event.preventDefault();
  });

  on("click", "[data-copy]", async (button) => {
    // The clipboard is closed to pages served over plain HTTP from another machine.
    if (!navigator.clipboard) return prompt("Copy this:", button.dataset.copy);
    await navigator.clipboard.writeText(button.dataset.copy);
    notice("Copied.");
  });
  on("click", "[data-fill]", (button) => {
    const field = document.getElementById(button.dataset.fill);
    field.value = button.textContent;
    field.focus();
  });
  on("submit", "[data-confirm]", (form, event) => confirm(form.dataset.confirm) || event.preventDefault());
  on("change", "[data-submit-on-change] select", (select) => select.form.requestSubmit());
  on("change", "#tick-all", (all) => document.querySelectorAll("[name=run]").forEach((box) => (box.checked = all.checked)));
  on("change", "[type=checkbox]", refresh);
  on("keydown", "[data-enter-sends]", (field, event) => {
    if (event.key !== "Enter" || event.shiftKey || event.isComposing) return;
    event.preventDefault();
    field.form.querySelector("button.primary").click();
  });

  refresh();
  setInterval(refresh, 30000);
})();
