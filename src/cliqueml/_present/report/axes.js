// Axes, bands and colours for a column of rows.

const PALETTE = ["#0072B2", "#E69F00", "#009E73", "#CC79A7", "#56B4E9", "#D55E00", "#332288", "#999933", "#882255", "#000000"];
const RAMP = ["#440154", "#443983", "#31688e", "#21918c", "#35b779", "#90d743", "#e6d800"];
const GREY = "#999999";
const MOST_LEVELS = 12;
const DAY = 864e5;
const TIME_STEPS = [14 * DAY, 7 * DAY, 2 * DAY, DAY, ...[360, 180, 60, 30, 10, 5, 1].map((minutes) => minutes * 6e4), 1e4, 1e3];
const MONTH_STEPS = [1200, 600, 240, 120, 60, 24, 12, 6, 3, 1];

const sorted = (values) => Float64Array.from(sample.map((i) => values[i]).filter(Number.isFinite)).sort();
const quantile = (ordered, share) => ordered[Math.round(share * (ordered.length - 1))];

// Give each row's place among the commonest levels and those that findings name, then "other" and "missing".
function commonLevels(variable, most) {
  const counts = variable.levels.map(() => 0);
  sample.forEach((i) => Number.isNaN(variable.values[i]) || counts[variable.values[i]]++);
  const commonest = counts.map((_, code) => code).sort((a, b) => counts[b] - counts[a]);
  const kept = [...new Set([...commonest.slice(0, most / 3), ...(variable.named ?? []), ...commonest])].slice(0, most).sort((a, b) => a - b);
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
  const names = tops.map((top, k) => {
    const low = distinct.find((value) => !k || value > tops[k - 1]);
    return [...new Set([low, top].map((end) => written(variable, end)))].join(" to ");
  });
  const missing = sample.some((i) => !Number.isFinite(variable.values[i])) ? names.push("missing") - 1 : -1;
  const band = (value) => tops.findIndex((top, k) => value <= top || k === tops.length - 1);
  return { names, places: Array.from(variable.values, (value) => (Number.isFinite(value) ? band(value) : missing)), nKept: tops.length };
}

// Give the multiples of the largest step that has at least `fewest` in the range, or null.
function multiples(low, high, steps, fewest) {
  const howMany = (step) => Math.floor(high / step) - Math.ceil(low / step) + 1;
  const step = steps.find((one) => howMany(one) >= fewest);
  return step ? { step, values: Array.from({ length: howMany(step) }, (_, k) => (Math.ceil(low / step) + k) * step) } : null;
}

function numberTicks(low, high, fewest, format, plus) {
  const power = 10 ** Math.floor(Math.log10(high - low));
  const steps = [1, 0.5, 0.2, 0.1, 0.05].map((factor) => factor * power);
  const found = multiples(low, high, steps, fewest);
  if (!found) return [];
  const isTooFine = format.decimals === 0 && found.step < 1; // Whole numbers have no halves.
  const { step, values } = (isTooFine && multiples(low, high, [1], 1)) || found;
  const write = formatter({ ...format, decimals: decimalsOf(step * 1.001, 1) }, plus);
  return values.map((x) => [x, write(x)]);
}

function dateTicks(low, high, fewest) {
  const month = (ms) => 12 * new Date(ms).getUTCFullYear() + new Date(ms).getUTCMonth();
  const months = multiples(month(low) + 1, month(high), MONTH_STEPS, fewest);
  if (!months) return (multiples(low, high, TIME_STEPS, fewest)?.values ?? [low]).map((ms) => [ms, day(ms)]);
  const starts = months.values.map((k) => Date.UTC(Math.floor(k / 12), k % 12));
  return starts.map((ms) => [ms, day(ms).slice(0, months.step >= 12 ? 4 : 7)]);
}

// Give each row's position on an axis, the axis's range, and its ticks. `turn` spreads a level's rows.
function axis(variable, fewest, turn) {
  if (variable.kind === "level") {
    const { names, places } = commonLevels(variable, MOST_LEVELS);
    const at = places.map((place, i) => place + 0.5 * (((i * turn) % 1) - 0.5));
    return { at, low: -0.5, high: names.length - 0.5, ticks: names.map((name, k) => [k, name]) };
  }
  const ordered = sorted(variable.values);
  const ends = [ordered[0] ?? 0, ordered.at(-1) ?? 0, ...(variable.isAnswer ? [0] : [])];
  const margin = 0.04 * (Math.max(...ends) - Math.min(...ends)) || (variable.kind === "date" ? DAY : Math.abs(ends[0]) / 100 || 1);
  const low = Math.min(...ends) - margin;
  const high = Math.max(...ends) + margin;
  const ticks = variable.kind === "date" ? dateTicks(low, high, fewest) : numberTicks(low, high, fewest, variable.format, variable.plus);
  if (!sample.some((i) => Number.isNaN(variable.values[i]))) return { at: variable.values, low, high, ticks };
  // Missing values get a strip of their own, beyond the largest.
  const room = 0.2 * (high - low);
  const missing = high + 0.6 * room;
  const at = Array.from(variable.values, (value, i) => (Number.isNaN(value) ? missing + 0.4 * room * (((i * turn) % 1) - 0.5) : value));
  const clear = ticks.filter(([tick]) => tick < high - 0.2 * room);
  return { at, low, high: high + room, ticks: [...clear, [missing, "missing"]], lastKnown: high };
}

// Give each row's colour and the legend. Numbers go by rank, so a skewed column uses every colour.
function colours(variable) {
  if (!variable) return { of: () => PALETTE[0], keys: [] };
  const { names, places, nKept } = bands(variable, variable.kind === "level" ? PALETTE.length : RAMP.length);
  const own = (k) => (variable.kind === "level" || nKept < 3 ? PALETTE[k] : RAMP[Math.round((k * (RAMP.length - 1)) / (nKept - 1))]);
  const keys = names.map((name, k) => [k < nKept ? own(k) : GREY, name]);
  return { of: (i) => keys[places[i]]?.[0] ?? GREY, keys, title: variable.name };
}

function signedColours(answer) {
  const reach = quantile(sorted(answer.values.map(Math.abs)), 0.98) || 1;
  const write = sizeFormatter([reach], answer.format.unit, answer.plus);
  const keys = [-1, -0.5, 0, 0.5, 1].map((share) => [shade(share), write(share * reach)]);
  return { of: (i) => shade(answer.values[i] / reach), keys, title: answer.name };
}
