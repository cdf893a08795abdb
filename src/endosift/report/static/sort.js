// Sorts the cohort's table by a column. Rows without a value, such as failures, go last.
// The order is kept in the page's address, and in its links so that a report can lead back to it.
const table = byId("cohort");
const collator = new Intl.Collator(undefined, { numeric: true });

function sortBy(heading, direction) {
  const sign = direction === "descending" ? -1 : 1;
  const compare = heading.classList.contains("number") ? (a, b) => a - b : collator.compare;
  const key = (row) => row.cells[heading.cellIndex]?.dataset.key ?? "";
  const rows = [...table.tBodies[0].rows];
  rows.sort((a, b) => !key(a) - !key(b) || sign * compare(key(a), key(b)));
  table.tBodies[0].append(...rows);
  for (const other of heading.parentElement.cells) other.removeAttribute("aria-sort");
  heading.setAttribute("aria-sort", direction);
  const sort = `${heading.cellIndex}-${direction}`;
  history.replaceState(null, "", `#sort=${sort}`);
  for (const link of table.querySelectorAll("tbody a")) link.hash = `cohort=${sort}`;
}

for (const button of table.tHead.querySelectorAll("button")) {
  const heading = button.parentElement;
  button.onclick = () => sortBy(heading, heading.getAttribute("aria-sort") === "ascending" ? "descending" : "ascending");
}
const [, column, direction] = /^(\d+)-(ascending|descending)$/.exec(addressValue("sort")) ?? [];
if (table.tHead.rows[0].cells[column]) sortBy(table.tHead.rows[0].cells[column], direction);
