// Typed text is a draft until it is saved or discarded. Each change is noted in the browser at
// once, and sent to the workspace soon after, where a tab on any port finds it.

import { $, element, plural, recall, remember, send, tidy } from "./page.js";

const SEND_MS = 200;
const RETRY_MS = 2000;
const SENT_KEPT_MS = 60_000;
const PREFIX = `draft ${$("#drafts").dataset.owner} `;

const kept = new Map(Object.entries(JSON.parse($("#drafts").dataset.kept)));
// By id, the changes that the workspace lacks. A null draft is one that has gone.
const unsent = new Map();
let timer;
let isSending = false;
let isCutOff = false;

const hasUnsentText = () => [...unsent.values()].some(Boolean);

function apply(id, draft) {
  if (draft) kept.set(id, draft);
  else kept.delete(id);
}

function change(id, draft) {
  apply(id, draft);
  unsent.set(id, draft);
  localStorage.setItem(PREFIX + id, JSON.stringify({ draft }));
  timer ??= setTimeout(sendAll, SEND_MS);
  dispatchEvent(new Event("drafts"));
}

async function sendAll({ type } = {}) {
  timer = null;
  const changes = [...unsent];
  if (!changes.length) $("#stranded").textContent = "";
  if (!changes.length || (isSending && type !== "pagehide")) return;
  isSending = true;
  const body = JSON.stringify(Object.fromEntries(changes));
  // A request that outlives its page may have 64 kB.
  const keepalive = new Blob([body]).size < 60_000;
  const response = await send("/drafts", body, { keepalive }).catch(() => null);
  isSending = false;
  for (const [id, draft] of response?.ok ? changes : []) {
    if (unsent.get(id) !== draft) continue;
    unsent.delete(id);
    localStorage.setItem(PREFIX + id, JSON.stringify({ draft, sent: Date.now() }));
  }
  // Their photo has been taken down, so this browser must not keep them either.
  const { dropped = [] } = (await response?.json().catch(() => null)) ?? {};
  const isShown = changes.some(([id, draft]) => dropped.includes(id) && draft.photo === $("#photo")?.dataset.id);
  for (const id of dropped) change(id, null);
  if (isShown) location.reload();
  isCutOff = !response || response.status === 403;
  $("#stranded").textContent = !response?.ok && hasUnsentText()
    ? "The app has not taken your draft, so only this browser has it, at this address."
    : "";
  timer ??= setTimeout(sendAll, response?.ok ? SEND_MS : RETRY_MS);
}

/** Return [id, draft] pairs, the newest first: all of them, or one photo's. */
export const drafts = (photo) =>
  [...kept].filter(([, one]) => photo == null || one.photo === photo).sort(([, a], [, b]) => b.at - a.at);

export function listed([id, draft], action) {
  const discard = element("button", { className: "link", onclick: () => change(id, null) }, "Discard");
  discard.setAttribute("aria-label", `Discard “${draft.text}”`);
  return element("li", {}, element("p", {}, draft.text), action, discard);
}

/** A field whose text is kept. It starts with this tab's draft, else with the newest. */
export class Draft {
  constructor(input, photo = "", name = "The grid's selection") {
    this.input = input;
    this.about = { photo, name, field: input.id };
    this.key = `draft ${photo} ${input.id}`;
    this.forget(input.defaultValue);
    const own = this.all.find(([id]) => id === recall(this.key)) ?? this.all.find(([, one]) => !one.aside);
    if (own) [this.id, { text: input.value }] = own;
    else if (this.isChanged) this.keep();
    input.addEventListener("input", () => this.keep());
    addEventListener("drafts", () => this.id && !kept.has(this.id) && this.show(input.defaultValue));
  }

  get all() {
    return drafts(this.about.photo).filter(([, one]) => one.field === this.about.field);
  }

  get isChanged() {
    return tidy(this.input.value) !== tidy(this.input.defaultValue);
  }

  /** Keep the field's text, in place of what it had before. */
  keep(aside = false) {
    const before = this.id;
    this.id = this.isChanged && this.input.value.trim() ? crypto.randomUUID() : null;
    remember(this.key, aside ? null : this.id);
    if (this.id) change(this.id, { ...this.about, text: this.input.value, at: Date.now(), aside });
    if (before) change(before, null);
  }

  /** Put other text in the field. What was typed there stays a draft. */
  show(text, id = null) {
    if (kept.has(this.id)) this.keep(true);
    this.id = id;
    remember(this.key, id);
    this.input.value = text;
    dispatchEvent(new Event("drafts"));
  }

  /** Drop the drafts that say `text`, which has been saved. */
  forget(text) {
    for (const [id, one] of this.all) {
      if (tidy(one.text) !== tidy(text)) continue;
      if (id === this.id) this.id = null;
      change(id, null);
    }
  }

  /** Empty the field for the next text at once, and put this one back unless `save` takes it. */
  async submit(save) {
    const text = this.input.value;
    this.show("");
    const isSaved = await save(text);
    this.forget(text);
    if (isSaved) return;
    this.input.value = [text, this.input.value].filter(tidy).join("; ");
    this.keep();
  }
}

function showAll() {
  const link = ({ photo, name }) => element("a", { href: photo ? `/?at=${encodeURIComponent(photo)}` : "/grid" }, name);
  $("#drafts ul").replaceChildren(...drafts().map((entry) => listed(entry, link(entry[1]))));
  $("#show-drafts").textContent = plural(kept.size, "draft");
  $("#show-drafts").hidden = !kept.size;
}

// The server drew this page before it had the notes that were sent since the page was asked for.
for (const [key, note] of Object.entries(localStorage)) {
  if (!key.startsWith(PREFIX)) continue;
  const [id, { draft, sent }] = [key.slice(PREFIX.length), JSON.parse(note)];
  if (!sent) unsent.set(id, draft);
  if (!sent || sent >= Math.floor(performance.timeOrigin)) apply(id, draft);
  else if (sent < Date.now() - SENT_KEPT_MS) localStorage.removeItem(key);
}
addEventListener("drafts", showAll);
addEventListener("pagehide", sendAll);
addEventListener("beforeunload", (event) => isCutOff && hasUnsentText() && event.preventDefault(), true);
showAll();
sendAll();
