// Polls the state of a live run. A verdict and its picture are shown only while they are current.
const POLL_MS = 40;
const TIMEOUT_MS = 1500;
const STATES = {
  waiting: ["Waiting", () => "No frame has come yet."],
  starting: ["Starting", () => "Frames are coming in. The first verdict waits for up to 32 of them, to find the field."],
  live: ["Live", () => ""],
  stalled: ["Stalled", (state) => `No frame for ${Math.floor(state.silence)} s.`],
  ended: ["Ended", () => "The source has no more frames."],
  stopped: ["Stopped", () => "The run was stopped."],
  failed: ["Failed", (state) => state.message],
  lost: ["Connection lost", () => "endosift does not answer. This page keeps trying."],
};
const data = embedded("data");
const colours = new Map(data.colours);
const colourOf = (name) => colours.get(name);
const mosaic = new LiveMosaic();
let recent = [];
let shown = -1;
let over = false;

function remember(rows) {
  const entries = rows.map(([frame, quality, tissue, confidence, work]) => ({ frame, quality, tissue, confidence, work }));
  recent = [...recent, ...entries].slice(-data.history);
}

// The newest frame is always at the right edge.
const entry = (index) => recent[index - (data.history - recent.length)];
const lanes = [
  { name: "Quality", height: 26, painters: [bands((index) => colourOf(entry(index)?.quality))] },
  ...(data.classes.length ? [
    { name: "Tissue", height: 26, painters: [bands((index) => colourOf(entry(index)?.tissue))] },
    { name: "Confidence", height: 26, painters: [bars((index) => entry(index)?.confidence ?? null, "#8fa3bd")] },
  ] : []),
];

const quantile = (values, share) => values.sort((a, b) => a - b)[Math.ceil(share * values.length) - 1];

function duration(seconds) {
  if (seconds == null) return "–";
  return seconds < 1 ? `${(1000 * seconds).toFixed(seconds < 0.01 ? 1 : 0)} ms` : `${seconds.toFixed(1)} s`;
}

function showReadings(state) {
  const live = state.status === "live";
  const work = live ? recent.map((row) => row.work).filter((seconds) => seconds !== null) : [];
  byId("delay").textContent = duration(state.delay);
  byId("work").textContent = duration(quantile(work, 0.99));
  byId("fps").textContent = live && state.fps ? state.fps.toFixed(1) : "–";
  byId("behind").hidden = !live || !recent.slice(-60).some((row) => row.quality === "dropped");
  byId("span").textContent = recent.length ? `Frames ${recent[0].frame} to ${recent.at(-1).frame}` : "";
  for (const [quality, count] of Object.entries(state.counts ?? {})) {
    byId(`count-${quality}`).textContent = count.toLocaleString("en-GB");
  }
}

function showLargeVerdict(row) {
  showVerdict(byId("verdict"), row, data.classes, colourOf);
  const main = byId("verdict").querySelector(row.tissue ? ".tissue-verdict" : ".quality-verdict");
  main.classList.add("main");
  main.style.setProperty("--letters", (row.tissue ?? row.quality).length);
}

function showFrame({ verdict, picture }) {
  if (verdict?.frame === shown) return;
  shown = verdict?.frame ?? -1;
  byId("picture").hidden = !picture;
  if (picture) byId("picture").src = picture;
  coloured(byId("screen"), verdict ? colourOf(verdict.quality) : "");
  const place = verdict ? [`Frame ${verdict.frame}`, verdict.time !== null && clock(verdict.time)] : [];
  byId("position").textContent = place.filter(Boolean).join(" · ");
  if (verdict) showLargeVerdict(verdict);
  else byId("verdict").replaceChildren(element("p", { className: "muted" }, "No current verdict."));
}

function show(state) {
  const [title, explain] = STATES[state.status];
  const status = byId("status");
  if (status.dataset.status !== state.status) status.textContent = title;
  status.dataset.status = state.status;
  const notice = byId("notice");
  notice.hidden = state.status === "live";
  notice.firstChild.textContent = title;
  notice.lastChild.textContent = explain(state);
  showFrame(state);
  byId("site").hidden = !state.site;
  byId("site").replaceChildren("This site so far: ", element("strong", {}, state.site ?? ""));
  showReadings(state);
  paintLanes(byId("history"), lanes, 0, data.history);
}

async function poll() {
  const query = new URLSearchParams({ after: recent.at(-1)?.frame ?? -1, shown, tiled: mosaic.after });
  let pause = 500;
  try {
    const response = await fetch(`state?${query}`, { signal: AbortSignal.timeout(TIMEOUT_MS) });
    const state = await response.json();
    // Another run has taken the port, perhaps with other classes.
    if (state.run !== data.run) return location.reload();
    over = ["ended", "stopped", "failed"].includes(state.status);
    if (!over) pause = POLL_MS;
    remember(state.history);
    show(state);
    await mosaic.update(state.mosaic);
  } catch {
    if (!over) show({ status: "lost" });
  }
  setTimeout(poll, pause);
}

nameLanes(byId("lane-names"), lanes);
poll();
