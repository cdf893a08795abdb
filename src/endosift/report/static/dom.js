// Small helpers for building pages. Text only ever enters a page as text nodes, never as markup.
"use strict";
const byId = (id) => document.getElementById(id);
const embedded = (id) => JSON.parse(byId(id).textContent);
const clamp = (value, low, high) => Math.min(Math.max(value, low), high);
const percent = (share) => `${Math.round(share * 100)}%`;
const counted = (n, noun) => `${n.toLocaleString("en-GB")} ${noun}${n === 1 ? "" : "s"}`;

const addressValue = (name) => new URLSearchParams(location.hash.slice(1)).get(name);
// For a button whose first click moves on to another frame, which a second click would then hit.
const firstClick = (action) => (event) => { if (event.detail <= 1) action(); };

function element(tag, properties = {}, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  node.append(...children.filter(Boolean));
  return node;
}

function coloured(node, colour) {
  node.style.setProperty("--colour", colour);
  return node;
}

const swatch = (colour) => coloured(element("span", { className: "swatch" }), colour);

function clock(seconds, decimals = 1) {
  const rounded = Number(seconds.toFixed(decimals));
  const rest = (rounded % 60).toFixed(decimals).padStart(decimals ? decimals + 3 : 2, "0");
  return `${Math.floor(rounded / 60)}:${rest}`;
}

// Sizes a canvas to its box, and returns a context that draws in device pixels.
function freshContext(canvas, height) {
  canvas.style.height = `${height}px`;
  canvas.width = Math.max(1, Math.round(canvas.clientWidth * devicePixelRatio));
  canvas.height = Math.round(height * devicePixelRatio);
  return canvas.getContext("2d");
}

class Observable {
  #listeners = [];
  watch(listener) { this.#listeners.push(listener); }
  changed() { for (const listener of this.#listeners) listener(); }
}
