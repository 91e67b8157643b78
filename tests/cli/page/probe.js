// Runs before anything else in a page, uses it as a reader would, and leaves what it saw as the document's only text.
"use strict";

const seen = { errors: [], requests: [] };
addEventListener("error", (event) => event.message && seen.errors.push(event.message));
// The page's policy turns every request into a violation.
addEventListener("securitypolicyviolation", (event) => seen.requests.push(event.blockedURI));

const all = (selector) => [...document.querySelectorAll(selector)];

function sortedBy(heading) {
  heading.querySelector("button").click();
  const cells = [...heading.closest("table").tBodies[0].rows].map((row) => row.cells[heading.cellIndex]);
  return cells.map((cell) => Number(cell?.dataset.value)).filter((value) => !Number.isNaN(value));
}

function tipOf(element) {
  element.dispatchEvent(new PointerEvent("pointermove", { bubbles: true }));
  return document.getElementById("tip").textContent;
}

addEventListener("load", () => {
  seen.sorts = all("th.number").map((heading) => [sortedBy(heading), sortedBy(heading)]);
  seen.tips = all("[data-tip]").map(tipOf);
  seen.text = document.body.textContent;
  seen.dead_links = all("a[href]").map((a) => a.getAttribute("href")).filter((href) => !document.getElementById(href.slice(1)));
  seen.intruders = all("img, [onerror]").length;
  seen.overflow = document.documentElement.scrollWidth - document.documentElement.clientWidth;
  // Violations are reported a moment after their cause.
  setTimeout(() => {
    seen.requests.push(...performance.getEntriesByType("resource").map((entry) => entry.name));
    document.documentElement.textContent = JSON.stringify(seen).replace(/[<>&\u00a0]/g, escaped);
  }, 100);
});

function escaped(character) {
  return `\\u${character.charCodeAt(0).toString(16).padStart(4, "0")}`;
}
