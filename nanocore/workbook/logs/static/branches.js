// The log as a tree. An entry's context is its path from the root, and nothing else places it.

export class Branch {
  items = new Set(); // Entries and branches, in the order they first appeared.
  children = new Map();
  count = 0; // These three cover the branches below too.
  warnings = 0;
  errors = 0;
  newest; // The entry that was added last, here or below.

  constructor(path = []) {
    this.path = path;
  }

  find(path) {
    return path.reduce((branch, scope) => branch?.children.get(scope), this);
  }

  add(entry) {
    let branch = this.#tally(entry, 1);
    for (const scope of pathOf(entry)) {
      if (!branch.children.has(scope)) {
        const child = new Branch([...branch.path, scope]);
        branch.children.set(scope, child);
        branch.items.add(child);
      }
      branch = branch.children.get(scope).#tally(entry, 1);
    }
    branch.items.add(entry);
  }

  remove(entry) {
    let branch = this.#tally(entry, -1);
    for (const scope of pathOf(entry)) {
      const child = branch.children.get(scope).#tally(entry, -1);
      if (!child.count) {
        branch.children.delete(scope);
        branch.items.delete(child);
      }
      branch = child;
    }
    branch.items.delete(entry);
  }

  #tally(entry, change) {
    this.count += change;
    if (change > 0) this.newest = entry;
    if (levelOf(entry) === "warning") this.warnings += change;
    if (levelOf(entry) === "error") this.errors += change;
    return this;
  }
}

// A failed tool call has no level, because the turn goes on. A reader still looks for it.
export const levelOf = ({ fields }) => fields.level ?? (fields.ok === false ? "error" : undefined);

const MAX_DEPTH = 32;

const pathOf = (entry) => entry.context.slice(0, MAX_DEPTH);
