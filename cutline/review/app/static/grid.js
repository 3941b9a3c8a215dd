// Many photos at a time. The selection and the place in it last through a reload and Back.

import { Draft } from "./drafts.js";
import { isCommand } from "./keys.js";
import { $, $$, onClick, recall, remember, say } from "./page.js";
import { decide, inTurn, show } from "./saving.js";
import { completeTerms } from "./terms.js";

const cards = () => $$(".cards > li");
const box = (card) => card.querySelector("input");
const chosen = () => cards().filter((card) => box(card).checked);
const key = () => `grid ${location.search}`;
// `anchor` is the id of the photo from which Shift selects.
let { ids = [], cursor = -1, anchor } = recall(key()) ?? {};

function changed() {
  ids = chosen().map((card) => card.dataset.id);
  remember(key(), { ids, cursor, anchor });
  $("#selected").textContent = ids.length ? `${ids.length} selected` : "Select all";
  $("#all").checked = ids.length > 0 && ids.length === cards().length;
  $("#all").indeterminate = ids.length > 0 && ids.length < cards().length;
  for (const button of $$(".tools button")) button.disabled = !ids.length;
}

function restore() {
  const shown = cards();
  for (const card of shown) box(card).checked = ids.includes(card.dataset.id);
  $(".tools").hidden = !shown.length;
  $("#with-duplicates").hidden = !$(".copies");
  const current = shown[Math.min(cursor, shown.length - 1)];
  if (current && document.activeElement.matches("body, :disabled")) box(current).focus({ preventScroll: true });
  changed();
}

function apply(action, text = "") {
  const wanted = ids;
  const duplicates = $("#duplicates").checked;
  return inTurn(async () => {
    const selected = cards().map((card) => card.dataset).filter(({ id }) => wanted.includes(id));
    // A caption for many photos says nothing of their alt texts.
    const photos = selected.map((one) => ({ ...one, forAltText: action !== "edit" && one.forAltText }));
    if (!photos.length) return say({ alert: "No photo is selected." });
    // The page now ends at its last photo, so those of the next page stay there.
    history.replaceState(null, "", $("#results").dataset.address);
    const { outcome, message } = await decide(photos, { action, text, duplicates });
    if (!outcome) return false;
    if (!action.endsWith("_keyword")) {
      for (const card of cards()) if (wanted.includes(card.dataset.id)) box(card).checked = outcome.conflicts.includes(card.dataset.id);
      if (!outcome.conflicts.length) $("#write").close();
      changed();
    }
    await show(message);
    return !outcome.conflicts.length;
  });
}

const caption = new Draft($("#caption"));
const keyword = new Draft($("#keyword"));
completeTerms(() => ids[0]);
$("#write form").onsubmit = async (event) => {
  event.preventDefault();
  const text = caption.input.value;
  if (!(await apply("edit", text))) return;
  caption.forget(text);
  if (caption.input.value === text) caption.show("");
};
// The dialog stays open, for the next keyword.
$("#terms form").onsubmit = (event) => {
  event.preventDefault();
  keyword.input.focus();
  keyword.submit((text) => apply(event.submitter.value, text));
};
onClick("[data-action]", (button) => apply(button.dataset.action));

onClick(".cards input", (input, event) => {
  const shown = cards();
  const at = shown.indexOf(input.closest("li"));
  const from = shown.findIndex((card) => card.dataset.id === anchor);
  const range = event.shiftKey && from >= 0 ? shown.slice(Math.min(from, at), Math.max(from, at) + 1) : [];
  for (const card of range) box(card).checked = input.checked;
  anchor = shown[at].dataset.id;
  changed();
});
$("#all").onchange = ({ target }) => {
  for (const card of cards()) box(card).checked = target.checked;
  changed();
};
addEventListener("focusin", ({ target }) => {
  if (!target.closest(".cards")) return;
  cursor = cards().indexOf(target.closest("li"));
  changed();
});

addEventListener("keydown", (event) => {
  const shown = cards();
  if (event.key === "Enter" && event.target.matches(".cards input")) shown[cursor].querySelector("a").click();
  const across = shown.filter((card) => card.offsetTop === shown[0].offsetTop).length;
  const step = { ArrowLeft: -1, ArrowRight: 1, ArrowUp: -across, ArrowDown: across }[event.key];
  if (!step || !shown.length || !isCommand(event)) return;
  event.preventDefault();
  const wanted = event.target.closest(".cards") ? cursor + step : cursor;
  const card = shown[Math.min(shown.length - 1, Math.max(0, wanted))];
  box(card).focus({ preventScroll: true });
  card.scrollIntoView({ block: "nearest" });
});

addEventListener("refreshed", restore);
restore();
