// Building elements, and wording numbers.

const data = JSON.parse(document.getElementById("data").textContent);
const byId = (id) => document.getElementById(id);

// Strings become text nodes, so nothing that users wrote is ever parsed as HTML.
function element(tag, properties, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  fill(node, ...children);
  return node;
}

function fill(node, ...children) {
  node.replaceChildren(...children.filter((child) => child !== null && child !== false));
}

// The second click of a double click would land on the next row.
const onSingleClick = (action) => (event) => {
  if (event.detail > 0) event.currentTarget.blur(); // Or Enter would press it again.
  if (event.detail <= 1) action();
};

const button = (properties, action, ...children) =>
  element("button", { ...properties, onclick: onSingleClick(action) }, ...children);
const key = (name) => element("kbd", {}, name);
const chip = (text, kind = "") => element("bdi", { className: `chip ${kind}`, title: text }, text);
const number = (count) => count.toLocaleString("en-US");
const counted = (count, noun) => `${number(count)} ${noun}${count === 1 ? "" : "s"}`;
const countOf = (count) => element("span", { className: "count" }, number(count));
const percent = (fraction) =>
  fraction > 0.99 ? "over 99%" : fraction < 0.01 ? "under 1%" : `${Math.round(100 * fraction)}%`;
