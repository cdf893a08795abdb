// The app's review: the viewer, with its pictures from the server and its labels in the study.

// labels.js says what a store provides.
class StudyStore extends Observable {
  removed = [];
  fields = {};

  constructor(data) {
    super();
    this.data = data;
    this.frames = new Frames(data);
    this.historyKey = `endosift:history:${study.key}:${data.recording}:${data.input_digest}:${study.reader}`;
    Object.assign(this, { history: { done: [], undone: [] } }, this.#recall());
    this.#take(data.saved);
  }

  get problem() { return study.outbox.problem; }

  // Takes over what is on disk, where another tab or a spreadsheet may have changed it.
  refresh(saved) {
    this.#take(saved);
    this.changed();
  }

  save(change, runs) {
    const { frames, data } = this;
    this.runs = runs;
    const files = {};
    for (const [first, last] of frames.files ? change : []) {
      for (let index = frames.indexOf(first); index <= frames.indexOf(last); index++) files[frames.numbers[index]] = frames.files[index];
    }
    const edit = { runs: change, reader: study.reader, digest: data.input_digest, files, stills: data.stills };
    study.outbox.add("labels", { recording: data.recording, edit });
    this.#keep();
  }

  remember(field, value) {
    this.fields[field] = value;
    this.#keep();
  }

  addClass(text) {
    const [name, gap] = [text.toLowerCase(), this.typed.indexOf(null)];
    this.typed[gap < 0 ? this.typed.length : gap] = name;
    study.outbox.add("class", { name });
    this.changed();
    return name;
  }

  removeClass(name) { study.outbox.add("class", { name, remove: true }); }

  #take({ runs, images, classes, used }) {
    const numbers = new Map(this.frames.files?.map((file, index) => [file, this.frames.numbers[index]]));
    const known = images.filter(([file]) => numbers.has(file));
    this.runs = [...runs, ...known.map(([file, label, note]) => [numbers.get(file), numbers.get(file), label, note])];
    Object.assign(this, { typed: classes, used });
  }

  // Undo outlasts the reload that shows new verdicts. It is a comfort, so failing storage is let be.
  #keep() {
    try {
      sessionStorage.setItem(this.historyKey, JSON.stringify({ history: this.history, fields: this.fields }));
    } catch {}
  }

  #recall() {
    try {
      return JSON.parse(sessionStorage.getItem(this.historyKey));
    } catch {
      return null;
    }
  }
}

class ServedPictures {
  evidence = false;

  constructor(frames, data) { Object.assign(this, { frames, data }); }

  find(index, isCurrent) {
    const frame = this.frames.numbers[index];
    const query = new URLSearchParams({ recording: this.data.recording, digest: this.data.input_digest, frame });
    const tissue = this.evidence && isCurrent && this.frames.tissue(index);
    if (tissue) query.set("evidence", tissue);
    if (this.frames.reason(index) === "dark") query.set("reason", "dark");
    return { frame, url: `picture?${query}` };
  }
}

function setUpEvidence({ frames, pictures, cursor, data }) {
  if (!frames.classes.length) return;
  const key = element("span", { id: "evidence-key", hidden: true },
    swatch(data.evidence_colours[0]), "for the class ", swatch(data.evidence_colours[1]), "against it");
  const title = "Show the regions that the model responds to. They do not outline a lesion.";
  const button = element("button", { id: "show-evidence", title, ariaPressed: "false" }, "Evidence");
  button.onclick = () => {
    button.ariaPressed = pictures.evidence = !pictures.evidence;
    key.hidden = !pictures.evidence;
    cursor.changed();
  };
  byId("enlarge").before(button);
  document.querySelector(".player").append(key);
}

function startReview() {
  const data = embedded("data");
  const store = new StudyStore(data);
  const viewer = new Viewer(data, store, (frames) => new ServedPictures(frames, data));
  setUpEvidence(viewer);
  const reload = () => {
    history.replaceState(null, "", `#frame=${viewer.frames.numbers[viewer.cursor.index]}`);
    location.reload();
  };
  let trainedHere = false;
  study.watchWith(`labels?${new URLSearchParams({ recording: data.recording, digest: data.input_digest })}`, (saved, isSettled) => {
    if (isSettled) store.refresh(saved);
    byId("fresh").hidden = study.blind || saved.analysis === data.saved.analysis;
    if (!byId("fresh").hidden && trainedHere && isSettled) reload();
  });
  // New verdicts come up by themselves only while that interrupts nothing.
  viewer.cursor.watch(() => { trainedHere = false; });
  byId("fresh").querySelector("button").onclick = reload;
  byId("train")?.addEventListener("click", () => {
    trainedHere = true;
    study.run("train", { first: data.recording });
  });
  return viewer;
}

const viewer = startReview();
