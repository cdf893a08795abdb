// The report's mosaics: pan and zoom, the probe's path, a ruler, and regions to label.
// Points are [x, y] in the pixels of a mosaic, where the first pixel's centre is [0, 0].

const distance = ([x, y], [u, v]) => Math.hypot(x - u, y - v);

class Mosaic {
  constructor(given, frames, onload) {
    Object.assign(this, given);
    const poses = unpack(given.poses, Float32Array);
    this.members = [...unpack(given.frames, Uint32Array)].map((frame, n) => (
      { index: frames.indexOf(frame), centre: [poses[3 * n], poses[3 * n + 1]], angle: poses[3 * n + 2] }));
    this.image = element("img", { src: given.picture, alt: "", onload });
    this.map = given.tissue && element("img", { src: given.tissue, onload });
  }

  spans(index) { return this.members[0].index <= index && index <= this.members.at(-1).index; }

  rim(index) {
    const member = this.members.find((each) => each.index === index);
    if (!member) return [];
    const [[x, y], cos, sin] = [member.centre, Math.cos(member.angle), Math.sin(member.angle)];
    return this.outline.map(([u, v]) => [x + cos * u - sin * v, y + sin * u + cos * v]);
  }

  nearest(point) {
    return this.members.reduce((best, each) => (distance(each.centre, point) < distance(best.centre, point) ? each : best)).index;
  }

  within(polygon) { return this.members.filter(({ centre }) => encloses(polygon, centre)).map(({ index }) => index); }

  length(line) {
    const pixels = distance(...line);
    return this.pixel_size ? micrometres(pixels * this.pixel_size) : `${Math.round(pixels / this.scale)} px`;
  }
}

// A ray from inside a polygon crosses its sides an odd number of times.
function encloses(polygon, [x, y]) {
  const crossed = polygon.filter(([x1, y1], n) => {
    const [x2, y2] = polygon.at(n - 1);
    return y1 > y !== y2 > y && x < x1 + ((y - y1) * (x2 - x1)) / (y2 - y1);
  });
  return crossed.length % 2 === 1;
}

// Which part of a mosaic the canvas shows. `magnification` is 1 when all of it fits.
class Viewport {
  constructor(canvas) { this.canvas = canvas; }

  get #middle() { return [this.canvas.clientWidth / 2, this.canvas.clientHeight / 2]; }

  get zoom() { return this.magnification * Math.min(...this.#middle.map((half, k) => (2 * half) / this.size[k])); }

  fit(size) { Object.assign(this, { size, magnification: 1, centre: size.map((length) => (length - 1) / 2) }); }

  toScreen(point) { return point.map((value, k) => (value - this.centre[k]) * this.zoom + this.#middle[k]); }

  toMosaic(spot) { return spot.map((value, k) => (value - this.#middle[k]) / this.zoom + this.centre[k]); }

  // Brings a point of the mosaic under a spot of the canvas.
  hold(point, spot) {
    const now = this.toMosaic(spot);
    this.centre = this.centre.map((value, k) => clamp(value + point[k] - now[k], 0, this.size[k]));
  }

  magnify(factor, spot = this.#middle) {
    const point = this.toMosaic(spot);
    this.magnification = Math.max(this.magnification * Math.min(factor, 12 / this.zoom), 1);
    this.hold(point, spot);
  }
}

class MosaicPanel {
  canvas = byId("mosaic");
  viewport = new Viewport(this.canvas);
  region = [];
  ruler = null;

  constructor(viewer) {
    this.viewer = viewer;
    this.mosaics = embedded("mosaic-data").shown.map((given) => new Mosaic(given, viewer.frames, () => this.paint()));
    this.#setUpControls();
    this.#setUpPointer();
    this.#show(this.mosaics.reduce((best, each) => (each.fields > best.fields ? each : best)));
    this.#choose("pan");
    // The page opens on the largest mosaic, and follows the player once that has moved.
    queueMicrotask(() => {
      viewer.cursor.watch(() => this.#follow());
      this.#showFrame();
    });
    new ResizeObserver(() => this.paint()).observe(this.canvas.parentElement);
  }

  #setUpControls() {
    const redrawing = (action) => () => { action(); this.paint(); };
    // Following the link would replace the address's frame, and so move the player.
    document.querySelector("a[href='#mosaics']").onclick = (event) => {
      event.preventDefault();
      byId("mosaics").scrollIntoView();
    };
    byId("mosaic-in").onclick = redrawing(() => this.viewport.magnify(1.5));
    byId("mosaic-out").onclick = redrawing(() => this.viewport.magnify(1 / 1.5));
    byId("mosaic-fit").onclick = redrawing(() => this.viewport.fit(this.mosaic.size));
    byId("mosaic-path").onchange = byId("mosaic-tissue").onchange = () => this.paint();
    for (const button of document.querySelectorAll("button[data-tool]")) button.onclick = () => this.#choose(button.dataset.tool);
    byId("mosaic-list").replaceChildren(...this.mosaics.map((mosaic) => element(
      "button", { onclick: () => this.#goTo(mosaic.members[0].index), ariaLabel: `Mosaic ${mosaic.number}` },
      mosaic.image.cloneNode(), `${mosaic.number}`)));
    byId("mosaic-list").hidden = this.mosaics.length === 1;
  }

  #setUpPointer() {
    const { canvas, viewport } = this;
    const spot = (event) => [event.offsetX, event.offsetY];
    canvas.onpointerdown = (down) => {
      if (down.button) return;
      canvas.setPointerCapture(down.pointerId);
      const trail = [viewport.toMosaic(spot(down))];
      let moved = false;
      canvas.onpointermove = (event) => {
        moved ||= distance(spot(down), spot(event)) > 3;
        if (moved) this.#drag(trail, spot(event));
      };
      canvas.onpointerup = () => (moved ? this.#release() : this.#goTo(this.mosaic.nearest(trail[0])));
      canvas.onlostpointercapture = () => { canvas.onpointermove = canvas.onpointerup = null; };
    };
    // A plain wheel scrolls the page, as it does over the timeline. A pinch arrives with Ctrl.
    canvas.addEventListener("wheel", (event) => {
      if (!event.ctrlKey && !event.metaKey) return;
      event.preventDefault();
      viewport.magnify(2 ** clamp(-event.deltaY / 100, -0.5, 0.5), spot(event));
      this.paint();
    }, { passive: false });
  }

  #choose(tool) {
    this.canvas.dataset.tool = tool;
    for (const button of document.querySelectorAll("button[data-tool]")) button.ariaPressed = button.dataset.tool === tool;
    this.ruler = null;
    this.#say({ region: "Draw round the tissue that you want to label.", ruler: "Drag from one point to another." }[tool] ?? "");
    this.paint();
  }

  #drag(trail, spot) {
    const { tool } = this.canvas.dataset;
    if (tool === "pan") this.viewport.hold(trail[0], spot);
    else trail.push(this.viewport.toMosaic(spot));
    if (tool === "region") this.region = trail;
    if (tool === "ruler") {
      this.ruler = [trail[0], trail.at(-1)];
      this.#say(`${this.mosaic.length(this.ruler)}${this.mosaic.pixel_size ? "" : " of a frame. The pixel size is unknown."}`);
    }
    this.paint();
  }

  #release() {
    if (this.canvas.dataset.tool !== "region") return;
    const inside = this.mosaic.within(this.region);
    this.viewer.player.pause();
    if (inside.length) return this.viewer.cursor.selectOnly(inside);
    this.viewer.cursor.dropRange();
    this.#say("No frame has its centre in this region. Take in some of the path.");
  }

  #goTo(index) {
    this.viewer.player.pause();
    this.viewer.cursor.select(null, index);
  }

  #follow() {
    const { cursor } = this.viewer;
    this.#say("");
    const mosaic = this.mosaics.find((each) => each.spans(cursor.index));
    if (mosaic && mosaic !== this.mosaic) this.#show(mosaic);
    if (!cursor.only) this.region = [];
    this.#offerLabels();
    this.#showFrame();
    this.paint();
  }

  #show(mosaic) {
    const { numbers } = this.viewer.frames;
    Object.assign(this, { mosaic, ruler: null });
    this.viewport.fit(mosaic.size);
    const span = `frames ${numbers[mosaic.members[0].index]} to ${numbers[mosaic.members.at(-1).index]}`;
    byId("mosaic-facts").replaceChildren(element("strong", {}, `Mosaic ${mosaic.number}`), ` · ${mosaic.fields.toFixed(1)} fields · ${span}`);
    byId("mosaic-legend").hidden = byId("mosaic-tissue-label").hidden = !mosaic.map;
    [...byId("mosaic-list").children].forEach((button, n) => { button.ariaPressed = this.mosaics[n] === mosaic; });
  }

  #showFrame() {
    const { cursor: { index }, frames, pictures } = this.viewer;
    const [image, caption] = byId("mosaic-frame").children;
    const picture = pictures.find(index);
    image.style.visibility = picture ? "" : "hidden";
    if (picture) image.src = picture.url;
    const notes = [`Frame ${frames.numbers[index]}`, !this.mosaic.rim(index).length && "not in this mosaic",
      picture && picture.frame !== frames.numbers[index] && `this shows frame ${picture.frame}`];
    caption.textContent = notes.filter(Boolean).join(" · ");
  }

  #offerLabels() {
    const { cursor, labels, labelling, colourOf } = this.viewer;
    const count = cursor.only && counted(cursor.only.size, "frame");
    const question = element("strong", {}, `Label the ${count} in this region as:`);
    const button = (label) => coloured(element("button", { onclick: () => {
      labelling.give(label);
      this.#say(byId("label-status").textContent);
    } }, label), colourOf(label));
    byId("mosaic-labels").replaceChildren(...(count ? [question, ...[...labels.classes, ...QUALITY_LABELS].map(button)] : []));
  }

  #say(text) { byId("mosaic-status").textContent = text; }

  paint() {
    const { canvas, mosaic, viewport } = this;
    const context = freshContext(canvas, canvas.parentElement.clientHeight);
    context.scale(devicePixelRatio, devicePixelRatio);
    context.imageSmoothingQuality = "high";
    const box = [...viewport.toScreen([-0.5, -0.5]), ...mosaic.size.map((length) => length * viewport.zoom)];
    for (const image of [mosaic.image, byId("mosaic-tissue").checked && mosaic.map]) {
      if (image?.complete) context.drawImage(image, ...box);
    }
    if (byId("mosaic-path").checked) this.#line(context, mosaic.members.map(({ centre }) => centre), "#ffffffb0", 1);
    this.#line(context, mosaic.rim(this.viewer.cursor.index), "#ffd23f", 2, true);
    this.#line(context, this.region, "#35c79d", 2, true);
    if (this.ruler) this.#paintRuler(context);
    if (mosaic.pixel_size) drawScaleBar(context, mosaic.pixel_size / viewport.zoom, canvas.clientWidth - 16, canvas.clientHeight - 10);
  }

  // Dark beneath, so that it shows on bright tissue too.
  #line(context, points, colour, width, closed = false) {
    context.beginPath();
    for (const point of points) context.lineTo(...this.viewport.toScreen(point));
    if (closed) context.closePath();
    for (const style of [{ strokeStyle: "#0007", lineWidth: width + 2 }, { strokeStyle: colour, lineWidth: width }]) {
      Object.assign(context, { lineJoin: "round", ...style }).stroke();
    }
  }

  #paintRuler(context) {
    this.#line(context, this.ruler, "#fff", 2);
    const [x, y] = this.viewport.toScreen(this.ruler[1]);
    Object.assign(context, { font: "600 15px sans-serif", textAlign: "center", fillStyle: "#fff", strokeStyle: "#000", lineWidth: 4 });
    context.strokeText(this.mosaic.length(this.ruler), x, y - 10);
    context.fillText(this.mosaic.length(this.ruler), x, y - 10);
  }
}

Viewer.panels.push((viewer) => new MosaicPanel(viewer));
