"""Findings as text: briefly for ``repr``, and in full for the command."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from pathlib import PurePath

import pandas as pd

from cliqueml._answers.errors import errors
from cliqueml._answers.formatting import cell_text, joined
from cliqueml._answers.output_scale import effect_scale
from cliqueml._answers.regions.regions import ONLY_IN_CHANCE, region_headline, region_push
from cliqueml._answers.significance import evidence
from cliqueml._answers.summary import words
from cliqueml._answers.summary.loss_words import size_table
from cliqueml._present.findings import Findings, Verdict
from cliqueml._printout import Printout, as_text
from cliqueml._result.result import Result

_SHOWN = 8
#: The command prints this many findings of each kind. The report and the JSON have more.
_TOLD = 3
_MARKS: dict[Verdict | None, str] = {"yes": "yes", "in doubt": "in doubt"}


def brief(found: Findings) -> Printout:
    result = found.result
    n_more = len(result.names) - _SHOWN
    return [
        f"Explanation: {words.run_sentence(found.whole)}",
        *found.quality,
        *found.unusual_rows[:4],
        *found.leaders,
        words.importance_key(result),
        _direction_key(result),
        _leading_table(found) if len(result.scored) else None,
        f"... and {n_more:,} more features" if n_more > 0 else None,
        *found.ties[:4],
        *found.directions[:3],
        found.firmness,
        _sampling(result),
        *(f"Note: {note}" for note in result.notes),
    ]


def in_full(found: Findings, files: list[str]) -> str:
    """Write a paragraph for each kind of finding, and name the `files` that were written."""
    result = found.result
    table = _leading_table(found)
    if found.tests is not None:
        names = found.summary.index[: len(table)]
        table["significant"] = [_MARKS.get(found.verdicts.get(name), "no") for name in names]
    paragraphs: list[Printout] = [
        [f"Explained {words.run_sentence(found.whole)}.", *found.quality],
        _under(found.unusual_rows[:1], found.unusual_rows[1:]),
        [*found.leaders, words.importance_key(result), table, *_significance(found)],
        _under(found.ties[:1], found.ties[1:3]),
        _under(["Which way they push:"], filter(None, found.directions[:_TOLD])),
        _regions(found),
        _under(["What works together:"], _pairs(found)),
        _under(["Where the model fails:"], islice(_failures(found), _TOLD)),
        [_sampling(result), *(f"Note: {note.shown()}" for note in result.notes)],
        [_written(files)] if files else [],
    ]
    with pd.option_context("display.max_colwidth", None):
        return "\n\n".join(filter(None, map(as_text, paragraphs)))


def _sampling(result: Result) -> str | None:
    is_sampled = result.run.shapley == "sampled"
    return (
        "The Shapley values are sampled: they add up, but each is an estimate."
        if is_sampled
        else None
    )


def _under(heading: Sequence[str], lines: Iterable[str]) -> list[str]:
    """Indent lines under a heading, which is left out if there are none."""
    indented = [f"  {line}" for line in lines]
    return [*heading, *indented] if indented else []


def _written(files: list[str]) -> str:
    """The report comes last among the files of one folder."""
    *others, report = files
    return f"Wrote {report}, and beside it {joined(PurePath(one).name for one in others)}."


def _direction_key(result: Result) -> str | None:
    if result.effects is None:
        return None
    if result.run.output is None:
        return 'Each class has directions of its own: see summary(by="target"), or pass output=.'
    return f"Direction is that of {effect_scale(result).name()}."


def _leading_table(found: Findings) -> pd.DataFrame:
    top = found.summary.head(_SHOWN).dropna(subset="mean")
    table = size_table(found.result, top.index, found.result.scored).set_axis(
        top.index.rename(None)
    )
    table["rows at zero"] = top.share_zero.map("{:.0%}".format).to_numpy()
    if top.direction.notna().any():
        table["direction"] = [
            found.shapes.get(name, cell_text(one)) for name, one in top.direction.items()
        ]
    return table


def _significance(found: Findings) -> Printout:
    if found.tests is None:
        return []
    return [
        f"{evidence.count_sentence(found.result, found.tests)}, at a false discovery rate of 5%.",
        found.caution.shown() if found.caution else None,
    ]


def _regions(found: Findings) -> Printout:
    if not found.regions:
        return ["No region was confirmed.", found.why_no_regions and f"  {found.why_no_regions}"]
    told = found.regions[:_TOLD]
    lines = [
        ". ".join([region_headline(found.result, one), *region_push(found.result, one)]) + "."
        for one in told
    ]
    if in_chance := [one.feature for one in told if one.only_in_chance]:
        lines.append(f"For {joined(in_chance)}, {ONLY_IN_CHANCE}.")
    return _under(["Where they matter:"], lines)


def _pairs(found: Findings) -> list[str]:
    if found.skipped_pairs:
        return [found.skipped_pairs.shown()]
    sampling = found.pairs and found.pairs.result.run.tested_rows
    sentences = list(found.pair_sentences)
    return sentences[:-1][: _TOLD - 1] + sentences[-1:] if sampling else sentences[:_TOLD]


def _failures(found: Findings) -> Iterator[str]:
    yield from found.error_patterns
    for one in found.failures:
        advice = f" {errors.advice(found.result, one)}." if one.is_learnable else ""
        yield f"{errors.headline(found.result, one)}.{advice}"
