// The label table that the page downloads, and the form that asks for what it needs.

// The same escape as endosift.io.tables, which undoes it: a spreadsheet must not run the text.
function csvCell(value) {
  const runs = /^'*(\s*[=+\-@]|[\t\r])/.test(value) && !/^-\d+(\.\d+)?(e[+-]?\d+)?$/.test(value);
  const text = runs ? `'${value}` : `${value}`;
  return /[",;\t\r\n]/.test(text) ? `"${text.replaceAll('"', '""')}"` : text;
}

function labelRows(frames, labels, path, stills) {
  if (stills && frames.files) {
    return frames.files.map((file, index) => ({ path: `${path}/${file}`, label: labels.at(index) }));
  }
  return labels.runs().map(([first_frame, last_frame, label]) => ({ path, label, first_frame, last_frame }));
}

function labelTable(frames, labels, data, { path, patient, annotator }) {
  const { pixel_size, input_digest } = data;
  const known = Object.entries({ patient, annotator, pixel_size, input_digest }).filter(([, value]) => value);
  const shared = Object.fromEntries(known);
  const rows = labelRows(frames, labels, path, data.stills)
    .filter((row) => row.label !== null)
    .map((row) => ({ ...row, ...shared }));
  const lines = [Object.keys(rows[0]), ...rows.map(Object.values)];
  // The byte-order mark makes Excel read UTF-8.
  return `\uFEFF${lines.map((cells) => `${cells.map(csvCell).join(",")}\r\n`).join("")}`;
}

function saveFile(name, text) {
  const href = URL.createObjectURL(new Blob([text], { type: "text/csv" }));
  element("a", { href, download: name }).click();
}

function setUpDownload(frames, labels, data, colourOf) {
  const form = byId("download");
  const defaults = { patient: "", annotator: "", path: data.label_path ?? "" };
  const inputs = Object.keys(defaults).map(byId);
  for (const input of inputs) input.oninput = () => labels.remember(input.id, input.value);

  form.onsubmit = (event) => {
    event.preventDefault();
    if (!labels.counts.size) return;
    const fields = Object.fromEntries(inputs.map((input) => [input.id, input.value.trim()]));
    saveFile(`${data.name}-labels.csv`, labelTable(frames, labels, data, fields));
  };
  addEventListener("beforeunload", (event) => {
    if (!labels.saved && labels.counts.size) event.preventDefault();
  });

  labels.watch(() => {
    const total = ([label, n]) => element("span", {}, swatch(colourOf(label)), `${label}: ${counted(n, "frame")}`);
    const totals = [...labels.counts].map(total);
    byId("label-counts").replaceChildren(...(totals.length ? totals : ["You have not labelled any frame yet."]));
    form.querySelector("button").disabled = !totals.length;
    byId("unsaved").hidden = labels.saved;
    for (const input of inputs) input.value = labels.work.fields[input.id] ?? defaults[input.id];
  });
}
