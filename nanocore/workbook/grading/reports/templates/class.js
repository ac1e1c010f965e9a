const table = document.querySelector("#marks table");
const rows = [...table.tBodies[0].rows];
const [name, show, shown] = ["name", "show", "shown"].map((id) => document.getElementById(id));
const headers = [...table.tHead.rows[0].cells];

// So that "muller" finds Müller and "lukasik" Łukasik. Unicode does not take these letters apart.
const LETTERS = { ł: "l", ø: "o", ı: "i", đ: "d", ð: "d", ß: "ss", æ: "ae", œ: "oe", þ: "th", ħ: "h", ŧ: "t", ŋ: "n", ə: "e", ς: "σ" };
const plain = (text) =>
  text.normalize("NFKD").toLowerCase().replace(/[\u0300-\u036f'’ʼʻ]/g, "").replace(/./g, (c) => LETTERS[c] ?? c);

function filter() {
  const words = plain(name.value).split(/[\s,]+/);
  for (const row of rows) {
    const label = plain(row.cells[0].textContent);
    const fits = !show.value || row.dataset.is.split(" ").includes(show.value);
    row.hidden = !fits || !words.every((word) => label.includes(word));
  }
  shown.textContent = `${rows.filter((row) => !row.hidden).length} of ${rows.length}`;
}

function sort(header, sign) {
  for (const each of headers) each.ariaSort = null;
  header.ariaSort = sign > 0 ? "ascending" : "descending";
  const text = (row) => row.cells[header.cellIndex].textContent.trim();
  const points = (row) => parseFloat(text(row).match(/[\d.]+/) ?? -1);
  const order = header.matches(".number")
    ? (a, b) => points(a) - points(b)
    : (a, b) => text(a).localeCompare(text(b), undefined, { numeric: true });
  table.tBodies[0].append(...[...rows].sort((a, b) => sign * order(a, b)));
}

// The choices are kept in the browser's history, so that Back from a student's page finds them.
let sorted;
const keep = () => history.replaceState({ name: name.value, show: show.value, sorted }, "");

name.oninput = show.oninput = () => {
  filter();
  keep();
};
for (const header of headers) {
  header.onclick = () => {
    sorted = [header.cellIndex, header.ariaSort === "ascending" ? -1 : 1];
    sort(header, sorted[1]);
    keep();
  };
}
window.onhashchange = keep;

if (history.state) ({ name: name.value, show: show.value, sorted } = history.state);
if (headers[sorted?.[0]]) sort(headers[sorted[0]], sorted[1]);
filter();
