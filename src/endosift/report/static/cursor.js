// The selected frame, and the range that reaches from an anchor to it.
class Cursor extends Observable {
  index = 0;
  anchor = null;
  // A range begun with S follows every move; one made with Shift ends at the first plain move.
  held = false;
  // A region of a mosaic selects only some indices of its range, until the next move.
  only = null;

  constructor(length) {
    super();
    this.length = length;
  }

  get range() {
    const other = this.anchor ?? this.index;
    return [Math.min(other, this.index), Math.max(other, this.index)];
  }

  moveTo(index, extend = false) {
    if (extend) this.anchor ??= this.index;
    else if (!this.held) this.anchor = null;
    this.index = clamp(index, 0, this.length - 1);
    this.only = null;
    this.changed();
  }

  select(anchor, index, held = false, only = null) {
    Object.assign(this, { anchor, index: clamp(index, 0, this.length - 1), held, only });
    this.changed();
  }

  selectOnly(indices) { this.select(indices.at(-1), indices[0], false, new Set(indices)); }

  includes(index) {
    const [first, last] = this.range;
    return this.only?.has(index) ?? (first <= index && index <= last);
  }

  toggleRange() { this.select(this.held ? null : (this.anchor ?? this.index), this.index, !this.held); }
  dropRange() { this.select(null, this.index); }
}
