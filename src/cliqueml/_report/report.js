// The feature explorer and the row inspector. Names from the data reach the page only through
// textContent, or through `literal` where Plotly would read them as markup.
"use strict";

const $ = (id) => document.getElementById(id);
const data = JSON.parse($("rows").textContent);
const rows = data.labels.map((_, i) => i);
const PALETTE = ["#0072B2", "#E69F00", "#009E73", "#CC79A7", "#56B4E9", "#D55E00", "#332288", "#999933", "#882255", "#000000"];
const GREY = "#999999";
let selected = 0;

const number = (x) => (x === null ? "n/a" : x.toLocaleString("en", { maximumSignificantDigits: 3 }));
const day = (ms) => new Date(ms).toISOString().replace(/T00:00:00.000Z|\.000Z/, "").replace("T", " ");

function literal(text, width = 36) {
  const lines = text.match(new RegExp(`.{1,${width}}(\\s|$)|.{1,${width}}`, "gu")) || [""];
  return lines.map((line) => line.replace(/&/g, "&amp;").replace(/</g, "&lt;").replace(/>/g, "&gt;")).join("<br>");
}

function cell(variable, i) {
  const value = variable.values[i];
  if (value === null) return variable.infinite?.[i] ?? "missing";
  if (variable.kind === "level") return variable.levels[value];
  return variable.kind === "date" ? day(value) : String(Number(value.toPrecision(7)));
}

function element(tag, properties, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  node.append(...children);
  return node;
}

// Give each row's place among the commonest levels, then "other" and "missing".
function commonLevels(variable, most) {
  const counts = variable.levels.map(() => 0);
  variable.values.forEach((code) => code === null || counts[code]++);
  const kept = counts.map((_, code) => code).sort((a, b) => counts[b] - counts[a]).slice(0, most).sort((a, b) => a - b);
  const names = kept.map((code) => variable.levels[code]);
  const other = counts.length > most ? names.push("other") - 1 : -1;
  const missing = variable.values.includes(null) ? names.push("missing") - 1 : -1;
  const places = variable.values.map((code) => (code === null ? missing : kept.includes(code) ? kept.indexOf(code) : other));
  return { names, places, nKept: kept.length };
}

function horizontal(variable) {
  const axis = { title: { text: literal(variable.name, 44) }, automargin: true, zeroline: false };
  if (variable.kind !== "level") return { x: variable.values, axis: { ...axis, type: variable.kind === "date" ? "date" : "linear" } };
  const { names, places } = commonLevels(variable, 15);
  return {
    x: places.map((place, i) => place + 0.5 * (((i * 0.618034) % 1) - 0.5)),
    axis: { ...axis, tickvals: names.map((_, k) => k), ticktext: names.map((name) => literal(name, 18)) },
  };
}

function colourGroups(variable, shown) {
  if (!variable) return [{ rows: shown, marker: { color: PALETTE[0] } }];
  if (variable.kind === "level") {
    const { names, places, nKept } = commonLevels(variable, PALETTE.length);
    return names.map((name, k) => ({ name, rows: shown.filter((i) => places[i] === k), marker: { color: k < nKept ? PALETTE[k] : GREY } }));
  }
  const known = shown.filter((i) => variable.values[i] !== null);
  const color = known.map((i) => variable.values[i]);
  const colorbar = { thickness: 12, outlinewidth: 0, title: { text: literal(variable.name), side: "right" } };
  if (variable.kind === "date" && color.length) {
    colorbar.tickvals = [Math.min(...color), Math.max(...color)];
    colorbar.ticktext = colorbar.tickvals.map(day);
  }
  return [
    { name: "missing", rows: shown.filter((i) => variable.values[i] === null), marker: { color: GREY } },
    { rows: known, marker: { color, colorscale: "Viridis", colorbar } },
  ];
}

function drawScatter() {
  const feature = data.features[$("feature").value];
  const own = data.variables[feature.variable];
  const colour = $("colour").value === "region" ? feature.region : data.variables[$("colour").value];
  const { x, axis } = horizontal(own);
  const shown = rows.filter((i) => x[i] !== null);
  const traces = colourGroups(colour, shown).filter((group) => group.rows.length).map((group) => ({
    type: "scatter", mode: "markers", hoverinfo: "text", name: literal(group.name ?? ""), showlegend: "name" in group,
    x: group.rows.map((i) => x[i]), y: group.rows.map((i) => feature.values[i]), customdata: group.rows,
    text: group.rows.map((i) => `${literal(`Row ${data.labels[i]}`)}<br>${literal(`${own.name} = ${cell(own, i)}`)}<br>Importance ${number(feature.values[i])}`),
    marker: { size: rows.length > 1500 ? 5 : 7, opacity: 0.75, ...group.marker },
  }));
  traces.push({
    type: "scatter", mode: "markers", hoverinfo: "skip", showlegend: false, x: [x[selected]], y: [feature.values[selected]],
    marker: { size: 15, symbol: "circle-open", color: "#1c2530", line: { width: 2 } },
  });
  const layout = {
    margin: { t: 30, r: 10, b: 45, l: 50 }, font: { family: "system-ui, sans-serif", color: "#1c2530" }, hovermode: "closest",
    dragmode: matchMedia("(pointer: coarse)").matches ? false : "zoom", uirevision: $("feature").value,
    xaxis: axis, yaxis: { title: { text: `Importance (${$("scatter").dataset.loss})` }, automargin: true, zerolinecolor: GREY },
    legend: { orientation: "h", x: 0, y: 1, yanchor: "bottom" },
  };
  $("scatter").setAttribute("aria-label", `Importance of ${feature.name} against its value`);
  const hidden = rows.length - shown.length;
  $("scatter-remark").textContent = [
    feature.region ? `${feature.region.sentence}.` : "",
    feature.isGroup ? "This group is drawn against its first column." : "",
    hidden ? `${hidden} rows with a missing or infinite value are not drawn.` : "",
  ].join(" ");
  return Plotly.react("scatter", traces, layout, { responsive: true, displayModeBar: false });
}

function showRow(i) {
  selected = i;
  $("search-remark").textContent = "";
  $("row-title").textContent = `Row ${data.labels[i]}`;
  const target = data.variables[data.target];
  $("row-facts").textContent = target ? `${target.name} is ${cell(target, i)}. The model's loss on this row is ${number(data.loss[i])}.` : "";
  const top = [...data.features].sort((a, b) => b.values[i] - a.values[i]).slice(0, 10);
  const low = Math.min(0, top.at(-1).values[i]);
  const span = Math.max(0, top[0].values[i]) - low || 1;
  $("row-features").replaceChildren(...top.map((feature) => {
    const value = feature.values[i];
    const bar = element("i", { className: value < 0 ? "bar negative" : "bar" });
    bar.style.cssText = `left:${(100 * (Math.min(0, value) - low)) / span}%;width:${(100 * Math.abs(value)) / span}%`;
    const own = feature.isGroup ? "" : ` = ${cell(data.variables[feature.variable], i)}`;
    return element("tr", {},
      element("th", { scope: "row" }, feature.name, element("span", { className: "muted" }, own)),
      element("td", { className: "strip" }, element("div", {}, bar)),
      element("td", { className: "figure" }, number(value) + (feature.stderr ? ` ±\u00a0${number(feature.stderr[i])}` : "")));
  }));
  return drawScatter();
}

function findRow(event) {
  event.preventDefault();
  const wanted = $("label").value.trim().toLowerCase();
  const labels = data.labels.map((label) => label.toLowerCase());
  // A part of a label will do, but not of a number: 12 must not find row 120.
  const part = wanted && isNaN(wanted) ? labels.findIndex((label) => label.includes(wanted)) : -1;
  const i = labels.includes(wanted) ? labels.indexOf(wanted) : part;
  if (i < 0) $("search-remark").textContent = $("search-remark").dataset.absent;
  else showRow(i);
}

$("feature").append(...data.features.map((feature, k) => new Option(feature.name, k)));
$("colour").append(new Option("Its region, if any", "region"), new Option("Nothing", "none"), ...data.variables.map((variable, k) => new Option(variable.name, k)));
$("labels").append(...data.labels.map((label) => new Option(label)));
$("feature").onchange = $("colour").onchange = drawScatter;
$("search").onsubmit = findRow;
addEventListener("beforeprint", () => Plotly.relayout("scatter", { width: 640 }));
addEventListener("afterprint", () => Plotly.relayout("scatter", { width: null, autosize: true }));
showRow(0).then((plot) => plot.on("plotly_click", (event) => showRow(event.points[0].customdata)));
