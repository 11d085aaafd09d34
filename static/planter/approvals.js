// Approval cards. An update never replaces a card, so a typed note stays, and it never moves one that is still open.
(() => {
  const box = document.getElementById("approvals");
  if (!box) return;
  const LINGER_MS = 2500; // Long enough to read who decided.
  const cardsIn = (root) => [...root.querySelectorAll("[data-approval]")];
  const find = (root, id) => root.querySelector(`[data-approval="${id}"]`);
  const isSettled = (card) => card.classList.contains("settled");
  const holdsUnsentNote = (card) => card.querySelector("[name=note]").value && !card.dataset.sent;

  function settle(card, words) {
    const hadFocus = card.contains(document.activeElement);
    card.style.minHeight = `${card.getBoundingClientRect().height}px`;
    card.classList.add("settled");
    card.querySelector("h2 span").textContent = ` ${words}`;
    for (const button of card.querySelectorAll("button")) button.disabled = true;
    card.querySelector("[name=note]").readOnly = true;
    if (hadFocus) (cardsIn(box).find((each) => !isSettled(each)) ?? card).focus({ preventScroll: true });
    setTimeout(clearAway, LINGER_MS);
  }

  // Only from the end, since removing a card would pull up those below it.
  function clearAway() {
    for (const card of cardsIn(box).reverse()) {
      if (!isSettled(card) || holdsUnsentNote(card)) break;
      card.remove();
    }
  }

  function add(card) {
    clearAway();
    const isAlone = cardsIn(box).every(isSettled);
    box.append(card);
    htmx.process(card);
    if (isAlone) present(card);
  }

  // The focus goes to the card, and not to Allow, so that a stray Enter decides nothing. Typing is not interrupted.
  function present(card) {
    const focused = document.activeElement;
    if (!card || (focused.matches("input, textarea") && focused.value && !focused.readOnly)) return;
    card.scrollIntoView({ block: "nearest" });
    card.focus({ preventScroll: true });
  }

  box.addEventListener("htmx:oobBeforeSwap", (event) => {
    event.detail.shouldSwap = false;
    const news = event.detail.fragment;
    for (const card of cardsIn(box)) {
      if (isSettled(card) || find(news, card.dataset.approval)) continue;
      const decision = news.querySelector(`[data-decided="${card.dataset.approval}"]`);
      settle(card, decision?.textContent ?? "No longer waiting: this call was not made.");
    }
    for (const card of cardsIn(news)) if (!find(box, card.dataset.approval)) add(card);
  });

  box.addEventListener("htmx:afterRequest", (event) => {
    if (event.detail.successful) event.target.closest("[data-approval]").dataset.sent = "1";
  });

  present(cardsIn(box)[0]);
})();
