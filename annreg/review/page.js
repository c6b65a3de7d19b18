"use strict";
const data = JSON.parse(document.getElementById("data").textContent);
const filter = document.getElementById("filter");
const storageKey = `annreg-${data.key}`;
const className = (code) => data.classes[code] ?? "unlabelled";
const hasLabel = (suspect) => data.rows[suspect.row].label >= 0;
let decisions = {};
let current = null;

// Storage can be disabled; the review then lasts only as long as the tab.
try { decisions = JSON.parse(localStorage.getItem(storageKey)) ?? {}; } catch {}

// Strings are appended as text nodes, so nothing that users wrote is parsed as HTML.
function element(tag, classes, ...children) {
  const node = document.createElement(tag);
  node.className = classes;
  node.append(...children);
  return node;
}

function rowName(row) {
  const { id } = data.rows[row];
  return id === null ? `row ${row}` : `row ${row} · id ${id}`;
}

function content(row) {
  const { text, image } = data.rows[row];
  const node = element("div", "content");
  node.dir = "auto";
  if (image) node.append(Object.assign(new Image(), { src: image, alt: rowName(row) }));
  node.append(text ?? (image ? "" : rowName(row)));
  return node;
}

function card(suspect) {
  const { label, text, image } = data.rows[suspect.row];
  const chip = (code) => element("bdi",
    `chip ${code === label ? "given" : code === suspect.suggested ? "suggested" : ""}`, className(code));
  const button = (decision, caption) => {
    const node = element("button", decision, caption);
    node.onclick = () => decide(suspect, decisions[suspect.row] === decision ? undefined : decision);
    return node;
  };
  const percent = suspect.probability > 0.999 ? "over 99.9" : (100 * suspect.probability).toFixed(1);
  const verdict = data.lists_picks ? "" : ` · ${percent}% likely wrong`;
  const labels = data.lists_picks
    ? ["Now ", chip(label), " · alternative ", chip(suspect.suggested)]
    : [chip(label), " → ", chip(suspect.suggested)];
  const node = element("article", "",
    element("div", "",
      element("p", "soft", rowName(suspect.row), verdict),
      element("p", "", text || image ? content(suspect.row) : ""),
      element("p", "", ...labels),
      button("accept", data.lists_picks ? "Accept alternative" : "Accept suggestion"),
      hasLabel(suspect) ? button("reject", "Keep label") : ""),
    element("div", "",
      element("p", "soft", "Nearest neighbours"),
      element("ul", "", ...suspect.neighbors.map((row) =>
        element("li", "", content(row), chip(data.rows[row].label))))));
  node.onclick = () => select(suspect);
  return node;
}

function showDecision(suspect) {
  for (const button of suspect.card.querySelectorAll("button")) {
    button.setAttribute("aria-pressed", button.className === decisions[suspect.row]);
  }
}

const decided = () => data.suspects.filter((suspect) => decisions[suspect.row]);
const visible = () => data.suspects.filter((suspect) => !suspect.card.hidden);

function showProgress() {
  document.getElementById("progress").textContent = `${decided().length} of ${data.suspects.length} decided`;
}

function decide(suspect, decision) {
  decisions[suspect.row] = decision;
  try { localStorage.setItem(storageKey, JSON.stringify(decisions)); } catch {}
  showDecision(suspect);
  showProgress();
}

function select(suspect) {
  current?.card.classList.remove("current");
  current = suspect;
  current?.card.classList.add("current");
}

function move(step) {
  const shown = visible();
  select(shown[shown.indexOf(current) + step] ?? current);
  current.card.scrollIntoView({ block: "nearest" });
}

const keys = {
  a() { decide(current, "accept"); move(1); },
  r() { decide(current, hasLabel(current) ? "reject" : undefined); move(1); },
  u() { if (!decisions[current.row]) move(-1); decide(current, undefined); },
  j: () => move(1), arrowdown: () => move(1),
  k: () => move(-1), arrowup: () => move(-1),
};

document.addEventListener("keydown", (event) => {
  const action = keys[event.key.toLowerCase()];
  if (!action || !current || event.target === filter || event.ctrlKey || event.metaKey || event.altKey) return;
  event.preventDefault();
  action();
});

const classesOf = (suspect) => [data.rows[suspect.row].label, suspect.suggested];

filter.onchange = () => {
  for (const suspect of data.suspects) {
    suspect.card.hidden = filter.value !== "" && !classesOf(suspect).includes(Number(filter.value));
  }
  select(visible()[0]);
  filter.blur();
};

document.getElementById("download").onclick = () => {
  const file = {
    annreg_decisions: data.format,
    fingerprint: data.fingerprint,
    n_rows: data.n_rows,
    decisions: decided().map(({ row, given, suggested }) => ({
      row,
      id: data.rows[row].id,
      given,
      label: className(decisions[row] === "accept" ? suggested : data.rows[row].label),
    })),
  };
  const href = URL.createObjectURL(new Blob([JSON.stringify(file, null, 1)], { type: "application/json" }));
  Object.assign(document.createElement("a"), { href, download: "decisions.json" }).click();
};

const counts = new Map();
for (const suspect of data.suspects) {
  suspect.card = card(suspect);
  showDecision(suspect);
  for (const code of classesOf(suspect)) counts.set(code, (counts.get(code) ?? 0) + 1);
}
for (const [code, count] of [...counts].sort((a, b) => b[1] - a[1])) {
  filter.add(new Option(`${className(code)} (${count})`, code));
}
document.getElementById("suspects").append(...data.suspects.map((suspect) => suspect.card));
select(data.suspects[0]);
showProgress();
