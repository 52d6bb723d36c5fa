"""What pushed each row one way, in sentences. Text is built a column at a time, in Arrow."""

from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from cliqueml._answers.formatting import VALUE_DIGITS, number, value_text
from cliqueml._answers.output_scale import OutputScale, effect_scale, prediction_scale
from cliqueml._answers.shapley.parts import parts_of
from cliqueml._data.column import column_from_series, look_like_years
from cliqueml._messages import check_choice, check_integer
from cliqueml._result.mean_curves import cells_of
from cliqueml._result.result import Result
from cliqueml._typing import Array

#: An effect this small beside the row's largest is what rounding leaves of zero.
_ROUNDING = 1e-12
_NAMED_COLUMNS = 4
_AGAINST = {
    "conditional": "those of similar rows",
    "uniform": "values across its range",
    "custom": "the values of its grid",
}


def reasons(result: Result, k: int, direction: str) -> pd.DataFrame:
    k = check_integer("k", k, 1)
    sign = 1 if check_choice("direction", direction, ["up", "down"]) == "up" else -1
    result = result.in_sets
    effects = result.matrix("effects")
    sizes = effects if result.shapley is None else parts_of(result)
    rows, ranks, features = _leading(sign * sizes, k)
    values = np.empty(len(rows), dtype=object)
    order = np.argsort(features.astype(np.int32), kind="stable")
    subjects = [pa.array([], pa.string())]
    is_compared = np.zeros(len(rows), dtype=bool)
    for lines in np.split(order, np.flatnonzero(np.diff(features[order])) + 1) if len(rows) else []:
        typical = _typical(result, features[lines[0]])
        values[lines], subject = _subjects(result, features[lines[0]], rows[lines], typical)
        is_compared[lines] = typical is not None
        subjects.append(subject)
    places = np.empty_like(order)
    places[order] = np.arange(len(order))
    outcomes = _outcomes(result, sizes[rows, features], result.followed[rows])
    ends = pc.if_else(is_compared, ".", f", compared with {_against(result)}.")
    sentences = _joined(pa.concat_arrays(subjects).take(places), ", which ", outcomes, ends)
    table = pd.DataFrame(
        {
            "row": result.data.index.to_flat_index().take(rows),
            "rank": ranks + 1,
            "feature": result.names.take(features),
            "value": pd.Series(values, dtype=object),
            "effect": effects[rows, features],
            **({} if result.shapley is None else {"shapley": result.shapley[rows, features]}),
            "sentence": sentences.to_pandas(),
        }
    )
    return table if result.firm is None else table.assign(firm=result.firm[rows, features])


def _leading(moves: Array, k: int) -> tuple[Array, Array, Array]:
    """Give the row, rank and feature of each row's largest moves above zero. They are overwritten."""
    moves = np.ascontiguousarray(moves)
    everyone = np.arange(len(moves))
    least = _ROUNDING * np.maximum(moves.max(axis=1), -moves.min(axis=1))
    features = np.zeros((len(moves), min(k, moves.shape[1])), dtype=np.intp)
    counts = np.zeros(features.shape, dtype=bool)
    for rank in range(features.shape[1]):
        features[:, rank] = best = moves.argmax(axis=1)
        counts[:, rank] = moves[everyone, best] > least
        moves[everyone, best] = -np.inf
    rows, ranks = np.nonzero(counts)
    return rows, ranks, features[counts]


def _against(result: Result) -> str:
    if result.are_pairs:
        return "what the two would do apart"
    return _AGAINST.get(result.run.grid if result.shapley is None else "", "typical values")


def _typical(result: Result, f: int) -> str | None:
    """Write the reference's median or commonest level, if the grid stands for the reference."""
    curves = result.curves
    if curves is None or result.run.grid in _AGAINST or len(result.columns[result.names[f]]) > 1:
        return None
    values, weights = curves.values[f], curves.weights[curves.slots[f]]
    place = int(weights.argmax())
    if values.kind != "level" and weights[values.missing].sum() < weights.sum() / 2:
        known = np.flatnonzero(~values.missing)
        known = known[np.argsort(values.keys[known], kind="stable")]
        place = known[np.searchsorted(weights[known].cumsum(), weights[known].sum() / 2)]
    return value_text(cells_of(values)[place], values.kind == "level")


def _subjects(result: Result, f: int, rows: Array, typical: str | None) -> tuple[Any, pa.Array]:
    """Give a feature's values in these rows, and the words that state them."""
    names = result.columns[result.names[f]]
    columns = [result.series(name).iloc[rows] for name in names]
    cells = [column.to_numpy(dtype=object) for column in columns]
    texts = [_texts(column) for column in columns[:_NAMED_COLUMNS]]
    if len(names) == 1:
        usual = f" (typically {typical})" if typical else ""
        beside = pc.if_else(pc.equal(texts[0], typical or ""), "", usual)
        return cells[0], _joined(f"{result.title(f)} is ", texts[0], beside)
    values = np.fromiter(zip(*cells, strict=True), dtype=object, count=len(rows))
    parts = [_joined(f"{name} ", text) for name, text in zip(names, texts, strict=False)]
    end = ", …)" if len(names) > _NAMED_COLUMNS else ")"
    if result.is_set(f):
        others = pc.binary_join_element_wise(*parts[1:], ", ")
        return values, _joined(f"{names[0]} is ", texts[0], " (with ", others, end)
    listed = pc.binary_join_element_wise(*parts, ", ")
    return values, _joined(f"{result.title(f)} is (", listed, end)


def _texts(series: pd.Series) -> pa.Array:
    """Write cells. Whole numbers are exact, and others have six digits."""
    column = column_from_series(series, series.name)
    if column.kind == "number":
        x = column.floats()
        with np.errstate(invalid="ignore"):
            x = np.where(x % 1 == 0, x, _rounded(x, VALUE_DIGITS)) + 0.0
        if ((np.abs(x) < 1e6) & ((np.abs(x) > 1e-6) | (x == 0)) | column.missing).all():
            plain = pa.array(x, from_pandas=True).cast(pa.string()).fill_null("missing")
            if look_like_years(x) or not (np.abs(x) >= 1000).any():
                return plain
            return pc.replace_substring_regex(plain, r"^(-?\d+)(\d{3})(\.|$)", r"\1,\2\3")
        series = series if series.dtype.kind in "iu" else pd.Series(x)
    codes, distinct = pd.factorize(series, use_na_sentinel=False)
    are_levels = column.kind == "level"
    texts = [value_text(cell, are_levels) for cell in distinct.tolist()]
    return pa.array(texts).take(codes)


def _rounded(x: Array, digits: int) -> Array:
    sizes = np.where(np.isfinite(x) & (x != 0), np.abs(x), 1)
    decimals = np.clip(digits - 1 - np.floor(np.log10(sizes)), 0, 300)
    return np.asarray(np.rint(x * 10**decimals) / 10**decimals)


def _outcomes(result: Result, effects: Array, outputs: Array) -> pa.Array:
    """Say what each effect does. One in logarithms reads better as a percentage."""
    scale = effect_scale(result) if result.shapley is None else prediction_scale(result)
    digits = 2 if scale.in_points else 3
    is_ratio = scale.link == "log-odds" or (scale.link == "log" and result.against is None)
    sizes = np.abs(100 * np.expm1(np.minimum(effects, 500)) if is_ratio else effects)
    if is_ratio:
        sizes = np.where(effects < 0, np.minimum(sizes, 99.9), sizes)  # No fall takes it all.
        scale = OutputScale(result, "odds" if scale.link == "log-odds" else None)
    codes, distinct = pd.factorize(_rounded(sizes, digits))
    amounts = [f"{number(one)}%" if is_ratio else scale.amount(one) for one in distinct]
    verb = "lowers" if (effects < 0).any() else "raises"
    classes, followed = pd.factorize(outputs)
    leads = pa.array([f"{verb} {scale.name(k)} by " for k in followed], pa.string()).take(classes)
    return _joined(leads, pa.array(amounts, pa.string()).take(codes))


def _joined(*parts: Any) -> pa.Array:
    return pc.binary_join_element_wise(*parts, "")
