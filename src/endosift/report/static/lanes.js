// Paints the lanes of a timeline. A painter gets a context and a box in device pixels:
// {top, height, width}, and the `count` indices from `first` that the width spans.

// Calls back with each column of the box and the indices that fall on it: one index over many
// pixels when zoomed in, many indices on one pixel when zoomed out.
function eachColumn({ first, count, width }, paint) {
  const columns = Math.min(count, width);
  const share = (k, total) => Math.round((k * total) / columns);
  for (let k = 0; k < columns; k++) {
    const x = share(k, width);
    paint(x, share(k + 1, width) - x, first + share(k, count), first + share(k + 1, count));
  }
}

// A lane of colours. Where frames share a column, each colour gets its share of the height.
function bands(colourAt) {
  return (context, box) => eachColumn(box, (x, width, from, to) => {
    const counts = new Map();
    for (let index = from; index < to; index++) {
      const colour = colourAt(index);
      if (colour) counts.set(colour, (counts.get(colour) ?? 0) + 1);
    }
    let y = box.top + box.height;
    for (const colour of [...counts.keys()].sort()) {
      const height = (counts.get(colour) / (to - from)) * box.height;
      context.fillStyle = colour;
      context.fillRect(x, y - height, width > 12 ? width - 1 : width, height);
      y -= height;
    }
  });
}

// A lane of values from 0 to 1, as bars of each column's mean.
function bars(valueAt, colour) {
  return (context, box) => eachColumn(box, (x, width, from, to) => {
    let [sum, n] = [0, 0];
    for (let index = from; index < to; index++) {
      const value = valueAt(index);
      if (value !== null) [sum, n] = [sum + value, n + 1];
    }
    const height = n ? (sum / n) * box.height : 0;
    context.fillStyle = colour;
    context.fillRect(x, box.top + box.height - height, width > 12 ? width - 1 : width, height);
  });
}

// A line across a lane at a value from 0 to 1.
function rule(valueOf) {
  return (context, box) => {
    context.fillStyle = "#18202c80";
    context.fillRect(0, box.top + Math.round((1 - valueOf()) * (box.height - 1)), box.width, 1);
  };
}

// Paints lanes of {name, height, painters} from the top down, with `extra` free pixels below.
function paintLanes(canvas, lanes, first, count, extra = 0) {
  const gap = 3;
  const context = freshContext(canvas, lanes.reduce((sum, lane) => sum + lane.height + gap, extra));
  const scaled = (pixels) => Math.round(pixels * devicePixelRatio);
  let top = 0;
  for (const lane of lanes) {
    const box = { top: scaled(top), height: scaled(lane.height), width: canvas.width, first, count };
    context.fillStyle = getComputedStyle(canvas).getPropertyValue("--track");
    context.fillRect(0, box.top, box.width, box.height);
    for (const paint of lane.painters) paint(context, box);
    top += lane.height + gap;
  }
  return context;
}

function nameLanes(target, lanes) {
  target.replaceChildren(...lanes.map((lane) => {
    const name = element("div", {}, lane.name);
    name.style.height = `${lane.height}px`;
    return name;
  }));
}
