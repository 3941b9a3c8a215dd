// What both views share: messages, moving between pages, and bringing this one up to date.

const HOLD_MS = 60_000;

export const $ = (selector) => document.querySelector(selector);
export const $$ = (selector) => [...document.querySelectorAll(selector)];

// Two people may take turns in one tab, and each has their own steps to retrace and undo.
const { person } = document.body.dataset;
export const recall = (key) => JSON.parse(sessionStorage.getItem(`${person}\n${key}`));
export function remember(key, value) {
  if (value == null) sessionStorage.removeItem(`${person}\n${key}`);
  else sessionStorage.setItem(`${person}\n${key}`, JSON.stringify(value));
}

/** Send something to the app, under the name that this page shows. */
export function send(path, body, options) {
  const headers = { "Content-Type": "application/json", Reviewer: encodeURIComponent(person) };
  return fetch(path, { method: "POST", headers, body, ...options });
}

export const tidy = (text) => text.trim().replace(/\s+/g, " ");
export const plural = (count, noun) => `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;

export function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

/** Handle clicks on whatever matches, now or after a refresh. */
export function onClick(selector, handle) {
  addEventListener("click", (event) => {
    const target = event.target.closest(selector);
    if (target) handle(target, event);
  });
}

let fading;

/** An `alert` stays until it is dismissed. The rest fade: a `toast` confirms, a `remark` warns, a `hint` explains. */
export function say({ alert, toast, remark, hint }) {
  for (const line of $$("#toast, dialog [role=status]")) line.textContent = "";
  if (!hint) for (const line of $$("[role=alert]")) line.textContent = "";
  const text = alert ?? toast ?? remark ?? hint ?? "";
  const inDialog = $(`dialog[open] [role=${alert ? "alert" : "status"}]`);
  (inDialog ?? $(alert ? "#alert" : "#toast")).textContent = text;
  $("#toast").className = hint ? "hint" : remark ? "remark" : "";
  clearTimeout(fading);
  fading = setTimeout(() => ($("#toast").textContent = ""), 3000 + 40 * text.length);
}

/** Load a page, which finds `arrival` there and says its message. */
export function go(url, arrival) {
  remember("arrival", arrival);
  if (new URL(url, location).href === location.href) location.reload();
  else location.assign(url);
}

/** Show what is true now, and leave the fields and the focus alone. Resolve to false if only a reload can. */
export async function refresh() {
  const text = await fetch(location.href)
    .then((response) => (response.ok ? response.text() : ""))
    .catch(() => "");
  if (!text) return true;
  const fresh = new DOMParser().parseFromString(text, "text/html");
  const parts = $$("[data-live]").map((part) => [part, fresh.getElementById(part.id)]);
  const layout = (page) => [page.body.dataset.person, page.querySelector("#photo")?.dataset.forAltText].join();
  if (layout(fresh) !== layout(document) || !parts.every(([, now]) => now)) return false;
  for (const [part, now] of parts) if (!part.isEqualNode(now)) part.replaceWith(now);
  dispatchEvent(new CustomEvent("refreshed", { detail: fresh }));
  return true;
}

export function showFilters(shown) {
  $("#show-filters").setAttribute("aria-expanded", shown);
  $("#filters").classList.toggle("shown", shown);
  if (shown) scrollTo(0, 0);
}

function markMissing(image) {
  image.closest("[data-picture]")?.classList.add("missing");
  image.hidden = true;
}

/** A page comes with the shallowest folders, and gets the rest when they are wanted. */
async function listFolders({ target: list }) {
  if (!list.matches("[data-partial]")) return;
  const folders = await fetch("/folders").then((response) => response.json()).catch(() => null);
  if (!folders) return;
  const listed = new Map([...list.options].map((option) => [option.value, option]));
  const root = `${document.body.dataset.root}/`;
  let last = list.options[0];
  for (const folder of folders) {
    const option = listed.get(folder) ?? new Option(folder.replace(root, ""), folder);
    if (!option.isConnected) last.after(option);
    last = option;
  }
  delete list.dataset.partial;
}

let heldAt = Date.now();

/** Whoever is at work keeps their photos. One who comes back is told if someone has them now. */
async function keepHold() {
  if (!("holds" in document.body.dataset) || Date.now() - heldAt < HOLD_MS) return;
  heldAt = Date.now();
  const photos = JSON.stringify($$("[data-id]").map((photo) => photo.dataset.id));
  const others = await send("/hold", photos).then((response) => response.json()).catch(() => []);
  const what = $("#photo") ? "This photo is" : "Some of these photos are";
  if (others.length) say({ alert: `${what} now with ${others.join(" and ")}.` });
}

for (const type of ["keydown", "pointermove", "pointerdown"]) addEventListener(type, keepHold, true);
onClick("[data-opens]", (opener) => {
  const dialog = document.getElementById(opener.dataset.opens);
  for (const line of dialog.querySelectorAll("p[role]")) line.textContent = "";
  dialog.showModal();
  // `autofocus` would also be tried as the page loads, in a race with the focus that a view restores.
  dialog.querySelector("[data-first]")?.focus();
});
onClick("[data-closes]", (button) => button.closest("dialog").close());
onClick("#alert", (line) => (line.textContent = ""));
onClick("#show-filters", () => showFilters(!$("#filters").classList.contains("shown")));
for (const type of ["focus", "pointerenter"]) $("[name=folder]")?.addEventListener(type, listFolders);

// Back must show what is true now, and not the page as it was left.
addEventListener("pageshow", (event) => event.persisted && location.reload());

document.addEventListener("error", ({ target }) => target.matches("img") && markMissing(target), true);
for (const image of $$("img")) if (image.complete && image.currentSrc && !image.naturalWidth) markMissing(image);

export const arrival = recall("arrival") ?? {};
remember("arrival", null);
say(($(".nothing") && arrival.ifGone) || arrival);
