"use strict";
// A table that is wider than the page says so.

for (const scrolls of document.querySelectorAll(".scrolls")) {
  const cue = scrolls.previousElementSibling;
  new ResizeObserver(() => (cue.hidden = scrolls.scrollWidth <= scrolls.clientWidth)).observe(scrolls);
}
