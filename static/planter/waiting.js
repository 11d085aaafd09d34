// The number of runs that wait for a person, in the navigation and in the tab's title. A hidden tab asks too.
(() => {
  const badge = document.getElementById("waiting");
  if (!badge) return;
  const EVERY_MS = 5000;

  function show(count) {
    badge.hidden = count === 0;
    badge.firstElementChild.textContent = count;
    const title = document.title.replace(/^\(\d+\) /, "");
    document.title = count ? `(${count}) ${title}` : title;
  }

  async function ask() {
    try {
      const response = await fetch(badge.dataset.source, { redirect: "error", signal: AbortSignal.timeout(EVERY_MS) });
      show((await response.json()).waiting);
    } catch {
      // The count stays as it was. A page that shows live news says that Planter is not answering.
    }
    setTimeout(ask, EVERY_MS);
  }

  show(Number(badge.firstElementChild.textContent));
  setTimeout(ask, EVERY_MS);
})();
