"""A comparison in words."""

from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from cliqueml._answers.comparison.columns import how_they_differ
from cliqueml._answers.comparison.comparable import SAME_REFERENCE, have_same_data
from cliqueml._answers.comparison.gap import Gap
from cliqueml._answers.directions import pushes
from cliqueml._answers.formatting import (
    capitalised,
    cell_text,
    joined,
    listed,
    numbers,
    percent,
    roughly,
    with_unit,
)
from cliqueml._answers.output_scale import effect_scale
from cliqueml._answers.summary.loss_words import Measure, measure_of
from cliqueml._note import Note, fill, option
from cliqueml._printout import Printout
from cliqueml._typing import Array

_SHOWN = 8
_LEAST_SHARE = 0.1
_MOST_PARTS = 2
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
_NO_CLASS_WEIGHTS = Note(
    "no_class_weights", "Mean predictions are of the rows as they are, without the class weights."
)
_CONDITIONAL_PARTS = Note(
    "conditional_parts",
    "Effects are against similar rows, so what the features share falls to the remainder.",
    fill("To split the gap, explain both with {}.", option("grid", "weighted")),
)


def heading(gap: Gap) -> str:
    by_row = gap.a.weights is not None or gap.b.weights is not None
    by_class = bool(gap.a.run.class_weight) and not gap.drops_class_weights
    return _what_is_compared(gap) + pushes.weighting(by_row, by_class)


def _what_is_compared(gap: Gap) -> str:
    first, second = (one.run.model for one in (gap.a, gap.b))
    a, b = gap.names.values()
    if gap.paired:
        which = (
            f"{a} and {b}" if (a, b) == (first, second) else f"{a} is {first}, and {b} is {second}"
        )
        return f"Two models on the same {len(gap.rows[0]):,} rows: {which}."
    sizes = f"{a} has {len(gap.rows[0]):,} and {b} has {len(gap.rows[1]):,}"
    models = f" The models differ too: {first} and {second}." if first != second else ""
    return f"Two sets of rows: {sizes}.{models}"


def _is_one_model(gap: Gap) -> bool:
    return not gap.paired and gap.a.run.model == gap.b.run.model


def scale_of(gap: Gap) -> Measure:
    if gap.of_loss:
        return measure_of(gap.a.run)
    name = effect_scale(gap.a if gap.a.run.labelled else gap.b).name()
    scale = effect_scale(gap.a)
    return Measure("the prediction", name, False, scale.unit, scale.factor, scale.in_points)


def measure(gap: Gap) -> str:
    """Name the total that is compared."""
    return f"the {scale_of(gap).title}" if gap.of_loss else scale_of(gap).title


def total_texts(gap: Gap, totals: Any) -> list[str]:
    """Write the loss or prediction of a and of b, with the digits that tell them apart."""
    scale = scale_of(gap)
    is_chance = scale.in_points and not gap.of_loss and gap.a.against is None
    texts = [percent(total) if is_chance else scale.text(total) for total in totals]
    if texts[0] != texts[1] or np.ptp(totals) <= gap.rounding:
        return texts
    sizes = scale.size(np.array(totals))
    decimals = max(0, -int(np.floor(np.log10(np.ptp(sizes) or 1))))
    return [with_unit(f"{size:,.{decimals}f}", "%" if is_chance else scale.unit) for size in sizes]


def both(gap: Gap, totals: Any) -> str:
    """Say what the total is in a and in b."""
    sides = zip(total_texts(gap, totals), gap.names.values(), strict=True)
    a, b = (f"{text} for {name}" for text, name in sides)
    return f"{'the ' if gap.of_loss else ''}{scale_of(gap).name} is {a} and {b}"


def deciding(gap: Gap) -> str:
    """Say how far the gap rests on a few rows."""
    share = gap.deciding_share
    n = len(gap.deciding)
    rows = "The row that counts most makes" if n == 1 else f"The {n} rows that count most make"
    part = f"{share:.0%} of the gap" if share < 1 else "all of the gap"
    return (
        f"{rows} {part}. Without {'it' if n == 1 else 'them'}, {both(gap, gap.without_deciding)}."
    )


def verdict(gap: Gap) -> str:
    scale = scale_of(gap)
    totals = gap.overall.to_numpy()
    sign = -1 if gap.overall.difference < 0 else 1
    # As a rise from the lower loss, the interval holds zero just when that of the losses does.
    gaps = scale.rise(totals[:2].min(), sign * totals[2:])
    gaps[1:].sort()
    difference, low, high = (with_unit(text, scale.unit) for text in numbers(map(roughly, gaps)))
    figures = (
        f"{'' if gap.of_loss else 'on average, '}{both(gap, totals[:2])}. That is a difference of "
        f"{difference} (95% interval {low} to {high})"
    )
    figures = capitalised(figures)
    if not gap.is_clear:
        return f"There is no clear difference. {figures}."
    if not gap.of_loss:
        return f"The predictions {'differ' if gap.what == 'prediction' else 'moved'}. {figures}."
    better = gap.names["a" if gap.overall.difference > 0 else "b"]
    lead = f"{gap.subject(better)} is better" if gap.paired else f"The error is lower for {better}"
    if _is_one_model(gap):
        lead = f"The model does better on {better}"
    return f"{lead}. {figures}."


def carried_shares(gap: Gap) -> pd.Series:
    """Give the features with a sure, positive share. It is NaN where shares cancel."""
    table = gap.table
    clear = table[(table.share_of_gap >= _LEAST_SHARE) & (table.ci_low * table.ci_high > 0)]
    return gap.leading.share_of_gap[clear.index[:3]]


def carriers(gap: Gap) -> list[str]:
    """Name the features with a sure part of the gap."""
    if gap.rests_on_few_rows:
        return ["A few rows make most of the gap, so it is not put down to any feature."]
    if gap.has_parts:
        rest = remainder(gap).difference
        amount = f"{'+' if rest > 0 else ''}{scale_of(gap).text(rest)}"
        return [*_parts(gap), f"The remainder, which no single feature carries, is {amount}."]
    if gap.table.share_of_gap.isna().all():
        return []
    shares = carried_shares(gap)
    if shares.empty:
        return ["No single feature clearly carries the difference."]
    names = [f"{name} ({share:.0%})" for name, share in shares.dropna().items()]
    text = f"The difference is carried by {joined(names or shares.index)}."
    if _is_one_model(gap):
        text += " A feature that breaks loses importance, since its own values no longer help."
    return [text]


def _parts(gap: Gap) -> list[str]:
    """Name the leading parts of each sign. Their intervals are widened for the number tried."""
    table = gap.leading
    size = table.difference.abs()
    nearest_end = np.minimum(table.ci_low.abs(), table.ci_high.abs())
    widening = special.ndtri(1 - 0.025 / len(table)) / special.ndtri(0.975)
    is_sure = (table.ci_low * table.ci_high > 0) & (size > widening * (size - nearest_end))
    clear = table[is_sure & (size > max(_LEAST_SHARE * size.max(), gap.rounding))]
    sides = [clear.difference[clear.difference * sign > 0] for sign in (1, -1)]
    told = pd.concat(side.head(_MOST_PARTS) for side in sides).sort_values(key=lambda x: -x.abs())
    a, b = gap.names.values()
    lines = [
        f"{name} {'raises' if part > 0 else 'lowers'} the prediction for {b} by "
        f"{scale_of(gap).text(abs(part))}, compared with {a}.{_how_it_differs(gap, name)}"
        for name, part in told.items()
    ]
    less, more = sorted(abs(side.sum()) for side in sides)
    if less:
        lines.append(f"These {'largely' if less > more / 2 else 'partly'} cancel.")
    return lines or ["No single feature has a clear part."]


def _how_it_differs(gap: Gap, feature: Any) -> str:
    name, *others = gap.a.columns[feature]
    if gap.paired or others:
        return ""
    columns = [run.column(name, rows) for run, rows in zip((gap.a, gap.b), gap.rows, strict=True)]
    return how_they_differ(columns, [one.weights for one in gap.designs], list(gap.names.values()))


def remainder(gap: Gap) -> pd.Series:
    """Give the remainder, with zeros for what is only the rounding of a float32 model."""
    rounding = max(gap.rounding, 1e-6 * max(total.std() for total in gap.totals))
    return gap.remainder.mask(gap.remainder.abs() <= rounding, 0.0)


def region_sentence(gap: Gap, region: Any) -> str:
    lower = gap.names["b" if region.higher == "a" else "a"]
    higher = gap.names[region.higher]
    lead = f"{gap.subject(lower)} wins" if gap.of_loss else f"{gap.subject(higher)} predicts more"
    totals = both(gap, [region.a, region.b])
    return f"{lead} where {region.in_short}. There, {totals}, in {pushes.CHECKING_ROWS}"


def notes(gap: Gap) -> list[Note]:
    found = []
    if gap.has_parts and gap.a.run.grid == "conditional":
        found.append(_CONDITIONAL_PARTS)
    if not gap.paired and not all(one.run.grid_digest for one in (gap.a, gap.b)):
        found.append(_UNKNOWN_GRID)
    if not gap.paired and have_same_data(gap.a, gap.b):
        found.append(_OTHER_TARGETS)
    if gap.drops_class_weights:
        found.append(_OTHER_CLASS_WEIGHTS if gap.of_loss else _NO_CLASS_WEIGHTS)
    untrue = "weighted_classes" if gap.drops_class_weights else None
    a, b = (
        {str(note): note for note in one.notes if note.kind != untrue} for one in (gap.a, gap.b)
    )
    found += [note.after("In both: ") for text, note in a.items() if text in b]
    found += [note.after(f"In {gap.names['a']}: ") for text, note in a.items() if text not in b]
    found += [note.after(f"In {gap.names['b']}: ") for text, note in b.items() if text not in a]
    return found


def feature_title(gap: Gap) -> str:
    if gap.of_loss:
        return f"Importance, as the rise in {scale_of(gap).title}"
    return f"Mean {'effect' if gap.has_parts else 'size of the effect'} on {measure(gap)}"


def feature_sizes(gap: Gap, most: int) -> Array:
    """Give ``(features, 5)``: the size in a and in b, their difference, and its interval."""
    top = gap.leading.head(most)
    if not gap.of_loss:
        return np.asarray(scale_of(gap).size(top[gap.overall.index]))
    terms = []
    for run, rows, loss, design in zip(
        (gap.a, gap.b), gap.rows, gap.totals, gap.designs, strict=True
    ):
        values = run.values[:, [run.position(name) for name in top.index]][rows]
        terms.append(scale_of(gap).rise_terms(loss, values, design.weights))
    return gap.means(*terms)


def feature_table(gap: Gap, most: int = _SHOWN) -> pd.DataFrame:
    top = gap.leading.head(most)
    texts = numbers(feature_sizes(gap, most).ravel())
    rows = np.array(texts, dtype=object).reshape(-1, 5)
    lines = [[*means, f"{low} to {high}"] for *means, low, high in rows]
    a, b = gap.names.values()
    difference = "b - a" if (a, b) == ("a", "b") else "difference"
    table = pd.DataFrame(lines, top.index.rename(None), [a, b, difference, "95% interval"])
    if top.share_of_gap.notna().any():
        table["share of gap"] = top.share_of_gap.map("{:z.0%}".format)
    return table


def findings(gap: Gap) -> list[str]:
    lines = [verdict(gap), *carriers(gap)]
    if gap.rests_on_few_rows:
        labels = [
            cell_text((gap.a, gap.b)[side].data.index[gap.rows[side][place]])
            + ("" if gap.paired else f" of {gap.names['ab'[side]]}")
            for side, place in gap.deciding
        ]
        lines += [deciding(gap), f"Look at {'rows' if labels[1:] else 'row'} {listed(labels)}."]
    return [*lines, *broken(gap)]


def broken(gap: Gap) -> list[str]:
    """Two groups that were chosen from one table differ by design, so nothing is said of them."""
    if gap.what == "prediction" and gap.a.run.selected_from and gap.b.run.selected_from:
        return []
    return [f"In {gap.names['b']}, {sentence}" for sentence in gap.broken.values()]


def printout(gap: Gap) -> Printout:
    has_other_scale = scale_of(gap).is_root and gap.leading.share_of_gap.notna().any()
    shares = "; shares are of the gap in mean loss, before its root" if has_other_scale else ""
    regions = gap.regions.itertuples() if gap.paired else []
    return [
        heading(gap),
        *findings(gap),
        "",
        f"{feature_title(gap)}{shares}:",
        feature_table(gap),
        f"... and {len(gap.table) - _SHOWN:,} more features" if len(gap.table) > _SHOWN else None,
        *(f"{region_sentence(gap, region)}." for region in regions),
        *(f"Note: {note.shown()}" for note in notes(gap)),
    ]


def winners_table(gap: Gap) -> pd.DataFrame:
    """Give the table of `Comparison.regions`."""
    table = gap.regions.drop(columns="in_short")
    table["sentence"] = [region_sentence(gap, line) for line in gap.regions.itertuples()]
    winner = table.pop("higher").map({"a": "b", "b": "a"})
    table.insert(0, "winner", winner if gap.of_loss else None)
    return table
