"""Everything that is reported of a result, for the text, the JSON and the report to show."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace
from typing import Literal, TypeAlias

import pandas as pd

from cliqueml._answers.directions.pushes import push_sentence, shapes
from cliqueml._answers.errors import errors
from cliqueml._answers.errors.errors import Failure
from cliqueml._answers.errors.periods import over_time
from cliqueml._answers.pairs.pairs import pair_findings, skipped_pairs
from cliqueml._answers.reasons.one_row import unusual_rows
from cliqueml._answers.regions.regions import why_no_regions
from cliqueml._answers.regions.search import Region, regions_of
from cliqueml._answers.significance import evidence
from cliqueml._answers.summary import words
from cliqueml._answers.summary.overview import summary_by
from cliqueml._note import Note
from cliqueml._result.result import Result, cached

_MOST_DIRECTIONS = 6
_MOST_SHAPES = 50
Verdict: TypeAlias = Literal["yes", "in doubt", "near-copy"]


@dataclass(frozen=True)
class Findings:
    #: The result as it was swept, and the view that the rest is about: with sets for tied columns.
    whole: Result
    result: Result
    summary: pd.DataFrame
    #: Sentences on how good the model is, on its leading features, and on a detector's top rows.
    quality: list[str]
    leaders: list[str]
    unusual_rows: list[str]
    #: Sentences that name the members of each set, with the leading sets first.
    ties: list[str]
    #: What tables say in place of "mixed", for a feature whose curve is a U or a peak.
    shapes: dict[Hashable, str]
    #: For each leading feature in turn, which way it pushes, or None if it does not.
    directions: list[str | None]
    firmness: str | None
    tests: pd.DataFrame | None
    #: A feature that is not significant has no verdict.
    verdicts: dict[Hashable, Verdict]
    #: Why some significant features may add nothing of their own.
    caution: Note | None = None
    #: The regions, with those first that make the largest difference in loss.
    regions: Sequence[Region] = ()
    why_no_regions: str | None = None
    #: Those that are worth acting on.
    failures: Sequence[Failure] = ()
    #: Sentences on how the errors change over time, and with the prediction.
    error_patterns: Sequence[str] = ()
    pairs: "Findings | None" = None
    pair_sentences: Sequence[str] = ()
    skipped_pairs: Note | None = None


def findings(whole: Result, *, search: bool = True) -> Findings:
    """Assemble the findings. Without `search`, leave out the slow ones, which have defaults."""
    return _with_searches(whole) if search else _without_searches(whole)


@cached
def _without_searches(whole: Result) -> Findings:
    result = whole.in_sets
    summary = summary_by(result)
    tests = evidence.usual_tests(result)
    return Findings(
        whole,
        result,
        summary,
        ties=words.ties(result),
        shapes=shapes(result, summary.index[summary.direction == "mixed"][:_MOST_SHAPES]),
        quality=words.quality(result),
        leaders=words.leaders(result, tests),
        unusual_rows=unusual_rows(result),
        directions=[push_sentence(result, name) for name in summary.index[:_MOST_DIRECTIONS]],
        firmness=words.firmness(result),
        tests=tests,
        verdicts={} if tests is None else _verdicts(result, tests),
    )


@cached
def _with_searches(whole: Result) -> Findings:
    found = _without_searches(whole)
    result, tests = found.result, found.tests
    regions = regions_of(result)
    failures = errors.find_failures(result) if result.run.labelled else []
    return replace(
        found,
        caution=evidence.caution(result, tests),
        regions=sorted(regions, key=lambda region: region.mean_outside - region.mean_inside),
        why_no_regions=None if regions else why_no_regions(result),
        failures=[one for one in failures if errors.is_notable(result, one)],
        error_patterns=[*over_time(result), *errors.growth(result)],
        pairs=findings(result.pairs, search=False) if result.pairs else None,
        pair_sentences=pair_findings(result) if result.pairs else [],
        skipped_pairs=skipped_pairs(result.run),
    )


def _verdicts(result: Result, tests: pd.DataFrame) -> dict[Hashable, Verdict]:
    doubtful = evidence.doubtful(result)
    copies = [name for names in tests.get("alternatives", []) for name in names]
    found: dict[Hashable, Verdict] = dict.fromkeys(copies, "near-copy")
    for name in tests.index[tests.selected]:
        found[name] = "in doubt" if name in doubtful else "yes"
    return found
