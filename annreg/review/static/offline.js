// The back end of the offline page: the server's requests, answered from the rows in this file.

const heldRows = Object.values(data.cards)
  .sort((a, b) => (b.probability ?? 0) - (a.probability ?? 0))
  .map((card) => card.row);
let listedRows = [];

function rowsOfView(view) {
  const decided = [...store.decisions.keys()].reverse().filter((row) => row in data.cards);
  if (view === "decided") return decided.filter((row) => !store.isOpen(row));
  if (view === "skipped") return decided.filter((row) => store.isOpen(row));
  if (view === "undecided") return heldRows.filter((row) => store.isOpen(row));
  return view === "all" ? heldRows : data.lists[view].rows;
}

function offlineCounts() {
  const decided = [...store.decisions.keys()].filter((row) => !store.isOpen(row)).length;
  const skipped = store.decisions.size - decided;
  return { ...data.counts, decided, skipped, undecided: data.counts.all - decided };
}

// How many rows of the whole data a filter has, where the file knows it.
function wholeCount({ view, label, suggested }) {
  const { classes, pairs } = data.lists[view] ?? {};
  if (suggested !== null) return pairs?.find(([a, b]) => a === label && b === suggested)?.[2];
  return label === null ? offlineCounts()[view] : classes?.find(([name]) => name === label)?.[1];
}

function classCounts(rows) {
  const counts = new Map();
  for (const { label } of rows.map((row) => data.rows[row])) {
    if (label !== null) counts.set(label, (counts.get(label) ?? 0) + 1);
  }
  return [...counts].sort((a, b) => b[1] - a[1]);
}

function entriesFor(row, { outcome, label, with_copies }, inBulk) {
  const others = data.cards[row].copies.filter((other) => other !== row);
  const entry = (each, decision, isUnseen) => {
    const { id, given } = data.rows[each];
    return { row: each, id, given, ...decision, ...(isUnseen && { in_bulk: true }) };
  };
  if (outcome === "drop_copies") {
    return store.decisions.get(row)?.dropped ? [] : others.map((each) => entry(each, { dropped: true }, true));
  }
  const chosen = { label, keep: data.rows[row].label, accept: data.cards[row].suggested }[outcome];
  if (chosen === null || (inBulk && !store.isOpen(row))) return [];
  const decision = chosen === undefined ? { [outcome]: true } : { label: chosen };
  return [entry(row, decision, inBulk), ...(with_copies ? others : []).map((each) => entry(each, decision, true))];
}

const requests = {
  status: () => ({}),
  overview: () => data.overview,

  list(filter) {
    const query = filter.search.trim().toLowerCase();
    const holdsQuery = (row) =>
      String(row) === query || [data.rows[row].text, data.rows[row].id].some((text) => text?.toLowerCase().includes(query));
    const found = rowsOfView(filter.view).filter((row) => !query || holdsQuery(row));
    listedRows = found.filter((row) =>
      (filter.label === null || data.rows[row].label === filter.label) &&
      (filter.suggested === null || data.cards[row].suggested === filter.suggested));
    const whole = data.lists[filter.view] ?? {};
    return {
      listing: 0,
      count: listedRows.length,
      left_out: query ? 0 : (wholeCount(filter) ?? listedRows.length) - listedRows.length,
      classes: (!query && whole.classes) || classCounts(found),
      pairs: (whole.pairs ?? []).filter(([given]) => filter.label === null || given === filter.label),
    };
  },

  page({ listing, row, position = 0, seek }) {
    const isNew = (each) => !store.decisions.has(each);
    const queue = () => [...new Set([row, ...data.lists.queue.rows.filter(isNew)])].filter((each) => each in data.cards);
    const rows = listing === undefined ? queue().slice(0, 1) : listedRows;
    position = Math.max(Math.min(position, rows.length - 1), 0);
    if (rows.includes(row)) position = rows.indexOf(row);
    else if (seek) position += Math.max(rows.slice(position).findIndex(isNew), 0);
    const offset = position - (position % data.page_rows);
    const cards = rows.slice(offset, offset + data.page_rows).map((each) => data.cards[each]);
    const mentioned = cards.flatMap((card) => [card.row, ...card.neighbors, ...card.copies]);
    return {
      position,
      offset,
      n_open: rows.filter((each) => store.isOpen(each)).length,
      cards,
      rows: Object.fromEntries(mentioned.map((each) => [each, { ...data.rows[each], decision: store.decisions.get(each) ?? null }])),
    };
  },

  decide(request) {
    const inBulk = request.row === undefined;
    const entries = (inBulk ? listedRows : [request.row])
      .flatMap((row) => entriesFor(row, request, inBulk))
      .filter((entry) => !inBulk || store.isOpen(entry.row));
    store.add(entries);
    return { n_rows: entries.length };
  },

  undo() {
    const entries = store.undo();
    return { n_rows: entries.length, row: entries[0]?.row };
  },

  load({ name, content }) {
    const isNews = ({ row, label, dropped }) =>
      dropped ? !store.decisions.get(row)?.dropped : typeof label === "string" && label !== store.decisions.get(row)?.label;
    const entries = readDecisions(name, content).filter(isNews);
    store.add(entries);
    return { n_rows: entries.length };
  },
};

const backend = {
  isLive: false,
  scope: data.n_flagged_left_out > 0
    ? `This file leaves out ${number(data.n_flagged_left_out)} of the ${number(data.counts.flagged)} rows that look wrong.`
    : null,
  finishCaption: "Download decisions",
  where:
    "This browser remembers them. The download holds them all, with those of earlier rounds. " +
    `Apply it with: annreg clean DATA -o OUT --decisions ${data.file_name}`,

  async call(name, request = {}) {
    store.read();
    const answer = requests[name](request);
    const known = new Set(data.classes);
    const labels = new Set([...store.decisions.values()].map((entry) => entry.label));
    const status = {
      version: `${store.actions.length} ${store.actions.at(-1)?.[0]}`,
      can_undo: store.actions.length > 0,
      figures: data.overview.figures,
      counts: offlineCounts(),
      new_classes: TASK === CLASS_TASK ? [...labels].filter((label) => label !== undefined && !known.has(label)) : [],
      problem: store.unstored.size ? NOT_STORED : null,
    };
    return { ...answer, status };
  },

  imageOf: (row) => data.rows[row].image,
  watch: (onChange) => addEventListener("storage", onChange),

  async finish() {
    downloadDecisions();
    return { message: `Downloaded. Apply it with: annreg clean DATA -o OUT --decisions ${data.file_name}` };
  },
};
