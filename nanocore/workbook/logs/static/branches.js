// The log as a tree. An entry's context is its path from the root, and nothing else places it.

export class Branch {
  items = new Set(); // Entries and branches, in the order they first appeared.
  children = new Map();
  count = 0; // These three cover the branches below too.
  warnings = 0;
  errors = 0;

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
    if (entry.fields.level === "warning") this.warnings += change;
    if (entry.fields.level === "error") this.errors += change;
    return this;
  }
}

const MAX_DEPTH = 32;

const pathOf = (entry) => entry.context.slice(0, MAX_DEPTH);
