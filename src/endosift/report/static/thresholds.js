// The sliders that show what other thresholds would keep. They change no verdict.
const ANALYSED_THRESHOLD = 0.5;

class Thresholds extends Observable {
  noise = ANALYSED_THRESHOLD;
  motion = ANALYSED_THRESHOLD;

  constructor(frames) {
    super();
    this.frames = frames;
    this.used = frames.some((index) => frames.noise(index) !== null);
    this.informative = frames.count((index) => frames.quality(index) === "informative");
    this.analysed = frames.count((index) => frames.quality(index) !== "dropped");
    byId("thresholds").hidden = !this.used;
    const sliders = ["noise", "motion"].map((name) => byId(`${name}-threshold`));
    for (const slider of sliders) slider.oninput = () => this.#update(sliders);
    byId("reset-thresholds").onclick = () => {
      for (const slider of sliders) slider.value = ANALYSED_THRESHOLD;
      this.#update(sliders);
    };
    this.#update(sliders);
  }

  keeps(index) {
    const { frames } = this;
    const informative = frames.quality(index) === "informative";
    const passes = (noise, motion) => frames.noise(index) < noise && frames.motion(index) < motion;
    // Where something other than the scores decided, such as pruning, no threshold changes that.
    const scored = !frames.corrected(index) && passes(ANALYSED_THRESHOLD, ANALYSED_THRESHOLD) === informative;
    return scored ? passes(this.noise, this.motion) : informative;
  }

  // The quality that these thresholds would give a frame, if they change whether it is kept.
  changedQuality(index) {
    const kept = this.keeps(index);
    if (kept === (this.frames.quality(index) === "informative")) return null;
    if (kept) return "informative";
    return this.frames.noise(index) >= this.noise ? "noise" : "motion";
  }

  #update(sliders) {
    [this.noise, this.motion] = sliders.map((slider) => slider.valueAsNumber);
    for (const slider of sliders) slider.nextElementSibling.value = slider.valueAsNumber.toFixed(2);
    const kept = this.frames.count((index) => this.keeps(index));
    const change = kept - this.informative;
    const total = `${kept.toLocaleString("en-GB")} of ${counted(this.analysed, "distinct frame")}`;
    byId("kept").replaceChildren(
      element("strong", {}, `Keeps ${total} (${percent(kept / (this.analysed || 1))})`),
      change ? `, ${Math.abs(change)} ${change > 0 ? "more" : "fewer"} than the analysis` : "",
    );
    byId("accept-thresholds").disabled = !this.frames.some((index) => this.changedQuality(index));
    this.changed();
  }
}
