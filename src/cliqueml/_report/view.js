// The view lives in the address, so Back, reload and a copied link all show the same thing.

const MENUS = ["show", "feature", "across", "up", "colour"];
const hasEffects = "effects" in data.features[0];
const address = () => new URLSearchParams(location.hash.includes("=") ? location.hash.slice(1) : "");

function currentView() {
  const given = address();
  const feature = data.features[given.get("feature")] ?? data.features[0];
  const [own, partner] = feature.variables.map((k) => data.variables[k]);
  const named = (name) => data.variables[given.get(name)];
  const byClass = data.output?.includes("own class") && data.variables[data.truth[0]];
  const position = Number(given.get("row") ?? NaN);
  return {
    feature,
    show: hasEffects && given.get("show") !== "values" ? "effects" : "values",
    across: named("across") ?? own,
    up: named("up") ?? (given.has("up") || given.has("across") ? undefined : partner),
    colour: given.get("colour") === "none" ? undefined : named("colour") ?? (byClass || feature.region || undefined),
    row: data.positions.includes(position) ? data.positions.indexOf(position) : worst[0] ?? 0,
    all: given.has("all"),
  };
}

function draw() {
  const view = currentView();
  const place = (variable, otherwise) => (data.variables.includes(variable) ? data.variables.indexOf(variable) : otherwise);
  $("show").value = view.show;
  $("feature").value = data.features.indexOf(view.feature);
  $("across").value = place(view.across);
  $("up").value = place(view.up, "none");
  $("colour").value = address().get("colour") === "none" ? "none" : place(view.colour, "auto");
  $("colour").disabled = Boolean(view.up);
  $("all").checked = view.all;
  drawScatter(view);
  drawRow(view);
}

// Change some parts of the view, as a new step of the history. A null part takes its default.
function go(changes, section) {
  const next = address();
  for (const [name, value] of Object.entries({ ...changes, at: section ?? null })) {
    if (value === null) next.delete(name);
    else next.set(name, value);
  }
  history.pushState(null, "", `#${next.size ? next : "at="}`);
  draw();
  if (section) reveal(section);
}

function reveal(section) {
  if (!$(section)) return;
  $(section).tabIndex = -1;
  $(section).focus({ preventScroll: true });
  $(section).scrollIntoView();
}

const choose = (i) => go({ row: data.positions[i] });
const rowButton = (i, text) => element("button", { type: "button", onclick: () => choose(i) }, text);

function findRow(event) {
  event.preventDefault();
  const { rows, isExact } = matchingRows($("label").value);
  const isSettled = isExact && rows.length === 1;
  const more = rows.length > MOST_MATCHES ? `; these are the first ${MOST_MATCHES}` : "";
  const lead = isExact ? `${rows.length} rows have that label${more}.` : `No label is exactly that, but ${rows.length} ${rows.length > 1 ? "are" : "is"} like it${more}.`;
  $("search-remark").textContent = isSettled ? "" : rows.length ? `${lead} Choose one:` : $("search-remark").dataset.absent;
  $("matches").replaceChildren(...(isSettled ? [] : rows.slice(0, MOST_MATCHES).map((i) => rowButton(i, rowTitle(i)))));
  if (isSettled) choose(rows[0]);
}

function followLink(event) {
  const link = event.target.closest('a[href^="#"]');
  if (!link) return;
  event.preventDefault();
  const feature = data.features.findIndex((one) => one.name === link.dataset.feature);
  go(feature < 0 ? {} : { feature, across: null, up: null, colour: null, show: link.dataset.show ?? address().get("show") }, link.hash.slice(1));
}

const columns = () => data.variables.map((variable, k) => new Option(variable.name, k));
$("show").append(...(hasEffects ? [new Option("Effect", "effects")] : []), new Option("Importance", "values"));
$("feature").append(...data.features.map((feature, k) => new Option(feature.name, k)));
$("across").append(...columns());
$("up").append(new Option("What is shown", "none"), ...columns());
$("colour").append(new Option("Its region", "auto"), new Option("Nothing", "none"), ...columns());
for (const name of MENUS) {
  $(name).onchange = () => {
    const isMap = address().has("up") && $("up").value !== "none";
    const follows = name === "feature" && !isMap ? { across: null, up: null } : {};
    const pinned = name === "up" || name === "across" ? { across: $("across").value, up: $("up").value } : {};
    go({ ...follows, ...pinned, [name]: $(name).value });
  };
}
$("all").onchange = () => go({ all: $("all").checked ? 1 : null });
$("scatter").onclick = ({ target }) => target.dataset?.row && choose(Number(target.dataset.row));
$("worst")?.append(...worst.map((i) => rowButton(i, clipped(label(i), 24))));
$("search").onsubmit = findRow;
document.addEventListener("click", followLink);
addEventListener("popstate", draw);
addEventListener("pageshow", draw);
addEventListener("resize", () => drawScatter(currentView()));
draw();
reveal(address().get("at"));
