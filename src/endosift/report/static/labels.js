// A person's labels, kept apart from the verdicts, and the steps that undo them.
//
// Labels travel as runs, [first frame, last frame, label, note], in the file's frame numbers, so
// they outlast a new analysis whatever that counts as a repeat. A store keeps them: the browser
// for a report, and the study's table for the app. It is an Observable with `runs`, `history`,
// `typed` and `removed` classes, `fields` and `problem`, and the methods that are called below.
const QUALITY_LABELS = ["informative", "noise", "motion", "unsure"];
// A table from elsewhere may say "rejected", for noise or motion.
const REJECTIONS = ["noise", "motion", "rejected", "dropped"];
const UNDO_STEPS = 200;

class Labels extends Observable {
  constructor(frames, store, { classes, reserved_labels }) {
    super();
    Object.assign(this, { frames, store, given: classes, reserved: reserved_labels });
    store.watch(() => this.#load());
    this.#load();
  }

  // The class of each number key. A removed class leaves a gap, so that the others keep their keys.
  get slots() {
    const { typed, removed } = this.store;
    const listed = [...this.given, ...typed.filter((name) => !this.given.includes(name))];
    const used = [...this.counts.keys()].filter((name) => !listed.includes(name) && !Object.hasOwn(this.reserved, name));
    return [...listed.map((name) => (removed.includes(name) && this.removable(name) ? null : name)), ...used];
  }

  get classes() { return this.slots.filter(Boolean); }
  at(index) { return this.values[index]; }
  noteAt(index) { return this.notes[index]; }
  entry(index) { return [this.values[index], this.notes[index]]; }

  // The runs of one label and note among indices first to last.
  runs(entryOf = (index) => this.entry(index), first = 0, last = this.frames.length - 1) {
    const runs = [];
    for (let index = first; index <= last; index++) {
      const [label, note = null] = entryOf(index);
      const open = runs.at(-1);
      if (open && open[2] === label && open[3] === note) open[1] = this.frames.lastRepeat(index);
      else runs.push([this.frames.numbers[index], this.frames.lastRepeat(index), label, note]);
    }
    return runs;
  }

  // One step of undo: `entryOf` gives [label, note] for each index, [null] to remove the label, or
  // nothing to leave it alone. Frames left alone are not sent, so another tab's work there stands.
  apply(first, last, entryOf) {
    const changed = (source) => this.runs((index) => (entryOf(index) ? source(index) : [undefined]), first, last)
      .filter((run) => run[2] !== undefined);
    const step = { before: changed((index) => this.entry(index)), after: changed(entryOf) };
    if (!step.after.length) return;
    const { history } = this.store;
    Object.assign(history, { done: [...history.done, step].slice(-UNDO_STEPS), undone: [] });
    this.#save(step.after);
  }

  undo() { return this.#move("done", "undone", "before"); }
  redo() { return this.#move("undone", "done", "after"); }

  // Returns the class's name, which may be that of one that differs only in case. A word that label
  // tables take for a quality, such as "artefact", gives that quality.
  addClass(text) {
    const name = text.trim().replace(/\s+/g, " ");
    const same = (other) => other?.toLowerCase() === name.toLowerCase();
    const key = name.toLowerCase().replace(/[\s_.-]/g, "").replace(/art[ei]facts?/, "artefact");
    const [quality] = Object.entries(this.reserved).find(([, words]) => new RegExp(`^(${words})$`).test(key)) ?? [];
    const known = quality ?? this.classes.find(same);
    return known ?? (name && this.store.addClass(this.store.typed.find(same) ?? name));
  }

  removable(name) { return ![...this.given, ...this.counts.keys(), ...(this.store.used ?? [])].includes(name); }

  // Returns the first and last index that the step touched, or null if there was no step.
  #move(from, to, side) {
    const step = this.store.history[from].pop();
    if (!step) return null;
    this.store.history[to].push(step);
    this.#save(step[side]);
    return [this.frames.indexOf(step.after[0][0]), this.frames.indexOf(step.after.at(-1)[1])];
  }

  #load() {
    this.values = new Array(this.frames.length).fill(null);
    this.notes = new Array(this.frames.length).fill(null);
    this.#paint(this.store.runs);
    this.changed();
  }

  #save(change) {
    this.#paint(change);
    this.store.save(change, this.runs());
    this.changed();
  }

  #paint(runs) {
    const { frames } = this;
    for (const [first, last, label, note = null] of runs.filter((run) => run[0] < frames.total)) {
      const index = frames.indexOf(first);
      // As in an export, a label on a repeat counts for its frame unless that has one of its own.
      const start = index + (frames.numbers[index] < first && this.values[index] !== null);
      this.values.fill(label, start, frames.indexOf(last) + 1);
      this.notes.fill(note, start, frames.indexOf(last) + 1);
    }
    this.counts = new Map();
    for (const label of this.values) {
      if (label !== null) this.counts.set(label, (this.counts.get(label) ?? 0) + 1);
    }
  }
}
