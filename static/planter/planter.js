// Small behaviours that any page can ask for with a data attribute.
(() => {
  const on = (type, selector, act) =>
    document.addEventListener(type, (event) => {
      const element = event.target.closest?.(selector);
      if (element) act(element, event);
    });

  // A problem stays until it is clicked away, or something else is said.
  let noticeTimer;
  function notice(text, isProblem = false) {
    const element = document.getElementById("notice");
    element.textContent = text;
    element.classList.toggle("problem", isProblem);
    clearTimeout(noticeTimer);
    if (!isProblem) noticeTimer = setTimeout(() => (element.textContent = ""), 8000);
  }

  // A poll that fails is the business of connection.js.
  function failed(event, text) {
    if (!event.target.matches("[data-expects-news]")) notice(text, true);
  }

  function showRefusal(root) {
    const refusal = root.querySelector("[role=alert], .errornote, .errorlist");
    if (!refusal?.checkVisibility()) return;
    refusal.scrollIntoView({ block: "nearest" });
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
  }

  document.addEventListener("notice", (event) => notice(event.detail.value));
  document.addEventListener("problem", (event) => notice(event.detail.value, true));
  document.addEventListener("htmx:responseError", (event) => {
    const xhr = event.detail.xhr;
    const isPlanters = xhr.getResponseHeader("content-type")?.startsWith("text/plain");
    failed(event, isPlanters ? xhr.responseText.slice(0, 400) : `Planter did not answer (status ${xhr.status}).`);
  });
  document.addEventListener("htmx:sendError", (event) => failed(event, "Planter cannot be reached."));
  document.addEventListener("htmx:afterSwap", (event) => {
    refresh();
    if (event.target.matches("dialog:not([open])")) event.target.showModal();
    const cause = event.detail.requestConfig?.triggeringEvent?.type;
    if (cause === "click" || cause === "submit") showRefusal(event.target);
  });
  addEventListener("load", () => document.querySelector("#page-state[data-posted]") && showRefusal(document));
  on("click", "#notice", () => notice(""));
  on("keydown", "body", (_, event) => event.key === "Escape" && notice(""));
  on("click", "[data-back]", () => history.back());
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
    field.dispatchEvent(new Event("input", { bubbles: true }));
    field.focus();
  });
  on("submit", "[data-confirm]", (form, event) => confirm(form.dataset.confirm) || event.preventDefault());
  on("change", "[data-submit-on-change] select", (select) => select.form.requestSubmit());
  on("keydown", "[data-enter-sends]", (field, event) => {
    if (event.key !== "Enter" || event.shiftKey || event.isComposing) return;
    event.preventDefault();
    field.form.querySelector("button.primary").click();
  });

  refresh();
  setInterval(refresh, 30000);
})();
