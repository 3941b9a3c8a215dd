// What both views share: keys, saving, undo, and what a tab remembers from one page to the next.

export const $ = (selector) => document.querySelector(selector);
export const $$ = (selector) => [...document.querySelectorAll(selector)];

export const recall = (key) => JSON.parse(sessionStorage.getItem(key));
export const remember = (key, value) =>
  value == null ? sessionStorage.removeItem(key) : sessionStorage.setItem(key, JSON.stringify(value));

const UNDO_DEPTH = 200;
let busy = false;

export function warn(text) {
  $("#toast").textContent = "";
  ($("dialog[open] [role=alert]") ?? $("#alert")).textContent = text;
}

/** Load a page, and say something once it is there. */
export function go(url, arrival) {
  remember("arrival", arrival);
  busy = true;
  if (new URL(url, location).href === location.href) location.reload();
  else location.assign(url);
}

/** Resolve to the server's answer once it is on disk; else say why not, and resolve to null. */
async function post(path, body) {
  if (busy) return null;
  busy = true;
  document.body.setAttribute("aria-busy", "true");
  let reason = "The app does not answer. Check that `cutline review` is still running.";
  try {
    const response = await fetch(path, {
      method: "POST",
      headers: { "Content-Type": "application/json" },
      body: JSON.stringify(body),
      signal: AbortSignal.timeout(60_000),
    });
    if (response.ok) return await response.json();
    if (response.status === 409) {
      go(location.href, {
        alert: "Not saved: this changed elsewhere after the page showed it. Look again, then decide.",
      });
      return null;
    }
    const answer = await response.text();
    reason = answer.startsWith("{") ? (JSON.parse(answer).error ?? "The request was refused.") : answer;
  } catch {
    // The reason above stands.
  }
  busy = false;
  document.body.removeAttribute("aria-busy");
  warn(`Not saved. ${reason}${body.text ? " Your text is still here." : ""}`);
  return null;
}

/** Record a decision on elements that carry a photo's id and version. Resolve to a summary. */
export async function decide(elements, action, text = "", duplicates = false) {
  const photos = Object.fromEntries(elements.map(({ dataset }) => [dataset.id, dataset.version]));
  const saved = await post("/decide", { photos, action, text, duplicates });
  if (!saved) return null;
  const whom = (saved.photos === 1 && elements[0].dataset.name) ||
    `${saved.photos} photo${saved.photos === 1 ? "" : "s"}`;
  const summary = {
    approve: `Approved ${whom}`,
    edit: `Saved the caption of ${whom}`,
    reject: `Rejected ${whom}`,
    add_keyword: `Added “${text}” to ${whom}`,
    remove_keyword: `Removed “${text}” from ${whom}`,
  }[action];
  const step = { entries: saved.entries, url: location.href, summary };
  remember("undo", [...(recall("undo") ?? []), step].slice(-UNDO_DEPTH));
  return summary;
}

export async function undo(entries, url = location.href, summary = "") {
  if (!(await post("/undo", { entries }))) return;
  const left = (recall("undo") ?? []).filter((step) => !step.entries.every((e) => entries.includes(e)));
  remember("undo", left);
  go(url, { toast: summary ? `Undone: ${summary}` : "Undone" });
}

const isTyping = (element) => element.matches("textarea, select, input:not([type=checkbox])");

/** Whether a key press is meant for the page, and not for a field, a dialog or the browser. */
export const isCommand = (event) =>
  !(event.ctrlKey || event.metaKey || event.altKey || isTyping(event.target) || $("dialog[open]")) &&
  $("#single-keys").checked;

function showFilters(shown) {
  $("#show-filters").setAttribute("aria-expanded", shown);
  $("#filters").classList.toggle("shown", shown);
}

// `autofocus` would also be tried as the page loads, in a race with the focus that a view restores.
function showDialog(dialog) {
  dialog.showModal();
  dialog.querySelector("[data-first]")?.focus();
}

addEventListener("keydown", (event) => {
  if (event.key === "Escape" && !$("dialog[open]")) {
    $("#alert").textContent = "";
    if (isTyping(event.target)) $("#main").focus({ preventScroll: true });
  }
  const key = event.key.length === 1 ? event.key.toLowerCase() : event.key;
  const target = isCommand(event) && $$("[data-key]").find((one) => one.dataset.key === key);
  if (!target) return;
  event.preventDefault();
  // A key that is held down must not approve photos that nobody saw.
  if (event.repeat || busy) return;
  if (!isTyping(target)) return target.click();
  if (target.closest("#filters")) showFilters(true);
  target.focus();
  target.setSelectionRange(target.value.length, target.value.length);
});

addEventListener("click", ({ target }) => {
  const opener = target.closest("[data-opens]");
  if (opener) showDialog(document.getElementById(opener.dataset.opens));
  if (target.closest("[data-closes]")) target.closest("dialog").close();
  if (target.id === "alert") target.textContent = "";
});

// Back must show what is true now, and not the page as it was left.
addEventListener("pageshow", (event) => event.persisted && location.reload());

for (const image of $$("img")) {
  const missing = () => {
    image.closest(".frame, label")?.classList.add("missing");
    image.hidden = true;
  };
  image.addEventListener("error", missing);
  if (image.complete && image.currentSrc && !image.naturalWidth) missing();
}

$("#show-filters").onclick = () => showFilters(!$("#filters").classList.contains("shown"));
$("#single-keys").checked = !localStorage.getItem("no-keys");
$("#single-keys").onchange = ({ target }) => localStorage.setItem("no-keys", target.checked ? "" : "1");

const last = recall("undo")?.at(-1);
$("#undo").disabled = !last;
$("#undo").title = last ? `Undo: ${last.summary}` : "";
$("#undo").onclick = () => undo(last.entries, last.url, last.summary);

export const arrival = recall("arrival") ?? {};
remember("arrival", null);
$("#alert").textContent = arrival.alert ?? "";
$("#toast").textContent = arrival.toast ?? "";
