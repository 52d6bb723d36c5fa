"""Findings as text: briefly for ``repr``, and in full for the command."""

from collections.abc import Iterable, Iterator

import pandas as pd

from cliqueml._answers.errors import errors
from cliqueml._answers.formatting import cell_text
from cliqueml._answers.output_scale import effect_scale
from cliqueml._answers.regions.regions import region_ratios, region_sentence
from cliqueml._answers.significance import evidence
from cliqueml._answers.summary import words
from cliqueml._answers.summary.loss_words import size_table
from cliqueml._messages import listing
from cliqueml._present.findings import Findings, Verdict
from cliqueml._printout import Printout, as_text
from cliqueml._result.result import Result

_SHOWN = 8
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
        [*found.unusual_rows[:1], *(f"  {line}" for line in found.unusual_rows[1:])],
        [*found.leaders, words.importance_key(result), table],
        [*found.ties[:1], *(f"  {line}" for line in found.ties[1:])],
        _significance(found),
        _under("Which way they push:", filter(None, found.directions[:5])),
        [found.firmness, _sampling(result)],
        _regions(found),
        [found.skipped_pairs.shown()] if found.skipped_pairs else [],
        _under("What works together:", found.pair_sentences),
        _under("Where the model fails:", _failures(found)),
        *([f"Note: {note.shown()}"] for note in result.notes),
        [f"Wrote {path}" for path in files],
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


def _under(heading: str, lines: Iterable[str]) -> list[str]:
    """Indent lines under a heading, which is left out if there are none."""
    indented = [f"  {line}" for line in lines]
    return [heading, *indented] if indented else []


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
        f"Significant: it {evidence.question(found.result)} ({found.tests.selected.sum():,} of "
        f"{len(found.tests):,} features, at a false discovery rate of 5%).",
        found.caution.shown() if found.caution else None,
    ]


def _regions(found: Findings) -> Printout:
    if not found.regions:
        return ["No region was confirmed.", found.why_no_regions and f"  {found.why_no_regions}"]
    lines = []
    for region in found.regions[:_SHOWN]:
        facts = [f"{region.inside.sum():,} of {len(region.inside):,} rows"]
        if region.mean_outside:
            facts.append("95% interval {1} to {2}".format(*region_ratios(found.result, region)))
        if region.alternatives:
            facts.append(f"{listing(region.alternatives, 3)} would pick nearly the same rows")
        lines += [region_sentence(found.result, region), f"  ({'; '.join(facts)})"]
    if len(found.regions) > _SHOWN:
        lines.append(f"... and {len(found.regions) - _SHOWN} more")
    return _under("Where the model relies on them:", lines)


def _failures(found: Findings) -> Iterator[str]:
    yield from found.error_patterns
    for one in found.failures:
        yield f"{errors.headline(found.result, one)} ({one.slice.inside.sum():,} rows)."
        if advice := errors.advice(found.result, one):
            yield f"  {advice}."
