// The timeline in the browser. The server renders every row; this places bars, ticks timers, follows and selects.
(() => {
  const byId = (id) => document.getElementById(id);
  const timeline = byId("timeline");
  if (!timeline) return;
  const [rows, scroller, inspector] = ["rows", "scroller", "inspector"].map(byId);
  const url = timeline.dataset.url;
  const clockOffset = Number(timeline.dataset.now) * 1000 - Date.now();
  const isLive = () => byId("status").dataset.live === "1";
  const elapsed = () => Math.max(0, Date.now() + clockOffset - Number(byId("cursor").dataset.started) * 1000) || 0;
  const shownStep = () => inspector.firstElementChild?.dataset ?? {};
  const selectedSeq = () => (shownStep().run === url ? shownStep().seq : undefined); // It may be of an earlier part.

  function spell(ms) {
    if (ms < 1000) return `${Math.round(ms)} ms`;
    if (ms < 60000) return `${(ms / 1000).toFixed(ms % 1000 ? 1 : 0)} s`;
    if (ms >= 3600000) return `${Math.floor(ms / 3600000)} h ${Math.floor(ms / 60000) % 60} min`;
    const seconds = Math.floor(ms / 1000) % 60;
    return `${Math.floor(ms / 60000)} min${seconds ? ` ${seconds} s` : ""}`;
  }

  // The time axis grows in round steps, so that thousands of bars seldom move.
  const SPANS = [0.05, 0.1, 0.2, 0.5, 1, 2, 3, 5, 10, 15, 30, 60, 120, 180, 300, 600, 1200, 1800].map((s) => s * 1000);
  let span = 0;
  function reach(ms) {
    if (ms <= span) return;
    span = SPANS.find((step) => step >= ms) ?? Math.ceil(ms / 3600000) * 3600000;
    timeline.style.setProperty("--span", span);
    byId("axis").textContent = spell(span);
  }

  let axisZero = byId("cursor").dataset.started;
  function placeBars() {
    let end = 1;
    if (axisZero !== byId("cursor").dataset.started) span = 0; // A wait for a person has ended, and is drawn short.
    axisZero = byId("cursor").dataset.started;
    for (const element of timeline.querySelectorAll(":is(#rows, .lanes) > [data-start]:not([style])")) {
      element.style.setProperty("--start", element.dataset.start);
      element.style.setProperty("--took", element.dataset.took);
      end = Math.max(end, Number(element.dataset.start) + Number(element.dataset.took));
    }
    reach(end);
  }

  function tick() {
    if (!isLive() || !byId("offline").hidden || document.body.classList.contains("stalled")) return;
    const now = elapsed();
    reach(now);
    for (const element of timeline.querySelectorAll(".pending")) {
      const took = Math.max(0, now - element.dataset.start);
      element.style.setProperty("--took", took);
      const label = element.querySelector(".took");
      if (label) label.textContent = spell(took);
    }
    tickClock();
  }

  // The run's clock has no zero while it stands still.
  function tickClock() {
    const zero = byId("meters").dataset.zero;
    if (!zero) return;
    const used = Math.max(0, Date.now() + clockOffset - zero * 1000);
    const meter = document.querySelector("[data-meter=time]");
    meter.querySelector("b").textContent = spell(used);
    meter.querySelector("rect").setAttribute("width", `${Math.min(100, (100 * used) / meter.dataset.cap)}%`);
  }

  // Following: a pane stays at its end until the reader scrolls up.
  function follower(pane, following, onChange = () => {}) {
    let lastTop = 0;
    function look() {
      const atEnd = pane.scrollHeight - pane.scrollTop - pane.clientHeight < 24;
      if (atEnd || pane.scrollTop < lastTop) onChange((following = atEnd));
      lastTop = pane.scrollTop;
    }
    pane.addEventListener("scroll", look);
    return (force) => {
      look(); // The reader may have scrolled since the last scroll event.
      if (following || force) pane.scrollTop = pane.scrollHeight;
      look();
    };
  }
  const followRows = follower(scroller, !selectedSeq(), (following) => (byId("follow").hidden = following || !isLive()));
  const followTurns = byId("turns") ? follower(byId("turns"), true) : () => {};
  byId("follow").addEventListener("click", () => followRows(true));

  // The inspector.
  function rowOf(seq) {
    return [...rows.querySelectorAll(`[data-seq="${seq}"], [data-result="${seq}"]`)].pop();
  }

  function markSelected() {
    rows.querySelector(".selected")?.classList.remove("selected");
    const row = selectedSeq() && rowOf(selectedSeq());
    row?.classList.add("selected");
    return row;
  }

  function remember(name, value) {
    if (location.pathname !== url) return;
    const address = new URL(location);
    value ? address.searchParams.set(name, value) : address.searchParams.delete(name);
    history.replaceState(null, "", address);
  }

  async function inspect(seq, runUrl = url) {
    if (seq) await htmx.ajax("GET", `${runUrl}?step=${seq}`, { source: inspector, target: inspector });
    else inspector.replaceChildren();
    inspector.scrollTop = inspector.parentElement.scrollTop = 0;
    remember("step", selectedSeq());
    markSelected()?.scrollIntoView({ block: "nearest" });
  }
  inspector.setAttribute("hx-sync", "this:replace");

  document.addEventListener("click", (event) => {
    if (event.ctrlKey || event.metaKey || event.shiftKey) return;
    const link = event.target.closest(".row > a, [data-step]");
    if (link) {
      event.preventDefault();
      const seq = link.dataset.step ?? link.parentElement.dataset.seq;
      if (link.closest(".part")) inspect(seq, link.pathname);
      else inspect(rowOf(seq)?.dataset.seq ?? seq);
    } else if (event.target.closest("[data-close-step]")) inspect(null);
  });

  document.addEventListener("keydown", (event) => {
    if (event.target.closest("input, textarea, select, dialog") || event.ctrlKey || event.metaKey || event.altKey) return;
    const inRows = event.target.closest(".row");
    const move = { j: 1, k: -1, ...(inRows && { ArrowDown: 1, ArrowUp: -1 }) }[event.key];
    if (event.key === "Escape") inspect(null);
    else if (event.key === "/") byId("search").focus();
    else if (move) {
      const shown = [...rows.querySelectorAll(".row:not([hidden])")];
      const link = shown[shown.indexOf(inRows ?? rows.querySelector(".selected")) + move]?.firstElementChild;
      link?.focus();
      link?.click();
    } else return;
    event.preventDefault();
  });

  // A folded panel is loaded when it is opened, and an open one again when the run ends.
  document.addEventListener("toggle", (event) => event.target.open && event.target.dispatchEvent(new Event("opened")), true);
  document.body.addEventListener("ended", () => {
    for (const panel of document.querySelectorAll("details.card[open]")) panel.dispatchEvent(new Event("opened"));
  });

  // Search runs on the server, since rows hold only the start of each step.
  let searchTimer;
  async function search() {
    searchTimer = null;
    const text = byId("search").value.trim();
    const response = text && (await fetch(`${url}search/?${new URLSearchParams({ q: text })}`));
    const seqs = response?.ok ? new Set((await response.json()).seqs.map(String)) : null;
    if (text !== byId("search").value.trim()) return;
    let found = 0;
    for (const row of rows.children) {
      row.hidden = Boolean(seqs) && !seqs.has(row.dataset.seq) && !seqs.has(row.dataset.result);
      found += !row.hidden;
    }
    byId("found").textContent = seqs ? `${found} of ${rows.children.length}` : "";
    remember("q", text);
  }
  const searchSoon = (ms) => (searchTimer ??= setTimeout(search, ms));
  byId("search").addEventListener("input", () => searchSoon(200));

  // The socket. On each opening the page says what it has, so a drop leaves no gap and no repeat.
  let socket;
  let connection;
  let wasLive = isLive();
  htmx.config.wsReconnectDelay = (tries) => Math.min(5000, 200 * 2 ** tries);
  timeline.addEventListener("htmx:wsOpen", (event) => {
    socket = event.detail.socketWrapper;
    connection = event.detail.event.target;
    socket.send(JSON.stringify({ after: Number(byId("cursor").dataset.seq) }));
    byId("offline").hidden = true;
  });
  timeline.addEventListener("htmx:wsClose", (event) => {
    const code = event.detail.event.code;
    if (code === 4403) return location.reload();
    if (event.detail.event.target !== connection && connection?.readyState === WebSocket.OPEN) return;
    byId("offline").hidden = !isLive();
    // htmx reconnects by itself after these four alone.
    if (isLive() && ![1006, 1011, 1012, 1013].includes(code)) setTimeout(reconnectIfClosed, 1000);
  });
  const reconnectIfClosed = () => connection?.readyState !== WebSocket.OPEN && socket?.reconnect();
  // A connection that has gone silent may not be reported as closed for minutes.
  document.addEventListener("planter:stalled", () => isLive() && navigator.onLine && socket?.reconnect());
  timeline.addEventListener("htmx:wsAfterMessage", () => {
    placeBars();
    tick();
    const row = markSelected();
    if (row && shownStep().pending && !row.classList.contains("pending")) {
      delete shownStep().pending;
      inspect(row.dataset.seq);
    }
    if (byId("search").value) searchSoon(1000);
    followTurns();
    if (wasLive && !isLive()) {
      wasLive = false;
      delete timeline.dataset.expectsNews;
      byId("follow").hidden = true;
      byId("send")?.removeAttribute("disabled");
      htmx.trigger(document.body, "ended");
    }
  });

  placeBars();
  if (byId("search").value) search();
  if (selectedSeq()) markSelected()?.scrollIntoView({ block: "center" });
  // By size, since rows are laid out late, and the verdict takes room from the pane when it comes.
  if (isLive()) {
    const observer = new ResizeObserver(() => followRows());
    for (const element of [rows, scroller]) observer.observe(element);
  }
  followTurns();
  setInterval(tick, 100);
})();
