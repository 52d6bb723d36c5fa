"""What the report of a comparison shows, as plain data for its template."""

from dataclasses import replace
from typing import Any

import numpy as np

from cliqueml._answers.comparison import gap_words
from cliqueml._answers.comparison.gap import Gap
from cliqueml._answers.formatting import cell_text, value_text, with_unit
from cliqueml._answers.output_scale import prediction_scale
from cliqueml._answers.reasons.one_row import row_outcome, with_value
from cliqueml._answers.summary.means import ranking_of
from cliqueml._present.report import cautions, charts, opening, terms
from cliqueml._present.report.formats import Format
from cliqueml._present.report.sections import MOST_FEATURES
from cliqueml._result.result import Result

_SHOWN_FEATURES = 3


def fields(gap: Gap, include_rows: bool) -> dict[str, Any]:
    gap = _with_names(gap)
    scale = gap_words.scale_of(gap)
    notes = gap_words.notes(gap)
    regions = gap.regions.itertuples() if gap.paired else []
    has_deciding = gap.deciding_share > 0
    return {
        "target": opening.target_name(gap.a),
        "gap": gap,
        "measure": scale,
        "heading": gap_words.heading(gap),
        "verdict": gap_words.verdict(gap),
        "broken": gap_words.broken(gap),
        "carriers": gap_words.carriers(gap),
        "totals": _two_bars(gap, gap.overall),
        "feature_title": gap_words.feature_title(gap),
        **_features(gap),
        "deciding": gap_words.deciding(gap) if has_deciding else None,
        "rows": _deciding_rows(gap) if include_rows else None,
        "regions": [
            (gap_words.region_sentence(gap, one), one, _two_bars(gap, one)) for one in regions
        ],
        "cautions": _cautions(gap) + cautions.plain(n for n in notes if n.kind == "other_targets"),
        "notes": notes,
        "terms": terms.of_comparison(gap, include_rows and has_deciding),
    }


def _with_names(gap: Gap) -> Gap:
    """Without names, call the runs by their models or files, or else by their order."""
    if list(gap.names.values()) != ["a", "b"]:
        return gap
    runs = (gap.a, gap.b)
    names = [run.run.model if gap.paired else run.run.source for run in runs]
    if names[0] == names[1] or None in names:
        names = [f"the {order} {'model' if gap.paired else 'set'}" for order in ("first", "second")]
        gap = replace(gap, has_phrases=True)
    return replace(gap, names=dict(zip("ab", map(str, names), strict=True)))


def _cautions(gap: Gap) -> list[str]:
    own = [cautions.plain(run.notes) for run in (gap.a, gap.b)]
    shared = [text for text in own[0] if text in own[1]]
    sides = zip(gap.names.values(), own, strict=True)
    return shared + [
        f"For {name}: {text}" for name, texts in sides for text in texts if text not in shared
    ]


def _two_bars(gap: Gap, totals: Any) -> list[dict[str, Any]]:
    both = np.array([totals.a, totals.b])
    texts = gap_words.total_texts(gap, both)
    return charts.bars(list(gap.names.values()), gap_words.scale_of(gap).size(both), texts)


def _features(gap: Gap) -> dict[str, Any]:
    """Parts of the gap are drawn as such, and otherwise the sizes in a and in b."""
    names = [gap.a.title(gap.a.position(name)) for name in gap.leading.index[:MOST_FEATURES]]
    sizes = gap_words.feature_sizes(gap, MOST_FEATURES)
    scale = gap_words.scale_of(gap)
    lines = list(zip(names, sizes, strict=True))
    totals = []
    if gap.has_parts:
        rests = {"Remainder": gap_words.remainder(gap), "The whole gap": gap.overall}
        totals = [(name, scale.size(line.to_numpy())) for name, line in rests.items()]
    drawn = np.array([line for _, line in lines + totals])[
        :, slice(2, 5) if gap.has_parts else slice(2)
    ]
    write = Format.of_sizes(drawn, scale.unit)
    return {
        "features": lines,
        "sums": totals,
        "scale": charts.Strip(drawn),
        "write": write,
        "bare": replace(write, unit=""),
    }


def _deciding_rows(gap: Gap) -> dict[str, Any]:
    """Give each deciding row's label, its leading features, its truth and its prediction."""
    runs = (gap.a, gap.b)
    names = list(gap.names.values())
    features = ranking_of(gap.a).index[:_SHOWN_FEATURES]
    lines = []
    for side, place in gap.deciding:
        run = runs[side]
        i = gap.rows[side][place]
        own = [_outcome(one, i) for one in runs] if gap.paired else [_outcome(run, i), names[side]]
        cells = [with_value(run, run.position(name), i) for name in features]
        lines.append((cell_text(run.data.index[i]), cells, [_truth(run, i), *own]))
    columns = names if gap.paired else ["Predicted", "From"]
    a, b = ("nothing" if run.effects is None else prediction_scale(run).name() for run in runs)
    shown = a if a == b else f"{a} for {names[0]}, and {b} for {names[1]}"
    return {"columns": ["The truth", *columns], "lines": lines, "shown": shown}


def _outcome(run: Result, i: int) -> str:
    return (
        "not saved"
        if run.effects is None
        else prediction_scale(run).text(run.followed_prediction[i])
    )


def _truth(run: Result, i: int) -> str:
    truth = None if run.effects is None else row_outcome(run, i)["truth"]
    if truth is None:
        return "unknown"
    lead = ""
    if isinstance(truth, tuple):
        truth, has_event = truth
        lead = "event at " if has_event else "no event by "
    elif run.task.categorical:
        return cell_text(truth)
    return lead + with_unit(value_text(truth), prediction_scale(run).level_unit)
