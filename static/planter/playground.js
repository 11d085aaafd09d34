// The playground: picks kept in the address, attached files, and a message that is sent only as it was meant.
(() => {
  const byId = (id) => document.getElementById(id);
  const [ask, text, attached, turns, draft] = ["ask", "text", "attached", "turns", "draft-form"].map(byId);
  const problem = (value) => document.dispatchEvent(new CustomEvent("problem", { detail: { value } }));
  const isNarrow = matchMedia("(max-width: 1000px)").matches;

  // Picks. With them in the address, a reload or Back draws the lists and the panel from the same picks.
  const keepPicks = () => history.replaceState(null, "", byId("picks").dataset.address);
  if ("posted" in byId("page-state").dataset) keepPicks();
  byId("setup").addEventListener("htmx:afterSwap", (event) => {
    if (event.target !== byId("setup")) return;
    keepPicks();
    byId("refusal")?.remove();
    text.placeholder = "goesOn" in byId("advice").dataset ? "Ask a follow-up…" : "Ask about the workspace…";
  });
  // Enter would press the form's first button, which is a drill.
  byId("setup").addEventListener("keydown", (event) => event.key === "Enter" && event.target.matches("#picks input") && event.preventDefault());

  function offerToAdd(event) {
    if (event.target.id !== "workspace" || event.target.value !== "+") return;
    event.stopPropagation();
    event.target.value = event.target.querySelector("[selected]").value;
    byId("adding").showModal();
  }
  document.addEventListener("change", offerToAdd, true);
  document.querySelector("#adding[data-refused]")?.showModal();

  document.addEventListener("click", (event) => {
    event.target.closest("[data-closes]")?.closest("dialog").close();
    const question = event.target.closest("[data-asks]")?.dataset.asks;
    if (question && !confirm(question)) event.preventDefault();
    const link = event.target.closest("[data-takes-text]");
    if (link && text.value.trim() && text.value.length < 2000) {
      const address = new URL(link.href);
      address.searchParams.set("message", text.value);
      link.href = address;
    }
  });

  // Attached files are kept as JSON in a field of the form, so they outlive a refusal or a reload as typed text does.
  function files() {
    try {
      return JSON.parse(attached.value);
    } catch {
      return [];
    }
  }

  function setFiles(list) {
    attached.value = list.length ? JSON.stringify(list) : "";
    attached.dispatchEvent(new Event("input", { bubbles: true }));
  }

  function chip(file, index) {
    const item = document.createElement("li");
    const remove = Object.assign(document.createElement("button"), { type: "button", className: "bare", textContent: "×" });
    remove.ariaLabel = `Remove ${file.name}`;
    remove.addEventListener("click", () => {
      setFiles(files().filter((_, each) => each !== index));
      text.focus();
    });
    item.append(`${file.name} · ${file.text.length.toLocaleString()} characters`, remove);
    return item;
  }

  const drawChips = () => byId("chips").replaceChildren(...files().map(chip));

  function read(file) {
    return new Promise((resolve, reject) => {
      const reader = new FileReader();
      reader.onload = () => resolve(reader.result);
      reader.onerror = () => reject(new Error("it could not be read"));
      reader.readAsText(file);
    });
  }

  async function attach(file) {
    const most = Number(attached.dataset.most);
    const tooLong = new Error(`a message's files can have at most ${most.toLocaleString()} characters`);
    if (file.size > 4 * most) throw tooLong;
    const content = await read(file);
    if (/[\0\ufffd]/.test(content)) throw new Error("it is not text in UTF-8");
    if (!content.trim()) throw new Error("it is empty");
    const list = [...files().filter((each) => each.name !== file.name || each.text !== content), { name: file.name, text: content }];
    if (list.reduce((sum, each) => sum + each.text.length, 0) > most) throw tooLong;
    if (list.length > attached.dataset.mostFiles) throw new Error(`a message can have at most ${attached.dataset.mostFiles} files`);
    setFiles(list);
  }

  async function attachAll(list, event) {
    if (!list.length) return;
    event.preventDefault();
    for (const file of [...list]) await attach(file).catch((error) => problem(`${file.name} was not attached: ${error.message}.`));
    byId("attach").value = "";
    text.focus();
  }

  attached.addEventListener("input", drawChips);
  byId("attach").addEventListener("change", (event) => attachAll(event.target.files, event));
  text.addEventListener("paste", (event) => event.clipboardData.getData("text/plain") || attachAll(event.clipboardData.files, event));
  ask.parentElement.addEventListener("dragover", (event) => event.dataTransfer.types.includes("Files") && event.preventDefault());
  ask.parentElement.addEventListener("drop", (event) => attachAll(event.dataTransfer.files, event));
  drawChips();

  // Sending.
  draft?.addEventListener("input", () => {
    draft.dataset.changed = "";
    byId("draft-state").textContent = "These changes are not applied yet.";
  });

  let isReachable = false;
  async function sendIfReachable(submitter) {
    const answer = await fetch("/v1/health", { signal: AbortSignal.timeout(4000) }).catch(() => null);
    if (!answer?.ok) return problem("Planter cannot be reached, so nothing was sent. Your message is still here.");
    isReachable = true;
    ask.requestSubmit(submitter);
    isReachable = false;
  }

  ask.addEventListener("submit", (event) => {
    if (draft && "changed" in draft.dataset) {
      event.preventDefault();
      problem("Nothing was sent, since your draft has changes that are not applied. Apply them first.");
    } else if (!isReachable && (!navigator.onLine || document.body.matches(".stalled"))) {
      event.preventDefault();
      event.stopPropagation();
      sendIfReachable(event.submitter);
    } else if (event.submitter === byId("send")) sessionStorage.setItem("typing", "1");
  });

  // On a phone, focus brings up the keyboard, so it is taken only to go on typing.
  const wasTyping = sessionStorage.getItem("typing");
  sessionStorage.removeItem("typing");
  const isAsked = document.querySelector(".approval, dialog[open]");
  if (!isAsked && (wasTyping || !(isNarrow || draft))) {
    text.focus({ preventScroll: true });
    text.setSelectionRange(text.value.length, text.value.length);
  }

  // An approval card takes the focus, and hands it back at the run's end.
  document.body.addEventListener("ended", () => {
    if (!isNarrow && document.activeElement.matches("body, .approval")) text.focus({ preventScroll: true });
  });

  // Earlier turns come in above, and what was being read stays where it is.
  let belowTop = 0;
  turns.addEventListener("htmx:beforeSwap", (event) => {
    if (event.target.id === "earlier") belowTop = turns.scrollHeight - turns.scrollTop;
  });
  turns.addEventListener("htmx:afterSwap", () => {
    if (!belowTop) return;
    turns.scrollTop = turns.scrollHeight - belowTop;
    belowTop = 0;
    (byId("earlier") ?? turns).focus({ preventScroll: true });
  });

  if (isNarrow) byId("history")?.removeAttribute("open");
})();
