// Sorting and tooltips. Text from the page is only ever set as text.
"use strict";

for (const table of document.querySelectorAll("table.sortable")) {
  const headings = [...table.tHead.rows[0].cells];
  headings.forEach((heading, column) => heading.addEventListener("click", () => sort(table, headings, column)));
}

// Figures start with the greatest and words with A. An unknown figure comes last either way, and so does a
// row that failed, which has fewer cells.
function sort(table, headings, column) {
  const heading = headings[column];
  const isFigure = heading.classList.contains("number");
  const before = heading.getAttribute("aria-sort");
  const descends = before ? before === "ascending" : isFigure;
  headings.forEach((other) => other.removeAttribute("aria-sort"));
  heading.setAttribute("aria-sort", descends ? "descending" : "ascending");

  const words = new Intl.Collator("en", { numeric: true });
  const sign = descends ? -1 : 1;
  const compare = (a, b) => {
    if (!isFigure) return sign * words.compare(a?.textContent ?? "", b?.textContent ?? "");
    const [x, y] = [Number(a?.dataset.value), Number(b?.dataset.value)];
    return Number.isNaN(x) - Number.isNaN(y) || sign * (x - y) || 0;
  };
  const body = table.tBodies[0];
  body.append(...[...body.rows].sort((a, b) => compare(a.cells[column], b.cells[column])));
}

const tip = document.body.appendChild(document.createElement("div"));
tip.id = "tip";
tip.hidden = true;

function showTip(target, x, y) {
  const owner = target.closest?.("[data-tip]");
  tip.hidden = !owner;
  if (!owner) return;
  tip.textContent = owner.dataset.tip;
  const { offsetWidth: width, offsetHeight: height } = tip;
  tip.style.left = `${Math.max(4, Math.min(x + 14, document.documentElement.clientWidth - width - 4))}px`;
  tip.style.top = `${y + 18 + height < innerHeight ? y + 18 : y - height - 10}px`;
}

addEventListener("pointermove", (event) => showTip(event.target, event.clientX, event.clientY));
addEventListener("focusin", ({ target }) => {
  const { left, bottom } = target.getBoundingClientRect();
  showTip(target, left, bottom);
});
addEventListener("scroll", () => (tip.hidden = true), true);
