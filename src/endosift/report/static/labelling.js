// The labelling panel: its buttons, and where the cursor goes after each label.
class Labelling {
  constructor({ frames, labels, cursor, player, colourOf }) {
    Object.assign(this, { frames, labels, cursor, player, colourOf });
    labels.watch(() => this.#showLabels());
    cursor.watch(() => this.#showTarget());
    byId("accept").onclick = firstClick(() => this.accept());
    byId("clear").onclick = () => this.give(null);
    byId("range").onclick = firstClick(() => cursor.toggleRange());
    byId("select-all").onclick = () => cursor.select(frames.length - 1, 0);
    byId("undo").onclick = () => this.undo();
    byId("redo").onclick = () => this.redo();
    byId("uncertain").onclick = () => this.nextUncertain();
    byId("uncertain-first").onchange = (event) => labels.store.remember("uncertainFirst", event.target.checked);
    byId("add-class").onsubmit = (event) => this.#addClass(event);
  }

  give(label) {
    if (label === null) this.#apply(() => [null], "Cleared", false);
    else if (QUALITY_LABELS.includes(label)) this.#apply(() => [label], `Labelled ${label}:`, true);
    else this.#giveTissue(label);
  }

  giveClass(position) {
    const name = this.labels.slots[position];
    if (name) this.give(name);
  }

  // Over a range, what the person has labelled already is worth more than the verdict, and stays.
  accept() {
    const { frames, labels } = this;
    if (frames.blind) return;
    const [first, last] = this.cursor.range;
    const open = (index) => frames.quality(index) !== "dropped" && (first === last || labels.at(index) === null);
    this.#apply((index) => open(index) && [frames.verdict(index)], "Accepted the verdict on", true);
  }

  acceptThresholds(thresholds) {
    const count = this.frames.count((index) => thresholds.changes(index));
    this.labels.apply(0, this.frames.length - 1, (index) => thresholds.entry(index));
    this.say(`The thresholds changed ${counted(count, "frame")}.`);
  }

  undo() { this.#revisit(this.labels.undo(), "Undid"); }
  redo() { this.#revisit(this.labels.redo(), "Redid"); }

  nextUncertain() {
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

  say(text, ...actions) {
    byId("label-status").replaceChildren(this.labels.store.problem ? `Not saved! ${text}` : text, ...actions);
  }

  #waiting(index) { return this.frames.uncertain(index) && this.labels.at(index) === null; }

  // Naming the tissue of a stretch does not vouch for each frame in it. Rejected frames are passed
  // over, unless nothing else would change: then they are what the person means.
  #giveTissue(name) {
    const { frames, labels } = this;
    const inRange = (index) => this.cursor.includes(index);
    const rejected = (index) => [...REJECTIONS, "unsure"].includes(labels.at(index) ?? frames.quality(index));
    const changesOthers = frames.some((index) => inRange(index) && !rejected(index) && labels.at(index) !== name);
    const spared = (index) => changesOthers && inRange(index) && rejected(index);
    const count = frames.count(spared);
    const verb = count ? `Skipped ${count} rejected. Labelled ${name}:` : `Labelled ${name}:`;
    this.#apply((index) => !spared(index) && [name], verb, true);
  }

  #apply(entryOf, verb, advance) {
    const [first, last] = this.cursor.range;
    this.player.pause();
    this.labels.apply(first, last, (index) => this.cursor.includes(index) && entryOf(index));
    this.say(`${verb} ${this.#selection()}.`);
    if (advance && first === last && byId("uncertain-first").checked && this.nextUncertain()) return;
    this.cursor.select(null, advance ? last + 1 : this.cursor.index);
  }

  // Nothing is left selected, since the next label is not meant for all that was undone.
  #revisit(range, verb) {
    if (!range) return;
    this.player.pause();
    this.cursor.select(null, range[0]);
    this.say(`${verb} ${this.#span(...range)}.`);
  }

  #addClass(event) {
    event.preventDefault();
    const input = byId("class-name");
    const name = this.labels.addClass(input.value);
    const key = this.labels.slots.indexOf(name) + 1;
    if (key >= 1 && key <= 9) this.say(`Press ${key} for ${name}.`);
    input.value = "";
    leaveField();
  }

  #removeClass(name) {
    const { store } = this.labels;
    store.removeClass(name);
    if (!store.removeClassEverywhere) return;
    const onclick = () => {
      store.removeClassEverywhere(name);
      this.say(`Removed ${name} from all reports.`);
    };
    this.say(`Removed ${name} here. `, element("button", { className: "link", onclick }, "Remove from all reports"));
  }

  #selection() {
    const { only, range } = this.cursor;
    return only ? `${counted(only.size, "frame")} of a region` : this.#span(...range);
  }

  #span(first, last) {
    const [start, end] = [this.frames.numbers[first], this.frames.lastRepeat(last)];
    return first === last ? `frame ${start}` : `frames ${start} to ${end}`;
  }

  #button(label, key) {
    const onclick = firstClick(() => this.give(label));
    const button = element("button", { onclick }, key && element("kbd", {}, key), ` ${label}`);
    return coloured(button, this.colourOf(label));
  }

  #classButton(name, position) {
    const title = `Remove the class ${name}`;
    const onclick = firstClick(() => this.#removeClass(name));
    const remove = element("button", { className: "remove", title, ariaLabel: title, onclick }, "×");
    return element("span", {}, this.#button(name, position < 9 && `${position + 1}`), remove);
  }

  #showButtons() {
    const { labels } = this;
    // Rebuilding them after every label would take the focus from someone who uses Tab.
    const shown = JSON.stringify(labels.slots);
    if (shown !== this.shown) {
      byId("label-buttons").replaceChildren(
        ...QUALITY_LABELS.map((label) => this.#button(label, label[0].toUpperCase())),
        ...labels.slots.flatMap((name, position) => (name ? [this.#classButton(name, position)] : [])),
      );
    }
    this.shown = shown;
    byId("label-buttons").querySelectorAll(".remove").forEach((button, position) => {
      button.hidden = !labels.removable(labels.classes[position]);
    });
  }

  #showLabels() {
    const { history, fields, problem } = this.labels.store;
    const left = this.frames.count((index) => this.#waiting(index));
    byId("uncertain-left").textContent = `(${left})`;
    byId("uncertain").disabled = !left;
    byId("uncertain-first").checked = fields.uncertainFirst ?? true;
    byId("undo").disabled = !history.done.length;
    byId("redo").disabled = !history.undone.length;
    Object.assign(byId("unsaved"), { hidden: !problem, textContent: problem });
    this.#showButtons();
    this.#showTarget();
  }

  #showTarget() {
    const [label, note] = this.labels.entry(this.cursor.index);
    const own = label === null ? [] : [swatch(this.colourOf(label)), `yours: ${label}`];
    byId("target").textContent = `Label ${this.#selection()}`;
    byId("own-label").replaceChildren(...own);
    byId("own-label").title = note ?? "";
    byId("range").setAttribute("aria-pressed", this.cursor.held);
  }
}
