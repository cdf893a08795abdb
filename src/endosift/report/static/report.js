// Puts the report together.
function reportLanes(frames, labels, thresholds, colourOf) {
  const named = (wordAt) => bands((index) => wordAt(index) && colourOf(wordAt(index)));
  const marked = (test, colour) => bands((index) => test(index) && colour);
  const score = (name) => [bars(frames[name], colourOf(name)), rule(() => thresholds[name])];
  const hasTissue = frames.classes.length > 0;
  const lanes = [
    ["Quality", 20, [named(frames.quality)], true],
    ["Tissue", 20, [named(frames.tissue)], hasTissue || frames.some(frames.tissue)],
    ["Confidence", 20, [bars(frames.confidence, "#8fa3bd")], hasTissue],
    ["Noise", 16, score("noise"), thresholds.used],
    ["Motion", 16, score("motion"), thresholds.used],
    ["Would keep", 10, [marked((index) => thresholds.keeps(index), colourOf("informative"))], thresholds.used],
    ["Doubtful", 10, [marked((index) => frames.doubtful(index), "#882255")], true],
    ["Your labels", 16, [named((index) => labels.at(index))], true],
  ];
  return lanes.filter((lane) => lane[3]).map(([name, height, painters]) => ({ name, height, painters }));
}

function colourFinder(labels, data) {
  const colours = new Map(Object.entries(data.quality_colours));
  labels.watch(() => {
    labels.classes.forEach((name, k) => colours.set(name, data.class_colours[k % data.class_colours.length]));
  });
  return (name) => colours.get(name) ?? "#9aa5b4";
}

function start() {
  const data = embedded("data");
  const frames = new Frames(data);
  const cursor = new Cursor(frames.length);
  const labels = new Labels(frames, data);
  const colourOf = colourFinder(labels, data);
  const thresholds = new Thresholds(frames);
  const player = new Player(frames, new Pictures(frames, embedded("pictures"), data), cursor, data, colourOf);
  const timeline = new Timeline(frames, cursor, reportLanes(frames, labels, thresholds, colourOf));
  const labelling = new Labelling(frames, labels, cursor, player, colourOf);
  setUpDownload(frames, labels, data, colourOf);
  setUpKeys({ frames, cursor, player, timeline, labelling });
  for (const source of [labels, thresholds]) source.watch(() => timeline.paint());
  byId("accept-thresholds").onclick = () => labelling.acceptThresholds(thresholds);
  byId("show-help").onclick = () => byId("help").showModal();

  const best = [...document.querySelectorAll("button.frame")];
  const show = (button) => cursor.moveTo(frames.indexOf(Number(button?.dataset.frame ?? 0)));
  for (const button of best) {
    button.onclick = () => {
      show(button);
      scrollTo({ top: 0, behavior: "smooth" });
    };
  }
  labels.changed();
  show(best[1] ?? best[0]);
}

start();
