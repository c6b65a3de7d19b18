// The offline page's decisions, in the browser's storage.
// Each action has a key of its own there, so that two tabs never overwrite each other.

const NOT_STORED =
  "This browser cannot store your decisions: its storage is full or turned off. " +
  "Download them before you close or reload this tab.";

const store = {
  prefix: `annreg:${data.storage_key}:`,
  unstored: new Map(),
  actions: [], // [key, entries], oldest first
  decisions: new Map(), // by row, oldest first

  read() {
    const actions = new Map(this.unstored);
    try {
      for (const name of Object.keys(localStorage).filter((each) => each.startsWith(this.prefix))) {
        actions.set(name, JSON.parse(localStorage.getItem(name)));
      }
    } catch {} // Storage is off. The first decision says so.
    this.actions = [...actions].sort(([a], [b]) => (a < b ? -1 : 1));
    this.decisions = new Map();
    for (const entry of [data.earlier.decisions, ...this.actions.map(([, each]) => each)].flat()) {
      this.decisions.delete(entry.row);
      if (!entry.cleared) this.decisions.set(entry.row, entry);
    }
  },

  add(entries) {
    if (!entries.length) return;
    const position = Number(this.actions.at(-1)?.[0].split(":")[2] ?? 0) + 1;
    const name = `${this.prefix}${String(position).padStart(9, "0")}:${Math.random()}`;
    try {
      localStorage.setItem(name, JSON.stringify(entries));
    } catch {
      this.unstored.set(name, entries);
    }
    this.read();
  },

  undo() {
    const [name, entries] = this.actions.at(-1) ?? [null, []];
    if (name && !this.unstored.delete(name)) localStorage.removeItem(name);
    this.read();
    return entries;
  },

  isOpen(row) {
    return !this.decisions.has(row) || this.decisions.get(row).skipped === true;
  },
};

addEventListener("beforeunload", (event) => store.unstored.size && event.preventDefault());
