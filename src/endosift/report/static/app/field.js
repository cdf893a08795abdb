// The dialog in which a recording's field is dragged into place, and its scale set from the bar.
// Positions are in the frame's pixels. A field is [x, y, diameter] or [left, top, width, height].
class FieldEditor {
  constructor() {
    const [start, end] = byId("ruler").querySelectorAll("circle");
    for (const id of ["disc", "box"]) this.#onDrag(byId(id), ([dx, dy], [x, y, ...size]) => this.#setField([x + dx, y + dy, ...size]));
    this.#onDrag(byId("size-handle"), ([dx, dy], [x, y, width, height]) => {
      this.#setField(height === undefined ? [x, y, width + Math.SQRT2 * (dx - dy)] : [x, y, width + dx, height + dy]);
    });
    this.#onDrag(byId("corner-handle"), ([dx, dy], [x, y, width, height]) => this.#setField([x + dx, y + dy, width - dx, height - dy]));
    [start, end].forEach((handle, k) => this.#onDrag(handle, ([dx, dy], _, bar) => {
      this.bar[k] = [bar[k][0] + dx, bar[k][1] + dy];
      this.#show();
    }));
    byId("as-found").onclick = () => this.#setField(null);
    byId("as-disc").onclick = () => this.#setField(this.#asDisc());
    byId("as-box").onclick = () => this.#setField(this.#asBox());
    byId("bar-length").oninput = () => this.#show();
    byId("field-cancel").onclick = () => byId("field-dialog").close();
    byId("field-form").onsubmit = (event) => this.#save(event);
  }

  async open(key, name) {
    const facts = await study.post("field/facts", { recording: key });
    if (!facts) return;
    const [width, height] = facts.size;
    const bar = facts.bar ?? [[0.6 * width, 0.94 * height], [0.9 * width, 0.94 * height]];
    Object.assign(this, { key, facts, given: facts.given, bar: structuredClone(bar) });
    const margin = 0.03 * Math.max(width, height);
    byId("field-picture").setAttribute("viewBox", [-margin, -margin, width + 2 * margin, height + 2 * margin].join(" "));
    // The centre of the first pixel is at 0.
    setAttributes(byId("whole-frame"), { href: facts.picture, x: -0.5, y: -0.5, width, height });
    for (const handle of byId("field-picture").querySelectorAll(".handle")) handle.setAttribute("r", 0.6 * margin);
    byId("field-title").textContent = `Field and scale of ${name}`;
    byId("field-form").reset();
    byId("stills-label").hidden = !facts.is_folder && !facts.stills;
    byId("stills").checked = facts.stills;
    byId("bar-label").hidden = facts.is_stated;
    byId("ruler").style.display = facts.is_stated ? "none" : "";
    const step = facts.bar ? "The yellow line marks the scale bar that was found." : "If the picture has a scale bar, drag the ends of the yellow line onto it.";
    byId("scale-help").textContent = facts.is_stated ? "The file states its own scale." : `${step} Type the length that is written beside it.`;
    showProblem(byId("field-problem"), null);
    this.#show();
    byId("field-dialog").showModal();
  }

  get #field() { return this.given ?? this.facts.found ?? [0, 0, ...this.facts.size]; }

  get #pixelSize() {
    const [[x1, y1], [x2, y2]] = this.bar;
    const size = Number.parseFloat(byId("bar-length").value.replace(",", ".")) / Math.hypot(x2 - x1, y2 - y1);
    return size > 0 && Number.isFinite(size) ? Number(size.toPrecision(4)) : null;
  }

  #asDisc() {
    const [x, y, width, height] = this.#field;
    return height === undefined ? this.#field : [x + width / 2, y + height / 2, Math.min(width, height)];
  }

  #asBox() {
    const [x, y, size, height] = this.#field;
    return height === undefined ? [x - size / 2, y - size / 2, size, size] : this.#field;
  }

  #setField(field) {
    const [width, height] = this.facts.size;
    const [x, y] = [clamp(field?.[0], 0, width - 32), clamp(field?.[1], 0, height - 32)];
    const most = field?.length === 3 ? [2 * Math.max(width, height)] : [width - x, height - y];
    this.given = field && [x, y, ...most.map((limit, k) => clamp(field[k + 2], 32, limit))].map(Math.round);
    this.#show();
  }

  #show() {
    const [x, y, width, height] = this.#field;
    const isDisc = height === undefined;
    byId("disc").style.display = isDisc ? "" : "none";
    byId("box").style.display = byId("corner-handle").style.display = isDisc ? "none" : "";
    const reach = width / 2 / Math.SQRT2;
    setAttributes(byId(isDisc ? "disc" : "box"), isDisc ? { cx: x, cy: y, r: width / 2 } : { x, y, width, height });
    setAttributes(byId("size-handle"), isDisc ? { cx: x + reach, cy: y - reach } : { cx: x + width, cy: y + height });
    setAttributes(byId("corner-handle"), { cx: x, cy: y });
    const [[x1, y1], [x2, y2]] = this.bar;
    setAttributes(byId("ruler").querySelector("line"), { x1, y1, x2, y2 });
    byId("ruler").querySelectorAll("circle").forEach((end, k) => setAttributes(end, { cx: this.bar[k][0], cy: this.bar[k][1] }));
    const chosen = !this.given ? "as-found" : isDisc ? "as-disc" : "as-box";
    for (const id of ["as-found", "as-disc", "as-box"]) byId(id).ariaPressed = id === chosen;
    const size = this.#pixelSize ?? this.facts.pixel_size;
    byId("scale").textContent = size ? `A pixel is ${size.toPrecision(3)} µm, and the field ${Math.round(size * width)} µm across.` : "The scale is not known.";
  }

  async #save(event) {
    event.preventDefault();
    if (byId("bar-length").value && !this.#pixelSize) return showProblem(byId("field-problem"), "The length must be a number, such as 20.");
    const size = this.#pixelSize ?? (this.facts.is_stated ? null : this.facts.pixel_size);
    const details = { field: this.given?.join(",") ?? "", pixel_size: `${size ?? ""}` };
    if (byId("stills").checked !== this.facts.stills) details.stills = `${byId("stills").checked}`;
    try {
      await request("field", { recording: this.key, details, for_all: byId("for-all").checked });
      byId("field-dialog").close();
      study.poll();
    } catch (error) {
      showProblem(byId("field-problem"), error.message);
    }
  }

  // Calls back with the way that the pointer has come, and the field and bar as they were at its start.
  #onDrag(node, move) {
    const point = ({ clientX, clientY }) => new DOMPoint(clientX, clientY).matrixTransform(byId("field-picture").getScreenCTM().inverse());
    let start;
    node.onpointerdown = (event) => {
      node.setPointerCapture(event.pointerId);
      start = { point: point(event), field: this.#field, bar: structuredClone(this.bar) };
    };
    node.onpointermove = (event) => {
      if (!node.hasPointerCapture(event.pointerId)) return;
      move([point(event).x - start.point.x, point(event).y - start.point.y], start.field, start.bar);
    };
  }
}

function setAttributes(node, values) {
  for (const [name, value] of Object.entries(values)) node.setAttribute(name, value);
}
