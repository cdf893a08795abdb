// The sliders that show what other thresholds would keep, and turn that into labels.
// The count follows the rule of an export: a label decides, and else the analysis.
const ANALYSED_THRESHOLD = 0.5;
// The note on such labels tells them from a person's own, which no threshold replaces.
const THRESHOLDS_NOTE = /^thresholds: noise ([\d.]+) and motion ([\d.]+)$/;

class Thresholds extends Observable {
  #sliders = ["noise", "motion"].map((name) => byId(`${name}-threshold`));

  constructor(frames, labels) {
    super();
    Object.assign(this, { frames, labels });
    this.used = frames.some((index) => frames.noise(index) !== null);
    this.analysed = frames.count((index) => frames.quality(index) !== "dropped");
    byId("thresholds").hidden = !this.used;
    for (const slider of this.#sliders) slider.oninput = () => this.#update();
    byId("reset-thresholds").onclick = () => this.#slideTo([ANALYSED_THRESHOLD, ANALYSED_THRESHOLD]);
    labels.watch(() => this.#followLabels());
    this.#followLabels();
  }

  // Whether an export would keep the frame, once these thresholds are accepted.
  keeps(index) { return this.#keptWith(this.#label(index), index); }
  changes(index) { return this.#label(index) !== this.labels.at(index); }

  // What accepting these thresholds does to a frame's label, as `Labels.apply` takes it.
  entry(index) {
    const label = this.#label(index);
    if (this.#own(index) || (label === null && !this.changes(index))) return null;
    return [label, label && `thresholds: noise ${this.noise.toFixed(2)} and motion ${this.motion.toFixed(2)}`];
  }

  #own(index) { return this.labels.at(index) !== null && !THRESHOLDS_NOTE.test(this.labels.noteAt(index)); }

  #keptWith(label, index) {
    return !REJECTIONS.includes(label === null || label === "unsure" ? this.frames.quality(index) : label);
  }

  #label(index) {
    if (this.#own(index)) return this.labels.at(index);
    const { frames } = this;
    const informative = frames.quality(index) === "informative";
    const passes = (noise, motion) => frames.noise(index) < noise && frames.motion(index) < motion;
    // Where something other than the scores decided, such as pruning, no threshold changes that.
    const scored = !frames.corrected(index) && passes(ANALYSED_THRESHOLD, ANALYSED_THRESHOLD) === informative;
    if (!scored || passes(this.noise, this.motion) === informative) return null;
    if (!informative) return "informative";
    return frames.noise(index) >= this.noise ? "noise" : "motion";
  }

  // After a reload or an undo, the sliders stand where the labels were made.
  #followLabels() {
    const note = this.labels.notes.find((text) => text && THRESHOLDS_NOTE.test(text));
    const moved = note !== this.accepted;
    this.accepted = note;
    if (!moved) return this.#update();
    this.#slideTo(note?.match(THRESHOLDS_NOTE).slice(1) ?? [ANALYSED_THRESHOLD, ANALYSED_THRESHOLD]);
  }

  #slideTo(values) {
    this.#sliders.forEach((slider, k) => { slider.value = values[k]; });
    this.#update();
  }

  #update() {
    const { frames, labels } = this;
    [this.noise, this.motion] = this.#sliders.map((slider) => slider.valueAsNumber);
    for (const slider of this.#sliders) slider.nextElementSibling.value = slider.valueAsNumber.toFixed(2);
    const kept = frames.count((index) => this.keeps(index));
    const now = frames.count((index) => this.#keptWith(labels.at(index), index));
    const own = frames.count((index) => this.#own(index));
    const pending = frames.some((index) => this.changes(index));
    const remark = pending ? ` once accepted; now ${now}` : own ? `; ${own} labelled by you` : "";
    byId("kept").replaceChildren(element("strong", {}, `Keeps ${kept} of ${this.analysed}`), remark);
    byId("accept-thresholds").disabled = !pending;
    this.changed();
  }
}
