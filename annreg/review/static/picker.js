// Choosing one of many options by typing.

const OPTIONS_SHOWN = 60;
const picker = { options: [], matches: [], position: 0, extra: null };
const folded = (text) => text.normalize("NFKD").replace(/\p{M}/gu, "").toLowerCase().replace(/[\s_-]+/g, " ").trim();

// An option is { text, detail, choose }. `extra` may make one more from what was typed.
function openPicker(title, options, extra = null, hint = "Nothing matches.") {
  Object.assign(picker, { extra, hint });
  byId("picker-title").textContent = title;
  byId("picker-input").value = "";
  byId("picker").showModal();
  offerOptions(options);
}

function offerOptions(options) {
  picker.options = options.map((option) => ({ ...option, folded: folded(option.text) }));
  matchOptions();
}

// An exact match comes first, then those that start so. Otherwise the given order stays.
function matchOptions() {
  const typed = byId("picker-input").value.trim();
  const query = folded(typed);
  const words = query.split(" ");
  const rank = (option) => (option.text === typed ? 0 : option.folded === query ? 1 : option.folded.startsWith(query) ? 2 : 3);
  const matches = picker.options.filter((option) => words.every((word) => option.folded.includes(word)));
  if (typed) matches.sort((a, b) => rank(a) - rank(b));
  const extra = typed && matches[0]?.text !== typed && picker.extra?.(typed);
  picker.matches = [...matches.slice(0, OPTIONS_SHOWN), ...(extra ? [extra] : [])];
  // A typing error followed by Enter must not add a class.
  highlightOption(matches.length || extra?.isPlain ? 0 : -1);
  byId("picker-note").textContent =
    matches.length > OPTIONS_SHOWN ? `${number(matches.length - OPTIONS_SHOWN)} more. Type to narrow them down.`
    : picker.position === 0 ? "" : extra ? "No class matches. To add it, press ↓ and then Enter." : picker.hint;
}

function highlightOption(position) {
  picker.position = position;
  const items = picker.matches.map((option, place) =>
    element("li", { id: `option-${place}`, role: "option", ariaSelected: place === position, onclick: onSingleClick(() => chooseOption(option)) },
      element("bdi", {}, option.text),
      element("span", { className: "count" }, option.detail ?? "")));
  fill(byId("picker-options"), ...items);
  byId("picker-input").setAttribute("aria-activedescendant", items[position]?.id ?? "");
  items[position]?.scrollIntoView({ block: "nearest" });
}

function chooseOption(option) {
  byId("picker").close();
  option.choose();
}

byId("picker-input").oninput = matchOptions;
byId("picker-input").onkeydown = (event) => {
  const step = { ArrowDown: 1, ArrowUp: -1 }[event.key];
  if (event.isComposing || !(step || event.key === "Enter")) return;
  event.preventDefault();
  if (step) highlightOption(Math.max(0, Math.min(picker.position + step, picker.matches.length - 1)));
  else if (!event.repeat && picker.matches[picker.position]) chooseOption(picker.matches[picker.position]);
};
