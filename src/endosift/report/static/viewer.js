// Puts together the viewer that the report and the app share.
class Viewer {
  // Other scripts add functions here, and each is called with the finished viewer.
  static panels = [];

  // `makePictures` takes the frames, and returns something with the `find` of `Pictures`.
  constructor(data, store, makePictures) {
    this.data = data;
    this.frames = new Frames(data);
    this.cursor = new Cursor(this.frames.length);
    this.labels = new Labels(this.frames, store, data);
    this.colourOf = colourFinder(this.labels, data);
    this.thresholds = new Thresholds(this.frames, this.labels);
    this.pictures = makePictures(this.frames);
    this.player = new Player(this);
    this.timeline = new Timeline(this.frames, this.cursor, this.#lanes());
    this.labelling = new Labelling(this);
    setUpKeys(this);
    this.thresholds.watch(() => this.timeline.paint());
    this.labels.watch(() => this.#showLegend());
    byId("accept-thresholds").onclick = () => this.labelling.acceptThresholds(this.thresholds);
    byId("show-help").onclick = () => byId("help").showModal();
    addEventListener("hashchange", () => this.#open());
    for (const addPanel of Viewer.panels) addPanel(this);
    this.labels.changed();
    this.#open();
  }

  // The page opens on the frame that its address names, or else on the first that shows tissue.
  #open() {
    const { frames } = this;
    const [named, image] = [Number.parseInt(addressValue("frame"), 10), frames.files?.indexOf(addressValue("file"))];
    if (named >= 0 || image >= 0) return this.cursor.moveTo(image >= 0 ? image : frames.indexOf(named));
    this.cursor.moveTo(frames.numbers.findIndex((_, index) => frames.quality(index) === "informative"));
    if (this.cursor.index) this.labelling.say("This is the first informative frame.");
  }

  #lanes() {
    const { frames, labels, thresholds, colourOf } = this;
    const named = (wordAt) => bands((index) => wordAt(index) && colourOf(wordAt(index)));
    const marked = (test, colour) => bands((index) => test(index) && colour);
    const score = (name) => [bars(frames[name], colourOf(name)), rule(() => thresholds[name])];
    const hasTissue = frames.classes.length > 0;
    const lanes = [
      ["Quality", 16, [named(frames.quality)], !frames.blind],
      ["Tissue", 16, [named(frames.tissue)], hasTissue || frames.some(frames.tissue)],
      ["Confidence", 12, [bars(frames.confidence, "#8fa3bd")], hasTissue],
      ["Noise", 12, score("noise"), thresholds.used],
      ["Motion", 12, score("motion"), thresholds.used],
      ["Kept", 10, [marked((index) => thresholds.keeps(index), colourOf("informative"))], thresholds.used],
      ["Uncertain", 10, [marked((index) => frames.uncertain(index), "#882255")], !frames.blind],
      ["Your labels", frames.blind ? 32 : 16, [named((index) => labels.at(index))], true],
    ];
    return lanes.filter((lane) => lane[3]).map(([name, height, painters]) => ({ name, height, painters }));
  }

  #showLegend() {
    const { classes, counts } = this.labels;
    const qualities = QUALITY_LABELS.filter((name) => name !== "unsure" || counts.has(name));
    const item = (name) => element("li", {}, swatch(this.colourOf(name)), name);
    byId("legend").replaceChildren(...[...qualities, ...classes].map(item));
    const total = ([label, n]) => element("span", {}, swatch(this.colourOf(label)), `${label}: ${counted(n, "frame")}`);
    byId("label-counts").replaceChildren(...(counts.size ? [...counts].map(total) : ["You have not labelled any frame yet."]));
  }
}

function colourFinder(labels, data) {
  const colours = new Map(Object.entries(data.quality_colours));
  labels.watch(() => {
    labels.slots.forEach((name, k) => colours.set(name, data.class_colours[k % data.class_colours.length]));
  });
  return (name) => (name && colours.get(name)) ?? "#9aa5b4";
}
