// One photo at a time. The page is loaded anew only to move on, so typing is never cut short.

import "./keys.js";
import { Draft, drafts, listed } from "./drafts.js";
import { $, arrival, element, onClick, recall, remember, say } from "./page.js";
import { decide, inTurn, leave, show, undo } from "./saving.js";
import { completeTerms } from "./terms.js";

const photo = $("#photo")?.dataset;

// ← retraces this tab's steps, which the queue's order does not give.
const filters = $(".views a").search;
const trail = `before ${photo?.id ?? "the end"} ${filters}`;
if (arrival.from && arrival.from !== location.href) remember(trail, arrival.from);
if (recall(trail)) Object.assign($("#previous"), { href: recall(trail), hidden: false });

if (photo) {
  const caption = new Draft($("#caption"), photo.id, photo.name);
  const keyword = new Draft($("#keyword"), photo.id, photo.name);
  const field = caption.input;
  const withDuplicates = () => $("#duplicates")?.checked ?? false;
  let isUnseen = caption.isChanged;

  function draw() {
    $("#accept span").textContent = caption.isChanged ? "Save" : "Approve";
    $("#unsaved").hidden = !caption.isChanged;
    const standing = field.defaultValue && `It would replace “${field.defaultValue}”`;
    $("#unsaved span").textContent = photo.status === "rejected" ? "The photo's caption is rejected." : standing;
    field.className = caption.isChanged ? `${photo.status} changed` : photo.status;
    field.style.height = "";
    field.style.height = `${field.scrollHeight + 4}px`;
    const others = drafts(photo.id).filter(([id]) => id !== caption.id && id !== keyword.id);
    const offered = others.filter(([, { text }]) => !sending.includes(text)).map(([id, draft]) => {
      const onclick = () => write(draft.field === "caption" ? caption : keyword, draft.text, id);
      return listed([id, draft], element("button", { className: "link", onclick }, `Use this ${draft.field}`));
    });
    $("#others ul").replaceChildren(...offered);
    $("#others").hidden = !offered.length;
  }

  function write(draft, text, id) {
    draft.show(text, id);
    if (id) draft.keep();
    draft.input.focus();
  }

  function moveOn(message = {}) {
    const [kind, text] = Object.entries(message)[0] ?? ["hint", ""];
    const said = `${text}${drafts(photo.id).length ? ` Your draft for ${photo.name} is kept.` : ""}`.trim();
    leave($("#next").href, { [kind]: said, from: location.href });
    return true;
  }

  /** Decide, with the keyword that has been typed, and move on. */
  function settle(action) {
    const term = keyword.input.value.trim();
    const duplicates = withDuplicates();
    let verdict = { action, text: action === "edit" ? field.value : "", add_keywords: term ? [term] : [] };
    return inTurn(async () => {
      if (action === "approve" && photo.status === "edited" && !duplicates) {
        if (!term) return moveOn({ hint: `${photo.name} was already reviewed.` });
        verdict = { action: "add_keyword", text: term };
      }
      const { outcome, message } = await decide([photo], { ...verdict, duplicates });
      if (!outcome) return false;
      if (action === "edit") caption.forget(verdict.text);
      keyword.forget(term);
      return moveOn(message);
    });
  }

  function changeKeyword(action, text) {
    const duplicates = withDuplicates();
    return inTurn(async () => {
      const { outcome, message } = await decide([photo], { action, text, duplicates });
      if (outcome && action === "add_keyword") keyword.forget(text);
      if (outcome) await show(message);
      return Boolean(outcome);
    });
  }

  const sending = [];
  completeTerms(() => photo.id);
  $("#add-keyword").onsubmit = (event) => {
    event.preventDefault();
    const term = keyword.input.value;
    sending.push(term);
    keyword.input.focus();
    keyword.submit((text) => changeKeyword("add_keyword", text)).then(() => sending.shift());
  };
  $("#accept").onclick = (event) => {
    // In a run of A, A, A, a draft from another day must not be saved unread.
    if (isUnseen && caption.isChanged && !event.detail) {
      field.focus();
      say({ hint: "This photo has a draft. Enter saves it." });
    } else if (caption.isChanged) settle("edit");
    else if (field.value) settle("approve");
    else {
      field.focus();
      say({ hint: "This photo has no caption to approve. Write one." });
    }
  };
  $("#reject").onclick = () => settle("reject");
  $("#next").onclick = (event) => {
    if (event.ctrlKey || event.metaKey || event.shiftKey) return;
    event.preventDefault();
    inTurn(moveOn);
  };
  $("#revert").onclick = () => {
    field.value = field.defaultValue;
    caption.keep();
    draw();
    field.focus();
  };
  field.onfocus = () => (isUnseen = false);
  field.oninput = draw;
  field.onkeydown = (event) => {
    if (event.key !== "Enter" || event.isComposing) return;
    event.preventDefault();
    if (!event.repeat) $("#accept").click();
  };
  onClick(".alternatives button", (button) => write(caption, button.value));
  // A second click would land on whatever has taken the button's place.
  onClick(".keywords button", (button, { detail }) => detail < 2 && changeKeyword("remove_keyword", button.value));
  onClick(".history button", (button, { detail }) => detail < 2 && inTurn(() => undo({ entries: [button.value], photo: $("#photo").dataset.id })));

  addEventListener("drafts", draw);
  addEventListener("refreshed", ({ detail: fresh }) => {
    const [typed, now] = [caption.isChanged && field.value, fresh.querySelector("#caption").defaultValue];
    Object.assign(photo, fresh.querySelector("#photo").dataset);
    if (now !== field.defaultValue) Object.assign(field, { defaultValue: now, value: typed || now });
    caption.forget(now);
    draw();
  });

  function closer(x = 0.5, y = 0.5) {
    const view = $("#large");
    $("#closer").setAttribute("aria-pressed", view.classList.toggle("closer"));
    view.scrollTo(x * view.scrollWidth - view.clientWidth / 2, y * view.scrollHeight - view.clientHeight / 2);
    view.focus();
  }
  $("#closer").onclick = () => closer();
  onClick("#large:not(.missing)", (_, event) => closer(event.clientX / innerWidth, event.clientY / innerHeight));
  $("#zoom").onkeydown = (event) => {
    if (event.key.toLowerCase() === "z") $("#zoom").close();
  };

  draw();
}
