"use strict";
const ROWS_AT_FIRST = 24;

function added(parent, name, properties) {
  return parent.appendChild(Object.assign(document.createElement(name), properties));
}

// Numbers sort by size, whatever follows them; then words; and empty cells come last in either direction.
function compare(a, b, direction) {
  if (!a || !b) return !a - !b;
  const [x, y] = [a, b].map((text) => (/^-?[\d.]+(e[-+]?\d+)?($| [(t±])/.test(text) ? parseFloat(text) : NaN));
  return direction * (isNaN(x) || isNaN(y) ? isNaN(x) - isNaN(y) || a.localeCompare(b) : x - y);
}

function setUpTable(section) {
  const table = section.querySelector("table");
  const headers = [...table.tHead.rows[0].cells];
  const rows = [...table.tBodies];
  const texts = new Map(rows.map((row) => [row, [...row.querySelectorAll("td")].map((cell) => cell.textContent)]));
  const filter = added(section.querySelector(".tools"), "input", {
    type: "search", size: 28, placeholder: "Filter, as in: gaussian p=2", autocomplete: "off", hidden: rows.length < 2,
  });
  filter.setAttribute("aria-label", "Filter the rows");
  const more = added(section, "button", { type: "button", className: "more" });
  let isFolded = true;

  // A word may stand anywhere in the row, and column=value must match that column whole.
  function matches(row, word) {
    const cells = texts.get(row).map((text) => text.toLowerCase());
    const column = headers.findIndex((header) => word.startsWith(`${header.textContent.toLowerCase()}=`));
    return column < 0 ? cells.some((text) => text.includes(word)) : cells[column] === word.slice(word.indexOf("=") + 1);
  }

  function refresh() {
    const words = filter.value.toLowerCase().replace(/\s*=\s*/g, "=").split(/\s+/).filter(Boolean);
    let count = 0;
    for (const row of table.tBodies) {
      row.hidden = !words.every((word) => matches(row, word));
      row.classList.toggle("folded", !row.hidden && ++count > ROWS_AT_FIRST && isFolded);
    }
    more.hidden = count <= ROWS_AT_FIRST;
    more.textContent = isFolded ? `${ROWS_AT_FIRST} rows shown. Show all ${count}` : `Show only ${ROWS_AT_FIRST} rows`;
    fit();
  }

  function fit() {
    section.classList.remove("cards");
    section.classList.toggle("cards", table.offsetWidth > section.clientWidth);
  }

  function sortBy(header, column) {
    const direction = header.getAttribute("aria-sort") === "ascending" ? -1 : 1;
    headers.forEach((other) => other.removeAttribute("aria-sort"));
    header.setAttribute("aria-sort", direction > 0 ? "ascending" : "descending");
    table.append(...rows.sort((a, b) => compare(texts.get(a)[column], texts.get(b)[column], direction)));
    refresh();
  }

  headers.forEach((header, column) => {
    const textContent = header.textContent;
    header.replaceChildren();
    added(header, "button", { type: "button", textContent, title: "Sort", onclick: () => sortBy(header, column) });
    for (const row of rows) row.rows[0].cells[column].dataset.label = textContent;
  });
  filter.addEventListener("input", refresh);
  more.addEventListener("click", () => {
    isFolded = !isFolded;
    refresh();
  });
  addEventListener("resize", () => matchMedia("print").matches || fit());
  addEventListener("beforeprint", () => section.classList.toggle("cards", section.classList.contains("wide")));
  addEventListener("afterprint", fit);
  refresh();
}

document.querySelectorAll("section.table").forEach(setUpTable);

const enlarged = document.getElementById("enlarged");
enlarged.addEventListener("click", () => enlarged.close());
for (const button of document.querySelectorAll(".picture")) {
  button.addEventListener("click", () => {
    const { src, alt } = button.querySelector("img");
    Object.assign(enlarged.querySelector("img"), { src, alt });
    enlarged.showModal();
  });
}
