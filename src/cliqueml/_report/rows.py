"""The rows that the report's script draws, as JSON. Numbers travel as base64 arrays."""

import base64
from typing import Any

import numpy as np
import pandas as pd

from cliqueml._data.column import column_from_series
from cliqueml._method.effects import leading_class
from cliqueml._method.tasks import ANOMALY, SURVIVAL
from cliqueml._result import pushes
from cliqueml._result.contents import Contents
from cliqueml._result.directions import own_curve
from cliqueml._result.errors import Failure
from cliqueml._result.figures import cell_text
from cliqueml._result.sizes import measure_of, own_losses
from cliqueml._typing import Array

#: Together these keep the file under about 9 MB, and the page quick.
_MOST_ROWS = 20_000
_MOST_BYTES = 8_200_000
_MOST_FEATURES = 200
_MOST_PAIRS = 15
_MOST_COLUMNS = 300
_LONGEST_TEXT = 200
_WORST = 12


def _packed(values: Array, dtype: str = "<f8") -> dict[str, str]:
    """Use the narrowest type that holds the numbers exactly, or else `dtype`."""
    cast = values.astype("<f8")
    with np.errstate(all="ignore"):
        if np.array_equal(values.astype("u1"), values):
            cast = values.astype("u1")
        elif np.array_equal(values.astype("<f4"), values, equal_nan=True):
            cast = values.astype("<f4")
        elif 1e-30 < np.nanmax(np.abs(values)) < 1e30:
            cast = values.astype(dtype)
    encoded = base64.b64encode(cast.tobytes()).decode()
    return {"type": cast.dtype.name.capitalize(), "bytes": encoded}


def _variable(name: Any, series: pd.Series) -> dict[str, Any]:
    column = column_from_series(series, name)
    if column.kind == "level" or column.keys.dtype.kind == "m":
        codes, levels = pd.factorize(series, sort=True)
        names = [cell_text(level)[:_LONGEST_TEXT] for level in levels]
        return _levels(name, names, np.where(codes < 0, np.nan, codes))
    if column.kind == "date":
        if isinstance(series.dtype, pd.DatetimeTZDtype):  # Show the local time.
            column = column_from_series(series.dt.tz_localize(None), name)
        return {"name": str(name), "kind": "date", "values": _packed(1000 * column.floats())}
    found = {"name": str(name), "kind": "number", "values": _packed(column.floats())}
    if column.keys.dtype == np.float32:
        return found | {"digits": 7}
    is_rounded = column.keys.dtype.kind in "iu" and np.abs(column.floats()).max() > 2**53
    return found | {"digits": 15} if is_rounded else found


def _levels(name: Any, levels: list[str], codes: Array) -> dict[str, Any]:
    return {"name": str(name), "kind": "level", "levels": levels, "values": _packed(codes)}


def _choose_rows(contents: Contents, columns: list[Any], n_answers: int) -> tuple[Array, int]:
    """Give all rows if they fit; else a sample, and after it the worst rows that it lacks."""
    scored = contents.scored
    probe = contents.data.iloc[scored[:: max(1, len(scored) // 200)]]
    objects = [probe[name] for name in columns if probe[name].dtype.kind == "O"]
    texts = [probe.index, *(one for one in objects if one.nunique() > len(probe) / 2)]
    text_bytes = sum(
        np.mean([len(ascii(str(one)[:_LONGEST_TEXT])) + 2 for one in part]) for part in texts
    )
    row_bytes = (8 * len(columns) + 4 * n_answers + 48) * 4 / 3 + text_bytes
    most = min(_MOST_ROWS, int(_MOST_BYTES / row_bytes))
    if len(scored) <= most:
        return scored, len(scored)
    sample = np.sort(np.random.default_rng(0).choice(scored, most, replace=False))
    badness = contents.followed_prediction if contents.task is ANOMALY else contents.baseline_loss
    worst = scored[np.argsort(-badness[scored], kind="stable")[:_WORST]]
    return np.append(sample, np.setdiff1d(worst, sample)), most


def row_data(contents: Contents, failures: list[Failure], side: int | None) -> dict[str, Any]:
    names = list(contents.ranking.index[: None if side else _MOST_FEATURES])
    pairs = contents.pairs
    pair_names = [] if pairs is None else list(pairs.ranking.index[:_MOST_PAIRS])
    needed = [contents.columns[name][0] for name in names]
    needed += [own[0] for own in (contents if pairs is None else pairs).members.values()]
    others = contents.table.names[: max(0, _MOST_COLUMNS - len(names))]
    columns = list(dict.fromkeys([*needed, *others]))
    per_feature = 1 + (contents.effects is not None) + (contents.stderr is not None)
    per_feature += contents.firm is not None
    rows, n_sampled = _choose_rows(contents, columns, per_feature * (len(names) + len(pair_names)))
    places = np.searchsorted(contents.scored, rows)
    variables = [_variable(name, contents.variable(name, "report").iloc[rows]) for name in columns]
    outcome = _outcome(contents, rows, variables)
    for failure in failures:
        levels = [str(failure.slice.rule), "Elsewhere"]
        variables.append(_levels(f"High error: {levels[0]}", levels, ~failure.slice.inside[places]))
    regions = {region.feature: region for region in contents.regions()}
    measure = measure_of(contents.settings)
    losses = own_losses(contents, rows)

    def feature(owner: Contents, name: Any) -> dict[str, Any]:
        f = owner.position(name)
        members = [owner.members[one] for one in name] if owner.are_pairs else [owner.columns[name]]
        region = regions.get(name) if owner is contents else None
        values = owner.values[rows, f]
        packed = {"values": _packed(measure.rise(losses, values), "<f4")}
        if owner.effects is not None:
            packed["effects"] = _packed(owner.effects[rows, f], "<f4")
        if owner.firm is not None:
            packed["firm"] = _packed(owner.firm[rows, f])
        if owner.stderr is not None:
            packed["stderr"] = _packed(measure.rise(losses + values, owner.stderr[rows, f]), "<f4")
        return packed | {
            "name": owner.title(f),
            "curve": _curve(owner, f),
            "place": f,
            "isPair": owner is not contents,
            "variables": [columns.index(own[0]) for own in members],
            "isGroup": any(len(own) > 1 for own in members),
            "output": None if owner.effects is None else pushes.output_name(owner),
            "inPoints": owner.effects is not None and pushes.is_in_points(owner),
            "region": region
            and _levels("Region", [str(region.rule), "Elsewhere"], ~region.inside[places]),
        }

    weights = contents.design.weights[rows]
    index = contents.data.index[rows]
    is_positions = index.dtype.kind in "iu" and np.array_equal(index, rows)
    return {
        "n": len(rows),
        "nSampled": n_sampled,
        "positions": _packed(rows),
        "weights": None if (weights == 1).all() else _packed(weights, "<f4"),
        "lines": None if contents.lines is None else _packed(contents.lines[rows]),
        "labels": None if is_positions else [str(label)[:_LONGEST_TEXT] for label in index],
        "variables": variables,
        "features": [feature(contents, name) for name in names]
        + [feature(pairs, name) for name in pair_names if pairs],
        "side": side,
        "unit": measure.unit,
        "nWorst": _WORST,
        **outcome,
    }


def _curve(contents: Contents, f: int) -> list[list[float]] | None:
    """Give the points of the model's mean curve, with dates in milliseconds."""
    trend = own_curve(contents, f)
    if trend is None or trend.values.keys.dtype.kind == "m":
        return None
    x = trend.values.floats() * (1000 if trend.values.kind == "date" else 1)
    return [[x[k], float(f"{trend.heights[k]:.4g}")] for k in trend.order]


def _outcome(contents: Contents, rows: Array, variables: list[dict[str, Any]]) -> dict[str, Any]:
    """Add the truth, the prediction and the error to `variables`, and give their places."""
    is_survival = contents.task is SURVIVAL and contents.target is not None
    found: dict[str, Any] = {"truth": [], "isSurvival": is_survival}

    def add(variable: dict[str, Any]) -> int:
        variables.append(variable)
        return len(variables) - 1

    if is_survival:
        time, event = contents.outcomes[rows].T
        found["truth"] = [
            add(_variable("Time", pd.Series(time))),
            add(_levels("Outcome", ["censored", "event"], event)),
        ]
    elif contents.target is not None:
        target = contents.target
        parts = (
            [(target.name, target)] if isinstance(target, pd.Series) else list(target.items())[:10]
        )
        for name, series in parts:
            series = series.astype("category") if contents.task.has_classes else series
            truth = _variable("The target" if name is None else name, series.iloc[rows])
            found["truth"].append(add(truth))
    if contents.predictions is not None:
        predictions = pd.Series(contents.followed_prediction[rows])
        found["isAnomaly"] = contents.task is ANOMALY
        title = "The anomaly score" if found["isAnomaly"] else "The prediction"
        found["prediction"] = add(_variable(title, predictions))
        found["inPoints"] = contents.settings["scale"] in ("probability", "label")
        found["output"] = pushes.prediction_name(contents)
        if contents.task.has_classes:
            labels = [cell_text(label) for label in contents.settings["outputs"]]
            likeliest = leading_class(contents.predictions[rows])
            found["chosen"] = add(_levels("The likeliest class", labels, likeliest))
    if contents.settings["labelled"]:
        errors = measure_of(contents.settings).size(contents.baseline_loss[rows])
        found["loss"] = add(_variable("The error", pd.Series(errors)))
    return found
