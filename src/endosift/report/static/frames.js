// The results of a recording's distinct frames, unpacked from the columns that viewer.py wrote.
// An "index" counts distinct frames; a "frame" is a number in the file, where repeats count too.
function unpack(text, Type = Uint8Array) {
  const binary = atob(text);
  const bytes = new Uint8Array(binary.length);
  for (let i = 0; i < bytes.length; i++) bytes[i] = binary.charCodeAt(i);
  return new Type(bytes.buffer);
}

function scoreColumn(text) {
  const steps = unpack(text);
  return (index) => (steps[index] === 255 ? null : steps[index] / 200);
}

function wordColumn({ words, codes }) {
  const values = unpack(codes, Uint16Array);
  return (index) => words[values[index]];
}

// The position of the last value that is at most `value` in a sorted array, or -1.
function lastAtMost(sorted, value) {
  let [low, high] = [0, sorted.length];
  while (low < high) {
    const middle = (low + high) >> 1;
    if (sorted[middle] <= value) low = middle + 1;
    else high = middle;
  }
  return low - 1;
}

class Frames {
  constructor({ columns, n_frames, model_classes, blind }) {
    this.total = n_frames;
    this.blind = blind;
    this.classes = model_classes;
    this.numbers = unpack(columns.frame, Uint32Array);
    this.times = unpack(columns.time, Float32Array);
    this.flags = unpack(columns.flags);
    this.files = columns.files;
    this.length = this.numbers.length;
    this.probabilities = columns.probabilities.map(scoreColumn);
    for (const name of ["noise", "motion", "confidence"]) this[name] = scoreColumn(columns[name]);
    for (const name of ["quality", "reason", "tissue", "uncertain_reason"]) this[name] = wordColumn(columns[name]);
  }

  indexOf(frame) { return Math.max(0, lastAtMost(this.numbers, frame)); }
  lastRepeat(index) { return (this.numbers[index + 1] ?? this.total) - 1; }
  corrected(index) { return Boolean(this.flags[index] & 4); }
  uncertain(index) { return Boolean(this.flags[index] & 3) && !this.corrected(index); }
  verdict(index) { return this.tissue(index) ?? this.quality(index); }
  some(test) { return this.numbers.some((_, index) => test(index)); }
  count(test) { return this.numbers.reduce((sum, _, index) => sum + Boolean(test(index)), 0); }

  // The first and last index of the run of one verdict around `index`.
  run(index) {
    let [first, last] = [index, index];
    while (first > 0 && this.verdict(first - 1) === this.verdict(index)) first--;
    while (last < this.length - 1 && this.verdict(last + 1) === this.verdict(index)) last++;
    return [first, last];
  }

  row(index) {
    const probabilities = this.classes.map((name, k) => [`p_${name}`, this.probabilities[k](index)]);
    return {
      quality: this.quality(index),
      reason: this.reason(index),
      noise_score: this.noise(index),
      motion_score: this.motion(index),
      tissue: this.tissue(index),
      review: Boolean(this.flags[index] & 1),
      uncertain: Boolean(this.flags[index] & 2),
      uncertain_reason: this.uncertain_reason(index),
      corrected: this.corrected(index),
      ...Object.fromEntries(probabilities),
    };
  }
}
