// One click is one action, on the button that was meant. This holds for every button that changes something.
(() => {
  const SETTLE_MS = 700; // About how long it takes to notice that a button has changed.
  const RESEND_MS = 10000; // After this a form may be sent again, since its loading may have been stopped.

  function actingButton(element) {
    const button = element?.closest?.("button, [type=submit]");
    if (!button) return null;
    const submits = button.type === "submit" && button.form?.getAttribute("method") === "post";
    return submits || button.hasAttribute("hx-post") ? button : null;
  }

  const meaningOf = (button) =>
    button ? [button.textContent, button.value, button.ariaLabel, button.getAttribute("hx-post")].join() : "";

  function hold(button, ms) {
    button.ariaDisabled = "true";
    setTimeout(() => (button.ariaDisabled = null), ms);
  }

  // A button that takes another's place under the pointer is held for a moment.
  let pointer = null;
  let lastSeen = { meaning: "", at: 0 };
  let isOnButton = false;
  const underPointer = () => pointer && actingButton(document.elementFromPoint(pointer.x, pointer.y));

  function aim(event) {
    if (event.clientX === pointer?.x && event.clientY === pointer?.y) return;
    pointer = { x: event.clientX, y: event.clientY };
    lastSeen = { meaning: meaningOf(actingButton(event.target)), at: Date.now() };
    isOnButton = Boolean(lastSeen.meaning);
  }

  function noticeChange() {
    if (!lastSeen.meaning) return;
    const button = underPointer();
    if (isOnButton) lastSeen.at = Date.now();
    isOnButton = Boolean(button);
    if (!button) return;
    if (meaningOf(button) !== lastSeen.meaning && Date.now() - lastSeen.at < SETTLE_MS) hold(button, SETTLE_MS);
    lastSeen.meaning = meaningOf(button);
  }

  document.addEventListener("pointermove", aim, true);
  document.addEventListener("pointerdown", aim, true);
  new MutationObserver(noticeChange).observe(document.body, { childList: true, subtree: true });

  // The same, when the click has loaded another page.
  const lastClick = JSON.parse(sessionStorage.getItem("last-click"));
  if (lastClick && Date.now() - lastClick.at < SETTLE_MS) {
    const button = actingButton(document.elementFromPoint(lastClick.x, lastClick.y));
    if (button) hold(button, SETTLE_MS);
  }

  function admitClick(event) {
    const button = actingButton(event.target);
    if (!button) return;
    const isHeld = button.ariaDisabled === "true" && event.detail > 0; // Against the pointer. A key is no stray click.
    if (event.detail > 1 || isHeld || button.matches(".htmx-request")) {
      event.preventDefault();
      event.stopImmediatePropagation();
    } else if (event.detail === 1) {
      sessionStorage.setItem("last-click", JSON.stringify({ x: event.clientX, y: event.clientY, at: Date.now() }));
    }
  }
  document.addEventListener("click", admitClick, true);

  // On the window, so that it comes after whatever else may cancel the form.
  addEventListener("submit", (event) => {
    const form = event.target;
    if (event.defaultPrevented || form.getAttribute("method") !== "post") return;
    if (form.ariaBusy === "true") return event.preventDefault();
    form.ariaBusy = "true";
    setTimeout(() => (form.ariaBusy = null), RESEND_MS);
  });

  // A page that Back brings out of the browser's memory shows old facts, and its forms have been used.
  addEventListener("pageshow", (event) => event.persisted && location.reload());

  // Reloading the reply to a form shows the form's page, and does not send it again.
  const cameFromHere = document.referrer.split("?")[0] === location.origin + location.pathname;
  if (document.querySelector("#page-state[data-posted]") && cameFromHere) history.replaceState(null, "");
})();
