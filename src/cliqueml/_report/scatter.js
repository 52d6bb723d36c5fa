// The explorer: a feature's importance or effect against any column, or over two.

const PALETTE = ["#0072B2", "#E69F00", "#009E73", "#CC79A7", "#56B4E9", "#D55E00", "#332288", "#999933", "#882255", "#000000"];
const RAMP = ["#440154", "#443983", "#31688e", "#21918c", "#35b779", "#90d743", "#e6d800"];
const GREY = "#999999";
const MOST_DOTS = 4000;
const N_BANDS = 10;
const sample = everyRow.slice(0, data.nSampled);

function svg(tag, attributes, ...children) {
  const node = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  node.append(...children);
  return node;
}

const sorted = (values) => Float64Array.from(sample.map((i) => values[i]).filter(Number.isFinite)).sort();
const quantile = (ordered, share) => ordered[Math.round(share * (ordered.length - 1))];
const clipped = (text, most) => ([...text].length > most ? `${[...text].slice(0, most - 1).join("")}…` : text);

// Give each row's place among the commonest levels, then "other" and "missing".
function commonLevels(variable, most) {
  const counts = variable.levels.map(() => 0);
  sample.forEach((i) => Number.isNaN(variable.values[i]) || counts[variable.values[i]]++);
  const kept = counts.map((_, code) => code).sort((a, b) => counts[b] - counts[a]).slice(0, most).sort((a, b) => a - b);
  const names = kept.map((code) => variable.levels[code]);
  const other = counts.length > most ? names.push("other") - 1 : -1;
  const missing = variable.values.includes(NaN) ? names.push("missing") - 1 : -1;
  const places = Array.from(variable.values, (code) => (Number.isNaN(code) ? missing : kept.includes(code) ? kept.indexOf(code) : other));
  return { names, places, nKept: kept.length };
}

// Cut a number into bands of about equal size, with equal values together.
function bands(variable, most) {
  if (variable.kind === "level") return commonLevels(variable, most);
  const ordered = sorted(variable.values);
  const distinct = [...new Set(ordered)];
  const tops = distinct.length <= most ? distinct : [...new Set(Array.from({ length: most }, (_, k) => quantile(ordered, (k + 1) / most)))];
  const write = variable.kind === "date" ? day : number;
  const names = tops.map((top, k) => {
    const low = distinct.find((value) => !k || value > tops[k - 1]);
    return low === top ? write(top) : `${write(low)} to ${write(top)}`;
  });
  const missing = sample.some((i) => !Number.isFinite(variable.values[i])) ? names.push("missing") - 1 : -1;
  const band = (value) => tops.findIndex((top, k) => value <= top || k === tops.length - 1);
  return { names, places: Array.from(variable.values, (value) => (Number.isFinite(value) ? band(value) : missing)), nKept: tops.length };
}

// Give each row's position on an axis, the axis's range, and its ticks.
function axis(variable, nTicks, turn = 0.618034) {
  if (variable.kind === "level") {
    const { names, places } = commonLevels(variable, 12);
    const at = places.map((place, i) => place + 0.5 * (((i * turn) % 1) - 0.5));
    return { at, low: -0.5, high: names.length - 0.5, ticks: names.map((name, k) => [k, name]) };
  }
  const ordered = sorted(variable.values);
  const [first, last] = [Math.min(ordered[0] ?? 0, variable.floor ?? Infinity), Math.max(ordered.at(-1) ?? 0, variable.floor ?? -Infinity)];
  const span = last - first || Math.abs(first) || 1;
  const unit = variable.kind === "date" && span > 3 * 864e5 ? 864e5 : 1;
  const power = unit * 10 ** Math.floor(Math.log10(span / unit / nTicks));
  const step = power * [1, 2, 5, 10].find((factor) => factor * power >= span / nTicks / 1.2);
  const write = variable.kind === "date" ? day : variable.write ?? ((x) => (Math.abs(x) > 100 * step ? String(x) : number(x)));
  const count = Math.floor(last / step) - Math.ceil(first / step) + 1;
  const ticks = Array.from({ length: Math.min(count, 20) }, (_, k) => Number(((Math.ceil(first / step) + k) * step).toPrecision(14)));
  return { at: variable.values, low: first - 0.04 * span, high: last + 0.04 * span, ticks: ticks.map((x) => [x, write(x)]) };
}

// Give each row's colour and the legend. Numbers go by rank, so a skewed column uses every colour.
function colours(variable) {
  if (!variable) return { of: () => PALETTE[0], keys: [] };
  const { names, places, nKept } = bands(variable, variable.kind === "level" ? PALETTE.length : RAMP.length);
  const own = (k) => (variable.kind === "level" || nKept < 3 ? PALETTE[k] : RAMP[Math.round((k * (RAMP.length - 1)) / (nKept - 1))]);
  const keys = names.map((name, k) => [k < nKept ? own(k) : GREY, name]);
  return { of: (i) => keys[places[i]]?.[0] ?? GREY, keys, title: variable.name };
}

function signedColours(quantity) {
  const reach = quantile(sorted(quantity.values.map(Math.abs)), 0.98) || 1;
  const keys = [-1, -0.5, 0, 0.5, 1].map((share) => [shade(share), quantity.write(share * reach)]);
  return { of: (i) => shade(quantity.values[i] / reach), keys, title: quantity.name };
}

function bandMeans(across, x, quantity) {
  const { names, places } = bands(across, across.kind === "level" ? 12 : N_BANDS);
  const sums = names.map((name) => ({ name, n: 0, weight: 0, x: 0, y: 0 }));
  for (const i of sample) {
    const weight = data.weights?.[i] ?? 1;
    const sum = sums[places[i]];
    sum.n += 1;
    sum.weight += weight;
    sum.x += weight * (across.kind === "level" ? places[i] : x.at[i]);
    sum.y += weight * quantity.values[i];
  }
  return sums.filter((sum) => sum.weight).map((sum) => ({ ...sum, x: sum.x / sum.weight, y: sum.y / sum.weight }));
}

function drawScatter({ feature, show, across, up, colour, row }) {
  const isEffect = show === "effects";
  const quantity = {
    name: isEffect ? `Effect on ${feature.output}` : `Importance (${$("scatter").dataset.loss})`,
    values: feature[show], floor: 0, write: (x) => (isEffect ? push(feature, x) : number(x)),
  };
  const width = $("scatter").clientWidth || 640;
  const x = axis(across, width < 500 || across.kind === "date" ? 3 : 7);
  const y = axis(up ?? quantity, 6, 0.754878);
  const isSlanted = across.kind === "level" && Math.max(...x.ticks.map(([, text]) => text.length)) * x.ticks.length * 7 > width - 90;
  const left = 18 + 7 * Math.min(16, Math.max(3, ...y.ticks.map(([, text]) => text.length)));
  const bottom = width < 500 ? 290 : 370;
  const height = bottom + (isSlanted ? 95 : 48);
  const toX = (value) => left + ((value - x.low) / (x.high - x.low)) * (width - left - 14);
  const toY = (value) => bottom - ((value - y.low) / (y.high - y.low)) * (bottom - 26);
  const paint = up ? signedColours(quantity) : colours(colour);
  const placed = sample.filter((i) => Number.isFinite(x.at[i]) && Number.isFinite(y.at[i]));
  const shown = [...placed].sort((a, b) => ((a * 0.618034) % 1) - ((b * 0.618034) % 1)).slice(0, MOST_DOTS);
  const dot = (i, attributes) => svg("circle", { cx: toX(x.at[i]).toFixed(1), cy: toY(y.at[i]).toFixed(1), ...attributes });
  const means = up ? [] : bandMeans(across, x, quantity);
  const curve = isEffect && !up && across === data.variables[feature.variables[0]] && feature.curve;
  const drawn = curve ? [] : means.filter((mean) => Number.isFinite(mean.x));
  const line = curve ? curve.filter(([at]) => at >= x.low && at <= x.high) : drawn.map((mean) => [mean.x, mean.y]);
  $("scatter").replaceChildren(svg("svg", { viewBox: `0 0 ${width} ${height}` },
    ...y.ticks.flatMap(([at, text]) => [
      svg("line", { x1: left, x2: width - 14, y1: toY(at), y2: toY(at), class: at === 0 && !up ? "zero" : "grid" }),
      svg("text", { x: left - 6, y: toY(at) + 4, "text-anchor": "end" }, clipped(text, 16)),
    ]),
    ...x.ticks.map(([at, text]) => svg("text", {
      transform: `translate(${toX(at)} ${bottom + 17}) rotate(${isSlanted ? -35 : 0})`, "text-anchor": isSlanted ? "end" : "middle",
    }, clipped(text, 19))),
    svg("text", { x: (left + width) / 2, y: height - 6, "text-anchor": "middle", class: "title across" }, clipped(across.name, width / 9)),
    svg("text", { x: 0, y: 13, class: "title" }, `↑ ${clipped((up ?? quantity).name, width / 7.5)}`),
    svg("g", { class: up ? "dots outlined" : "dots" }, ...shown.map((i) => dot(i, { r: shown.length > 1500 ? 2.6 : 3.6, fill: paint.of(i), "data-row": i }))),
    svg("polyline", { class: "means", points: across.kind === "level" ? "" : line.map(([a, b]) => `${toX(a)},${toY(b)}`).join(" ") }),
    ...drawn.map((mean) => svg("rect", { class: "mean", x: toX(mean.x) - 4, y: toY(mean.y) - 4, width: 8, height: 8 })),
    ...(Number.isFinite(x.at[row] + y.at[row]) ? [dot(row, { r: 8, class: "chosen" })] : []),
  ));
  $("scatter").onmouseover = ({ target }) => {
    const i = target.dataset?.row;
    if (i && !target.firstChild) target.append(svg("title", {}, `Row ${label(i)}\n${across.name} = ${cell(across, i)}\n${quantity.name}: ${quantity.write(quantity.values[i])}`));
  };
  $("scatter-title").textContent = `${isEffect ? "The effect" : "The importance"} of ${feature.name}, ${up ? `over ${across.name} and ${up.name}` : `against ${across.name}`}`;
  $("legend").replaceChildren(...(paint.keys.length ? [element("span", { className: "muted" }, `${paint.title}:`)] : []),
    ...paint.keys.map(([background, name]) => element("span", {}, element("span", { className: "key", style: `background:${background}` }), ` ${name}`)));
  $("scatter-remark").textContent = [
    up ? "" : curve ? "The line is the mean effect with every row set to that value." : "The squares are the means of bands of rows.",
    "The ring marks the row below.",
    feature.isGroup ? "A group is drawn by its first column." : "",
    shown.length < placed.length ? `${number(shown.length)} of ${number(placed.length)} dots are drawn.` : "",
    placed.length < sample.length ? `${number(sample.length - placed.length)} rows with a missing or infinite value are not drawn.` : "",
  ].join(" ");
  $("band-box").hidden = Boolean(up);
  $("bands").replaceChildren(...means.map((mean) => element("tr", {},
    element("th", { scope: "row" }, `${across.name}: ${mean.name}`),
    element("td", { className: "figure muted" }, `${number(mean.n)} rows`),
    element("td", { className: "figure" }, quantity.write(mean.y)))));
}
