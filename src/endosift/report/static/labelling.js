// The labelling panel: its buttons, and where the cursor goes after each label.
const REJECTIONS = ["noise", "motion", "unsure", "dropped"];

class Labelling {
  constructor(frames, labels, cursor, player, colourOf) {
    Object.assign(this, { frames, labels, cursor, player, colourOf });
    labels.watch(() => this.#showLabels());
    cursor.watch(() => this.#showTarget());
    byId("accept").onclick = () => this.accept();
    byId("clear").onclick = () => this.give(null);
    byId("range").onclick = () => cursor.toggleRange();
    byId("undo").onclick = () => this.undo();
    byId("redo").onclick = () => this.redo();
    byId("doubtful").onclick = () => this.nextDoubtful();
    byId("doubtful-first").onchange = (event) => labels.remember("doubtfulFirst", event.target.checked);
    byId("add-class").onsubmit = (event) => this.#addClass(event);
  }

  give(label) {
    if (label === null) this.#apply(() => null, "Cleared", false);
    else if (QUALITY_LABELS.includes(label)) this.#apply(() => label, `Labelled ${label}:`, true);
    else this.#giveTissue(label);
  }

  giveClass(position) {
    const name = this.labels.classes[position];
    if (name !== undefined) this.give(name);
  }

  // Over a range, what the person has labelled already is worth more than the verdict, and stays.
  accept() {
    const [first, last] = this.cursor.range;
    const verdict = (index) => (this.frames.quality(index) === "dropped" ? null : this.frames.verdict(index));
    const labelOf = (index) => (first < last && this.labels.at(index)) || verdict(index);
    this.#apply(labelOf, "Accepted the verdict on", true);
  }

  acceptThresholds(thresholds) {
    const changed = (index) => (this.labels.at(index) === null ? thresholds.changedQuality(index) : null);
    const count = this.frames.count(changed);
    if (count) this.labels.apply(0, this.frames.length - 1, (index) => changed(index) ?? this.labels.at(index));
    this.#say(`Labelled ${counted(count, "frame")} by the thresholds.`);
  }

  undo() { this.#revisit(this.labels.undo(), "Undid"); }
  redo() { this.#revisit(this.labels.redo(), "Redid"); }

  nextDoubtful() {
    const { length } = this.frames;
    for (let step = 1; step <= length; step++) {
      const index = (this.cursor.index + step) % length;
      if (!this.#waiting(index)) continue;
      this.player.pause();
      this.cursor.select(null, index);
      return true;
    }
    return false;
  }

  #waiting(index) { return this.frames.doubtful(index) && this.labels.at(index) === null; }

  // Naming the tissue of a stretch does not vouch for each frame in it. Rejected frames are passed
  // over, unless nothing else would change: then they are what the person means.
  #giveTissue(name) {
    const { frames, labels } = this;
    const [first, last] = this.cursor.range;
    const inRange = (index) => first <= index && index <= last;
    const rejected = (index) => REJECTIONS.includes(labels.at(index) ?? frames.quality(index));
    const changesOthers = frames.some((index) => inRange(index) && !rejected(index) && labels.at(index) !== name);
    const spared = (index) => changesOthers && inRange(index) && rejected(index);
    const count = frames.count(spared);
    const labelOf = (index) => (spared(index) ? labels.at(index) : name);
    this.#apply(labelOf, count ? `Skipped ${count} rejected. Labelled ${name}:` : `Labelled ${name}:`, true);
  }

  #apply(labelOf, verb, advance) {
    const [first, last] = this.cursor.range;
    this.player.pause();
    this.labels.apply(first, last, labelOf);
    this.#say(`${verb} ${this.#span(first, last)}.`);
    if (advance && first === last && byId("doubtful-first").checked && this.nextDoubtful()) return;
    this.cursor.select(null, advance ? last + 1 : this.cursor.index);
  }

  #revisit(range, verb) {
    if (!range) return;
    this.player.pause();
    this.cursor.select(range[0] < range[1] ? range[0] : null, range[1]);
    this.#say(`${verb} ${this.#span(...range)}.`);
  }

  #addClass(event) {
    event.preventDefault();
    const input = byId("class-name");
    const name = this.labels.addClass(input.value);
    const key = this.labels.classes.indexOf(name) + 1;
    if (key >= 1 && key <= 9) this.#say(`Press ${key} for ${name}.`);
    input.value = "";
    // The next key is meant as a label, not as more typing.
    byId("track").focus({ preventScroll: true });
  }

  #say(text) { byId("label-status").textContent = this.labels.saved ? text : `Not saved! ${text}`; }

  #span(first, last) {
    const [start, end] = [this.frames.numbers[first], this.frames.lastRepeat(last)];
    return first === last ? `frame ${start}` : `frames ${start} to ${end}`;
  }

  #button(label, key) {
    const button = element("button", { onclick: () => this.give(label) }, key && element("kbd", {}, key), ` ${label}`);
    return coloured(button, this.colourOf(label));
  }

  #classButton(name, position) {
    const title = `Remove the class ${name}`;
    const onclick = () => this.labels.removeClass(name);
    const remove = element("button", { className: "remove", title, ariaLabel: title, onclick }, "×");
    return element("span", {}, this.#button(name, position < 9 && `${position + 1}`), remove);
  }

  #showButtons() {
    const { labels } = this;
    // Rebuilding them after every label would take the focus from someone who uses Tab.
    const shown = JSON.stringify(labels.classes);
    if (shown !== this.shown) {
      byId("label-buttons").replaceChildren(
        ...QUALITY_LABELS.map((label) => this.#button(label, label[0].toUpperCase())),
        ...labels.classes.map((name, position) => this.#classButton(name, position)),
      );
    }
    this.shown = shown;
    byId("label-buttons").querySelectorAll(".remove").forEach((button, position) => {
      button.hidden = !labels.removable(labels.classes[position]);
    });
  }

  #showLabels() {
    const { work } = this.labels;
    const left = this.frames.count((index) => this.#waiting(index));
    byId("doubtful-left").textContent = `(${left} left)`;
    byId("doubtful").disabled = !left;
    byId("doubtful-first").checked = work.fields.doubtfulFirst ?? true;
    byId("undo").disabled = !work.done.length;
    byId("redo").disabled = !work.undone.length;
    this.#showButtons();
    this.#showTarget();
  }

  #showTarget() {
    const label = this.labels.at(this.cursor.index);
    byId("target").textContent = `Label ${this.#span(...this.cursor.range)}`;
    byId("own-label").replaceChildren(...(label === null ? [] : [swatch(this.colourOf(label)), `yours: ${label}`]));
    byId("range").setAttribute("aria-pressed", this.cursor.held);
  }
}
