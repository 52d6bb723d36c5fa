// Finding a row by its label, as the reader types.

const MOST_MATCHES = 20;
const plain = (text) => text.normalize("NFKD").replace(/\p{M}/gu, "").toLowerCase().trim();
const plainLabels = everyRow.map((i) => plain(label(i)));

// An exact label comes first. Then case, accents and a number's commas and zeros are ignored.
// Last, any label that holds all the typed words will do.
function matchingRows(typed) {
  const text = plain(typed);
  const bare = text.replace(/^(row|#)\s*/, "").replaceAll(",", "");
  const words = text.split(/\s+/);
  const tests = [
    (i) => label(i) === typed,
    (i) => plainLabels[i] === text || (bare !== "" && plainLabels[i] === String(Number(bare))),
    (i) => words.every((word) => plainLabels[i].includes(word)),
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
