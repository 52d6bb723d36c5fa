"""The rows that the report's script draws: which they are, their features and their outcomes."""

from collections import defaultdict
from collections.abc import Hashable
from typing import Any

import numpy as np
import pandas as pd

from cliqueml._data.column import is_identifier
from cliqueml._method.question import leading_class
from cliqueml._method.tasks import ANOMALY, SURVIVAL
from cliqueml._report import charts, sections
from cliqueml._report.variables import LONGEST_TEXT, of_cells, of_levels, of_sizes, packed
from cliqueml._result import pushes, words
from cliqueml._result.contents import Contents
from cliqueml._result.directions import by_output, own_curve
from cliqueml._result.errors import Failure
from cliqueml._result.figures import affixes, cell_text
from cliqueml._result.sizes import measure_of, own_losses
from cliqueml._typing import Array

#: Together these keep the file under about 9 MB, and the page quick.
_MOST_ROWS = 20_000
_MOST_BYTES = 8_200_000
_MOST_COLUMNS = 300
_MOST_TARGETS = 10
_WORST = 12


def row_data(contents: Contents, failures: list[Failure], side: int | None) -> dict[str, Any]:
    names = list(contents.ranking.index) if side else sections.leading_names(contents)
    shown = [(contents, name) for name in names]
    needed = [contents.columns[name][0] for name in names]
    if pairs := contents.pairs:
        shown += [(pairs, name) for part in sections.pair_names(pairs) for name in part]
    needed += [own[0] for own in (pairs or contents).members.values()]
    others = contents.rule_names[: max(0, _MOST_COLUMNS - len(names))]
    columns = list(dict.fromkeys([*needed, *others]))
    answers = (contents.values, contents.effects, contents.stderr, contents.firm)
    n_answers = sum(one is not None for one in answers) * len(shown)
    rows, n_sampled = _choose_rows(contents, columns, n_answers)
    places = np.searchsorted(contents.scored, rows)

    named = _named_levels(contents, failures)
    variables = [
        of_cells(name, _cells(contents, name, rows), named=named[name]) for name in columns
    ]
    index = contents.data.index[rows]
    if isinstance(index, pd.DatetimeIndex | pd.PeriodIndex):
        variables.append(of_cells(index.name or "The date", index.to_series()))
    for failure in failures:
        levels = [str(failure.slice.rule), "Elsewhere"]
        variables.append(
            of_levels(f"High error: {levels[0]}", levels, ~failure.slice.inside[places])
        )

    features = [_feature(owner, name, rows, columns) for owner, name in shown]
    for region in contents.regions():
        if region.feature in names:
            sides = of_levels("Region", [str(region.rule), "Elsewhere"], ~region.inside[places])
            features[names.index(region.feature)]["region"] = sides

    weights = contents.design.weights[rows]
    is_positions = index.dtype.kind in "iu" and np.array_equal(index, rows)
    return {
        "n": len(rows),
        "nSampled": n_sampled,
        "nSingles": len(names),
        "nWorst": _WORST,
        "positions": packed(rows),
        "weights": None if (weights == 1).all() else packed(weights, "<f4"),
        "lines": None if contents.lines is None else packed(contents.lines[rows]),
        "labels": None if is_positions else [cell_text(label)[:LONGEST_TEXT] for label in index],
        "variables": variables,
        "features": features,
        "side": side,
        "errorUnit": affixes(measure_of(contents.settings).unit),
        "takenAway": words.taken_away(contents),
        "isAnomaly": contents.task is ANOMALY,
        "isSelection": "selected_from" in contents.settings,
        "isPooled": contents.task is not SURVIVAL and pd.DataFrame(contents.target).shape[1] > 1,
        "truth": _truth(contents, rows),
        **_outcomes(contents, rows),
    }


def _cells(contents: Contents, name: Hashable, rows: Array) -> pd.Series:
    """Give a column's cells. Those of an identifier are left out, unless it moves some prediction."""
    own = [f for f, columns in enumerate(contents.columns.values()) if name in columns]
    matters = np.nan_to_num(contents.values[:, own]).any()
    if not matters and is_identifier(contents.column(name, rows)):
        return pd.Series(["not stored"] * len(rows))
    return contents.variable(name, "report").iloc[rows]


def _choose_rows(contents: Contents, columns: list[Any], n_answers: int) -> tuple[Array, int]:
    """Give all rows if they fit; else a sample, and after it the worst rows that it lacks."""
    scored = contents.scored
    probe = contents.data.iloc[scored[:: max(1, len(scored) // 200)]]
    objects = [probe[name] for name in columns if probe[name].dtype.kind == "O"]
    texts = [probe.index, *(one for one in objects if one.nunique() > len(probe) / 2)]
    text_bytes = sum(
        np.mean([len(ascii(str(one)[:LONGEST_TEXT])) + 2 for one in part]) for part in texts
    )
    row_bytes = (8 * len(columns) + 4 * n_answers + 48) * 4 / 3 + text_bytes
    most = min(_MOST_ROWS, int(_MOST_BYTES / row_bytes))
    if len(scored) <= most:
        return scored, len(scored)
    sample = np.sort(np.random.default_rng(0).choice(scored, most, replace=False))
    badness = contents.followed_prediction if contents.task is ANOMALY else contents.baseline_loss
    counted = contents.weighted_rows
    worst = counted[np.argsort(-badness[counted], kind="stable")[:_WORST]]
    return np.append(sample, np.setdiff1d(worst, sample)), most


def _named_levels(contents: Contents, failures: list[Failure]) -> dict[Hashable, list[Any]]:
    """Give each column's levels that a direction or a rule names."""
    named: dict[Hashable, list[Any]] = defaultdict(list)
    for name in sections.leading_names(contents) if contents.effects is not None else []:
        f = contents.position(name)
        if not contents.are_pairs and contents.first_column(f, contents.scored[:1]).kind == "level":
            for one in by_output(contents, f, contents.scored).values():
                named[contents.columns[name][0]] += [one.best, one.start, one.end]
    for rule in [one.rule for one in contents.regions()] + [one.slice.rule for one in failures]:
        for condition in rule.conditions:
            named[condition.column] += condition.levels
    return named


def _feature(owner: Contents, name: Any, rows: Array, columns: list[Any]) -> dict[str, Any]:
    """Give a feature's or a pair's answers in the reader's units."""
    f = owner.position(name)
    members = [owner.members[one] for one in name] if owner.are_pairs else [owner.columns[name]]
    measure = measure_of(owner.settings)
    losses = own_losses(owner, rows)
    values = owner.values[rows, f]
    found: dict[str, Any] = {
        "name": owner.title(f),
        "place": f,
        "variables": [columns.index(own[0]) for own in members],
        "isGroup": any(len(own) > 1 for own in members),
        "values": packed(measure.rise(losses, values), "<f4"),
    }
    if owner.stderr is not None:
        found["stderr"] = packed(measure.rise(losses + values, owner.stderr[rows, f]), "<f4")
    if owner.firm is not None:
        found["firm"] = packed(owner.firm[rows, f])
    if owner.effects is not None:
        factor, unit = charts.effect_unit(owner)
        found["effects"] = packed(factor * owner.effects[rows, f], "<f4")
        found["unit"] = affixes(unit)
        found["output"] = pushes.output_name(owner)
        found["curve"] = _curve(owner, f, factor)
    return found


def _curve(contents: Contents, f: int, factor: int) -> list[list[float]] | None:
    """Give the points of the model's mean curve, with dates in milliseconds."""
    trend = own_curve(contents, f)
    if trend is None or trend.values.keys.dtype.kind == "m":
        return None
    x = trend.values.floats() * (1000 if trend.values.kind == "date" else 1)
    return [[x[k], float(f"{factor * trend.heights[k]:.4g}")] for k in trend.order]


def _truth(contents: Contents, rows: Array) -> list[dict[str, Any]]:
    """Give the target's columns: for survival, the time and the outcome."""
    if contents.target is None:
        return []
    unit = contents.settings.get("unit", "")
    if contents.task is SURVIVAL:
        time, event = contents.outcomes[rows].T
        unit = pushes.effect_unit(pushes.without_link(contents))
        outcome = of_levels("The outcome", ["no event yet", "the event"], event)
        return [of_cells("The time followed", pd.Series(time), unit), outcome]
    target = contents.target
    parts = [(target.name, target)] if isinstance(target, pd.Series) else list(target.items())
    if len(parts) > 1 and contents.effects is not None:  # Only those that the story is about.
        parts = [parts[k] for k in (contents.followed[0], contents.against) if k is not None]
    found = []
    for name, series in parts[:_MOST_TARGETS]:
        series = series.astype("category") if contents.task.has_classes else series
        found.append(of_cells("The target" if name is None else name, series.iloc[rows], unit))
    return found


def _outcomes(contents: Contents, rows: Array) -> dict[str, Any]:
    """Give the error, the prediction, and what else a row's story tells."""
    found: dict[str, Any] = {}
    if contents.settings["labelled"]:
        measure = measure_of(contents.settings)
        found["error"] = of_sizes(
            "The error", measure.size(contents.baseline_loss[rows]), measure.unit
        )
    if contents.predictions is None:
        return found
    factor, unit = charts.prediction_unit(contents)
    predictions = factor * contents.followed_prediction
    title = "The anomaly score" if contents.task is ANOMALY else "The prediction"
    found["prediction"] = of_sizes(title, predictions[rows], unit)
    outputs, codes = np.unique(contents.followed[rows], return_inverse=True)
    found["output"] = of_levels("", [pushes.prediction_name(contents, k) for k in outputs], codes)
    found["typical"] = [_median(contents, predictions, contents.followed == k) for k in outputs]
    if contents.task is SURVIVAL:
        middle = len(contents.settings["times"]) // 2
        time = pushes.prediction_text(contents, contents.settings["times"][middle])
        risks = 100 * (1 - contents.predictions[:, middle])
        risk = of_sizes(f"The risk of the event by {time}", risks[rows], "%")
        found["risk"] = risk | {"typical": _median(contents, risks, contents.fold >= 0)}
    elif contents.task.has_classes:
        labels = [cell_text(label) for label in contents.settings["outputs"]]
        likeliest = leading_class(contents.predictions[rows])
        found["likeliest"] = of_levels("The likeliest class", labels, likeliest)
        found["byClass"] = contents.settings["output"] is None and contents.target is not None
    elif not contents.task.categorical and not np.isnan(contents.followed_truth).any():
        found["misses"] = packed((predictions - contents.followed_truth)[rows], "<f4")
    return found


def _median(contents: Contents, values: Array, among: Array) -> float:
    return contents.median(values, contents.scored[among[contents.scored]])
