// The previous, current and next frame; playback; brightness and gamma.
class Pictures {
  constructor(frames, previews, { full_frames, stills }) {
    Object.assign(this, { frames, previews, folder: full_frames, stills });
    this.numbers = Object.keys(previews).map(Number);
  }

  // Returns the picture's address and the frame that it shows, which may be a neighbour.
  find(index) {
    const frame = this.frames.numbers[index];
    if (this.frames.quality(index) === "dropped") return null;
    if (this.folder) return { frame, url: `./${this.folder}/${String(frame).padStart(6, "0")}.jpg` };
    const place = lastAtMost(this.numbers, frame);
    const [before = -Infinity, after = Infinity] = [this.numbers[place], this.numbers[place + 1]];
    const nearest = frame - before <= after - frame ? before : after;
    // Stills are unrelated, so a neighbour's picture would say nothing about this one.
    if (!this.numbers.length || (this.stills && nearest !== frame)) return null;
    return { frame: nearest, url: `data:image/jpeg;base64,${this.previews[nearest]}` };
  }
}

class Player {
  #timer = null;

  constructor({ frames, pictures, cursor, data, colourOf }) {
    Object.assign(this, { frames, pictures, cursor, colourOf, fps: data.fps });
    cursor.watch(() => this.#show());
    byId("play").onclick = () => this.toggle();
    for (const id of ["back", "previous"]) byId(id).onclick = () => cursor.moveTo(cursor.index - 1);
    for (const id of ["forward", "next"]) byId(id).onclick = () => cursor.moveTo(cursor.index + 1);
    byId("current").querySelector("img").onerror = () => this.#showMissing();
    byId("enlarge").onclick = () => byId("enlarge").setAttribute("aria-pressed", document.body.classList.toggle("enlarged"));
    setUpTone();
  }

  toggle() {
    if (this.#timer !== null) return this.pause();
    if (this.cursor.index === this.frames.length - 1) this.cursor.moveTo(0);
    byId("play").textContent = "Pause";
    this.#schedule(performance.now());
  }

  pause() {
    clearTimeout(this.#timer);
    this.#timer = null;
    byId("play").textContent = "Play";
  }

  #schedule(since) {
    const { index } = this.cursor;
    if (index === this.frames.length - 1) return this.pause();
    const seconds = this.frames.times[index + 1] - this.frames.times[index] || 1 / (this.fps ?? 8);
    const due = Math.max(since + clamp(seconds, 0.01, 1) * 1000, performance.now());
    this.#timer = setTimeout(() => {
      this.cursor.moveTo(this.cursor.index + 1);
      this.#schedule(due);
    }, due - performance.now());
  }

  #showMissing() {
    if (!this.pictures.folder) {
      byId("current").querySelector("img").hidden = true;
      Object.assign(byId("current").querySelector(".borrowed"), { hidden: false, textContent: "This picture cannot be shown." });
      return;
    }
    this.pictures.folder = null;
    const text = "The full-size pictures are not beside this page, so it shows its own previews.";
    document.querySelector(".workspace").before(element("p", { className: "warning small" }, text));
    this.#show();
  }

  #show() {
    const { frames, cursor: { index } } = this;
    ["previous", "current", "next"].forEach((id, k) => this.#fill(byId(id), index + k - 1));
    const time = Number.isNaN(frames.times[index]) ? null : clock(frames.times[index], 2);
    const repeats = frames.lastRepeat(index) - frames.numbers[index];
    const parts = [`Frame ${frames.numbers[index]}`, time, frames.files?.[index], repeats && counted(repeats, "repeat")];
    byId("position").textContent = byId("position").title = parts.filter(Boolean).join(" · ");
    if (!frames.blind) showVerdict(byId("verdict"), frames.row(index), frames.classes, this.colourOf);
  }

  #fill(slot, index) {
    const frame = this.frames.numbers[index];
    if (slot.classList.toggle("absent", frame === undefined)) return;
    const [image, notice, caption] = ["img", ".borrowed", ".caption"].map((s) => slot.querySelector(s));
    const picture = this.pictures.find(index, slot.id === "current");
    image.hidden = !picture;
    if (picture && image.getAttribute("src") !== picture.url) {
      image.src = picture.url;
      // Until it has come, the last frame's picture must not pass for this one's.
      image.classList.add("loading");
      image.onload = () => image.classList.remove("loading");
    }
    notice.hidden = picture?.frame === frame;
    notice.textContent = picture ? `No preview. This shows frame ${picture.frame}.` : "No preview.";
    const quality = this.frames.quality(index);
    const words = [frame, quality, this.frames.reason(index)].filter((word) => word !== null);
    caption.replaceChildren(...(this.frames.blind ? [`${frame}`] : [swatch(this.colourOf(quality)), words.join(" · ")]));
  }
}

// An SVG filter, since a page opened from disk may not read the pixels of the files beside it.
function setUpTone() {
  const [brightness, gamma] = [byId("brightness"), byId("gamma")];
  const update = () => {
    for (const channel of byId("tone").firstElementChild.children) {
      channel.setAttribute("amplitude", 2 ** brightness.valueAsNumber);
      channel.setAttribute("exponent", 2 ** -gamma.valueAsNumber);
    }
    document.body.classList.toggle("toned", Boolean(brightness.valueAsNumber || gamma.valueAsNumber));
  };
  brightness.oninput = gamma.oninput = update;
  byId("reset-tone").onclick = () => {
    brightness.value = gamma.value = 0;
    update();
  };
}
