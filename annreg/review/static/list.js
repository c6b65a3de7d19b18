// A page of a list, and the filters above it.

function labelsOf(card) {
  const { label, decision } = rowOf(card.row);
  const isDoubted = shown.filter.view === "flagged" || label === null;
  const change = decision ? chip(decision.label === undefined || decision.label === label ? decisionInWords(decision, label) : `✓ ${labelInWords(decision.label)}`, decision.skipped ? "" : "decided")
    : isDoubted && card.suggested !== null && chip(labelInWords(card.suggested));
  const group = `${counted(card.n_copies, "row")}${card.is_conflict ? ", labels differ" : ""}`;
  return [
    chip(labelInWords(label), isDoubted && label !== null && !decision ? "doubted" : ""),
    change && "→",
    change,
    isGroupView() && element("span", { className: "count" }, group),
  ];
}

// Items are kept while the page is the same, so that images and the scroll position stay.
function renderItems() {
  const { cards, offset, position } = shown.page;
  const items = byId("items");
  const rows = cards.map((card) => card.row).join();
  if (items.dataset.rows !== rows) {
    items.dataset.rows = rows;
    items.className = data.has_images ? "grid" : "";
    fill(items, ...cards.map((card) => element("li", {}, ...contentOf(card.row), element("p", { className: "labels" }))));
  }
  cards.forEach((card, place) => {
    const item = items.children[place];
    item.dataset.row = card.row;
    item.ariaCurrent = offset + place === position;
    item.onclick = () => perform(() => moveTo(offset + place));
    const stamp = JSON.stringify([shown.filter.view, card.suggested, card.is_conflict, rowOf(card.row)]);
    if (item.stamp !== stamp) fill(item.lastChild, ...labelsOf(card)); // Or each key would lay out the whole page.
    item.stamp = stamp;
  });
  items.children[position - offset]?.scrollIntoView({ block: "nearest" });
}

function listNote() {
  const { count, left_out } = shown.listing;
  const total = counted(count + left_out, isGroupView() ? "group" : "row");
  const held = left_out ? ` This file holds ${number(count)} of them, and leaves out ${number(left_out)}.` : "";
  const scope = !backend.isLive && shown.filter.search ? " among those in this file" : "";
  return `${total}${scope}.${held}`;
}

function renderList() {
  const { count } = shown.listing;
  const { offset, cards } = shown.page;
  const nPages = Math.ceil(count / data.page_rows);
  byId("list-note").textContent = `${listNote()} ${VIEWS[shown.filter.view].note}`;
  byId("range").textContent = `${number(offset + 1)}–${number(offset + cards.length)} of ${number(count)}`;
  Object.assign(byId("page-number"), { value: offset / data.page_rows + 1, max: nPages });
  byId("n-pages").textContent = `of ${number(nPages)}`;
  byId("previous").disabled = offset === 0;
  byId("next").disabled = offset + cards.length >= count;
  renderItems();
}

function renderToolbar() {
  const { view, label, suggested, search, copies_of } = shown.filter;
  if (document.activeElement !== byId("search")) byId("search").value = search;
  const filterButton = (id, isOn, caption, name) => {
    fill(byId(id), `${caption} `, key(name));
    byId(id).ariaPressed = isOn;
  };
  filterButton("filter-class", label !== null, `Class: ${label === null ? "any" : labelInWords(label)}`, "f");
  filterButton("filter-pair", suggested !== null, suggested === null ? "Confused pair: any" : `Suggested: ${labelInWords(suggested)}`, "p");
  byId("filter-class").hidden = data.task === "regression";
  byId("filter-pair").hidden = data.task === "regression" || view !== "flagged";
  byId("clear-filters").hidden = label === null && !search && copies_of === null;
  fill(byId("bulk"), `Decide all ${number(shown.page.n_open)}… `, key("b"));
  byId("bulk").disabled = !shown.page.n_open;
}

// These three take the keyboard at once, even if a list must be fetched first.
// Otherwise the first letters that are typed would decide rows.

function filterByClass() {
  openPicker("Show rows with the label", []);
  perform(async () => {
    if (!shown.listing) await showView({ view: "flagged" });
    const option = (text, label, detail) => ({ text, detail, choose: () => refine({ label, suggested: null }) });
    const classes = shown.listing.classes.map(([label, count]) => option(labelInWords(label), label, number(count)));
    offerOptions([option("Any class", null), ...classes]);
  });
}

function filterByPair() {
  openPicker("Show a label and its suggestion", []);
  perform(async () => {
    if (shown.filter.view !== "flagged") await showView({ view: "flagged" });
    const option = (text, label, suggested, detail) => ({ text, detail, choose: () => refine({ label, suggested }) });
    const pairs = shown.listing.pairs.map(([label, suggested, count]) =>
      option(`${labelInWords(label)} → ${labelInWords(suggested)}`, label, suggested, number(count)));
    offerOptions([option("Any pair", null, null), ...pairs]);
  });
}

function focusSearch() {
  if (!shown.listing) byId("search").value = "";
  byId("toolbar").hidden = false;
  byId("search").select();
  perform(() => shown.listing || showView({ view: "all" }));
}

// Letters that are typed while one search runs make a single further search.
let typedQuery = "";
byId("search").oninput = ({ target }) => {
  typedQuery = target.value;
  perform(() => typedQuery !== shown.filter.search && showView({ ...shown.filter, search: typedQuery }));
};
byId("search").placeholder = `Search ${data.has_texts ? "texts and ids" : "ids and row numbers"}`;
byId("filter-class").onclick = onSingleClick(filterByClass);
byId("filter-pair").onclick = onSingleClick(filterByPair);
byId("clear-filters").onclick = () => refine(NO_FILTER);
byId("previous").onclick = () => turnPage(-1);
byId("next").onclick = () => turnPage(1);
byId("page-number").onchange = ({ target }) => {
  const position = (Math.round(target.value) - 1) * data.page_rows;
  perform(() => moveTo(position));
};
