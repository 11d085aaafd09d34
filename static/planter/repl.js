// The REPL panel takes one input at a time, shows it while it runs, and counts down to the session's end.
(() => {
  const byId = (id) => document.getElementById(id);
  const [panel, entries, source, running, timeLeft] = ["repl", "entries", "source", "running", "time-left"].map(byId);
  const WARNING_SECONDS = 60;
  let socket;
  let sentAt = 0;
  let endsAt = 0;
  let answered = 0;

  function setRunning(isRunning) {
    running.hidden = !isRunning;
    byId("evaluate").disabled = isRunning;
    byId("progress").replaceChildren();
    entries.scrollTop = entries.scrollHeight;
    tick();
  }

  function tick() {
    byId("running-for").textContent = `${Math.floor((Date.now() - sentAt) / 1000)} s`;
    const seconds = Math.max(0, Math.round((endsAt - Date.now()) / 1000));
    const isNear = seconds <= WARNING_SECONDS;
    timeLeft.hidden = !endsAt;
    timeLeft.className = isNear ? "note warn" : "help";
    timeLeft.textContent = `This session ends in ${isNear ? `${seconds} s` : `${Math.ceil(seconds / 60)} min`}, and its definitions with it.`;
  }

  byId("input").addEventListener("submit", (event) => {
    event.preventDefault();
    if (!running.hidden) return;
    if (!socket) {
      document.dispatchEvent(new CustomEvent("problem", { detail: { value: "Planter cannot be reached, so nothing was run." } }));
      return;
    }
    socket.send(JSON.stringify({ source: source.value }));
    byId("running-source").textContent = source.value;
    source.value = "";
    source.focus();
    sentAt = Date.now();
    setRunning(true);
  });

  byId("stop").addEventListener("click", () => {
    socket?.send(JSON.stringify({ stop: true }));
    source.focus();
  });

  panel.addEventListener("htmx:wsOpen", (event) => {
    socket = event.detail.socketWrapper;
    byId("evaluate").disabled = false;
  });

  panel.addEventListener("htmx:wsAfterMessage", () => {
    const all = entries.querySelectorAll(".entry");
    if (all.length > answered) {
      answered = all.length;
      const opening = all[answered - 1].querySelector("[data-clock-ms]");
      if (opening) endsAt = sentAt + Number(opening.dataset.clockMs);
      setRunning(false);
    }
    if (entries.lastElementChild.matches(".ended") && endsAt) {
      endsAt = 0;
      entries.scrollTop = entries.scrollHeight;
      tick();
    }
    byId("progress").scrollTop = byId("progress").scrollHeight;
  });

  panel.addEventListener("htmx:wsClose", (event) => {
    if (event.detail.event.code === 4403) return location.reload(); // The right to this REPL has ended. The page says why.
    socket = null;
    if (endsAt || !running.hidden) entries.append(byId("dropped").content.cloneNode(true));
    if (!running.hidden) source.value ||= byId("running-source").textContent;
    endsAt = 0;
    setRunning(false);
  });

  setInterval(() => {
    tick();
    if (!running.hidden) socket?.send(JSON.stringify({ peek: true }));
  }, 500);
})();
