// What surrounds every view: the header, the lists' names, the figures and the messages.

const TOAST_MS = 2500, TOAST_MS_PER_CHARACTER = 60;
const messages = { timer: null, problem: null };

function toast(text) {
  byId("toast").textContent = text;
  byId("toast").classList.add("shown");
  clearTimeout(messages.timer);
  messages.timer = setTimeout(() => byId("toast").classList.remove("shown"), TOAST_MS + TOAST_MS_PER_CHARACTER * text.length);
}

// It stays until an action succeeds.
function showProblem(text) {
  messages.problem = text;
  const problem = text ?? shown.status?.problem;
  Object.assign(byId("problem"), { textContent: problem ?? "", hidden: !problem });
}

const viewButtons = Object.entries(VIEWS).map(([view, { name }]) =>
  button({ id: `view-${view}` }, () => openView({ view }), name, element("span", { className: "count" })));

function renderFrame() {
  const { counts, figures, is_learning, can_undo, problem } = shown.status;
  Object.keys(VIEWS).forEach((view, place) => {
    viewButtons[place].ariaCurrent = view === shown.filter.view;
    viewButtons[place].lastChild.textContent = view in counts ? number(counts[view]) : "";
    viewButtons[place].hidden = counts[view] === 0 && ["unlabelled", "skipped"].includes(view) && view !== shown.filter.view;
  });
  const state = problem || !counts.decided ? "" : is_learning ? " · saved, learning" : backend.isLive ? " · saved" : "";
  byId("progress").textContent = `${number(counts.decided)} decided${state}`;
  byId("undo").disabled = !can_undo;
  const stamp = JSON.stringify(figures);
  if (byId("figures").dataset.stamp !== stamp) { // Or a selection of their text would be lost.
    byId("figures").dataset.stamp = stamp;
    fill(byId("figures"), ...figures.map(({ title, value, note }) =>
      element("div", {}, element("dt", {}, title), element("dd", {}, element("b", {}, value), element("small", {}, note)))));
  }
  showProblem(messages.problem);
}

function emptyMessage() {
  if (shown.listing) return ["No rows here", shown.listing.left_out ? listNote() : "Try another list or filter."];
  if (shown.status.is_learning) return ["Picking the next rows…", "The model is learning from your answers."];
  const next = backend.isLive ? "Any rows that you skipped have a list of their own." : "Download your decisions, and send them back.";
  return ["The queue is done", next];
}

function render() {
  const card = currentCard();
  const isSearching = document.activeElement === byId("search");
  const isVisible = { toolbar: shown.listing || isSearching, list: shown.listing && card, card, overview: shown.overview, empty: !card && !shown.overview };
  for (const [id, isShown] of Object.entries(isVisible)) byId(id).hidden = !isShown;
  renderFrame();
  if (shown.listing) renderToolbar();
  if (isVisible.list) renderList();
  if (card) renderCard(card);
  if (shown.overview) renderOverview(shown.overview);
  if (isVisible.empty) {
    const [title, detail] = emptyMessage();
    fill(byId("empty"), element("h2", {}, title), element("p", { className: "soft" }, detail));
  }
}
