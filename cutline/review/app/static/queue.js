// One photo at a time. The page is loaded anew only to move on, so typing is never cut short.

import "./keys.js";
import { Draft, drafts, listed } from "./drafts.js";
import { $, arrival, element, onClick, recall, remember, say, tidy } from "./page.js";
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
  const alt = new Draft($("#alt-text"), photo.id, photo.name);
  const keyword = new Draft($("#keyword"), photo.id, photo.name);
  const fields = { caption, "alt-text": alt, keyword };
  const field = caption.input;
  const withDuplicates = () => $("#duplicates")?.checked ?? false;
  // The text that Approve and Reject are about.
  const subject = () => (photo.forAltText ? alt : caption);
  const unseen = new Set([caption, alt].filter((one) => one.isChanged));
  let storedAlt = alt.input.defaultValue;

  /** Alt text that is made from the caption changes with it, and keeps the lettering. */
  function followCaption() {
    if (!photo.altFollows || alt.isChanged) return;
    const lettering = storedAlt.slice(field.defaultValue.length).replace(/^\./, "");
    const typed = tidy(field.value);
    const made = lettering ? typed.replace(/([^.!?])$/, "$1.") + lettering : typed;
    const text = caption.isChanged ? made : storedAlt;
    if (text !== alt.input.defaultValue) Object.assign(alt.input, { defaultValue: text, value: text });
  }

  function drawText({ input, isChanged }, status) {
    input.className = isChanged ? `${status} changed` : status;
    input.style.height = "";
    input.style.height = `${input.scrollHeight + 4}px`;
  }

  function draw() {
    followCaption();
    $("#accept span span").textContent = caption.isChanged || alt.isChanged ? "Save" : "Approve";
    $("#accept-alt span").textContent = alt.isChanged ? "Save" : "Approve";
    $("#unsaved").hidden = !caption.isChanged;
    $("#alt-unsaved").hidden = !alt.isChanged;
    const standing = field.defaultValue && `It would replace “${field.defaultValue}”`;
    $("#unsaved span").textContent = photo.status === "rejected" ? "The photo's caption is rejected." : standing;
    drawText(caption, photo.status);
    drawText(alt, photo.altStatus);
    const [length, limit] = [[...tidy(alt.input.value)].length, Number($("#length").dataset.limit)];
    Object.assign($("#length"), { textContent: `${length} of ${limit}`, className: length > limit ? "over" : "" });
    const warning = length > limit ? "An export shortens it, and keeps the whole as the extended description." : "";
    if ($("#too-long").textContent !== warning) $("#too-long").textContent = warning;
    const others = drafts(photo.id).filter(([id, draft]) => id !== fields[draft.field].id);
    const offered = others.filter(([, { text }]) => !sending.includes(text)).map(([id, draft]) => {
      const onclick = () => write(fields[draft.field], draft.text, id);
      return listed([id, draft], element("button", { className: "link", onclick }, `Use this ${draft.field.replace("-", " ")}`));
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

  /** Decide, with the alt text and the keyword that have been typed, and move on. */
  function settle(action) {
    const term = keyword.input.value.trim();
    const duplicates = withDuplicates();
    const text = action === "edit" ? field.value : "";
    const written = action !== "reject" && alt.isChanged ? alt.input.value : null;
    let verdict = { action, text, alt_text: written, add_keywords: term ? [term] : [] };
    return inTurn(async () => {
      const isAltDone = written === null && photo.altStatus !== "unreviewed";
      const isEdited = photo.forAltText ? photo.altStatus === "edited" : photo.status === "edited";
      if (action === "approve" && isEdited && isAltDone && !duplicates) {
        if (!term) return moveOn({ hint: `${photo.name} was already reviewed.` });
        verdict = { action: "add_keyword", text: term };
      }
      const { outcome, message } = await decide([photo], { ...verdict, duplicates });
      if (!outcome) return false;
      if (action === "edit") caption.forget(text);
      if (written !== null) alt.forget(written);
      keyword.forget(term);
      return moveOn(message);
    });
  }

  function settleAltText(action) {
    const written = action !== "reject" && alt.isChanged ? alt.input.value : null;
    const verdict = { action, alt_text: written, duplicates: withDuplicates() };
    return inTurn(async () => {
      const { outcome, message } = await decide([{ ...photo, forAltText: true }], verdict);
      if (outcome) await show(message);
      return Boolean(outcome);
    });
  }

  /** In a run of A, A, A, a draft from another day must not be saved unread. */
  function showsDraft(event, ...texts) {
    const draft = !event.detail && texts.find((one) => unseen.has(one) && one.isChanged);
    if (!draft) return false;
    draft.input.focus();
    say({ hint: "This photo has a draft. Enter saves it." });
    return true;
  }

  function askFor(draft) {
    draft.input.focus();
    say({ hint: `This photo has no ${draft === alt ? "alt text" : "caption"} to approve. Write one.` });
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
    if (showsDraft(event, caption, alt)) return;
    if (caption.isChanged) settle("edit");
    else if (subject().input.value) settle("approve");
    else askFor(subject());
  };
  $("#accept-alt").onclick = (event) => {
    if (showsDraft(event, alt)) return;
    if (!alt.input.value) askFor(alt);
    else if (alt.isChanged || alt.input.defaultValue === storedAlt) settleAltText("approve");
    else say({ hint: "This alt text follows the caption, which is not saved yet." });
  };
  $("#reject-alt").onclick = () => settleAltText("reject");
  $("#reject").onclick = () => settle("reject");
  $("#next").onclick = (event) => {
    if (event.ctrlKey || event.metaKey || event.shiftKey) return;
    event.preventDefault();
    inTurn(moveOn);
  };
  for (const [draft, revert] of [[caption, "#revert"], [alt, "#alt-revert"]]) {
    const { input } = draft;
    $(revert).onclick = () => {
      input.value = input.defaultValue;
      draft.keep();
      draw();
      input.focus();
    };
    input.onfocus = () => unseen.delete(draft);
    input.oninput = draw;
    input.onkeydown = (event) => {
      if (event.key !== "Enter" || event.isComposing) return;
      event.preventDefault();
      if (!event.repeat) $("#accept").click();
    };
  }
  onClick(".alternatives button", (button) => write(subject(), button.value));
  // A second click would land on whatever has taken the button's place.
  onClick(".keywords button", (button, { detail }) => detail < 2 && changeKeyword("remove_keyword", button.value));
  onClick(".history button", (button, { detail }) => detail < 2 && inTurn(() => undo({ entries: [button.value], photo: $("#photo").dataset.id })));

  addEventListener("drafts", draw);
  addEventListener("refreshed", ({ detail: fresh }) => {
    Object.assign(photo, fresh.querySelector("#photo").dataset);
    for (const draft of [caption, alt]) {
      const [typed, now] = [draft.isChanged && draft.input.value, fresh.getElementById(draft.input.id).defaultValue];
      if (now !== draft.input.defaultValue) Object.assign(draft.input, { defaultValue: now, value: typed || now });
      draft.forget(now);
    }
    storedAlt = alt.input.defaultValue;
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
