// Decisions files, for the offline page. See docs/file-format.md.

function downloadDecisions() {
  const decisions = [...data.earlier.decisions, ...store.actions.flatMap(([, entries]) => entries)];
  const file = new Blob([JSON.stringify({ ...data.earlier, decisions })], { type: "application/json" });
  element("a", { href: URL.createObjectURL(file), download: data.file_name }).click();
}

function parseDocuments(content) {
  try {
    return [JSON.parse(content)];
  } catch {
    return content.trim().split("\n").map((line) => JSON.parse(line));
  }
}

function fromFormat1({ row, id, given, suggested, decision }) {
  return { row, id, given, label: decision === "accept" ? suggested : given };
}

// The last entry of each row.
function readDecisions(name, content) {
  let header, entries;
  try {
    const documents = parseDocuments(content);
    header = documents[0];
    entries = documents.flatMap((each) => each.decisions);
    if (header.annreg_decisions === 1) entries = entries.map(fromFormat1);
  } catch {}
  const isValid = (entry) =>
    Number.isInteger(entry?.row) && entry.row >= 0 && entry.row < header.n_rows &&
    [typeof entry.label === "string", entry.dropped, entry.skipped, entry.cleared].filter(Boolean).length === 1;
  if (!header?.annreg_decisions || !entries?.every(isValid)) {
    throw new Error(`Cannot read ${name}: it is not a decisions file, or is damaged.`);
  }
  const own = data.earlier;
  if (header.annreg_decisions > own.annreg_decisions) throw new Error(`${name} is from a newer annreg.`);
  const differs = (a, b) => a != null && b != null && a !== b;
  const misfits = ({ row, id, given }) =>
    row in data.rows && (differs(id, data.rows[row].id) || (given !== data.rows[row].given && given !== store.decisions.get(row)?.label));
  if (header.n_rows !== own.n_rows || differs(header.fingerprint, own.fingerprint) || entries.some(misfits)) {
    throw new Error(`${name} does not fit this data. It was made for other rows or labels.`);
  }
  const latest = new Map();
  for (const entry of entries) {
    latest.delete(entry.row);
    latest.set(entry.row, entry);
  }
  return [...latest.values()];
}
