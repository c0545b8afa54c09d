// The keyboard and live updates. Plain keys only move and choose, since any of them can be part of a sentence.
// It runs before the page is drawn, so that no form is ever on the screen without it.
"use strict";

const all = (selector) => [...document.querySelectorAll(selector)];
const one = (selector) => document.querySelector(selector);
const TEXT_BOX = "textarea, select, input:not([type=radio], [type=checkbox])";
const GUARDED = "form[method=post]:not([data-harmless])";

function moveInList(step) {
  const rows = all("[data-row]");
  const at = rows.indexOf(document.activeElement);
  rows[Math.min(Math.max(at + step, 0), rows.length - 1)]?.focus();
}

function hint(id) {
  for (const it of all(".key-hint")) it.hidden = it.id !== id;
}

// A key that is no shortcut shows that someone is typing outside a box: its neighbours were no shortcuts either.
function takeAsProse() {
  if (!one("#typing")) return;
  for (const it of all("[data-keys] [type=radio]")) it.checked = it.defaultChecked;
  for (const it of all("[name=meant]")) it.checked = false;
  hint("typing");
}

// The one thing that a plain Enter sends: a rejection with its reason, and no label.
function isPlainRejection(box) {
  if (!box.matches(".note input")) return false;
  const fields = new FormData(box.form);
  const isLabelled = fields.get("label");
  return fields.get("verdict") === "reject" && box.value.trim() !== "" && !isLabelled;
}

function onEnter(event, hasCommand) {
  const { target } = event;
  const isGuarded = target.closest(GUARDED) || (target === document.body && one(GUARDED));
  const isItsOwn = !isGuarded || (!hasCommand && target.matches("textarea, summary"));
  // A key that is held down must not carry on into the next page.
  if (isItsOwn && (!event.repeat || target.matches("textarea"))) return;
  event.preventDefault();
  if (event.repeat) return;
  const button = target.matches("button") ? target : one("[data-keys] [data-send]");
  if (button && (hasCommand || isPlainRejection(target))) button.click();
  else hint("how-to-send");
}

function onShortcut(event) {
  const { key } = event;
  const control = all("[data-key]").find((it) => it.dataset.key === key);
  if (key === "j" || key === "k") {
    if (!one("[data-row]")) return takeAsProse();
    moveInList(key === "j" ? 1 : -1);
  } else if (!control) {
    return takeAsProse();
  } else if (!event.repeat) {
    control.click();
  }
  event.preventDefault();
}

document.addEventListener("keydown", (event) => {
  const { key, target } = event;
  const hasCommand = event.ctrlKey || event.metaKey;
  if (event.isComposing || !key) return;
  if (key === "Enter") return onEnter(event, hasCommand);
  if (key === "Escape") {
    hint(null);
    return target.blur();
  }
  if (target.matches(TEXT_BOX)) return;
  if (key === " " || key.startsWith("Arrow")) {
    // These scroll. On a choice or a button they would change it or press it.
    if (!target.closest(GUARDED) || !target.matches(key === " " ? "[type=radio], button" : "[type=radio]")) return;
    event.preventDefault();
    if (target.matches("button")) hint("how-to-send");
    else target.blur();
  } else if ([...key].length === 1 && !hasCommand && !event.altKey && !one("#typing:not([hidden])")) {
    onShortcut(event);
  }
});

document.addEventListener("keyup", (event) => {
  if (event.key === " " && event.target.matches(`${GUARDED} button`)) event.preventDefault();
});

document.addEventListener("click", ({ target }) => {
  hint(null);
  if (!target.matches("[name=verdict]")) return;
  one({ reject: ".note input", edit: ".editor textarea" }[target.value] ?? null)?.focus();
});

// The second click of a double click lands on the next page, where another button may lie.
// And just after an update has moved the buttons, a click was aimed at what lay there before.
let movedAt = -Infinity;
document.addEventListener("click", (event) => {
  const isAstray = event.detail > 1 || (event.detail === 1 && performance.now() - movedAt < 700);
  if (isAstray && event.target.closest(`${GUARDED} button`)) event.preventDefault();
}, true);

document.addEventListener("change", ({ target }) => {
  if (target.matches(".filters select")) target.form.requestSubmit();
});

// What the reader has folded or unfolded stays so, until the page itself has another name for it.
function replace(old, fresh) {
  const inBoth = (selector) => [old, fresh].map((it) => [...it.querySelectorAll(selector)]);
  const [folds, freshFolds] = inBoth("details[data-name]");
  for (const it of freshFolds) it.open = folds.find((was) => was.dataset.name === it.dataset.name)?.open ?? it.open;
  if (old.matches(":active") || fresh.isEqualNode(old)) return;
  const focused = document.activeElement;
  const [[rows, freshRows], [stops, freshStops]] = ["[data-row]", "a, button[id], summary"].map(inBoth);
  const nameOf = (it) => it.getAttribute("href") || it.id || it.parentNode.dataset.name;
  const buttons = () => JSON.stringify(all(`${GUARDED} button`).map((it) => [it.id, it.getBoundingClientRect().y]));
  const before = buttons();
  old.replaceChildren(...fresh.childNodes);
  if (old.querySelector(GUARDED) && buttons() !== before) movedAt = performance.now();
  if (!stops.includes(focused)) return;
  const same = freshStops.find((it) => nameOf(it) === nameOf(focused));
  const inItsPlace = rows.includes(focused) ? (freshRows[rows.indexOf(focused)] ?? freshRows.at(-1)) : null;
  (same ?? inItsPlace)?.focus({ preventScroll: true });
}

// Only parts without a field are replaced, and none that a press is under way on.
const pause = () => 1000 * (one("[data-refreshes]").dataset.refreshes || 2);
function refresh() {
  const [request, began] = [new XMLHttpRequest(), performance.now()];
  request.open("GET", location.pathname + location.search);
  request.setRequestHeader("X-Refresh", "1");
  Object.assign(request, { responseType: "document", timeout: 10000 });
  request.onloadend = () => {
    const isCurrent = request.status === 200 && !request.response?.querySelector("#token");
    one("#stale").hidden = isCurrent;
    if (!isCurrent) keepDraft();
    for (const old of isCurrent ? all("[data-live]") : []) {
      const fresh = request.response.getElementById(old.id);
      if (fresh) replace(old, fresh);
    }
    // A page that is dear to make is asked for less often.
    setTimeout(refresh, Math.max(pause(), 3 * (performance.now() - began)));
  };
  request.send();
}

// Sent twice, the second would find the case closed and hide the answer to the first.
let isSending = false;
document.addEventListener("submit", (event) => {
  if (!event.target.matches(GUARDED)) return;
  if (isSending) event.preventDefault();
  isSending = true;
  setTimeout(() => (isSending = false), 5000);
});

// By the time that has passed here, since this device's clock may be wrong.
function countDown(label) {
  const end = Date.now() + 1000 * label.dataset.seconds;
  const show = () => {
    const left = Math.round((end - Date.now()) / 1000);
    const parts = [[left / 86400, "d"], [(left / 3600) % 24, "h"], [(left / 60) % 60, "min"], [left % 60, "s"]];
    const first = parts.findIndex(([count]) => count >= 1);
    const words = parts.slice(first, first + 2).map(([count, unit]) => `${Math.floor(count)} ${unit}`);
    label.textContent = left > 0 ? `expires in ${words.join(" ")}` : "has expired";
    label.className = left < 120 ? "tag bad" : "";
  };
  show();
  setInterval(show, 1000);
}

// A session may end at any time. What was typed on a case waits in this tab, and returns after the sign-in.
// An approval is never put back: that takes a click on what is on the screen.
const draft = () => JSON.parse(sessionStorage.getItem("draft"));
const TYPED = ".note input, .editor textarea";

function saveDraft(form) {
  const typed = [...form.querySelectorAll(TYPED)];
  const fields = Object.fromEntries(typed.map((it) => [it.name, it.value]));
  const isKept = !one("#stale").hidden;
  const verdict = form.elements.verdict.value;
  sessionStorage.setItem("draft", JSON.stringify({ path: location.pathname, fields, verdict, isKept }));
}

function keepDraft() {
  if (draft()) sessionStorage.setItem("draft", JSON.stringify({ ...draft(), isKept: true }));
}

function restoreDraft(form) {
  const { path, fields, verdict, isKept } = draft() ?? {};
  sessionStorage.removeItem("draft");
  if (isKept && path === location.pathname) {
    for (const it of form.querySelectorAll(TYPED)) it.value = fields[it.name] ?? it.value;
    if (verdict !== "approve") form.elements.verdict.value = verdict;
  }
  saveDraft(form);
  form.addEventListener("input", () => saveDraft(form));
}

document.addEventListener("submit", ({ target }) => {
  if (target.matches("[action='/sign-out']")) sessionStorage.removeItem("draft");
});

document.addEventListener("DOMContentLoaded", () => {
  if (one("#left")) countDown(one("#left"));
  if (one(".note input")) restoreDraft(one(".note input").form);
  else if (one("#token, main > .notice.bad")) keepDraft();
});

// A sign-in link carries its token in the fragment, which reaches no server and no log.
document.addEventListener("DOMContentLoaded", () => {
  if (one("[data-refreshes]")) setTimeout(refresh, pause());
  const token = one("#token");
  if (token && location.hash.length > 1) {
    token.value = location.hash.slice(1);
    token.focus();
    history.replaceState(null, "", location.pathname + location.search);
  }
});
