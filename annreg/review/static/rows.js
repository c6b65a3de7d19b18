// The small parts that show a row: its name, picture, text and label.

const rowOf = (row) => shown.page.rows[row];
const rowName = (row) => (rowOf(row).id === null ? `Row ${row}` : `Row ${row} · id ${rowOf(row).id}`);

function picture(row, isLarge = false) {
  const frame = element("div", { className: "picture" });
  const source = backend.imageOf(row, isLarge);
  const showMissing = () => fill(frame, "Image cannot be read");
  if (source) fill(frame, element("img", { src: source, alt: rowName(row), onerror: showMissing }));
  else showMissing();
  return frame;
}

function contentOf(row, isLarge = false) {
  const text = rowOf(row).text || (data.has_images ? null : data.has_texts ? "(no text)" : rowName(row));
  return [data.has_images && picture(row, isLarge), text && element("p", { className: "text", dir: "auto" }, text)];
}

const decisionInWords = (decision, given) =>
  decision.dropped ? "dropped" : decision.skipped ? "skipped" : decision.label === given ? "kept" : `changed to ${labelInWords(decision.label)}`;

// The row's label as it now stands, set off if it is the one to compare with.
function labelChip(row, compared) {
  const { label, decision } = rowOf(row);
  if (decision && !decision.skipped) return chip(decision.dropped ? "dropped" : `✓ ${labelInWords(decision.label)}`, "decided");
  return chip(labelInWords(label), label !== null && label === compared ? "same" : "");
}
