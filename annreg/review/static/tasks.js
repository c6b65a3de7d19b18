// What differs with the kind of label: how one is shown, asked for and entered.

const labelsOfSet = (label) => JSON.parse(label ?? "[]");
const setAsLabel = (labels) => JSON.stringify([...labels].sort());
const setInWords = (labels) => labels.join(", ") || "(none)";

function pickClass(title, likeliest, choose) {
  const classes = new Set([...likeliest, ...shown.status.new_classes, ...data.classes]);
  const option = (label, text = label) => ({ text, choose: () => choose(label) });
  openPicker(title, [...classes].map((label) => option(label)), (typed) => option(typed, `Add the new class “${typed}”`));
}

// Each choice adds or removes one label, and asks again.
function pickSet(title, likeliest, choose, labels = []) {
  const again = (changed) => () => pickSet(title, likeliest, choose, changed);
  const option = (name) => labels.includes(name)
    ? { text: name, detail: "remove", choose: again(labels.filter((each) => each !== name)) }
    : { text: name, detail: "add", choose: again([...labels, name]) };
  const names = new Set([...labels, ...likeliest.flatMap(labelsOfSet), ...data.classes]);
  const save = { text: "Save these labels", choose: () => choose(setAsLabel(labels)) };
  openPicker(`${title}: ${setInWords(labels)}`, [save, ...[...names].map(option)],
    (typed) => ({ ...option(typed), text: `The new label “${typed}”` }));
}

function pickNumber(title, likeliest, choose) {
  const isNumber = (typed) => /^[+-]?(\d+\.?\d*|\.\d+)(e[+-]?\d+)?$/i.test(typed) && Number.isFinite(Number(typed));
  openPicker(title, [], (typed) => isNumber(typed) && { text: `Set it to ${typed}`, isPlain: true, choose: () => choose(typed) },
    "Type a number, such as 3.5.");
}

const CLASS_TASK = {
  inWords: (label) => label,
  question: "Which class fits",
  other: "Another class…",
  title: "Choose a class",
  inBulk: "Give them one class…",
  pick: pickClass,
};
const TASK = {
  classes: CLASS_TASK,
  annotators: CLASS_TASK,
  multilabel: {
    inWords: (label) => setInWords(labelsOfSet(label)),
    question: "Which labels fit",
    other: "Add or remove labels…",
    title: "Labels",
    inBulk: "Give them the same labels…",
    pick: (title, likeliest, choose, current) => pickSet(title, likeliest, choose, labelsOfSet(current)),
  },
  regression: {
    inWords: (label) => label,
    question: "Which value fits",
    other: "Another value…",
    title: "Enter a value",
    inBulk: "Give them one value…",
    pick: pickNumber,
  },
}[data.task];
const labelInWords = (label) => (label === null ? "no label" : TASK.inWords(label));
