// The keyboard. templates/help.html lists the same keys.
function setUpKeys({ frames, cursor, player, timeline, labelling }) {
  const move = (target) => (event) => {
    player.pause();
    cursor.moveTo(target(event), event.shiftKey);
  };
  const stride = (event) => (event.ctrlKey || event.metaKey ? 10 : 1);
  const moves = {
    arrowleft: move((event) => cursor.index - stride(event)),
    arrowright: move((event) => cursor.index + stride(event)),
    home: move(() => 0),
    end: move(() => frames.length - 1),
  };
  const withControl = {
    arrowleft: moves.arrowleft,
    arrowright: moves.arrowright,
    z: (event) => (event.shiftKey ? labelling.redo() : labelling.undo()),
    y: () => labelling.redo(),
  };
  const plain = {
    ...moves,
    ...withControl,
    ...Object.fromEntries(QUALITY_LABELS.map((label) => [label[0], () => labelling.give(label)])),
    ...Object.fromEntries([..."123456789"].map((key, k) => [key, () => labelling.giveClass(k)])),
    ",": move(() => frames.run(Math.max(cursor.index - 1, 0))[0]),
    ".": move(() => frames.run(cursor.index)[1] + 1),
    " ": () => player.toggle(),
    "+": () => timeline.zoom(2),
    "=": () => timeline.zoom(2),
    "-": () => timeline.zoom(0.5),
    0: () => timeline.zoom(0),
    d: () => labelling.nextUncertain(),
    s: () => cursor.toggleRange(),
    r: () => cursor.select(...frames.run(cursor.index)),
    escape: () => cursor.dropRange(),
    a: () => labelling.accept(),
    delete: () => labelling.give(null),
    backspace: () => labelling.give(null),
    t: () => byId("show-download")?.click(),
    "?": () => byId("help").showModal(),
  };

  addEventListener("keydown", (event) => {
    if (event.altKey || !event.key || document.querySelector("dialog[open]")) return;
    if (event.target.matches("input[type=text]")) return finishTyping(event);
    if (belongsToControl(event, moves)) return;
    const action = (event.ctrlKey || event.metaKey ? withControl : plain)[event.key.toLowerCase()];
    if (!action) return;
    event.preventDefault();
    action(event);
  });
  // After a click, Space and the arrows should drive the player, not the control just clicked.
  addEventListener("pointerup", (event) => {
    if (event.target.closest("dialog, input[type=text], .fields, #add-class")) return;
    if (event.target.closest("button, input")) setTimeout(() => event.target.closest("button, input").blur());
  });
}

// After Enter or Escape the next key is meant as a label, unless a form has asked for another field.
function finishTyping({ target, key }) {
  if (key !== "Escape" && !(key === "Enter" && target.validity.valid)) return;
  addEventListener("keyup", () => { if (document.activeElement === target) leaveField(); }, { once: true });
}

function leaveField() { byId("track").focus({ preventScroll: true }); }

function belongsToControl({ target, key }, moves) {
  if (target.matches("input[type=range]")) return key.toLowerCase() in moves;
  return key === " " && target.matches("button, input, summary");
}
