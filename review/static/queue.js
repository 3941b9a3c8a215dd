// One photo at a time. Typed text lasts through a reload, a failed save and a visit elsewhere.

import { $, $$, arrival, decide, go, recall, remember, undo, warn } from "./common.js";

const photo = $("#photo");
if (photo) {
  const { id, version, status } = photo.dataset;
  const caption = $("#caption");
  const tidy = (text) => text.trim().replace(/\s+/g, " ");
  const isEdited = () => tidy(caption.value) !== tidy(caption.defaultValue);
  const send = (action, text) => decide([photo], action, text, $("#duplicates")?.checked);

  function typed() {
    remember(`draft ${id}`, isEdited() ? { text: caption.value, version } : null);
    $("#accept span").textContent = isEdited() ? "Save" : "Approve";
    $("#unsaved").hidden = !isEdited();
    caption.classList.toggle("changed", isEdited());
    caption.style.height = "";
    caption.style.height = `${caption.scrollHeight + 4}px`;
  }

  function write(text) {
    caption.value = text;
    typed();
    caption.focus();
  }

  async function settle(action) {
    const toast = await send(action, action === "edit" ? caption.value : "");
    if (!toast) return;
    remember(`draft ${id}`, null);
    go($("#next").href, { toast });
  }

  async function changeKeyword(action, term) {
    const toast = await send(action, term);
    if (toast) go(location.href, { toast, keywords: true, duplicates: $("#duplicates")?.checked });
  }

  $("#accept").onclick = () => {
    if (isEdited()) settle("edit");
    else if (!caption.value) caption.focus();
    else if (status === "edited" && !$("#duplicates")?.checked) go($("#next").href);
    else settle("approve");
  };
  $("#reject").onclick = () => settle("reject");
  $("#revert").onclick = () => write(caption.defaultValue);
  caption.oninput = typed;
  caption.onkeydown = (event) => {
    if (event.key !== "Enter" || event.isComposing) return;
    event.preventDefault();
    if (!event.repeat) $("#accept").click();
  };
  $("#add-keyword").onsubmit = (event) => {
    event.preventDefault();
    changeKeyword("add_keyword", $("#keyword").value);
  };
  for (const button of $$(".alternatives button")) button.onclick = () => write(button.value);
  for (const button of $$(".keywords button")) {
    button.onclick = () => changeKeyword("remove_keyword", button.value);
  }
  for (const button of $$(".history button")) button.onclick = () => undo([button.value]);

  const view = $("#zoom div");
  function closer(x = 0.5, y = 0.5) {
    $("#closer").setAttribute("aria-pressed", view.classList.toggle("closer"));
    view.scrollTo(x * view.scrollWidth - view.clientWidth / 2, y * view.scrollHeight - view.clientHeight / 2);
    view.focus();
  }
  $("#closer").onclick = () => closer();
  view.onclick = (event) => closer(event.clientX / innerWidth, event.clientY / innerHeight);
  $("#zoom").onkeydown = (event) => {
    if (event.key.toLowerCase() !== "z") return;
    event.stopPropagation();
    $("#zoom").close();
  };

  const draft = recall(`draft ${id}`);
  if (draft) caption.value = draft.text;
  if (draft && draft.version !== version && isEdited()) {
    const now = status === "rejected" ? "is now rejected" : `now reads “${caption.defaultValue}”`;
    warn(`Not saved: this caption changed elsewhere, and ${now} Your text is still here. Save again to put it in its place.`);
  }
  typed();
  if (arrival.duplicates && $("#duplicates")) $("#duplicates").checked = true;
  if (arrival.keywords) $("#add-keyword button").focus();
}
