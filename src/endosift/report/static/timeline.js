// The zoomable timeline: which indices it shows, its axis, and what the pointer does on it.
const AXIS_HEIGHT = 16;
const FEWEST_SHOWN = 12;
// A hand that clicks also moves a little, and must not select a range by that.
const LEAST_DRAG_PIXELS = 6;

class Timeline {
  first = 0;

  constructor(frames, cursor, lanes) {
    Object.assign(this, { frames, cursor, lanes, count: frames.length });
    this.track = byId("track");
    nameLanes(byId("lane-names"), lanes);
    cursor.watch(() => this.#follow());
    new ResizeObserver(() => this.paint()).observe(byId("lane-names").parentElement);
    byId("zoom-in").onclick = () => this.zoom(2);
    byId("zoom-out").onclick = () => this.zoom(0.5);
    byId("zoom-all").onclick = () => this.zoom(0);
    this.track.addEventListener("wheel", (event) => this.#wheel(event), { passive: false });
    onDrag(this.track, (share, event) => this.#drag(share, event));
    onDrag(byId("overview"), (share) => this.#look(share * frames.length - this.count / 2, this.count));
  }

  // Keeps the index `around` where it is on the screen.
  zoom(factor, around = this.cursor.index) {
    const count = Math.min(Math.max(Math.round(this.count / factor), FEWEST_SHOWN), this.frames.length);
    const share = clamp((around + 0.5 - this.first) / this.count, 0, 1);
    this.#look(around + 0.5 - share * count, count);
  }

  paint() {
    const canvas = this.track.querySelector("canvas");
    this.#paintAxis(paintLanes(canvas, this.lanes, this.first, this.count, AXIS_HEIGHT));
    const overview = byId("overview");
    overview.hidden = this.count === this.frames.length;
    if (!overview.hidden) {
      paintLanes(overview.firstElementChild, [{ ...this.lanes[0], height: 12 }], 0, this.frames.length, -3);
      place(byId("window"), this.first / this.frames.length, this.count / this.frames.length);
    }
    this.#placeMarks();
  }

  #look(first, count) {
    this.count = count;
    this.first = clamp(Math.round(first), 0, this.frames.length - count);
    this.paint();
  }

  #indexAt(share) { return this.first + Math.min(Math.floor(share * this.count), this.count - 1); }

  #drag(share, event) {
    const { cursor } = this;
    if (event.type === "pointerdown") {
      cursor.moveTo(this.#indexAt(share), event.shiftKey);
      this.pressed = { x: event.clientX, anchor: cursor.anchor ?? cursor.index };
    } else if (Math.abs(event.clientX - this.pressed.x) >= LEAST_DRAG_PIXELS) {
      this.pressed.x = Infinity;
      cursor.select(this.pressed.anchor, this.#indexAt(share), cursor.held);
    }
  }

  #follow() {
    const { index } = this.cursor;
    if (index < this.first || index >= this.first + this.count) this.#look(index - this.count / 2, this.count);
    this.track.setAttribute("aria-valuenow", this.frames.numbers[index]);
    const verdict = this.frames.blind ? "" : `, ${this.frames.verdict(index)}`;
    this.track.setAttribute("aria-valuetext", `${this.frames.numbers[index]}${verdict}`);
    this.#placeMarks();
  }

  #placeMarks() {
    const over = (id, first, last) => place(byId(id), (first - this.first) / this.count, (last - first + 1) / this.count);
    over("needle", this.cursor.index, this.cursor.index);
    over("selection", ...this.cursor.range);
    byId("selection").hidden = this.cursor.anchor === null;
  }

  // A plain wheel still scrolls the page. A touchpad's pinch arrives as a wheel with Ctrl.
  #wheel(event) {
    if (event.ctrlKey || event.metaKey) {
      this.zoom(event.deltaY < 0 ? 1.25 : 0.8, this.#indexAt(shareAcross(this.track, event)));
    } else if (Math.abs(event.deltaX) > Math.abs(event.deltaY)) {
      const step = Math.ceil((Math.abs(event.deltaX) * this.count) / this.track.clientWidth);
      this.#look(this.first + Math.sign(event.deltaX) * step, this.count);
    } else return;
    event.preventDefault();
  }

  #paintAxis(context) {
    const { numbers, times } = this.frames;
    const [width, top] = [this.track.clientWidth, context.canvas.height / devicePixelRatio - AXIS_HEIGHT];
    const [start, end] = [numbers[this.first], numbers[this.first + this.count - 1]];
    const step = roundStep(((end - start + 1) * 110) / width);
    context.scale(devicePixelRatio, devicePixelRatio);
    Object.assign(context, { fillStyle: "#566173", font: `11px ${getComputedStyle(document.body).fontFamily}` });
    let free = 0;
    for (let frame = Math.ceil(start / step) * step; frame <= end; frame += step) {
      const index = this.frames.indexOf(frame);
      const x = Math.round(((index - this.first) / this.count) * width);
      const text = Number.isNaN(times[index]) ? `${numbers[index]}` : `${numbers[index]} · ${clock(times[index])}`;
      const right = x + 4 + context.measureText(text).width;
      if (x < free || right > width) continue;
      context.fillRect(x, top - 2, 1, 13);
      context.fillText(text, x + 4, top + 11);
      free = right + 6;
    }
  }
}

// The least of 1, 2, 5, 10, 20... that is at least `least`.
function roundStep(least) {
  const power = 10 ** Math.floor(Math.log10(Math.max(least, 1)));
  return [1, 2, 5, 10].map((digit) => digit * power).find((step) => step >= least);
}

function place(node, left, width) {
  // A mark is at least 3 px wide, and must not slide out of sight on the last frame.
  const inside = left < 1 ? `min(${left * 100}%, 100% - 3px)` : "100%";
  Object.assign(node.style, { left: inside, width: `${width * 100}%` });
}

function shareAcross(node, event) {
  const box = node.getBoundingClientRect();
  return clamp((event.clientX - box.left) / box.width, 0, 1);
}

function onDrag(node, move) {
  node.onpointerdown = (event) => {
    if (event.button !== 0) return;
    node.setPointerCapture(event.pointerId);
    move(shareAcross(node, event), event);
  };
  node.onpointermove = (event) => {
    if (node.hasPointerCapture(event.pointerId)) move(shareAcross(node, event), event);
  };
}
