// What is on show, and moving through it. Everything that changes it runs through `perform`.

const VIEWS = {
  queue: { name: "Review queue" },
  overview: { name: "Overview" },
  flagged: { name: "Likely wrong", note: "Most suspect first." },
  outliers: { name: "Outliers", note: "Unlike any other row. They may not belong." },
  duplicates: { name: "Duplicates", note: "Groups of near copies, those with differing labels first." },
  unlabelled: { name: "Unlabelled", note: "Rows without a label, each with a suggestion." },
  undecided: { name: "Undecided", note: "Most suspect first." },
  decided: { name: "Decided", note: "Newest first." },
  skipped: { name: "Skipped", note: "Answering these makes the figures more exact." },
  all: { name: "All rows", note: "Most suspect first." },
};
const NO_FILTER = { label: null, suggested: null, search: "", copies_of: null };
// Keys that were pressed during a longer wait were meant for a row that had not appeared.
const PATIENCE_MS = 700;

const shown = { filter: { view: data.first_view, ...NO_FILTER }, listing: null, page: null, status: null };
const currentCard = () => shown.page?.cards[shown.page.position - shown.page.offset];
const isGroupView = () => shown.filter.view === "duplicates";

const tasks = { last: Promise.resolve(), generation: 0, nWaiting: 0 };

// One task at a time, in order. `needsRow` marks one that acts on whichever row is then in view.
function perform(task, { needsRow = false } = {}) {
  const generation = tasks.generation;
  tasks.nWaiting += 1;
  tasks.last = tasks.last.then(async () => {
    const start = performance.now();
    try {
      if (!needsRow || generation === tasks.generation) await task();
    } catch (error) {
      tasks.generation += 1;
      showProblem(error.message);
      if (error.isStale) perform(() => showView(shown.filter));
    }
    if (performance.now() - start > PATIENCE_MS) tasks.generation += 1;
    tasks.nWaiting -= 1;
  });
}

async function ask(name, request) {
  const answer = await backend.call(name, request);
  shown.status = answer.status;
  return answer;
}

async function showPage(request) {
  shown.page = await ask("page", { listing: shown.listing?.listing, ...request });
  render();
}

async function showView(filter) {
  const full = { ...NO_FILTER, ...filter };
  const isList = "note" in VIEWS[full.view];
  const listing = isList ? await ask("list", full) : null;
  const overview = full.view === "overview" ? await ask("overview") : null;
  const page = overview ? null : await ask("page", { listing: listing?.listing, seek: full.view !== "decided" });
  Object.assign(shown, { filter: full, listing, overview, page });
  // A reload comes back to the same list.
  history.replaceState(null, "", `#${new URLSearchParams(Object.entries(full).filter(([name, value]) => value !== NO_FILTER[name]))}`);
  render();
}

function filterInAddress() {
  const { copies_of, ...filter } = Object.fromEntries(new URLSearchParams(location.hash.slice(1)));
  return Object.hasOwn(VIEWS, filter.view) ? { ...filter, copies_of: copies_of ? Number(copies_of) : null } : shown.filter;
}

const openView = (filter) => perform(() => showView(filter));
const refine = (change) => perform(() => showView({ ...shown.filter, ...change }));

async function moveTo(position) {
  position = Math.max(0, Math.min(position, shown.listing.count - 1));
  if (!shown.page.cards[position - shown.page.offset]) return showPage({ position });
  shown.page.position = position;
  render();
}

const move = (step) => perform(() => shown.listing && moveTo(shown.page.position + step));
const turnPage = (step) =>
  perform(() => {
    const position = shown.page?.offset + step * data.page_rows;
    return position >= 0 && position < shown.listing?.count && moveTo(position);
  });

// Follows the model and other tabs. The row in view stays, unless it was decided elsewhere.
async function catchUp() {
  const before = shown.status;
  const { status } = await ask("status");
  const [isDecidedOn, hasLearnt] = ["version", "n_learnt"].map((name) => status[name] !== before?.[name]);
  const row = currentCard()?.row;
  if (shown.filter.view === "overview" ? hasLearnt : !shown.page) return showView(shown.filter);
  if (shown.page && (isDecidedOn || (hasLearnt && row === undefined))) {
    await showPage({ row });
    if (!shown.listing && shown.page.rows[row]?.decision) await showPage({});
  }
  renderFrame();
}
