// The explorer: a feature's importance or push against any column, or over two.

const MOST_DOTS = 4000;
const N_BANDS = 10;
const LETTER_WIDTH = 7.4;
// Steps that never repeat, to spread and to shuffle rows without a random seed.
const [GOLDEN, PLASTIC] = [0.618034, 0.754878];

function svg(tag, attributes, ...children) {
  const node = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  node.append(...children);
  return node;
}

// A feature's pushes or importances, as a column like any other.
function answerOf(feature, show) {
  const isEffect = show === "effects";
  return {
    name: isEffect ? `Push on ${feature.output}` : `Importance (${data.error ? "rise in error" : "change in output"})`,
    values: feature[show],
    format: { unit: isEffect ? feature.unit : data.errorUnit },
    plus: isEffect ? "+" : "",
    isAnswer: true,
    isRoot: !isEffect && data.isRoot,
  };
}

// Where errors are root mean squares, a band's importance is the rise in that root, as in the ranking.
function bandMeans(across, x, answer) {
  const { names, places } = bands(across, across.kind === "level" ? MOST_LEVELS : N_BANDS);
  const sums = names.map((name) => ({ name, n: 0, weight: 0, x: 0, before: 0, after: 0 }));
  const power = answer.isRoot ? 2 : 1;
  for (const i of sample) {
    const weight = data.weights?.[i] ?? 1;
    const error = (answer.isRoot && data.error?.values[i]) || 0;
    const sum = sums[places[i]];
    sum.n += 1;
    sum.weight += weight;
    sum.x += weight * (across.kind === "level" ? places[i] : x.at[i]);
    sum.before += weight * error ** power;
    sum.after += weight * (error + answer.values[i]) ** power;
  }
  const size = (total, weight) => (total / weight) ** (1 / power);
  return sums.filter((sum) => sum.weight).map((sum) => ({ ...sum, x: sum.x / sum.weight, y: size(sum.after, sum.weight) - size(sum.before, sum.weight) }));
}

// Give the grid lines, ticks and titles, and the maps from values to the picture.
function frame(x, y, xTitle, yTitle) {
  const width = $("scatter").clientWidth || 640;
  const longest = ({ ticks }, most) => Math.min(most, Math.max(3, ...ticks.map(([, text]) => text.length)));
  const margin = 12 + LETTER_WIDTH * longest(y, 16);
  const right = width - 14;
  const bottom = width < 500 ? 290 : 370;
  const isSlanted = LETTER_WIDTH * (longest(x, 19) + 1) * x.ticks.length > right - margin;
  // A slanted label hangs to the left of its tick.
  const left = isSlanted ? Math.max(margin, 0.8 * LETTER_WIDTH * longest({ ticks: x.ticks.slice(0, 2) }, 19)) : margin;
  const height = bottom + (isSlanted ? 42 + 4.4 * longest(x, 19) : 48);
  const toX = (value) => left + ((value - x.low) / (x.high - x.low)) * (right - left);
  const toY = (value) => bottom - ((value - y.low) / (y.high - y.low)) * (bottom - 26);
  const anchor = (at, text) => (isSlanted || toX(at) + (LETTER_WIDTH * text.length) / 2 > width ? "end" : "middle");
  const picture = svg("svg", { viewBox: `0 0 ${width} ${height}` },
    ...y.ticks.flatMap(([at, text]) => [
      svg("line", { x1: left, x2: right, y1: toY(at), y2: toY(at), class: at === 0 ? "zero" : "grid" }),
      svg("text", { x: left - 6, y: toY(at) + 4, "text-anchor": "end" }, clipped(text, 16)),
    ]),
    ...x.ticks.flatMap(([at, text]) => [
      svg("line", { x1: toX(at), x2: toX(at), y1: bottom, y2: bottom + 4, class: "zero" }),
      svg("text", { class: "tick", transform: `translate(${toX(at)} ${bottom + 17}) rotate(${isSlanted ? -40 : 0})`, "text-anchor": anchor(at, text) }, clipped(text, 19)),
    ]),
    svg("text", { x: (left + right) / 2, y: height - 6, "text-anchor": "middle", class: "title" }, clipped(xTitle, width / 9)),
    svg("text", { x: 0, y: 13, class: "title" }, `↑ ${clipped(yTitle, width / 7.5)}`));
  return { picture, toX, toY };
}

function drawLegend({ keys, title }) {
  const entries = keys.map(([background, name]) => element("span", {}, element("span", { className: "key", style: `background:${background}` }), ` ${name}`));
  $("legend").replaceChildren(...(keys.length ? [element("span", { className: "muted" }, `${title}:`)] : []), ...entries);
}

function drawBands(means, across, answer) {
  const write = sizeFormatter(means.map((mean) => mean.y), answer.format.unit, answer.plus);
  $("band-box").hidden = !means.length;
  $("bands").replaceChildren(...means.map((mean) => element("tr", {},
    element("th", { scope: "row" }, `${across.name}: ${mean.name}`),
    element("td", { className: "figure muted" }, `${count(mean.n)} rows`),
    element("td", { className: "figure" }, write(mean.y)))));
}

function drawScatter({ feature, show, across, up, colour, row }) {
  const answer = answerOf(feature, show);
  const x = axis(across, $("scatter").clientWidth < 500 ? 3 : 4, GOLDEN);
  const y = axis(up ?? answer, 4, PLASTIC);
  const { picture, toX, toY } = frame(x, y, across.name, (up ?? answer).name);
  const paint = up ? signedColours(answer) : colours(colour);
  const placed = sample.filter((i) => Number.isFinite(x.at[i] + y.at[i]));
  const shown = [...placed].sort((a, b) => ((a * GOLDEN) % 1) - ((b * GOLDEN) % 1)).slice(0, MOST_DOTS);
  const dot = (i, attributes) => svg("circle", { cx: toX(x.at[i]).toFixed(1), cy: toY(y.at[i]).toFixed(1), ...attributes });
  const means = up ? [] : bandMeans(across, x, answer);
  const curve = show === "effects" && !up && across === data.variables[feature.variables[0]] && feature.curve;
  const squares = curve ? [] : means.filter((mean) => Number.isFinite(mean.x));
  const line = curve ? curve.filter(([at]) => at >= x.low && at <= x.high) : squares.filter((mean) => !(mean.x > x.lastKnown)).map((mean) => [mean.x, mean.y]);
  picture.append(
    svg("g", { class: up ? "dots outlined" : "dots" }, ...shown.map((i) => dot(i, { r: shown.length > 1500 ? 2.6 : 3.6, fill: paint.of(i), "data-row": i }))),
    svg("polyline", { class: "means", points: across.kind === "level" ? "" : line.map(([a, b]) => `${toX(a)},${toY(b)}`).join(" ") }),
    ...squares.map((mean) => svg("rect", { class: "mean", x: toX(mean.x) - 4, y: toY(mean.y) - 4, width: 8, height: 8 })),
    ...(Number.isFinite(x.at[row] + y.at[row]) ? [dot(row, { r: 8, class: "chosen" })] : []));
  $("scatter").replaceChildren(picture);
  $("scatter").onmouseover = ({ target }) => {
    const i = target.dataset?.row;
    if (!i || target.firstChild) return;
    target.append(svg("title", {}, `Row ${label(i)}\n${across.name} = ${cell(across, i)}\n${answer.name}: ${alone(answer.values[i], answer.format.unit)}`));
  };
  const against = up ? `over ${across.name} and ${up.name}` : `against ${across.name === feature.name ? "its own value" : across.name}`;
  $("scatter-title").textContent = `The ${show === "effects" ? "push" : "importance"} of ${feature.name}, ${against}`;
  $("scatter-remark").textContent = [
    up ? "" : curve ? "The line is the mean push with every row set to that value." : `Each square is the ${show === "effects" ? "mean push" : "importance"} in a band of rows.`,
    "The ring marks the row below.",
    feature.isGroup ? "A group is drawn by its first column." : "",
    shown.length < placed.length ? `${count(shown.length)} of ${count(placed.length)} dots are drawn.` : "",
    placed.length < sample.length ? `${count(sample.length - placed.length)} rows with an infinite value are not drawn.` : "",
  ].join(" ");
  drawLegend(paint);
  drawBands(means, across, answer);
}
