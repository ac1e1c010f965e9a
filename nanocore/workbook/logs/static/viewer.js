// Asks the server for new entries, and keeps the outline and one or two panes up to date.

import { Branch, levelOf } from "./branches.js";
import { button, drawContents, drawOutline, element, learnName, list, scopeLabel } from "./draw.js";

const POLL_MS = 500;
const RETRYING = "The viewer has stopped. This page carries on if it returns at the same address.";
const MOVED = "The viewer has restarted at a new address. Open the one that it printed.";

const $ = (selector) => document.querySelector(selector);

let log = { run: "", seen: 0, total: 0, damaged: 0 };
let entries = []; // The newest of the log, whether or not they pass the filter.
let root = new Branch(); // Those that pass.
let filter = "";
let panes = [{ path: [] }];

const updateOutline = list($("nav"), (branch) => drawOutline(branch, show));

// An empty field is left out, name and all: "error" should not find `error: null`.
function words(value) {
  if (!value || typeof value !== "object") return value;
  const filled = Object.entries(value).filter(([, inner]) => inner !== null && inner !== "");
  return filled.flat().map(words).join(" ");
}

function passes(entry) {
  if (!filter) return true;
  const text = [entry.event, levelOf(entry), ...entry.context, words(entry.fields)].join(" ");
  return text.toLowerCase().includes(filter);
}

function regroup() {
  root = new Branch();
  for (const entry of entries.filter(passes)) root.add(entry);
}

function take(news) {
  // Another file, a restart, or more news than the server keeps: ours no longer joins on.
  if (news.run !== log.run || news.start !== log.seen) {
    entries = [];
    regroup();
  }
  entries.push(...news.entries);
  news.entries.forEach(learnName);
  for (const entry of news.entries.filter(passes)) root.add(entry);
  const oldest = entries.splice(0, Math.max(0, entries.length - news.capacity));
  for (const entry of oldest.filter(passes)) root.remove(entry);
  const { run, total, damaged } = news;
  log = { run, total, damaged, seen: news.start + news.entries.length };
}

// Panes

function show(index, path) {
  panes[index] = { path };
  update();
}

function closePane(pane) {
  panes = panes.filter((other) => other !== pane);
  update();
}

function drawPane(pane) {
  const crumbs = [[], ...pane.path.map((_, depth) => pane.path.slice(0, depth + 1))].map((path) => {
    const goUp = () => show(panes.indexOf(pane), path);
    return button("crumb", `Go to ${path.at(-1) ?? "all"}`, goUp, ...scopeLabel(path));
  });
  const close = button("close", "Close this pane", () => closePane(pane), "×");
  const hint = element("span", "hint", "Point at a branch on the left to compare it with this");
  const body = element("div", "body");
  pane.element = element("section", "pane", element("h2", "", ...crumbs, hint, close), body);
  let shown, newest, updateContents;
  const update = () => {
    const branch = root.find(pane.path);
    if (branch !== shown) newest = undefined;
    // The whole log opens at its newest entry, and a branch that was picked at its first.
    const following = branch === shown ? isFollowing(body) : !pane.path.length;
    pane.sought = following && branch?.newest !== newest ? branch?.newest : undefined;
    newest = branch?.newest;
    if (branch !== shown) {
      body.replaceChildren();
      shown = branch;
      updateContents = branch && drawContents(body, branch);
    }
    updateContents?.(pane.sought);
  };
  return { element: pane.element, update };
}

// The newest entry need not be the last: it may belong to a session further up.
function isFollowing(body) {
  if (body.scrollTop + body.clientHeight >= body.scrollHeight - 8) return true;
  const newest = body.querySelector(".newest");
  if (!newest?.checkVisibility()) return false;
  const [entry, view] = [newest.getBoundingClientRect(), body.getBoundingClientRect()];
  return entry.top < view.bottom && entry.bottom > view.top;
}

const updatePanes = list($("main"), drawPane);

function update() {
  updatePanes(new Set(panes));
  updateOutline(new Set([root]), panes[0].sought);
  panes.forEach((pane, index) => (pane.element.dataset.side = index));
  const paths = panes.map((pane) => JSON.stringify(pane.path));
  for (const pick of document.querySelectorAll(".pick")) {
    pick.dataset.side = paths.indexOf(pick.dataset.path);
  }
  $("#counts").textContent = counts();
}

function counts() {
  const number = (count) => count.toLocaleString("en");
  const newest = entries.length < log.total ? `newest ${number(entries.length)} of ` : "";
  const parts = [`${newest}${number(log.total)} ${log.total === 1 ? "entry" : "entries"}`];
  if (filter) parts.push(`${number(root.count)} matching`);
  if (log.damaged) parts.push(`${number(log.damaged)} damaged line(s) skipped`);
  return parts.join(" · ");
}

// The server

function report(status, problem) {
  if ($("#status").textContent !== status) $("#status").textContent = status;
  if ($("#problem").textContent !== problem) $("#problem").textContent = problem;
  $("#status").className = problem ? "down" : "live";
  $("#problem").hidden = !problem;
}

async function ask() {
  try {
    const response = await fetch(`entries?run=${log.run}&after=${log.seen}`);
    if (response.ok) return await response.json();
    report("Disconnected", MOVED);
  } catch {
    report("Reconnecting…", RETRYING);
  }
  return null;
}

async function poll() {
  const news = await ask();
  if (news) {
    const changed = news.entries.length || news.run !== log.run || news.damaged !== log.damaged;
    take(news);
    $("#title").textContent = news.title;
    document.title = `${news.title} · nanocore log`;
    report(news.problem ? "Waiting" : "Live", news.problem);
    const filling = log.seen < log.total && entries.length < news.capacity;
    if (changed && !filling) update(); // What starts folded depends on how much there is.
  }
  setTimeout(poll, news && log.seen < log.total ? 0 : POLL_MS);
}

$("#search").oninput = (event) => {
  filter = event.target.value.trim().toLowerCase();
  regroup();
  update();
};
poll();
