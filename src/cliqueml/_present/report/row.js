// One row as a story: what is typical, what was predicted and true, what pushed, and what misled.

const FIRST_SHOWN = 10;
const PUSHES_EACH_WAY = 3;
// A feature misled the model if swapping it would take this share off the row's error.
const MISLEADING_SHARE = 0.1;
const badness = (data.isAnomaly ? data.prediction : data.error)?.values;
const counted = everyRow.filter((i) => data.weights?.[i] !== 0);
const worst = badness ? [...counted].sort((a, b) => badness[b] - badness[a]).slice(0, data.nWorst) : [];
const byPrediction = data.hasExtremes ? [...counted].sort((a, b) => data.prediction.values[a] - data.prediction.values[b]) : [];
const percentBelow = (i) => Math.floor((100 * sample.filter((k) => badness[k] < badness[i]).length) / sample.length);
const waterfall = data.waterfall;
waterfall?.parts.forEach((parts, k) => (singles[k].parts = parts));
const inWords = (items) => new Intl.ListFormat("en-GB").format(items);

function rowTitle(i) {
  if (data.lines) return `Row ${label(i)}, on line ${data.lines[i]} of the file`;
  return data.labels ? `Row ${label(i)}` : `Row ${label(i)} (counted from 0)`;
}

const ownValue = (feature, i) => (feature.isGroup ? "" : ` = ${feature.variables.map((k) => cell(data.variables[k], i)).join(", ")}`);

function truthText(i) {
  if (data.risk) return `${data.truth[1].values[i] ? "Event at" : "No event by"} ${cell(data.truth[0], i)}`;
  return data.truth.map((one) => (data.truth.length > 1 ? `${one.name} = ` : "") + cell(one, i)).join(", ");
}

function tiles(i) {
  const found = [];
  if (data.prediction) {
    const typical = written(data.prediction, waterfall ? waterfall.typical[i] : data.typical[data.output.values[i]]);
    const name = waterfall ? "The typical prediction" : data.output.levels.length > 1 ? "Typical in that class" : "A typical row";
    found.push([data.isSelection && !waterfall ? `${name}, in this selection` : name, typical]);
    found.push(["This row", cell(data.prediction, i)]);
  }
  if (data.truth.length) found.push(["The truth", truthText(i)]);
  return found.map(([name, text]) => element("div", {}, element("dt", {}, name), element("dd", {}, text)));
}

// The report holds the most unusual rows even if it is a sample, so their ranks are exact.
function rankSentence(i) {
  if (!worst.includes(i)) return `It is more unusual than ${percentBelow(i)}% of the rows.`;
  const rank = 1 + worst.filter((k) => badness[k] > badness[i]).length;
  return rank === 1 ? "It is the most unusual row." : `It is the ${rank}${{ 2: "nd", 3: "rd" }[rank] ?? "th"} most unusual row.`;
}

function outcomeSentences(i) {
  const found = [];
  if (data.misses) {
    const miss = data.misses[i];
    const size = alone(Math.abs(miss), data.prediction.format.unit);
    found.push(miss ? `The prediction is ${size} too ${miss > 0 ? "high" : "low"}.` : "The prediction is exact.");
  }
  if (data.likeliest) found.push(`The model's likeliest class is ${cell(data.likeliest, i)}.`);
  if (data.risk) found.push(`${data.risk.name} is ${cell(data.risk, i)}, against ${written(data.risk, data.risk.typical)} for a typical row.`);
  if (data.error) found.push(`Its error${data.isPooled ? " over all the targets" : ""} is larger than that of ${percentBelow(i)}% of the rows.`);
  if (data.isAnomaly) found.push(rankSentence(i));
  if (data.weights) found.push(`It has a weight of ${Number(data.weights[i].toPrecision(3))}.`);
  return found.join(" ");
}

function pushSentence(leaders, way, i, write) {
  const firmness = (feature) => (!feature.firm || waterfall ? "" : feature.firm[i] ? ", firm" : ", not firm");
  const items = leaders.map((feature) => `${feature.name}${ownValue(feature, i)} (${write((feature.parts ?? feature.effects)[i])}${firmness(feature)})`);
  if (data.risk) {
    const verb = way === "up" ? "lengthen" : "shorten";
    return items.length ? `Survival is ${verb}ed most by ${inWords(items)}.` : `Nothing ${verb}s survival.`;
  }
  return items.length ? `Pushed ${way} most by ${inWords(items)}.` : `Nothing pushes it ${way}.`;
}

// Only a row that is predicted worse than most has a misleading feature.
function misleading(i) {
  if (!data.error || percentBelow(i) < 50) return undefined;
  const feature = singles.reduce((least, one) => (one.values[i] < least.values[i] ? one : least));
  return -feature.values[i] > MISLEADING_SHARE * Math.abs(data.error.values[i]) ? feature : null;
}

function misleadingSentence(feature, i) {
  if (!feature) return feature === null ? "No single feature accounts for the error." : "";
  const errors = [data.error.values[i], data.error.values[i] + feature.values[i]];
  const [now, without] = errors.map(sizeFormatter(errors, data.errorUnit));
  return `${feature.name}${ownValue(feature, i)} misled the model most. If it ${data.takenAway}, this row's error would go from ${now} to ${without}.`;
}

// Give a function that draws one of these values as a bar from zero.
function strip(values) {
  const low = Math.min(0, ...values);
  const span = Math.max(0, ...values) - low || 1;
  const percent = (value) => `${(100 * value) / span}%`;
  return (value, isPale) => element("td", { className: "strip", ariaHidden: "true" }, element("div", {},
    element("i", { className: "origin", style: `left:${percent(-low)}` }),
    element("i", {
      className: `bar ${value < 0 ? "orange" : ""} ${isPale ? "pale" : ""}`,
      style: `left:${percent(Math.min(0, value) - low)};width:${percent(Math.abs(value))}`,
    })));
}

// The table of a row whose parts add up. Each bar starts where the one above it ends.
function waterfallLines(i, named, write) {
  const others = singles.filter((feature) => !named.includes(feature));
  const nOthers = others.length + waterfall.nHidden;
  const steps = named.map((feature) => [feature.name, ownValue(feature, i), feature.parts[i]]);
  if (nOthers) steps.push([`${count(nOthers)} other feature${nOthers > 1 ? "s" : ""}`, "", others.reduce((sum, one) => sum + one.parts[i], waterfall.hidden[i])]);
  if (waterfall.restName) steps.push([waterfall.restName, "", waterfall.rest[i]]);
  const levels = [waterfall.typical[i]];
  for (const step of steps) levels.push(levels.at(-1) + step[2]);
  const low = Math.min(...levels);
  const span = Math.max(...levels) - low || 1;
  const percent = (size) => `${(100 * size) / span}%`;
  const line = (name, value, mark, figure) => element("tr", {},
    element("th", { scope: "row" }, name, element("span", { className: "muted" }, value)),
    element("td", { className: "strip", ariaHidden: "true" }, element("div", {}, element("i", mark))),
    element("td", { className: "figure push" }, figure));
  const decimals = decimalsOf(Math.max(...singles.map((feature) => Math.abs(feature.parts[i]))), 3);
  const writeLevel = formatter({ decimals, unit: data.prediction.format.unit });
  const end = (name, level) => line(element("b", {}, name), "", { className: "level", style: `left:${percent(level - low)}` }, element("b", {}, writeLevel(level)));
  return [
    end("Typical", levels[0]),
    ...steps.map(([name, value, size], k) => line(name, value, {
      className: `bar ${size < 0 ? "orange" : ""}`,
      style: `left:${percent(Math.min(levels[k], levels[k + 1]) - low)};width:${percent(Math.abs(size))}`,
    }, write(size))),
    end("This row", levels.at(-1)),
  ];
}

const firmMark = (feature, i) => (feature.firm ? element("small", { className: "firm" }, feature.firm[i] ? " firm" : "") : "");

function helpText(feature, i, write) {
  const value = feature.values[i];
  const size = write(Math.abs(value)) + (feature.stderr ? ` ± ${write(feature.stderr[i])}` : "");
  if (!data.error) return value < 0 && write(value) !== write(0) ? `−${size}` : size;
  return write(Math.abs(value)) === write(0) ? "none" : `${size} ${value > 0 ? "less" : "more"} error`;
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

function drawPictures(i, pushes, write) {
  const cells = singles.map((feature) => data.variables[feature.variables[0]].values[i]);
  const faintest = Math.min(...cells);
  const reach = Math.max(...pushes.map(Math.abs));
  $("row-pictures").replaceChildren(
    picture("The image", cells.map((value) => value - faintest), (share) => shade(share, [28, 37, 48])),
    picture(`From orange (${write(-reach)}) to blue (${write(reach)})`, pushes, (share) => shade(share)));
}

function drawRow({ row: i, all }) {
  const push = (feature) => (feature.parts ?? feature.effects ?? feature.values)[i];
  const pushes = singles.map(push);
  const writePush = sizeFormatter(pushes, waterfall?.unit ?? singles[0].unit ?? data.errorUnit, "+");
  const writeHelp = sizeFormatter(singles.map((feature) => feature.values[i]), data.errorUnit);
  const ordered = [...singles].sort((a, b) => Math.abs(push(b)) - Math.abs(push(a)));
  const visible = ordered.filter((feature) => writePush(push(feature)) !== writePush(0));
  const [up, down] = [1, -1].map((sign) => visible.filter((feature) => sign * push(feature) > 0).slice(0, PUSHES_EACH_WAY));
  const culprit = misleading(i);
  const sentences = [
    outcomeSentences(i),
    hasEffects && pushSentence(up, "up", i, writePush),
    hasEffects && pushSentence(down, "down", i, writePush),
    misleadingSentence(culprit, i),
  ];
  $("row-title").textContent = rowTitle(i);
  $("row-output").textContent = data.output ? `${cell(data.output, i).replace(/^./, (first) => first.toUpperCase())}:` : "";
  $("row-tiles").replaceChildren(...tiles(i));
  $("row-story").replaceChildren(...sentences.filter(Boolean).map((text) => element("p", {}, text)));

  const first = [...new Set([...up, ...down, culprit, ...ordered].filter(Boolean))].slice(0, FIRST_SHOWN);
  const bar = strip(pushes);
  const named = ordered.filter((feature) => all || first.includes(feature));
  if (waterfall) $("row-features").replaceChildren(...waterfallLines(i, named, writePush));
  else $("row-features").replaceChildren(...ordered.map((feature) => element("tr", { className: all || first.includes(feature) ? "" : "print-only" },
    element("th", { scope: "row" }, feature.name, element("span", { className: "muted" }, ownValue(feature, i))),
    bar(push(feature), feature.firm && !feature.firm[i]),
    ...(hasEffects ? [element("td", { className: "figure push" }, writePush(push(feature)), firmMark(feature, i))] : []),
    element("td", { className: "figure help" }, helpText(feature, i, writeHelp)))));
  $("row-more").hidden = ordered.length <= FIRST_SHOWN;
  $("row-more").lastChild.textContent = all ? `All ${ordered.length} features are shown` : `${FIRST_SHOWN} of ${ordered.length} features are shown. Show all`;
  if (data.side) drawPictures(i, pushes, writePush);
}
