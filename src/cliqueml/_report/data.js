// The rows, and how their cells are written. Users' text reaches the page only as text nodes.
"use strict";

const $ = (id) => document.getElementById(id);
const ARRAYS = { Uint8: Uint8Array, Float32: Float32Array, Float64: Float64Array };

function unpack(key, value) {
  if (!value?.bytes) return value;
  const text = atob(value.bytes);
  const bytes = new Uint8Array(text.length);
  for (let i = 0; i < text.length; i++) bytes[i] = text.charCodeAt(i);
  return new ARRAYS[value.type](bytes.buffer);
}

const data = JSON.parse($("rows").textContent, unpack);
const everyRow = Array.from({ length: data.n }, (_, i) => i);
const singles = data.features.filter((feature) => !feature.isPair);

function element(tag, properties, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  node.append(...children);
  return node;
}

function number(x) {
  const size = Math.abs(x);
  if (Number.isNaN(x)) return "n/a";
  if (size && (size < 1e-4 || size >= 1e12)) return x.toExponential(1).replace("-", "−");
  const digits = size >= 999.5 ? { maximumFractionDigits: 0 } : { maximumSignificantDigits: 3 };
  return (x + 0).toLocaleString("en", digits).replace("-", "−");
}

const signed = (x) => (x > 0 ? "+" : "") + number(x);
const push = (feature, x) => (feature.inPoints ? `${signed(Number((100 * x).toFixed(1)))}\u00a0points` : signed(x));
const day = (ms) => new Date(ms).toISOString().replace(/T00:00:00.000Z|(\.000)?Z/, "").replace("T", " ");
const label = (i) => (data.labels ? data.labels[i] : String(data.positions[i]));

// A cell as it is in the data, unrounded.
function cell(variable, i) {
  const value = variable.values[i];
  if (Number.isNaN(value)) return "missing";
  if (variable.kind === "level") return variable.levels[value];
  if (variable.kind === "date") return day(value);
  return String(variable.digits ? Number(value.toPrecision(variable.digits)) : value);
}

// From white at zero to blue at 1, and to orange at -1.
function shade(share, full = share > 0 ? [8, 81, 156] : [179, 88, 6]) {
  const size = Math.min(1, Math.abs(share));
  return `rgb(${full.map((part) => Math.round(255 + size * (part - 255)))})`;
}
