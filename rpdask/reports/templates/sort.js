// A click on a heading sorts its table, and a second click reverses the order.
const collator = new Intl.Collator(undefined, { numeric: true });

function sortBy(heading) {
  const table = heading.closest("table");
  const isNumeric = heading.classList.contains("number");
  const before = heading.getAttribute("aria-sort");
  const descending = before ? before === "ascending" : isNumeric;
  const cellOf = (row) => row.cells[heading.cellIndex];
  const numberOf = (row) => Number(cellOf(row).dataset.value ?? -Number.MAX_VALUE);
  const compare = isNumeric
    ? (a, b) => numberOf(a) - numberOf(b)
    : (a, b) => collator.compare(cellOf(a).textContent, cellOf(b).textContent);
  const rows = [...table.tBodies[0].rows];
  rows.sort(descending ? (a, b) => compare(b, a) : compare);
  table.tBodies[0].append(...rows);
  table.querySelector("[aria-sort]")?.removeAttribute("aria-sort");
  heading.setAttribute("aria-sort", descending ? "descending" : "ascending");
}

for (const heading of document.querySelectorAll(".sortable thead th")) {
  heading.addEventListener("click", () => sortBy(heading));
}
