// Completes the last keyword in a field. Enter adds what the field shows, so nothing is chosen unasked.

import { $, element } from "./page.js";

const LONGEST = 200;

/** `photo` gives the id of the photo whose vocabulary counts. */
export function completeTerms(photo) {
  const [input, list] = [$("#keyword"), $("#completions")];
  let asked = null;
  // The field's text as it was typed, and the place of the option that has taken its last term's.
  let typed = "";
  let active = -1;

  const earlier = () => typed.match(/^(.*;\s*)?/s)[0];

  function draw({ terms = [], remark = "" } = {}) {
    const options = terms.map(({ term, note }, at) =>
      element("li", { id: `term-${at}`, role: "option" }, element("span", {}, term), " ", element("small", {}, note)),
    );
    list.replaceChildren(...options);
    list.hidden = !options.length;
    input.ariaExpanded = options.length > 0;
    $("#remark").textContent = remark;
    mark(-1);
    if (options.length) list.scrollIntoView({ block: "nearest" });
  }

  function mark(at) {
    active = at;
    for (const option of list.children) option.ariaSelected = option === list.children[at];
    input.setAttribute("aria-activedescendant", list.children[at]?.id ?? "");
  }

  function choose(at) {
    mark(at);
    input.value = at < 0 ? typed : earlier() + list.children[at].firstChild.textContent;
    input.dispatchEvent(new Event("input"));
  }

  function close() {
    asked = null;
    draw();
  }

  input.addEventListener("input", async ({ isTrusted }) => {
    if (!isTrusted) return;
    typed = input.value;
    mark(-1);
    const term = typed.slice(earlier().length).trim();
    if (!term || term.length > LONGEST) return close();
    const own = (asked = fetch(`/terms?${new URLSearchParams({ typed: term, photo: photo() ?? "" })}`));
    const found = await own.then((response) => response.json()).catch(() => ({}));
    if (own === asked) draw(found);
  });
  input.addEventListener("keydown", (event) => {
    const step = { ArrowDown: 1, ArrowUp: -1 }[event.key];
    if (!step || list.hidden || event.isComposing) return;
    event.preventDefault();
    asked = null;
    // Past either end lies the text as it was typed.
    const places = list.children.length + 1;
    choose(((active + 1 + step + places) % places) - 1);
  });
  // The field keeps the focus, or the list would close before the click.
  list.onmousedown = (event) => event.preventDefault();
  list.onclick = ({ target }) => {
    choose([...list.children].indexOf(target.closest("li")));
    close();
  };
  input.form.addEventListener("submit", close);
  // Closing moves what lies beneath, so a click that takes the focus away must land first.
  addEventListener("click", ({ target }) => target === input || close());
  addEventListener("keyup", () => document.activeElement === input || close());
}
