// From branches and entries to elements. A log's text only ever becomes a text node.

import { Branch, levelOf } from "./branches.js";

const OPEN_UP_TO = 300; // In a pane with more entries, only the newest branches start open.
const FEW = 12; // The same for the outline, counted in branches.
const BRIEF_CHARS = 200;
const SHORT_NAMES = new Map([
  ["nanocore.session.key", "session"],
  ["nanocore.turn.id", "turn"],
  ["nanocore.tool.call_id", "call"],
]);
// An id says little, so these events name their scope, by this field.
const NAMED_BY = new Map([
  ["nanocore.turn.started", "content"],
  ["nanocore.tool.started", "tool"],
]);

const names = new Map(); // By path. Kept apart from the branches, which a filter thins out.

export function learnName({ event, context, fields }) {
  const name = NAMED_BY.has(event) && fields[NAMED_BY.get(event)];
  if (name) names.set(JSON.stringify(context), asText(name).slice(0, BRIEF_CHARS));
}

export function element(tag, className, ...children) {
  const made = Object.assign(document.createElement(tag), { className });
  made.append(...children);
  return made;
}

export function button(className, label, onclick, ...children) {
  const made = Object.assign(element("button", className, ...children), { title: label });
  made.setAttribute("aria-label", label);
  made.onclick = (event) => {
    event.preventDefault(); // Inside a summary, a click would fold it too.
    onclick();
  };
  return made;
}

// A path that ends in "nanocore.turn.id=209b1e14" is shown as "turn" and its name, or "209b1e14".
export function scopeLabel(path) {
  if (!path.length) return [element("span", "value", "All")];
  const [name, ...value] = path.at(-1).split("=");
  const kind = SHORT_NAMES.get(name) ?? name;
  const shown = names.get(JSON.stringify(path)) ?? value.join("=");
  return [element("span", "kind", kind), " ", element("span", "value", shown)];
}

// Makes a container show these items, and leaves alone the elements that it already has, so that
// a live update loses nothing the reader has opened or selected. `sought` is an entry to unfold.
export function list(container, draw) {
  const drawn = new Map();
  return (items, sought) => {
    for (const [item, view] of drawn) {
      if (!items.has(item)) {
        view.element.remove();
        drawn.delete(item);
      }
    }
    let left = items.size;
    for (const item of items) {
      left -= 1;
      if (!drawn.has(item)) {
        drawn.set(item, draw(item, left === 0));
        container.append(drawn.get(item).element);
      }
      drawn.get(item).update?.(sought);
    }
  };
}

// A branch that folds. What is inside is drawn only while it is open.
function fold(branch, heading, open, drawInside) {
  const [trouble, count] = [element("span", "trouble"), element("span", "count")];
  const summary = element("summary", "", ...heading, trouble, count);
  const inside = element("div", "inside");
  const details = element("details", "branch", summary, inside);
  const updateInside = drawInside(inside);
  const update = (sought) => {
    const holdsIt = sought && branch.path.every((scope, depth) => scope === sought.context[depth]);
    if (holdsIt) details.open = true;
    count.textContent = branch.count.toLocaleString("en");
    const [level, times] = branch.errors ? ["error", branch.errors] : ["warning", branch.warnings];
    trouble.dataset.level = level;
    trouble.textContent = times ? `${times} ${level}${times > 1 ? "s" : ""}` : "";
    details.classList.toggle("leaf", !branch.children.size);
    if (details.open) updateInside(holdsIt ? sought : undefined);
  };
  Object.assign(details, { open, ontoggle: () => update() });
  return { element: details, update };
}

// The outline at the side: branches only. `show(pane, path)` is told what the reader picks.
export function drawOutline(branch, show, open = true) {
  const name = branch.path.at(-1) ?? "all";
  const label = scopeLabel(branch.path);
  const pick = button("pick", `Show ${name}`, () => show(0, branch.path), ...label);
  pick.dataset.path = JSON.stringify(branch.path);
  const beside = button("beside", `Show ${name} beside`, () => show(1, branch.path), "compare");
  return fold(branch, [pick, beside], open, (inside) => {
    const small = (child) => branch.children.size <= FEW && child.children.size <= FEW;
    const update = list(inside, (child, last) => drawOutline(child, show, last || small(child)));
    return (sought) => {
      update(new Set(branch.children.values()), sought);
      if (sought && !branch.children.has(sought.context[branch.path.length])) bringIntoView(pick, "nearest");
    };
  });
}

// What a pane holds: a branch's own entries, and among them the branches below it.
export function drawContents(container, branch, top = branch) {
  const update = list(container, (item, last) => {
    if (!(item instanceof Branch)) return drawEntry(item);
    const open = last || top.count <= OPEN_UP_TO;
    const heading = [...scopeLabel(item.path), opening(item)];
    return fold(item, heading, open, (box) => drawContents(box, item, top));
  });
  return (sought) => update(branch.items, sought);
}

// Not at once: what belongs above it may not have been drawn yet.
function bringIntoView(target, block) {
  queueMicrotask(() => target.scrollIntoView({ block }));
}

// A folded branch shows its id if it has a name, or else the sentence that it begins with.
function opening({ path, items: [first] }) {
  const id = names.has(JSON.stringify(path)) && path.at(-1).replace(/.*?=/, "");
  return element("span", "opening", asText(id || first.fields?.message || "").slice(0, BRIEF_CHARS));
}

function drawEntry(entry) {
  const summary = element(
    "summary",
    "",
    element("time", "", entry.time.slice(11, 23)),
    element("span", "event", entry.event),
    element("span", "brief", ...brief(entry.fields)),
  );
  const details = element("details", "entry", summary);
  if (typeof levelOf(entry) === "string") details.dataset.level = levelOf(entry);
  details.addEventListener("toggle", () => details.append(drawFields(entry)), { once: true });
  const update = (sought) => {
    if (sought !== entry) return;
    details.closest(".body").querySelector(".newest")?.classList.remove("newest");
    details.classList.add("newest");
    bringIntoView(details, "end");
  };
  return { element: details, update };
}

function brief(fields) {
  const cut = (value) => asText(value).slice(0, BRIEF_CHARS);
  if (fields.level && fields.message) return [cut(fields.message)];
  return Object.entries(fields)
    .filter(([, value]) => value !== null && value !== "")
    .slice(0, 12)
    .flatMap(([name, value]) => [element("span", "name", `${name} `), `${cut(value)}  `]);
}

function drawFields({ time, context, fields }) {
  const rows = [...Object.entries(fields), ["(time)", time], ["(context)", context.join("\n")]];
  const table = element("dl", "");
  for (const [name, value] of rows) {
    table.append(element("dt", "", name), element("dd", "", asText(value, 2)));
  }
  return table;
}

function asText(value, indent) {
  return typeof value === "string" ? value : JSON.stringify(value, null, indent);
}
