// Many photos at a time. The selection and the place in it last through a reload and Back.

import { $, $$, decide, go, isCommand, recall, remember } from "./common.js";

const cards = $$(".cards > li");
if (cards.length) {
  const boxes = cards.map((card) => card.querySelector("input"));
  const chosen = () => cards.filter((_, at) => boxes[at].checked);
  const key = `grid ${location.search}`;
  const kept = recall(key) ?? {};
  let cursor = kept.cursor ?? -1;
  let anchor = 0;

  function changed() {
    const count = chosen().length;
    remember(key, { ...kept, ids: chosen().map((card) => card.dataset.id), cursor });
    $("#selected").textContent = count ? `${count} selected` : "Select all";
    $("#all").checked = count === cards.length;
    $("#all").indeterminate = count > 0 && count < cards.length;
    for (const button of $$(".tools button")) button.disabled = !count;
  }

  async function apply(action, text) {
    const toast = await decide(chosen(), action, text);
    if (!toast) return;
    kept.caption = kept.keyword = "";
    if (!action.endsWith("_keyword")) for (const box of boxes) box.checked = false;
    changed();
    go(location.href, { toast });
  }

  boxes.forEach((box, at) => {
    box.checked = kept.ids?.includes(cards[at].dataset.id) ?? false;
    box.onclick = (event) => {
      const range = boxes.slice(Math.min(anchor, at), Math.max(anchor, at) + 1);
      if (event.shiftKey) for (const other of range) other.checked = box.checked;
      anchor = at;
      changed();
    };
    box.onkeydown = (event) => {
      if (event.key === "Enter") cards[at].querySelector("a").click();
    };
    cards[at].addEventListener("focusin", () => {
      cursor = at;
      changed();
    });
  });
  $("#all").onchange = ({ target }) => {
    for (const box of boxes) box.checked = target.checked;
    changed();
  };
  for (const button of $$("[data-action]")) button.onclick = () => apply(button.dataset.action);
  for (const form of $$("main dialog form")) {
    const field = form.elements.text;
    field.value = kept[field.id] ?? "";
    field.oninput = () => {
      kept[field.id] = field.value;
      changed();
    };
    form.onsubmit = (event) => {
      event.preventDefault();
      apply(event.submitter.value, field.value);
    };
  }

  addEventListener("keydown", (event) => {
    const across = cards.filter((card) => card.offsetTop === cards[0].offsetTop).length;
    const step = { ArrowLeft: -1, ArrowRight: 1, ArrowUp: -across, ArrowDown: across }[event.key];
    if (!step || !isCommand(event)) return;
    event.preventDefault();
    const wanted = event.target.closest(".cards") ? cursor + step : cursor;
    const at = Math.min(cards.length - 1, Math.max(0, wanted));
    boxes[at].focus({ preventScroll: true });
    cards[at].scrollIntoView({ block: "nearest" });
  });

  boxes[Math.min(cursor, cards.length - 1)]?.focus({ preventScroll: true });
  changed();
}
