// Keeps a report's labels in the browser's local storage; labels.js says what a store provides.
// Typed classes are shared between reports, so that a key means one class throughout a cohort.
const CLASSES_KEY = "endosift:classes";

class BrowserStore extends Observable {
  problem = null;

  // Each still is also saved under its own digest, since its folder's changes when it gains one.
  constructor({ key, still_keys }) {
    super();
    this.key = `endosift:labels:${key}`;
    this.stillKeys = still_keys.map((digest) => `endosift:still:${digest}`);
    this.#load();
    // Without this, a second tab on the same recording would overwrite the first one's work.
    addEventListener("storage", (event) => {
      if ([this.key, CLASSES_KEY].includes(event.key)) this.#load();
    });
  }

  save(change, runs) {
    this.runs = runs;
    for (const [first, last, label, note] of change) {
      for (const key of this.stillKeys.slice(first, last + 1)) this.#write(key, { label, note, work: this.key });
    }
    this.#saveWork();
  }

  remember(field, value) {
    this.fields[field] = value;
    this.#saveWork();
  }

  addClass(name) {
    const gap = this.typed.indexOf(null);
    if (!this.typed.includes(name)) this.typed[gap < 0 ? this.typed.length : gap] = name;
    this.removed = this.removed.filter((other) => other !== name);
    this.#saveClasses();
    return name;
  }

  removeClass(name) {
    this.removed.push(name);
    this.#saveClasses();
  }

  removeClassEverywhere(name) {
    this.typed = this.typed.map((other) => (other === name ? null : other));
    this.#saveClasses();
  }

  #saveClasses() {
    this.#write(CLASSES_KEY, this.typed);
    this.#saveWork();
    this.changed();
  }

  #saveWork() {
    const { runs, history, fields, removed } = this;
    this.#write(this.key, { runs, history, fields, removed });
  }

  #load() {
    const stills = this.stillKeys.map((key) => this.#read(key));
    const work = this.#read(this.key) ?? { fields: this.#read(stills.find(Boolean)?.work)?.fields };
    const ofStills = stills.flatMap((still, frame) => (still ? [[frame, frame, still.label, still.note]] : []));
    // Reports of version 0.1 saved the steps that were `done` in place of their outcome.
    this.runs = [...(work.runs ?? work.done?.flat() ?? []), ...ofStills];
    this.history = work.history ?? { done: [], undone: [] };
    this.fields = work.fields ?? {};
    this.removed = work.removed ?? [];
    this.typed = this.#read(CLASSES_KEY) ?? [];
    this.changed();
  }

  #read(key) { return this.#attempt(() => JSON.parse(localStorage.getItem(key))); }
  #write(key, value) { this.#attempt(() => localStorage.setItem(key, JSON.stringify(value))); }

  // Storage can be forbidden or full. Labelling then goes on, and the page warns.
  #attempt(action) {
    try {
      return action();
    } catch {
      this.problem = "This browser is not saving your work. Download the table before you leave the page.";
      return null;
    }
  }
}
