// The keyboard.

const outcomeKey = (outcome) => () => decideRow(() => ({ outcome }));
const goToView = () =>
  openPicker("Go to", Object.entries(VIEWS).map(([view, { name }]) =>
    ({ text: name, detail: shown.status.counts[view]?.toLocaleString("en-US"), choose: () => openView({ view }) })));
const rowsPerLine = () => (data.has_images ? getComputedStyle(byId("items")).gridTemplateColumns.split(" ").length : 1);

// These repeat while they are held. No other key does, so a held key decides one row.
const MOVES = {
  j: () => move(1),
  k: () => move(-1),
  arrowright: () => move(1),
  arrowleft: () => move(-1),
  arrowdown: () => move(rowsPerLine()),
  arrowup: () => move(-rowsPerLine()),
  home: () => move(-Infinity),
  end: () => move(Infinity),
  "]": () => turnPage(1),
  "[": () => turnPage(-1),
};
const COMMANDS = {
  r: () => decideRow((card) => withLabel(rowOf(card.row).label)),
  a: () => decideRow((card) => withLabel(card.suggested)),
  c: chooseClass,
  d: outcomeKey("dropped"),
  s: outcomeKey("skipped"),
  x: () => decideRow((card) => rowOf(card.row).decision && { outcome: "cleared" }),
  o: () => decideRow(() => isGroupView() && { outcome: "drop_copies" }),
  u: undo,
  b: decideList,
  f: filterByClass,
  p: filterByPair,
  v: goToView,
  "/": focusSearch,
  "?": () => byId("help").showModal(),
};
for (let place = 0; place < 9; place += 1) {
  COMMANDS[place + 1] = () => decideRow((card) => withLabel(choicesOf(card)[place]));
}

addEventListener("keydown", (event) => {
  const name = event.key?.toLowerCase();
  if (!shown.status || event.defaultPrevented || document.querySelector("dialog[open]")) return;
  if (event.target.matches("input") && !event.target.closest("dialog")) {
    if (!event.isComposing && (name === "enter" || name === "escape")) event.target.blur();
    return;
  }
  // Some keyboards need AltGr, which counts as Ctrl and Alt, for brackets.
  const isShortcut = (event.ctrlKey || event.metaKey || event.altKey) && !event.getModifierState("AltGraph");
  const action = isShortcut ? name === "z" && !event.shiftKey && undo : (shown.listing && MOVES[name]) || COMMANDS[name];
  if (!action) return;
  event.preventDefault();
  if (!event.repeat || (name in MOVES && !tasks.nWaiting)) action();
});
