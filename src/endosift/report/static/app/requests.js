// Talking to the app's server.
const NO_ANSWER = "endosift does not answer. Start it again, and carry on in the page that it opens.";
// Messages name a setting as Python does, in backticks.
const SETTINGS_IN_WORDS = new Map([
  ["stills", "“separate images” under “Field and scale”"],
  ["field", "the field under “Field and scale”"],
  ["pixel_size", "the scale under “Field and scale”"],
  ["background", "“Is one class healthy tissue?”"],
]);
const inWords = (message) => message.replace(/`(\w+)`/g, (_, name) => SETTINGS_IN_WORDS.get(name) ?? `“${name}” (which needs the command line)`);

function rewordNotes(root) {
  for (const note of root.querySelectorAll(".note")) note.textContent = inWords(note.textContent);
}

// A GET, or with a body a POST. It throws an Error whose message can be shown as it is.
async function request(path, body) {
  const options = body === undefined ? {} : { method: "POST", body: body instanceof Blob ? body : JSON.stringify(body) };
  const response = await fetch(path, options).catch(() => null);
  // A server that was started again has another secret.
  if (!response || response.status === 403) throw new Error(NO_ANSWER);
  if (!response.ok) throw new Error(inWords(await response.text()));
  return response.headers.get("content-type").includes("json") ? response.json() : response.text();
}

function showProblem(node, text) { Object.assign(node, { hidden: !text, textContent: text ?? "" }); }

// `root` leads from the page to the top of the app.
function setUpQuit(root, beforehand = () => {}) {
  byId("quit")?.addEventListener("click", async () => {
    await beforehand();
    await request(`${root}quit`, {}).catch(() => {});
    document.querySelector("main").replaceChildren(element("h1", {}, "endosift has stopped"), "You can close this page.");
  });
}
