// The label table that a report downloads and loads, and the form that asks for what it needs.

// The same escape as endosift.io.tables, which undoes it: a spreadsheet must not run the text.
function csvCell(value) {
  const runs = /^'*(\s*[=+\-@]|[\t\r])/.test(value) && !/^-\d+(\.\d+)?(e[+-]?\d+)?$/.test(value);
  const text = runs ? `'${value}` : `${value}`;
  return /[",;\t\r\n]/.test(text) ? `"${text.replaceAll('"', '""')}"` : text;
}

// The rows of a table by its headings. Excel may have saved it with semicolons.
function csvRows(text) {
  const separator = /^[^\r\n]*;/.test(text) ? ";" : ",";
  const cells = new RegExp(`("(?:[^"]|"")*"|[^${separator}\\r\\n]*)(${separator}|\\r?\\n|$)`, "gy");
  const lines = [[]];
  for (const [, cell, end] of text.matchAll(cells)) {
    const value = cell.startsWith('"') ? cell.slice(1, -1).replaceAll('""', '"') : cell;
    lines.at(-1).push(value.replace(/^'(?='*(\s*[=+\-@]|[\t\r]))/, "").trim());
    if (end !== separator) lines.push([]);
  }
  const [header = [], ...rows] = lines.filter((line) => line.some(Boolean));
  return rows.map((line) => Object.fromEntries(header.map((name, k) => [name.toLowerCase(), line[k] ?? ""])));
}

function labelRows(frames, labels, path, stills) {
  if (stills && frames.files) {
    return frames.files.map((file, index) => ({ path: `${path}/${file}`, label: labels.at(index), note: labels.noteAt(index) }));
  }
  return labels.runs().map(([first_frame, last_frame, label, note]) => ({ path, label, first_frame, last_frame, note }));
}

function labelTable(frames, labels, data, { path, patient, annotator }) {
  const { pixel_size, input_digest } = data;
  const rows = labelRows(frames, labels, path, data.stills)
    .filter((row) => row.label !== null)
    .map(({ note, ...row }) => ({ ...row, patient, annotator, pixel_size, input_digest, note }));
  const columns = Object.keys(rows[0]).filter((name) => rows.some((row) => row[name] || row[name] === 0));
  const lines = [columns, ...rows.map((row) => columns.map((name) => row[name] ?? ""))];
  // The byte-order mark makes Excel read UTF-8.
  return `\uFEFF${lines.map((cells) => `${cells.map(csvCell).join(",")}\r\n`).join("")}`;
}

function saveFile(name, text) {
  const href = URL.createObjectURL(new Blob([text], { type: "text/csv" }));
  element("a", { href, download: name }).click();
}

function setUpDownload({ frames, labels, data }) {
  const [form, { store }] = [byId("download"), labels];
  const defaults = { patient: "", annotator: "", path: data.label_path ?? "" };
  const inputs = Object.keys(defaults).map(byId);
  for (const input of inputs) input.oninput = () => store.remember(input.id, input.value);

  form.onsubmit = (event) => {
    event.preventDefault();
    leaveField();
    if (!labels.counts.size) return;
    const fields = Object.fromEntries(inputs.map((input) => [input.id, input.value.trim()]));
    saveFile(`${data.name}-labels.csv`, labelTable(frames, labels, data, fields));
  };
  addEventListener("beforeunload", (event) => {
    if (store.problem && labels.counts.size) event.preventDefault();
  });

  const show = () => {
    form.querySelector("button.primary").disabled = !labels.counts.size;
    for (const input of inputs) input.value = store.fields[input.id] ?? defaults[input.id];
  };
  labels.watch(show);
  show();
}

// Returns the first and last index that a row labels, or null if it is not of this recording.
function rowPlacer({ frames, data }) {
  const stills = new Map(frames.files?.map((file, index) => [`${data.label_path}/${file}`, index]));
  return (row) => {
    const parts = row.path.split(/[\\/]/);
    const still = stills.get(parts.slice(-2).join("/"));
    if (still !== undefined) return [still, still];
    const ours = row.input_digest ? row.input_digest === data.input_digest : parts.at(-1) === data.label_path;
    const ends = [row.first_frame, row.last_frame];
    if (!ours || !ends.every((end) => /^\d+$/.test(end) && end < frames.total) || ends[1] - ends[0] < 0) return null;
    return ends.map((end) => frames.indexOf(Number(end)));
  };
}

// Takes over the labels of a table that a report wrote, as one step of undo. Returns what it did.
function loadTable(viewer, text) {
  const { frames, labels } = viewer;
  const rows = csvRows(text).filter((row) => row.path && row.label);
  if (!rows.length) return "Nothing was loaded. Choose a CSV table with the columns path and label, as this page writes.";
  const [entries, place] = [new Array(frames.length), rowPlacer(viewer)];
  const ours = rows.filter(place);
  for (const row of ours) {
    const [first, last] = place(row);
    entries.fill([labels.addClass(row.label), row.note || null], first, last + 1);
  }
  for (const field of ["patient", "annotator"]) {
    if (ours[0]?.[field] && !labels.store.fields[field]) labels.store.remember(field, ours[0][field]);
  }
  labels.apply(0, frames.length - 1, (index) => entries[index]);
  const others = rows.length - ours.length;
  const left = others ? ` Left out: ${counted(others, "row")} of other recordings, or without their frames.` : "";
  return `Loaded labels for ${counted(frames.count((index) => entries[index]), "frame")}.${left}`;
}

function setUpUpload(viewer) {
  const input = byId("table-file");
  byId("load-table").onclick = () => input.click();
  input.onchange = async () => {
    byId("load-status").textContent = loadTable(viewer, await input.files[0].text());
    input.value = "";
  };
}
