// The row under review, with its choices and its neighbours.

const QUEUE_REASON = "Picked because your answer teaches or measures the most. Its label may well be right.";

// Likeliest first. The given and the offered label are always among them.
function choicesOf(card) {
  const { label, decision } = rowOf(card.row);
  return [...new Set([...card.choices, card.suggested, label, decision?.label ?? null])].filter((choice) => choice !== null);
}

function choiceButton(card, choice, place) {
  const { label, decision } = rowOf(card.row);
  const isSuggested = label === null || shown.filter.view === "flagged";
  const offer = isSuggested ? "Suggested: accept" : "Change";
  const role = choice === label ? ["Current label: keep ", key("r")] : choice === card.suggested ? [`${offer} `, key("a")] : [];
  const properties = { className: choice === label ? "given" : "", title: labelInWords(choice), ariaPressed: decision?.label === choice };
  return button(properties, () => decideRow(() => withLabel(choice), card.row),
    key(place + 1), element("bdi", {}, labelInWords(choice)), element("span", { className: "role" }, ...role));
}

function otherActions(card) {
  const { decision } = rowOf(card.row);
  const action = (caption, name, outcome) =>
    button({ ariaPressed: decision?.[outcome] === true }, () => decideRow(() => ({ outcome }), card.row), `${caption} `, key(name));
  return element("div", { className: "other-actions" },
    button({}, chooseClass, `${TASK.other} `, key("c")),
    isGroupView() && action("Keep only one", "o", "drop_copies"),
    action(isGroupView() ? "Drop all" : "Drop row", "d", "dropped"),
    action("Skip", "s", "skipped"),
    decision !== null && action("Clear", "x", "cleared"));
}

function verdictOn(card) {
  const { label, decision } = rowOf(card.row);
  if (decision) return `You ${decisionInWords(decision, label).replace(/^\w+/, "$& it")}`;
  if (label === null) return "No label yet";
  const isShown = shown.filter.view !== "queue" && card.probability !== null;
  return isShown ? `Chance that the label is wrong: ${percent(card.probability)}` : "";
}

function related(title, rows, card) {
  const items = rows.map((row) => element("li", { title: rowName(row) }, ...contentOf(row), labelChip(row, rowOf(card.row).label)));
  return rows.length === 0 ? [] : [element("h3", {}, title), element("ul", { className: "related" }, ...items)];
}

function evidenceOf(card) {
  const showAll = () => openView({ view: "all", copies_of: card.row });
  const hasLink = backend.isLive && card.n_copies > 0 && shown.filter.copies_of === null;
  return element("section", { className: "evidence" },
    ...(isGroupView() ? related("In this group", card.copies, card) : related("Most similar rows", card.neighbors, card)),
    hasLink && button({ className: "plain" }, showAll, `List all ${number(card.n_copies)} near copies`));
}

function renderCard(card) {
  const node = byId("card");
  const isQueue = shown.filter.view === "queue";
  const question = element("section", { className: "question" },
    element("p", { className: "caption" }, element("span", {}, rowName(card.row)), element("span", {}, verdictOn(card))),
    ...contentOf(card.row, true),
    element("h3", {}, isGroupView() ? `${TASK.question} all ${number(card.n_copies)} rows?` : `${TASK.question}?`),
    element("div", { className: "choices" }, ...choicesOf(card).map((choice, place) => choiceButton(card, choice, place))),
    otherActions(card),
    card.details.length > 0 && element("dl", { className: "details" },
      ...card.details.flatMap(([name, value]) => [element("dt", {}, element("bdi", {}, name)), element("dd", {}, value)])),
    isQueue && element("p", { className: "caption" }, QUEUE_REASON));
  fill(node, element("div", {}, question, evidenceOf(card)));
  if (node.dataset.row !== String(card.row)) node.scrollTop = 0;
  node.dataset.row = card.row;

  const next = shown.page.cards[shown.page.position - shown.page.offset + 1];
  if (next && data.has_images && backend.isLive) {
    [picture(next.row, true), ...next.neighbors.map((row) => picture(row))]; // Fetched early.
  }
}
