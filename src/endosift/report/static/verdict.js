// Shows one frame's verdict: its quality and the reason, its scores, and its tissue class.
const REASONS = new Map([
  ["grain", "random speckle, with no structure"],
  ["dark", "too little light"],
  ["saturated", "too much light"],
  ["streak", "smeared while it was scanned"],
  ["jump", "it does not match its neighbours"],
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
  if (!row.reason) return "";
  return `Rejected as ${[row.reason, REASONS.get(row.reason)].filter(Boolean).join(": ")}.`;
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
  return element("div", { className: "tissue-verdict" }, title, ...meters);
}

// `row` has the keys of frames.csv.
function showVerdict(target, row, classes, colourOf) {
  const badges = [row.review && "doubtful", row.corrected && "corrected"];
  const decimals = (value) => (Math.round(value * 100 + 1e-6) / 100).toFixed(2);
  const score = (name) => meter(`${name} score`, row[`${name}_score`], colourOf(name), decimals);
  target.replaceChildren(
    headline(row.quality, colourOf(row.quality), ...badges),
    element("p", { className: "reason" }, reasonFor(row)),
    score("noise"),
    score("motion"),
  );
  if (classes.length || row.tissue) target.append(tissueVerdict(row, classes, colourOf));
}
