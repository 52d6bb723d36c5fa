// The view lives in the address, by names, so Back, reload and a copied link all show the same thing.

const MENUS = ["show", "feature", "across", "up", "colour"];
const folds = [...document.querySelectorAll(".unfold input:not(#all)")];
const address = () => new URLSearchParams(location.hash.includes("=") ? location.hash.slice(1) : "");

function addressedRow(given) {
  const isRow = (i) => label(i) === given.get("row") && (!given.has("position") || String(data.positions[i]) === given.get("position"));
  return everyRow.find(isRow);
}

// An empty "up" or "colour" turns it off, and an absent one takes the default.
function currentView() {
  const given = address();
  const feature = features.get(given.get("feature")) ?? data.features[0];
  const [own, partner] = feature.variables.map((k) => data.variables[k]);
  const named = (name, usual) => (given.get(name) === "" ? undefined : variables.get(given.get(name)) ?? usual);
  return {
    feature,
    show: hasEffects && given.get("show") !== "values" ? "effects" : "values",
    across: named("across", own) ?? own,
    up: named("up", given.has("across") ? undefined : partner),
    colour: named("colour", data.byClass ? data.truth[0] : feature.region),
    row: addressedRow(given) ?? worst[0] ?? 0,
    all: given.has("all"),
  };
}

// A link from another report may name things that this one lacks.
function drawRemarks(given) {
  const isUnknown = (name) => given.get(name) && !(name === "feature" ? features : variables).has(given.get(name));
  const unknown = MENUS.slice(1).filter(isUnknown).map((name) => given.get(name));
  const remark = (id, names) => {
    $(id).hidden = !names.length;
    $(id).textContent = `This report has no ${inWords(names.map((name) => `“${name}”`))}, so it shows something else.`;
  };
  remark("explorer-remark", unknown);
  remark("inspector-remark", given.has("row") && addressedRow(given) === undefined ? [`Row ${given.get("row")}`] : []);
}

function draw() {
  const view = currentView();
  const given = address();
  $("show").value = view.show;
  $("feature").value = view.feature.name;
  $("across").value = view.across.name;
  $("up").value = view.up?.name ?? "";
  $("colour").value = view.colour?.name ?? "";
  if (!given.has("colour")) $("colour").selectedIndex = 0;
  $("colour").disabled = Boolean(view.up);
  $("all").checked = view.all;
  folds.forEach((fold, k) => (fold.checked = given.get("open")?.split(",").includes(String(k))));
  drawRemarks(given);
  drawScatter(view);
  drawRow(view);
  for (const link of document.querySelectorAll("a[data-to]")) link.hash = changed(linkChanges(link));
}

// Give the address with some parts changed. A null part takes its default.
function changed(changes) {
  const next = address();
  for (const [name, value] of Object.entries(changes)) {
    if (value === null) next.delete(name);
    else next.set(name, value);
  }
  return `#${next}`;
}

// A link to a feature starts its chart afresh. Any link keeps the rest of the view.
function linkChanges({ dataset: { to, feature, show } }) {
  const chart = feature === undefined ? {} : { feature, across: null, up: null, colour: null };
  return { ...chart, ...(show && { show }), at: to };
}

function go(changes, how = "pushState") {
  history[how]("chosen", "", changed(changes));
  draw();
}

function reveal() {
  const given = address();
  const at = given.get("at") ?? (given.has("row") ? "inspector" : given.has("feature") && "explorer");
  const section = [...document.querySelectorAll("section")].find(({ id }) => id === at);
  if (!section) return;
  section.tabIndex = -1;
  section.focus({ preventScroll: true });
  section.scrollIntoView();
}

function choose(i, at = "inspector") {
  const hadFocus = $("matches").contains(document.activeElement);
  clearSearch();
  if (hadFocus) $("label").focus();
  go({ row: label(i), position: isShared(i) ? data.positions[i] : null, at });
}

function findRow(event) {
  event.preventDefault();
  const rows = matchingRows($("label").value);
  if (rows.length === 1) choose(rows[0]);
  else showMatches(choose);
}

function followLink(event) {
  const link = event.target.closest("a[data-to]");
  if (!link || event.ctrlKey || event.metaKey || event.shiftKey) return;
  event.preventDefault();
  go(linkChanges(link));
  reveal();
}

function changeMenu(name) {
  const isDefault = name === "colour" && $("colour").selectedIndex === 0;
  const pinned = name === "up" || (name === "across" && $("up").value) ? { across: $("across").value, up: $("up").value } : {};
  go({ ...pinned, [name]: isDefault ? null : $(name).value, at: "explorer" });
}

const options = (named) => [...named.keys()].map((name) => new Option(name, name));
$("show").append(...(hasEffects ? [new Option("Push", "effects")] : []), new Option("Importance", "values"));
$("feature").append(...options(features));
$("across").append(...options(variables));
$("up").append(new Option("What is shown", ""), ...options(variables));
$("colour").append(new Option(data.byClass ? "Its class" : "Its region", "\n"), new Option("Nothing", ""), ...options(variables));
for (const name of MENUS) $(name).onchange = () => changeMenu(name);
$("all").onchange = () => go({ all: $("all").checked ? 1 : null, at: "inspector" });
$("scatter").onclick = ({ target }) => target.dataset?.row && choose(Number(target.dataset.row), "explorer");
$("worst")?.append(...worst.map((i) => rowButton(i, choose)));
$("highest")?.append(...byPrediction.slice(-data.nExtremes).reverse().map((i) => rowButton(i, choose)));
$("lowest")?.append(...byPrediction.slice(0, data.nExtremes).map((i) => rowButton(i, choose)));
for (const fold of folds) fold.onchange = () => go({ open: folds.flatMap((one, k) => (one.checked ? [k] : [])).join() || null }, "replaceState");
$("search").onsubmit = findRow;
$("label").oninput = () => showMatches(choose);
document.addEventListener("click", followLink);
// Back and Forward restore their own place. An address that was typed or pasted has no state yet.
addEventListener("popstate", ({ state }) => {
  clearSearch();
  draw();
  if (!state) reveal();
});
addEventListener("pageshow", draw);
addEventListener("resize", () => drawScatter(currentView()));
draw();
reveal();
