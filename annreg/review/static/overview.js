// The overview of the whole data set.

const panel = (title, ...children) => element("section", {}, element("h2", {}, title), ...children);

function histogram(bins) {
  const tallest = Math.log1p(Math.max(...bins.map(([count]) => count)));
  const bars = bins.map(([count, nFlagged], place) => {
    const [low, high] = [place, place + 1].map((edge) => Math.round((100 * edge) / bins.length));
    const bar = element("div", { className: nFlagged ? "flagged" : "", title: `${low}% to ${high}%: ${counted(count, "row")}` });
    bar.style.setProperty("--height", `${(100 * Math.log1p(count)) / tallest}%`);
    return bar;
  });
  return [
    element("p", { className: "soft" }, "Rows by the chance that their label is wrong, on a log scale. Orange ones are listed as likely wrong."),
    element("div", { className: "bars", role: "img", ariaLabel: "Histogram of the chance that a label is wrong" }, ...bars),
    element("p", { className: "axis" }, ...["0%", "50%", "100%"].map((text) => element("span", {}, text))),
  ];
}

function renderOverview({ headline, histogram: bins, pairs, notes, details }) {
  const pairButtons = pairs.map(([label, suggested, count]) =>
    button({ className: "plain" }, () => openView({ view: "flagged", label, suggested }), chip(labelInWords(label), "doubted"), "→", chip(labelInWords(suggested)), countOf(count)));
  fill(byId("overview"),
    panel(headline, ...histogram(bins)),
    pairs.length > 0 && panel("Most often confused", element("div", { className: "pairs" }, ...pairButtons)),
    notes.length > 0 && panel("Worth knowing", ...notes.map((note) => element("p", {}, note))),
    panel("Technical details", element("dl", {}, ...details.flatMap(([name, value]) => [element("dt", {}, name), element("dd", {}, value)]))));
}
