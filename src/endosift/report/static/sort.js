// Sorts the cohort's table by a column. Rows without a value, such as failures, go last.
"use strict";
const table = document.getElementById("cohort");
const collator = new Intl.Collator(undefined, { numeric: true });

function sortBy(heading) {
  const sign = heading.getAttribute("aria-sort") === "ascending" ? -1 : 1;
  const compare = heading.classList.contains("number") ? (a, b) => a - b : collator.compare;
  const key = (row) => row.cells[heading.cellIndex]?.dataset.key ?? "";
  const rows = [...table.tBodies[0].rows];
  rows.sort((a, b) => !key(a) - !key(b) || sign * compare(key(a), key(b)));
  table.tBodies[0].append(...rows);
  for (const other of heading.parentElement.cells) other.removeAttribute("aria-sort");
  heading.setAttribute("aria-sort", sign > 0 ? "ascending" : "descending");
}

for (const button of table.tHead.querySelectorAll("button")) {
  button.onclick = () => sortBy(button.parentElement);
}
