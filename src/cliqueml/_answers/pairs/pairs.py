"""Which pairs of features work together, in words."""

from collections.abc import Hashable, Iterable
from typing import Any

from cliqueml._answers.directions.pushes import push
from cliqueml._answers.formatting import capitalised, joined
from cliqueml._answers.output_scale import effect_scale
from cliqueml._answers.regions.search import regions_of
from cliqueml._answers.significance.evidence import usual_tests
from cliqueml._answers.summary.means import ranking_of
from cliqueml._note import Note, fill, option
from cliqueml._result.result import Result
from cliqueml._result.run import WHY_NO_PAIRS, Run

_MOST_PAIRS = 5
_TOO_SLOW = Note(
    "pairs_skipped",
    "Pairs were skipped, because this model would be slow;",
    fill("pass {} to find them anyway.", option("pairs", 10)),
)


def skipped_pairs(run: Run) -> Note | None:
    """Say why the command looked for no pairs, if it did not."""
    if run.pairs_skipped is None:
        return None
    if run.pairs_skipped == "slow":
        return _TOO_SLOW
    reason = WHY_NO_PAIRS.get(run.pairs_skipped, run.pairs_skipped)
    return Note("pairs_skipped", f"Pairs were skipped, because {reason}.")


def clear_pairs(pairs: Result) -> dict[Any, tuple[Hashable, ...]]:
    """Give the significant pairs with their alternatives or, without a test, those of some size."""
    if (tests := usual_tests(pairs)) is not None:
        found = dict(tests.alternatives[tests.selected].items())
    else:
        means = ranking_of(pairs)["mean"]
        found = dict.fromkeys(means.index[means > max(0, 0.1 * means.max())], ())
    return {pair: copies for pair, copies in found.items() if not _is_tied(pairs, pair)}


def _is_tied(pairs: Result, pair: Any) -> bool:
    """Two tied columns never move apart, so what they would do apart is no finding."""
    return any(set(pairs.columns[pair]) <= set(one) for one in pairs.run.collinear_sets)


def pair_findings(result: Result) -> list[str]:
    """Describe a result's clear pairs, and square them with its regions and its leading pairs."""
    pairs = result.pairs
    assert pairs is not None
    clear = clear_pairs(pairs)
    sentences: list[str] = []
    for (first, second), copies in list(clear.items())[:_MOST_PAIRS]:
        how = push(pairs, pairs.position((first, second)), pairs.scored)
        how = f" {capitalised(how)}." if how else ""
        how = "" if any(how in earlier for earlier in sentences) else how
        others = f" {_titles(pairs, copies)} may tell the same story." if copies else ""
        sentences.append(f"{first} and {second} work together.{how}{others}")
    sentences = sentences or [_no_pair(result, pairs)]
    told = [*clear, *(copy for copies in clear.values() for copy in copies)]
    leaders = ranking_of(pairs).head(3)
    unsure = [name for name in leaders.index[leaders.ci_low > 0] if name not in told]
    if unsure := [name for name in unsure if not _is_tied(pairs, name)]:
        sentences.append(
            f"The model {'also leans' if clear else 'leans'} on {_titles(pairs, unsure)}. The test "
            "cannot tell that from the features' own effects."
        )
    if n_tested := pairs.run.tested_rows:
        sentences.append(f"Pairs were tested on a random {n_tested:,} of the rows.")
    return sentences


def _titles(pairs: Result, names: Iterable[Hashable]) -> str:
    return joined(pairs.title(pairs.position(name)) for name in names)


def _no_pair(result: Result, pairs: Result) -> str:
    regions = regions_of(result)
    if not regions:
        return "No pair of features clearly works together."
    scale = pairs.run.additive_scale
    beyond_chance = [region for region in regions if not region.only_in_chance]
    is_on_one_scale = scale == "log-odds" and result.run.labelled and beyond_chance
    if scale != "output" and not is_on_one_scale:
        return (
            f"No pair of features clearly works together in {effect_scale(pairs).name()}. The regions "
            f"are in {effect_scale(result).name()}, and can arise without one."
        )
    region, *_ = beyond_chance or regions
    hint = f"{region.feature} × {region.rule.conditions[0].column}"
    return f"No pair of features clearly works together, though a region hints at {hint}."
