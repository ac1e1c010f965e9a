const table = document.querySelector("#marks table");
const rows = [...table.tBodies[0].rows];
const [name, show, shown] = ["name", "show", "shown"].map((id) => document.getElementById(id));
// So that "muller" finds Müller.
const plain = (text) => text.normalize("NFD").replace(/[\u0300-\u036f]/g, "").toLowerCase();

function filter() {
  const words = plain(name.value).split(/[\s,]+/);
  for (const row of rows) {
    const label = plain(row.cells[0].textContent);
    const fits = !show.value || row.dataset.is.split(" ").includes(show.value);
    row.hidden = !fits || !words.every((word) => label.includes(word));
  }
  shown.textContent = `${rows.filter((row) => !row.hidden).length} of ${rows.length}`;
}

function sort(header) {
  const sign = header.ariaSort === "ascending" ? -1 : 1;
  for (const each of table.tHead.rows[0].cells) each.ariaSort = null;
  header.ariaSort = sign > 0 ? "ascending" : "descending";
  const text = (row) => row.cells[header.cellIndex].textContent.trim();
  const points = (row) => (text(row) === "–" ? -1 : parseFloat(text(row)));
  const order = header.matches(".number")
    ? (a, b) => points(a) - points(b)
    : (a, b) => text(a).localeCompare(text(b), undefined, { numeric: true });
  table.tBodies[0].append(...[...rows].sort((a, b) => sign * order(a, b)));
}

name.oninput = show.oninput = filter;
for (const header of table.tHead.rows[0].cells) header.onclick = () => sort(header);
filter();
