// Keyboard shortcuts. Every page also works without them.
"use strict";

const verdictForm = document.querySelector("form[data-keys]");

function moveInList(step) {
  const rows = [...document.querySelectorAll("[data-row]")];
  const at = rows.indexOf(document.activeElement);
  rows[Math.min(Math.max(at + step, 0), rows.length - 1)]?.focus();
}

function press(control) {
  control.click();
  (control.value === "edit" ? document.querySelector(".editor textarea") : control).focus();
}

document.addEventListener("keydown", (event) => {
  const { key, target } = event;
  const isTyping = target.matches("textarea, select, input:not([type=radio], [type=checkbox])");
  const hasCommand = event.ctrlKey || event.metaKey;
  if (event.isComposing) return;
  if (key === "Enter" && event.repeat && !target.matches("textarea")) {
    // A key that is held down must not carry on into the next page.
  } else if (key === "Enter" && verdictForm && (hasCommand || target === document.body)) {
    verdictForm.requestSubmit();
  } else if (key === "Escape" && isTyping) {
    target.blur();
  } else if (isTyping || hasCommand || event.altKey) {
    return;
  } else if (key === "j" || key === "k") {
    moveInList(key === "j" ? 1 : -1);
  } else {
    const control = [...document.querySelectorAll("[data-key]")].find((it) => it.dataset.key === key);
    if (!control) return;
    press(control);
  }
  event.preventDefault();
});

// Sent twice, the second would find the case closed and hide the answer to the first.
let isSending = false;
verdictForm?.addEventListener("submit", (event) => {
  if (isSending) event.preventDefault();
  isSending = true;
  setTimeout(() => (isSending = false), 5000);
});

// A sign-in link carries its token in the fragment, which reaches no server and no log.
const token = document.getElementById("token");
if (token && location.hash.length > 1) {
  token.value = location.hash.slice(1);
  history.replaceState(null, "", location.pathname);
}
