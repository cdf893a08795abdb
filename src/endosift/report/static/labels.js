// A person's labels, kept apart from the verdicts and saved in the browser.
// What is saved is the list of edits, in the file's frame numbers. So undo survives a reload, and
// the work survives a new analysis of the same recording, whatever that counts as a repeat.
const QUALITY_LABELS = ["informative", "noise", "motion", "unsure"];
// Typed classes are shared between reports, so that a key means one class throughout a cohort.
const CLASSES_KEY = "endosift:classes";

class Labels extends Observable {
  saved = true;

  constructor(frames, data) {
    super();
    this.frames = frames;
    this.given = data.classes;
    this.key = `endosift:labels:${data.key}`;
    this.#load();
    // Without this, a second tab on the same recording would overwrite the first one's work.
    addEventListener("storage", (event) => {
      if ([this.key, CLASSES_KEY].includes(event.key)) this.#load();
    });
  }

  get classes() {
    const names = new Set([...this.given, ...this.typed, ...this.counts.keys()]);
    return [...names].filter((name) => !QUALITY_LABELS.includes(name));
  }

  at(index) { return this.values[index]; }

  // The runs of one label among indices first to last, as [first frame, last frame, label].
  runs(labelOf = (index) => this.at(index), first = 0, last = this.frames.length - 1) {
    const runs = [];
    for (let index = first; index <= last; index++) {
      const label = labelOf(index);
      if (index === first || label !== runs.at(-1)[2]) runs.push([this.frames.numbers[index], 0, label]);
      runs.at(-1)[1] = this.frames.lastRepeat(index);
    }
    return runs;
  }

  // Labels indices first to last, as one step of undo; a null label removes.
  apply(first, last, labelOf) {
    this.work.done.push(this.runs(labelOf, first, last));
    this.work.undone = [];
    this.#save();
  }

  undo() { return this.#move(this.work.done, this.work.undone); }
  redo() { return this.#move(this.work.undone, this.work.done); }

  remember(field, value) {
    this.work.fields[field] = value;
    this.#write(this.key, this.work);
  }

  // Returns the class's name, which may be that of one that differs only in case.
  addClass(text) {
    const name = text.trim().replace(/\s+/g, " ");
    const same = (other) => other.toLowerCase() === name.toLowerCase();
    const known = [...QUALITY_LABELS, ...this.classes].find(same);
    if (name && !known) this.#setTyped([...this.typed, name]);
    return known ?? name;
  }

  removable(name) { return !this.given.includes(name) && !this.counts.has(name); }
  removeClass(name) { this.#setTyped(this.typed.filter((other) => other !== name)); }

  #setTyped(names) {
    this.typed = names;
    this.#write(CLASSES_KEY, names);
    this.changed();
  }

  // Returns the first and last index that the step touched, or null if there was no step.
  #move(from, to) {
    const step = from.pop();
    if (!step) return null;
    to.push(step);
    this.#save();
    return [this.frames.indexOf(step[0][0]), this.frames.indexOf(step.at(-1)[1])];
  }

  #load() {
    this.work = this.#read(this.key) ?? { done: [], undone: [], fields: {} };
    this.typed = this.#read(CLASSES_KEY) ?? [];
    this.#replay();
  }

  #save() {
    this.#write(this.key, this.work);
    this.#replay();
  }

  #replay() {
    const { numbers } = this.frames;
    this.values = new Array(numbers.length).fill(null);
    for (const [first, last, label] of this.work.done.flat()) {
      this.values.fill(label, lastAtMost(numbers, first - 1) + 1, lastAtMost(numbers, last) + 1);
    }
    this.counts = new Map();
    for (const label of this.values) {
      if (label !== null) this.counts.set(label, (this.counts.get(label) ?? 0) + 1);
    }
    this.changed();
  }

  // Storage can be forbidden or full. Labelling then goes on, and the page warns.
  #read(key) {
    try {
      return JSON.parse(localStorage.getItem(key));
    } catch {
      this.saved = false;
      return null;
    }
  }

  #write(key, value) {
    try {
      localStorage.setItem(key, JSON.stringify(value));
    } catch {
      this.saved = false;
    }
  }
}
