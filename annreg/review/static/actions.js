// Making and undoing decisions. Nothing is shown as decided until the back end has saved it.

const withLabel = (label) => (label === null || label === undefined ? null : { outcome: "label", label });

async function save(name, request) {
  const answer = await ask(name, request);
  showProblem(null);
  byId("notice").hidden = true; // What was written is now out of date.
  return answer;
}

function inWords({ outcome, label }, given) {
  if (outcome === "drop_copies") return "its copies dropped";
  return outcome === "cleared" ? outcome : decisionInWords({ [outcome]: true, label }, given);
}

// `choose` gets the card in view. A click or a dialog names the `row` that it was meant for.
function decideRow(choose, row = null) {
  perform(async () => {
    const card = currentCard();
    const decision = card && (row === null || row === card.row) && choose(card);
    if (!decision) return;
    const { n_rows } = await save("decide", { row: card.row, with_copies: isGroupView(), ...decision });
    toast(`${isGroupView() ? `Group of row ${card.row}` : `Row ${card.row}`}: ${n_rows ? inWords(decision, rowOf(card.row).label) : "unchanged"}`);
    if (decision.outcome === "cleared") return showPage({ row: card.row });
    return showPage(shown.listing ? { position: shown.page.position + 1, seek: shown.filter.view !== "decided" } : {});
  }, { needsRow: true });
}

// The dialog opens at once, or the first letters of the name would act as keys.
function chooseClass() {
  if (!currentCard()) return;
  let row;
  perform(() => { row = currentCard()?.row; }, { needsRow: true });
  const { label: given, decision } = rowOf(currentCard().row);
  const choose = (label) => decideRow((card) => card.row === row && withLabel(label));
  TASK.pick(TASK.title, choicesOf(currentCard()), choose, decision?.label ?? given);
}

function decideList() {
  if (!shown.listing || !shown.page.n_open) return;
  const { listing } = shown.listing;
  const with_copies = isGroupView();
  const decide = (decision) => () => perform(async () => {
    const { n_rows } = await save("decide", { listing, with_copies, ...decision });
    toast(`Decided ${counted(n_rows, "row")}. Undo takes them all back.`);
    await showPage({ position: shown.page.position });
  });
  const rows = counted(shown.page.n_open, with_copies ? "undecided group" : "undecided row");
  const showsSuggestions = ["flagged", "unlabelled"].includes(shown.filter.view);
  const options = [
    { text: "Cancel", choose() {} },
    showsSuggestions && { text: "Accept their suggestions", choose: decide({ outcome: "accept" }) },
    shown.filter.view !== "unlabelled" && { text: with_copies ? "Give each group the label shown" : "Keep their labels", choose: decide({ outcome: "keep" }) },
    with_copies && { text: "Keep only one row of each", choose: decide({ outcome: "drop_copies" }) },
    { text: TASK.inBulk, choose: () => TASK.pick(`For ${rows}`, [], (label) => decide(withLabel(label))()) },
    { text: "Drop them", choose: decide({ outcome: "dropped" }) },
  ];
  openPicker(`Decide the ${rows} of this list`, options.filter(Boolean));
}

function undo() {
  perform(async () => {
    const { n_rows, row } = await save("undo");
    toast(n_rows === 0 ? "Nothing to undo" : `Undone: ${n_rows === 1 ? `row ${row}` : counted(n_rows, "row")}`);
    if (!shown.page) return renderFrame();
    return showPage({ position: shown.page.position, row: shown.listing || n_rows === 1 ? row : currentCard()?.row });
  }, { needsRow: true });
}

function loadDecisions(file) {
  perform(async () => {
    const { n_rows } = await save("load", { name: file.name, content: await file.text() });
    toast(`Loaded ${counted(n_rows, "new decision")} from ${file.name}`);
    await showView(shown.filter);
  });
}

function finish() {
  byId("finish").disabled = true;
  perform(async () => {
    const { message, isClosed } = await backend.finish().finally(() => { byId("finish").disabled = false; });
    if (!isClosed) return Object.assign(byId("notice"), { textContent: message, hidden: false });
    tasks.last = new Promise(() => {}); // The server is gone, so no task may follow.
    shown.status = null;
    document.body.className = "closed";
    fill(document.body, element("h2", {}, "Finished"), element("p", {}, "Python now has your decisions. You can close this tab."));
  });
}
