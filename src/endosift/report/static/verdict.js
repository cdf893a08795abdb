// Shows one frame's verdict: its quality and the reason, its scores, and its tissue class.
const REASONS = new Map([
  ["grain", "random speckle, with no structure"],
  ["dark", "too little light"],
  ["saturated", "too much light"],
  ["streak", "smeared while it was scanned"],
  ["jump", "it does not match its neighbours"],
  ["blur", "out of focus"],
  ["no image", "a card, bars or a frozen picture"],
  ["damaged", "it could not be read from the file"],
  ["low entropy", "too little detail"],
]);

function meter(name, value, colour, format) {
  const bar = coloured(element("span", { className: "bar" }), colour);
  bar.style.setProperty("--share", percent(value ?? 0));
  const text = value == null ? "–" : format(value);
  const cells = [element("span", { title: name }, name), bar, element("span", {}, text)];
  return element("div", { className: "meter" }, ...cells);
}

function headline(text, colour, ...badges) {
  const marks = badges.filter(Boolean).map((word) => element("span", { className: "badge" }, word));
  const title = element("strong", {}, swatch(colour), text);
  return element("p", { className: "headline" }, title, ...marks);
}

function reasonFor(row) {
  if (row.corrected) return "Set by a label table; the scores are the model's.";
  if (row.quality === "dropped") return "Lost, because the source ran ahead.";
  const rejected = row.reason && `Rejected as ${[row.reason, REASONS.get(row.reason)].filter(Boolean).join(": ")}.`;
  return [rejected, row.review && "Uncertain: a score is near its threshold."].filter(Boolean).join(" ");
}

// Why the class is uncertain, and why it is not the one with the longest bar.
function tissueReason(row, likeliest) {
  const outvoted = row.tissue && row[`p_${likeliest}`] > row[`p_${row.tissue}`];
  const vote = row.corrected ? "Set by a label table." : "Most nearby frames chose this; bars are means.";
  const doubt = `Uncertain: ${row.uncertain_reason ?? "low confidence, or unlike the training frames"}.`;
  return [row.uncertain && doubt, outvoted && vote].filter(Boolean).join(" ");
}

function tissueVerdict(row, classes, colourOf) {
  const probability = (name) => row[`p_${name}`];
  // With many classes, the likeliest few keep the panel's height steady.
  const likeliest = [...classes].sort((a, b) => probability(b) - probability(a)).slice(0, 4);
  const shown = classes.length > 4 ? likeliest : classes;
  const title = row.tissue
    ? headline(row.tissue, colourOf(row.tissue), row.uncertain && "uncertain")
    : headline("No tissue class", "var(--track)");
  const meters = shown.map((name) => meter(name, probability(name), colourOf(name), percent));
  const reason = element("p", { className: "reason" }, tissueReason(row, likeliest[0]));
  return element("div", { className: "tissue-verdict" }, title, reason, ...meters);
}

// `row` has the keys of frames.csv.
function showVerdict(target, row, classes, colourOf) {
  const badges = [row.review && "uncertain", row.corrected && "corrected"];
  const decimals = (value) => (Math.round(value * 100 + 1e-6) / 100).toFixed(2);
  const score = (name) => meter(`${name} score`, row[`${name}_score`], colourOf(name), decimals);
  const title = headline(row.quality, colourOf(row.quality), ...badges);
  const reason = element("p", { className: "reason" }, reasonFor(row));
  target.replaceChildren(element("div", { className: "quality-verdict" }, title, reason, score("noise"), score("motion")));
  if (classes.length || row.tissue) target.append(tissueVerdict(row, classes, colourOf));
}
