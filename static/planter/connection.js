// A page never passes off old news as live. An element with data-expects-news="SECONDS" must hear from the server that
// often, by an htmx reply or a socket's message. If it does not, or the browser is offline, the page says so.
(() => {
  const banner = document.getElementById("stalled");
  let heardAt = Date.now();
  let waitingSince = Date.now();

  function look() {
    const patience = document.querySelector("[data-expects-news]")?.dataset.expectsNews;
    if (!patience || document.hidden) waitingSince = Date.now();
    const isStalled = !navigator.onLine || Date.now() - waitingSince > patience * 1000;
    if (isStalled === !banner.hidden) return;
    banner.querySelector("span").textContent = new Date(heardAt).toLocaleTimeString();
    banner.hidden = !isStalled;
    document.body.classList.toggle("stalled", isStalled);
    document.dispatchEvent(new Event(isStalled ? "planter:stalled" : "planter:back"));
  }

  function heard(event) {
    if (!event.target.closest?.("[data-expects-news]")) return;
    heardAt = Date.now();
    waitingSince = heardAt;
    look();
  }

  document.addEventListener("htmx:beforeOnLoad", (event) => event.detail.xhr.status < 400 && heard(event));
  document.addEventListener("htmx:wsBeforeMessage", heard);
  document.addEventListener("visibilitychange", () => (waitingSince = Date.now()));
  addEventListener("online", look);
  addEventListener("offline", look);
  setInterval(look, 1000);

  // Sending a form now would replace the page with the browser's own error.
  document.addEventListener("submit", (event) => {
    const isLocal = ["localhost", "127.0.0.1", "[::1]"].includes(location.hostname);
    if (navigator.onLine || isLocal) return;
    event.preventDefault();
    document.dispatchEvent(new CustomEvent("problem", { detail: { value: "You are offline, so nothing was sent." } }));
  });
})();
