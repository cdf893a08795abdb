// Lengths in words, and the scale bar of a picture that is drawn on a canvas.

function micrometres(length) {
  const [value, unit] = length >= 1000 ? [length / 1000, "mm"] : [length, "µm"];
  return `${Number(value.toPrecision(3))} ${unit}`;
}

// `pixelSize` is the micrometres in one CSS pixel, and the bar ends at (right, bottom).
function drawScaleBar(context, pixelSize, right, bottom) {
  const most = 130 * pixelSize;
  const power = 10 ** Math.floor(Math.log10(most));
  const length = [5, 2, 1].map((step) => step * power).find((each) => each <= most) ?? power;
  const width = length / pixelSize;
  context.fillStyle = "#000a";
  context.fillRect(right - width - 6, bottom - 30, width + 12, 34);
  Object.assign(context, { fillStyle: "#fff", font: "13px sans-serif", textAlign: "right" });
  context.fillRect(right - width, bottom - 24, width, 4);
  context.fillText(micrometres(length), right, bottom - 3);
}
