// Finding a row by its label, as the reader types.

const MOST_MATCHES = 20;
const plain = (text) => text.normalize("NFKD").replace(/\p{M}/gu, "").toLowerCase().trim();
const squashed = (text) => plain(text).replace(/(?<=\d)(st|nd|rd|th)\b/g, "").replace(/[^\p{L}\p{N}]/gu, "");
const MONTHS = "january february march april may june july august september october november december".split(" ");
const plainLabels = everyRow.map((i) => plain(label(i)));
let spellings;

// A date may also be typed as "22 July 2014" or "Jul 22, 2014".
function spellingsOf(text) {
  const [, year, month, date] = text.match(/^(\d{4})-(0[1-9]|1[0-2])-(\d\d)/) ?? [];
  const names = year ? [MONTHS[month - 1], MONTHS[month - 1].slice(0, 3)] : [];
  const days = year ? [date, String(Number(date))] : [];
  return [squashed(text), ...names.flatMap((name) => [name + year, ...days.flatMap((one) => [one + name + year, name + one + year, one + name, name + one])])];
}

// An exact label comes first. Then case, accents and a number's commas and zeros are ignored, and then all
// punctuation. Last, any label that holds all the typed words will do.
function matchingRows(typed) {
  const text = plain(typed);
  const bare = text.replace(/^(row(?![a-z])|#)\s*/, "");
  const number = bare === "" ? NaN : Number(bare.replaceAll(",", ""));
  const letters = squashed(bare);
  const words = bare.split(/\s+/);
  spellings ??= plainLabels.map(spellingsOf);
  const tests = [
    (i) => label(i) === typed,
    (i) => [text, bare, String(number)].includes(plainLabels[i]),
    (i) => Number.isNaN(number) && letters && spellings[i].includes(letters),
    (i) => bare && words.every((word) => plainLabels[i].includes(word)),
  ];
  for (const test of text ? tests : []) {
    const rows = everyRow.filter(test);
    if (rows.length) return rows;
  }
  return [];
}

// A label that several rows share does not tell them apart.
const isShared = (i) => data.labels && data.labels.indexOf(label(i)) !== data.labels.lastIndexOf(label(i));

function rowButton(i, choose) {
  const text = clipped(label(i), 40) + (isShared(i) ? ` (position ${data.positions[i]})` : "");
  return element("button", { type: "button", onclick: () => choose(i) }, text);
}

function showMatches(choose) {
  const typed = $("label").value;
  const rows = matchingRows(typed);
  const some = rows.length > MOST_MATCHES ? ` These are the first ${MOST_MATCHES}.` : "";
  const found = `${count(rows.length)} ${rows.length > 1 ? "rows match" : "row matches"}.${some}`;
  $("search-remark").textContent = rows.length ? found : typed.trim() && $("search-remark").dataset.absent;
  $("matches").replaceChildren(...rows.slice(0, MOST_MATCHES).map((i) => rowButton(i, choose)));
}

function clearSearch() {
  $("label").value = "";
  showMatches();
}
