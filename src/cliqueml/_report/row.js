// One row: its prediction and truth, and each feature's push and help or harm.

const FIRST_SHOWN = 10;
const MOST_MATCHES = 20;
const losses = data.variables[data.loss]?.values;
const badness = data.isAnomaly ? data.variables[data.prediction].values : losses;
const worst = badness ? [...everyRow].sort((a, b) => badness[b] - badness[a]).slice(0, data.nWorst) : [];
const shareBelow = (i) => `${Math.floor((100 * sample.filter((k) => badness[k] < badness[i]).length) / sample.length)}%`;

function rowTitle(i) {
  const place = data.lines ? `, on line ${data.lines[i]} of the file` : data.labels ? `, at position ${data.positions[i]} (counted from 0)` : "";
  return `Row ${label(i)}${data.labels ? "" : " (counted from 0)"}${place}`;
}

function rowFacts(i) {
  const facts = [];
  if ("prediction" in data) {
    const value = data.variables[data.prediction].values[i];
    facts.push(`${data.output[0].toUpperCase()}${data.output.slice(1)} is ${data.inPoints ? `${(100 * value).toFixed(1)}%` : number(value)}.`);
  }
  if ("chosen" in data) facts.push(`The likeliest class is ${cell(data.variables[data.chosen], i)}.`);
  const truth = data.truth.map((k) => data.variables[k]);
  if (data.isSurvival) facts.push(`In truth, ${truth[1].values[i] ? "the event came" : "it was last seen, without the event,"} at ${cell(truth[0], i)}.`);
  else if (truth.length) facts.push(`In truth, ${truth.map((one) => `${one.name === "The target" ? "it" : one.name} is ${cell(one, i)}`).join(", ")}.`);
  if (losses) facts.push(`Its error is ${number(losses[i])}${data.unit}, higher than that of ${shareBelow(i)} of the rows.`);
  if (data.isAnomaly) facts.push(`It is more unusual than ${shareBelow(i)} of the rows.`);
  return facts.join(" ");
}

// Give a function that draws one of these values as a bar from zero.
function strip(values) {
  const low = Math.min(0, ...values);
  const span = Math.max(0, ...values) - low || 1;
  return (value, isHarm, className = "") => element("td", { className: `strip ${className}` }, element("div", {},
    element("i", { className: "origin", style: `left:${(100 * -low) / span}%` }),
    element("i", { className: isHarm ? "bar orange" : "bar", style: `left:${(100 * (Math.min(0, value) - low)) / span}%;width:${(100 * Math.abs(value)) / span}%` })));
}

function help(feature, i) {
  const value = feature.values[i];
  const size = number(Math.abs(value)) + (feature.stderr ? `\u00a0±\u00a0${number(feature.stderr[i])}` : "") + data.unit;
  if (!losses) return size;
  return value ? `${value > 0 ? "helped" : "hurt"} by ${size}` : "none";
}

function picture(caption, values, paint) {
  const reach = Math.max(...values.map(Math.abs)) || 1;
  const canvas = element("canvas", { width: data.side, height: data.side, className: "pixels" });
  const context = canvas.getContext("2d");
  singles.forEach((feature, k) => {
    context.fillStyle = paint(values[k] / reach);
    context.fillRect(feature.place % data.side, Math.floor(feature.place / data.side), 1, 1);
  });
  return element("figure", {}, canvas, element("figcaption", {}, caption));
}

function drawRow({ row: i, all }) {
  $("row-title").textContent = rowTitle(i);
  $("row-facts").textContent = rowFacts(i);
  const size = (feature) => (data.isAnomaly ? feature.effects[i] : Math.abs(feature.values[i]));
  const ordered = [...singles].sort((a, b) => size(b) - size(a));
  const hasEffects = "effects" in ordered[0];
  const helpBar = strip(ordered.map((feature) => feature.values[i]));
  const pushBar = hasEffects && strip(ordered.map((feature) => feature.effects[i]));
  $("row-features").replaceChildren(...ordered.map((feature, k) => {
    const own = feature.isGroup ? "" : ` = ${feature.variables.map((v) => cell(data.variables[v], i)).join(", ")}`;
    const isHarm = feature.values[i] < 0;
    const firmness = element("span", { className: "muted" }, feature.firm?.[i] ? " firm" : "");
    return element("tr", { className: k < FIRST_SHOWN || all ? "" : "print-only" },
      element("th", { scope: "row" }, feature.name, element("span", { className: "muted" }, own)),
      ...(hasEffects ? [pushBar(feature.effects[i], isHarm), element("td", { className: "figure" }, push(feature, feature.effects[i]), firmness)] : []),
      helpBar(feature.values[i], isHarm, hasEffects ? "wide-only" : ""),
      element("td", { className: "figure help" }, help(feature, i)));
  }));
  $("row-more").hidden = ordered.length <= FIRST_SHOWN;
  $("row-more").lastChild.textContent = all ? `All ${ordered.length} features are shown` : `${FIRST_SHOWN} of ${ordered.length} features are shown, largest first. Show all`;
  if (!data.side) return;
  const cells = singles.map((feature) => data.variables[feature.variables[0]].values[i]);
  const faintest = Math.min(...cells);
  $("row-pictures").replaceChildren(
    picture("The image", cells.map((value) => value - faintest), (share) => shade(share, [28, 37, 48])),
    picture(losses ? "Blue helped, orange hurt" : "What matters", singles.map((feature) => feature.values[i]), (share) => shade(share)));
}

// An exact label comes first. Otherwise case and accents are ignored, and a part of a label will do.
function matchingRows(typed) {
  const plain = (text) => text.normalize("NFKD").replace(/\p{M}/gu, "").toLowerCase().trim();
  const tests = [
    (text) => text.normalize() === typed.normalize(),
    (text) => text.trim().normalize() === typed.trim().normalize(),
    (text) => plain(typed) && (isNaN(typed) || isNaN(text)) && plain(text).includes(plain(typed)),
  ];
  for (const [k, test] of tests.entries()) {
    const rows = everyRow.filter((i) => test(label(i)));
    if (rows.length) return { rows, isExact: k < 2 };
  }
  return { rows: [], isExact: false };
}
