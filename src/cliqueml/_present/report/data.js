// The rows, and how their numbers are written. Users' text reaches the page only as text nodes.
"use strict";

const $ = (id) => document.getElementById(id);
const ARRAYS = { Uint8: Uint8Array, Float32: Float32Array, Float64: Float64Array };
const NO_UNIT = ["", ""];

function unpack(key, value) {
  if (!value?.bytes) return value;
  const text = atob(value.bytes);
  const bytes = new Uint8Array(text.length);
  for (let i = 0; i < text.length; i++) bytes[i] = text.charCodeAt(i);
  return new ARRAYS[value.type](bytes.buffer);
}

// The address holds names, so each must be unique.
function byName(items) {
  const named = new Map();
  for (const item of items) {
    while (named.has(item.name)) item.name += "′";
    named.set(item.name, item);
  }
  return named;
}

const data = JSON.parse($("rows").textContent, unpack);
const everyRow = Array.from({ length: data.n }, (_, i) => i);
const sample = everyRow.slice(0, data.nSampled);
const singles = data.features.slice(0, data.nSingles);
const hasEffects = "effects" in singles[0];
const features = byName(data.features);
const outcomes = [data.prediction, data.likeliest, data.risk, data.error].filter(Boolean);
const variables = byName([...data.variables, ...data.truth, ...outcomes]);

function element(tag, properties, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  node.append(...children);
  return node;
}

// Give the function that writes a column's numbers. With null decimals, they have an exponent.
function formatter({ decimals, grouped = true, unit: [before, after] = NO_UNIT }, plus = "") {
  const digits = decimals === null
    ? { notation: "scientific", maximumSignificantDigits: 4 }
    : { minimumFractionDigits: decimals, maximumFractionDigits: decimals };
  const format = new Intl.NumberFormat("en", { ...digits, useGrouping: grouped });
  return (x) => {
    const text = format.format(Math.abs(x));
    const sign = !/[1-9∞]/.test(text) ? "" : x < 0 ? "−" : plus;
    const unit = text === "1" ? after.replace(/^( (?:point|unit|minute|hour|day|week|month|year))s$/, "$1") : after;
    // A word joiner keeps a line from breaking between the sign and a currency.
    return sign + (sign && before ? "\u2060" : "") + before + text + unit.replace(" ", "\u00a0");
  };
}

function decimalsOf(size, digits) {
  const decimals = size ? Math.max(0, digits - 1 - Math.floor(Math.log10(size))) : 0;
  return decimals <= 8 && size < 1e15 ? decimals : null;
}

// One format for computed numbers, in which the largest has three digits.
function sizeFormatter(values, unit, plus) {
  const largest = values.reduce((most, x) => Math.max(most, Math.abs(x) || 0), 0);
  return formatter({ decimals: decimalsOf(largest, 3), unit }, plus);
}

const alone = (x, unit) => sizeFormatter([x], unit)(x);
const count = formatter({ decimals: 0 });
const day = (ms) => new Date(ms).toISOString().replace(/T00:00:00.000Z|(:00)?\.000Z|Z/, "").replace("T", " ");
const label = (i) => (data.labels ? data.labels[i] : String(data.positions[i]));
const clipped = (text, most) => ([...text].length > most ? `${[...text].slice(0, most - 1).join("")}…` : text);

function written(variable, value) {
  if (Number.isNaN(value)) return "missing";
  if (variable.kind === "level") return variable.levels[value];
  if (variable.kind === "date") return day(value);
  variable.write ??= formatter(variable.format);
  return variable.write(value);
}

const cell = (variable, i) => written(variable, variable.values[i]);

// From white at zero to blue at 1, and to orange at -1.
function shade(share, full = share > 0 ? [8, 81, 156] : [179, 88, 6]) {
  const size = Math.min(1, Math.abs(share));
  return `rgb(${full.map((part) => Math.round(255 + size * (part - 255)))})`;
}
