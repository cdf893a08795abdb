// The list of a study's recordings, in which their patients and diagnoses are entered.
const PAGE_LENGTH = 50;
const TYPED = ["patient", "diagnosis"];

class RecordingList {
  recordings = [];
  page = 0;
  #rows = new Map();

  constructor() {
    study.watchWith("recordings/list", (listing, isSettled) => this.#take(listing, isSettled));
    byId("search").oninput = () => this.#turnTo(0);
    byId("earlier").onclick = () => this.#turnTo(this.page - 1);
    byId("later").onclick = () => this.#turnTo(this.page + 1);
    byId("rescan").onclick = () => study.post("rescan", {});
    byId("analyze").onclick = () => study.run("analyze", {});
    byId("demo").onclick = async () => {
      const opened = await study.post("../../demo", { study: study.key });
      if (opened) location.assign(`../../${opened.address}`);
    };
    byId("name-patients").onclick = () => this.#namePatients();
    byId("load").onclick = () => byId("spreadsheet").click();
    byId("spreadsheet").onchange = async ({ target }) => {
      const [file] = target.files;
      this.#load(file.name, new Blob([await file.arrayBuffer()]));
      target.value = "";
    };
    // A cell that is still being typed in is saved too when the page goes.
    addEventListener("beforeunload", () => document.activeElement.dispatchEvent(new Event("change")));
  }

  get #matching() {
    const words = byId("search").value.toLowerCase().split(/\s+/);
    const text = (r) => [r.name, r.patient, r.diagnosis, r.state, r.verdict?.tissue].join(" ").toLowerCase();
    return this.recordings.filter((recording) => words.every((word) => text(recording).includes(word)));
  }

  #take({ recordings, colours, warnings, spreadsheets }, isSettled) {
    const earlier = new Map(this.recordings.map((recording) => [recording.key, recording]));
    const typed = ({ patient, diagnosis }) => ({ patient, diagnosis });
    this.recordings = recordings.map((r) => (isSettled || !earlier.has(r.key) ? r : { ...r, ...typed(earlier.get(r.key)) }));
    this.colours = new Map(colours);
    const classes = colours.map(([name]) => name).filter((name) => !["informative", "noise", "motion", "dropped"].includes(name));
    if (`${classes}` !== `${this.classes}`) byId("classes").replaceChildren(...classes.map((value) => element("option", { value })));
    this.classes = classes;
    byId("warnings").replaceChildren(...warnings.map((text) => element("p", { className: "warning small" }, text)));
    if (`${spreadsheets}` !== `${this.spreadsheets}`) {
      byId("found-tables").replaceChildren(...spreadsheets.map((name) => element("button", { onclick: () => this.#load(name) }, `Load ${name}`)));
    }
    this.spreadsheets = spreadsheets;
    this.#showTotals();
    this.#showPage();
  }

  #showTotals() {
    const { recordings } = this;
    const count = (...states) => recordings.filter((recording) => states.includes(recording.state)).length;
    const patients = new Set(recordings.map((recording) => recording.patient?.toLowerCase()).filter(Boolean)).size;
    const [left, done] = [count("new", "outdated", "failed"), count("done", "outdated")];
    const parts = [counted(recordings.length, "recording"), patients && counted(patients, "patient"), done && `${done} analysed`, count("failed") && `${count("failed")} failed`];
    byId("totals").textContent = parts.filter(Boolean).join(" · ");
    byId("analyze").textContent = left ? `Analyse ${counted(left, "recording")}` : "Analyse again";
    byId("analyze").disabled = Boolean(study.job?.running);
    byId("analyze").classList.toggle("primary", count("new", "outdated") > 0);
    byId("to-review").classList.toggle("primary", !count("new", "outdated"));
    byId("to-review").hidden = !done;
    byId("list").hidden = byId("main-actions").hidden = !recordings.length;
    byId("empty").hidden = recordings.length > 0 || Boolean(study.job?.running);
  }

  #turnTo(page) {
    this.page = page;
    this.#showPage();
    if (page) byId("list").scrollIntoView();
  }

  // Rows are kept and refreshed in place, so that news from the server never interrupts typing.
  #showPage() {
    const { length } = this.#matching;
    this.page = clamp(this.page, 0, Math.max(0, Math.ceil(length / PAGE_LENGTH) - 1));
    const [first, end] = [this.page * PAGE_LENGTH, Math.min((this.page + 1) * PAGE_LENGTH, length)];
    const rows = this.#matching.slice(first, end).map((recording) => this.#row(recording));
    const body = byId("recordings").tBodies[0];
    if (rows.length !== body.rows.length || rows.some((row, k) => row !== body.rows[k])) body.replaceChildren(...rows);
    byId("pager").hidden = length <= PAGE_LENGTH;
    byId("page-range").textContent = `${first + 1} to ${end} of ${length.toLocaleString("en-GB")}`;
    [byId("earlier").disabled, byId("later").disabled] = [first === 0, end === length];
  }

  #row(recording) {
    if (!this.#rows.has(recording.key)) this.#rows.set(recording.key, this.#newRow(recording));
    const row = this.#rows.get(recording.key);
    const shown = JSON.stringify([recording, [...this.colours]]);
    if (row.shown === shown) return row;
    row.shown = shown;
    for (const input of row.querySelectorAll("input")) {
      if (input.value === input.defaultValue || input !== document.activeElement) input.value = input.defaultValue = recording[input.name];
      if (input.name === "patient") input.placeholder = recording.n_patients > 1 ? counted(recording.n_patients, "patient") : "";
    }
    const [image, source] = [row.querySelector("img"), `thumbnail?${new URLSearchParams({ recording: recording.key, field: recording.field, frames: recording.n_frames })}`];
    if (image.getAttribute("src") !== source) image.src = source;
    row.querySelector(".length").textContent = lengthInWords(recording);
    row.querySelector(".analysis")?.replaceChildren(...this.#analysis(recording));
    row.querySelector(".labels").replaceChildren(...this.#labels(recording));
    return row;
  }

  #newRow({ key, name }) {
    const href = `review?recording=${key}`;
    const image = element("img", { loading: "lazy", alt: "", width: 56, height: 56 });
    image.onload = image.onerror = (event) => image.classList.toggle("missing", event.type === "error");
    const adjust = !study.blind && element("button", { className: "link", onclick: () => fieldEditor.open(key, name) }, "Field and scale");
    const about = element("div", { className: "muted small" }, element("span", { className: "length" }), adjust);
    const picture = element("a", { href, tabIndex: -1, className: "thumbnail", ariaHidden: "true" }, image);
    const title = element("div", { className: "recording" }, picture, element("div", {}, element("a", { href }, ...name.split(/(?<=\/)/).flatMap((part) => [part, element("wbr")])), about));
    const cells = study.blind ? [] : [...TYPED.map((column) => this.#cell(key, name, column)), element("td", { className: "analysis" })];
    return element("tr", {}, element("th", { scope: "row" }, title), ...cells, element("td", { className: "labels small" }));
  }

  #cell(key, name, column) {
    const ariaLabel = `${column === "patient" ? "Patient code" : "Diagnosis"} of ${name}`;
    const input = element("input", { type: "text", name: column, ariaLabel, maxLength: 80, autocomplete: "off" });
    if (column === "diagnosis") input.setAttribute("list", "classes");
    input.onchange = () => input.value !== input.defaultValue && this.#describe({ [key]: { [column]: (input.defaultValue = input.value) } });
    input.onpaste = (event) => this.#paste(event, key, column);
    input.onkeydown = (event) => {
      if (event.key !== "Enter") return;
      (input.closest("tr").nextElementSibling?.querySelector(`[name=${column}]`) ?? byId("analyze")).focus();
    };
    return element("td", {}, input);
  }

  #analysis({ state, error, counts, verdict, warnings }) {
    if (state === "new") return [element("span", { className: "muted" }, "Not analysed yet")];
    if (state === "failed") return [element("p", { className: "failure small" }, element("strong", {}, "Failed: "), inWords(error))];
    const total = Object.values(counts).reduce((sum, n) => sum + n, 0) || 1;
    const bar = element("div", { className: "shares" }, ...Object.entries(counts).map(([quality, n]) => {
      const part = coloured(element("span", { title: `${quality}: ${percent(n / total)}` }), this.colours.get(quality));
      part.style.flexGrow = n;
      return part;
    }));
    const badge = (text, title = "") => element("span", { className: "badge", title }, text);
    const tissue = verdict && element("span", {}, swatch(this.colours.get(verdict.tissue)), element("strong", {}, verdict.tissue), " ",
      verdict.uncertain && badge("uncertain", verdict.uncertain_reason ?? ""));
    const quality = element("span", { className: "muted" }, `${percent(counts.informative / total)} informative `, state === "outdated" && badge("out of date"));
    const notes = warnings.map((text) => element("p", { className: "warning small" }, inWords(text)));
    return [element("div", { className: "row small" }, tissue, quality), bar, ...notes];
  }

  #labels({ labels, n_frames, readers = [] }) {
    const amount = (n) => (n_frames && n / n_frames < 0.01 ? "under 1%" : n_frames ? percent(n / n_frames) : n);
    const lines = labels.map(([label, n]) => element("div", {}, swatch(this.colours.get(label)), `${label} `, element("span", { className: "muted" }, `${amount(n)}`)));
    if (readers.length) lines.push(element("div", { className: "muted" }, `Also read by ${readers.join(", ")}`));
    return lines.length ? lines : [element("span", { className: "muted" }, "None")];
  }

  #describe(details) {
    for (const recording of this.recordings) Object.assign(recording, details[recording.key]);
    study.outbox.add("details", { details });
    this.#showPage();
  }

  // Cells from a spreadsheet fill the rows below in order, unless they begin with the recordings' names.
  #paste(event, key, column) {
    const text = event.clipboardData.getData("text").replace(/\r?\n$/, "");
    if (!/[\t\n]/.test(text)) return;
    event.preventDefault();
    const lines = text.split(/\r?\n/).map((line) => line.split("\t"));
    if (lines[0].length === 3 && column === "patient") {
      const heading = /patient/i.test(lines[0][1]) && !/\d/.test(lines[0][1]) ? "" : "recording\tpatient\tdiagnosis\n";
      return this.#load("pasted.tsv", new Blob([heading + text]));
    }
    const columns = TYPED.slice(TYPED.indexOf(column));
    const below = this.#matching.slice(this.#matching.findIndex((recording) => recording.key === key));
    if (lines.length > below.length || lines.some((cells) => cells.length > columns.length)) {
      const pasted = `${counted(lines.length, "row")} of ${counted(Math.max(...lines.map((cells) => cells.length)), "cell")}`;
      return this.#tell(`Nothing was pasted: ${pasted} do not fit into ${counted(below.length, "row")} of ${columns.length} from here.`);
    }
    const cellsOf = (cells) => Object.fromEntries(cells.map((cell, k) => [columns[k], cell.trim()]));
    event.target.value = event.target.defaultValue;
    this.#describeUndoably(lines.map((cells, k) => [below[k], cellsOf(cells)]), "Pasted");
  }

  #namePatients() {
    const unnamed = this.#matching.filter((recording) => !recording.patient && recording.n_patients < 2);
    this.#describeUndoably(unnamed.map((recording) => [recording, { patient: recording.suggested_patient }]), "Named the patients of");
  }

  #describeUndoably(changes, verb) {
    const before = Object.fromEntries(changes.map(([r, cells]) => [r.key, Object.fromEntries(Object.keys(cells).map((name) => [name, r[name]]))]));
    this.#describe(Object.fromEntries(changes.map(([recording, cells]) => [recording.key, cells])));
    const onclick = () => {
      this.#describe(before);
      this.#tell("Undone.");
    };
    this.#tell(`${verb} ${counted(changes.length, "row")}. Please check them. `,
      element("button", { className: "link", onclick }, "Undo"));
  }

  // Without `content`, the table is one that lies beside the recordings.
  async #load(name, content = new Blob(), replace = false) {
    this.#tell(`Reading ${name}…`);
    const loaded = await study.post(`spreadsheet?${new URLSearchParams({ name, replace })}`, content);
    byId("loaded").hidden = !loaded;
    if (!loaded) return;
    const labels = loaded.n_labels ? `, with labels for ${counted(loaded.n_labels, "frame")}` : "";
    const overwrite = element("button", { className: "link", onclick: () => this.#load(name, content, true) }, `Use ${name} instead`);
    const kept = loaded.n_kept ? [` It differs from the study in ${counted(loaded.n_kept, "place")}, where yours were kept. `, overwrite] : [];
    const notes = loaded.warnings.map((text) => element("p", { className: "small" }, inWords(text)));
    this.#tell(`Loaded ${counted(loaded.n_recordings, "recording")} from ${name}${labels}.`, ...kept, ...notes);
  }

  #tell(...content) {
    byId("loaded").replaceChildren(...content);
    byId("loaded").hidden = false;
  }
}

function lengthInWords({ n_frames, seconds, stills }) {
  if (!n_frames) return "";
  return seconds ? clock(seconds, 0) : counted(n_frames, stills ? "image" : "frame");
}

const fieldEditor = new FieldEditor();
new RecordingList();
