// Keeps the page current by fetching it again and patching what differs, so that focus, scrolling
// and half-written notes survive.
"use strict";

let latest = 0;
let timer;
// Folds that the reader has opened or closed, which then stay that way.
const touched = new WeakSet();

function patch(old, fresh) {
  if (old.nodeType !== Node.ELEMENT_NODE) {
    if (old.data !== fresh.data) old.data = fresh.data;
    return;
  }
  for (const name of new Set([...old.getAttributeNames(), ...fresh.getAttributeNames()])) {
    const value = fresh.getAttribute(name);
    if (value === old.getAttribute(name) || (name === "open" && touched.has(old))) continue;
    if (value === null) old.removeAttribute(name);
    else old.setAttribute(name, value);
  }
  if (old.type === "range" && old !== document.activeElement) old.value = fresh.value;

  const wanted = [...fresh.childNodes];
  const ids = new Set(wanted.map((child) => child.id));
  const named = new Map();
  for (const child of [...old.children].filter((child) => child.id)) {
    if (ids.has(child.id)) named.set(child.id, child);
    else child.remove();
  }
  let next = old.firstChild;
  for (const child of wanted) {
    const kept = child.id ? named.get(child.id) : next?.nodeName === child.nodeName && !next.id && next;
    if (kept) patch(kept, child);
    if (kept && kept === next) next = next.nextSibling;
    else old.insertBefore(kept || child, next);
  }
  while (old.childNodes.length > wanted.length) old.lastChild.remove();
}

async function refresh() {
  clearTimeout(timer);
  const turn = ++latest;
  const started = performance.now();
  const text = await fetch(location.href)
    .then((response) => (response.status === 403 ? null : response.text()))
    .catch(() => null);
  if (turn !== latest) return;
  const page = text && new DOMParser().parseFromString(text, "text/html");
  const main = page?.querySelector("main");
  document.getElementById("offline").hidden = Boolean(main);
  if (main) {
    document.title = page.title;
    patch(document.querySelector("main"), main);
  }
  // A large run is asked less often, so that watching never competes with it.
  timer = setTimeout(refresh, Math.max(document.hidden ? 5000 : 700, 8 * (performance.now() - started)));
}

function say(text, failed) {
  const toast = document.getElementById("toast");
  toast.textContent = text;
  toast.className = failed ? "failed" : "";
  setTimeout(() => toast.textContent === text && toast.replaceChildren(), failed ? 15000 : 6000);
}

addEventListener("click", (event) => {
  const summary = event.target.closest("summary");
  if (summary) touched.add(summary.parentNode);
  const link = event.target.closest("main a");
  if (link?.pathname !== location.pathname || event.metaKey || event.ctrlKey || event.shiftKey) return;
  event.preventDefault();
  // What is unfolded now would otherwise fold under the pointer as the choice moves.
  document.querySelectorAll(".tree details[open]").forEach((fold) => touched.add(fold));
  history.pushState(null, "", link.href);
  refresh();
});

addEventListener("input", ({ target }) => {
  if (target.type !== "range") return;
  const at = target.value === target.max ? "" : `&at=${target.value}`;
  history.replaceState(null, "", target.dataset.href + at);
  clearTimeout(timer);
  timer = setTimeout(refresh, 20);
});

addEventListener("submit", async (event) => {
  event.preventDefault();
  const form = event.target;
  if (form.dataset.confirm && !confirm(form.dataset.confirm)) return;
  try {
    const body = new URLSearchParams(new FormData(form, event.submitter));
    const response = await fetch(form.action, { method: "POST", body });
    say(await response.text(), !response.ok);
  } catch {
    say("smithers ui did not answer, so this may not have happened.", true);
  }
  refresh();
});

addEventListener("keydown", (event) => {
  const move = { ArrowDown: 1, ArrowUp: -1 }[event.key];
  if (!move || !event.target.matches(".tree .row")) return;
  event.preventDefault();
  const rows = [...document.querySelectorAll(".tree :is(a, summary)")].filter((row) => row.checkVisibility());
  rows[rows.indexOf(event.target) + move]?.focus();
});

addEventListener("popstate", refresh);
document.addEventListener("visibilitychange", refresh);
timer = setTimeout(refresh, 700);
