const MAX_HITS = 200;
const [controls, search, changes, unfold, count, hits] =
  ["controls", "search", "changes", "unfold", "count", "hits"].map((id) => document.getElementById(id));
const main = document.querySelector("main");
const make = (tag, properties) => Object.assign(document.createElement(tag), properties);

let texts; // What a search looks through.

/** Parse the parts of a long record's page that are still text, if they pass a test. */
function unpack(selector, within, isWanted = () => true) {
  for (const part of within.querySelectorAll(selector)) {
    if (!isWanted(part.textContent)) continue;
    part.outerHTML = part.textContent;
    texts = null;
  }
}

// Requests

const rowsOf = new Map(); // For each request's <details>, the first copy of each row that it sent.
const partsOf = (request) => request.querySelectorAll("tr.sent, tr[data-repeat]");

function repeated(pointer) {
  const [start, stop, change] = pointer.dataset.repeat.split(" ");
  const earlier = document.getElementById(pointer.querySelector("a").hash.slice(1));
  return { rows: rowsOf.get(earlier).slice(start, stop), change };
}

function readRequests() {
  if (rowsOf.size) return;
  // Turns overlap, so the page's order is not the record's. A request repeats only earlier ones.
  const moment = (request) => Number(request.id.split("-").at(-1));
  const requests = [...main.querySelectorAll(".request")].map((table) => table.parentElement);
  for (const request of requests.sort((a, b) => moment(a) - moment(b))) {
    const parts = [...partsOf(request)].filter((part) => !part.matches("[data-repeat$=dropped]"));
    rowsOf.set(request, [].concat(...parts.map((part) => (part.dataset.repeat ? repeated(part).rows : part))));
  }
}

function fill(request) {
  readRequests();
  for (const pointer of request.querySelectorAll("[data-repeat]:not(.filled)")) {
    const { rows, change } = repeated(pointer);
    if (change === "same" && changes.checked) continue;
    const first = parseInt(pointer.cells[0].textContent); // Tools and dropped rows have no number.
    pointer.after(...rows.map((row, index) => {
      const copy = Object.assign(row.cloneNode(true), { className: `copy ${change}` });
      copy.querySelector(".found")?.classList.remove("found");
      copy.cells[0].textContent = `${isNaN(first) ? "" : first + index} ${change}`.trim();
      return copy;
    }));
    pointer.classList.add("filled");
  }
}

const isRequest = (details) => details.lastElementChild.matches(".request");
const complete = (details) => (isRequest(details) ? fill(details) : unpack(":scope > noscript", details));
main.addEventListener("toggle", ({ target }) => target.open && complete(target), true);
changes.onchange = () => main.querySelectorAll("details[open]").forEach(complete);

unfold.onclick = () => {
  const open = unfold.textContent === "Open all";
  if (open) changes.checked = true; // Every request in full would take quadratic space.
  for (const details of main.querySelectorAll("details")) details.open = open;
  unfold.textContent = open ? "Close all" : "Open all";
};

// Links

function reveal(element) {
  for (let at = element; (at = at.closest("details")); at = at.parentElement) {
    at.open = true;
    complete(at); // Now, as it moves what follows.
  }
  const isFold = element.matches("details");
  element.querySelector(":scope:is(td) > details")?.setAttribute("open", "");
  const focused = isFold ? element.firstElementChild : Object.assign(element, { tabIndex: -1 });
  focused.focus({ preventScroll: true });
  element.scrollIntoView({ block: isFold || element.offsetHeight > innerHeight ? "start" : "center" });
}

function follow() {
  const id = location.hash.slice(1);
  unpack("noscript", main, (html) => html.includes(` id="${id}"`));
  const target = document.getElementById(id);
  if (target) reveal(target);
}

addEventListener("hashchange", follow);
main.addEventListener("click", (event) => {
  if (!event.target.hash || event.ctrlKey || event.metaKey) return;
  event.preventDefault(); // JupyterLab gives the page a <base>, so the link itself would leave it.
  location.hash = event.target.hash;
  follow();
});

// Search

const plain = (text) => text.replace(/\s+/g, " ").normalize().toLowerCase();

function placeOf(element) {
  const names = [];
  for (let at = element.parentElement; (at = at.closest("details")); at = at.parentElement) {
    names.unshift(at.firstElementChild.textContent.split(/ →|, #/)[0].trim());
  }
  return names.join(" › ") || "Overview";
}

/** Which requests sent this row, such as "3-7, 9". */
function sentIn(row) {
  const spans = [];
  for (const [request, rows] of rowsOf) {
    if (!rows.includes(row)) continue;
    const number = Number(request.firstElementChild.textContent.match(/\d+/));
    if (spans.at(-1)?.[1] === number - 1) spans.at(-1)[1] = number;
    else spans.push([number, number]);
  }
  return spans.map(([first, last]) => (first === last ? first : `${first}-${last}`)).join(", ");
}

function hit(element, wanted) {
  const text = element.textContent.replace(/\s+/g, " ").normalize();
  const at = text.toLowerCase().indexOf(wanted);
  const [start, stop] = [Math.max(at - 60, 0), at + wanted.length];
  const link = make("a", { href: "#", textContent: placeOf(element) });
  link.onclick = (event) => {
    event.preventDefault();
    main.querySelector(".found")?.classList.remove("found");
    element.classList.add("found");
    reveal(element);
  };
  const [item, quote] = [make("li"), make("span")];
  quote.append(start ? "…" : "", text.slice(start, at), make("mark", { textContent: text.slice(at, stop) }), text.slice(stop, stop + 80));
  const row = element.closest("tr.sent");
  item.append(link, row ? ` (sent in requests: ${sentIn(row)})` : "", quote);
  return item;
}

function find() {
  const wanted = plain(search.value).trim();
  readRequests();
  const escaped = wanted.replaceAll("&", "&amp;").replaceAll("<", "&lt;").replaceAll(">", "&gt;");
  if (wanted) unpack("noscript", main, (html) => plain(html).includes(escaped));
  // A cell that links to a moment only repeats it, so its words are found in the moment's place.
  texts ??= [...main.querySelectorAll("tr:not(.copy, [data-repeat]) > td:not(:empty), dd, h2, h3, .caption")]
    .filter((element) => !element.matches(".lanes td") || !element.firstElementChild?.hash)
    .map((element) => [element, plain(element.textContent)]);
  const found = wanted ? texts.filter(([, text]) => text.includes(wanted)) : [];
  hits.replaceChildren(...found.slice(0, MAX_HITS).map(([element]) => hit(element, wanted)));
  const cut = found.length > MAX_HITS ? `. These are the first ${MAX_HITS}` : "";
  count.textContent = wanted && `Found in ${found.length} ${found.length === 1 ? "place" : "places"}${cut}.`;
  if (wanted) count.scrollIntoView({ block: "center" });
}

let typing;
search.oninput = () => {
  clearTimeout(typing);
  typing = setTimeout(find, 200);
};
controls.onsubmit = (event) => {
  event.preventDefault();
  clearTimeout(typing);
  find();
  hits.querySelector("a")?.focus();
};
addEventListener("keydown", (event) => {
  if (event.key !== "/" || event.target === search || event.ctrlKey || event.metaKey) return;
  event.preventDefault();
  search.focus();
});

controls.hidden = false;
follow();
