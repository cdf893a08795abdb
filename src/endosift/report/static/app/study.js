// What every page of a study shares: its changes on their way to disk, its news, and its job.
const POLL_MS = { idle: 1000, busy: 250 };

// A change waits in the browser's storage until the server has written it. So it outlasts a closed
// tab or a stopped server, and whichever page of the study is opened next sends it.
class Outbox extends Observable {
  problem = null;
  refusal = null;
  #unstored = new Map();
  #count = 0;

  constructor(studyKey) {
    super();
    this.prefix = `endosift:outbox:${studyKey}:`;
    addEventListener("pagehide", () => {
      if (this.waiting.length) navigator.sendBeacon("changes", JSON.stringify({ changes: this.waiting }));
    });
    addEventListener("beforeunload", (event) => {
      if (this.problem && this.waiting.length) event.preventDefault();
    });
  }

  get waiting() {
    const stored = this.#inStorage((storage) => Object.entries(storage)) ?? [];
    const ours = [...stored.filter(([id]) => id.startsWith(this.prefix)), ...this.#unstored];
    return ours.sort(([a], [b]) => (a < b ? -1 : 1)).map(([, text]) => JSON.parse(text));
  }

  add(kind, change) {
    const id = `${this.prefix}${Date.now()}-${`${this.#count++}`.padStart(6, "0")}-${crypto.randomUUID()}`;
    const text = JSON.stringify({ id, kind, ...change });
    if (!this.#inStorage((storage) => { storage.setItem(id, text); return true; })) this.#unstored.set(id, text);
    this.refusal = null;
    return this.flush();
  }

  // The server skips a change that it has had before, so several tabs may send the same ones.
  flush() { return (this.sending = (this.sending ?? Promise.resolve()).then(() => this.#send())); }

  async #send() {
    const changes = this.waiting;
    if (!changes.length && !this.problem) return;
    try {
      this.refusal = (await request("changes", { changes })).refusals.join(" ") || this.refusal;
      this.problem = null;
      for (const { id } of changes) if (!this.#unstored.delete(id)) this.#inStorage((storage) => storage.removeItem(id));
    } catch (error) {
      this.problem = `Not saved yet: ${counted(changes.length, "change")}, which this browser keeps. ${error.message}`;
    }
    this.changed();
  }

  #inStorage(action) {
    try {
      return action(localStorage);
    } catch {
      return null;
    }
  }
}

// Its listeners are called whenever something in the study has changed, from any tab or command.
class Study extends Observable {
  problem = null;
  job = null;
  #revision = null;
  #timer = null;
  #awaited = new Map();

  constructor(facts) {
    super();
    Object.assign(this, facts, { outbox: new Outbox(facts.key) });
    this.outbox.watch(() => this.#showProblem());
    byId("cancel").onclick = () => this.post("cancel", {});
    byId("blind").onclick = () => (this.blind ? this.#setMode(false) : byId("blind-dialog").showModal());
    byId("blind-dialog").onclose = ({ target }) => { if (target.returnValue) this.#setMode(true); };
    setUpQuit("../../", async () => {
      await this.outbox.flush();
      this.stopped = true;
    });
    this.poll();
  }

  // Returns the answer, or null once the page says what went wrong.
  async post(path, body) {
    await this.outbox.flush();
    try {
      this.outbox.refusal = null;
      return await request(path, body);
    } catch (error) {
      this.outbox.refusal = error.message;
      return null;
    } finally {
      this.poll();
    }
  }

  // Starts a job, and tells when it is over whether it succeeded.
  async run(path, body) {
    const started = await this.post(path, body);
    return started && new Promise((resolve) => this.#awaited.set(started.job, resolve));
  }

  // Fills `target` with the server's own markup, and replaces each child when that changes.
  keepFresh(target, path) {
    let shown = [];
    this.watchWith(path, (markup) => {
      const parts = [...new DOMParser().parseFromString(markup, "text/html").body.children];
      parts.forEach(rewordNotes);
      const texts = parts.map((part) => part.outerHTML);
      if (parts.length !== shown.length) target.replaceChildren(...parts);
      else parts.forEach((part, k) => texts[k] !== shown[k] && target.children[k].replaceWith(part));
      shown = texts;
    });
  }

  // Calls back after each change with the answer from `path`, and with whether that is sure to
  // hold all that this page has changed.
  watchWith(path, show) {
    let [busy, stale] = [false, false];
    const refresh = async () => {
      stale = true;
      if (busy) return;
      busy = true;
      while (stale) {
        stale = false;
        const sending = this.outbox.sending;
        const quiet = !this.outbox.waiting.length;
        const answer = await request(path).catch((error) => { this.outbox.refusal = error.message; });
        if (answer !== undefined) show(answer, quiet && !this.outbox.waiting.length && sending === this.outbox.sending);
      }
      busy = false;
    };
    this.watch(refresh);
    this.outbox.watch(refresh);
  }

  async poll() {
    if (this.outbox.waiting.length || this.outbox.problem) await this.outbox.flush();
    try {
      this.#take(await request("status"));
      this.problem = null;
    } catch (error) {
      this.problem = error.message;
    }
    clearTimeout(this.#timer);
    if (this.stopped) return;
    this.#showProblem();
    this.#timer = setTimeout(() => this.poll(), this.job?.running ? POLL_MS.busy : POLL_MS.idle);
  }

  #take({ revision, blind, reader, job, ended }) {
    if (blind !== this.blind || reader !== this.reader) location.reload();
    this.#showJob((this.job = job));
    for (const [number, resolve] of this.#awaited) if (number in ended) resolve(ended[number]);
    if (revision === this.#revision) return;
    this.#revision = revision;
    this.changed();
  }

  #setMode(blind) { return this.post("mode", { blind, reader: blind ? byId("reader").value.trim() : "" }); }

  #showProblem() { showProblem(byId("unsaved"), this.outbox.problem ?? this.problem ?? this.outbox.refusal); }

  #showJob(job) {
    byId("job").hidden = !job;
    if (!job) return;
    byId("job").classList.toggle("failed", !job.running);
    byId("job-title").textContent = job.running ? job.title : `${job.title} did not succeed`;
    byId("job-step").textContent = job.running ? job.step : inWords(job.error);
    byId("cancel").textContent = job.running ? "Cancel" : "Close";
    byId("job-bar").hidden = !job.running;
    if (job.share === null) byId("job-bar").removeAttribute("value");
    else byId("job-bar").value = job.share;
  }
}

const study = new Study(embedded("study"));
