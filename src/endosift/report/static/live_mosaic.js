// The mosaic that grows on the live page. Each frame is laid over the earlier ones with a soft rim.

class LiveMosaic {
  static MOST_TILES = 400;
  canvas = byId("mosaic");
  number = null;
  // The last frame whose tile has come.
  after = -1;
  #tiles = [];
  #bounds = null;
  #drawn = document.createElement("canvas");
  #placing = null;

  async update(news) {
    if (!news) return;
    if (news.number !== this.number) {
      Object.assign(this, { number: news.number });
      [this.#tiles, this.#bounds, this.#placing] = [[], null, null];
    }
    const fresh = await Promise.all(news.tiles.map((tile) => feathered(tile, news.feather)));
    this.after = fresh.at(-1)?.frame ?? this.after;
    this.#tiles = [...this.#tiles, ...fresh].slice(-LiveMosaic.MOST_TILES);
    if (!this.#tiles.length) return;
    byId("mosaic-caption").textContent = `Mosaic ${this.number}`;
    this.#paint(fresh, news);
  }

  #paint(fresh, { place, pixel_size }) {
    const { canvas } = this;
    const context = freshContext(canvas, canvas.parentElement.clientHeight);
    const resized = canvas.width !== this.#drawn.width || canvas.height !== this.#drawn.height;
    const redraw = this.#grow(fresh) || resized;
    if (redraw) this.#reframe();
    const onto = this.#drawn.getContext("2d");
    for (const tile of redraw ? this.#tiles : fresh) {
      this.#centre(onto, tile.place);
      onto.drawImage(tile.picture, -tile.size[0] / 2, -tile.size[1] / 2, ...tile.size);
    }
    context.drawImage(this.#drawn, 0, 0);
    if (place) this.#outline(context, place);
    context.setTransform(devicePixelRatio, 0, 0, devicePixelRatio, 0, 0);
    if (pixel_size) drawScaleBar(context, (pixel_size * devicePixelRatio) / this.#placing.a, canvas.clientWidth - 14, canvas.clientHeight - 8);
  }

  // The bounds grow by more than they must, so that the picture seldom jumps.
  #grow(tiles) {
    const before = String(this.#bounds);
    for (const { place, size } of tiles) {
      this.#bounds ??= [0, 1].map((k) => [place[k] - size[k], place[k] + size[k]]);
      this.#bounds = this.#bounds.map(([low, high], k) => [
        place[k] - size[k] / 2 < low ? place[k] - size[k] : low,
        place[k] + size[k] / 2 > high ? place[k] + size[k] : high,
      ]);
    }
    return String(this.#bounds) !== before;
  }

  #reframe() {
    const { width, height } = this.canvas;
    const [[left, right], [top, bottom]] = this.#bounds;
    Object.assign(this.#drawn, { width, height });
    this.#placing = new DOMMatrix().translate(width / 2, height / 2)
      .scale(Math.min(width / (right - left), height / (bottom - top)))
      .translate(-(left + right) / 2, -(top + bottom) / 2);
  }

  #centre(context, [x, y, angle]) {
    context.setTransform(this.#placing);
    context.translate(x, y);
    context.rotate(angle);
  }

  #outline(context, place) {
    const { size: [width, height], kind } = this.#tiles.at(-1);
    this.#centre(context, place);
    if (kind === "disc") context.arc(0, 0, Math.max(width, height) / 2, 0, 2 * Math.PI);
    else context.rect(-width / 2, -height / 2, width, height);
    Object.assign(context, { strokeStyle: "#ffd23f", lineWidth: (2 * devicePixelRatio) / this.#placing.a }).stroke();
  }
}

async function feathered(tile, feather) {
  const images = [tile.picture, feather].map((src) => element("img", { src }));
  await Promise.all(images.map((image) => image.decode()));
  const picture = element("canvas", { width: images[0].width, height: images[0].height });
  const context = picture.getContext("2d");
  context.drawImage(images[0], 0, 0);
  context.globalCompositeOperation = "destination-in";
  context.drawImage(images[1], 0, 0, picture.width, picture.height);
  return { ...tile, picture };
}
