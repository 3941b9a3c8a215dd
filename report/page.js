"use strict";
// Whatever comes from the data enters the page as a text node, and never as markup.

const PAGE = 40;
const { collections, thumbnails } = JSON.parse(document.getElementById("data").textContent);
const [search, collection, captioner, order, count, cards, more] = [
  "search", "collection", "captioner", "order", "count", "cards", "more",
].map((id) => document.getElementById(id));
const ORDERS = [
  ["name", 1, "File name"],
  ["score", 1, "Lowest score first"],
  ["score", -1, "Highest score first"],
  ["confidence", 1, "Least confident first"],
  ["confidence", -1, "Most confident first"],
  ["disagreement", -1, "Most disagreement first"],
  ["disagreement", 1, "Least disagreement first"],
];
let matches = [];

function element(tag, className, ...children) {
  const made = document.createElement(tag);
  made.className = className;
  made.append(...children);
  return made;
}

const current = () => collections[collection.value];
const fold = (text) => text.normalize("NFD").replace(/\p{M}/gu, "").toLowerCase();
const list = (items) => element("ul", "", ...items.map((item) => element("li", "", item)));
const folded = (title, ...inside) => element("details", "", element("summary", "", title), ...inside);

function shownCaptions(photo) {
  return captioner.selectedIndex ? photo.captions.filter((c) => c.by === captioner.value) : photo.captions;
}

function measure(photo, key) {
  if (key === "disagreement") return photo.disagreement;
  const values = shownCaptions(photo).map((c) => c[key]).filter((value) => value !== undefined);
  return values.length ? values.reduce((a, b) => a + b) / values.length : undefined;
}

function holds(photo, terms) {
  photo.words ??= fold([photo.name, ...(photo.references ?? [])].join("\n"));
  const captions = shownCaptions(photo).map((c) => (c.words ??= fold(c.text)));
  return terms.every((term) => photo.words.includes(term) || captions.some((c) => c.includes(term)));
}

function drawCaption({ by, text, score, confidence, evidence }) {
  const facts = [by];
  if (score !== undefined) facts.push(`${current().metric} ${score.toFixed(1)}`);
  if (confidence !== undefined) facts.push(`confidence ${confidence.toFixed(2)}`);
  const drawn = element("div", "caption", element("div", "by", facts.join(" · ")), element("bdi", "text", text));
  if (evidence) {
    const kinds = Object.entries(evidence).flatMap(([kind, items]) => [element("b", "", kind), list(items)]);
    drawn.append(folded("Evidence", ...kinds));
  }
  return drawn;
}

function drawCard(photo) {
  const source = thumbnails[photo.thumbnail];
  const picture = source
    ? Object.assign(new Image(), { src: source, alt: photo.captions[0].text })
    : element("div", "blank", source === "" ? "The file is gone or has changed" : "No thumbnail");
  const name = element("bdi", "name", photo.name.split("/").slice(-2).join("/"));
  name.title = photo.name;
  const left = element("div", "", picture, name);
  if (photo.disagreement !== undefined) {
    left.append(element("div", "by", `disagreement ${photo.disagreement.toFixed(2)}`));
  }
  const right = element("div", "", ...shownCaptions(photo).map(drawCaption));
  if (photo.references) right.append(folded(`References (${photo.references.length})`, list(photo.references)));
  return element("article", "", left, right);
}

function showMore() {
  const shown = cards.childElementCount;
  cards.append(...matches.slice(shown, shown + PAGE).map(drawCard));
  more.hidden = cards.childElementCount === matches.length;
}

function update() {
  const { photos, total } = current();
  const terms = fold(search.value).split(/\s+/).filter(Boolean);
  const [key, sign] = ORDERS[order.value];
  matches = photos.filter((photo) => shownCaptions(photo).length && (!terms.length || holds(photo, terms)));
  if (key !== "name") {
    // Photos that lack the measure come last, either way.
    matches = matches
      .map((photo) => [sign * (measure(photo, key) ?? sign * Number.MAX_VALUE), photo])
      .sort(([a], [b]) => a - b)
      .map(([, photo]) => photo);
  }
  const [found, held, all] = [matches.length, photos.length, total].map((n) => n.toLocaleString("en"));
  count.textContent = `${found} of ${held} photos` + (held === all ? "" : ` (the first by name, of ${all})`);
  cards.replaceChildren();
  showMore();
}

function openCollection() {
  const { photos } = current();
  const names = new Set(photos.flatMap((photo) => photo.captions.map((c) => c.by)));
  captioner.replaceChildren(new Option("All"), ...[...names].map((name) => new Option(name, name)));
  const usable = (key) => key === "name" || photos.some((photo) => measure(photo, key) !== undefined);
  order.replaceChildren(...ORDERS.flatMap(([key, , title], at) => (usable(key) ? [new Option(title, at)] : [])));
  captioner.parentElement.hidden = names.size < 2;
  update();
}

collection.append(...collections.map(({ title }, at) => new Option(title, at)));
collection.parentElement.hidden = collections.length < 2;
collection.addEventListener("change", openCollection);
for (const control of [search, captioner, order]) control.addEventListener("input", update);
more.addEventListener("click", showMore);
openCollection();
