"""The rows that the report's script draws: which they are, their features and their outcomes."""

from collections import defaultdict
from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np
import pandas as pd

from cliqueml._answers.directions.directions import by_output, own_curve
from cliqueml._answers.errors.errors import Failure
from cliqueml._answers.formatting import affixes, capitalised, cell_text
from cliqueml._answers.output_scale import effect_scale, prediction_scale
from cliqueml._answers.regions.search import regions_of
from cliqueml._answers.shapley.parts import parts_of, rest_name, typical_and_rest
from cliqueml._answers.summary import words
from cliqueml._answers.summary.loss_words import measure_of, own_losses
from cliqueml._answers.summary.means import ranking_of, weighted_median
from cliqueml._data.column import is_identifier
from cliqueml._data.table import random_sample
from cliqueml._present.report import sections
from cliqueml._present.report.variables import LONGEST_TEXT, of_cells, of_levels, of_sizes, packed
from cliqueml._question.question import leading_class
from cliqueml._question.tasks import ANOMALY, SURVIVAL
from cliqueml._result.result import Result
from cliqueml._typing import Array

#: Together these keep the file under about 9 MB, and the page quick.
_MOST_ROWS = 20_000
_MOST_BYTES = 8_200_000
_MOST_COLUMNS = 300
_MOST_TARGETS = 10
_WORST = 12
_EXTREMES = 6


def row_data(result: Result, failures: Sequence[Failure], side: int | None) -> dict[str, Any]:
    names = list(ranking_of(result).index) if side else sections.leading_names(result)
    shown = [(result, name) for name in names]
    needed = [result.columns[name][0] for name in names]
    if pairs := result.pairs:
        shown += [(pairs, name) for part in sections.pair_names(pairs) for name in part]
    needed += [own[0] for own in (pairs or result).members.values()]
    others = result.rule_names[: max(0, _MOST_COLUMNS - len(names))]
    columns = list(dict.fromkeys([*needed, *others]))
    answers = (result.values, result.effects, result.stderr, result.firm, result.shapley)
    n_answers = sum(one is not None for one in answers) * len(shown)
    rows, n_sampled = _choose_rows(result, columns, n_answers)
    places = np.searchsorted(result.scored, rows)

    named = _named_levels(result, failures)
    variables = [of_cells(name, _cells(result, name, rows), named=named[name]) for name in columns]
    index = result.data.index[rows]
    if isinstance(index, pd.DatetimeIndex | pd.PeriodIndex):
        variables.append(of_cells(index.name or "The date", index.to_series()))
    for failure in failures:
        levels = [failure.slice.rule.in_short, "Elsewhere"]
        variables.append(
            of_levels(f"High error: {levels[0]}", levels, ~failure.slice.inside[places])
        )

    features = [_feature(owner, name, rows, columns) for owner, name in shown]
    for region in regions_of(result):
        if region.feature in names:
            sides = of_levels("Region", [region.rule.in_short, "Elsewhere"], ~region.inside[places])
            features[names.index(region.feature)]["region"] = sides

    weights = result.design.weights[rows]
    is_positions = index.dtype.kind in "iu" and np.array_equal(index, rows)
    return {
        "n": len(rows),
        "nSampled": n_sampled,
        "nSingles": len(names),
        "nWorst": _WORST,
        "nExtremes": _EXTREMES,
        "hasExtremes": _has_extremes(result),
        "isRoot": measure_of(result.run).is_root,
        "positions": packed(rows),
        "weights": None if (weights == 1).all() else packed(weights, "<f4"),
        "lines": None if result.lines is None else packed(result.lines[rows]),
        "labels": None if is_positions else [cell_text(label)[:LONGEST_TEXT] for label in index],
        "variables": variables,
        "features": features,
        "side": side,
        "errorUnit": affixes(measure_of(result.run).unit),
        "takenAway": words.taken_away(result),
        "isAnomaly": result.task is ANOMALY,
        "isSelection": result.run.selected_from is not None,
        "isPooled": result.task is not SURVIVAL and pd.DataFrame(result.target).shape[1] > 1,
        "truth": _truth(result, rows),
        **_outcomes(result, rows),
        "waterfall": None if result.shapley is None else _waterfall(result, names, rows),
    }


def _waterfall(result: Result, names: list[Any], rows: Array) -> dict[str, Any]:
    """Give each row's start, the parts of the features that are shown, and what else adds to them."""
    scale = prediction_scale(result)
    parts = scale.factor * parts_of(result, rows)
    shown = [result.position(name) for name in names]
    typical, rest = scale.factor * np.array(typical_and_rest(result, rows))
    return {
        "typical": packed(typical),
        "parts": [packed(parts[:, f], "<f4") for f in shown],
        "nHidden": parts.shape[1] - len(shown),
        "hidden": packed(np.delete(parts, shown, axis=1).sum(axis=1), "<f4"),
        "restName": (name := rest_name(result)) and capitalised(name),
        "rest": packed(rest, "<f4"),
        "unit": affixes(scale.unit),
    }


def _cells(result: Result, name: Hashable, rows: Array) -> pd.Series:
    """Give a column's cells. Those of an identifier are left out, unless it moves some prediction."""
    own = [f for f, columns in enumerate(result.columns.values()) if name in columns]
    matters = np.nan_to_num(result.values[:, own]).any()
    if not matters and is_identifier(result.column(name, rows)):
        return pd.Series(["not stored"] * len(rows))
    return result.series(name).iloc[rows]


def _choose_rows(result: Result, columns: list[Any], n_answers: int) -> tuple[Array, int]:
    """Give all rows if they fit; else a sample, and after it the worst and most extreme rows that it lacks."""
    scored = result.scored
    probe = result.data.iloc[scored[:: max(1, len(scored) // 200)]]
    objects = [probe[name] for name in columns if probe[name].dtype.kind == "O"]
    texts = [probe.index, *(one for one in objects if one.nunique() > len(probe) / 2)]
    text_bytes = sum(
        np.mean([len(ascii(str(one)[:LONGEST_TEXT])) + 2 for one in part]) for part in texts
    )
    row_bytes = (8 * len(columns) + 4 * n_answers + 48) * 4 / 3 + text_bytes
    most = min(_MOST_ROWS, int(_MOST_BYTES / row_bytes))
    if len(scored) <= most:
        return scored, len(scored)
    sample = random_sample((result.pairs or result).scored, most)  # Pairs may have fewer rows.
    badness = result.followed_prediction if result.task is ANOMALY else result.baseline_loss
    counted = result.weighted_rows
    worst = counted[np.argsort(-badness[counted], kind="stable")[:_WORST]]
    if _has_extremes(result):
        ranked = counted[np.argsort(result.followed_prediction[counted], kind="stable")]
        worst = np.concatenate([worst, ranked[:_EXTREMES], ranked[-_EXTREMES:]])
    return np.append(sample, np.setdiff1d(worst, sample)), len(sample)


def _has_extremes(result: Result) -> bool:
    """Predictions can be ranked if all are of one output. A detector's highest are its worst."""
    is_one_output = result.predictions is not None and result.run.output is not None
    return is_one_output and result.task is not ANOMALY


def _named_levels(result: Result, failures: Sequence[Failure]) -> dict[Hashable, list[Any]]:
    """Give each column's levels that a direction or a rule names."""
    named: dict[Hashable, list[Any]] = defaultdict(list)
    for name in sections.leading_names(result) if result.effects is not None else []:
        f = result.position(name)
        if not result.are_pairs and result.first_column(f, result.scored[:1]).kind == "level":
            for one in by_output(result, f, result.scored).values():
                named[result.columns[name][0]] += [one.best, one.start, one.end]
    for rule in [one.rule for one in regions_of(result)] + [one.slice.rule for one in failures]:
        for condition in rule.conditions:
            named[condition.column] += condition.levels
    return named


def _feature(owner: Result, name: Any, rows: Array, columns: list[Any]) -> dict[str, Any]:
    """Give a feature's or a pair's answers in the reader's units."""
    f = owner.position(name)
    members = [owner.members[one] for one in name] if owner.are_pairs else [owner.columns[name]]
    measure = measure_of(owner.run)
    losses = own_losses(owner, rows)
    values = owner.values[rows, f]
    found: dict[str, Any] = {
        "name": owner.title(f),
        "place": f,
        "variables": [columns.index(own[0]) for own in members],
        "isGroup": any(len(own) > 1 for own in members) and not owner.is_set(f),
        "values": packed(measure.rise(losses, values), "<f4"),
    }
    if owner.stderr is not None:
        found["stderr"] = packed(measure.rise(losses + values, owner.stderr[rows, f]), "<f4")
    if owner.firm is not None:
        found["firm"] = packed(owner.firm[rows, f])
    if owner.effects is not None:
        scale = effect_scale(owner)
        found["effects"] = packed(scale.factor * owner.effects[rows, f], "<f4")
        found["unit"] = affixes(scale.unit)
        found["output"] = scale.name()
        found["curve"] = _curve(owner, f, scale.factor)
    return found


def _curve(result: Result, f: int, factor: int) -> list[list[float]] | None:
    """Give the points of the model's mean curve, with dates in milliseconds."""
    trend = own_curve(result, f)
    if trend is None or trend.values.keys.dtype.kind == "m":
        return None
    x = trend.values.floats() * (1000 if trend.values.kind == "date" else 1)
    return [[x[k], float(f"{factor * trend.heights[k]:.4g}")] for k in trend.order]


def _truth(result: Result, rows: Array) -> list[dict[str, Any]]:
    """Give the target's columns: for survival, the time and the outcome."""
    if result.target is None:
        return []
    unit = result.run.unit
    if result.task is SURVIVAL:
        time, event = result.outcomes[rows].T
        unit = prediction_scale(result).unit
        outcome = of_levels("The outcome", ["no event yet", "the event"], event)
        return [of_cells("The time followed", pd.Series(time), unit), outcome]
    target = result.target
    parts = [(target.name, target)] if isinstance(target, pd.Series) else list(target.items())
    if len(parts) > 1 and result.effects is not None:  # Only those that the story is about.
        parts = [parts[k] for k in (result.followed[0], result.against) if k is not None]
    found = []
    for name, series in parts[:_MOST_TARGETS]:
        series = series.astype("category") if result.task.has_classes else series
        found.append(of_cells("The target" if name is None else name, series.iloc[rows], unit))
    return found


def _outcomes(result: Result, rows: Array) -> dict[str, Any]:
    """Give the error, the prediction, and what else a row's story tells."""
    found: dict[str, Any] = {}
    if result.run.labelled:
        measure = measure_of(result.run)
        found["error"] = of_sizes(
            "The error", measure.size(result.baseline_loss[rows]), measure.unit
        )
    if result.predictions is None:
        return found
    scale = prediction_scale(result)
    predictions = scale.factor * result.followed_prediction
    title = "The anomaly score" if result.task is ANOMALY else "The prediction"
    found["prediction"] = of_sizes(title, predictions[rows], scale.level_unit)
    outputs, codes = np.unique(result.followed[rows], return_inverse=True)
    found["output"] = of_levels("", [scale.name(k) for k in outputs], codes)
    found["typical"] = [_median(result, predictions, result.followed == k) for k in outputs]
    if result.task is SURVIVAL:
        middle = len(result.run.outputs) // 2
        time = scale.text(result.run.outputs[middle])
        risks = 100 * (1 - result.predictions[:, middle])
        risk = of_sizes(f"The risk of the event by {time}", risks[rows], "%")
        found["risk"] = risk | {"typical": _median(result, risks, result.fold >= 0)}
    elif result.task.has_classes:
        labels = [cell_text(label) for label in result.run.outputs]
        likeliest = leading_class(result.predictions[rows])
        found["likeliest"] = of_levels("The likeliest class", labels, likeliest)
        found["byClass"] = result.run.output is None and result.target is not None
    elif not result.task.categorical and not np.isnan(result.followed_truth).any():
        found["misses"] = packed((predictions - result.followed_truth)[rows], "<f4")
    return found


def _median(result: Result, values: Array, among: Array) -> float:
    return weighted_median(result, values, result.scored[among[result.scored]])
