// The run list. While someone points at it, or has ticked a run, its rows change in place and none of them moves.
(() => {
  const list = document.getElementById("run-list");
  const killSeveral = document.getElementById("kill-several");
  const boxes = () => [...list.querySelectorAll("[name=run]")];
  const ticked = () => boxes().filter((box) => box.checked);
  const canPoint = () => matchMedia("(hover: hover)").matches;
  const shownIds = () => [...list.querySelectorAll("[data-run]")].map((row) => row.dataset.run);
  const isHeld = () => (canPoint() && list.querySelector("table:hover")) || ticked().length > 0;

  function showTicked() {
    killSeveral.hidden = ticked().length === 0;
    killSeveral.textContent = `Kill ${ticked().length} selected`;
  }

  list.addEventListener("htmx:configRequest", (event) => {
    if (event.target.id === "run-table" && isHeld()) event.detail.headers["X-Held"] = shownIds().join();
  });
  list.addEventListener("htmx:beforeSwap", (event) => {
    const wasAskedFreely = event.target.id === "run-table" && !event.detail.requestConfig.headers["X-Held"];
    if (wasAskedFreely && isHeld()) event.detail.shouldSwap = false;
  });
  // A finger gives no warning before it lands, so the rows may just have moved.
  list.addEventListener("htmx:confirm", (event) => {
    const run = event.target.dataset.kills;
    if (run && !canPoint() && !confirm(`Kill ${run}?`)) event.preventDefault();
  });
  list.addEventListener("change", (event) => {
    if (event.target.id === "tick-all") for (const box of boxes()) box.checked = event.target.checked;
    showTicked();
  });
  list.addEventListener("htmx:afterSwap", showTicked);
  showTicked();
})();
