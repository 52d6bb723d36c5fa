"""A comparison in words."""

from typing import Any

import numpy as np
import pandas as pd

from cliqueml._method.replacements import GRIDS
from cliqueml._note import Note, fill, option
from cliqueml._result import pushes, words
from cliqueml._result.comparable import SAME_REFERENCE, have_same_data
from cliqueml._result.figures import joined, numbers
from cliqueml._result.gap import Gap
from cliqueml._result.sizes import Measure, measure_of
from cliqueml._typing import Array

_SHOWN = 8
_LEAST_SHARE = 0.1
_NEGATIVE_SHARES = Note(
    "negative_shares",
    "Some shares are negative, as they are when only one model extrapolates to the grid's extremes.",
    fill("Explain both with {}.", option("grid", "midpoint")),
)
_UNKNOWN_GRID = Note(
    "unknown_grid",
    "A file from cliqueml 1.0.0 does not record its grid, and the shares hold only if both are "
    "the same.",
    SAME_REFERENCE,
)
_OTHER_TARGETS = Note(
    "other_targets",
    "The rows have the same features but other targets, so they are not paired. If one target is "
    "in other units, or is a log, the losses cannot be compared.",
)
_OTHER_CLASS_WEIGHTS = Note(
    "other_class_weights",
    "The runs weight the classes differently, so this comparison uses no class weights.",
    fill(
        "To compare with weights, explain both with the same, such as {}.",
        option("class_weight", "balanced"),
    ),
)


def heading(gap: Gap) -> str:
    first, second = (one.settings["model"] for one in (gap.a, gap.b))
    if gap.paired:
        return f"Two models on the same {len(gap.rows[0]):,} rows: a is {first}, and b is {second}."
    sizes = f"a has {len(gap.rows[0]):,} and b has {len(gap.rows[1]):,}"
    models = f" The models differ too: {first} and {second}." if first != second else ""
    return f"Two sets of rows: {sizes}.{models}"


def _is_one_model(gap: Gap) -> bool:
    return not gap.paired and gap.a.settings["model"] == gap.b.settings["model"]


def scale_of(gap: Gap) -> Measure:
    """Without labels, predictions are compared as they are."""
    return measure_of(gap.a.settings) if gap.labelled else Measure("the prediction")


def measure(gap: Gap) -> str:
    """Name the total that is compared."""
    if gap.labelled:
        return f"the {scale_of(gap).title}"
    return pushes.output_name(gap.a)


def verdict(gap: Gap) -> str:
    scale = scale_of(gap)
    totals = gap.overall.to_numpy()
    sign = -1 if gap.overall.difference < 0 else 1
    # As a rise from the lower loss, the interval holds zero just when that of the losses does.
    gaps = sign * scale.rise(totals[:2].min(), sign * totals[2:])
    a, b, difference, low, high = numbers([*scale.size(totals[:2]), *gaps])
    figures = f"{a} in a and {b} in b, a difference of {difference} (95% interval {low} to {high})"
    if not gap.is_clear:
        return f"There is no clear difference: {'on average, ' * (not gap.labelled)}{measure(gap)} is {figures}."
    if not gap.labelled:
        return f"The predictions moved: {'on average, ' * (not gap.labelled)}{measure(gap)} is {figures}."
    better = "a" if gap.overall.difference > 0 else "b"
    lead = f"Model {better} is better" if gap.paired else f"Run {better} has the lower loss"
    if _is_one_model(gap):
        lead = f"The model does better on {better}"
    return f"{lead}: {'on average, ' * (not gap.labelled)}{measure(gap)} is {figures}."


def carriers(gap: Gap) -> str | None:
    """Name the features with a sure, positive share of the gap."""
    table = gap.table
    if table.share_of_gap.isna().all():
        return None
    clear = table[(table.share_of_gap >= _LEAST_SHARE) & (table.ci_low * table.ci_high > 0)].head(3)
    if not len(clear):
        return "No single feature clearly carries the difference."
    names = joined([f"{name} ({share:.0%})" for name, share in clear.share_of_gap.items()])
    text = f"The difference is carried by {names}."
    if gap.labelled and _is_one_model(gap):
        text += " A feature that breaks loses importance, since its own values no longer help."
    return text


def region_sentence(gap: Gap, region: Any) -> str:
    a, b = numbers(scale_of(gap).size(np.array([region.a, region.b])))
    lower = "b" if region.higher == "a" else "a"
    lead = f"{lower} wins" if gap.labelled else f"{region.higher} predicts more"
    return f"Model {lead} where {region.rule}: there, {measure(gap)} is {a} for a and {b} for b"


def notes(gap: Gap) -> list[Note]:
    found = []
    grid = GRIDS.get(gap.a.settings["grid"])
    if gap.paired and grid and grid.has_extremes and (gap.table.share_of_gap < -0.25).any():
        found.append(_NEGATIVE_SHARES)
    if not gap.paired and not all("grid_digest" in one.settings for one in (gap.a, gap.b)):
        found.append(_UNKNOWN_GRID)
    if not gap.paired and have_same_data(gap.a, gap.b):
        found.append(_OTHER_TARGETS)
    if gap.drops_class_weights:
        found.append(_OTHER_CLASS_WEIGHTS)
    a, b = ({str(note): note for note in one.notes} for one in (gap.a, gap.b))
    found += [note.after("In both: ") for text, note in a.items() if text in b]
    found += [note.after("In a: ") for text, note in a.items() if text not in b]
    found += [note.after("In b: ") for text, note in b.items() if text not in a]
    return [words.reworded(note) for note in found]


def feature_title(gap: Gap) -> str:
    if gap.labelled:
        return f"Importance, as the rise in {scale_of(gap).title}"
    return f"Mean {'size of the ' * gap.paired}effect on {pushes.output_name(gap.a)}"


def feature_sizes(gap: Gap, most: int) -> Array:
    """Give ``(features, 5)``: the size in a and in b, their difference, and its interval."""
    top = gap.table.head(most)
    if not gap.labelled:
        return top[gap.overall.index].to_numpy()
    terms = []
    for run, rows, loss, design in zip(
        (gap.a, gap.b), gap.rows, gap.totals, gap.designs, strict=True
    ):
        values = run.values[:, [run.position(name) for name in top.index]][rows]
        terms.append(scale_of(gap).rise_terms(loss, values, design.weights))
    return gap.means(*terms)


def feature_table(gap: Gap, most: int = _SHOWN) -> pd.DataFrame:
    top = gap.table.head(most)
    texts = numbers(feature_sizes(gap, most).ravel())
    rows = np.array(texts, dtype=object).reshape(-1, 5)
    lines = [[*means, f"{low} to {high}"] for *means, low, high in rows]
    table = pd.DataFrame(lines, top.index.rename(None), ["a", "b", "b - a", "95% interval"])
    if top.share_of_gap.notna().any():
        table["share of gap"] = top.share_of_gap.map("{:z.0%}".format)
    return table


def as_text(gap: Gap) -> str:
    lines = [heading(gap), verdict(gap), carriers(gap), ""]
    has_other_scale = scale_of(gap).is_root and gap.table.share_of_gap.notna().any()
    shares = "; shares are of the gap in mean loss, before its root" * bool(has_other_scale)
    lines += [f"{feature_title(gap)}{shares}:", feature_table(gap).to_string()]
    lines += [f"... and {len(gap.table) - _SHOWN:,} more features"] * (len(gap.table) > _SHOWN)
    lines.append(words.INTERVALS)
    if gap.paired and len(gap.regions):
        lines += ["", *(f"{region_sentence(gap, region)}." for region in gap.regions.itertuples())]
    lines += [f"\nNote: {note}" for note in notes(gap)]
    return "\n".join(line for line in lines if line is not None)
